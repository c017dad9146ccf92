"""Packets: record them, reduce them to one row a connection, or look inside one connection."""

from pqlab.capture.analysis import analyze
from pqlab.capture.inspection import inspect
from pqlab.capture.recorder import Recording, recording
from pqlab.capture.rows import reduce

__all__ = ["Recording", "analyze", "inspect", "recording", "reduce"]
