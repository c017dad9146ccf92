"""TLS 1.3 handshakes, timed in process on both sides."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pqlab import hosts
from pqlab import link as links
from pqlab.common.arguments import choice, count, flag, positive
from pqlab.errors import InputError
from pqlab.hosts import Endpoint, Host, Process
from pqlab.measure import cases, pki
from pqlab.measure.cases import Case, Setup
from pqlab.measure.network import shaping
from pqlab.measure.run import Run, split
from pqlab.peers import nginx, probe
from pqlab.peers import target as targets
from pqlab.peers.probe import Record

COLUMNS = [
    *("group", "signature", "link", "connect_ms", "handshake_ms", "total_ms", "server_handshake_ms"),
    *("client_cpu_ms", "server_cpu_ms", "client_bytes", "server_bytes", "retransmissions", "round_trips", "cycle_ms"),
]
_MOST_ATTEMPTS = 10_000_000
SPIN_NS = 10_000_000
_HEADER_BYTES = 52  # of IP and TCP, with timestamps


@dataclass(frozen=True)
class _Attempt:
    case: int
    round: int
    warmup: bool


@dataclass
class _Session:
    """The measuring of one link's cases, or a target's."""

    run: Run
    setup: Setup
    client: Endpoint
    server: Endpoint
    ports: Sequence[int]
    kind: str  # of server: "probe", "nginx" or "target"
    columns: dict[str, Any]  # the same in every row
    settings: dict[str, Any]  # of the client's plan
    link: links.Link = field(default_factory=links.Link)
    seen: dict[int, dict[str, str]] = field(default_factory=dict)  # what a target last chose, by case

    def measure(self, shares: list[int]) -> None:
        self.run.add([row | self.columns for row in self.setup.unsupported])
        if not self.setup.cases:
            return
        warmups = [index for index, case in enumerate(self.setup.cases) for _ in range(_warmups(case))]
        # Processes are fresh in each round, unless waiting for a round's last stall would undo the overlap, or the
        # server is not ours to restart.
        together = self.settings.get("overlap") or self.kind == "target"
        for block in [range(len(shares))] if together else [[round] for round in range(len(shares))]:
            attempts = [_Attempt(int(index), block[0], True) for index in self.run.rng.permutation(warmups)]
            for round in block:
                for turn in range(shares[round]):
                    order = list(range(len(self.setup.cases)))
                    if round or turn:  # tables list configurations as they first appear: let that be as asked
                        self.run.rng.shuffle(order)
                    attempts += [_Attempt(int(index), round, False) for index in order]
            self._block(attempts)
        self.run.notes["key_sets"] = self.setup.key_sets

    def _block(self, attempts: list[_Attempt]) -> None:
        setups = [
            (case, self.setup.credentials(case, attempts[0].round), self.setup.schemes(case), port)
            for case, port in zip(self.setup.cases, self.ports, strict=False)
        ]
        # Only the answer to a request shows whether a web server took the client's certificate.
        asks = [self.kind == "nginx" or (self.kind == "target" and case.mutual) for case in self.setup.cases]
        configs = [
            probe.client_config(*each, path="/" if ask else None, goodbye=self.kind == "target")
            for each, ask in zip(setups, asks, strict=True)
        ]
        plan = probe.plan(configs, [attempt.case for attempt in attempts], **self.settings)
        patience_s = 60 + 2 * self.settings["timeout_ms"] / 1e3 + self.settings.get("gap_ns", 0) / 1e9
        waiting: list[Record] = []  # for the server's word, or for the start of the next attempt
        words: dict[str | int, Record] = {}  # the server's, by ClientHello random, or by config if it refused that

        def hear(servers: list[Process]) -> None:
            for record in probe.records(servers[0].read()) if self.kind == "probe" else ():
                words[record["refused"] if "refused" in record else record.get("random", "")] = record

        def settle(final: bool) -> None:
            rows, kept = [], []
            for record, following in zip(waiting, [*waiting[1:], None], strict=False):
                if "index" not in record:
                    continue
                unheard = self.kind == "probe" and "error" not in record and record["random"] not in words
                if following:
                    record.setdefault("next_ns", following.get("started_ns") or following.get("ended_ns"))
                if not final and (unheard or not following):
                    kept.append(record)
                    continue
                attempt = attempts[record["index"]]
                word = words.get(attempt.case) or words.pop(record.get("random", "none"), None)
                rows.append(self._row(attempt, record, word))
            waiting[:] = kept
            self.run.add(rows)

        with self._serving(setups) as servers:
            for batch in probe.drive(self.client, plan, patience_s, servers):
                waiting += batch
                hear(servers)
                settle(final=False)
        if waiting:
            hear(servers)  # it has stopped, and so has said everything
            settle(final=True)

    @contextlib.contextmanager
    def _serving(self, setups: list[tuple[Case, pki.Credentials, str | None, int]]) -> Iterator[list[Process]]:
        if self.kind == "target":
            yield []
        elif self.kind == "nginx":
            with nginx.serving(
                self.server, [nginx.Site(port, case, files) for case, files, _, port in setups]
            ) as found:
                yield found
        else:
            settings: dict[str, Any] = {key: self.settings.get(key) for key in ("timeout_ms", "spin_ns")}
            plan = probe.plan([probe.server_config(*each) for each in setups], **settings)
            with probe.serving(self.server, plan) as process:
                yield [process]

    def _row(self, attempt: _Attempt, client: Record, server: Record | None) -> dict[str, Any]:
        case = self.setup.cases[attempt.case]
        schemes = self.setup.schemes(case)
        verdict = probe.judge(case, client, schemes, warmup=attempt.warmup, ours=self.kind != "target")
        if server and "refused" in server:
            verdict, server = ("unsupported", server["error"]), None
        elif self.kind == "probe":
            verdict = probe.judge_server(case, verdict, client, server)
        elif self.kind == "nginx" or client.get("http_status") in (400, 403, 495, 496):
            verdict = probe.judge_response(verdict, client)

        row = case.columns() | self.columns | {"round": attempt.round, "warmup": attempt.warmup}
        row |= {"status": verdict[0], "error": verdict[1]}
        row["retransmissions"] = client["retransmissions"] + (server["retransmissions"] if server else 0)
        if verdict[0] == "ok":
            window_bytes = self.link.initial_window_segments * (self.link.mtu_bytes - _HEADER_BYTES)
            row |= probe.measurements(client, server, window_bytes)
            if client.get("next_ns") and not self.settings.get("overlap") and self.kind != "target":
                row["cycle_ms"] = (client["next_ns"] - client["started_ns"]) / 1e6
            if self.kind == "target":
                self.seen.setdefault(attempt.case, {}).update(targets.chosen(case, client))
        return row | self.seen.get(attempt.case, {})


def _warmups(case: Case) -> int:
    """A process's first handshake loads code and tables. With resumption it fetches the ticket, so one more follows."""
    return 1 + case.resumed


def _own_files(matrix: list[Case], certificates: Any, aimed: bool) -> dict[str, bytes] | None:
    if certificates is None and not aimed:
        return None
    needed = [] if aimed else ["ca", "chain", "key"]
    needed += ["client_chain", "client_key"] if any(case.mutual for case in matrix) else []
    own = pki.read({} if certificates is None else certificates, needed)
    if any(case.send_root for case in matrix):
        raise InputError("send_root applies to the lab's own certificates. To send yours, append it to the chain file.")
    if aimed and ("chain" in own or "key" in own):
        raise InputError("A target has its own chain and key. Leave them out of certificates.")
    if aimed and any(case.server_groups or (case.chain and len(case.chain.members) > 1) for case in matrix):
        raise InputError("A target has its own groups and issuers. Leave out server_groups, and name only the leaf.")
    return own


def tls(
    groups: Any = None,
    signatures: Any = None,
    *,
    n: int = 100,
    link: Any = None,
    host: str | Host | None = None,
    run: str | None = None,
    seed: int | None = None,
    rounds: int = 20,
    pairs: Any = None,
    mutual: Any = False,
    resumed: Any = False,
    cipher: Any = cases.CIPHERS[0],
    send_root: Any = False,
    verify_root: Any = False,
    implementation: Any = None,
    traced: Any = False,
    client_groups: Any = None,
    server_groups: Any = None,
    key_shares: Any = 1,
    certificates: Mapping[str, Any] | None = None,
    server_name: str | None = None,
    server: str = "probe",
    sequential: bool = False,
    timeout_s: float = 10,
    target: str | None = None,
    max_attempts: int = targets.MAX_ATTEMPTS,
    max_rate_per_s: float = targets.MAX_RATE_PER_S,
    _handicap_us: Any = None,
) -> pd.DataFrame:
    """Makes `n` handshakes for each combination of group, signature and options. Returns one row for each.

    A signature is a chain: "leaf", "leaf:root" or "leaf:intermediate:root". `pairs` lists (group, signature) in place
    of every combination. `link` and the options from `mutual` to `key_shares` take one value or a list. `traced` adds
    the CPU time of each step and operation. `certificates` maps ca, chain, key, client_chain and client_key to your
    own files. `server` is "probe" or "nginx"; `target` is "host:port" of a server that you run. See docs/tls.md.
    """
    shares = split(n := count(n, "n"), count(rounds, "rounds"))
    timeout_ms = round(1000 * positive(timeout_s, "timeout_s", 3600))
    kind = choice(server, "server", ("probe", "nginx"))
    sequential = flag(sequential, "sequential")
    every_link = links.resolve_all(link)
    aim = None if target is None else targets.parse(target)
    name = targets.host_name(server_name, "server_name") if server_name else aim.host if aim else None
    if aim and (kind != "probe" or every_link != [links.Link()]):
        raise InputError("A target is its own server, reached over the real network. Leave out server= and link=.")
    if server_name and not aim and certificates is None:
        raise InputError("server_name applies to a target or to your own certificates. Leave it out.")
    if certificates is not None and not aim and pairs is None:
        signatures = None  # the files decide

    host = hosts.get(host)
    options = {"mutual": mutual, "resumed": resumed, "cipher": cipher, "send_root": send_root}
    options |= {"verify_root": verify_root, "implementation": implementation, "traced": traced}
    options |= {"client_groups": client_groups, "server_groups": server_groups, "key_shares": key_shares}
    options["handicap_us"] = _handicap_us
    matrix = cases.matrix(groups, signatures, host, pairs=pairs, any_signature=bool(aim or certificates), **options)
    own = _own_files(matrix, certificates, aim is not None)
    total = count(n * len(matrix) * len(every_link), "n times the number of combinations", _MOST_ATTEMPTS)
    settings: dict[str, Any] = {"timeout_ms": timeout_ms}
    if aim:
        kind = "target"
        targets.check_count(total + sum(map(_warmups, matrix)), count(max_attempts, "max_attempts"))
        gap_ns = round(1e9 / positive(max_rate_per_s, "max_rate_per_s", 1e6))
        settings |= {"address": aim.host, "gap_ns": gap_ns, "polite": True}

    columns = {"server": kind, "certificates": "issued" if own is None else "own", "timeout_ms": float(timeout_ms)}
    described = pd.DataFrame([case.columns() for case in matrix]).drop(columns=["provider", "signature_provider"])
    parameters: dict[str, Any] = {"n": n, "rounds": len(shares), "sequential": sequential, **columns}
    parameters |= {"links": [each.to_dict() for each in every_link]}
    parameters |= {key: values.drop_duplicates().tolist() for key, values in described.items()}

    if not aim:
        shaping.require(host, every_link)
    with Run("tls", host, parameters, label=run, seed=seed, total=total) as measuring:
        if aim:
            with host.single(network=True) as box:
                measuring.describe(client=box)
                setup = Setup(matrix, box, box, own=own, server_name=name)
                columns |= {"link": targets.LINK, "overlapped": False}
                _Session(measuring, setup, box, box, [aim.port] * len(matrix), kind, columns, settings).measure(shares)
        for each in [] if aim else every_link:
            with host.pair(ports=len(matrix)) as (near, far), shaping.join(measuring, near, far, each):
                measuring.describe(client=near, server=far)
                setup = Setup(matrix, near, far, own=own, server_name=name)
                overlap = each.independent and not sequential
                fixed = columns | {"link": each.name, "overlapped": overlap, **each.columns()}
                pace = settings | {"address": far.address, "overlap": overlap}
                # Polling keeps the wake-up of an idle core out of the timers, where nothing else needs the cores.
                if kind == "probe" and each.ideal and host.can_shape and near.facts["own_core"]:
                    pace["spin_ns"] = SPIN_NS
                _Session(measuring, setup, near, far, far.ports, kind, fixed, pace, each).measure(shares)
    return measuring.samples("handshake_ms", columns=COLUMNS)
