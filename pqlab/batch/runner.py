"""Run a study's unfinished tasks on the workers."""

import errno
import json
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pqlab import hosts, results
from pqlab.batch import contents, fleet, folder
from pqlab.batch.display import Progress, say
from pqlab.batch.folder import Folder
from pqlab.batch.kernel import Failed, Stopped
from pqlab.batch.study import Study
from pqlab.batch.task import Changed, HostJob, Task, plan
from pqlab.batch.worker import AnalysisWorker, Lost, Worker
from pqlab.errors import HostError, InputError, LabError
from pqlab.hosts import spares

LEAST_FREE_BYTES = 200_000  # with less, a job would measure for nothing


@dataclass(frozen=True)
class Outcome:
    study: Study
    folder: Folder
    works: list[HostJob]
    failures: dict[str, str]  # by the job's title


@contextmanager
def run(study: Study, out: Path | None = None, scheduler: str | None = None) -> Iterator[Outcome]:
    """Do what is not done yet. The results folder stays locked inside the `with`, for the report."""
    names: list[str | None] = [*study.hosts] or [None if scheduler else hosts.get().name]
    wanted = folder.identity(study, [f"{name or 'default'}{' on a fleet' if scheduler else ''}" for name in names])

    def conflict(home: Folder, toolboxes: dict[str, str]) -> str | None:
        if reason := home.conflict(wanted, toolboxes):
            return reason
        try:
            plan(study.jobs, names, 0, home.measured())
        except Changed as error:
            return f"it holds earlier results, and {error}"
        return None

    first = next(folder.candidates(out, study))
    if (out or not study.built_in) and (reason := conflict(first, {})):  # before minutes go into a toolbox
        raise _refusal(first, reason)
    with ExitStack() as stack:
        found = stack.enter_context(fleet.workers(scheduler, names)) if scheduler else list(map(Worker, names))
        toolboxes, absent = _prepare(found, any(job.needs_full for job in study.jobs))
        workers = [worker for worker in found if worker.name in toolboxes]
        for home in folder.candidates(out, study):
            if not (reason := conflict(home, toolboxes)):
                stack.enter_context(home.locked(say))
                reason = conflict(home, toolboxes)  # the run that held the lock may have been another study's
            if not reason:
                break
            if out or not study.built_in:
                raise _refusal(home, reason)
            say(f"Leaving {home.shown} as it is: {reason}.")
        home.begin(study, wanted, toolboxes)
        jobs = plan(study.jobs, names, home.record["seed"], home.measured())
        contents.write(home, jobs, {})
        try:
            failures = _Runner(home, jobs, len(workers), absent).run(workers)
        finally:
            home.clear_work()
        contents.write(home, jobs, failures)
        yield Outcome(study, home, jobs, contents.failures(home))


def reopen(path: Path) -> Outcome:
    """A results folder as it stands, for its report. This needs no study file and no host."""
    home = contents.open_folder(path)
    record = home.record
    study = Study(
        record["name"], record["title"], record["description"], False, (), None, record["identity"]["scale"], ()
    )
    return Outcome(study, home, [], contents.failures(home))


def _refusal(home: Folder, reason: str) -> InputError:
    return InputError(f"{home.shown} cannot take this run: {reason}. Choose a new folder with --out.")


def _prepare(workers: list[Worker], full: bool) -> tuple[dict[str, str], dict[str | None, str]]:
    """Each worker's toolbox, and why a host has none. One host that is down does not hold up the others."""
    toolboxes: dict[str, str] = {}
    errors: dict[Worker, Exception] = {}

    def prepare(worker: Worker) -> None:
        try:
            toolboxes[worker.name] = worker.prepare(full)
        except Exception as error:
            errors[worker] = error

    # A build that this process drives stays on the main thread, where Ctrl-C reaches it.
    threads = [threading.Thread(target=prepare, args=[each], daemon=True) for each in workers if each.machine]
    for thread in threads:
        thread.start()
    for worker in workers:
        if not worker.machine:
            prepare(worker)
    for thread in threads:
        thread.join()
    for worker, error in errors.items():
        if not toolboxes or not isinstance(error, HostError):
            raise error
        say(f"Going on without {worker.name}: {error}")
    return toolboxes, {worker.host: str(error) for worker, error in errors.items()}


def _check_toolbox(stage: Path, expected: str | None) -> None:
    """An update of pqlab in the middle of a study would slip past the check at its start."""
    for run in results.find(stage):
        for manifest in json.loads((run / results.MANIFEST).read_bytes())["measurements"]:
            if expected and manifest.get("toolbox", expected) != expected:
                raise HostError("The toolbox has changed since this study began. Undo that, or start anew with --out.")


class _Runner:
    def __init__(self, home: Folder, jobs: list[HostJob], workers: int, absent: dict[str | None, str]) -> None:
        self._folder, self._jobs, self._absent = home, jobs, absent
        self._failures: dict[str, str] = {}
        self._waiting: list[HostJob] = []
        self._lost: set[Worker] = set()
        self._lock = threading.Lock()
        self._stop = threading.Event()
        again = [job for job in jobs if self._unfinished(job.parts)]
        for job in jobs:
            if job.summary and (job in again or (again and not job.parts) or self._stale(job.summary)):
                shutil.rmtree(home.path / job.summary.path, ignore_errors=True)
        tasks = [task for job in jobs for task in job.tasks]
        left = self._unfinished(tuple(tasks))
        if not left:
            say(f"{home.shown} is complete already. To measure again, choose a new folder with --out.")
        elif len(left) < len(tasks):
            say(f"Resuming {home.shown}: {len(tasks) - len(left)} of {len(tasks)} jobs are done.")
        self._progress = Progress(left, workers)

    def run(self, workers: list[Worker]) -> dict[str, str]:
        try:
            self._waiting = [job for job in self._jobs if self._unfinished(job.parts)]
            while able := [s for s in workers if s not in self._lost and any(self._fits(s, w) for w in self._waiting)]:
                self._together(able)
            for job in self._waiting:
                self._failures.setdefault(job.title, self._stranded(job))
            # Analysis comes last, so that it takes no CPU from a measurement.
            whole = not self._failures
            self._waiting = [job for job in self._jobs if job.summary and job.title not in self._failures]
            for job in [job for job in self._waiting if not job.parts and not whole]:
                self._waiting.remove(job)
                self._failures[job.title] = "It analyses the whole study, so it waits for the jobs that failed."
            self._together([AnalysisWorker(None)])
        finally:
            self._progress.close()
            spares.release()
        return self._failures

    def _stale(self, summary: Task) -> bool:
        with suppress(InputError):
            record = self._folder.finished(summary.path) or {}
            return record.get("version") != summary.version or not self._folder.shows(summary.path)
        return True

    def _unfinished(self, tasks: tuple[Task, ...]) -> list[Task]:
        return [task for task in tasks if not self._folder.finished(task.path)]

    def _machine(self, job: HostJob) -> str | None:
        return next((done["machine"] for task in job.parts if (done := self._folder.finished(task.path))), None)

    def _fits(self, worker: Worker, job: HostJob) -> bool:
        return worker.takes(job, self._machine(job))

    def _stranded(self, job: HostJob) -> str:
        if machine := self._machine(job):
            return (
                f"Its first parts ran on the machine {machine}, which is not at work now. Start a worker there, "
                f"or delete {(self._folder.shown / job.parts[0].path).parent} to measure the job elsewhere."
            )
        return self._absent.get(job.host, "No worker was left to run it. Start one.")

    def _together(self, workers: list[Worker]) -> None:
        threads = [threading.Thread(target=self._serve, args=[worker], daemon=True) for worker in workers]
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
            for worker in workers:  # a worker that only waits for a host's lock has nothing to remove
                with worker.busy:
                    pass
            raise

    def _serve(self, worker: Worker) -> None:
        while not self._stop.is_set() and worker not in self._lost:
            with self._lock:
                job = next((job for job in self._waiting if self._fits(worker, job)), None)
                if job is None:
                    return
                self._waiting.remove(job)
                self._failures.pop(job.title, None)
            with suppress(Stopped):
                self._do(worker, job)

    def _do(self, worker: Worker, job: HostJob) -> None:
        for task in self._unfinished(job.tasks if isinstance(worker, AnalysisWorker) else job.parts):
            self._progress.start(task)
            try:
                self._perform(worker, task)
            except Stopped:
                raise
            except Exception as error:  # whatever it was, the other jobs go on
                self._failures[job.title] = " ".join([self._explain(task, error), *getattr(error, "__notes__", [])])
                self._progress.end(task, self._failures[job.title])
                self._progress.drop(job.tasks)
                if isinstance(error, Lost):
                    with self._lock:
                        self._lost.add(worker)
                        self._waiting.append(job)
                return
            self._progress.end(task)

    def _perform(self, worker: Worker, task: Task) -> None:
        if shutil.disk_usage(self._folder.path).free < LEAST_FREE_BYTES:
            raise OSError(errno.ENOSPC, "No space left on device")
        with worker.turn(), self._folder.stage() as stage:
            try:
                record = worker.perform(task, stage, self._stop, self._folder.path)
                _check_toolbox(stage, self._folder.record["toolboxes"].get(worker.name))
                self._folder.commit(stage, task.path, record)
            except Exception as error:
                if kept := self._folder.keep_rows(stage, task.path):
                    error.add_note(f"The rows that it measured are kept in {kept}.")
                raise

    def _explain(self, task: Task, error: Exception) -> str:
        if "No space left on device" in str(error):
            return "A disk is full. Make room, or move the results folder and name it with --out."
        text = str(error) if isinstance(error, LabError) else f"{type(error).__name__}: {error}"
        if isinstance(error, Failed) and error.notebook:
            with suppress(OSError):
                folder.write(self._folder.failure(task.path), error.notebook.encode())
                text += f" (see failed/{self._folder.failure(task.path).name})"
        return text
