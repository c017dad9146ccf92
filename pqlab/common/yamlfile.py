"""The one reader for the YAML files that users write: studies and hosts."""

import re
import types
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import pydantic
import yaml

from pqlab.common.spelling import fold, nearest
from pqlab.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000  # with aliases expanded

Model = TypeVar("Model", bound=pydantic.BaseModel)
Place = tuple[str | int, ...]


def read(path: str | Path, model: type[Model]) -> Model:
    """The file as `model`. Field names and fixed choices match in any case, with spaces or hyphens for underscores."""
    try:
        with open(path, "rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_BYTES:,} bytes. Check that this is the file you meant.")
    data = _parse(path, raw)
    if data is None:
        raise InputError(f"{path}: is empty. It needs lines of the form `key: value`.")
    mistakes: list[str] = []
    data = _tidy(data, model, (), mistakes)
    if not mistakes:
        try:
            return model.model_validate(data)
        except pydantic.ValidationError as error:
            mistakes = list(dict.fromkeys(_explain(detail, data) for detail in error.errors()))
    raise refusal(path, mistakes)


def refusal(path: str | Path, mistakes: Sequence[str]) -> InputError:
    """One error for all the mistakes in a file, a line each."""
    lines = [f"{path}: {mistake}" for mistake in mistakes[:20]]
    return InputError("\n".join(lines + ([f"... and {len(mistakes) - 20} more."] if len(mistakes) > 20 else [])))


class _Loader(yaml.SafeLoader):
    """Safe YAML that refuses repeated keys and reads numbers as YAML 1.2 does: 010 is ten, and 1:30 is text."""

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        if not hasattr(node, "checked"):  # an anchor is flattened again for each `<<` that uses it
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    problem = f"the key {key.value!r} is given twice. Keep one"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
            vars(node)["checked"] = True
        super().flatten_mapping(node)


_TAG = "tag:yaml.org,2002:"
_Loader.yaml_implicit_resolvers = {
    first: [(tag, rule) for tag, rule in rules if tag.removeprefix(_TAG) in ("bool", "null", "merge")]
    for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver(_TAG + "int", re.compile(r"[-+]?\d+(_\d+)*$"), list("-+0123456789"))
_Loader.add_implicit_resolver(
    _TAG + "float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"), list("-+.0123456789")
)
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value))


def _parse(path: str | Path, raw: bytes) -> Any:
    try:
        tree = yaml.compose(raw, _Loader)
        waiting = [tree]
        for _ in range(MAX_VALUES):
            node = waiting.pop()
            if isinstance(node, yaml.MappingNode):
                waiting += [value for _, value in node.value]
            elif isinstance(node, yaml.SequenceNode):
                waiting += node.value
            if not waiting:
                return yaml.load(raw, _Loader)
            if len(waiting) > MAX_VALUES:
                break
        problem = f"holds more than the limit of {MAX_VALUES:,} values. Shorten it, or use fewer aliases."
    except yaml.reader.ReaderError as error:
        problem = f"is not UTF-8 text at byte {error.position} ({error.reason}). Save it as UTF-8."
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = f"{line}{', '.join(filter(None, [error.context, error.problem]))}."
        if "'\\t'" in problem:
            problem += " YAML takes no tabs: use spaces."
        elif "twice" not in problem:
            problem += " Check the indentation and for no-break spaces, and quote text that holds : # [ ] { } or *."
    except RecursionError:
        problem = "is nested too deeply. Check its brackets."
    except ValueError as error:
        problem = f"holds a value that cannot be read ({error}). Correct it."
    raise InputError(f"{path}: {problem}")


def _kinds(annotation: Any) -> list[Any]:
    """The plain types that an annotation allows."""
    if get_origin(annotation) is Annotated:
        return _kinds(get_args(annotation)[0])
    if get_origin(annotation) in (Union, types.UnionType):
        return [kind for part in get_args(annotation) for kind in _kinds(part)]
    if _is(annotation, pydantic.RootModel):
        return _kinds(annotation.model_fields["root"].annotation)
    return [annotation]


def _is(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and get_origin(kind) is None and issubclass(kind, base)


def _tidy(value: Any, annotation: Any, place: Place, mistakes: list[str]) -> Any:
    """`value` with its keys and choices spelled as the model spells them."""
    for kind in _kinds(annotation):
        origin, inner = get_origin(kind), get_args(kind)
        if isinstance(value, dict) and _is(kind, pydantic.BaseModel):
            return _tidy_fields(value, kind, place, mistakes)
        if isinstance(value, dict) and origin is dict:
            names = [str(key).strip() for key in value]
            mistakes += [f"{_key((*place, n))}: is given twice. Keep one." for n, c in Counter(names).items() if c > 1]
            return {n: _tidy(v, inner[1], (*place, n), mistakes) for n, v in zip(names, value.values(), strict=True)}
        if isinstance(value, list) and origin in (list, tuple):
            return [_tidy(item, inner[0], (*place, i), mistakes) for i, item in enumerate(value)]
        if isinstance(value, str) and origin is Literal:
            choices = {fold(choice): choice for choice in inner}
            if fold(value) in choices:
                return choices[fold(value)]
            if len(_kinds(annotation)) == 1:
                mistakes.append(f"{_key(place)}: {value!r} is not known. {nearest(value, map(str, inner))}")
    return value.strip() if isinstance(value, str) else value


def _tidy_fields(value: dict, model: type[pydantic.BaseModel], place: Place, mistakes: list[str]) -> dict[str, Any]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    spelled = {fold(name): name for name in fields}
    tidy, seen = {}, set()
    for key, item in value.items():
        name = spelled.get(fold(key))
        if name is None:
            mistakes.append(f"{_key((*place, str(key)))}: is not a known key. {nearest(key, fields)}")
        elif name in seen:
            mistakes.append(f"{_key((*place, name))}: is given twice. Keep one.")
        elif item is not None or fields[name].is_required():  # `key:` with nothing after it means the default
            tidy[name] = _tidy(item, fields[name].annotation, (*place, name), mistakes)
        seen.add(name)
    return tidy


def _key(place: Place) -> str:
    """`jobs[2].notebook`. Lists count from one, as people do."""
    return "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")


def _explain(detail: Any, data: Any) -> str:
    place: Place = ()
    for part in detail["loc"]:  # pydantic also puts the names of a union's members here
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int)):
            place, data = (*place, part), data[part]
    if detail["type"] == "missing":
        return f"{_key((*place, detail['loc'][-1]))}: is missing. Add it."
    if detail["type"] == "value_error":
        problem = str(detail["ctx"]["error"])
    elif detail["type"] in ("model_type", "dict_type"):
        problem = f"should be lines of the form `key: value`, not {detail['input']!r:.60}."
    else:
        problem = f"{detail['msg'].removeprefix('Input ')}, not {detail['input']!r:.60}."
    return f"{_key(place)}: {problem}" if place else problem
