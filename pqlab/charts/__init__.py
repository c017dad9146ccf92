"""Charts of tables. The general ones are here by name; `charts.TOPIC` is the module of that name, loaded on use."""

import importlib
from typing import Any

__all__ = ["bars", "distribution", "ecdf", "forest"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.general"), name)
    try:
        return importlib.import_module(f"{__name__}.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"{__name__}.{name}":
            raise
        raise AttributeError(f"pqlab.charts has no {name!r}") from None
