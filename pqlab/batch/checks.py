"""Find a study's mistakes before anything starts."""

import inspect
import json
import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NoReturn

import pqlab
from pqlab import algorithms, link
from pqlab.batch.notebook import Notebook
from pqlab.common.arguments import count, names
from pqlab.common.spelling import fold, nearest
from pqlab.errors import HostError, InputError, LabError
from pqlab.hosts import Host

ROLES = {"groups": "group", "signatures": "signature", "algorithms": None}
_RESERVED = {
    "host": "is set for each job. Name hosts with `hosts:` at the top of the study, or with --host.",
    "out": "is set for each job. Choose the results folder with --out.",
}


def spelled(given: dict[str, Any], valid: Iterable[str], place: str, mistakes: list[str]) -> dict[str, Any]:
    """The parameters under the notebook's own spelling. `options: {a: 1}` becomes `options.a: 1`."""
    valid = list(valid)
    known = {fold(name): name for name in valid} | {name: name for name in valid}
    found: dict[str, Any] = {}
    for key, value in given.items():
        outer, dot, inner = key.partition(".")
        name = known.get(outer) or known.get(fold(outer))
        if fold(outer) in _RESERVED:
            mistakes.append(f"{place}.{key}: {_RESERVED[fold(outer)]}")
        elif name is None:
            hint = nearest(outer, [name for name in valid if name not in _RESERVED])
            extra = " The measuring call's other arguments go under `options`." if "options" in valid else ""
            mistakes.append(f"{place}.{key}: is not a parameter of the notebook. {hint}{extra}")
        else:
            nested = name == "options" and not dot and isinstance(value, dict)
            pairs = [(f"options.{k}", v) for k, v in value.items()] if nested else [(name + dot + inner, value)]
            for full, item in pairs:
                if fold(full) in map(fold, found) and (full in found or "." in full):
                    mistakes.append(f"{place}.{full}: is given twice. Keep one.")
                found[full] = item
    return found


def hosts(named: Iterable[str]) -> tuple[list[str], bool, list[str]]:
    """The hosts' own names, whether one may know algorithms that the catalogue does not, and the mistakes."""
    found, extended, problems = [], False, []
    for name in named:
        try:
            host = pqlab.hosts.get(name)
            found.append(host.name)
            extended |= host.extended
        except InputError as error:
            problems.append(str(error))
        except HostError:  # down for now, which is no mistake of the study's
            found.append(next((known for known in pqlab.hosts.names() if fold(known) == fold(name)), name))
    return found, extended, problems


def positive(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf


def arguments(notebook: Notebook, parameters: dict[str, Any]) -> dict[str, Any]:
    """The notebook's parameters, with the options of its measuring call among them."""
    values = notebook.defaults | parameters
    options = values.get("options")
    fixed = {key: value for key, value in notebook.fixed.items() if value is not None}
    if values.get("losses") is not None and not notebook.home:
        with suppress(InputError):  # `job` reports it
            values["link"] = link.sweep(values.get("link"), values["losses"])
    return fixed | values | (options if notebook.layer and isinstance(options, dict) else {})


def job(notebook: Notebook, parameters: dict[str, Any], extended: bool) -> list[tuple[str, str]]:
    """Each wrong parameter, with what is wrong."""
    if notebook.home and not notebook.layer:
        parameters = {key: value for key, value in parameters.items() if key in ("n", "groups", "signatures", "link")}
    problems = [(key, text) for key, value in parameters.items() for text in _value(notebook, key, value, extended)]
    options = parameters.get("options")
    if notebook.layer and isinstance(options, dict):
        accepted = inspect.signature(getattr(pqlab, notebook.layer)).parameters
        own = {"host", "seed", "n", "duration_s"} | (notebook.defaults.keys() & {*ROLES, "link"})
        free = [name for name in accepted if name not in own]
        for key in options:
            if key in accepted and key not in free:
                problems.append((f"options.{key}", "is a parameter of its own. Move it out of `options`."))
            elif key not in accepted:
                problems.append((f"options.{key}", f"is not an option of pqlab.{notebook.layer}. {nearest(key, free)}"))
    if notebook.layer and not problems and (problem := _rehearse(notebook, parameters, extended)):
        problems.append(("", problem))
    return problems


class _Rehearsed(Exception):
    """The call accepted its arguments, and turned to the host."""


class _Nowhere(Host):
    """A host that ends a measuring call at the moment when it would start something."""

    kind = "nowhere"
    extended = False

    def _end(self, *_: Any, **__: Any) -> NoReturn:
        raise _Rehearsed

    ready = prepare = module = _single = _pair = _locks = _end


def _rehearse(notebook: Notebook, parameters: dict[str, Any], extended: bool) -> str | None:
    """Let the measuring call check its own arguments."""
    function = getattr(pqlab, str(notebook.layer))
    signature = inspect.signature(function)
    given = {key: value for key, value in arguments(notebook, parameters).items() if key in signature.parameters}
    given = {key: value for key, value in given.items() if value is not None}
    given["host"] = _Nowhere("nowhere")
    given["host"].extended = extended
    try:
        signature.bind(**given)
    except TypeError:
        return None  # the notebook computes the rest
    try:
        function(**given)
    except InputError as error:
        return str(error)
    except (TypeError, ValueError, AttributeError) as error:
        return f"pqlab.{notebook.layer} cannot take these values ({error}). Check their types."
    except _Rehearsed:
        pass
    return None


def _value(notebook: Notebook, key: str, value: Any, extended: bool) -> list[str]:
    try:
        if key in ROLES and value is not None:
            return [problem for name in names(value) for problem in _algorithm(name, ROLES[key], extended)]
        if key == "link":
            link.resolve_all(value)
        elif key == "losses" and not notebook.home:
            link.sweep(None, value)
        elif key == "n":
            count(value, key)
        elif key == "seed" and value is not None:
            count(value, key, 2**53, least=0)
        elif key == "duration_s" and not positive(value):
            return [f"should be a number of seconds above 0, not {value!r}."]
        elif key == "options" and not isinstance(value, dict):
            return [f"should be lines of the form `key: value`, not {value!r}."]
        elif isinstance(notebook.defaults[key], bool) and not isinstance(value, bool):
            return [f"should be true or false, not {value!r}."]
    except InputError as error:
        return [str(error)]
    return []


def _algorithm(name: Any, role: str | None, extended: bool) -> list[str]:
    try:
        if role == "signature" and isinstance(name, str):
            pqlab.pki.chain(name)
        elif role or fold(name) not in ("core", "all"):
            algorithms.resolve(name, role)
    except InputError as error:
        return [] if extended else [str(error)]
    return []


def needs_full(values: dict[str, Any]) -> bool:
    try:
        listed = [name for name in names(values.get("algorithms") or "core") if fold(name) != "core"]
        return any(fold(name) == "all" or algorithms.resolve(name).needs_full for name in listed)
    except LabError:
        return False


def describe(key: str, value: Any) -> str:
    """A matrix cell's value, for a job's title."""
    if key == "link":
        try:
            return " + ".join(each.name for each in link.resolve_all(value))
        except InputError:
            pass  # reported with the job's other mistakes
    text = "+".join(map(str, value)) if isinstance(value, list) else value
    text = text if isinstance(text, str) else json.dumps(text, default=str)
    return f"{key.split('.')[-1]}={text if len(text) <= 40 else text[:39] + '…'}"
