"""What the generated pages share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

NOTICE = "<!-- Written by `python -m docs.generator`. Edit the code or docs/generator, not this. -->"


def meanings(name: str) -> Any:
    return yaml.safe_load(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def agree(what: str, declared: Iterable[str], described: Iterable[str]) -> None:
    """Refuses a name that has no meaning, and a meaning that has no name."""
    missing, surplus = set(declared) - set(described), set(described) - set(declared)
    if missing or surplus:
        raise ValueError(f"In docs/generator/{what}.yaml, add {sorted(missing)} and remove {sorted(surplus)}.")


def code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)

    return "\n".join([line(heads), "|---" * len(heads) + "|", *map(line, rows)])


def page(title: str, *blocks: str) -> str:
    return "\n\n".join([f"# {title}", NOTICE, *filter(None, blocks)]) + "\n"
