"""Run a study's unfinished tasks on the stations."""

import errno
import json
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pqlab import hosts, results
from pqlab.batch import fleet, folder
from pqlab.batch.display import Progress, say
from pqlab.batch.folder import Folder
from pqlab.batch.kernel import Failed, Stopped
from pqlab.batch.study import Study
from pqlab.batch.task import Task, Work, plan
from pqlab.batch.worker import Desk, Lost, Station
from pqlab.errors import HostError, InputError, LabError

LEAST_FREE_BYTES = 200_000  # with less, a job would measure for nothing


@dataclass(frozen=True)
class Outcome:
    study: Study
    folder: Folder
    works: list[Work]
    failures: dict[str, str]  # by the work's title


@contextmanager
def run(study: Study, out: Path | None = None, scheduler: str | None = None) -> Iterator[Outcome]:
    """Do what is not done yet. The results folder stays locked inside the `with`, for the report."""
    names: list[str | None] = [*study.hosts] or [None if scheduler else hosts.get().name]
    wanted = folder.identity(study, [f"{name or 'default'}{' on a fleet' if scheduler else ''}" for name in names])
    if out or not study.built_in:
        _refuse(next(folder.candidates(out, study)), wanted, {})  # before minutes go into a toolbox
    with ExitStack() as stack:
        found = stack.enter_context(fleet.stations(scheduler, names)) if scheduler else list(map(Station, names))
        toolboxes, absent = _prepare(found, any(job.needs_full for job in study.jobs))
        stations = [station for station in found if station.name in toolboxes]
        home = _open(stack, study, out, wanted, toolboxes)
        works = plan(study.jobs, names, home.record["seed"])
        try:
            failures = _Runner(home, works, len(stations), absent).run(stations)
        finally:
            shutil.rmtree(home.path / ".work", ignore_errors=True)
        yield Outcome(study, home, works, failures)


def _refuse(home: Folder, wanted: dict, toolboxes: dict[str, str]) -> None:
    if reason := home.conflict(wanted, toolboxes):
        raise InputError(f"{home.shown} cannot take this run: {reason}. Choose a new folder with --out.")


def _open(stack: ExitStack, study: Study, out: Path | None, wanted: dict, toolboxes: dict[str, str]) -> Folder:
    for home in folder.candidates(out, study):
        if reason := home.conflict(wanted, toolboxes):
            if out is None and study.built_in:
                say(f"Leaving {home.shown} as it is: {reason}.")
            continue
        with ExitStack() as attempt:
            attempt.enter_context(home.locked(say))
            if not home.conflict(wanted, toolboxes):  # the run that held the lock may have been another study's
                home.begin(study, wanted, toolboxes)
                stack.push(attempt.pop_all())
                return home
    _refuse(home, wanted, toolboxes)
    raise InputError(f"{home.shown} changed while this run started. Run the command again.")


def _prepare(stations: list[Station], full: bool) -> tuple[dict[str, str], dict[str | None, str]]:
    """Each station's toolbox, and why a host has none. One host that is down does not hold up the others."""
    toolboxes: dict[str, str] = {}
    errors: dict[Station, Exception] = {}

    def prepare(station: Station) -> None:
        try:
            toolboxes[station.name] = station.prepare(full)
        except Exception as error:
            errors[station] = error

    # A build that this process drives stays on the main thread, where Ctrl-C reaches it.
    threads = [threading.Thread(target=prepare, args=[each], daemon=True) for each in stations if each.machine]
    for thread in threads:
        thread.start()
    for station in stations:
        if not station.machine:
            prepare(station)
    for thread in threads:
        thread.join()
    for station, error in errors.items():
        if not toolboxes or not isinstance(error, HostError):
            raise error
        say(f"Going on without {station.name}: {error}")
    return toolboxes, {station.host: str(error) for station, error in errors.items()}


def _check_toolbox(stage: Path, expected: str | None) -> None:
    """An update of pqlab in the middle of a study would slip past the check at its start."""
    for run in results.find(stage):
        for manifest in json.loads((run / results.MANIFEST).read_bytes())["measurements"]:
            if expected and manifest.get("toolbox", expected) != expected:
                raise HostError("The toolbox has changed since this study began. Undo that, or start anew with --out.")


class _Runner:
    def __init__(self, home: Folder, works: list[Work], stations: int, absent: dict[str | None, str]) -> None:
        self._folder, self._works, self._absent = home, works, absent
        self._failures: dict[str, str] = {}
        self._waiting: list[Work] = []
        self._lost: set[Station] = set()
        self._lock = threading.Lock()
        self._stop = threading.Event()
        again = [work for work in works if self._unfinished(work.parts)]
        for work in works:  # a job's folder was deleted, so what was made from it is stale
            if work.summary and (work in again or (again and not work.parts)):
                shutil.rmtree(home.path / work.summary.path, ignore_errors=True)
        tasks = [task for work in works for task in work.tasks]
        left = self._unfinished(tuple(tasks))
        if not left:
            say(f"{home.shown} is complete already. To measure again, choose a new folder with --out.")
        elif len(left) < len(tasks):
            say(f"Resuming {home.shown}: {len(tasks) - len(left)} of {len(tasks)} jobs are done.")
        self._progress = Progress(left, stations)

    def run(self, stations: list[Station]) -> dict[str, str]:
        try:
            self._waiting = [work for work in self._works if self._unfinished(work.parts)]
            while able := [s for s in stations if s not in self._lost and any(self._fits(s, w) for w in self._waiting)]:
                self._together(able)
            for work in self._waiting:
                self._failures.setdefault(work.title, self._stranded(work))
            # Analysis comes last, so that it takes no CPU from a measurement.
            whole = not self._failures
            self._waiting = [work for work in self._works if work.summary and work.title not in self._failures]
            for work in [work for work in self._waiting if not work.parts and not whole]:
                self._waiting.remove(work)
                self._failures[work.title] = "It analyses the whole study, so it waits for the jobs that failed."
            self._together([Desk(None)])
        finally:
            self._progress.close()
        return self._failures

    def _unfinished(self, tasks: tuple[Task, ...]) -> list[Task]:
        return [task for task in tasks if not self._folder.finished(task.path)]

    def _machine(self, work: Work) -> str | None:
        return next((done["machine"] for task in work.parts if (done := self._folder.finished(task.path))), None)

    def _fits(self, station: Station, work: Work) -> bool:
        return station.takes(work, self._machine(work))

    def _stranded(self, work: Work) -> str:
        if machine := self._machine(work):
            return (
                f"Its first parts ran on the machine {machine}, which is not at work now. Start a worker there, "
                f"or delete {(self._folder.shown / work.parts[0].path).parent} to measure the job elsewhere."
            )
        return self._absent.get(work.host, "No worker was left to run it. Start one.")

    def _together(self, stations: list[Station]) -> None:
        threads = [threading.Thread(target=self._serve, args=[station], daemon=True) for station in stations]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                while thread.is_alive():
                    thread.join(1)
                    self._progress.tick()
        except KeyboardInterrupt:
            self._stop.set()
            say("Stopping, and removing what the running jobs started.")
            for station in stations:  # a station that only waits for a host's lock has nothing to remove
                with station.busy:
                    pass
            raise

    def _serve(self, station: Station) -> None:
        while not self._stop.is_set() and station not in self._lost:
            with self._lock:
                work = next((work for work in self._waiting if self._fits(station, work)), None)
                if work is None:
                    return
                self._waiting.remove(work)
                self._failures.pop(work.title, None)
            with suppress(Stopped):
                self._do(station, work)

    def _do(self, station: Station, work: Work) -> None:
        for task in self._unfinished(work.tasks if isinstance(station, Desk) else work.parts):
            self._progress.start(task)
            try:
                if shutil.disk_usage(self._folder.path).free < LEAST_FREE_BYTES:
                    raise OSError(errno.ENOSPC, "No space left on device")
                with self._folder.stage() as stage:
                    record = station.perform(task, stage, self._stop, self._folder.path)
                    _check_toolbox(stage, self._folder.record["toolboxes"].get(station.name))
                    self._folder.commit(stage, task.path, record)
            except Stopped:
                raise
            except Exception as error:  # whatever it was, the other jobs go on
                self._failures[work.title] = self._explain(task, error)
                self._progress.end(task, self._failures[work.title])
                self._progress.drop(work.tasks)
                if isinstance(error, Lost):
                    with self._lock:
                        self._lost.add(station)
                        self._waiting.append(work)
                return
            self._progress.end(task)

    def _explain(self, task: Task, error: Exception) -> str:
        if "No space left on device" in str(error):
            return "A disk is full. Make room, or move the results folder and name it with --out."
        text = str(error) if isinstance(error, LabError) else f"{type(error).__name__}: {error}"
        if isinstance(error, Failed) and error.notebook:
            with suppress(OSError):
                folder.write(self._folder.failure(task.path), error.notebook.encode())
                text += f" (see failed/{self._folder.failure(task.path).name})"
        return text
