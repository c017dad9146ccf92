"""What replacing a classical group or signature costs."""

import pandas as pd

from pqlab import algorithms, stats
from pqlab.stats import labels


def against_classical(samples: pd.DataFrame, metric: str, column: str) -> pd.DataFrame:
    """`pqlab.compare` of each group or signature with the first classical one, or else with the first of all.

    `label` names each row. The table is empty if there is nothing to compare.
    """
    native = samples[~samples["emulated"].astype(bool)]
    finished = list(native.loc[native["status"] == "ok", column].unique())
    if not finished or native[column].nunique() < 2:
        return pd.DataFrame(columns=["group", "signature", "label", "ratio"])
    classical = algorithms.catalogue().query("kind == 'classical'")["name"]
    baseline = next((name for name in classical if name in finished), finished[0])
    other = "signature" if column == "group" else "group"
    partners = native.loc[native[column] == baseline, other]
    table = stats.compare(native[native[other].isin(partners)], metric, baseline={column: baseline})
    keys = dict.fromkeys(["group", "signature", *labels.naming(table, table.attrs["by"])])
    return table.assign(label=[labels.label(row) for row in table[list(keys)].to_dict("records")])


def highlights(comparison: pd.DataFrame) -> pd.DataFrame:
    """The rows worth a sentence: the cheapest, the dearest, and the first with the hybrid that browsers use."""
    ranked = comparison.dropna(subset="ratio").sort_values("ratio")
    hybrid = comparison[comparison["group"].eq("X25519MLKEM768") & comparison["ratio"].notna()].head(1)
    return ranked[ranked.index.isin([*ranked.index[:1], *ranked.index[-1:], *hybrid.index])]
