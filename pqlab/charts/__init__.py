"""Charts of tables. The general ones are here by name; `charts.TOPIC` is the module of that name, loaded on use."""

from typing import Any

from pqlab.common import lazy

_HOMES = {**dict.fromkeys(["bars", "distribution", "ecdf", "forest"], "general"), "sweep": "sweeps", "save": "figure"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    return lazy.attribute(__name__, _HOMES, name)
