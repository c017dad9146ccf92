"""Data flows one way, and the manual's links lead somewhere."""

import ast
import re
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
MEASURING = ("pqlab.hosts", "pqlab.layers", "pqlab.capture", "pqlab.shaping", "pqlab.batch", "docker")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + name.name for name in node.names)


def test_tables_and_charts_import_no_host():
    patterns = ("stats/*.py", "charts/*.py", "results.py", "book.py", "widgets.py", "algorithms.py", "link.py")
    files = [path for pattern in patterns for path in (PROJECT / "pqlab").glob(pattern)]
    assert len(files) > len(patterns)
    assert [(path.name, name) for path in files for name in imports(path) if name.startswith(MEASURING)] == []


def test_layers_know_no_kind_of_host():
    kinds = tuple(f"pqlab.hosts.{kind}" for kind in ("docker", "local", "inside", "split"))
    for path in (PROJECT / "pqlab/layers").glob("*.py"):
        assert not any(name.startswith(kinds) for name in imports(path)) and "host.kind" not in path.read_text(), path


def test_links_in_the_manual_lead_somewhere():
    pages = [PROJECT / "README.md", *PROJECT.glob("docs/*.md"), *PROJECT.glob("data/*/README.md")]
    links = [(page, target) for page in pages for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert links and [(page.name, target) for page, target in links if not (page.parent / target).exists()] == []
