"""The tables of `summarize` and `compare` as a person reads them: in a notebook, a terminal or a paper."""

import html
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pqlab import results, schema
from pqlab.common import latex, wording
from pqlab.errors import InputError
from pqlab.stats import arms, labels

_MOST_KEYS = 3  # more share one column
_COLUMN_CHARACTERS = 55  # about what one column of a paper holds. A wider table spans both
_MOST_ROWS = 60  # on a screen


@dataclass(frozen=True)
class Readable:
    cells: pd.DataFrame  # of text, in at most eight columns
    caption: str
    notes: list[str]  # the `note` column refers to these by number


class Table(pd.DataFrame):
    """A DataFrame that shows itself in brief while it has the columns that it was made with."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def __repr__(self) -> str:
        if not (brief := readable(self, _MOST_ROWS)):
            return super().__repr__()
        return "\n".join([brief.caption, brief.cells.to_string(index=False), *brief.notes])

    def _repr_html_(self) -> str | None:
        if not (brief := readable(self, _MOST_ROWS)):
            return super()._repr_html_()  # type: ignore[no-any-return]
        with pd.option_context("display.max_colwidth", None):
            table = brief.cells.to_html(index=False, border=0)
        notes = "".join(f"<div>{html.escape(note)}</div>" for note in brief.notes)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(brief.caption)}</p>{table}{notes}</div>'


def _worth_stating(name: str, value: Any) -> bool:
    """Of a setting that all rows share."""
    column = schema.COLUMNS.get(name)
    if pd.isna(value) or not value or column is None:
        return False
    if name in ("link", *schema.ARGUMENTS["stack"]):
        return True
    return not column.minor and column.about not in ("algorithm", "link") and value != column.default


def described(table: pd.DataFrame, found: Sequence[arms.Arm], **facts: Any) -> Table:
    """The table with `facts` as its attrs, and with the settings that all these arms share."""
    shared = {
        name: pd.Series([value]).tolist()[0]  # attrs must be plain, or to_parquet refuses the table
        for name, value in (found[0].settings if found else {}).items()
        if _worth_stating(name, value) and all(str(arm.settings[name]) == str(value) for arm in found)
    }
    whole = Table(table)
    whole.attrs = facts | {"shared": shared, "columns": list(table.columns)}
    return whole


def _decimals(value: float, low: float, high: float) -> int:
    """Three significant digits, or as many as it takes for the ends of the interval to differ, up to five."""
    magnitude = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
    decimals = max(0, 2 - magnitude)
    while low < high and decimals < 4 - magnitude and f"{low:.{decimals}f}" == f"{high:.{decimals}f}":
        decimals += 1
    return decimals


def _figure(row: Mapping[str, Any], name: str, *, interval: bool = True) -> str:
    """Such as "1.31 (1.24 to 1.38)", or "≥ 10,000"."""
    if pd.isna(row[name]):
        return ""
    value, low, high = (float(row.get(name + end, math.nan)) for end in ("", "_low", "_high"))
    decimals, sign = _decimals(value, low, high), wording.sign(row.get(f"{name}_bound"))
    value_text, low_text, high_text = (f"{each:,.{decimals}f}".replace("inf", "∞") for each in (value, low, high))
    if sign or not interval or not low < high:
        return sign + value_text
    return f"{value_text} ({low_text} to {high_text})"


def _figures(table: pd.DataFrame) -> dict[str, list[str]]:
    rows = table.to_dict("records")
    if "ratio" in table:
        return {
            table.attrs["statistic"]: [_figure(row, "value", interval=False) for row in rows],
            "difference": [_figure(row, "difference") for row in rows],
            "ratio": [_figure(row, "ratio") for row in rows],
            "verdict": list(table["verdict"]),
        }
    tails = [name for name in table.columns if re.fullmatch(r"p[\d.]+", name) and name not in table.attrs["by"]]
    shown = ["median", *tails[:1], "mean"]
    return {"n": [f"{count:,}" for count in table["n"]]} | {
        name: [_figure(row, name) for row in rows] for name in shown
    }


def _caption(table: pd.DataFrame, constant: Mapping[str, Any]) -> str:
    what = labels.title(table.attrs["metric"])
    if "ratio" in table:
        what += f" against {table.attrs['baseline']}"
    settings = dict(constant)
    client, server = schema.ARGUMENTS["stack"]
    if client in settings and settings[client] == settings.get(server):
        settings["stack"] = settings.pop(server)
        del settings[client]
    words = [name if value is True else f"{name} {value}" for name, value in settings.items()]
    shared = f" Throughout: {', '.join(words)}." if words else ""
    return f"{what}, with {100 * table.attrs['level']:g}% intervals.{shared}"


def readable(table: pd.DataFrame, most_rows: int | None = None) -> Readable | None:
    """None for a table that is not, or is no longer, a summary or a comparison."""
    if table.empty or list(table.columns) != table.attrs.get("columns"):
        return None
    keys = table.attrs["by"]
    varying = [key for key in keys if table[key].nunique(dropna=False) > 1]
    constant = {key: table[key].tolist()[0] for key in keys if key not in varying}
    named = labels.needed(table, varying) or [key for key in keys if key in arms.NAMES]
    constant = {key: value for key, value in constant.items() if key not in named and pd.notna(value) and value != ""}
    caption = _caption(table, constant | {k: v for k, v in table.attrs["shared"].items() if k not in keys})
    shown = table.iloc[:most_rows]
    if len(shown) < len(table):
        caption += f" The first {len(shown)} of {len(table):,} rows."

    if len(named) > _MOST_KEYS:
        cells = pd.DataFrame({"configuration": [labels.label(row) for row in shown[named].to_dict("records")]})
    else:
        cells = wording.cells(pd.DataFrame(shown[named]))
    cells = pd.DataFrame(cells.to_dict("list") | _figures(shown))
    texts = shown["note"].fillna("")
    numbers = {text: str(number) for number, text in enumerate(texts[texts != ""].unique(), 1)}
    if numbers:
        cells["note"] = [numbers.get(text, "") for text in texts]
    return Readable(cells, caption, [f"{number}: {text}" for text, number in numbers.items()])


def to_latex(table: pd.DataFrame, path: results.Location | None = None, *, caption: str | None = None) -> str:
    """A LaTeX table with booktabs's rules. With `path`, it is also written there.

    A summary or a comparison is given in brief, with its caption and notes. Any other table has all its columns.
    """
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"to_latex takes a DataFrame and then a file, but was given {type(table).__name__} first.")
    brief = readable(table)
    if brief is None:
        frame = table.reset_index(drop=not any(table.index.names) or table.index.name in table)
        brief = Readable(wording.cells(frame.rename(columns=str)), "", [])
    cells = brief.cells
    numeric = [cells[name].str.fullmatch(r"([≥≤] )?(-?[\d∞].*\)|[-+\d,.e]*)").all() for name in cells]
    characters = sum(max([len(name), *map(len, cells[name])]) + 2 for name in cells)
    environment = "table*" if characters > _COLUMN_CHARACTERS else "table"
    lines = [rf"\begin{{{environment}}}", r"\centering\small"]
    if text := brief.caption if caption is None else caption:
        lines.append(rf"\caption{{{latex.escape(text)}}}")
    lines.append(latex.tabular(list(cells.columns), cells.to_numpy().tolist(), numeric).rstrip())
    lines += [rf"\par{{\footnotesize {latex.escape(note)}}}" for note in brief.notes]
    whole = "\n".join([*lines, rf"\end{{{environment}}}", ""])
    if path is not None:
        results.write_text(whole, path)
    return whole
