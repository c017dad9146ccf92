"""Lets a caller follow a measurement in place of its progress bar."""

from collections.abc import Callable
from contextvars import ContextVar

# Called with (done, total). It may raise KeyboardInterrupt to cancel.
observer: ContextVar[Callable[[int, int], None] | None] = ContextVar("observer", default=None)
