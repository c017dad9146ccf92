"""Marks what a process makes, so that `pqlab clean` can tell a dead run's leftovers from everything else."""

import contextlib
import hashlib
import os
import platform
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psutil

from pqlab.common import paths

SCRATCH = Path("/var/tmp")  # on disk, and open to mmdebstrap's subordinate user


def _machine() -> str:
    """A Mac's name follows the network that it is on, so there a random one is kept in the cache."""
    if sys.platform != "darwin":
        return platform.node()
    kept = paths.cache() / "machine"
    with contextlib.suppress(FileExistsError):
        kept.symlink_to(secrets.token_hex(8))  # made whole or not at all
    return os.readlink(kept)


def mark(pid: int | None = None) -> str:
    """This user on this machine, a process, and its start time, since process ids come round again."""
    user = hashlib.sha256(f"{_machine()} {os.getuid()}".encode()).hexdigest()[:8]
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
        # On macOS that age moves whenever the clock is set, so there any process with this id may be the owner.
        reused = sys.platform != "darwin" and abs(age - int(found[2])) > 1
        return reused or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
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
