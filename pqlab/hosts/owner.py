"""Marks what a process makes, so that `pqlab clean` can tell a dead run's leftovers from everything else."""

import contextlib
import hashlib
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

SCRATCH = Path("/var/tmp")  # on disk, and open to mmdebstrap's subordinate user


def mark(pid: int | None = None) -> str:
    """This user on this machine, a process, and its start time, since process ids come round again."""
    user = hashlib.sha256(f"{platform.node()} {os.getuid()}".encode()).hexdigest()[:8]
    process = psutil.Process(pid)
    return f"{user}-{process.pid}-{abs(process.create_time() - psutil.boot_time()):.0f}"


def is_dead(text: str) -> bool:
    """Whether `text` holds the mark of a process of this user and machine that has ended."""
    found = re.search(mark()[:8] + r"-(\d+)-(\d+)", text)
    if not found:
        return False
    try:
        pid = int(found[1])
        age = int(mark(pid).rpartition("-")[2])
        return abs(age - int(found[2])) > 1 or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextlib.contextmanager
def scratch(parent: Path = SCRATCH) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix=f"pqlab-{mark()}-", dir=parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def clean_folders(parent: Path) -> list[str]:
    dead = [folder for folder in parent.glob("pqlab-*") if is_dead(folder.name)]
    for folder in dead:
        shutil.rmtree(folder, ignore_errors=True)
    return [f"folder {folder}" for folder in dead if not folder.exists()]
