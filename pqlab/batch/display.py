"""A line for each task, and on a terminal a bar, with the time left."""

import os
import sys
import threading
import time
from typing import TextIO

from tqdm import tqdm

from pqlab.batch.cost import spoken
from pqlab.batch.task import Task


def say(text: str) -> None:
    write(text, sys.stderr)


def write(text: str, stream: TextIO) -> None:
    """A closed terminal or pipe must stop neither the study nor its clean-up."""
    try:
        tqdm.write(text, file=stream)
        stream.flush()
    except OSError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


class Progress:
    """The time left is the estimate of what remains, corrected by how far off the finished tasks' estimates were."""

    def __init__(self, tasks: list[Task], stations: int) -> None:
        self._left = {task.path: task.seconds for task in tasks}
        self._count, self._total, self._workers = len(tasks), sum(self._left.values()), stations
        self._running: dict[str, float] = {}
        self._expected = self._taken = 0.0
        self._lock = threading.RLock()
        layout = "{percentage:3.0f}% {bar:30} {elapsed} gone, {desc}"
        self._bar = tqdm(total=1.0, bar_format=layout, leave=False, disable=None, file=sys.stderr)

    def start(self, task: Task) -> None:
        with self._lock:
            self._running[task.path] = time.monotonic()
            say(f"started  {task.title} ({self._outlook()})")

    def end(self, task: Task, failure: str | None = None) -> None:
        with self._lock:
            taken = time.monotonic() - self._running.pop(task.path)
            self._left.pop(task.path, None)
            if failure is None:
                self._expected += task.seconds
                self._taken += taken
                say(f"done     {task.title} in {spoken(taken)} [{self._count - len(self._left)}/{self._count}]")
            else:
                say(f"FAILED   {task.title}: {failure}")

    def drop(self, tasks: tuple[Task, ...]) -> None:
        with self._lock:
            for task in tasks:
                self._left.pop(task.path, None)

    def tick(self) -> None:
        with self._lock:
            self._bar.n = min(max(1 - self._remaining() / self._pace / (self._total or 1), 0), 1)
            self._bar.set_description_str(self._outlook())

    def close(self) -> None:
        self._bar.close()

    @property
    def _pace(self) -> float:
        trust = self._total / 10 + 1  # one short task says little about the long ones
        return (self._taken + trust) / (self._expected + trust)

    def _remaining(self) -> float:
        now = time.monotonic()
        due = {path: seconds * self._pace for path, seconds in self._left.items()}
        return sum(max(seconds - (now - self._running.get(path, now)), seconds / 20) for path, seconds in due.items())

    def _outlook(self) -> str:
        return f"about {spoken(self._remaining() / max(min(self._workers, len(self._left)), 1))} left"
