"""Chooses the rows of a table that a sentence speaks of. With no figure to speak of, there are none."""

from typing import Any

import pandas as pd

from pqlab import schema
from pqlab.stats import labels


def _worded(table: pd.DataFrame, figure: str) -> pd.DataFrame:
    """The rows that have the figure. `words` names each by its algorithms, and by whatever else tells it apart."""
    keys = [key for key in table.attrs.get("by", []) if key in table]
    wanted = {*schema.settings("name"), *labels.naming(table, keys)}
    shown = [key for key in keys if key in wanted]
    words = [labels.label(row).replace(" · ", " and ") for row in table[shown].to_dict("records")]
    return (table.assign(words=words) if shown else table).dropna(subset=figure)


def example(table: pd.DataFrame, figure: str, **preferred: Any) -> list[Any]:
    """One row that has `figure`. Each preference narrows the choice in turn, unless no row would be left."""
    rows = _worded(table, figure)
    for column, value in preferred.items():
        if column in rows and rows[column].eq(value).any():
            rows = rows[rows[column].eq(value)]
    return list(rows.head(1).itertuples())


def extremes(table: pd.DataFrame, figure: str) -> list[Any]:
    """The rows with the lowest and the highest `figure`; of a table with one row, that row."""
    rows = list(_worded(table, figure).sort_values(figure).itertuples())
    return rows[:1] + rows[1:][-1:]
