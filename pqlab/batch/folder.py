"""A study's results folder. It is its own journal: a job is done if, and only if, its folder is there."""

import itertools
import json
import os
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
from pqlab.batch.study import Study
from pqlab.errors import InputError

FORMAT = 1
RECORD = "study.json"
_CHANGES = {
    "format": "the folder's format has changed",
    "scale": "--scale was {}",
    "hosts": "the hosts were {}",
    "study": "the study has changed",
    "notebooks": "a notebook has changed",
    "pqlab": "pqlab's version was {}",
}


def identity(study: Study, hosts: list[str]) -> dict[str, Any]:
    named = ", ".join(sorted(hosts))
    return {"format": FORMAT, "scale": study.scale, "hosts": named, **study.digests(), "pqlab": pqlab.__version__}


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
        if not any(self.path.glob("*/**/job.json")):
            return None  # nothing finished, so there is nothing to mix with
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

    def begin(self, study: Study, wanted: dict[str, Any], toolboxes: dict[str, str]) -> None:
        shutil.rmtree(self.path / ".work", ignore_errors=True)
        if (self.path / RECORD).exists() and any(self.path.glob("*/**/job.json")):
            self.record = json.loads((self.path / RECORD).read_bytes())
        else:
            self.record = {
                "name": study.name,
                "identity": wanted,
                "seed": secrets.randbits(32) if study.seed is None else study.seed,
                "started": now(),
                "toolboxes": {},
            }
        self.record["toolboxes"] |= toolboxes
        write(self.path / RECORD, json.dumps(self.record, indent=2).encode())

    def finished(self, task: str) -> dict[str, Any] | None:
        """The record of a task that is done."""
        try:
            return json.loads((self.path / task / "job.json").read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            raise InputError(f"{self.shown / task} is damaged. Delete that folder to do its job again.") from None

    @contextmanager
    def stage(self) -> Iterator[Path]:
        """Where a task writes until it is whole. `pqlab.load` does not look into hidden folders."""
        (self.path / ".work").mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path / ".work", ignore_cleanup_errors=True) as scratch:
            stage = Path(scratch, "job")
            stage.mkdir()
            yield stage

    def commit(self, stage: Path, task: str, record: dict[str, Any]) -> None:
        (stage / "job.json").write_text(json.dumps(record, indent=2))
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


def candidates(out: Path | None, study: Study) -> Iterator[Folder]:
    """The folders to try in turn. A built-in study changes with an update, through no fault of the user's."""
    yield Folder(out or Path("results", study.name))
    if out is None and study.built_in:
        yield from (Folder(Path("results", f"{study.name}-{number}")) for number in itertools.count(2))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
