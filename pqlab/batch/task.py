"""One execution of a notebook: the unit that is done whole or not at all."""

import hashlib
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pqlab.batch import cost, kernel
from pqlab.batch.folder import now
from pqlab.batch.study import Job
from pqlab.common import paths, privacy
from pqlab.hosts import file

NOTEBOOK = "notebook.ipynb"


@dataclass(frozen=True)
class Task:
    path: str  # below the results folder
    title: str
    job: Job
    host: str | None  # None: the default where it runs
    parameters: dict[str, Any]
    seconds: float
    stored: str | None = None  # it measures nothing, and analyses what is below this path


@dataclass(frozen=True, eq=False)
class Work:
    """A job on one host. Its parts stay on one machine."""

    title: str
    host: str | None
    parts: tuple[Task, ...]
    summary: Task | None  # over all the parts, or over the whole study

    @property
    def tasks(self) -> tuple[Task, ...]:
        return (*self.parts, self.summary) if self.summary else self.parts


def plan(jobs: tuple[Job, ...], hosts: list[str | None], seed: int) -> list[Work]:
    measuring = [_measuring(job, host, len(hosts) > 1, seed) for job in jobs if job.parts for host in hosts]
    analyses = [
        Task(f"analyses/{job.name}", job.title, job, None, job.parameters, job.seconds, "jobs")
        for job in jobs
        if not job.parts
    ]
    return measuring + [Work(task.title, None, (), task) for task in analyses]


def _measuring(job: Job, host: str | None, several: bool, seed: int) -> Work:
    place = f"{quote(host or 'fleet', safe='').replace('.', '%2E')}/{job.name}"
    title = f"{job.title} on {host}" if several else job.title
    own = job.parameters.get("seed")
    if len(job.parts) == 1:
        seeded = job.parameters | {"seed": _seed(seed, job.name) if own is None else own}
        return Work(title, host, (Task(f"jobs/{place}", title, job, host, seeded, job.seconds),), None)
    parts = tuple(
        Task(
            f"jobs/{place}/part-{number:02}",
            f"{title}, part {number} of {len(job.parts)}",
            job,
            host,
            part | {"seed": _seed(seed if own is None else own, job.name, number)},
            job.seconds / len(job.parts),
        )
        for number, part in enumerate(job.parts, 1)
    )
    whole = Task(f"merged/{place}", f"{title}, all parts", job, host, job.parameters, cost.NOTEBOOK_S, f"jobs/{place}")
    return Work(title, host, parts, whole)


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
    text = kernel.execute(notebook.source, parameters, cwd=cwd, env=_inherited() | env, aliases=aliases, stop=stop)
    (stage / NOTEBOOK).write_text(text, encoding="utf-8")
    return {"title": task.title, "parameters": privacy.scrub(task.parameters), "started": started, "ended": now()}


def _inherited() -> dict[str, str]:
    """The kernel may start in another folder, and must find the same files."""
    return {"PQLAB_CACHE": str(paths.cache()), "PQLAB_HOSTS": str(file.find() or "")}
