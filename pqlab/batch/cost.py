"""A rough model of how long a job takes on a 2-core x86 machine. It serves planning only, never a result."""

import itertools
import math
from typing import Any

from pqlab import algorithms, link
from pqlab.common.arguments import names
from pqlab.common.spelling import fold
from pqlab.errors import InputError

NOTEBOOK_S = 8.0  # the kernel, the endpoints and the charts

# Milliseconds for one of each operation, at levels 1, 3 and 5.
_WORK_MS = {
    "ECDH": (0.2, 1, 2), "FFDH": (5, 30, 30), "ML-KEM": (0.15, 0.2, 0.3), "Kyber": (0.1, 0.1, 0.1),
    "HQC": (14, 40, 85), "BIKE": (1, 3, 8), "FrodoKEM": (2.5, 6, 10), "Classic McEliece": (40, 110, 180),
    "EdDSA": (0.3, 0.8, 0.8), "ECDSA": (0.2, 1.5, 3), "RSA": (2, 2, 2), "ML-DSA": (1, 1.6, 2), "Falcon": (9, 25, 25),
    "SLH-DSA": (340, 640, 600), "SPHINCS+": (170, 270, 240), "CROSS": (1.5, 2.5, 4), "UOV": (1, 7, 16),
    "SNOVA": (3, 10, 25),
}  # fmt: skip
_RSA_KEY_MS = 200
# Seconds for each benchmark of the calibration notebook, at full size.
_TOPIC_S = {
    "startup": 60, "tls": 100, "primitives": 140, "findings": 240, "model": 120, "links": 50,
    "vpn": 10, "load": 340, "captures": 240, "storage": 40, "batch": 200, "overlap": 850,
}  # fmt: skip


def seconds(layer: str | None, values: dict[str, Any]) -> float:
    """The measuring time of one call with these arguments."""
    n, rounds = values.get("n") or 100, values.get("rounds") or 20
    try:
        if layer is None:
            topics = {fold(topic) for topic in names(values.get("topics") or "?")}
            return n / 100 * sum(time_s for topic, time_s in _TOPIC_S.items() if topics & {topic, "all"})
        if layer == "primitives":
            return _primitives(values, n)
        pairs = list(itertools.product(names(values.get("groups") or "?"), names(values.get("signatures") or "?")))
        pairs = [tuple(pair) for pair in values.get("pairs") or pairs]
        variants = math.prod(len(values[key]) for key in _VARIANTS if isinstance(values.get(key), list))
        links = link.resolve_all(values.get("link"))
        if layer == "https":
            return len(links) * len(pairs) * variants * (values.get("duration_s") or 10) * 1.3
        each = (_attempt_ms(layer, *pair, way, bool(values.get("mutual"))) for pair in pairs for way in links)
        return variants * (n + min(n, rounds)) * sum(each) / 1000 + 2 * len(links)
    except (ValueError, TypeError):  # the notebook computes these arguments itself
        return 0.0


_VARIANTS = (
    "cipher",
    "mutual",
    "resumed",
    "send_root",
    "verify_root",
    "transport",
    "backend",
    "body_bytes",
    "traced",
    "rate_per_s",
)


def _work_ms(name: str, role: str | None) -> float:
    try:
        found = algorithms.resolve(name, role)
    except InputError:
        return 1.0
    level = min(max((found.level or 1) - 1, 0) // 2, 2)
    return _WORK_MS.get(found.family, (1, 1, 1))[level] + (_WORK_MS["ECDH"][level] if found.kind == "hybrid" else 0)


def _primitives(values: dict[str, Any], n: int) -> float:
    listed = names(values.get("algorithms") or "?")
    if sets := {str(name).lower() for name in listed} & {"core", "all"}:
        known = algorithms.catalogue().query("kind != 'hybrid' or role == 'group'")
        listed = list(known["name"] if "all" in sets else known["name"][~known["needs_full"]])
    once = [(_RSA_KEY_MS if str(name).upper().startswith("RSA") else _work_ms(name, None)) / 1000 for name in listed]
    timing = sum(0.1 + each + min(n * each, values.get("budget_s") or 5) for each in once)
    return timing + (sum(min(3 + 100 * each, 120) for each in once) if values.get("memory") else 0)


def _attempt_ms(layer: str, group: str, chain: str, way: link.Link, mutual: bool) -> float:
    work = _work_ms(group, "group") + _work_ms(chain.split(":")[0], "signature") * (2 if mutual else 1)
    loss = way.columns()["loss_pct"] / 100
    if layer == "vpn":  # a lost packet waits 2 s
        return 60 + work + 5 * way.rtt_ms + loss * 11 * 2000
    return 0.8 + work + 2.5 * way.rtt_ms + loss * 3000 / (8 if way.independent else 1)


def spoken(time_s: float) -> str:
    if time_s < 100:
        return f"{time_s:.0f} s"
    return f"{time_s / 60:.0f} min" if time_s < 6000 else f"{time_s / 3600:.1f} h"
