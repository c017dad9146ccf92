"""Joins the copies of a measurement that was saved again: whole or in parts, relabelled, rounded or widened."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pqlab import schema
from pqlab.errors import LabWarning

_MOST_DECIMALS = 6


@dataclass
class Copy:
    """The rows of one measurement that one run holds, as labels of the joined table, and the columns that it has."""

    rows: np.ndarray
    columns: list[str]


def _decimals(column: pd.Series) -> int | None:
    """How many decimals a column of floats was rounded to, if it was."""
    values = column.dropna().to_numpy(float)
    return next((each for each in range(_MOST_DECIMALS + 1) if (values == values.round(each)).all()), None)


def _comparable(older: pd.DataFrame, newer: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Both as text, at the coarser one's precision, and the columns in which the newer is the coarser."""
    older, newer, coarser = older.copy(), newer.copy(), []
    for name in older.select_dtypes("floating"):
        old, new = _decimals(older[name]), _decimals(newer[name])
        if new is not None and (old is None or new < old) and newer[name].notna().any():
            older[name] = older[name].round(new)
            coarser.append(name)
        elif old is not None and older[name].notna().any():
            newer[name] = newer[name].round(old)
    return older.astype("string").fillna(""), newer.astype("string").fillna(""), coarser


def _pairs(older: pd.DataFrame, newer: pd.DataFrame) -> pd.DataFrame:
    """The labels of equal rows. Rows that look alike within one copy are separate attempts, and pair off in order."""
    sides = []
    for name, frame in (("older", older), ("newer", newer)):
        hashes = pd.util.hash_pandas_object(frame, index=False)
        sides.append(pd.DataFrame({"hash": hashes, "nth": hashes.groupby(hashes).cumcount(), name: frame.index}))
    return sides[0].merge(sides[1], on=["hash", "nth"])[["older", "newer"]]


def _matched(older: pd.DataFrame, newer: pd.DataFrame, times: list[str]) -> pd.DataFrame:
    """Rows that agree in everything, then rows that agree in all that was measured: their labels were changed."""
    settings = schema.settings()
    measured = [name for name in older if name not in settings]
    free_labels = [name for name in older if name not in ("run", "host")]
    same = _pairs(older[free_labels], newer[free_labels])
    older, newer = older.drop(same["older"]), newer.drop(same["newer"])
    relabelled = _pairs(older[measured], newer[measured])
    # Failures have no times, and coarse times agree by chance. A relabelled copy agrees in most of its rows.
    timed = older.loc[relabelled["older"], times].ne("").any(axis=None)
    if timed and 2 * len(relabelled) > min(len(older), len(newer)):
        return pd.concat([same, relabelled])
    return same


def join(samples: pd.DataFrame, copies: list[Copy]) -> np.ndarray:
    """Writes what later copies add or change into the first, in place. Returns the labels of the rows to drop."""
    held, *later = copies
    dropped = []
    for copy in later:
        shared = [name for name in held.columns if name in copy.columns]
        floats = samples.iloc[:0][shared].select_dtypes("floating")
        times = [name for name in floats if name not in schema.settings()]
        older, newer, coarser = _comparable(samples.loc[held.rows, shared], samples.loc[copy.rows, shared])
        pairs = _matched(older, newer, times)
        old, new = pairs["older"].to_numpy(), pairs["newer"].to_numpy()
        for name in copy.columns:
            if name not in coarser:
                samples.loc[old, name] = samples.loc[new, name].array
        measurement = samples.loc[held.rows[0], "measurement"]
        differs = (older.loc[old].to_numpy() != newer.loc[new].to_numpy()).any(axis=0)
        unrelated = len(old) < len(newer) and older.loc[old, times].eq("").all(axis=None)
        if differs.any():
            _warn(measurement, f"with different values of {', '.join(older.columns[differs])}. The newer are used")
        elif unrelated and np.array_equal(older.drop(columns=times), newer.drop(columns=times)):
            _warn(measurement, "as rows that differ only in their figures. Both sets are loaded: move one away")
        dropped.append(new)
        held = Copy(
            np.union1d(held.rows, np.setdiff1d(copy.rows, new)), list(dict.fromkeys(held.columns + copy.columns))
        )
    return np.concatenate(dropped)


def _warn(measurement: str, how: str) -> None:
    warnings.warn(f"The measurement {measurement} was saved twice, {how}.", LabWarning, stacklevel=5)
