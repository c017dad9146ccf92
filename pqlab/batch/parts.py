"""How much of a job is still to be measured, and in which parts."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pqlab import algorithms
from pqlab.batch import checks
from pqlab.batch.notebook import Notebook
from pqlab.common.arguments import names
from pqlab.common.spelling import fold
from pqlab.errors import InputError
from pqlab.measure.plan import COARSEST, FINEST

SMALLEST = {"n": 3, "duration_s": 1}  # --scale and splitting stop here
Cell = tuple[str, ...]  # one name from each axis


@dataclass(frozen=True)
class Extent:
    """What a job or a part measures: `size` of each combination of the names on its axes.

    The size of a precision is one over its square, since that adds up over parts as `n` does.
    """

    size: float
    axes: dict[str, list[Any]]  # by parameter, or by `options.pairs`

    def cells(self) -> list[Cell]:
        return list(itertools.product(*([fold(name) for name in self.axes[key]] for key in sorted(self.axes))))


def extent(notebook: Notebook, parameters: dict[str, Any]) -> Extent | None:
    """None for a notebook that can measure only all at once."""
    values = notebook.defaults | parameters
    if not notebook.replays or values["stored"] or not (amount := size_of(notebook, parameters)):
        return None
    listed = {name: values[name] for argument, name in notebook.passed.items() if argument in checks.COMPARED}
    if pairs := values.get(notebook.passed.get("pairs", "")):
        listed = {notebook.passed["pairs"]: pairs}
    if pairs := options(values).get("pairs"):
        listed = {"options.pairs": pairs}
    axes = {key: names(value) for key, value in listed.items() if value and notebook.layer}
    return Extent(amount, axes)


def size_of(notebook: Notebook, parameters: dict[str, Any]) -> float | None:
    values = notebook.defaults | parameters
    if key := checks.goal_key(notebook, parameters):
        return float(options(values)["precision"] if key == "options.precision" else values[key]) ** -2
    return values[str(notebook.size)] if checks.positive(values.get(notebook.size or "")) else None


def options(parameters: dict[str, Any]) -> dict[str, Any]:
    found = parameters.get("options")
    return found if isinstance(found, dict) else {}


def resized(notebook: Notebook, parameters: dict[str, Any], size: float, rounds: int | None = None) -> dict[str, Any]:
    """The parameters for another size. Slow primitives stop at a time budget, so that changes in step."""
    values, key = notebook.defaults | parameters, str(notebook.size)
    if goal := checks.goal_key(notebook, parameters):  # the pilot chooses the rounds
        precision = min(max(math.floor(1e4 * size**-0.5 + 1e-3) / 1e4, FINEST), COARSEST)
        inside = goal == "options.precision"
        return parameters | ({"options": options(values) | {"precision": precision}} if inside else {goal: precision})
    changed, inner = {key: size}, {}
    if checks.positive(options(values).get("budget_s")):
        inner["budget_s"] = options(values)["budget_s"] * size / values[key]
    free = notebook.layer and "options" in values and "rounds" not in {*notebook.fixed, *notebook.passed}
    if rounds and "rounds" in values:
        changed["rounds"] = rounds
    elif rounds and (free or "rounds" in options(values)):  # as an option it might clash with the call's own
        inner["rounds"] = rounds
    return parameters | changed | ({"options": options(values) | inner} if inner else {})


def split(notebook: Notebook, parameters: dict[str, Any], rounds: int, wanted: int) -> list[dict[str, Any]]:
    """Every part measures every combination, for its share of the rounds."""
    if checks.goal_key(notebook, parameters):  # one pilot speaks for the whole
        return [parameters]
    key = str(notebook.size)
    size = (notebook.defaults | parameters)[key]
    count = min(wanted, rounds, int(size // SMALLEST[key]))
    if count <= 1:
        return [parameters]
    rounds = min(rounds, int(size))
    found = []
    for index in range(count):
        first, last = rounds * index // count, rounds * (index + 1) // count
        share = int(size * last // rounds - size * first // rounds) if key == "n" else size * (last - first) / rounds
        found.append(resized(notebook, parameters, share, last - first))
    return found


def missing(whole: Extent, done: Iterable[Extent]) -> Iterator[Extent]:
    """What must still be measured. Each piece holds the baselines, so that it is interleaved with them."""
    left = Counter(dict.fromkeys(whole.cells(), whole.size))
    for each in done:
        left.subtract(dict.fromkeys(each.cells(), each.size))
    keys = sorted(whole.axes)
    while (size := max(left.values())) > 1e-6:
        neediest = [cell for cell, amount in left.items() if math.isclose(amount, size)]
        # Those that lack the same partners as the first, so that their product repeats nothing.
        partners = {cell[1:] for cell in neediest if cell[:1] == neediest[0][:1]}
        alike = [cell for cell in neediest if {other[1:] for other in neediest if other[:1] == cell[:1]} == partners]
        axes = {}
        for place, key in enumerate(keys):
            wanted = {cell[place] for cell in alike} | {fold(_baseline(whole.axes[key]))}
            axes[key] = [name for name in whole.axes[key] if fold(name) in wanted]
        piece = Extent(round(size, 6), axes)
        left.subtract(dict.fromkeys(piece.cells(), size))
        yield piece


def narrowed(notebook: Notebook, parameters: dict[str, Any], piece: Extent, rounds: int) -> dict[str, Any]:
    """The job's parameters for measuring only this piece."""
    found = resized(notebook, parameters, piece.size, rounds)
    for key, listed in piece.axes.items():
        found |= {"options": options(found) | {"pairs": listed}} if key == "options.pairs" else {key: listed}
    return found


def _baseline(listed: list[Any]) -> Any:
    """The first classical algorithm, or else the first."""
    for name in listed:
        with suppress(InputError):
            if algorithms.resolve(str(name).split(":")[0]).kind == "classical":
                return name
    return listed[0]
