"""Records an endpoint's packets with dumpcap, which needs no capability but NET_RAW and never changes user."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pqlab.errors import HostError
from pqlab.hosts import Endpoint, Process

BUFFER_MB = 64
HELD_S = 0.35  # the kernel hands over a part-filled block after 250 ms


@dataclass
class Recording:
    """The counts are known once the `with` block has ended."""

    name: str
    packets: int = 0
    missed: int = 0


@contextmanager
def recording(endpoint: Endpoint, name: str) -> Iterator[Recording]:
    """Captures every packet on the endpoint's interface during the block, into its pcapng file `name`."""
    command = ["dumpcap", "-q", "-p", "-i", endpoint.interface, "-B", str(BUFFER_MB), "-w", name]
    process = endpoint.start(command, cpus=endpoint.spare_cpus or None)
    record = Recording(name)
    try:
        process.wait_for("File: ", timeout=30)  # said only once the socket is bound and the file is open
        yield record
        _drain(endpoint, process)
    except BaseException:
        with suppress(HostError):
            process.stop()
        raise
    died = process.wait(0) is not None
    code = 1 if died else process.stop()
    said = process.errors()
    counts = re.search(r"received/dropped on interface .*: (\d+)/(\d+)", said)
    if code or not counts:
        raise HostError(
            f"The packet capture in the {endpoint.role} endpoint ended early, so its file is incomplete. "
            f"Check the host's free disk and memory, then measure again. dumpcap said: {said.strip()[-500:]}"
        )
    record.packets, record.missed = map(int, counts.groups())


def _drain(endpoint: Endpoint, process: Process) -> None:
    """Waits until the kernel has given up the last packets and dumpcap, having written them, sleeps."""
    deadline = time.monotonic() + 30
    ended = process.wait(HELD_S)
    while ended is None and time.monotonic() < deadline:
        state = endpoint.run(["cat", f"/proc/{process.pid}/stat"], check=False).stdout.rpartition(") ")[2]
        if state[:1] not in ("R", "D"):
            return
        ended = process.wait(0.02)
