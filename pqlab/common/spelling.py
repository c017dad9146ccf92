"""Keys and choices as users type them."""

import difflib
import re
from collections.abc import Iterable


def fold(name: object) -> str:
    """A name as keys are compared."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().lower())


def plain(name: object) -> str:
    """A name without its case and punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def nearest(name: object, valid: Iterable[str]) -> str:
    """A sentence that offers the valid value closest to `name`, or else all of them."""
    folded = {fold(value): value for value in valid}
    close = difflib.get_close_matches(fold(name), folded, n=1) or [key for key in folded if fold(name) in key]
    return f"Did you mean {folded[close[0]]!r}?" if close else f"Choose from: {', '.join(folded.values()) or 'none'}."
