"""Prints the interface of the pqlab that Python finds: each public name, its parameters, and each command's flags.

interface.json is its output at the release.
"""

import dataclasses
import importlib
import inspect
import json
import pkgutil

import typer

import pqlab


def parameters(function):
    """Each as "name", with * before one that is keyword-only, and "=default" after one that has a default."""
    found = []
    for name, each in inspect.signature(function).parameters.items():
        mark = {each.KEYWORD_ONLY: "*", each.VAR_POSITIONAL: "...", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        plain = isinstance(each.default, str | int | float | None)
        default = "" if each.default is each.empty else f"={each.default!r}" if plain else "=…"
        found.append(mark + name + default)
    return found


def members(kind):
    for name, member in vars(kind).items():
        if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
            yield name, parameters(member)
        elif isinstance(member, property) and not name.startswith("_"):
            yield name, None


def names():
    for info in pkgutil.walk_packages(pqlab.__path__, "pqlab."):
        if info.name.endswith("__main__"):
            continue
        module = importlib.import_module(info.name)
        for name, value in vars(module).items():
            own = getattr(value, "__module__", None) == info.name or name in vars(module).get("__all__", ())
            if name.startswith("_") or not (own and name.isidentifier()):
                continue
            if inspect.isfunction(value):
                yield f"{info.name}.{name}", parameters(value)
            elif inspect.isclass(value):
                yield f"{info.name}.{name}", None
                if dataclasses.is_dataclass(value) or not hasattr(value, "model_fields"):
                    yield from ((f"{info.name}.{name}.{key}", found) for key, found in members(value))


def flags(command=None, path="pqlab"):
    command = command or typer.main.get_command(importlib.import_module("pqlab.cli").app)
    yield path, [option for each in command.params for option in each.opts]
    for name, below in getattr(command, "commands", {}).items():
        yield from flags(below, f"{path} {name}")


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(found, ensure_ascii=False)}" for name, found in (*names(), *flags())]
    print("{\n" + ",\n".join(lines) + "\n}")
