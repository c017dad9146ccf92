"""Charts of tables. The general ones are here by name; `charts.TOPIC` is the module of that name, loaded on use."""

import importlib
from typing import Any

_HOMES = {**dict.fromkeys(["bars", "distribution", "ecdf", "forest"], "general"), "sweep": "sweeps", "save": "figure"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    try:
        return importlib.import_module(f"{__name__}.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"{__name__}.{name}":
            raise
        raise AttributeError(f"pqlab.charts has no {name!r}") from None
