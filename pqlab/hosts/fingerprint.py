"""Names the code that runs inside a timer. Runs whose names differ are not pooled, and a study does not mix them."""

import ast
import functools
import hashlib
import io
import re
import tokenize
from collections.abc import Iterable
from pathlib import Path

from pqlab.common import paths
from pqlab.hosts import toolbox

# Every other source counts, so a new program is covered with no edit here. Each run records Debian's versions itself.
UNTIMED = (
    "Dockerfile",
    "bootstrap.sh",
    "install.sh",
    "keys/",
    "tools/agent.py",
    "tools/build.mk",
    "tools/capture",
    "tools/cells.py",
    "tools/machine.py",
)
_C_LIKE = {".c", ".h", ".def", ".go", ".rs"}
_C_TOKEN = re.compile(
    r"""  //[^\n]* | /\*.*?\*/                                    # comments
        | "(?:\\.|[^"\\])*" | '(?:\\.\w*|[^'\\])' | `[^`]*`       # literals, which may hold a comment's marks
        | \w+ | \S""",
    re.DOTALL | re.VERBOSE,
)


@functools.cache
def of_toolbox() -> str:
    timed = [path for path in toolbox.sources() if not path.as_posix().startswith(UNTIMED)]
    return of_files(paths.ENVIRONMENTS, timed, _without_hash_comments(toolbox.stage_text("liboqs")))


def of_files(folder: Path, names: Iterable[Path], more: str = "") -> str:
    """A hash of files in `folder` that no comment, docstring or blank line changes."""
    parts = [f"{name.as_posix()}\n{_code(folder / name)}" for name in sorted(names) if name.suffix != ".md"]
    return hashlib.sha256("\0".join([*parts, more]).encode()).hexdigest()[:12]


def _code(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    if path.suffix in _C_LIKE:
        return " ".join(token for token in _C_TOKEN.findall(text) if not token.startswith(("//", "/*")))
    if path.suffix == ".py":
        return _python(text)
    return _without_hash_comments(text)


def _python(text: str) -> str:
    """The source's own lines, since a syntax tree and its tokens differ between versions of Python."""
    lines = text.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type == tokenize.COMMENT:
            row, column = token.start
            lines[row - 1] = lines[row - 1][:column]
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
            for row in range(node.lineno - 1, node.end_lineno or node.lineno):
                lines[row] = ""
    return _filled(lines)


def _without_hash_comments(text: str) -> str:
    return _filled(re.sub(r"(^|\s)#.*", "", line) for line in text.splitlines())


def _filled(lines: Iterable[str]) -> str:
    return "\n".join(line.rstrip() for line in lines if line.strip())
