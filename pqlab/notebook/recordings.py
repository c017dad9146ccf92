"""Finds the recorded runs that ship with pqlab by what a call asks for, whatever it is named."""

import dis
import inspect
import json
import math
from collections.abc import Container, Iterator, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import pandas as pd

from pqlab import results, schema
from pqlab.common import paths, privacy
from pqlab.errors import InputError
from pqlab.measure import identity
from pqlab.measure.plan import Case, Plan
from pqlab.notebook.calls import Call

RECORDED = paths.DATA / "recorded"
PAPERS = paths.DATA / "papers"  # the recorded runs of the papers' studies, which a wheel does not carry
CALL = "call.json"  # beside the runs of a function that has no plan: what `described` gave for it
_WHERE = {"host", "hosts", "seed"}  # a recording is from another machine, and its notice says so
_LEFT_TO_THE_HOST = ("", "any", None)  # in a case's columns
# These say how much is measured and how long it may take, and not what is measured.
_AMOUNTS = {"n", "rounds", "precision", "max_duration_s", "budget_s", "memory_budget_s", "timeout_ms", "timeout_s"}


class NotRecorded(InputError):
    """No recording holds what a call asks for. `offer` says what the recordings do hold."""

    def __init__(self, reason: str, offer: str) -> None:
        super().__init__(reason)
        self.offer = offer


def load(call: Call, notebook: str, name: str) -> tuple[pd.DataFrame, str]:
    """The recorded rows that the call asks for, and a remark if they are not a whole recording of the same counts.

    Under the name of one of the notebook's recordings a call must match in everything, since a reader who changes a
    lesson's `n` expects other rows. Under any other name, it may take part of a recording, whatever the counts.
    """
    folders = [folder for folder in sorted(RECORDED.glob("*/*")) if folder.is_dir()]
    folders.sort(key=lambda folder: (folder.parent.name != notebook, folder.name != name))
    reason = ""
    for folder in folders:
        unlike = next(_unlike_plan(call, call.plan, folder) if call.plan else _unlike_call(call, folder), None)
        if unlike is None:
            return results.load(folder), ""
        if folder == RECORDED / notebook / name:
            reason = f" The recording of that name has {unlike}."
    if call.plan and not reason:
        for folder in folders:
            if part := _part(call, call.plan, folder):
                return part
    raise NotRecorded(f"No recorded run holds what {name!r} asks for.{reason}", _offer(call, notebook, folders))


def _held(folder: Path) -> dict[str, Any]:
    """What a recording's manifest says of its plan. It is empty if the recording is not of one call of a layer."""
    runs = results.find(folder)
    made = [each for run in runs for each in json.loads((run / results.MANIFEST).read_bytes())["measurements"]]
    if len(made) != 1 or made[0].get("layer") not in schema.LAYERS:
        return {}
    return {"layer": made[0]["layer"]} | made[0].get("parameters", {}) | {"run": made[0].get("run", "")}


def _compared(call: Call, plan: Plan, held: dict[str, Any]) -> Iterator[tuple[str, set[str], set[str], Any]]:
    """Each parameter, with the digests of the values held and of those asked for, and what was asked."""
    asked = privacy.scrub(plan.described()) | {"run": "" if plan.run is None else str(plan.run)}
    apart = {"layer", "cases", *newer_settings(call, held)}  # rows show the cases, and the notice the newer settings
    for key in dict.fromkeys([*asked, *(name for name in held if name in schema.settings())]):
        if key not in apart:
            yield key, set(_values(key, held.get(key))), set(_values(key, asked.get(key))), asked.get(key)


def _rows_of(case: Case, rows: pd.DataFrame) -> pd.Series:
    settings = {key: value for key, value in case.columns().items() if value not in _LEFT_TO_THE_HOST}
    alike = pd.Series(True, rows.index)
    for key in settings.keys() & set(rows):
        if key not in ("client_groups", "server_groups"):  # rows list only the groups that the host has
            blank = rows[key].isna() | rows[key].isin([""])  # a user's program has no stack of the lab's
            alike &= rows[key].eq(settings[key]).fillna(False) | blank
    return alike


def _unlike_plan(call: Call, plan: Plan, folder: Path) -> Iterator[str]:
    """Each difference between the plan and what a recording's manifest and rows show."""
    held = _held(folder)
    if held.get("layer") != plan.layer or plan.private or plan.targets:
        yield "another kind of measurement"
        return
    for key, has, wanted, asked in _compared(call, plan, held):
        if has != wanted:
            yield f"{key} = {held.get(key)}, not {asked}"

    # The same values can be paired in different ways.
    rows = results.load(folder)
    explained = pd.Series(False, rows.index)
    for case in plan.cases:
        alike = _rows_of(case, rows)
        if not alike.any():
            yield f"no rows of {' with '.join(map(str, list(case.columns().values())[:2]))}"
        explained |= alike
    if not explained.all():
        yield "further combinations"


def _part(call: Call, plan: Plan, folder: Path) -> tuple[pd.DataFrame, str] | None:
    """A recording's rows of the plan's cases and links, if it has them all, and a remark on its counts."""
    held = _held(folder)
    if held.get("layer") != plan.layer or plan.private or plan.targets:
        return None
    remark = f"These rows are from {folder.name!r} of {folder.parent.name}."
    for key, has, wanted, asked in _compared(call, plan, held):
        if key not in _AMOUNTS and not wanted <= has:
            return None
        if key in _AMOUNTS and has != wanted:
            remark += f" Its {key} is {_listed(held.get(key))}, not {_listed(asked)}."
    rows = results.load(folder)
    if len(plan.links) < len(held["links"]):
        rows = rows[rows["link"].isin([link.name for link in plan.links])]
    for side in set(schema.SIDES) & set(rows):  # the recording may have further programs
        rows = rows[rows[side].isin([part.settings.get(side, "probe") for part in plan.by_lineup()])]
    chosen = pd.DataFrame({number: _rows_of(case, rows) for number, case in enumerate(plan.cases)})
    if chosen.empty or not chosen.any().all():
        return None
    return rows[chosen.any(axis="columns")].reset_index(drop=True), remark


def _offer(call: Call, notebook: str, folders: list[Path]) -> str:
    """Says what is recorded for this notebook or, if nothing is, which notebooks have recordings of the layer."""
    if own := [folder for folder in folders if folder.parent.name == notebook]:
        lines = [f"- {folder.name!r}: {_summary(call, folder)}" for folder in sorted(own)]
        return "\n".join(["This notebook has these recordings:", *lines])
    alike = [folder for folder in folders if not call.plan or _held(folder).get("layer") == call.plan.layer]
    numbers = sorted({folder.parent.name.partition("-")[0] for folder in alike})
    return f"These notebooks have recordings of that kind: {', '.join(numbers)}." if numbers else ""


def _summary(call: Call, folder: Path) -> str:
    """A recording's algorithms and links, the settings that it varies, and those in which the call differs."""
    held = _held(folder)
    if not held or (folder / CALL).is_file():
        return "the call of that name, exactly as the lesson or the exercise has it"
    keys = [*schema.settings("name"), "run"]
    keys += [key for key in schema.settings() if len(_values(key, held.get(key))) > 1]
    keys = [key for key in keys if held.get(key)]
    if call.plan and call.plan.layer == held["layer"]:
        keys += [key for key, has, wanted, _ in _compared(call, call.plan, held) if not wanted <= has]
    keys = [key for key in dict.fromkeys(keys) if key not in {*_AMOUNTS, "links", "algorithms"}]
    words = [f"{key} = {_listed(held.get(key))}" for key in keys]
    links = [link.get("label") or link or "ideal" for link in held["links"]]
    return f"pqlab.{held['layer']} with {'; '.join([*words, f'link = {_listed(links)}'])}"


def _listed(value: Any) -> str:
    words = ["None" if each == "" else str(each) for each in (value if isinstance(value, list) else [value])]
    return ", ".join(dict.fromkeys(words))


def newer_settings(call: Call, held: Container[str]) -> list[str]:
    """The settings that pqlab now gives this call by itself, which no argument chooses and an older recording lacks."""
    if not call.plan:
        return []
    arguments = schema.arguments(call.plan.layer)
    chosen = {name for each in inspect.signature(call.function).parameters for name in arguments.get(each, ())}
    unchosen = {key: value for key, value in call.plan.described().items() if key in set(schema.settings()) - chosen}
    return [key for key, value in unchosen.items() if key not in held and _values(key, value) != _values(key, None)]


def _values(key: str, value: Any) -> list[str]:
    """A parameter's values in any order. One that an older run lacks had the schema's default, or was switched off."""
    default = schema.COLUMNS[key].default if key in schema.COLUMNS else None
    listed = value if isinstance(value, list) else [value]
    filled = [default if each is None else each for each in listed or [None]]
    return sorted({identity.digest(each or None) for each in filled})


def _unlike_call(call: Call, folder: Path) -> Iterator[str]:
    if not (folder / CALL).is_file():
        yield "another kind of measurement"
        return
    held, asked = json.loads((folder / CALL).read_bytes()), described(call)
    for key in held | asked:
        if identity.digest(held.get(key)) != identity.digest(asked.get(key)):
            yield f"{key} = {held.get(key)}, not {asked.get(key)}"


def described(call: Call) -> dict[str, Any]:
    """A call that has no plan, in terms that are the same on any machine and in any version of Python."""
    found: dict[str, Any] = {"function": _plain(call.function)}
    for name, value in call.arguments.items():
        gathered = inspect.signature(call.function).parameters[name].kind is inspect.Parameter.VAR_KEYWORD
        found |= value if gathered else {name: value}
    return {name: _plain(value) for name, value in found.items() if name not in _WHERE}


def _plain(value: Any, within: tuple[object, ...] = ()) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item, within) for key, item in value.items() if key not in _WHERE}
    if isinstance(value, list | tuple):
        return [_plain(item, within) for item in value]
    if is_dataclass(value) and not isinstance(value, type):
        given = [each.name for each in fields(value) if getattr(value, each.name) != each.default]
        return {name: _plain(getattr(value, name), within) for name in given}
    function = value.__wrapped__ if hasattr(value, "cache_info") else value
    if not isinstance(function, FunctionType):
        return type(value).__name__.removeprefix("Posix").removeprefix("Windows")
    if identity.is_installed(function.__globals__.get("__name__")) or function in within:
        return function.__name__
    read = {name: item for name, item in identity.variables(function).items() if not isinstance(item, ModuleType)}
    return {"literals": _literals(function), "reads": _plain(read, (*within, function))}


def _literals(function: FunctionType) -> list[str]:
    """The numbers, texts and names in a notebook's own function. Its bytecode differs between versions of Python."""
    found: list[Any] = []
    for code in identity.codes(function.__code__):
        small = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_SMALL_INT"]
        for constant in (*code.co_consts, *code.co_names, *small):
            found += constant if isinstance(constant, tuple) else [constant]
    kept = [each for each in found if isinstance(each, str | int | float) and each != function.__doc__]
    return sorted({str(each).lstrip("-") for each in kept})
