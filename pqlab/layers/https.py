"""HTTPS requests to nginx under open-loop load, split into five phases by a capture at the client."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
import urllib.parse
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from pqlab import hosts, pki, shaping
from pqlab import link as links
from pqlab.errors import InputError
from pqlab.hosts import Endpoint, Host, Process
from pqlab.layers import cases, nginx, packets, probe, slices
from pqlab.layers import target as targets
from pqlab.layers.cases import Case, Setup
from pqlab.layers.probe import Record
from pqlab.layers.run import Run, count, names, split
from pqlab.stats import arms, phases

TIMES = [*phases.PHASES, "total_ms", "last_byte_ms"]
SIZES = ["client_hello_bytes", "server_hello_bytes", "client_share_bytes", "server_share_bytes"]
WIRE = ["client_packets", "server_packets", "client_wire_bytes", "server_wire_bytes", "retransmissions"]
COLUMNS = [
    *("group", "signature", "link", "backend", "body_bytes", "rate_per_s", *TIMES, "client_total_ms", "late_ms"),
    *(*SIZES, *WIRE, *phases.LOAD, "client_cpu_ms", "server_cpu_ms", "missed_packets"),
]
DEFAULT_RATE_PER_S = 100
_MOST_RATE_PER_S = 50_000
_MOST_ATTEMPTS = 2_000_000
_MOST_BODY_BYTES = 2**28
_MOST_ROUND_BYTES = 2**31  # of capture, which is held in the endpoint until the round ends
_BATCH_BYTES = 2**28
_HANDSHAKE_BYTES = 8000  # roughly
_LEAST_A_SLICE = 5


@dataclass(frozen=True)
class _Page:
    """What one port answers."""

    case: Case
    backend: str
    body_bytes: int | None  # None: whatever a target sends
    port: int
    backend_port: int = 0


@dataclass
class _Slice:
    """A stretch of time in which one page has the server to itself."""

    page: _Page
    rate_per_s: float
    round: int
    records: list[Record]  # each with "warmup"
    cpu_s: dict[str, float] = field(default_factory=dict)  # for each connection, by program


@dataclass
class _Session:
    """The measuring of one link's pages, or a target's."""

    run: Run
    setup: Setup
    client: Endpoint
    server: Endpoint | None  # None: a target, which gives the client's columns only
    pages: list[_Page]
    columns: dict[str, Any]  # the same in every row
    settings: dict[str, Any]  # of the client's plan
    path: str = "/"
    keep: Path | None = None
    made: list[_Slice] = field(default_factory=list)  # waiting for the capture
    chosen: dict[_Page, dict[str, str]] = field(default_factory=dict)  # by a target

    def measure(self, shares: dict[float, list[int]]) -> None:
        rounds = deque(range(len(next(iter(shares.values())))))
        while rounds and self.pages:
            started, size = time.monotonic(), 0
            with self._recorded():
                while rounds and time.monotonic() - started < packets.BATCH_S and size < _BATCH_BYTES:
                    round = rounds.popleft()
                    self._round(round, {rate: each[round] for rate, each in shares.items()})
                    size += _round_bytes([page.body_bytes for page in self.pages], shares)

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
                secure = page.backend == "tls"
                behind = nginx.Site(page.backend_port, page.case if secure else None, files if secure else None, size)
                back.append(behind)
            front.append(nginx.Site(page.port, page.case, files, size, behind))
        with nginx.serving(self.server, back, "back") as backend, nginx.serving(self.server, front, "front") as server:
            yield {"server": server, "backend": backend}

    def _drive(
        self, pages: list[_Page], round: int, attempts: list[Any], servers: Mapping[str, list[Process]], **settings: Any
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
                error = slices.disagreement(record, seen) or ""
            status = "failed" if error else "ok"

        row = _described(case.columns()) | self.columns | {"backend": page.backend, "body_bytes": page.body_bytes}
        row |= {"rate_per_s": made.rate_per_s, "round": made.round, "warmup": record["warmup"]}
        row |= {"status": status, "error": error, "late_ms": record["late_ns"] / 1e6}
        row |= {name: seen[name] for name in WIRE if name in seen}
        if status == "ok":
            row |= {name: seen[name] for name in TIMES} if self.server else slices.client_phases(record)
            row |= {name: record.get(name) for name in (*SIZES, "response_bytes")}
            row["client_total_ms"] = record["first_byte_ns"] / 1e6
            if not self.server:
                self.chosen[page] = targets.chosen(case, record)
        return row


def _described(columns: Mapping[str, Any]) -> dict[str, Any]:
    kept = ("group", "signature", "implementation", "provider", "cipher", "round", "warmup", "status", "error")
    return {name: columns[name] for name in kept if name in columns}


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
    load = slices.rates([record["started_ns"] for record in records], answered, made.rate_per_s)
    length_s = len(answered) / load["reached_per_s"] if load["reached_per_s"] > 0 else len(records) / made.rate_per_s
    for name, seconds in made.cpu_s.items():
        load |= {f"{name}_cpu_ms": 1e3 * seconds, f"{name}_cpu_pct": 100 * seconds * len(records) / length_s}
    for way, column in (("sent", "client_wire_bytes"), ("received", "server_wire_bytes")):
        if sizes := [row[column] for _, row in measured if column in row]:
            load[f"{way}_mbit_per_s"] = 8e-6 * sum(sizes) / length_s
    return load


def _round_bytes(bodies: Sequence[int | None], shares: dict[float, list[int]]) -> int:
    return sum((size or 0) + _HANDSHAKE_BYTES for size in bodies) * sum(each[0] + 2 for each in shares.values())


def _listed(value: Any) -> list[Any]:
    return names(value) if isinstance(value, Iterable) else [value]


def _number(value: Any) -> Any:
    """papermill's -p passes a list of numbers as text."""
    with contextlib.suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def _path(path: Any) -> str:
    quoted = urllib.parse.quote(str(path).strip(), safe="/?&=%:@+,;!$'()*")
    if not quoted.startswith("/") or len(quoted) > 2000:
        raise InputError(f"path must begin with / and have at most 2,000 characters, not {str(path)[:80]!r}.")
    return quoted


def _warn_of_load(run: Run, samples: pd.DataFrame) -> None:
    """A sweep is meant to saturate. At one rate, falling behind turns the times into queueing times."""
    table = phases.load(samples)
    for row in table[table["limit"] != ""].head(5).to_dict("records"):
        limit = f"the {row['limit']} was saturated" if row["limit"] != "elsewhere" else "neither side was seen to be busy"
        run.warn(
            f"{arms.label({key: row[key] for key in table.attrs['by'][:-1]})} reached {row['reached_per_s']:.0f} of "
            f"{row['rate_per_s']:g} requests a second, and {limit}. Its times include queueing: lower rate_per_s."
        )
    late = samples.loc[~samples["warmup"].astype(bool), "late_ms"].quantile(0.99)
    if late > max(5, 1000 / samples["rate_per_s"].max()):
        run.warn(
            f"One arrival in a hundred was {late:.0f} ms late or more, so the load came in bursts. "
            "Close other programs, or lower rate_per_s."
        )


def https(
    groups: Any = None,
    signatures: Any = None,
    *,
    rate_per_s: Any = None,
    duration_s: float = 5,
    n: int | None = None,
    body_bytes: Any = None,
    backend: Any = None,
    link: Any = None,
    host: str | Host | None = None,
    run: str | None = None,
    seed: int | None = None,
    rounds: int = 20,
    pairs: Any = None,
    cipher: Any = cases.CIPHERS[0],
    implementation: Any = None,
    timeout_s: float = 10,
    keep: str | Path | None = None,
    target: str | None = None,
    path: str = "/",
    certificates: Mapping[str, Any] | None = None,
    server_name: str | None = None,
    max_attempts: int = targets.MAX_ATTEMPTS,
    max_rate_per_s: float = targets.MAX_RATE_PER_S,
) -> pd.DataFrame:
    """Opens `rate_per_s` connections a second (100 unless given) for each combination, and makes one GET on each.

    Each combination has the server to itself for `duration_s` in all, or for `n` requests if that is given. Returns one
    row a request. `backend` is "direct", "plain" or "tls". It, `body_bytes`, `rate_per_s` (a sweep), `link`, `cipher`
    and `implementation` take one value or a list. `keep` names a folder for the captures and key logs. `target` is
    "host:port" of a server that you run; the arguments after it apply to a target only. See docs/https.md.
    """
    aim = None if target is None else targets.parse(target)
    every_link = links.resolve_all(link)
    if aim and (every_link != [links.Link()] or any(each is not None for each in (body_bytes, backend, keep))):
        raise InputError("A target is its own server, and is not captured. Leave out body_bytes, backend, link and keep.")
    if not aim and (path != "/" or certificates is not None or server_name is not None):
        raise InputError("path, certificates and server_name apply to a target. Give target=, or leave them out.")
    cap = targets.positive(max_rate_per_s, "max_rate_per_s", 1e6) if aim else _MOST_RATE_PER_S
    asked = _listed(min(DEFAULT_RATE_PER_S, cap) if rate_per_s is None else rate_per_s)
    rates = sorted({targets.positive(_number(each), "rate_per_s", _MOST_RATE_PER_S) for each in asked})
    if rates[-1] > cap:
        raise InputError(
            f"That would open {rates[-1]:g} connections a second to the target, and the cap is {cap:g}. "
            "Ask for fewer or, if the server is yours and can take it, raise max_rate_per_s."
        )
    duration_s = targets.positive(duration_s, "duration_s", 86_400)
    counts = {rate: max(1, round(rate * duration_s)) if n is None else count(n, "n") for rate in rates}
    rounds = max(1, min(count(rounds, "rounds", limit=10_000), min(counts.values()) // _LEAST_A_SLICE))
    shares = {rate: split(each, rounds) for rate, each in counts.items()}
    sizes = [count(_number(each), "body_bytes", _MOST_BODY_BYTES, least=0) for each in _listed(body_bytes or 0)]
    ways = [cases.choice(each or "direct", "backend", ("direct", "plain", "tls")) for each in _listed(backend)]
    variants: list[tuple[str, int | None]] = [("", None)] if aim else [*dict.fromkeys(itertools.product(ways, sizes))]
    settings: dict[str, Any] = {"timeout_ms": round(1000 * targets.positive(timeout_s, "timeout_s", 3600))}
    path = _path(path)

    host = hosts.get(host)
    options = {"cipher": cipher, "implementation": implementation}
    matrix = cases.matrix(groups, signatures, host, pairs=pairs, any_signature=bool(aim), **options)
    total = len(matrix) * len(variants) * len(every_link) * sum(counts.values())
    count(total, "The number of requests, over all combinations,", _MOST_ATTEMPTS)
    if aim:
        targets.check_count(total + len(matrix) * len(rates) * rounds, count(max_attempts, "max_attempts"))
        name = targets.host_name(server_name, "server_name") if server_name else aim.host
        own = pki.read({} if certificates is None else certificates, [])
        if set(own) - {"ca"}:
            raise InputError("certificates takes only ca, the authority that issued the target's certificate.")
    else:
        if (size := len(matrix) * _round_bytes([size for _, size in variants], shares)) > _MOST_ROUND_BYTES:
            raise InputError(f"One round would capture {size / 2**30:.1f} GiB, and the limit is 2. Raise rounds.")
        packets.require(host, "HTTPS")
        shaping.require(host, every_link)
    folder = packets.keeping(keep)

    columns: dict[str, Any] = {"server": "target" if aim else "nginx", "timeout_ms": float(settings["timeout_ms"])}
    parameters = {"rate_per_s": rates, "requests": list(counts.values()), "rounds": rounds, **columns}
    parameters |= {"backend": ways, "body_bytes": sizes, "cases": [_described(case.columns()) for case in matrix]}
    parameters |= {"links": [each.to_dict() for each in every_link]}

    def left_out(setup: Setup, fixed: dict[str, Any]) -> list[dict[str, Any]]:
        return [
            _described(row) | fixed | {"backend": way, "body_bytes": size, "rate_per_s": rate}
            for row, (way, size), rate in itertools.product(setup.unsupported, variants, rates)
        ]

    with Run("https", host, parameters, label=run, seed=seed, total=total) as measuring:
        if aim:
            with host.single(network=True) as box:
                measuring.describe(client=box)
                setup, fixed = Setup(matrix, box, box, own=own, server_name=name), columns | {"link": targets.LINK}
                measuring.add(left_out(setup, fixed))
                pages = [_Page(case, "", None, aim.port) for case in setup.cases]
                pace = settings | {"address": aim.host}
                _Session(measuring, setup, box, None, pages, fixed, pace, path).measure(shares)
        for each in [] if aim else every_link:
            with (
                host.pair(ports=2 * len(matrix) * len(variants)) as (client, server),
                shaping.join(measuring, client, server, each),
            ):
                measuring.describe(client=client, server=server)
                setup, fixed = Setup(matrix, client, server), columns | {"link": each.name, **each.columns()}
                measuring.add(left_out(setup, fixed))
                ports = iter(server.ports)
                pages = [_Page(case, *rest, next(ports), next(ports)) for case in setup.cases for rest in variants]
                pace = settings | {"address": server.address, "keylog": packets.KEYLOG}
                _Session(measuring, setup, client, server, pages, fixed, pace, keep=folder).measure(shares)
        packets.report(measuring)
    if len(rates) == 1:
        _warn_of_load(measuring, measuring._collect(COLUMNS))
    return measuring.samples("total_ms", columns=COLUMNS)
