"""A package's names, imported on first use: a first cell should not wait for statsmodels and altair."""

import importlib
from collections.abc import Mapping
from typing import Any


def attribute(package: str, homes: Mapping[str, str], name: str) -> Any:
    """`name` from the module that `homes` gives for it, or else the package's module of that name."""
    if name in homes:
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
    try:
        return importlib.import_module(f"{package}.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"{package}.{name}":
            raise
        raise AttributeError(f"{package} has no {name!r}") from None
