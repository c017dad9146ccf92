"""A table's figures as text: sensible digits, with an interval and a bound in the figure's own cell."""

import math
from collections.abc import Mapping
from typing import Any, TypeGuard

import pandas as pd

from pqlab import schema
from pqlab.common import wording
from pqlab.stats import labels

ENDINGS = ("_low", "_high", "_bound")
_NOT_AMOUNTS = ("code_point", "group_code", "year", "seed", "client_port", "server_port")
_TINY = 1e-4  # less is written with an exponent


def folded(table: pd.DataFrame) -> list[str]:
    """The columns that go into another's cell."""
    paired = [name for name in table if f"{name}_low" in table and f"{name}_high" in table]
    ends = [name + ending for name in paired for ending in ENDINGS[:2]]
    return ends + [f"{name}_bound" for name in table if f"{name}_bound" in table]


def column(table: pd.DataFrame, name: str, *, interval: bool = True) -> list[str]:
    rows = table.filter([name, *(name + ending for ending in ENDINGS)]).astype(object).to_dict("records")
    numbers = [row[end] for row in rows for end in (name, f"{name}_low", f"{name}_high") if _is_number(row.get(end))]
    counts = not schema.unit(name).endswith("s") or schema.unit(name) == "bytes"  # a time of 2.00 is not exactly 2
    whole = counts and all(not math.isfinite(number) or number == round(number) for number in numbers)
    return [_cell(row, name, whole, interval) for row in rows]


def _is_number(value: Any) -> TypeGuard[float]:
    return pd.api.types.is_number(value) and not pd.api.types.is_bool(value) and not pd.isna(value)


def _cell(row: Mapping[str, Any], name: str, whole: bool, interval: bool) -> str:
    value = row[name]
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if not _is_number(value):
        return str(labels.named(name, value))
    if name in _NOT_AMOUNTS:
        return f"{value:.0f}"
    if name in schema.settings() and math.isfinite(value) and value == round(value, 4):
        return f"{value:,.12g}"
    low, high = (float(end) if _is_number(end := row.get(name + ending)) else math.nan for ending in ENDINGS[:2])
    exact = whole or pd.api.types.is_integer(value)
    digits = ".1e" if 0 < abs(value) < _TINY else f",.{0 if exact else _decimals(value, low, high)}f"
    value_text, low_text, high_text = (f"{each:{digits}}".replace("inf", "∞") for each in (value, low, high))
    sign = wording.sign(row.get(f"{name}_bound"))
    if sign or not interval or not low < high:
        return sign + value_text
    return f"{value_text} ({low_text} to {high_text})"


def _decimals(value: float, low: float, high: float) -> int:
    """Three significant digits, or two below 0.1. Up to five if it takes that for the ends of the interval to differ.

    A figure near zero takes the digits of its interval, which is all that is known of it.
    """
    size = max(
        [abs(each) for each in (value, (high - low) / 2) if math.isfinite(each)] if low < 0 < high else [abs(value)],
        default=0,
    )
    if not size or not math.isfinite(size):
        return 0 if not low < high else 2
    magnitude = math.floor(math.log10(float(f"{size:.3g}")))
    decimals = max(0, (2 if magnitude >= -1 else 1) - magnitude)
    while low < high and decimals < 4 - magnitude and f"{low:.{decimals}f}" == f"{high:.{decimals}f}":
        decimals += 1
    return decimals
