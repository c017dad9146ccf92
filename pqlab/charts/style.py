"""One look for every chart: the theme, a colour for each algorithm family, and axis titles with units."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

import altair as alt
import pandas as pd

from pqlab import algorithms
from pqlab.errors import InputError
from pqlab.stats.labels import title as title

WIDTH = 480
ROW = 20  # pixels for each row of a chart that lists configurations
INK, MUTED, ALERT = "#222222", "#777777", "#c0182b"
# Classical families are greys and browns. The common post-quantum ones are from Okabe and Ito's colour-blind-safe set.
# fmt: off
FAMILIES = {
    "ECDH": "#5f6b76", "FFDH": "#a3adb6", "RSA": "#8c6d4f", "ECDSA": "#7d8471", "EdDSA": "#4a4a4a",
    "ML-KEM": "#0072b2", "Kyber": "#56b4e9", "HQC": "#d55e00", "BIKE": "#009e73", "FrodoKEM": "#cc79a7",
    "Classic McEliece": "#882255", "NTRU Prime": "#999933",
    "ML-DSA": "#6a3d9a", "Dilithium": "#b294d1", "Falcon": "#e69f00", "SLH-DSA": "#117733", "SPHINCS+": "#66a61e",
    "MAYO": "#c9b400", "CROSS": "#cc6677", "UOV": "#44aa99", "SNOVA": "#332288", "other": "#7f9bb3",
}
_SSH_FAMILIES = {
    "mlkem": "ML-KEM", "sntrup": "NTRU Prime", "curve25519": "ECDH", "ecdh-": "ECDH", "diffie-hellman": "FFDH",
    "ssh-ed25519": "EdDSA", "ecdsa-": "ECDSA", "rsa-": "RSA",
}
# fmt: on
_DASHES = [[1, 0], [6, 3], [2, 2], [8, 3, 2, 3], [12, 4], [1, 4]]


@alt.theme.register("pqlab", enable=False)
def _theme() -> alt.theme.ThemeConfig:
    return {
        "config": {
            "background": "white",
            "view": {"continuousWidth": WIDTH, "continuousHeight": 260, "stroke": None},
            "title": {"anchor": "start", "fontSize": 13, "color": INK, "subtitleColor": MUTED},
            "axis": {"gridColor": "#ececec", "domainColor": "#bbbbbb", "tickColor": "#bbbbbb", "labelLimit": 420},
            "legend": {"labelLimit": 420},
            "range": {"category": ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#5f6b76"]},
        }
    }


def spec(chart: Any) -> dict[str, Any]:
    """The chart as Vega-Lite, in pqlab's theme, with its data inside."""
    try:
        with alt.theme.enable("pqlab"), alt.data_transformers.enable("default"):
            described = chart.to_dict()
    except alt.MaxRowsError:
        raise InputError("A chart may hold 5,000 rows. Aggregate first, with pqlab.summarize for instance.") from None
    return dict(json.loads(json.dumps(described), parse_constant=lambda _: None))


def family(name: object) -> str:
    """The family of an algorithm, or of a chain's leaf; "other" for anything else."""
    for role in (None, "group", "signature"):
        try:
            found = algorithms.resolve(str(name).split(":")[0], role).family
        except InputError:
            continue
        return found if found in FAMILIES else "other"
    return next((found for start, found in _SSH_FAMILIES.items() if str(name).startswith(start)), "other")


def families(table: pd.DataFrame) -> pd.Series:
    """Each row's family, by whichever of its algorithm, group and signature varies."""
    columns = [name for name in ("algorithm", "group", "signature") if name in table and table[name].notna().any()]
    names = pd.Series(None, table.index, dtype=object)
    for column in sorted(columns, key=lambda name: table[name].nunique() == 1):
        names = names.where(names.notna(), table[column].astype(object))
    return names.map({name: family(name) for name in names.dropna().unique()}).astype(object).fillna("other")


def colour(present: Iterable[str], field: str = "family") -> alt.Color:
    """A colour channel for a column of families."""
    shown = [name for name in FAMILIES if name in set(present)]
    scale = alt.Scale(domain=shown, range=[FAMILIES[name] for name in shown])
    legend = alt.Legend(title=None, orient="bottom", columns=6, symbolOpacity=1, symbolStrokeWidth=5)
    return alt.Color(f"{field}:N", scale=scale, legend=None if shown in ([], ["other"]) else legend)


def lines(field: str, labels: Iterable[str], of: Iterable[str] | None = None) -> dict[str, Any]:
    """Colour and dash channels for one line a label. `of` gives the labels' families, if they are not algorithms."""
    names = list(labels)
    kin = dict(zip(names, map(family, names) if of is None else of, strict=True))
    seen: Counter[str] = Counter()
    colours, dashes = [], []
    for each in kin.values():
        colours.append(_lighter(FAMILIES[each], 0.2 * (seen[each] % 3)))
        dashes.append(_DASHES[seen[each] % len(_DASHES)])
        seen[each] += 1
    legend = alt.Legend(title=None, symbolType="stroke", symbolSize=400)
    return {
        "color": alt.Color(f"{field}:N", scale=alt.Scale(domain=list(kin), range=colours), legend=legend),
        "strokeDash": alt.StrokeDash(f"{field}:N", scale=alt.Scale(domain=list(kin), range=dashes), legend=legend),
    }


def _lighter(colour: str, share: float) -> str:
    return "#" + bytes(round(part + (255 - part) * share) for part in bytes.fromhex(colour[1:])).hex()
