"""From a job's entry in a study file to the parameters of each cell of its matrix."""

import itertools
from collections.abc import Iterator
from typing import Any

from pqlab.batch import checks
from pqlab.batch.notebook import Notebook
from pqlab.common import yamlfile
from pqlab.common.arguments import names
from pqlab.common.spelling import fold
from pqlab.errors import InputError

Settings = dict[str, Any]  # by parameter, or by `parameter.key`


def typed(notebook: Notebook, key: str, value: Any) -> Any:
    """A value of the study file, read as the kind that the notebook's default has."""
    default = notebook.defaults.get(key)
    if isinstance(value, str) and isinstance(default, int | float):
        value = yamlfile.Unquoted(value.strip())  # a number or a flag may be in quotes
        names(value or "0")  # refuses 4,096
    found = yamlfile.typed(value, key)
    if isinstance(value, str) and isinstance(default, str) and str(found).lower() != value.lower():
        return str(value)
    if isinstance(found, float) and type(default) is int and found.is_integer():
        return int(found)
    return found


def cells(axes: dict[str, list[Any]]) -> Iterator[Settings]:
    return (dict(zip(axes, cell, strict=True)) for cell in itertools.product(*axes.values()))


def compared(key: str, values: list[Any]) -> bool:
    """Algorithms that are compared must be interleaved in one job, so an axis of single names stays whole."""
    return key in checks.COMPARED and all(isinstance(name, str) and "," not in name for name in values)


def merged(notebook: Notebook, *levels: Settings) -> dict[str, Any]:
    """The parameters. A later level wins, but a whole parameter replaces only those inner keys that it sets itself."""
    parameters = {key: value for level in levels for key, value in level.items() if "." not in key}
    set_at = {key: depth for depth, level in enumerate(levels) for key in level}
    wholes = dict(parameters)
    for depth, level in enumerate(levels):
        for key, value in level.items():
            outer, _, inner = key.partition(".")
            if not inner:
                continue
            inner = fold(inner) if notebook.layer or outer == "link" else inner
            own = [inner in map(fold, each) or inner in each for each in _mappings(outer, wholes.get(outer))]
            if any(own) and set_at[outer] == depth:
                raise InputError(f"{key} is set in `{outer}` too. Keep one.")
            base = parameters.get(outer, notebook.defaults[outer])
            found = _mappings(outer, base)
            for mapping, has_own in itertools.zip_longest(found, own):
                if not (has_own and set_at[outer] > depth):
                    mapping[inner] = value
            parameters[outer] = found if isinstance(base, list) or len(found) > 1 else found[0]
    return parameters


def _mappings(key: str, value: Any) -> list[dict[str, Any]]:
    """A parameter as one mapping or several, each a copy."""
    if isinstance(value, list):
        return [mapping for item in value for mapping in _mappings(key, item)]
    if value is None:
        return [{}]
    if isinstance(value, dict):
        return [{fold(name) if key == "link" else name: item for name, item in value.items()}]
    if key != "link" or not isinstance(value, str):
        raise InputError(f"{key} is {value!r}, which has no keys to set. Give it as lines of the form `key: value`.")
    if value.lstrip().startswith(("{", "[")):
        return _mappings(key, yamlfile.parse(value, "The link"))
    return [{"preset": name} for name in names(value)]
