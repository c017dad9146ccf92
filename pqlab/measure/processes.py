"""Follows a client that prints one JSON object a line, and notices when it or its server dies."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from pqlab.errors import HostError

if TYPE_CHECKING:
    from pqlab.hosts import Process

Record: TypeAlias = dict[str, Any]  # one such line
_POLL_S = 5  # seldom: reading takes CPU time from what is being measured


def records(text: str) -> list[Record]:
    return json.loads(f"[{','.join(text.splitlines())}]")


def died(who: str, process: Process) -> HostError:
    said = [line for line in process.errors().splitlines() if line != "listening" and "[notice]" not in line]
    last = f", saying {said[-1]!r}" if said else ""
    return HostError(
        f"The {who} stopped in mid-run (status {process.wait(0)}){last}. "
        "Check that nothing kills processes on the host and that it has memory and disk left, then run again."
    )


def follow(
    protocol: str,
    client: Process,
    servers: Sequence[Process],
    patience_s: float,
    unanswered: Callable[[Record], bool],
    stop: str = "KILL",
) -> Iterator[list[Record]]:
    """Yields the client's records in batches, until it ends.

    Raises HostError, after the last batch, if it or a server dies, or if it prints nothing for `patience_s`. A dead
    server's silence says nothing about a configuration, so the `unanswered` records at the end are then dropped.
    """
    status, heard = None, time.monotonic()
    try:
        while status is None:
            status = client.wait(_POLL_S)
            batch = records(client.read())
            dead = [server for server in servers if server.wait(0) is not None]
            while dead and batch and unanswered(batch[-1]):
                batch.pop()
            yield batch
            if dead:
                raise died(f"{protocol} server", dead[0])
            if batch:
                heard = time.monotonic()
            elif time.monotonic() - heard > patience_s:
                raise HostError(f"The {protocol} client has been silent for {patience_s:.0f} s. Check the host's load.")
    finally:
        if status is None:
            with contextlib.suppress(HostError):
                client.stop(stop)
    if status and "cannot find the server's address" in client.errors():
        raise HostError("The host cannot find the target's address. Check the name, or give its IP address.")
    if status:
        raise died(f"{protocol} client", client)
