"""Reads a table of calibration figures against their targets."""

import math

import pandas as pd


def _nearness(value: float, low: float, high: float) -> float:
    if pd.isna(value):
        return math.inf
    if pd.notna(low) and pd.notna(high) and low < high:
        return abs(2 * value - low - high) / (high - low)
    over, under = (value, high) if pd.isna(low) or value > high else (low, value)
    if under <= 0:
        return math.inf if over > under else 0.0
    return max(0.0, over / under)


def _target(low: float, high: float) -> str:
    if pd.isna(low):
        return "" if pd.isna(high) else f"at most {high:,.4g}"
    return f"at least {low:,.4g}" if pd.isna(high) else f"{low:,.4g} to {high:,.4g}"


def read(figures: pd.DataFrame) -> pd.DataFrame:
    """Adds each `target` in words, and `nearness`: 1 at the target's limit, and more beyond it.

    That is the distance from the middle of a range over half its width, a value over its ceiling, or a floor over its
    value. A figure with no target has none.
    """
    rows = list(figures[["value", "low", "high"]].itertuples(index=False))
    targets = [_target(low, high) for _, low, high in rows]
    nearness = [_nearness(*row) if target else math.nan for row, target in zip(rows, targets, strict=True)]
    return figures.assign(target=targets, nearness=nearness)
