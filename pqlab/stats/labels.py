"""How tables, charts and findings name a configuration."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pqlab import schema

_ACRONYMS = {word.lower(): word for word in ("CPU", "TCP", "TLS", "RTT", "MTU", "HTTP", "VPN", "SD", "IQR", "CV")}


def title(column: str) -> str:
    """A title from a column's name: "client_cpu_ms" gives "Client CPU (ms)"."""
    ending = next((ending for ending in schema.UNITS if column.endswith(f"_{ending}")), None)
    if column in schema.COLUMNS:
        words = schema.COLUMNS[column].label
    else:
        stem = column.removesuffix(f"_{ending}") if ending else column
        words = " ".join(_ACRONYMS.get(word, word) for word in stem.split("_"))
    return words[:1].upper() + words[1:] + (f" ({schema.UNITS[ending]})" if ending else "")


def _word(column: str, value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return column if value else f"not {column}"
    if isinstance(value, str):
        return f"{column} {value}" if value == "none" or value.startswith("#") else value
    if pd.isna(value):
        return ""
    return f"{column} {value:g}" if isinstance(value, float) else f"{column} {value}"


def label(key: Mapping[str, Any]) -> str:
    """A configuration in words: names as they are, flags and numbers with their column's name."""
    words = {column: _word(column, value) for column, value in key.items()}
    client, server = (words.get(name) for name in schema.ARGUMENTS["stack"])
    if client and server:
        first, second = schema.ARGUMENTS["stack"]
        words |= {first: client if client == server else f"{client} → {server}", second: ""}
    return " · ".join(filter(None, words.values())) or "all samples"


def needed(table: pd.DataFrame, keys: Iterable[str]) -> list[str]:
    """The keys without those that follow from the rest, as an implementation mostly follows from its algorithm."""
    keys = list(keys)
    details = [key for key in keys if key in schema.COLUMNS and _is_detail(schema.COLUMNS[key])]
    for detail in reversed(details):
        rest = [key for key in keys if key != detail]
        if rest and table.duplicated(rest).sum() == table.duplicated(keys).sum():
            keys = rest
    return keys


def _is_detail(column: schema.Column) -> bool:
    return column.minor or column.about == "algorithm" or column.name in ("message_bytes", "overlapped")


def naming(table: pd.DataFrame, keys: Iterable[str]) -> list[str]:
    """The fewest keys that tell these rows apart or, if none varies, those that name the algorithms."""
    keys = list(keys)
    varying = [key for key in keys if table[key].nunique(dropna=False) > 1]
    return needed(table, varying) or [key for key in keys if key in schema.settings("name")]


def distinct(keys: pd.DataFrame) -> list[str]:
    """A distinct label for each row, from the columns that vary."""
    shown = keys[naming(keys, keys.columns)]
    texts = pd.Series([label(shown.iloc[row].to_dict()) for row in range(len(keys))], dtype=object)
    earlier = texts.groupby(texts).cumcount()
    return [f"{text} ({count + 1})" if count else text for text, count in zip(texts, earlier, strict=True)]
