"""Key generation, encapsulation, signing and the rest, timed one call at a time."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from numbers import Real
from typing import TYPE_CHECKING, Any

import pandas as pd

from pqlab import hosts
from pqlab.algorithms import Algorithm, key, resolve
from pqlab.common.arguments import count, names
from pqlab.errors import InputError
from pqlab.layers.primitives import implementations, massif
from pqlab.layers.primitives.implementations import IMPLEMENTATIONS, OPERATIONS, TIMER, Scheme
from pqlab.measure.plan import split
from pqlab.measure.run import Run

if TYPE_CHECKING:
    from pqlab.hosts import Endpoint, Host

Row = dict[str, Any]

_WHOLE = [
    *["level", "cycles", "public_key_bytes", "secret_key_bytes", "ciphertext_bytes", "shared_secret_bytes"],
    *["signature_bytes", "max_signature_bytes", "message_bytes", "peak_heap_bytes", "peak_stack_bytes"],
]
_TEXT = ["algorithm", "implementation", "provider", "operation", "role", "family", "kind", "construction"]
_TEXT += ["cycle_counter", "memory_status", "memory_error"]
_STALL_S = 300  # one call of anything in liboqs takes far less, even under emulation


def primitives(
    algorithms: str | Sequence[str],
    *,
    n: int = 200,
    host: "Host | str | None" = None,
    implementation: str | Sequence[str] | None = None,
    budget_s: float = 5,
    memory: bool = False,
    memory_budget_s: float = 60,
    message_bytes: int = 130,
    dhkem: bool = True,
    rounds: int = 20,
    run: str | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Time `n` calls of each operation of each algorithm; one row a call.

    algorithms      names, or "core" or "all" for everything that the host's libraries offer
    implementation  "openssl", "liboqs", "oqs-provider" or a list. None takes the first that has a named algorithm,
                    and all of them for "core" and "all"
    budget_s        time for the calls of one algorithm in one implementation; a slow one gets fewer than `n`
    memory          also find each operation's peak heap and stack, in two valgrind runs of up to `memory_budget_s`
    message_bytes   length of what is signed; the default is that of a TLS 1.3 handshake
    dhkem           run curves as RFC 9180's KEM, like `openssl speed`; False runs plain ECDH, like TLS
    """
    wanted = names(algorithms)
    n, rounds = count(n, "n", limit=1_000_000), count(rounds, "rounds", limit=10_000)
    message_bytes = count(message_bytes, "message_bytes", limit=1 << 20)
    budget_s, memory_budget_s = _seconds(budget_s, "budget_s"), _seconds(memory_budget_s, "memory_budget_s")
    for name, value in {"memory": memory, "dhkem": dhkem}.items():
        if value not in (True, False):
            raise InputError(f"{name} must be True or False, not {value!r}.")
    chosen = _implementations(implementation)
    sets = {str(name).strip().casefold() for name in wanted} & {"core", "all"}
    wanted = [name for name in wanted if str(name).strip().casefold() not in sets]
    host, listed = _check_names(wanted, host)
    full = (not chosen or "liboqs" in chosen) and ("all" in sets or any(each.needs_full for each in listed))

    parameters = {
        "algorithms": [*sorted(sets), *wanted], "n": n, "implementation": chosen or None, "budget_s": budget_s,
        "memory": bool(memory), "memory_budget_s": memory_budget_s, "message_bytes": message_bytes,
        "dhkem": bool(dhkem), "rounds": rounds,
    }  # fmt: skip
    total = 0 if sets else 3 * n * len(wanted) * max(len(chosen), 1)
    with Run("primitives", host, parameters, label=run, seed=seed, total=total) as this, host.single(full=full) as box:
        this.describe(box=box)
        found, missing = _select(implementations.discover(box, dhkem), wanted, sets, chosen)
        this.total = 3 * n * len(found) + len(missing)
        this.add(missing)
        cases = [_Case(box, scheme, message_bytes) for scheme in found]
        for case in cases:
            if memory:
                case.profile(memory_budget_s)
            this.add(case.pilot())
        for number, due in enumerate(accumulate(split(n, rounds))):
            for place in this.rng.permutation(len(cases)):
                this.add(cases[place].round(number, due, budget_s * due / n))
        _report(this, cases, n, budget_s)
    samples = this.samples("time_us", columns=[*_TEXT[:4], "time_us", "cpu_us", *_TEXT[4:], *_WHOLE, "timeout_ms"])
    samples[_TEXT] = samples[_TEXT].astype(object).fillna("").astype(str)
    return samples.astype(dict.fromkeys(["time_us", "cpu_us", "timeout_ms", *_WHOLE], float))


def _seconds(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 86_400:
        raise InputError(f"{name} must be a number of seconds above 0 and up to 86400, not {value!r}.")
    return float(value)


def _implementations(value: str | Sequence[str] | None) -> list[str]:
    spellings = {key(name): name for name in IMPLEMENTATIONS}
    given = [] if value is None else names(value)
    for name in given:
        if key(str(name)) not in spellings:
            raise InputError(f"Unknown implementation {name!r}. Choose from {', '.join(IMPLEMENTATIONS)}.")
    return list(dict.fromkeys(spellings[key(name)] for name in given))


def _check_names(wanted: list[str], host: "Host | str | None") -> tuple["Host", list[Algorithm]]:
    """The host, and the catalogue's entries. Other names wait only for a host that may bring its own."""
    host, listed = hosts.get(host), []
    for name in wanted:
        try:
            listed.append(resolve(name))
        except InputError:
            if not host.extended:
                raise
    return host, listed


def _select(
    offered: list[Scheme], wanted: list[str], sets: set[str], chosen: list[str]
) -> tuple[list[Scheme], list[Row]]:
    """The schemes to run, and an unsupported row for each operation of those that the host lacks."""
    found = [
        scheme
        for scheme in offered
        if ("all" in sets or ("core" in sets and not (scheme.algorithm.needs_full and not scheme.provider)))
        and (not chosen or scheme.implementation in chosen)
    ]
    missing: list[Row] = []
    for algorithm in dict.fromkeys(implementations.find(name, offered) for name in wanted):
        able = [scheme for scheme in offered if scheme.algorithm.name == algorithm.name]
        for implementation in chosen or [""]:
            if match := [scheme for scheme in able if implementation in ("", scheme.implementation)]:
                found.append(match[0])
            else:
                reason = implementations.why_missing(algorithm, implementation, offered)
                missing += _without_times(_identity(algorithm, implementation), 0, "unsupported", reason)
    if not found and not missing:
        raise InputError(f"This host has nothing from {' or '.join(chosen)}. Point PQLAB_OQSPROVIDER at its module.")
    return list(dict.fromkeys(found)), missing


def _identity(algorithm: Algorithm, implementation: str) -> Row:
    described = {name: getattr(algorithm, name) for name in ("role", "family", "kind", "level")}
    return {"algorithm": algorithm.name, "implementation": implementation, **described}


def _without_times(identity: Row, number: int, status: str, error: str) -> list[Row]:
    outcome = {"round": number, "warmup": False, "status": status, "error": error, "time_us": math.nan}
    return [identity | outcome | {"operation": operation} for operation in OPERATIONS[identity["role"]]]


def _warmups(cost_s: float) -> int:
    """A cold start is lost in a long call, and a warm-up would double its price."""
    return 5 if cost_s < 0.001 else 2 if cost_s < 0.01 else 1 if cost_s < 0.1 else 0


@dataclass
class _Case:
    """One scheme's way through the rounds. A pair is an encapsulation and its decapsulation, or a signature's two."""

    box: "Endpoint"
    scheme: Scheme
    message_bytes: int
    keygens: int = 0
    pairs: int = 0
    spent_s: list[float] = field(default_factory=lambda: [0.0, 0.0])  # on keygens, on pairs
    cost_s: list[float] = field(default_factory=lambda: [0.0, 0.0])  # of one keygen, of one pair
    broken: bool = False
    memory: list[Row] = field(default_factory=lambda: [{}, {}, {}])

    @property
    def title(self) -> str:
        return f"{self.scheme.algorithm.name} ({self.scheme.implementation})"

    def profile(self, limit_s: float) -> None:
        self.memory = [{"memory_status": "ok"} for _ in range(3)]
        try:
            for kind in ("heap", "stack"):
                peaks = massif.peaks(self.box, TIMER, kind, self.scheme.arguments(self.message_bytes), limit_s)
                for row, peak in zip(self.memory, peaks, strict=True):
                    row[f"peak_{kind}_bytes"] = peak
        except massif.Unprofiled as reason:
            for row in self.memory:
                row.update(memory_status="unsupported", memory_error=str(reason))

    def pilot(self) -> list[Row]:
        """One call of each operation, as a warm-up, to learn what they cost."""
        return self._time(0, 1, 0, 1, 0, piloting=True)

    def round(self, number: int, due: int, allowed_s: float) -> list[Row]:
        """Bring the counts up to `due`, as far as that keeps the time spent within `allowed_s`."""
        if self.broken:
            return []
        owed = [due - self.keygens, due - self.pairs]
        needs = [spent + calls * cost for spent, calls, cost in zip(self.spent_s, owed, self.cost_s, strict=True)]
        # Keys have a third of the time and pairs the rest; either may have what the other leaves.
        shares = [max(allowed_s / 3, allowed_s - needs[1]), max(allowed_s * 2 / 3, allowed_s - needs[0])]
        keygens, pairs = (
            min(calls, math.ceil((share - spent) / cost)) if share > spent else 0
            for calls, share, spent, cost in zip(owed, shares, self.spent_s, self.cost_s, strict=True)
        )
        # A round needs a key of its own and a pair to check it, so it waits until it can pay for both.
        if not keygens or not pairs:
            return []
        self.keygens += keygens
        self.pairs += pairs
        return self._time(number, keygens, _warmups(self.cost_s[0]), pairs, _warmups(self.cost_s[1]))

    def _time(
        self, number: int, keygens: int, keygen_warmups: int, pairs: int, pair_warmups: int, piloting: bool = False
    ) -> list[Row]:
        scheme, counts = self.scheme, [keygens, keygen_warmups, pairs, pair_warmups]
        limit_s = _STALL_S + 10 * (keygens * self.cost_s[0] + pairs * self.cost_s[1])
        command = ["timeout", f"{limit_s:f}", TIMER, "time", *scheme.arguments(self.message_bytes), *map(str, counts)]
        done = self.box.run(command, timeout=limit_s + 30, check=False)
        identity = _identity(scheme.algorithm, scheme.implementation)
        identity |= {"provider": scheme.provider, "construction": scheme.construction}
        if done.returncode:
            self.broken = True
            reason = done.stderr.strip() or f"The timer died with status {done.returncode}."
            reason = f"The timer gave no result within {limit_s:.0f} s." if done.returncode == 124 else reason
            return _without_times(identity, number, "failed", reason)

        *calls, sizes = map(json.loads, done.stdout.splitlines())
        for side, timed in enumerate([self.keygens, self.pairs]):
            spent = sum(call[3] for call in calls if bool(call[0]) == side and not call[1]) / 1e9
            if piloting:
                self.cost_s[side] = max(spent, 1e-9)
            else:
                self.spent_s[side] += spent
                self.cost_s[side] = max(self.spent_s[side] / timed, 1e-9)
        return self._rows(identity | {"round": number}, calls, sizes, piloting)

    def _rows(self, identity: Row, calls: list[list[int]], sizes: Row, piloting: bool) -> list[Row]:
        kem = identity["role"] == "group"
        typical_bytes = statistics.median_low(call[5] for call in calls if call[0])  # for the keygen rows
        identity |= {
            "cycle_counter": sizes["counter"],
            "public_key_bytes": sizes["public"] or None,
            "secret_key_bytes": sizes["secret"] or None,
        }
        if kem:
            identity["shared_secret_bytes"] = sizes["shared"]
        else:
            identity |= {"max_signature_bytes": sizes["wire"], "message_bytes": self.message_bytes}
        failure = "The two sides did not get the same secret." if kem else "The signature did not verify."
        return [
            identity
            | self.memory[operation]
            | {
                "operation": OPERATIONS[identity["role"]][operation],
                "warmup": piloting or bool(warmup),
                "status": "ok" if ok else "failed",
                "error": "" if ok else failure if operation else "Key generation failed.",
                "time_us": ns / 1000 if ok else math.nan,
                "cpu_us": cpu_ns / 1000 if ok else math.nan,
                "cycles": cycles if ok and cycles else None,
                "ciphertext_bytes" if kem else "signature_bytes": sent or typical_bytes,
            }
            for operation, warmup, ok, ns, cycles, sent, cpu_ns in calls
        ]


def _report(run: Run, cases: list[_Case], n: int, budget_s: float) -> None:
    if cut := [case for case in cases if min(case.keygens, case.pairs) < n and not case.broken]:
        run.notes["cut_by_budget"] = {case.title: {"keygen": case.keygens, "others": case.pairs} for case in cut}
        shown = "; ".join(f"{case.title} to {case.keygens} keys and {case.pairs} other calls" for case in cut[:6])
        more = f" and {len(cut) - 6} more" if len(cut) > 6 else ""
        run.warn(f"The budget of {budget_s:g} s cut n={n} for {shown}{more}. Raise budget_s for more calls.")
    if unprofiled := [case.title for case in cases if case.memory[0].get("memory_status") == "unsupported"]:
        run.warn(f"Memory could not be profiled for {', '.join(unprofiled)}. The memory_error column says why.")
