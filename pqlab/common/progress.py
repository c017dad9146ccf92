"""Lets a caller follow a measurement in place of its progress bar."""

import sys
from collections.abc import Callable
from contextvars import ContextVar

# Called with (done, total). It may raise KeyboardInterrupt to cancel.
observer: ContextVar[Callable[[int, int], None] | None] = ContextVar("observer", default=None)


def unseen() -> bool:
    """Whether nobody would see a bar: this is neither a terminal nor a notebook."""
    return not sys.stderr.isatty() and "ipykernel" not in sys.modules
