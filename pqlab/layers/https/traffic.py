"""Puts open-loop load on nginx or a target, one slice of time after another, and turns each slice into rows."""

import contextlib
import itertools
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from pqlab.errors import Unsupported
from pqlab.hosts import Process
from pqlab.layers.https import stamps
from pqlab.measure import cases, packets
from pqlab.measure.cases import Case
from pqlab.measure.plan import Row
from pqlab.measure.player import Attempt, Player, Testbed
from pqlab.measure.processes import Record
from pqlab.peers import nginx, probe, target, verdicts
from pqlab.peers.probe import Fields
from pqlab.peers.sides import Sides
from pqlab.peers.target import Target
from pqlab.peers.verdicts import Verdict

TIMES = [*stamps.PHASES, "total_ms", "last_byte_ms"]
SIZES = ["client_hello_bytes", "server_hello_bytes", "client_share_bytes", "server_share_bytes"]
WIRE = [f"{side}_{name}" for name in ("packets", "wire_bytes", "retransmissions") for side in ("client", "server")]
HANDSHAKE_BYTES = 8000  # roughly
_BATCH_BYTES = 2**28
_OPTIONS = [
    *("cipher", "mutual", "resumed", "profile", "stapled", "compression", "certificates", "chain_tag"),
    *("emulated_parts", "client_groups", "server_groups", "key_shares"),
]

Servers = Mapping[str, list[Process]]  # "server" and "backend"


@dataclass(frozen=True)
class Page:
    """What one port answers."""

    case: Case
    backend: str
    body_bytes: int | None  # None: whatever a target sends
    port: int
    backend_port: int = 0


@dataclass(frozen=True)
class Demand:
    """One configuration: a page, and how it is asked for."""

    case: Case
    backend: str
    body_bytes: int | None
    requests: int  # on each connection
    rate_per_s: float

    def columns(self) -> Row:
        own = {name: getattr(self, name) for name in ("backend", "body_bytes", "requests", "rate_per_s")}
        return cases.described(self.case.columns(), *_OPTIONS) | own

    @property
    def connection_bytes(self) -> int:
        return (self.body_bytes or 0) * self.requests + HANDSHAKE_BYTES


@dataclass
class _Slice:
    """A stretch of time in which one demand has the server to itself."""

    number: int  # of the demand
    round: int
    records: list[Record] = field(default_factory=list)  # each with "warmup"
    cpu_s: dict[str, float] = field(default_factory=dict)  # for each connection, by program


class Traffic(Player[Demand]):
    capture_keys = True

    def __init__(self, bed: Testbed, remote: Target | None, path: str) -> None:
        super().__init__(bed)
        self.target, self.path = remote, path
        server = remote or nginx.Nginx(bed.server, bed.client)
        self.sides = Sides(bed, [demand.case for demand in bed.plan.cases], server)
        self.timeout_ms = round(bed.plan.settings["timeout_ms"])
        self.settings: Fields = {"timeout_ms": self.timeout_ms, "polite": True}
        if remote:  # nothing is captured on a machine's own network
            self.settings["address"] = remote.host
        else:
            self.settings |= {"address": bed.server.address, "keylog": packets.KEYLOG}
            self.capture_at = bed.client
        self._pages: dict[tuple[Case, str, int | None], Page] = {}
        self._made: list[_Slice] = []  # waiting for the capture
        self._chosen: dict[int, dict[str, str]] = {}  # by a target, for each demand

    def prepare(self, case: Demand) -> Demand:
        if case.backend == "tls" and case.case.own and not case.case.own.server_name:
            raise Unsupported("A TLS backend with your own certificates needs server_name, which the proxy checks.")
        return replace(case, case=self.sides.prepare(case.case))

    def _page(self, demand: Demand) -> Page:
        key = demand.case, demand.backend, demand.body_bytes
        if key not in self._pages:
            place = 2 * len(self._pages)
            ports = [self.target.port] if self.target else self.server.ports[place : place + 2]
            self._pages[key] = Page(*key, *ports)
        return self._pages[key]

    def full(self) -> bool:
        return sum(self.cases[one.number].connection_bytes * len(one.records) for one in self._made) > _BATCH_BYTES

    def play(self, attempts: list[Attempt]) -> None:
        """Gives each demand its slice, in the order of the warm-ups."""
        round = attempts[0].round
        order = [attempt.case for attempt in attempts if attempt.warmup]
        shares = Counter(attempt.case for attempt in attempts if not attempt.warmup)
        try:
            with self._serving(round) as servers:
                took_ns = self._wake(round, servers) if servers else {}
                for number in order:
                    self.run.add([])  # rows wait for the capture, but a cancel should not
                    unloaded_ns = took_ns.get(self._page(self.cases[number]))
                    self._slice(_Slice(number, round), shares[number], unloaded_ns, servers)
        finally:
            if self.target:
                self.settle(pd.DataFrame(), math.nan)

    @contextlib.contextmanager
    def _serving(self, round: int) -> Iterator[Servers]:
        if self.target:
            yield {}
            return
        front, back = [], []
        for page in dict.fromkeys(map(self._page, self.cases)):
            files, size, behind = self.sides.setup.credentials(page.case, round), page.body_bytes or 0, None
            if page.backend != "direct":
                # The backend sends a ticket, as servers do, though the proxy never resumes. Without one, Nagle's
                # algorithm holds the proxy's GET until a delayed ACK of its Finished, 40 ms later.
                secure = replace(page.case, resumed=True, mutual=False) if page.backend == "tls" else None
                behind = nginx.Site(page.backend_port, secure, files, size)
                back.append(behind)
            front.append(nginx.Site(page.port, page.case, files, size, behind))
        with nginx.serving(self.server, back, "back") as backend, nginx.serving(self.server, front, "front") as server:
            yield {"server": server, "backend": backend}

    def _drive(
        self,
        demands: Sequence[Demand],
        round: int,
        attempts: Sequence[int | tuple[int, int]],
        servers: Servers,
        open_loop: bool = False,
    ) -> Iterator[Record]:
        configs = []
        for demand in demands:
            config = self.sides.config(demand.case, round, self._page(demand).port)
            several = demand.requests if demand.requests > 1 else None
            configs.append(probe.client_config(*config, path=self.path) | {"requests": several})
        patience_s = 2100 + 2 * self.timeout_ms / 1e3  # two gaps at the lowest rate
        processes = list(itertools.chain(*servers.values()))
        client = self.sides.client(demands[0].case)
        for batch in client.drive(configs, attempts, self.settings | {"open_loop": open_loop}, patience_s, processes):
            yield from (record for record in batch if "index" in record)

    def _wake(self, round: int, servers: Servers) -> dict[Page, int]:
        """Asks for each page once, since a fresh nginx's first handshake loads code and tables. Gives the times."""
        last = {self._page(demand): number for number, demand in enumerate(self.cases)}
        numbers, took_ns = list(last.values()), {}
        for record in self._drive([self.cases[number] for number in numbers], round, range(len(numbers)), servers):
            number = numbers[record["index"]]
            took_ns[self._page(self.cases[number])] = record.get("last_byte_ns", 0)
            self._made.append(_Slice(number, round, [record | {"warmup": True}]))
        return took_ns

    def _slice(self, made: _Slice, share: int, unloaded_ns: int | None, servers: Servers) -> None:
        """The client's warm-up, a pause for it to end, then `share` arrivals at even intervals."""
        demand = self.cases[made.number]
        gap_ns = 1e9 / demand.rate_per_s
        if unloaded_ns is None:  # a target's cap holds between slices too
            warmup_ns, first_ns = gap_ns, 2 * gap_ns
        else:
            warmup_ns, first_ns = 0, 5e6 + min(1.5 * unloaded_ns, 1e9)
        schedule = [(0, round(at)) for at in (warmup_ns, *(first_ns + index * gap_ns for index in range(share)))]
        warmup_s = self._full_handshake(made, servers) if demand.case.resumed and servers else None
        self._made.append(made)
        before = _cpu_seconds(servers)
        for record in self._drive([demand], made.round, schedule, servers, open_loop=True):
            made.records.append(record | {"warmup": record["index"] == 0})
        after = _cpu_seconds(servers)
        for name in after:
            used_s = after[name] - before[name]
            made.cpu_s[name] = used_s / (1 + share) if warmup_s is None else max(0, used_s - warmup_s[name]) / share
        first, last = made.records[0], made.records[-1]  # in order of ending, which leaves out the process's start
        made.cpu_s["client"] = (last["process_cpu_ns"] - first["process_cpu_ns"]) / 1e9 / share
        if servers and any("error" in record for record in made.records):
            _await_idle(servers)

    def _full_handshake(self, made: _Slice, servers: Servers) -> dict[str, float]:
        """The servers' CPU time for one. A slice that resumes opens with one, which is not to count."""
        before = _cpu_seconds(servers)
        records = [each | {"warmup": True} for each in self._drive([self.cases[made.number]], made.round, [0], servers)]
        self._made.append(_Slice(made.number, made.round, records))
        return {name: seconds - before[name] for name, seconds in _cpu_seconds(servers).items()}

    def settle(self, connections: pd.DataFrame, missed_packets: float) -> None:
        by_ports = defaultdict(list)
        for each in connections.to_dict("records"):
            by_ports[each["server_port"], each["client_port"]].append(each)
        made, self._made = self._made, []
        rows = []
        for one in made:
            demand = self.cases[one.number]
            port, schemes = self._page(demand).port, self.sides.setup.schemes(demand.case)
            records = sorted(one.records, key=lambda record: record["index"])
            found = [self._row(one, record, schemes, by_ports[port, record["port"]]) for record in records]
            measured = [(record, row) for record, row in zip(records, found, strict=True) if not record["warmup"]]
            load = _load(one, demand.rate_per_s, measured) if measured and one.cpu_s else {}
            common = self._chosen.get(one.number, {}) | {"missed_packets": missed_packets}
            rows += [row | common | ({} if row["warmup"] else load) for row in found]
        self.run.add(rows)

    def _verdict(self, demand: Demand, record: Record, schemes: str | None) -> Verdict:
        verdict = verdicts.judge(demand.case, record, schemes, warmup=record["warmup"], ours=not self.target)
        verdict = verdicts.judge_response(verdict, record)
        if verdict != verdicts.OK:
            return verdict
        if record.get("responses", 1) != demand.requests:
            return Verdict("failed", f"The server answered {record.get('responses', 1)} of {demand.requests} requests.")
        if demand.body_bytes is not None and record.get("body_bytes") != demand.body_bytes:
            return Verdict("failed", f"The body had {record.get('body_bytes')} bytes.")
        return verdict

    def _row(self, made: _Slice, record: Record, schemes: str | None, candidates: list[Record]) -> Row:
        demand = self.cases[made.number]
        verdict = self._verdict(demand, record, schemes)
        record["answered"] = verdict == verdicts.OK

        # Ports come round again. Client and capture share a clock, so the SYN is the first after the client's start.
        start_s = record["started_at_ns"] / 1e9
        seen = next((each for each in candidates if -0.001 < each["started_at_s"] - start_s < 1), {})
        if record["answered"] and not self.target:
            error = packets.missing(seen, demand.case.group.name, "request") or stamps.disagreement(record, seen)
            verdict = Verdict("failed", error) if error else verdict

        row = self.row(Attempt(made.number, made.round, record["warmup"]), *verdict)
        row |= {"late_ms": record["late_ns"] / 1e6} | {name: seen[name] for name in WIRE if name in seen}
        if verdict.status == "timeout":
            row |= verdicts.timed_out(record)
        elif verdict.status == "ok":
            row |= stamps.client_phases(record) if self.target else {name: seen[name] for name in TIMES}
            row |= {name: record.get(name) for name in (*SIZES, "server_certificate_bytes", "response_bytes")}
            row |= {"hello_retries": record["hello_retries"], "compression_sent": record.get("compression", "none")}
            row["client_total_ms"] = record["first_byte_ns"] / 1e6
            if self.target:
                self._chosen.setdefault(made.number, {}).update(target.chosen(demand.case, record))
        return row


def _cpu_seconds(servers: Servers) -> dict[str, float]:
    return {name: sum(process.cpu_seconds() for process in each) for name, each in servers.items()}


def _await_idle(servers: Servers) -> None:
    """An overloaded server goes on answering clients that have left, which would fall on the next slice."""
    used, deadline = -1.0, time.monotonic() + 60
    while (now := sum(_cpu_seconds(servers).values())) > used + 0.001 and time.monotonic() < deadline:
        used = now
        time.sleep(0.1)


def _load(made: _Slice, rate_per_s: float, measured: list[tuple[Record, Row]]) -> dict[str, float]:
    """The columns that describe a whole slice."""
    records = [record for record, _ in measured]
    answered = [record["started_ns"] + record["last_byte_ns"] for record in records if record["answered"]]
    alone = next((each["last_byte_ns"] for each in made.records if each["warmup"] and each["answered"]), math.inf)
    load = stamps.rates([record["started_ns"] for record in records], answered, rate_per_s, alone)
    length_s = len(answered) / load["reached_per_s"] if load["reached_per_s"] > 0 else len(records) / rate_per_s
    for name, seconds in made.cpu_s.items():
        load |= {f"{name}_cpu_ms": 1e3 * seconds, f"{name}_cpu_pct": 100 * seconds * len(records) / length_s}
    for way, column in (("sent", "client_wire_bytes"), ("received", "server_wire_bytes")):
        if sizes := [row[column] for _, row in measured if column in row]:
            load[f"{way}_mbit_per_s"] = 8e-6 * sum(sizes) / length_s
    return load


def round_bytes(bodies: Sequence[int | None], shares: dict[float, list[int]]) -> int:
    """What a round captures, with connections that carry these bodies at each rate's first share."""
    return sum((size or 0) + HANDSHAKE_BYTES for size in bodies) * sum(each[0] + 2 for each in shares.values())
