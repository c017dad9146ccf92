"""Splits samples into arms, one a configuration, so that unlike things are never pooled."""

import difflib
import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pqlab import algorithms, results
from pqlab.errors import InputError

NAMES = ("algorithm", "operation", "group", "signature")
# Rows that differ in any of these are different experiments. `cpu_model` and `software` come from the manifests.
CONFIGURATION = (
    *("layer", "host", "arch", "emulated", "cpu_model", "software", "run", "source", "modelled"),
    *("algorithm", "operation", "group", "signature", "link", "implementation", "provider", "cipher", "mutual"),
    *("resumed", "send_root", "verify_root", "client_groups", "server_groups", "key_shares", "server", "traced"),
    *("transport", "backend", "body_bytes", "rate_per_s", "message_bytes", "construction", "handicap_us"),
    *("target", "certificates", "signature_provider", "overlapped"),
)
_OPERATIONS = ("keygen", "encaps", "decaps", "sign", "verify")
STATUSES = ("ok", "timeout", "failed", "unsupported")
BLOCKS = 20  # rows without a `round` are cut into this many consecutive blocks
# Durations that a timeout cuts short. It says nothing of bytes, of CPU time, or of which phase stalled.
_CUT_SHORT = re.compile(r"(^|_)(total|handshake|establish|finished|push_reply|latency)_ms$|^time_(us|ms)$")

Columns = str | Sequence[str] | None


@dataclass
class Arm:
    """The attempts of one configuration, warm-ups apart."""

    key: dict[str, Any]
    counts: dict[str, int]  # by status
    values: np.ndarray  # sorted; where timeouts count, each is in here at its deadline
    rounds: np.ndarray  # for each value, a number for its (measurement, round), rising with time
    censored: np.ndarray  # for each value, whether it is a timeout's deadline
    error: str  # the reason given by the first attempt that failed or was unsupported

    @property
    def completed(self) -> np.ndarray:
        return self.values[~self.censored]

    @property
    def exact(self) -> int:
        """How many of the lowest values are known exactly."""
        return int(self.censored.argmax()) if self.censored.any() else len(self.values)


def listed(value: Columns) -> list[str]:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else list(value or [])


def label(key: Mapping[str, Any]) -> str:
    """A configuration in words: names as they are, flags and numbers with their column's name."""
    parts = []
    for column, value in key.items():
        if isinstance(value, bool | np.bool_):
            parts.append(column if value else f"not {column}")
        elif isinstance(value, str):
            parts += [value] if value else []
        elif not pd.isna(value):
            parts.append(f"{column} {value:g}" if isinstance(value, float) else f"{column} {value}")
    return " · ".join(parts) or "all samples"


def require(samples: pd.DataFrame, column: str) -> None:
    if not isinstance(column, str) or column not in samples:
        near = difflib.get_close_matches(str(column).lower(), list(map(str, samples.columns)), n=3, cutoff=0.5)
        hint = f"Did you mean {' or '.join(near)}?" if near else f"They have {', '.join(map(str, samples.columns))}."
        raise InputError(f"The samples have no column {column!r}. {hint}")


def flag(samples: pd.DataFrame, column: str) -> np.ndarray:
    """A column of flags, false where it is absent."""
    return samples[column].isin([True]).to_numpy(bool) if column in samples else np.zeros(len(samples), bool)


def numbers(column: pd.Series) -> np.ndarray:
    try:
        return column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(f"Column {column.name!r} does not hold numbers. Name one that does, such as a time.") from None


def cut_short(metric: str) -> bool:
    return bool(_CUT_SHORT.search(metric)) and "cpu" not in metric


def _found(value: Any, key: str) -> Iterator[Any]:
    """Every value under `key`, at any depth of a manifest."""
    for name, item in value.items() if isinstance(value, dict) else ():
        if name == key and item:
            yield item
        elif name not in ("parameters", "notes"):
            yield from _found(item, key)


def provenance(samples: pd.DataFrame) -> dict[str, pd.Series]:
    """Columns for the CPU and the libraries, when the manifests show more than one."""
    found: dict[str, dict[str, str]] = {"cpu_model": {}, "software": {}}
    for manifest in results.manifests(samples):
        cpus = {str(cpu.get("model") if isinstance(cpu, dict) else cpu) for cpu in _found(manifest, "cpu")}
        built = {
            json.dumps(each, sort_keys=True, default=str)
            for k in ("toolbox", "versions")
            for each in _found(manifest, k)
        }
        found["cpu_model"][manifest["id"]] = " + ".join(sorted(cpus))
        found["software"][manifest["id"]] = "build " + hashlib.sha256(str(sorted(built)).encode()).hexdigest()[:6]
    return {
        name: samples["measurement"].astype("category").map(values).astype("category")
        for name, values in found.items()
        if name not in samples and len(set(values.values())) > 1
    }


def _codes(column: pd.Series, keep: np.ndarray) -> tuple[np.ndarray, int]:
    try:
        codes, uniques = pd.factorize(column.array[keep], use_na_sentinel=False)
    except (TypeError, NotImplementedError):
        raise InputError(
            f"Column {column.name!r} holds lists, so it cannot name a configuration. Make it text."
        ) from None
    return codes, len(uniques)


def _kept(samples: pd.DataFrame, values: np.ndarray, status: np.ndarray) -> np.ndarray:
    """Not warm-ups, and not the rows of a layer that does not measure this metric at all."""
    keep = ~flag(samples, "warmup")
    if "layer" in samples and np.isfinite(values).any():
        layers, count = _codes(samples["layer"], np.ones(len(samples), bool))
        worked, measured = (np.bincount(layers[rows], minlength=count) > 0 for rows in (status == 0, ~np.isnan(values)))
        keep &= (measured | ~worked)[layers]
    return keep


def _statuses(samples: pd.DataFrame) -> np.ndarray:
    if "status" not in samples:
        return np.zeros(len(samples), np.int8)
    codes, names = pd.factorize(samples["status"], use_na_sentinel=False)
    spelt = [str(name).strip().lower() for name in names]
    return np.array([STATUSES.index(name if name in STATUSES else "failed") for name in spelt], np.int8)[codes]


def round_numbers(samples: pd.DataFrame, keep: np.ndarray) -> np.ndarray:
    """A number for each row's (measurement, round), or -1 where it has no round."""
    if "round" not in samples:
        return np.full(keep.sum(), -1)
    rounds, uniques = pd.factorize(samples["round"][keep], sort=True)
    if "measurement" not in samples:
        return rounds
    return np.where(rounds < 0, -1, _codes(samples["measurement"], keep)[0] * len(uniques) + rounds)


def split(
    samples: pd.DataFrame, metric: str, by: Columns = None, pool: Columns = None, *, every: bool = False
) -> tuple[list[str], list[Arm]]:
    """The columns that tell the configurations apart, and an arm for each.

    The columns of `by` come first. Other configuration columns follow if they vary (with `by`, and without `every`:
    only if they split an arm further), unless they are in `pool`.
    """
    if not isinstance(samples, pd.DataFrame):
        raise InputError(
            f"Expected a DataFrame of samples, not {type(samples).__name__}. pqlab.load reads stored runs."
        )
    require(samples, metric)
    derived = provenance(samples)
    asked, pooled = list(dict.fromkeys(listed(by))), listed(pool)
    for name in asked + pooled:
        if name not in derived and (name in asked or name not in CONFIGURATION):
            require(samples, name)
    values, status = numbers(samples[metric]), _statuses(samples)
    keep = _kept(samples, values, status)
    positions = np.flatnonzero(keep)

    arm_of, arms = np.zeros(len(positions), np.int64), min(1, len(positions))
    columns: dict[str, pd.Series] = {}
    others = [name for name in CONFIGURATION if name not in (*asked, *pooled, metric) and name in (*samples, *derived)]
    for name in asked + others:
        column = derived[name] if name in derived else samples[name]
        codes, count = _codes(column, keep)
        finer, combinations = pd.factorize(arm_of * count + codes) if count > 1 else (arm_of, range(arms))
        if name in asked or len(combinations) > arms:
            wanted = True
        elif asked and not every:
            wanted = False
        else:
            shown = name in NAMES and (not len(positions) or pd.notna(column.iloc[positions[0]]))
            # A setting that is merely absent from another layer's rows does not vary.
            wanted = shown or (count > 1 and (every or (name not in derived and column[keep].nunique() > 1)))
        if wanted:
            columns[name], arm_of, arms = column, finer, len(combinations)

    rounds = round_numbers(samples, keep)
    deadlines = numbers(samples["timeout_ms"]) if "timeout_ms" in samples else None
    order = np.argsort(arm_of.astype(np.min_scalar_type(arms)), kind="stable")
    found = []
    for number, members in enumerate(np.split(order, np.cumsum(np.bincount(arm_of))[:-1]) if arms else []):
        rows = positions[members]
        value, state, when = values[rows], status[rows], rounds[members]
        if (when < 0).any():  # blocks are numbered apart for each arm: nothing says that they ran side by side
            when = (np.arange(len(rows)) * BLOCKS // len(rows)) - BLOCKS * (number + 1)
        done = (state == 0) & np.isfinite(value)
        censored = (state == 1) & cut_short(metric)
        if censored.any():
            known = deadlines[rows] * (1000 if metric.endswith("_us") else 1) if deadlines is not None else np.nan
            value = np.where(censored, np.where(np.isnan(known), value[done].max(initial=0), known), value)
        used = np.flatnonzero(done | censored)
        used = used[np.lexsort((censored[used], value[used])) if censored.any() else np.argsort(value[used])]
        bad = rows[state > 1]
        error = samples["error"].iloc[bad[0]] if len(bad) and "error" in samples else ""
        found.append(
            Arm(
                key={name: column.iloc[rows[0]] for name, column in columns.items()},
                counts=dict(zip(STATUSES, np.bincount(state, minlength=4).tolist(), strict=True)),
                values=value[used],
                rounds=when[used],
                censored=censored[used],
                error=error if isinstance(error, str) else "",
            )
        )
    return list(columns), _in_order(found, list(columns))


def _in_order(found: list[Arm], columns: list[str]) -> list[Arm]:
    """Attempts are shuffled, but tables should not be: algorithms as in the catalogue, numbers rising."""
    known = {name: place for place, name in enumerate([*algorithms.catalogue()["name"], *_OPERATIONS])}
    places: dict[tuple[str, Any], tuple[float, ...]] = {}
    for arm in found:
        for column, value in arm.key.items():
            place: tuple[float, ...] = (math.inf, len(places))  # other text stays in order of appearance
            if isinstance(value, str) and column in NAMES and value.split(":")[0] in known:
                place = tuple(known.get(part, math.inf) for part in value.split(":"))
            elif isinstance(value, int | float | np.number | np.bool_) and not pd.isna(value):
                place = (float(value),)
            places.setdefault((column, str(value)), place)
    return sorted(found, key=lambda arm: [places[column, str(arm.key[column])] for column in columns])
