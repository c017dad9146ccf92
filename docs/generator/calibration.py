"""docs/calibration.md and the README's summary of it, from the newest recorded run of each topic."""

import math
from collections.abc import Mapping

import pandas as pd

import pqlab
from docs.generator import markdown
from pqlab import calibration, results
from pqlab.common import paths

RECORDING = paths.DATA / "recorded/14-calibration/figures"
NO_MACHINE = "any"  # the `cpu_model` of a topic that measures nothing


def newest() -> dict[str, pd.DataFrame]:
    """Each topic's figures, with the `day` and `cpu_model` of their run."""
    topics = {}
    for run in sorted(results.find(RECORDING), key=lambda run: run.name):  # a run's name starts with its time
        day = run.name.partition("-")[0]
        for topic, figures in pqlab.load(run).groupby("topic"):
            if "cpu_model" not in figures:
                raise ValueError(f"The calibration run {run.name} has no cpu_model, so its machine is unknown.")
            topics[str(topic)] = figures.assign(day=f"{pd.Timestamp(day):%Y-%m-%d}")
    return topics


def _number(value: float, digits: int = 3) -> str:
    """With this many significant digits, and all of its whole part."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return (text.rstrip("0").rstrip(".") if decimals else text).replace("-", "−")


def _with_unit(text: str, unit: str) -> str:
    return text + unit if unit in ("", "%", "×") else f"{text} {unit}"


def _measured(figure: pd.Series) -> str:
    """In bold if it misses its target, and with the digits that tell it from the target's ends."""
    ends = [end for end in (figure["low"], figure["high"]) if pd.notna(end) and end != figure["value"]]
    digits = 3
    while digits < 9 and any(_number(figure["value"], digits) == _number(end, digits) for end in ends):
        digits += 1
    text = _with_unit(_number(figure["value"], digits), figure["unit"])
    return f"**{text}**" if figure["verdict"] == "missed" else text


def _target(figure: pd.Series) -> str:
    low, high = figure["low"], figure["high"]
    if pd.isna(low) and pd.isna(high):
        return ""
    if pd.isna(high):
        text = f"≥ {_number(low, 4)}"
    elif pd.isna(low):
        text = f"≤ {_number(high, 4)}"
    elif low == -high:
        text = f"±{_number(high, 4)}"
    else:
        text = f"{_number(low, 4)} to {_number(high, 4)}"
    return _with_unit(text, figure["unit"])


def _list(figures: pd.DataFrame) -> list[str]:
    rows = [[each["name"], _measured(each), _target(each), each["note"]] for _, each in figures.iterrows()]
    return [markdown.table(["Figure", "Measured", "Target", "Note"], rows)]


def _grids(figures: pd.DataFrame, pattern: str) -> list[str]:
    """Tables in which each figure is a cell. `pattern` finds its row, its column and perhaps its table in its name."""
    places = figures["name"].str.extract(pattern)
    if places["row"].isna().any():
        return _list(figures)
    cells = places.assign(
        table=places.get("table", "Case"), text=figures.apply(_measured, axis=1), target=figures.apply(_target, axis=1)
    )
    tables = []
    for title, part in cells.groupby("table", sort=False):
        if part["target"].nunique() == 1:
            title, texts = f"{title} (target {part['target'].iloc[0]})", part["text"]
        else:
            texts = part["text"] + part["target"].map(lambda target: f" (target {target})" if target else "")
        grid = part.assign(text=texts).pivot(index="row", columns="column", values="text")
        grid = grid.reindex(index=part["row"].unique(), columns=part["column"].unique()).fillna("")
        tables.append(markdown.table([str(title), *grid.columns], grid.itertuples()))
    return tables


def _provenance(topic: str, figures: pd.DataFrame) -> str:
    first = figures.iloc[0]
    where = "" if first["cpu_model"] == NO_MACHINE else f" on {first['cpu_model']}"
    size = "" if first["scale"] == 1 else f", at {first['scale']:g} of the full size"
    return f"The topic `{topic}` was recorded on {first['day']}{where}{size}."


def _section(topic: str, entry: Mapping[str, str], figures: pd.DataFrame | None) -> list[str]:
    if figures is None:
        return [f"## {entry['title']}", entry["method"], f"The topic `{topic}` has no recorded run."]
    tables = _grids(figures, entry["grid"]) if "grid" in entry else _list(figures)
    return [f"## {entry['title']}", entry["method"], _provenance(topic, figures), *tables]


def summary() -> str:
    """How many targets the recorded runs meet, and the topics that miss some."""
    topics, recorded = markdown.meanings("calibration.yaml")["topics"], newest()
    verdicts = pd.concat(recorded.values())["verdict"]
    missed = []
    for topic, entry in topics.items():
        count = recorded[topic]["verdict"].eq("missed").sum() if topic in recorded else 0
        if count:
            missed.append(f"[{entry['title']}](docs/calibration.md#{entry['title'].lower()}) ({count})")
    met, targets = verdicts.eq("met").sum(), verdicts.isin(["met", "missed"]).sum()
    text = f"[The recorded calibration](docs/calibration.md) meets {met} of its {targets} targets."
    return f"{text} The misses are under\n" + ",\n".join(missed) + "." if missed else text


def page() -> str:
    topics, recorded = markdown.meanings("calibration.yaml")["topics"], newest()
    markdown.agree("calibration", calibration.TOPICS, topics)
    return markdown.page(
        "Calibration",
        "These are the figures of each topic's newest recorded run of\n"
        "[`pqlab run calibration`](accuracy.md#calibration). **Bold** figures miss their target. The machines had two\n"
        "virtual cores, whose speed can change within a second. So the lab takes turns with its references or runs\n"
        "beside them, and the ratios are what carries over to other machines.",
        *(block for topic, entry in topics.items() for block in _section(topic, entry, recorded.get(topic))),
    )
