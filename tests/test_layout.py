"""What import-linter cannot see of the layout (see pyproject.toml)."""

import ast
from pathlib import Path

import pqlab

PROJECT = Path(__file__).resolve().parents[1]


def test_the_library_reaches_no_module_through_the_lazy_top_level():
    reached = [
        (path.name, node.attr)
        for path in (PROJECT / "pqlab").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "pqlab"
    ]
    assert reached and [each for each in reached if each[1] not in pqlab.__all__ and "__" not in each[1]] == []


def test_no_layer_asks_for_its_hosts_kind():
    files = [path for part in ("layers", "measure", "peers") for path in (PROJECT / "pqlab" / part).rglob("*.py")]
    assert files and [path.name for path in files if "host.kind" in path.read_text()] == []
