"""Podman's Docker API, which most systems ship switched off: served for as long as this process lives."""

import atexit
import contextlib
import functools
import subprocess
import time

from pqlab.errors import Unavailable
from pqlab.hosts import owner

# `cat` ends when our end of its pipe closes, even by kill -9.
_SERVE = 'exec 3<&0; (cat <&3; kill $$) & exec podman system service --time=0 "$0" 3<&-'


@functools.cache
def serve() -> str:
    """The address of a service of our own, on a socket that only this user can reach."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(owner.scratch())
        socket, log = folder / "podman.sock", folder / "log"
        service = subprocess.Popen(
            ["sh", "-c", _SERVE, f"unix://{socket}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=stack.enter_context(log.open("wb")),
            start_new_session=True,
        )
        stack.enter_context(service)
        deadline = time.monotonic() + 60
        while not socket.exists():
            if service.poll() is not None or time.monotonic() > deadline:
                said = log.read_text().strip().rpartition("\n")[2]
                raise Unavailable(f"Podman does not start ({said}). Make `podman info` work, or set PQLAB_HOST=local.")
            time.sleep(0.02)
        atexit.register(stack.pop_all().close)
    return f"unix://{socket}"
