"""What a notebook's code measures, read from its syntax tree."""

import ast
import inspect
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import pqlab

UNKNOWN = "**"  # stands for the arguments in a mapping that cannot be read without running it
Arguments = dict[str, ast.expr]
_SHOWING = ("finding", "warning", "chart", "table")


@dataclass(frozen=True)
class Step:
    """A simple statement, with the heads of the `if`, `for` and `with` blocks that it is in."""

    statement: ast.stmt
    heads: tuple[ast.AST, ...] = ()

    def nodes(self) -> Iterator[ast.AST]:
        for top in (*self.heads, self.statement):
            yield from ast.walk(top)

    def names(self) -> set[str]:
        return {node.id for node in self.nodes() if isinstance(node, ast.Name)}

    def calls(self) -> list[ast.Call]:
        return [node for node in ast.walk(self.statement) if isinstance(node, ast.Call)]


def steps(body: list[ast.stmt], heads: tuple[ast.AST, ...] = ()) -> Iterator[Step]:
    for statement in body:
        match statement:
            case ast.If(test=test):
                yield from steps(statement.body + statement.orelse, (*heads, test))
            case ast.For(target=target, iter=values):
                yield from steps(statement.body + statement.orelse, (*heads, target, values))
            case ast.With(items=items):
                yield from steps(statement.body, (*heads, *items))
            case ast.ImportFrom(module=module, names=names, level=level):
                yield from (Step(ast.ImportFrom(module, [name], level), heads) for name in names)
            case _:
                yield Step(statement, heads)


def main_call(code: list[Step], layers: Collection[str]) -> tuple[str, Arguments] | None:
    """The layer and the arguments of the first call such as `pqlab.tls(...)` that unpacks a mapping."""
    known: dict[str, Arguments] = {"options": {}}
    for step in code:
        for call in step.calls():
            spelled = [ast.unparse(node) for node in (call.func, *call.args)]
            for layer in layers:
                if f"pqlab.{layer}" in spelled and any(word.arg is None for word in call.keywords):
                    positional = call.args[spelled.index(f"pqlab.{layer}") :]
                    names = inspect.signature(getattr(pqlab, layer)).parameters
                    return layer, dict(zip(names, positional, strict=False)) | _keywords(call, known)
        match step.statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name != "options":
                known[name] = _entries(value, known)
            case ast.AugAssign(target=ast.Name(id=name), op=ast.BitOr(), value=value):
                known[name] = known.get(name, {}) | _entries(value, known)
    return None


def _keywords(call: ast.Call, known: dict[str, Arguments]) -> Arguments:
    found: Arguments = {}
    for word in call.keywords:
        found |= {word.arg: word.value} if word.arg else _entries(word.value, known)
    return found


def _entries(mapping: ast.expr, known: dict[str, Arguments]) -> Arguments:
    match mapping:
        case ast.Name(id=name) if name in known:
            return known[name]
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return _entries(left, known) | _entries(right, known)
        case ast.Call(func=ast.Name(id="dict"), args=[]):
            return _keywords(mapping, known)
        case ast.Call(func=ast.Attribute(attr="options")):
            return {}
        case ast.Dict(keys=keys, values=values):
            found: Arguments = {}
            for key, value in zip(keys, values, strict=True):
                found |= {str(key.value): value} if isinstance(key, ast.Constant) else _entries(value, known)
            return found
    return {UNKNOWN: mapping}


def measuring(code: list[Step]) -> list[Step]:
    """The calls of `book.measure`, and the steps that their arguments may depend on. With no such call, every step."""
    needed: set[str] = set()
    found = []
    for step in reversed(code):
        measures = any(isinstance(call.func, ast.Attribute) and call.func.attr == "measure" for call in step.calls())
        if measures or _changed(step.statement) & needed:
            needed |= step.names()
            found.append(step)
    return found[::-1] or code


def _changed(statement: ast.stmt) -> set[str]:
    """The names that a statement may bind, or whose values it may alter."""
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            return {(alias.asname or alias.name).partition(".")[0] for alias in names}
        case ast.Assign(targets=targets):
            return {name for target in targets for name in Step(ast.Expr(target)).names()}
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr=method))) if method not in _SHOWING:
            return Step(ast.Expr(owner)).names()
        case ast.Expr():
            return set()
    return Step(statement).names()
