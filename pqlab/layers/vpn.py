"""OpenVPN connections, timed from a capture at the server."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from pqlab import hosts
from pqlab import link as links
from pqlab.common.arguments import choice, count, names, positive
from pqlab.errors import HostError, InputError
from pqlab.hosts import Endpoint, Host, Process, providers
from pqlab.measure import cases, packets, pki
from pqlab.measure.cases import Case, Setup, described
from pqlab.measure.network import shaping
from pqlab.measure.run import Run, split
from pqlab.peers import probe
from pqlab.peers.probe import Record

TIMES = ["establish_ms", "handshake_ms", "finished_ms", "push_reply_ms"]
_EACH_WAY = ("packets", "bytes", "wire_bytes", "round_trips", "retransmissions", "hello_bytes", "share_bytes")
COUNTS = ["round_trips", *(f"{side}_{name}" for name in _EACH_WAY for side in ("client", "server"))]
COLUMNS = ["group", "signature", "link", "transport", *TIMES, "attempt_ms", *COUNTS, "nonces_sent", "missed_packets"]
_DRIVER = ["python3", "-IS", "/opt/pqlab/tools/vpn.py"]
_TUNNELS = "198.19."  # set aside for benchmarks (RFC 2544); each server has a /24 of it
_MOST_SERVERS = 256
_MOST_A_ROUND = 250  # what a /24 can address, less the warm-up
_LOCAL_PORTS = range(10_000, 32_000)
_POLL_S = 2


@dataclass(frozen=True)
class _Service:
    """One OpenVPN server."""

    case: Case
    transport: str
    port: int
    number: int

    def columns(self) -> dict[str, Any]:
        return described(self.case.columns()) | {"transport": self.transport}


def match(attempts: list[Record], connections: list[Record]) -> list[Record | None]:
    """For each attempt at one server, in order, its connection in the capture.

    NAT may change ports and two machines' clocks differ, so this goes by order. Attempts do not overlap, and each
    echo bears the server's time: the last connection to start before it is that attempt's. Attempts with no echo get
    the connections in between, by port, or else in order if the numbers agree.
    """
    found: list[Record | None] = [None] * len(attempts)
    left, silent = deque(sorted(connections, key=lambda each: each["started_at_s"])), []
    for index, attempt in enumerate([*attempts, {"echoed_at_s": math.inf}]):
        if "echoed_at_s" not in attempt:
            silent.append(index)
            continue
        between = []
        while left and left[0]["started_at_s"] <= attempt["echoed_at_s"]:
            between.append(left.popleft())
        if index < len(attempts) and between:
            found[index] = between.pop()
        by_port = {each["client_port"]: each for each in between}
        for place, earlier in enumerate(silent):
            in_order = between[place] if len(between) == len(silent) else None
            found[earlier] = by_port.get(attempts[earlier]["local_port"], in_order)
        silent = []
    return found


@dataclass
class _Session:
    """The measuring of one link's cases."""

    run: Run
    setup: Setup
    client: Endpoint
    server: Endpoint
    services: list[_Service]
    columns: dict[str, Any]  # the same in every row
    timeout_s: float
    resend_s: float
    keep: Path | None
    attempts: list[Record] = field(default_factory=list)  # made, and waiting for the capture
    refusals: dict[tuple[int, int, int], str] = field(default_factory=dict)  # by round, server port and client port
    local_ports: Iterator[int] = field(default_factory=lambda: itertools.cycle(_LOCAL_PORTS))

    def measure(self, shares: list[int]) -> None:
        rounds = deque(enumerate(shares))
        while rounds and self.services:
            started = time.monotonic()
            with packets.recorded(self.run, self.server, self.keep, self._settle):
                while rounds and time.monotonic() - started < packets.BATCH_S:
                    self._round(*rounds.popleft())

    def _command(self, service: _Service, files: pki.Credentials, endpoint: Endpoint) -> dict[str, Any]:
        case = service.case
        argv = ["openvpn", "--verb", 1, "--suppress-timestamps", "--disable-dco", "--dev-type", "tun", "--ca", files.ca]
        argv += ["--tls-version-min", "1.3", "--tls-groups", case.group.openssl]
        argv += ["--hand-window", max(60, math.ceil(self.timeout_s) + 1)]
        tcp = service.transport == "tcp"
        if endpoint is self.server:
            argv += ["--server", f"{_TUNNELS}{service.number}.0", "255.255.255.0", "--topology", "subnet"]
            argv += ["--dev", f"pqserver{service.number}", "--port", service.port]
            argv += ["--proto", "tcp4-server" if tcp else "udp4", "--cert", files.chain, "--key", files.key]
            argv += ["--dh", "none", "--duplicate-cn", "--remote-cert-tls", "client"]
            argv += ["--tcp-nodelay"] if tcp else ["--connect-freq-initial", 100_000, 1]
        else:
            argv += ["--client", "--remote", self.server.address, service.port, "tcp4-client" if tcp else "udp4"]
            argv += ["--cert", files.client_chain, "--key", files.client_key, "--remote-cert-tls", "server"]
            argv += ["--verify-x509-name", files.name, "name", "--tls-exit", "--connect-retry-max", 1]
            argv += ["--connect-timeout", max(120, math.ceil(self.timeout_s) + 1)]
            argv += ["--socket-flags", "TCP_NODELAY"] if tcp else []
        env = providers.prefer_liboqs(endpoint) if case.provider == "pqlab" else {}
        echo_address = f"{_TUNNELS}{service.number}.1"
        return {"argv": list(map(str, argv)), "env": env, "port": service.port, "echo_address": echo_address}

    def _start(self, endpoint: Endpoint, job: str, round: int, **plan: Any) -> Process:
        commands = [self._command(each, self.setup.credentials(each.case, round), endpoint) for each in self.services]
        endpoint.put(f"{job}.json", json.dumps({"cases": commands, **plan}))
        return endpoint.start([*_DRIVER, job, f"{job}.json"])

    @contextlib.contextmanager
    def _serving(self, round: int) -> Iterator[tuple[Process, dict[str, str]]]:
        """Fresh servers, and by port the complaint of each that would not start."""
        process = self._start(self.server, "serve", round, tunnel_prefix=_TUNNELS)
        try:
            process.wait_for('"ready"', timeout=120)
            yield process, probe.records(process.read())[0]["broken"]
        finally:
            with contextlib.suppress(HostError):
                process.stop()
                for word in probe.records(process.read()):
                    if "refused" in word:
                        self.refusals.setdefault((round, word["server_port"], word["client_port"]), word["refused"])

    def _round(self, round: int, share: int) -> None:
        with self._serving(round) as (servers, broken):
            attempts = [
                {"case": int(index), "round": round, "warmup": not turn, "local_port": next(self.local_ports)}
                for turn in range(1 + share)
                for index in self.run.rng.permutation(len(self.services))
            ]
            possible = []
            for attempt in attempts:
                if reason := broken.get(str(self.services[attempt["case"]].port)):
                    self.attempts.append(attempt | {"status": "failed", "error": f"The server did not start: {reason}"})
                else:
                    possible.append(attempt)
            plan = {"attempts": possible, "timeout_s": self.timeout_s, "resend_s": self.resend_s}
            self._follow(self._start(self.client, "connect", round, **plan), servers)

    def _follow(self, clients: Process, servers: Process) -> None:
        status = None
        try:
            while status is None:
                status = clients.wait(_POLL_S)
                made = probe.records(clients.read())
                dead = servers.wait(0) is not None
                while dead and made and made[-1]["status"] != "ok":
                    made.pop()  # a dead server's silence says nothing about the configuration
                self.attempts += made
                self.run.add([])  # rows wait for the capture, but a cancel should not
                if dead:
                    raise probe.died("OpenVPN server", servers)
        finally:
            if status is None:
                with contextlib.suppress(HostError):
                    clients.stop()
        if status:
            raise probe.died("OpenVPN client's driver", clients)

    def _settle(self, connections: pd.DataFrame, missed: int) -> None:
        attempts, self.attempts = self.attempts, []
        seen = connections.to_dict("records")
        rows: dict[int, dict[str, Any]] = {}
        for index, service in enumerate(self.services):
            places = [place for place, attempt in enumerate(attempts) if attempt["case"] == index]
            at_port = [each for each in seen if each["server_port"] == service.port]
            for place, found in zip(places, match([attempts[place] for place in places], at_port), strict=True):
                rows[place] = self._row(service, attempts[place], found or {}) | {"missed_packets": missed}
        self.run.add([rows[place] for place in sorted(rows)])

    def _row(self, service: _Service, attempt: Record, seen: Record) -> dict[str, Any]:
        status, error = attempt["status"], attempt["error"]
        port = seen["client_port"] if seen else attempt["local_port"]
        if status != "ok":
            if refusal := self.refusals.get((attempt["round"], service.port, port)):
                status, error = "failed", f"The server refused: {refusal}"
            if "excessive message size" in error:
                status, error = "unsupported", f"Too large for OpenVPN's TLS. {error}"
        elif seen.get("status") != "ok":
            status, error = "failed", f"The tunnel worked, but the capture lacks it: {seen.get('error', 'no packets')}."
        elif seen["group"] != service.case.group.name:
            status, error = "failed", f"The group on the wire was {seen['group']}."
        measured = {name: seen[name] for name in COUNTS + (TIMES if status == "ok" else []) if name in seen}
        row = {"round": attempt["round"], "warmup": attempt["warmup"], "status": status, "error": error}
        row |= {"attempt_ms": attempt["attempt_ms"]} if status == "ok" else {}
        return service.columns() | self.columns | row | measured | {"nonces_sent": attempt.get("nonces", 0)}


def vpn(
    groups: Any = None,
    signatures: Any = None,
    *,
    n: int = 50,
    link: Any = None,
    host: str | Host | None = None,
    run: str | None = None,
    seed: int | None = None,
    rounds: int = 20,
    pairs: Any = None,
    transport: Any = "udp",
    implementation: Any = None,
    timeout_s: float = 20,
    keep: str | Path | None = None,
) -> pd.DataFrame:
    """Opens `n` OpenVPN tunnels for each combination of group, signature and options. Returns one row for each.

    `pairs` lists (group, signature) in place of every combination. `link`, `transport` ("udp" or "tcp") and
    `implementation` take one value or a list. `keep` names a folder for the captures. See docs/openvpn.md.
    """
    n = count(n, "n", limit=100_000)
    shares = split(n, max(count(rounds, "rounds"), math.ceil(n / _MOST_A_ROUND)))
    timeout_s = positive(timeout_s, "timeout_s", 3600)
    transports = list(dict.fromkeys(choice(each, "transport", ("udp", "tcp")) for each in names(transport)))
    every_link = links.resolve_all(link)
    host = hosts.get(host)
    matrix = cases.matrix(groups, signatures, host, pairs=pairs, mutual=True, implementation=implementation)
    if (servers := len(matrix) * len(transports)) > _MOST_SERVERS:
        raise InputError(f"That needs {servers} OpenVPN servers, and the limit is {_MOST_SERVERS}. Split the call.")
    packets.require(host, "OpenVPN")
    shaping.require(host, every_link)
    folder = packets.keeping(keep)

    parameters = {"n": n, "rounds": len(shares), "transport": transports, "timeout_s": timeout_s}
    parameters |= {"cases": [described(case.columns()) for case in matrix]}
    parameters |= {"links": [each.to_dict() for each in every_link]}
    with Run("vpn", host, parameters, label=run, seed=seed, total=n * servers * len(every_link)) as measuring:
        for each in every_link:
            columns = {"link": each.name, **each.columns(), "timeout_ms": 1000 * timeout_s}
            with (
                host.pair(ports=servers, tunnel=host.can_tunnel) as (client, server),
                shaping.join(measuring, client, server, each) as joined,
            ):
                measuring.describe(client=client, server=server)
                setup = Setup(matrix if host.can_tunnel else [], client, server)
                left_out = setup.unsupported if host.can_tunnel else [_no_tunnel(case, host) for case in matrix]
                measuring.add([described(row) | columns | {"transport": how} for row in left_out for how in transports])
                services = [
                    _Service(case, how, server.ports[number], number)
                    for number, (case, how) in enumerate(itertools.product(setup.cases, transports))
                ]
                # A lost nonce is sent again once its echo is overdue.
                resend_s = 0.05 + 1.5 * ((joined["measured"]["rtt_ms"] or each.rtt_ms) + 2 * each.jitter_ms) / 1000
                _Session(measuring, setup, client, server, services, columns, timeout_s, resend_s, folder).measure(
                    shares
                )
        packets.report(measuring)
    return measuring.samples("establish_ms", columns=COLUMNS)


def _no_tunnel(case: Case, host: Host) -> dict[str, Any]:
    error = f"Host {host.name!r} cannot make a tun device. Use a Docker host, or give this user /dev/net/tun."
    return case.columns() | {"round": 0, "warmup": False, "status": "unsupported", "error": error}
