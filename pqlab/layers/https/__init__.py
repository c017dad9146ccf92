"""HTTPS requests to nginx under open-loop load, split into five phases by a capture at the client."""

from __future__ import annotations

import contextlib
import itertools
import urllib.parse
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pqlab import hosts
from pqlab import link as links
from pqlab.analysis import phases
from pqlab.common.arguments import choice, count, names, positive
from pqlab.errors import InputError
from pqlab.hosts import Host
from pqlab.layers.https.traffic import SIZES, TIMES, WIRE, Page, Session, round_bytes
from pqlab.measure import cases, packets, pki
from pqlab.measure.cases import Setup, described
from pqlab.measure.network import shaping
from pqlab.measure.run import Run, split
from pqlab.peers import target as targets
from pqlab.stats import arms

COLUMNS = [
    *("group", "signature", "link", "backend", "body_bytes", "rate_per_s", *TIMES, "client_total_ms", "late_ms"),
    *(*SIZES, *WIRE, *phases.LOAD, "client_cpu_ms", "server_cpu_ms", "missed_packets"),
]
DEFAULT_RATE_PER_S = 100
_MOST_RATE_PER_S = 50_000
_MOST_ATTEMPTS = 2_000_000
_MOST_BODY_BYTES = 2**28
_MOST_ROUND_BYTES = 2**31  # of capture, which is held in the endpoint until the round ends
_LEAST_A_SLICE = 5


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
    keys = phases.naming(table, table.attrs["by"][:-1])
    for row in table[table["limit"] != ""].head(5).to_dict("records"):
        if row["limit"] != "elsewhere":
            why = f"The {row['limit']} was saturated, so the times include queueing: lower rate_per_s."
        elif row["ok_pct"] < 100 * phases.KEPT_UP:
            why = f"Only {row['ok_pct']:.0f}% of them completed: see the error column."
        else:
            why = "Neither side was busy, so look to the link or to other programs, or give each round more time."
        name = arms.label({key: row[key] for key in keys})
        run.warn(f"{name} reached {row['reached_per_s']:.1f} of {row['rate_per_s']:g} requests a second. {why}")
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
        raise InputError(
            "A target is its own server, and is not captured. Leave out body_bytes, backend, link and keep."
        )
    if not aim and (path != "/" or certificates is not None or server_name is not None):
        raise InputError("path, certificates and server_name apply to a target. Give target=, or leave them out.")
    cap = positive(max_rate_per_s, "max_rate_per_s", 1e6) if aim else _MOST_RATE_PER_S
    asked = _listed(min(DEFAULT_RATE_PER_S, cap) if rate_per_s is None else rate_per_s)
    rates = sorted({positive(_number(each), "rate_per_s", _MOST_RATE_PER_S) for each in asked})
    if rates[-1] > cap:
        raise InputError(
            f"That would open {rates[-1]:g} connections a second to the target, and the cap is {cap:g}. "
            "Ask for fewer or, if the server is yours and can take it, raise max_rate_per_s."
        )
    duration_s = positive(duration_s, "duration_s", 86_400)
    counts = {rate: max(1, round(rate * duration_s)) if n is None else count(n, "n") for rate in rates}
    rounds = max(1, min(count(rounds, "rounds", limit=10_000), min(counts.values()) // _LEAST_A_SLICE))
    shares = {rate: split(each, rounds) for rate, each in counts.items()}
    sizes = [count(_number(each), "body_bytes", _MOST_BODY_BYTES, least=0) for each in _listed(body_bytes or 0)]
    ways = [choice(each or "direct", "backend", ("direct", "plain", "tls")) for each in _listed(backend)]
    variants: list[tuple[str, int | None]] = [("", None)] if aim else [*dict.fromkeys(itertools.product(ways, sizes))]
    settings: dict[str, Any] = {"timeout_ms": round(1000 * positive(timeout_s, "timeout_s", 3600))}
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
        if (size := len(matrix) * round_bytes([size for _, size in variants], shares)) > _MOST_ROUND_BYTES:
            raise InputError(f"One round would capture {size / 2**30:.1f} GiB, and the limit is 2. Raise rounds.")
        packets.require(host, "HTTPS")
        shaping.require(host, every_link)
    folder = packets.keeping(keep)

    columns: dict[str, Any] = {"server": "target" if aim else "nginx", "timeout_ms": float(settings["timeout_ms"])}
    parameters = {"rate_per_s": rates, "requests": list(counts.values()), "rounds": rounds, **columns}
    parameters |= {"backend": ways, "body_bytes": sizes}
    parameters |= {"cases": [described(case.columns(), "cipher") for case in matrix]}
    parameters |= {"links": [each.to_dict() for each in every_link]}

    def left_out(setup: Setup, fixed: dict[str, Any]) -> list[dict[str, Any]]:
        return [
            described(row, "cipher") | fixed | {"backend": way, "body_bytes": size, "rate_per_s": rate}
            for row, (way, size), rate in itertools.product(setup.unsupported, variants, rates)
        ]

    with Run("https", host, parameters, label=run, seed=seed, total=total) as measuring:
        if aim:
            with host.single(network=True) as box:
                measuring.describe(client=box)
                setup, fixed = Setup(matrix, box, box, own=own, server_name=name), columns | {"link": targets.LINK}
                measuring.add(left_out(setup, fixed))
                pages = [Page(case, "", None, aim.port) for case in setup.cases]
                pace = settings | {"address": aim.host}
                Session(measuring, setup, box, None, pages, fixed, pace, path).measure(shares)
        for each in [] if aim else every_link:
            with (
                host.pair(ports=2 * len(matrix) * len(variants)) as (client, server),
                shaping.join(measuring, client, server, each),
            ):
                measuring.describe(client=client, server=server)
                setup, fixed = Setup(matrix, client, server), columns | {"link": each.name, **each.columns()}
                measuring.add(left_out(setup, fixed))
                ports = iter(server.ports)
                pages = [Page(case, *rest, next(ports), next(ports)) for case in setup.cases for rest in variants]
                pace = settings | {"address": server.address, "keylog": packets.KEYLOG}
                Session(measuring, setup, client, server, pages, fixed, pace, keep=folder).measure(shares)
        packets.report(measuring)
    if len(rates) == 1:
        _warn_of_load(measuring, measuring.rows(COLUMNS))
    return measuring.samples("total_ms", columns=COLUMNS)
