"""The parts of the manual that follow from the code and the recorded runs. `python -m docs.generator` writes them."""

from collections.abc import Callable
from pathlib import Path

from docs.generator import arguments, columns, commands, headlines

PROJECT = Path(__file__).resolve().parents[2]
# By its path in the project, what a file should hold.
FILES: dict[str, Callable[[], str]] = {
    "docs/arguments.md": arguments.page,
    "docs/columns.md": columns.page,
    "docs/commands.md": commands.page,
    "README.md": lambda: headlines.placed((PROJECT / "README.md").read_text(encoding="utf-8")),
}
