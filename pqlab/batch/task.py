"""One execution of a notebook: the unit that is done whole or not at all."""

import hashlib
import itertools
import math
import threading
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pqlab.batch import addresses, cost, kernel, parts
from pqlab.batch.folder import NOTEBOOK, Record, now
from pqlab.batch.parts import Extent
from pqlab.batch.study import Job
from pqlab.common import paths, privacy
from pqlab.errors import InputError
from pqlab.hosts import file

Done = Mapping[str, Record]  # the finished tasks of a results folder, by path


class Changed(InputError):
    """A job has the name of a finished one, and measures something else."""


@dataclass(frozen=True)
class Task:
    path: str  # below the results folder
    title: str
    job: Job
    host: str | None  # None: the default where it runs
    parameters: dict[str, Any]
    seconds: float
    stored: str | None = None  # it measures nothing, and analyses what is below this path
    version: str = ""  # a digest of the notebook and parameters, and of the rows that it analyses


@dataclass(frozen=True, eq=False)
class HostJob:
    """A job on one host. Its parts stay on one machine."""

    title: str
    host: str | None
    parts: tuple[Task, ...]
    summary: Task | None  # over all the parts, or over the whole study

    @property
    def tasks(self) -> tuple[Task, ...]:
        return (*self.parts, self.summary) if self.summary else self.parts


def plan(jobs: tuple[Job, ...], hosts: list[str | None], seed: int, done: Done | None = None) -> list[HostJob]:
    """Every task of the study, those that are `done` among them."""
    measuring = [job for job in jobs if job.parts]
    found = {}
    for host in hosts:
        top = f"jobs/{quote(host or 'fleet', safe='').replace('.', '%2E')}/"
        stored: dict[str, dict[str, Record]] = {}
        for path, record in (done or {}).items():
            if path.startswith(top):
                stored.setdefault(path.split("/")[2], {})[path] = record
        for job, name in zip(measuring, _folders(measuring, stored), strict=True):
            title = f"{job.title} on {host}" if len(hosts) > 1 else job.title
            whole = Task(top + name, title, job, host, job.parameters, job.seconds, version=_version(job, []))
            found[job.name, host] = _on_host(whole, seed, stored.get(name, {}))
    planned = [found[job.name, host] for job in measuring for host in hosts]
    rows = [task.path for each in planned for task in each.parts]
    analyses = [
        Task(f"analyses/{job.name}", job.title, job, None, job.parameters, job.seconds, "jobs", _version(job, rows))
        for job in jobs
        if not job.parts
    ]
    return planned + [HostJob(task.title, None, (), task) for task in analyses]


def _version(job: Job, rows: list[str]) -> str:
    return job.digest([job.notebook.digest, job.parameters, rows])


def _extents(stored: Done) -> list[Extent]:
    return [Extent(**record["extent"]) for record in stored.values() if record.get("extent")]


def _folders(jobs: list[Job], stored: Mapping[str, Done]) -> list[str]:
    """Each job's folder. It is known by what it measures, so it keeps its rows when its name or its place changes."""

    def same(job: Job, name: str) -> bool:
        return name in stored and all(record.get("design") == designs[job.name] for record in stored[name].values())

    def includes(job: Job, name: str) -> bool:
        cells = set(job.extent.cells()) if job.extent else set()
        return all(set(extent.cells()) <= cells for extent in _extents(stored[name]))

    designs = {job.name: job.design for job in jobs} if stored else {}
    chosen = {job.name: job.name for job in jobs if same(job, job.name) and includes(job, job.name)}
    for job in jobs:
        fitting = (name for name in stored if name not in chosen.values() and same(job, name) and includes(job, name))
        if job.name not in chosen and (name := next(fitting, None)):
            chosen[job.name] = name
    for job in (job for job in jobs if job.name not in chosen):
        if job.name in chosen.values():  # another job has inherited that folder
            numbered = (f"{job.name}-{number}" for number in itertools.count(2))
            taken = {*stored, *designs, *chosen.values()}
            chosen[job.name] = next(name for name in numbered if name not in taken)
        elif job.name in stored and not same(job, job.name):
            raise Changed(f"the job {job.title!r} measured something else (rename it to add it as a new job)")
        else:
            chosen[job.name] = job.name
    return [chosen[job.name] for job in jobs]


def _on_host(whole: Task, seed: int, stored: Done) -> HostJob:
    job, own_seed = whole.job, whole.parameters.get("seed")
    if not stored and len(job.parts) == 1:
        seeded = job.parameters | {"seed": _seed(seed, job.name) if own_seed is None else own_seed}
        return HostJob(whole.title, whole.host, (replace(whole, parameters=seeded),), None)

    tasks = [replace(whole, path=path, parameters=record["parameters"]) for path, record in stored.items()]
    left = _remainder(job, _extents(stored)) if stored else list(job.parts)
    first = 2 if whole.path in stored else 1
    free = (number for number in itertools.count(first) if f"{whole.path}/part-{number:02}" not in stored)
    for place, (parameters, number) in enumerate(zip(left, free, strict=False), len(stored) + 1):
        part = replace(
            whole,
            path=f"{whole.path}/part-{number:02}",
            title=f"{whole.title}, part {place} of {len(stored) + len(left)}",
            parameters=parameters | {"seed": _seed(seed if own_seed is None else own_seed, job.name, number)},
            seconds=cost.NOTEBOOK_S + (job.seconds - cost.NOTEBOOK_S * len(job.parts)) * _share(job, parameters),
            version="",
        )
        tasks.append(part)
    shown_already = len(tasks) == 1 and stored.get(whole.path, {}).get("version") == whole.version
    if shown_already or not job.notebook.replays:
        return HostJob(whole.title, whole.host, tuple(tasks), None)
    summary = replace(
        whole,
        path=whole.path.replace("jobs/", "merged/", 1),
        title=f"{whole.title}, on its stored rows",
        seconds=cost.NOTEBOOK_S,
        stored=whole.path,
        version=_version(job, sorted(task.path for task in tasks)),
    )
    return HostJob(whole.title, whole.host, tuple(tasks), summary)


def _share(job: Job, parameters: dict[str, Any]) -> float:
    whole, part = job.extent, parts.extent(job.notebook, parameters)
    assert whole and part
    return part.size * len(part.cells()) / (whole.size * len(whole.cells()))


def _remainder(job: Job, done: list[Extent]) -> list[dict[str, Any]]:
    """The parameters of the parts that are still to be measured. Their rounds are as long as the job's."""
    if not (whole := job.extent):
        return []
    found = []
    for piece in parts.missing(whole, done):
        rounds = math.ceil(job.rounds * piece.size / whole.size)
        parameters = parts.narrowed(job.notebook, job.parameters, piece, rounds)
        count = math.ceil(round(len(job.parts) * _share(job, parameters), 1))
        found += parts.split(job.notebook, parameters, rounds, count)
    return found


def _seed(*source: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(source).encode()).digest()[:4])


def perform(
    task: Task, stage: Path, stop: threading.Event, *, root: Path | None, env: dict[str, str]
) -> dict[str, Any]:
    """Execute the notebook into `stage`, and return the task's record. `root` is the results folder, if it is here."""
    notebook = task.job.notebook
    given = {"stored": str(root / task.stored)} if root and task.stored else {"out": str(stage)}
    parameters = task.parameters | given | {"host": task.host}
    parameters = {key: value for key, value in parameters.items() if key in notebook.defaults}
    # A user's notebook runs in its own folder, as it does in JupyterLab.
    cwd = notebook.home if root and notebook.home else Path.cwd()
    aliases = {cwd: ".", **({root: "."} if root else {}), stage: task.path}
    started = now()
    private = task.job.addresses
    try:
        text = kernel.execute(
            notebook.source,
            parameters,
            cwd=cwd,
            env=_inherited() | env,
            aliases=aliases,
            stop=stop,
            reuse=notebook.home is None,  # the lab's own are known to leave a kernel as they found it
        )
    except kernel.Failed as error:
        message, text = addresses.hide(str(error), private), addresses.hide_in_notebook(error.notebook, private)
        raise kernel.Failed(message, text) from None
    (stage / NOTEBOOK).write_text(addresses.hide_in_notebook(text, private), encoding="utf-8")
    extent = parts.extent(notebook, task.parameters)
    return {
        "title": task.title,
        "parameters": published(task.job, task.parameters),
        "started": started,
        "ended": now(),
        "design": task.job.design,
        "extent": asdict(extent) if extent else None,
        "version": task.version,
    }


def published(job: Job, parameters: dict[str, Any]) -> dict[str, Any]:
    return privacy.scrub(addresses.hide(parameters, job.addresses))


def _inherited() -> dict[str, str]:
    """The kernel may start in another folder, and must find the same files."""
    return {"PQLAB_CACHE": str(paths.cache()), "PQLAB_HOSTS": str(file.find() or "")}
