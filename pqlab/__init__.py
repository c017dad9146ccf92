"""What post-quantum cryptography costs, layer by layer."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Imported on first use: a first cell should not wait for statsmodels and altair.
_HOMES = {
    "primitives": "layers.primitives",
    "tls": "layers.tls",
    "https": "layers.https",
    "vpn": "layers.vpn",
    "analyze": "capture",
    "Link": "link",
    "load": "results",
    "save": "results",
    "to_csv": "results",
    "summarize": "stats",
    "compare": "stats",
    "Book": "book",
    "doctor": "checkup",
    "LabError": "errors",
    "LabWarning": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    try:
        return importlib.import_module(f"{__name__}.{name}")
    except ModuleNotFoundError as error:
        if error.name != f"{__name__}.{name}":
            raise
        raise AttributeError(f"pqlab has no {name!r}") from None


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext pqlab` adds the `%%toolbox` cell magic."""
    from pqlab.magic import toolbox

    shell.register_magic_function(toolbox, "cell")
