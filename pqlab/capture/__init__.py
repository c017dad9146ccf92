"""Packets: record them, reduce them to one row a connection, or look inside one connection."""

import pkgutil
from typing import TYPE_CHECKING

__all__ = ["Recording", "analyze", "inspect", "recording", "reduce"]

if TYPE_CHECKING:
    from pqlab.capture.analysis import analyze
    from pqlab.capture.inspection import inspect
    from pqlab.capture.recorder import Recording, recording
    from pqlab.capture.rows import reduce
else:
    _HOMES = {
        "analyze": "analysis",
        "inspect": "inspection",
        "Recording": "recorder",
        "recording": "recorder",
        "reduce": "rows",
    }

    def __getattr__(name: str) -> object:
        """Imported on first use, so that the command line starts without pandas."""
        if name in _HOMES:
            return pkgutil.resolve_name(f"{__name__}.{_HOMES[name]}:{name}")
        if name in _HOMES.values():
            return pkgutil.resolve_name(f"{__name__}.{name}:")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
