"""A study's results folder. It is its own journal: a job is done if, and only if, its folder is there."""

import itertools
import json
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import filelock

import pqlab
from pqlab import results
from pqlab.batch.study import Study
from pqlab.errors import InputError

FORMAT = 2
RECORD = "study.json"
NOTEBOOK = "notebook.ipynb"
Record = dict[str, Any]  # a task's job.json
_CHANGES = {
    "format": "they are in another format, which `pqlab report` and `pqlab diff` open",
    "seed": "the study's seed was {}",
    "pqlab": "pqlab's version was {}",
}


def identity(study: Study, hosts: list[str]) -> dict[str, Any]:
    given = {"scale": study.scale, "hosts": ", ".join(sorted(hosts)), "seed": study.seed}
    return {"format": FORMAT, **given, **study.digests(), "pqlab": pqlab.__version__}


def write(path: Path, content: bytes) -> None:
    """Replace a file whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    try:
        draft.write_bytes(content)
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    with open(path, "r+b") as file:
        os.fsync(file.fileno())


class Folder:
    def __init__(self, path: Path) -> None:
        self.shown = path
        self.path = path.resolve()
        self.record: dict[str, Any] = {}

    def conflict(self, wanted: dict[str, Any], toolboxes: dict[str, str]) -> str | None:
        """Why this run's results may not join those here."""
        try:
            record = json.loads((self.path / RECORD).read_bytes())
            old, old_toolboxes = dict(record["identity"]), dict(record["toolboxes"])
        except FileNotFoundError:
            if any(path.name[0] != "." and path.name != "lost+found" for path in self.path.glob("*")):
                return "it holds files that are no study's"
            return None
        except (OSError, ValueError, LookupError, TypeError) as error:
            return f"its {RECORD} cannot be read ({getattr(error, 'strerror', error)})"
        if self._empty():
            return None
        for key, change in _CHANGES.items():
            if old.get(key) != wanted[key]:
                return f"it holds earlier results, and {change.format(old.get(key))}"
        for host, toolbox in toolboxes.items():
            if old_toolboxes.get(host, toolbox) != toolbox:
                return f"it holds earlier results, and the toolbox of {host} has changed"
        return None

    @contextmanager
    def locked(self, say: Callable[[str], None]) -> Iterator[None]:
        """The system lets go of this lock when its process dies, however it dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            say(f"Another run is using {self.shown}. Waiting for it to end.")
            lock.acquire(poll_interval=0.5)
        try:
            yield
        finally:
            lock.release()

    def _empty(self) -> bool:
        """Nothing has finished, so there is nothing to mix with."""
        return not any(self.path.glob("[!.]*/**/job.json"))

    def begin(self, study: Study, wanted: dict[str, Any], toolboxes: dict[str, str]) -> None:
        self.clear_work()
        if self._empty():
            seed = secrets.randbits(32) if study.seed is None else study.seed
            self.record = {"identity": wanted, "seed": seed, "started": now(), "toolboxes": {}}
        else:
            self.record = json.loads((self.path / RECORD).read_bytes())
        scale = max(study.scale, self.record["identity"]["scale"])  # a smaller scale removes no rows
        self.record["toolboxes"] |= toolboxes
        self.note(name=study.name, title=study.title, description=study.description, identity=wanted | {"scale": scale})

    def clear_work(self) -> None:
        for stage in self.path.glob(".work/*/job"):
            self.keep_rows(stage, "stopped")
        shutil.rmtree(self.path / ".work", ignore_errors=True)

    def note(self, **facts: Any) -> None:
        self.record |= facts
        write(self.path / RECORD, json.dumps(self.record, indent=2).encode())

    def finished(self, task: str) -> dict[str, Any] | None:
        """The record of a task that is done. InputError if some of what it stored is gone."""
        place = self.path / task
        if not any(not path.name.startswith((".", "part-")) for path in place.glob("*")):
            return None
        try:
            record = json.loads((place / "job.json").read_bytes())
            runs = record["runs"] if "runs" in record else _first_measurement(place, task)
            lost = [run for run in runs if not any(path.stat().st_size for path in (place / run).rglob("*.parquet"))]
        except (OSError, ValueError, TypeError):
            lost = ["job.json"]
        if lost:
            raise InputError(
                f"{self.shown / task} is damaged: {lost[0]} is missing or unreadable. "
                "Restore it from a copy, or delete that folder to do its job again."
            )
        return record

    def shows(self, task: str) -> bool:
        """Whether the task's executed notebook is whole."""
        try:
            return "cells" in json.loads((self.path / task / NOTEBOOK).read_bytes())
        except (OSError, ValueError, TypeError):
            return False

    def measured(self) -> dict[str, Record]:
        """The finished tasks that measured, by path. One whose notebook is damaged has no version."""
        places = sorted([*self.path.glob("jobs/*/*/"), *self.path.glob("jobs/*/*/part-*/")])
        tasks = [place.relative_to(self.path).as_posix() for place in places]
        records = {task: record for task in tasks if (record := self.finished(task))}
        return {task: record if self.shows(task) else record | {"version": ""} for task, record in records.items()}

    @contextmanager
    def stage(self) -> Iterator[Path]:
        """Where a task writes until it is whole. `pqlab.load` does not look into hidden folders."""
        (self.path / ".work").mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path / ".work", ignore_cleanup_errors=True) as scratch:
            stage = Path(scratch, "job")
            stage.mkdir()
            yield stage

    def keep_rows(self, stage: Path, task: str) -> str | None:
        """Moves an unfinished task's rows to where `pqlab.load` finds them only if it is asked to, and says where."""
        if not any(stage.rglob(f"[!.]*/{results.SAMPLES}")):
            return None
        # At the top, since a full disk may have no room for another folder.
        kept = f"{self.failure(task).stem}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.partial"
        stage.rename(self.path / kept)
        return kept

    def commit(self, stage: Path, task: str, record: dict[str, Any]) -> None:
        runs = [path.parent.relative_to(stage).as_posix() for path in sorted(stage.rglob(results.SAMPLES))]
        (stage / "job.json").write_text(json.dumps(record | {"runs": runs}, indent=2))
        for path in stage.rglob("*"):
            if path.is_file() and os.access(path, os.W_OK):
                _flush(path)
        (self.path / task).parent.mkdir(parents=True, exist_ok=True)
        stage.rename(self.path / task)
        self.failure(task).unlink(missing_ok=True)
        with suppress(OSError):  # only if it is empty
            self.failure(task).parent.rmdir()

    def failure(self, task: str) -> Path:
        """Where the notebook of a failed task is kept."""
        return self.path / "failed" / f"{task.replace('/', '_')}.ipynb"


def _first_measurement(place: Path, task: str) -> list[str]:
    """A task of format 1 lists no runs, but its notebook names what it measured first."""
    with suppress(OSError, ValueError, LookupError):
        cells = json.loads((place / NOTEBOOK).read_bytes())["cells"]
        code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        if task.startswith("jobs/") and f'out = "{task}"' in code and not re.search(r'(?m)^stored = "', code):
            return re.findall(r'(?m)^\w+ = book\.measure\("([^"]+)"', code)[:1]
    return []


def candidates(out: Path | None, study: Study) -> Iterator[Folder]:
    """The folders to try in turn. A built-in study changes with an update, through no fault of the user's."""
    yield Folder(out or Path("results", study.name))
    if out is None and study.built_in:
        yield from (Folder(Path("results", f"{study.name}-{number}")) for number in itertools.count(2))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
