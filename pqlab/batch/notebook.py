"""What a notebook takes and measures, read from its source without running it."""

import ast
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from pqlab import schema
from pqlab.batch import source
from pqlab.common import paths
from pqlab.common.spelling import fold, nearest
from pqlab.errors import InputError

MAX_BYTES = 100_000_000


@dataclass(frozen=True)
class Notebook:
    name: str
    source: str  # read once, so that an edit during the run changes no job
    digest: str  # of its cells, not of their outputs
    home: Path | None  # the folder of a user's own notebook
    defaults: dict[str, Any]  # of the parameters cell; None where that is no literal
    layer: str | None  # the measuring call that receives `options`
    fixed: dict[str, Any]  # that call's literal arguments
    passed: dict[str, str] = field(default_factory=dict)  # its arguments that are parameters, and which
    computes: bool = False  # it has further arguments, known only when it runs
    measuring: str = ""  # a digest of the code that decides what is measured
    used: frozenset[str] = frozenset()  # the parameters that this code uses

    @property
    def size(self) -> str | None:
        """The parameter that says how much to measure."""
        return next((key for key in ("n", "duration_s") if key in self.defaults), None)

    @property
    def replays(self) -> bool:
        """It can be executed on stored rows."""
        return {"stored", "out"} <= self.defaults.keys()


def find(name: str, beside: Path) -> Notebook:
    """A file relative to `beside`, or else a built-in notebook by its name, its number or its topic."""
    for file in (name, f"{name}.ipynb"):
        path = beside / file.replace("\\", "/")
        if path.is_file():
            return _read(path, path.parent.resolve())
    built_in = {path.stem: path for path in sorted(paths.NOTEBOOKS.glob("*.ipynb"))}
    wanted = fold(name.lower().removesuffix(".ipynb")).zfill(2)
    for stem, path in built_in.items():
        if wanted in (fold(stem), *fold(stem).split("_", 1)):
            return _read(path, None)
    own = [path.name for path in sorted(beside.glob("*.ipynb"))]
    raise InputError(
        f"{name!r} is no built-in notebook and no file beside the study. {nearest(name, [*own, *built_in])}"
    )


def _read(path: Path, home: Path | None) -> Notebook:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is over the limit of {MAX_BYTES:,} bytes. Clear its outputs.")
        content = json.loads(path.read_bytes())
        cells = [(c["cell_type"], "".join(c["source"]), c["metadata"].get("tags", [])) for c in content["cells"]]
        declared = content.get("metadata", {}).get("pqlab", {}).get("layer")
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path.name} is not a readable notebook ({error}). Save it again from Jupyter.") from None
    layers = [name for name, layer in schema.LAYERS.items() if layer.notebook]
    if declared not in (None, *layers):
        raise InputError(f"{path.name} names the layer {declared!r} in its metadata. {nearest(declared, layers)}")

    defaults, code = _code(path.name, cells)
    layer, arguments = source.main_call(code, [declared] if declared else layers) or (declared, {})
    if not arguments or source.UNKNOWN in arguments:
        arguments = {name: ast.Name(name) for name in defaults} | arguments
    fixed, passed, computes = {}, {}, False
    for argument, node in arguments.items():
        if isinstance(node, ast.Name) and node.id in defaults:
            passed[argument] = node.id
        elif (value := _literal(node)) is not None:
            fixed[argument] = value
        elif argument in defaults:  # computed from the parameter of that name, presumably
            passed[argument] = argument
        else:
            computes = True
    measuring = source.measuring(code) if {"stored", "out"} <= defaults.keys() else code
    return Notebook(
        name=path.stem,
        source=json.dumps(content),
        digest=digest(cells),
        home=home,
        defaults=defaults,
        layer=layer,
        fixed=fixed,
        passed=passed,
        computes=computes,
        measuring=digest([[ast.unparse(node) for node in (*step.heads, step.statement)] for step in measuring]),
        used=frozenset(defaults if measuring is code else (name for step in measuring for name in step.names())),
    )


def digest(value: object) -> str:
    """The same for 1500 and 1.5e3, and for any order of keys."""

    def number(text: str) -> float:
        return int(float(text)) if float(text).is_integer() else float(text)

    plain = json.loads(json.dumps(value, default=str), parse_float=number)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


def _code(name: str, cells: list[tuple[str, str, list[str]]]) -> tuple[dict[str, Any], list[source.Step]]:
    """The parameters' defaults, and the code without those that are literals."""
    defaults: dict[str, Any] = {}
    code: list[source.Step] = []
    for kind, text, tags in cells:
        if kind != "code" or "injected-parameters" in tags:
            continue
        try:
            body = ast.parse(TransformerManager().transform_cell(text)).body
        except SyntaxError as error:
            raise InputError(f"{name} has a syntax error in {(error.text or '').strip()!r}. Mend it.") from None
        for statement in body:
            found = _assigned(statement) if "parameters" in tags else {}
            defaults |= found
            if not found or None in found.values():
                code += source.steps([statement])
    return defaults, code


def _assigned(statement: ast.stmt) -> dict[str, Any]:
    match statement:
        case ast.AnnAssign(target=ast.Name(id=name), value=value):
            return {name: _literal(value)}
        case ast.Assign(targets=targets, value=value):
            names = [node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)]
            return dict.fromkeys(names, _literal(value) if len(names) == len(targets) else None)
    return {}


def _literal(node: Any) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
