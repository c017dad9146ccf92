"""The same work on several machines, and what a table of their speed-ups says of each kind of algorithm."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

import pqlab
from pqlab import algorithms, chains, results
from pqlab.common.arguments import names
from pqlab.errors import LabWarning, Unavailable

KEY_EXCHANGE, SIGNATURE = "key exchange", "sign and verify"
# A connection makes a new key for its exchange, but signs with one that it has.
_PAID = {KEY_EXCHANGE: {"keygen", "encaps", "decaps"}, SIGNATURE: {"sign", "verify"}}
_TIMES = ["time_ms", "time_low", "time_high", "reference_ms", "reference_low", "reference_high"]


def _layers(
    groups: Any, signatures: Any, more: bool, link: Any, options: dict[str, Any], common: dict[str, Any]
) -> Iterator[pd.DataFrame]:
    yield pqlab.tls(groups, signatures, **common | {"link": link} | options)
    chosen = [algorithms.resolve(name, "group") for name in names(groups)]
    chosen += [chains.chain(name).leaf for name in names(signatures)]
    if plain := [each.name for each in chosen if each.kind != "hybrid"]:
        yield pqlab.primitives(plain, **common)
    few: dict[str, Any] = common | {"n": max(3, common["n"] // 20), "rounds": 5, "link": link}
    for layer in (pqlab.https, pqlab.vpn) if more else ():
        try:
            yield layer(groups, signatures, **few)
        except Unavailable as reason:
            warnings.warn(f"A layer is left out. {reason}", LabWarning, stacklevel=2)


def measure(
    hosts: Sequence[Any],
    groups: Any,
    signatures: Any,
    *,
    n: int,
    more: bool = False,
    link: Any = None,
    options: dict[str, Any] | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """TLS and its plain primitives on each host; with `more`, HTTPS and OpenVPN too. `options` go to `pqlab.tls`."""
    commons = [{"n": n, "host": host, "seed": seed} for host in hosts]
    parts = [rows for common in commons for rows in _layers(groups, signatures, more, link, options or {}, common)]
    return pd.concat(parts, ignore_index=True)


def load(folders: Any) -> pd.DataFrame:
    """Stored runs, labelled by their folder so that two runs of one host stay apart."""
    loaded = enumerate(map(results.load, names(folders)), 1)
    labelled = [rows.assign(run=(f"folder {i} " + rows["run"].astype(str)).str.strip()) for i, rows in loaded]
    return pd.concat(labelled, ignore_index=True)


def kinds(table: pd.DataFrame) -> pd.Series:
    """What each row of a table of speed-ups is about: a kind of primitive, or a layer and its kind of certificate."""
    known = algorithms.catalogue().set_index("name")

    def kind(row: dict[str, Any]) -> str:
        name = row["algorithm"] if row["layer"] == "primitives" else str(row.get("signature")).split(":")[0]
        if name not in known.index:
            return str(row["layer"])
        what, family = known.loc[name, ["kind", "family"]]
        if what == "post-quantum":
            what = family if family in ("ML-KEM", "ML-DSA") else "other post-quantum"
        return f"{what} primitives" if row["layer"] == "primitives" else f"{row['layer'].upper()}, {what} signatures"

    return pd.Series([kind(row) for row in table.to_dict("records")], table.index, dtype=object, name="kind")


def per_connection(table: pd.DataFrame) -> pd.DataFrame:
    """A table of speed-ups in which a primitive's operations are added up as a connection pays for them.

    The ends of the intervals are added too, so those of the sums are wider than they need be.
    """
    table = table[table["speedup"].notna()]
    primitives = table[table["layer"] == "primitives"]
    if primitives.empty:
        return table
    keys = [name for name in table.columns[: list(table.columns).index("time_ms")] if name != "operation"]
    sums = []
    for _, rows in primitives.groupby(keys, dropna=False, sort=False, observed=True):
        for job, operations in _PAID.items():
            paid = rows[rows["operation"].isin(operations)]
            if set(paid["operation"]) == operations:
                sums.append(paid.iloc[0].to_dict() | paid[_TIMES].sum(skipna=False).to_dict() | {"operation": job})
    added = pd.DataFrame(sums, columns=table.columns)
    for end, opposite in (("ms", "ms"), ("low", "high"), ("high", "low")):
        added["speedup" if end == "ms" else f"speedup_{end}"] = added[f"reference_{end}"] / added[f"time_{opposite}"]
    whole = pd.concat([added, table[table["layer"] != "primitives"]], ignore_index=True)
    return whole.drop(columns="verdict")  # those were of single operations
