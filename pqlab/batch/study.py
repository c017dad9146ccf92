"""A study file, checked and unfolded into jobs."""

import hashlib
import itertools
import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from pqlab.batch import checks, cost
from pqlab.batch.notebook import Notebook, find
from pqlab.common import paths, yamlfile
from pqlab.common.spelling import fold, nearest
from pqlab.errors import InputError

MAX_JOBS = 1000  # notebook executions: matrix cells × parts × hosts
PART_S = 1200  # a job that should take longer is split, so that a crash loses little
SMALLEST = {"n": 3, "duration_s": 1}  # --scale stops here
STUDIES = paths.NOTEBOOKS / "studies"


def _listed(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


Names = Annotated[list[str], BeforeValidator(_listed)]


class Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    notebook: str = Field(min_length=1, max_length=250)
    name: str = ""
    parameters: dict[str, Any] = {}
    matrix: dict[str, Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]] = {}
    parts: int | None = Field(None, ge=1, le=MAX_JOBS)
    analysis: bool = False


class StudyFile(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    title: str = ""
    description: str = ""
    hosts: Names = []
    seed: int | None = Field(None, ge=0)
    include: Names = []
    parameters: dict[str, Any] = {}
    jobs: list[Entry] = []


@dataclass(frozen=True)
class Job:
    name: str  # its folder
    title: str
    notebook: Notebook
    parameters: dict[str, Any]
    parts: tuple[dict[str, Any], ...]  # the parameters of each execution; none for an analysis
    seconds: float  # an estimate for one host
    needs_full: bool


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    description: str
    built_in: bool
    hosts: tuple[str, ...]
    seed: int | None
    scale: float
    jobs: tuple[Job, ...]

    def digests(self) -> dict[str, str]:
        """What must not change while one folder fills. Titles and comments may."""

        def digest(value: Any) -> str:
            return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]

        return {
            "study": digest([self.seed, {job.name: [job.parameters, job.parts] for job in self.jobs}]),
            "notebooks": digest({job.name: job.notebook.digest for job in self.jobs}),
        }


def load(name: str, *, scale: float = 1.0, hosts: tuple[str, ...] = (), fleet: bool = False) -> Study:
    """The study in this file, or the built-in one of this name. InputError lists every mistake in it."""
    if not 0 < scale <= 1000:
        raise InputError(f"--scale is {scale:g}. Give a factor above 0 and up to 1000, such as 0.1 for a tenth.")
    path = _locate(name, Path())
    file = yamlfile.read(path, StudyFile)
    named, extended = list(hosts or file.hosts), False
    if not fleet:  # its workers have hosts files of their own
        named, extended, problems = checks.hosts(named)
        if problems and hosts:
            raise InputError("\n".join(f"--host: {problem}" for problem in problems))
        if problems:
            raise yamlfile.refusal(path, [f"hosts: {problem}" for problem in problems])
        if not named:
            extended = (
                bool(os.environ.get("PQLAB_OQSPROVIDER")) or checks.hosts(filter(None, [os.getenv("PQLAB_HOST")]))[1]
            )
    hosts = tuple(dict.fromkeys(named))
    jobs = _jobs(path, file, scale, extended, ())
    count = sum(len(job.parts) * max(len(hosts), 1) or 1 for job in jobs)
    if count > MAX_JOBS:
        raise yamlfile.refusal(path, [_too_many("jobs", count)])
    built_in = path.resolve().parent == STUDIES
    return Study(path.stem, file.title or path.stem, file.description, built_in, hosts, file.seed, scale, jobs)


def _locate(name: str, beside: Path) -> Path:
    built_in = {path.stem: path for path in sorted(STUDIES.glob("*.yaml"))}
    path = beside / name
    if path.is_file():
        return path
    if fold(name) in built_in:
        return built_in[fold(name)]
    own = [file.name for file in sorted(path.parent.glob("*.y*ml"))]
    raise InputError(f"{name!r} is no study file and no built-in study. {nearest(path.name, [*own, *built_in])}")


def _too_many(key: str, count: int) -> str:
    return (
        f"{key}: this makes {count:,} jobs, over the limit of {MAX_JOBS:,}. "
        "Split the study, or move an axis of algorithms or links into `parameters`, where one job takes the whole list."
    )


def _jobs(path: Path, file: StudyFile, scale: float, extended: bool, within: tuple[Path, ...]) -> tuple[Job, ...]:
    mistakes: list[str] = []
    jobs: list[Job] = []
    within = (*within, path.resolve())
    for name in file.include:
        try:
            other = _locate(name, path.parent)
            if other.resolve() in within:
                raise InputError(f"{name!r} leads back to this study. Remove it.")
            found = _jobs(other, yamlfile.read(other, StudyFile), scale, extended, within)
            jobs += [replace(j, name=f"{_slug(other.stem)}-{j.name}", title=f"{other.stem}: {j.title}") for j in found]
        except InputError as error:
            mistakes.append(f"include: {error}")
    if not file.jobs and not file.include:
        mistakes.append("jobs: is missing or empty. Add a job, such as `- notebook: 02-tls-handshake`.")

    notebooks = {}
    for number, entry in enumerate(file.jobs, 1):
        try:
            notebooks[number] = find(entry.notebook, path.parent)
        except InputError as error:
            mistakes.append(f"jobs[{number}].notebook: {error}")
    declared = {key for notebook in notebooks.values() for key in notebook.defaults}
    shared = checks.spelled(file.parameters, declared, "parameters", mistakes if notebooks or not file.jobs else [])
    for number, notebook in notebooks.items():
        entry, place = file.jobs[number - 1], f"jobs[{number}]"
        unfolded = _unfold(entry, notebook, shared, place, MAX_JOBS - len(jobs), mistakes)
        for title, parameters, origins in unfolded:
            parameters = _scaled(parameters, notebook, scale)
            problems = checks.job(notebook, parameters, extended)
            mistakes += [f"{origins.get(key, f'{place}.parameters.{key}')}: {problem}" for key, problem in problems]
            if not problems:
                jobs.append(_job(title, entry, notebook, parameters, place, mistakes))
    if mistakes:
        raise yamlfile.refusal(path, list(dict.fromkeys(mistakes)))
    return tuple(_distinct(jobs))


def _unfold(
    entry: Entry, notebook: Notebook, shared: dict[str, Any], place: str, room: int, mistakes: list[str]
) -> Iterator[tuple[str, dict[str, Any], dict[str, str]]]:
    """For each cell of the matrix: a title, the parameters, and where in the file each was set."""
    shared = {key: value for key, value in shared.items() if key.split(".")[0] in notebook.defaults}
    given = checks.spelled(entry.parameters, notebook.defaults, f"{place}.parameters", mistakes)
    axes = checks.spelled(entry.matrix, notebook.defaults, f"{place}.matrix", mistakes)
    origins = {"": place} | {
        key: f"{section}.{key}"
        for section, keys in (("parameters", shared), (f"{place}.parameters", given), (f"{place}.matrix", axes))
        for key in keys
    }
    mistakes += [f"{origins[key]}: is under `parameters` too. Keep one." for key in axes if key in given]
    # Algorithms that are compared must be interleaved in one job, so an axis of single names stays whole.
    for key in checks.ROLES:
        if key in axes and all(isinstance(name, str) and "," not in name for name in axes[key]):
            given[key] = axes.pop(key)
    count = math.prod(map(len, axes.values()))
    if count > room:
        mistakes.append(_too_many(f"{place}.matrix", MAX_JOBS - room + count))
        return
    for cell in itertools.product(*axes.values()):
        chosen = dict(zip(axes, cell, strict=True))
        parameters: dict[str, Any] = {}
        for key, value in (shared | given | chosen).items():
            outer, _, inner = key.partition(".")
            if inner:
                base = parameters.get(outer, notebook.defaults[outer])
                base = {"preset": base} if outer == "link" and isinstance(base, str) else _mapping(base)
                value = base | {fold(inner) if notebook.layer else inner: value}
            parameters[outer] = _typed(value, notebook.defaults[outer])
        words = [entry.name or notebook.name, *(checks.describe(key, value) for key, value in chosen.items())]
        yield ", ".join(words), parameters, origins


def _typed(value: Any, default: Any) -> Any:
    """A number or a flag in quotes, where the notebook has a number or a flag."""
    if isinstance(value, str) and isinstance(default, int | float):
        with suppress(ValueError):
            if isinstance(plain := json.loads(value.lower()), int | float):
                return plain
    return value


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _scaled(parameters: dict[str, Any], notebook: Notebook, scale: float) -> dict[str, Any]:
    key = notebook.size
    size: Any = (notebook.defaults | parameters).get(key or "")
    if key is None or scale == 1 or not checks.positive(size):
        return parameters
    return _budgeted(parameters, scale) | {key: max(round(size * scale), min(size, SMALLEST[key]))}


def _budgeted(parameters: dict[str, Any], share: float) -> dict[str, Any]:
    """Slow primitives stop at a time budget, not at `n`."""
    options = _mapping(parameters.get("options"))
    if not checks.positive(options.get("budget_s")):
        return parameters
    return parameters | {"options": options | {"budget_s": options["budget_s"] * share}}


def _job(title: str, entry: Entry, notebook: Notebook, parameters: dict, place: str, mistakes: list[str]) -> Job:
    values = checks.arguments(notebook, parameters)
    if entry.analysis:
        if "stored" not in notebook.defaults:
            mistakes.append(
                f"{place}.analysis: {notebook.name} has no `stored` parameter to get the results by. Add it."
            )
        return Job(_slug(title), title, notebook, parameters, (), cost.NOTEBOOK_S, False)

    seconds = cost.seconds(notebook.layer, values)
    size = values.get(notebook.size or "")
    splits = checks.positive(size) and {"stored", "out"} <= notebook.defaults.keys() and not values.get("stored")
    if not splits and (entry.parts or 1) > 1:
        mistakes.append(
            f"{place}.parts: only a notebook that takes `n` or `duration_s`, `out` and `stored` can be split."
        )
    parts = [parameters]
    if splits:
        wanted = entry.parts or (math.ceil(seconds / PART_S) if notebook.layer else 1)
        parts = _parts(notebook, parameters, size, int(values.get("rounds", 20)), wanted)
    seconds += cost.NOTEBOOK_S * len(parts)
    return Job(_slug(title), title, notebook, parameters, tuple(parts), seconds, checks.needs_full(values))


def _parts(notebook: Notebook, parameters: dict[str, Any], size: Any, rounds: int, wanted: int) -> list[dict[str, Any]]:
    """Every part measures every combination, for its share of the rounds."""
    key = str(notebook.size)
    count = min(wanted, rounds, int(size // SMALLEST[key]))
    if count <= 1:
        return [parameters]
    rounds = min(rounds, int(size))
    parts = []
    for index in range(count):
        first, last = rounds * index // count, rounds * (index + 1) // count
        share = int(size * last // rounds - size * first // rounds) if key == "n" else size * (last - first) / rounds
        part = _budgeted(parameters, share / size) | {key: share}
        if "rounds" in notebook.defaults:
            part["rounds"] = last - first
        elif notebook.layer and "options" in notebook.defaults:
            part["options"] = {**_mapping((notebook.defaults | part)["options"]), "rounds": last - first}
        parts.append(part)
    return parts


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", text.lower())[:80].strip("-.") or "job"


def _distinct(jobs: list[Job]) -> Iterator[Job]:
    taken: set[str] = set()
    for job in jobs:
        copy = job
        for number in itertools.count(2):
            if copy.name not in taken:
                break
            copy = replace(job, name=f"{job.name}-{number}", title=f"{job.title} ({number})")
        taken.add(copy.name)
        yield copy
