"""What replacing a classical group or signature costs."""

from typing import Any

import pandas as pd

from pqlab import algorithms, stats
from pqlab.stats import labels


def against_classical(samples: pd.DataFrame, metric: str, column: str) -> pd.DataFrame:
    """`pqlab.compare` of each group or signature with the first classical one, or else with the first of all.

    `label` names each row, and `change` words it: "hqc128 (from liboqs) in place of x25519, beside Ed25519".
    The table is empty if there is nothing to compare.
    """
    native = samples[~samples["emulated"].astype(bool)]
    finished = list(native.loc[native["status"] == "ok", column].unique())
    if not finished or native[column].nunique() < 2:
        return pd.DataFrame(columns=["group", "signature", "link", "label", "change", "ratio", "note"])
    classical = algorithms.catalogue().query("kind == 'classical'")["name"]
    baseline = next((name for name in classical if name in finished), finished[0])
    other = "signature" if column == "group" else "group"
    partners = native.loc[native[column] == baseline, other]
    by = ["group", "signature", *(["link"] if "link" in native else [])]
    table = stats.compare(native[native[other].isin(partners)], metric, baseline={column: baseline}, by=by)
    keys = list(dict.fromkeys(["group", "signature", *labels.naming(table, table.attrs["by"])]))
    rows = table.to_dict("records")
    return table.assign(
        label=[labels.label({key: row[key] for key in keys}) for row in rows],
        change=[_change(row, column, baseline, keys) for row in rows],
    )


def _change(row: dict[Any, Any], column: str, baseline: str, keys: list[str]) -> str:
    maker = " (from liboqs)" if column == "group" and row.get("implementation") == "liboqs" else ""
    beside = labels.label({key: row[key] for key in keys if key not in (column, "link")})
    return f"{row[column]}{maker} in place of {baseline}, beside {beside}"


def dearer(group: Any, signature: Any) -> str:
    """Which of two rows of `against_classical` adds more time, in words. It takes intervals that do not overlap."""
    if signature.difference_low > group.difference_high:
        return "the new signature adds more than the new group"
    if group.difference_low > signature.difference_high:
        return "the new group adds more than the new signature"
    return "these samples cannot tell whether the group or the signature adds more"
