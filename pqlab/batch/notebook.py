"""What a notebook takes and measures, read from its source without running it."""

import ast
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from pqlab.common import paths
from pqlab.common.spelling import fold, nearest
from pqlab.errors import InputError

LAYERS = ("primitives", "tls", "https", "vpn")
MAX_BYTES = 100_000_000


@dataclass(frozen=True)
class Notebook:
    name: str
    source: str  # read once, so that an edit during the run changes no job
    digest: str  # of its cells, not of their outputs
    home: Path | None  # the folder of a user's own notebook
    defaults: dict[str, Any]  # of the parameters cell; None where that is no literal
    layer: str | None  # the measuring call that receives `options`
    fixed: dict[str, Any]  # the literal keyword arguments of that call

    @property
    def size(self) -> str | None:
        """The parameter that says how much to measure."""
        return next((key for key in ("n", "duration_s") if key in self.defaults), None)


def find(name: str, beside: Path) -> Notebook:
    """A file relative to `beside`, or else a built-in notebook by its name, its number or its topic."""
    for file in (name, f"{name}.ipynb"):
        path = beside / file.replace("\\", "/")
        if path.is_file():
            return _read(path, path.parent.resolve())
    built_in = {path.stem: path for path in sorted(paths.NOTEBOOKS.glob("*.ipynb"))}
    wanted = fold(name.lower().removesuffix(".ipynb")).zfill(2)
    for stem, path in built_in.items():
        if wanted in (fold(stem), *fold(stem).split("_", 1)):
            return _read(path, None)
    own = [path.name for path in sorted(beside.glob("*.ipynb"))]
    raise InputError(
        f"{name!r} is no built-in notebook and no file beside the study. {nearest(name, [*own, *built_in])}"
    )


def _read(path: Path, home: Path | None) -> Notebook:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is over the limit of {MAX_BYTES:,} bytes. Clear its outputs.")
        content = json.loads(path.read_bytes())
        cells = [(c["cell_type"], "".join(c["source"]), c["metadata"].get("tags", [])) for c in content["cells"]]
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path.name} is not a readable notebook ({error}). Save it again from Jupyter.") from None

    defaults: dict[str, Any] = {}
    calls = []
    for kind, source, tags in cells:
        if kind != "code" or "injected-parameters" in tags:
            continue
        try:
            tree = ast.parse(TransformerManager().transform_cell(source))
        except SyntaxError as error:
            raise InputError(f"{path.name} has a syntax error in {(error.text or '').strip()!r}. Mend it.") from None
        if "parameters" in tags:
            defaults |= _assignments(tree)
        calls += [node for node in ast.walk(tree) if isinstance(node, ast.Call) and _layer(node)]
    main = next((call for call in calls if _takes_options(call)), None)
    return Notebook(
        name=path.stem,
        source=json.dumps(content),
        digest=hashlib.sha256(json.dumps(cells).encode()).hexdigest(),
        home=home,
        defaults=defaults,
        layer=_layer(main) if main else None,
        fixed={word.arg: _literal(word.value) for word in main.keywords if word.arg} if main else {},
    )


def _assignments(tree: ast.Module) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                names = [part.id for part in ast.walk(target) if isinstance(part, ast.Name)]
                found |= dict.fromkeys(names, _literal(node.value) if isinstance(target, ast.Name) else None)
    return found


def _literal(node: Any) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None


def _layer(call: ast.Call) -> str | None:
    """Of `pqlab.tls(...)` or `book.measure("name", pqlab.tls, ...)`."""
    named = [ast.unparse(node) for node in (call.func, *call.args) if isinstance(node, ast.Attribute)]
    return next((layer for layer in LAYERS if f"pqlab.{layer}" in named), None)


def _takes_options(call: ast.Call) -> bool:
    return any(word.arg is None for word in call.keywords)
