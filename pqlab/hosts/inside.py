"""pqlab already runs in the toolbox, with no privileges, as on Binder: plain processes on loopback."""

import contextlib
import platform
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

from pqlab.errors import Unavailable
from pqlab.hosts import owner, toolbox
from pqlab.hosts.agents import agents
from pqlab.hosts.base import Host
from pqlab.hosts.endpoint import AGENT, Endpoint

# Binder's users share a machine's cores but no lock, so each starts from a core of their own.
_OFFSET = secrets.randbelow(1 << 16)


def in_toolbox() -> bool:
    return Path(AGENT[-1]).exists()


class InsideHost(Host):
    kind = "inside"
    can_shape = can_capture = can_tunnel = False

    def __init__(self, name: str = "inside", cores: Sequence[int] = (), oqsprovider: str | None = None) -> None:
        super().__init__(name, cores, oqsprovider)
        if not in_toolbox():
            raise Unavailable("The inside host is for pqlab running in its own toolbox image. Use docker or local.")
        self.arch = toolbox.debian_arch(platform.machine())

    def ready(self, full: bool = False) -> bool:
        return not full or Path("/opt/liboqs/include/oqs/sig_mayo.h").exists()

    def prepare(self, full: bool = False) -> None:
        if not self.ready(full):
            raise Unavailable(
                "This image has only liboqs's core set. For the rest, run pqlab on a machine of your own."
            )

    @contextlib.contextmanager
    def _agent(self, role: str, index: int, count: int) -> Iterator[Endpoint]:
        with (
            owner.scratch() as tmp,
            agents([role], lambda _: [*AGENT, str(tmp)], self.cores, index, count, _OFFSET) as (end,),
        ):
            end.interface = "lo"
            yield end

    def _single(self, full: bool, network: bool) -> contextlib.AbstractContextManager[Endpoint]:
        return self._agent("toolbox", 0, 1)

    @contextlib.contextmanager
    def _pair(self, full: bool, ports: int, tunnel: bool) -> Iterator[tuple[Endpoint, Endpoint]]:
        with self._agent("client", 0, 2) as client, self._agent("server", 1, 2) as server:
            server.ports, _ = server.call("free_ports", count=ports)
            yield client, server
