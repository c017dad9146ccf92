"""Packets: record them, reduce them to one row a connection, or look inside one connection."""

from typing import TYPE_CHECKING

from pqlab.common import lazy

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
        return lazy.attribute(__name__, _HOMES, name)
