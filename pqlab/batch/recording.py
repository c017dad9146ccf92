"""The Book that `pqlab record` gives a notebook in place of its own."""

import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from pqlab.measure.network.shaping import QUIETER
from pqlab.notebook.book import RECORDED, Book

TRIES = 5
_UNSTEADY = re.compile(f"^(Noise|Drift|Interruptions): |{re.escape(QUIETER)}")


def steadily(function: Callable[..., pd.DataFrame], /, *args: Any, **kwargs: Any) -> pd.DataFrame:
    """Measures again while the run warns of an unsteady machine. The last try counts, with its warnings."""
    for _ in range(TRIES):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            samples = function(*args, **kwargs)
        if not any(_UNSTEADY.search(str(each.message)) for each in caught):
            break
    for each in caught:
        warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
    return samples


class Recording(Book):
    """Measures steadily. If `only` holds names, it measures under those and replays the rest."""

    only: Sequence[str] = ()

    def measure(self, name: str, function: Callable[..., pd.DataFrame], /, *args: Any, **kwargs: Any) -> pd.DataFrame:
        if self.only:
            self.stored = None if name in self.only else RECORDED / self.name
        return super().measure(name, steadily, function, *args, **kwargs)
