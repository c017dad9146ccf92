"""Learns a machine's spread between runs from the configurations that it has measured more than once.

The history holds a median for each configuration and block of time. It stays on this computer, and only the
spreads go into a run.
"""

import contextlib
import hashlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from pqlab import schema
from pqlab.common import files, paths
from pqlab.stats import arms, blocks, bootstrap, speed

BLOCKS_KEPT = 60
FEWEST_REPEATS = 3
_HELD = 0.9  # the spread is the least that explains this share of the deviations, whatever their distribution
_FLOOR_PCT = 0.2
_SCALED_PCT = 5.0  # stands for the default once times are scaled, which takes most of the drift out
_NEIGHBOURS = 9  # blocks; the median of so many follows a step that lasts for the five blocks of a study
_COLUMNS = [
    "time_s",
    "configuration",
    "median",
    "computing",
    "error",
    "own_error",
    "slowness",
    "scaled",
    "scaled_error",
]


class Spread(NamedTuple):
    run_spread_pct: float = blocks.DEFAULT_RUN_SPREAD_PCT
    pair_spread_pct: float = blocks.DEFAULT_PAIR_SPREAD_PCT
    scaled_spread_pct: float = blocks.DEFAULT_RUN_SPREAD_PCT
    repeats: int = 0  # how many blocks it was learned from, beyond each configuration's first


_SPREADS = Spread._fields[:-1]  # each is a column


def folder() -> Path:
    return Path(os.environ.get("PQLAB_HISTORY") or paths.cache() / "history").expanduser()


@contextlib.contextmanager
def kept_in(other: Path) -> Iterator[None]:
    """Has calls learn from this folder in place of the user's, as on a new machine."""
    usual, os.environ["PQLAB_HISTORY"] = folder(), str(other)
    try:
        yield
    finally:
        os.environ["PQLAB_HISTORY"] = str(usual)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def observations(samples: pd.DataFrame, found: list[arms.Arm]) -> pd.DataFrame:
    """Each configuration's median in each block, with its standard errors relative to its computing.

    `error` comes from its rounds, and `own_error` from what they do not share with the other configurations.
    `scaled` and `scaled_error` are as if every round had had the block's `slowness`.
    """
    tables = []
    times = pd.concat([arm.drift.round_times for arm in found]).groupby(level=0).min()
    starts = times.groupby(blocks.cut(times.to_numpy())).transform("min")
    for arm in found:
        values, time_s = pd.Series(arm.values), starts.reindex(arm.rounds).to_numpy()
        median = values.groupby(time_s).transform("median")
        table = pd.DataFrame({"time_s": time_s, "round": arm.rounds, "median": median, "value": values})
        table = table.groupby(["time_s", "round"], as_index=False).median()
        table["slowness"] = table["round"].map(pd.Series(speed.slowness(samples, arm)).groupby(arm.row_rounds).first())
        tables.append(table.assign(configuration=_digest(*map(str, arm.settings.values())), limit=arm.drift.computing))
    rounds = pd.concat(tables, ignore_index=True)
    rounds["computing"] = rounds[["median", "limit"]].min(axis=1)
    rounds["swing"] = (rounds["value"] - rounds["median"]) / rounds["computing"]
    rounds["own_swing"] = rounds["swing"] - rounds.groupby("round")["swing"].transform("mean")
    factor = rounds.groupby(["time_s", "configuration"])["slowness"].transform("median") / rounds["slowness"]
    rounds["scaled_swing"] = (1 + rounds["swing"]) * factor - 1
    grouped = rounds.groupby(["time_s", "configuration"])
    table = grouped[["median", "computing", "slowness", "scaled_swing"]].median()
    table["scaled"] = table["median"] + table["computing"] * table["scaled_swing"]
    table[["error", "own_error", "scaled_error"]] = grouped[["swing", "own_swing", "scaled_swing"]].sem()
    # Scaling leaves little but the error of a block's few rounds, so the doubt in that error must not pass for spread.
    table["scaled_error"] *= stdtrit(grouped.size() - 1, (1 + _HELD) / 2) / ndtri((1 + _HELD) / 2)
    return table[(grouped.size() >= bootstrap.MIN_ROUNDS) & (table["computing"] > 0)].reset_index()[_COLUMNS]


def extended(history: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """A block that follows closely on another of its configuration is no independent repeat, and is left out."""
    if history.empty:
        return new
    last_s = new["configuration"].map(history.groupby("configuration")["time_s"].max()).astype(float)
    both = pd.concat([history, new[~((new["time_s"] - last_s).abs() < blocks.APART_S)]], ignore_index=True)
    return both[both["time_s"].rank(method="dense", ascending=False) <= BLOCKS_KEPT]


def spread(history: pd.DataFrame, *, may_change: bool = False) -> Spread:
    """With `may_change`, what is measured is not the lab's own, so a lasting step is a change to it and not spread."""
    seen = history[history.duplicated("configuration", keep=False)]
    if seen.empty:
        return Spread()
    by_configuration = seen.groupby("configuration")
    computing = by_configuration["computing"].transform("median")
    deviation = _deviations(seen["median"], computing, seen["configuration"], may_change)
    speeds = by_configuration["slowness"].transform("median") / seen["slowness"]
    scaled = _deviations(
        seen["scaled"] + seen["computing"] * (speeds - 1), computing, seen["configuration"], may_change
    )
    repeats = seen.loc[seen.sort_values("time_s").duplicated("configuration"), "time_s"]

    scaled_repeats = repeats[scaled.notna()].nunique()
    follows = scaled_repeats >= FEWEST_REPEATS and not may_change  # a target may be on another machine

    own = _own_deviations(seen, deviation / _doubt(seen["configuration"]), may_change).dropna()
    together = seen.groupby("time_s")["median"].transform("size")[own.index]
    own_error = seen["own_error"][own.index] * np.sqrt(together / (together - 1))
    return Spread(
        _learned(deviation, seen["error"], repeats.nunique(), blocks.DEFAULT_RUN_SPREAD_PCT),
        _learned(own, own_error, repeats[repeats.index.isin(own.index)].nunique(), blocks.DEFAULT_PAIR_SPREAD_PCT),
        _learned(
            scaled, seen["scaled_error"], scaled_repeats, _SCALED_PCT if follows else blocks.DEFAULT_RUN_SPREAD_PCT
        ),
        repeats.nunique(),
    )


def _deviations(medians: pd.Series, computing: pd.Series, configurations: pd.Series, may_change: bool) -> pd.Series:
    """How far each median is from its configuration's usual one, as the logarithm of a factor on its computing."""
    usual = _usual(medians, configurations, may_change)
    return np.log1p(((medians - usual) / computing).clip(lower=-0.9)) * _doubt(configurations)


def _usual(values: pd.Series, configurations: pd.Series, may_change: bool) -> pd.Series:
    alike = values.groupby(configurations)
    if may_change:
        return alike.transform(lambda each: each.rolling(_NEIGHBOURS, 1, center=True).median())
    return alike.transform("median")


def _doubt(configurations: pd.Series) -> pd.Series:
    """The factor by which deviations fall short, since the usual value is an estimate from the same blocks."""
    count = configurations.groupby(configurations).transform("size")
    return (count / (count - 1)) ** 0.5


def _own_deviations(seen: pd.DataFrame, deviations: pd.Series, may_change: bool) -> pd.Series:
    """What each deviation does not share with the others of its block, or NaN where the history cannot tell.

    A configuration that was only seen in slow blocks has a slow usual value. So each block's speed is fitted by least
    squares, beside a level for each configuration, and puts them all on one footing.
    """
    configurations = seen["configuration"]
    in_block = pd.get_dummies(seen["time_s"], dtype=float)
    design = (in_block - in_block.groupby(configurations).transform("mean")).to_numpy()
    solver = np.linalg.pinv(design.T @ design, 1e-9, hermitian=True) @ design.T
    speeds = in_block @ (solver @ deviations.to_numpy())
    level = deviations + _usual(speeds, configurations, may_change)
    free = _doubt(configurations) ** -2 - (design * solver.T).sum(axis=1)  # one less the fit's leverage
    return (level - level.groupby(seen["time_s"]).transform("mean")) / free.where(free > 1e-6) ** 0.5


def _learned(deviations: pd.Series, errors: pd.Series, repeats: int, default_pct: float) -> float:
    """What the deviations have beyond their own errors, as an SD in percent. The default counts as one repeat."""
    if repeats < FEWEST_REPEATS:
        return default_pct
    beyond = ((deviations / ndtri((1 + _HELD) / 2)) ** 2 - errors**2).clip(lower=0)
    seen_pct = max(100 * math.sqrt(beyond.quantile(_HELD)), _FLOOR_PCT)
    blended_pct = (seen_pct**repeats * default_pct) ** (1 / (repeats + 1))
    widened_pct = float(blended_pct * stdtrit(repeats, 0.975) / ndtri(0.975))
    # A machine that was steady for ten minutes has not shown that it is steady for an hour.
    return round(max(widened_pct, 2 * default_pct / (repeats + 2)), 2)


def _kind(arm: arms.Arm) -> str:
    """Cores that wait for a link behave otherwise than cores that never rest, and a target is another machine.

    Under loss a median also moves with the luck of the draw, which says nothing of the next run on a steady link.
    """
    if isinstance(arm.settings.get("target"), str):
        return "target"
    if pd.notna(loss_pct := arm.settings.get("loss_pct", 0)) and loss_pct > 0:
        return "lossy"
    return "shaped" if math.isfinite(arm.drift.computing) else "unshaped"


def learn(samples: pd.DataFrame, machine: str, *, keep: bool) -> tuple[pd.DataFrame, dict[str, Spread]]:
    """One call's rows with the machine's spread, given its history and these rows, and that spread by kind of link.

    With `keep`, the rows join the history.
    """
    layer = schema.LAYERS[samples["layer"].iloc[0]]
    kinds: dict[str, list[arms.Arm]] = {}
    for arm in arms.split(samples, layer.metric)[1] if layer.metric in samples else []:
        if len(arm.drift.round_times) and not bootstrap.quantile(arm, 0.5)[1]:
            kinds.setdefault(_kind(arm), []).append(arm)
    columns, spreads = np.full((len(samples), len(_SPREADS)), Spread()[:-1]), {}
    for kind, found in kinds.items():
        path = folder() / f"{layer.name}-{kind}-{_digest(machine)}.parquet"
        history = extended(pd.read_parquet(path) if path.exists() else pd.DataFrame(), observations(samples, found))
        spreads[kind] = spread(history, may_change=kind == "target")
        columns[np.concatenate([arm.rows for arm in found])] = spreads[kind][:-1]
        if keep:
            with contextlib.suppress(OSError):  # a full or read-only cache need not cost the measurement
                files.write(path, history.to_parquet(index=False))
    return samples.assign(**dict(zip(_SPREADS, columns.T, strict=True))), spreads
