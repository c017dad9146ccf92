"""The model's error on links and algorithms that it was not fitted to."""

from typing import Any

import pandas as pd

import pqlab
from pqlab.analysis import model
from pqlab.calibration import Figure
from pqlab.hosts import Host
from pqlab.link import Link
from pqlab.measure.network import shaping

FITTED = [("x25519", "ECDSA-P256"), ("X25519MLKEM768", "ML-DSA-65"), ("MLKEM512", "Ed25519")]
UNSEEN = [("MLKEM1024", "ML-DSA-87"), ("secp384r1", "ECDSA-P384"), ("frodo640aes", "ML-DSA-44")]
# On a long link any model that counts two round trips looks good. So each of these stresses something else.
LINKS = [
    Link(rtt_ms=1),
    Link(rtt_ms=1, bandwidth_mbit_per_s=20),
    Link(rtt_ms=4, bandwidth_mbit_per_s=3),
    Link(rtt_ms=5, initial_window_segments=2),
    Link(rtt_ms=10, bandwidth_mbit_per_s=10, initial_window_segments=4, mtu_bytes=576),
    Link(rtt_ms=30),
]


def held_out(*, n: int = 30, rounds: int = 10, host: str | Host | None = None, seed: int | None = None) -> pd.DataFrame:
    """Rows with run="fit" to fit a model to, and with run="check" to test it on, all from one host."""
    host = pqlab.hosts.get(host)
    shaping.require(host, LINKS)
    common: dict[str, Any] = {"rounds": rounds, "host": host, "seed": seed}
    names = list(dict.fromkeys(name for pair in FITTED + UNSEEN for name in pair))
    parts = [
        pqlab.primitives(names, n=5 * n, dhkem=False, run="fit", **common),
        pqlab.tls(pairs=FITTED, n=5 * n, traced=True, run="fit", **common),
        pqlab.tls(pairs=UNSEEN, n=n, run="check", **common),
        pqlab.tls(pairs=FITTED + UNSEEN, n=n, link=LINKS, run="check", **common),
    ]
    return pd.concat(parts, ignore_index=True)


def _other_layers(n: int, host: str | Host | None) -> pd.DataFrame:
    common: dict[str, Any] = {"pairs": FITTED[:2], "rounds": min(n, 3), "host": host}
    every = [Link(), LINKS[1], LINKS[3], LINKS[5]]
    parts = [
        pqlab.tls(n=5 * n, traced=True, **common),
        pqlab.tls(n=5 * n, traced=True, mutual=True, send_root=True, **common),
        pqlab.https(n=2 * n, rate_per_s=20, link=every, **common),
        pqlab.vpn(n=n, link=every, **common),
    ]
    return pd.concat(parts, ignore_index=True)


def measure(host: str | Host | None = None, scale: float = 1.0) -> list[Figure]:
    n = max(3, round(30 * scale))
    samples = held_out(n=n, rounds=max(3, n // 3), host=host)
    tables = [model.fit(samples[samples["run"] == "fit"]).explain(samples[samples["run"] == "check"])]
    layers = _other_layers(max(3, n // 3), host)
    tables.append(model.fit(layers).explain(layers))
    figures = []
    for row in model.errors(pd.concat(tables, ignore_index=True)).itertuples():
        name = f"Model of {row.layer.upper()} on held-out {row.held_out}s"
        note = f"{row.cases} loss-free cases"
        figures.append(Figure(f"{name}: median error", row.median_error_pct, "%", high=10, note=note))
        figures.append(Figure(f"{name}: worst error", row.worst_error_pct, "%", note=row.worst_case))
    naive = (100 * (2 * tables[0]["rtt_ms"] / tables[0]["measured_ms"] - 1)).abs().median()
    note = "the same TLS cases, to show that round trips do not swamp them"
    return [*figures, Figure("Guessing two round trips instead: median error", naive, "%", note=note)]
