"""Puts open-loop load on nginx or a target, one slice of time after another, and turns each slice into rows."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from pqlab.analysis import phases
from pqlab.hosts import Endpoint, Process
from pqlab.layers.https import stamps
from pqlab.measure import packets
from pqlab.measure.cases import Case, Setup, described
from pqlab.measure.run import Run
from pqlab.peers import nginx, probe
from pqlab.peers import target as targets
from pqlab.peers.probe import Record

TIMES = [*phases.PHASES, "total_ms", "last_byte_ms"]
SIZES = ["client_hello_bytes", "server_hello_bytes", "client_share_bytes", "server_share_bytes"]
WIRE = [f"{side}_{name}" for name in ("packets", "wire_bytes", "retransmissions") for side in ("client", "server")]
_BATCH_BYTES = 2**28
_HANDSHAKE_BYTES = 8000  # roughly


@dataclass(frozen=True)
class Page:
    """What one port answers."""

    case: Case
    backend: str
    body_bytes: int | None  # None: whatever a target sends
    port: int
    backend_port: int = 0


@dataclass
class _Slice:
    """A stretch of time in which one page has the server to itself."""

    page: Page
    rate_per_s: float
    round: int
    records: list[Record]  # each with "warmup"
    cpu_s: dict[str, float] = field(default_factory=dict)  # for each connection, by program


@dataclass
class Session:
    """The measuring of one link's pages, or a target's."""

    run: Run
    setup: Setup
    client: Endpoint
    server: Endpoint | None  # None: a target, which gives the client's columns only
    pages: list[Page]
    columns: dict[str, Any]  # the same in every row
    settings: dict[str, Any]  # of the client's plan
    path: str = "/"
    keep: Path | None = None
    made: list[_Slice] = field(default_factory=list)  # waiting for the capture
    chosen: dict[Page, dict[str, str]] = field(default_factory=dict)  # by a target

    def measure(self, shares: dict[float, list[int]]) -> None:
        rounds = deque(range(len(next(iter(shares.values())))))
        while rounds and self.pages:
            started, size = time.monotonic(), 0
            with self._recorded():
                while rounds and time.monotonic() - started < packets.BATCH_S and size < _BATCH_BYTES:
                    round = rounds.popleft()
                    self._round(round, {rate: each[round] for rate, each in shares.items()})
                    size += round_bytes([page.body_bytes for page in self.pages], shares)

    @contextlib.contextmanager
    def _recorded(self) -> Iterator[None]:
        if self.server:
            with packets.recorded(self.run, self.client, self.keep, self._settle, keys=True):
                yield
            return
        try:
            yield
        finally:
            self._settle(pd.DataFrame(), math.nan)

    @contextlib.contextmanager
    def _serving(self, round: int) -> Iterator[dict[str, list[Process]]]:
        if not self.server:
            yield {}
            return
        front, back = [], []
        for page in self.pages:
            files, size, behind = self.setup.credentials(page.case, round), page.body_bytes or 0, None
            if page.backend != "direct":
                # The backend sends a ticket, as servers do, though the proxy never resumes. Without one, Nagle's
                # algorithm holds the proxy's GET until a delayed ACK of its Finished, 40 ms later.
                secure = replace(page.case, resumed=True) if page.backend == "tls" else None
                behind = nginx.Site(page.backend_port, secure, files, size)
                back.append(behind)
            front.append(nginx.Site(page.port, page.case, files, size, behind))
        with nginx.serving(self.server, back, "back") as backend, nginx.serving(self.server, front, "front") as server:
            yield {"server": server, "backend": backend}

    def _drive(
        self, pages: list[Page], round: int, attempts: list[Any], servers: Mapping[str, list[Process]], **settings: Any
    ) -> Iterator[Record]:
        configs = [
            probe.client_config(
                page.case,
                self.setup.credentials(page.case, round),
                self.setup.schemes(page.case),
                page.port,
                path=self.path,
            )
            for page in pages
        ]
        plan = probe.plan(configs, attempts, polite=True, **self.settings, **settings)
        patience_s = 2100 + 2 * self.settings["timeout_ms"] / 1e3  # two gaps at the lowest rate
        for batch in probe.drive(self.client, plan, patience_s, list(itertools.chain(*servers.values()))):
            yield from (record for record in batch if "index" in record)

    def _round(self, round: int, shares: dict[float, int]) -> None:
        with self._serving(round) as servers:
            # A fresh nginx's first handshake loads code and tables: keep that out of every slice's CPU time.
            took_ns = {}
            for record in self._drive(self.pages, round, [*range(len(self.pages))], servers) if servers else ():
                page = self.pages[record["index"]]
                took_ns[page] = record.get("last_byte_ns", 0)
                self.made.append(_Slice(page, min(shares), round, [record | {"warmup": True}]))
            turns = list(itertools.product(self.pages, shares))
            for index in self.run.rng.permutation(len(turns)):
                page, rate = turns[index]
                self.run.add([])  # rows wait for the capture, but a cancel should not
                self._slice(_Slice(page, rate, round, []), shares[rate], took_ns.get(page), servers)

    def _slice(self, made: _Slice, share: int, took_ns: int | None, servers: Mapping[str, list[Process]]) -> None:
        """The client's warm-up, a pause for it to end, then `share` arrivals at even intervals."""
        gap_ns = 1e9 / made.rate_per_s
        if took_ns is None:  # a target's cap holds between slices too
            warmup_ns, first_ns = gap_ns, 2 * gap_ns
        else:
            warmup_ns, first_ns = 0, 5e6 + min(1.5 * took_ns, 1e9)
        schedule = [(0, round(at)) for at in (warmup_ns, *(first_ns + index * gap_ns for index in range(share)))]
        self.made.append(made)
        before = _cpu_seconds(servers)
        for record in self._drive([made.page], made.round, schedule, servers, open_loop=True):
            made.records.append(record | {"warmup": record["index"] == 0})
        after = _cpu_seconds(servers)
        made.cpu_s = {name: (after[name] - before[name]) / (1 + share) for name in after}
        first, last = made.records[0], made.records[-1]  # in order of ending, which leaves out the process's start
        made.cpu_s["client"] = (last["process_cpu_ns"] - first["process_cpu_ns"]) / 1e9 / share
        if servers and any("error" in record for record in made.records):
            _await_idle(servers)

    def _settle(self, connections: pd.DataFrame, missed: float) -> None:
        by_ports = defaultdict(list)
        for each in connections.to_dict("records"):
            by_ports[each["server_port"], each["client_port"]].append(each)
        made, self.made = self.made, []
        rows = []
        for one in made:
            records = sorted(one.records, key=lambda record: record["index"])
            found = [self._row(one, record, by_ports[one.page.port, record["port"]]) for record in records]
            measured = [(record, row) for record, row in zip(records, found, strict=True) if not record["warmup"]]
            load = _load(one, measured) if measured and one.cpu_s else {}
            common = self.chosen.get(one.page, {}) | {"missed_packets": missed}
            rows += [row | common | ({} if row["warmup"] else load) for row in found]
        self.run.add(rows)

    def _row(self, made: _Slice, record: Record, candidates: list[Record]) -> dict[str, Any]:
        page, case = made.page, made.page.case
        verdict = probe.judge(case, record, self.setup.schemes(case), warmup=False, ours=bool(self.server))
        status, error = probe.judge_response(verdict, record)
        if status == "ok" and page.body_bytes not in (None, record.get("body_bytes")):
            status, error = "failed", f"The body had {record.get('body_bytes')} bytes."
        record["answered"] = status == "ok"

        # Ports come round again. Client and capture share a clock, so the SYN is the first after the client's start.
        start_s = record["started_at_ns"] / 1e9
        seen = next((each for each in candidates if -0.001 < each["started_at_s"] - start_s < 1), {})
        if status == "ok" and self.server:
            if seen.get("status") != "ok":
                error = f"The request worked, but the capture lacks it: {seen.get('error', 'no packets')}."
            elif seen["group"] != case.group.name:
                error = f"The group on the wire was {seen['group']}."
            else:
                error = stamps.disagreement(record, seen) or ""
            status = "failed" if error else "ok"

        row = described(case.columns(), "cipher") | self.columns
        row |= {"backend": page.backend, "body_bytes": page.body_bytes}
        row |= {"rate_per_s": made.rate_per_s, "round": made.round, "warmup": record["warmup"]}
        row |= {"status": status, "error": error, "late_ms": record["late_ns"] / 1e6}
        row |= {name: seen[name] for name in WIRE if name in seen}
        if status == "ok":
            row |= {name: seen[name] for name in TIMES} if self.server else stamps.client_phases(record)
            row |= {name: record.get(name) for name in (*SIZES, "response_bytes")}
            row["client_total_ms"] = record["first_byte_ns"] / 1e6
            if not self.server:
                self.chosen[page] = targets.chosen(case, record)
        return row


def _cpu_seconds(servers: Mapping[str, list[Process]]) -> dict[str, float]:
    return {name: sum(process.cpu_seconds() for process in each) for name, each in servers.items()}


def _await_idle(servers: Mapping[str, list[Process]]) -> None:
    """An overloaded server goes on answering clients that have left, which would fall on the next slice."""
    used, deadline = -1.0, time.monotonic() + 60
    while (now := sum(_cpu_seconds(servers).values())) > used + 0.001 and time.monotonic() < deadline:
        used = now
        time.sleep(0.1)


def _load(made: _Slice, measured: list[tuple[Record, dict[str, Any]]]) -> dict[str, float]:
    """The columns that describe a whole slice."""
    records = [record for record, _ in measured]
    answered = [record["started_ns"] + record["last_byte_ns"] for record in records if record["answered"]]
    alone = next((each["last_byte_ns"] for each in made.records if each["warmup"] and each["answered"]), math.inf)
    load = stamps.rates([record["started_ns"] for record in records], answered, made.rate_per_s, alone)
    length_s = len(answered) / load["reached_per_s"] if load["reached_per_s"] > 0 else len(records) / made.rate_per_s
    for name, seconds in made.cpu_s.items():
        load |= {f"{name}_cpu_ms": 1e3 * seconds, f"{name}_cpu_pct": 100 * seconds * len(records) / length_s}
    for way, column in (("sent", "client_wire_bytes"), ("received", "server_wire_bytes")):
        if sizes := [row[column] for _, row in measured if column in row]:
            load[f"{way}_mbit_per_s"] = 8e-6 * sum(sizes) / length_s
    return load


def round_bytes(bodies: Sequence[int | None], shares: dict[float, list[int]]) -> int:
    return sum((size or 0) + _HANDSHAKE_BYTES for size in bodies) * sum(each[0] + 2 for each in shares.values())
