"""A rough model of how long a job takes on a 2-core x86 machine. It serves planning only, never a result."""

import math
from typing import Any

from pqlab import algorithms, schema
from pqlab.batch import checks
from pqlab.common.arguments import names
from pqlab.common.spelling import fold
from pqlab.errors import InputError
from pqlab.link import Link
from pqlab.measure import pacing
from pqlab.measure.plan import Plan, Row

NOTEBOOK_S = 8.0  # the kernel, the endpoints and the charts
PASS_S = 3.0  # what each further pass of a job adds

# Milliseconds for one of each operation, at levels 1, 3 and 5.
_WORK_MS = {
    "ECDH": (0.2, 1, 2), "FFDH": (5, 30, 30), "ML-KEM": (0.15, 0.2, 0.3), "Kyber": (0.1, 0.1, 0.1),
    "HQC": (14, 40, 85), "BIKE": (1, 3, 8), "FrodoKEM": (2.5, 6, 10), "Classic McEliece": (40, 110, 180),
    "EdDSA": (0.3, 0.8, 0.8), "ECDSA": (0.2, 1.5, 3), "RSA": (2, 2, 2), "ML-DSA": (1, 1.6, 2), "Falcon": (9, 25, 25),
    "SLH-DSA": (340, 640, 600), "SPHINCS+": (170, 270, 240), "CROSS": (1.5, 2.5, 4), "UOV": (1, 7, 16),
    "SNOVA": (3, 10, 25),
}  # fmt: skip
# Seconds for each topic of the calibration, at full size.
_TOPIC_S = {
    "startup": 60, "tls": 90, "primitives": 190, "findings": 690, "model": 460, "links": 50, "load": 340,
    "captures": 240, "storage": 40, "batch": 230, "overlap": 890, "stacks": 80,
    "regressions": 400, "simulation": 60, "intervals": 1900, "slowdown": 160, "programs": 70,
}  # fmt: skip
_LAYER_TOPIC_S = 20  # for any other topic that is named after a layer
_RSA_KEY_MS = 200
_SERVER_SHARE = 1 / 3  # of a handshake's computing


def seconds(layer: str | None, values: dict[str, Any]) -> float:
    """The measuring time of one call with these arguments, or 0 if that is known only when it runs.

    With a precision it is the least that is measured.
    """
    try:
        if layer:
            return sum(map(_planned, checks.plan(layer, values).by_lineup()))
        topics = {fold(topic) for topic in names(values.get("topics") or "?")}
    except InputError:
        return 0.0
    known = dict.fromkeys(schema.LAYERS, _LAYER_TOPIC_S) | _TOPIC_S
    chosen = [time_s for topic, time_s in known.items() if topics & {topic, "all"}]
    return sum(chosen) * values.get("n", 100) / 100 if chosen else 0.0


def _planned(plan: Plan) -> float:
    total, attempts, computing_ms = 0.0, 0, 0.0
    layer = schema.LAYERS[plan.layer]
    for case, count in zip(plan.cases, plan.counts, strict=True):
        settings = plan.settings | case.columns()
        if settings.get("rate_per_s"):
            total += 1.3 * len(plan.links) * count / settings["rate_per_s"]
        elif "algorithm" in settings:
            total += _alone_s(settings["algorithm"], count, plan.parameters)
        else:
            made = count + min(count, plan.rounds)  # each round has a warm-up
            attempts += made
            computing_ms += made * (layer.attempt_ms + _handshake_work_ms(settings)) * _stretch(settings)
    for link in plan.links if attempts else ():
        total += (computing_ms + attempts * _waiting_ms(plan, link, computing_ms / attempts)) / 1000
        total += _last_stalls_s(plan, link, attempts) if _overlaps(plan, link) else 0
    if plan.goal:
        total = min(total, plan.goal.max_duration_s)
    return total + 2.0 * len(plan.links)  # starting the endpoints


def _work_ms(name: object, role: str | None) -> float:
    try:
        found = algorithms.resolve(str(name).split(":")[0], role)
    except InputError:
        return 1.0
    level = min(max((found.level or 1) - 1, 0) // 2, 2)
    classical_half = _WORK_MS["ECDH"][level] if found.kind == "hybrid" else 0
    return _WORK_MS.get(found.family, (1, 1, 1))[level] + classical_half


def _alone_s(algorithm: str, count: int, parameters: Row) -> float:
    once_s = (_RSA_KEY_MS if algorithm.startswith("RSA") else _work_ms(algorithm, None)) / 1000
    timing_s = 0.1 + once_s + min(count * once_s, parameters.get("budget_s") or math.inf)
    profiling_s = min(3 + 100 * once_s, 120) if parameters.get("memory") else 0
    return timing_s + profiling_s


def _handshake_work_ms(settings: Row) -> float:
    chains = [settings.get("signature")]
    if settings.get("mutual"):
        chains.append(settings.get("client_signature") or chains[0])
    return _work_ms(settings.get("group"), "group") + sum(_work_ms(chain, "signature") for chain in chains)


def _stretch(settings: Row) -> float:
    client, server = (float(settings.get(f"{side}_slowdown", 1)) for side in schema.SIDES)
    return (1 - _SERVER_SHARE) * client + _SERVER_SHARE * server


def _overlaps(plan: Plan, link: Link) -> bool:
    return link.independent and not plan.parameters.get("sequential", True)


def _last_stalls_s(plan: Plan, link: Link, attempts: int) -> float:
    """Each turn of a link ends with a wait for its longest stall, in which the pause doubles from one second."""
    turns = plan.planned_rounds if len(plan.links) > 1 else 1
    unanswered = min(2 * link.loss_pct / 100, 0.9)
    losses_in_a_row = min(math.log(attempts / turns) / -math.log(unanswered), 20)
    return turns * min(2**losses_in_a_row - 1, plan.settings["timeout_ms"] / 1000)


def _waiting_ms(plan: Plan, link: Link, computing_ms: float) -> float:
    """What the link adds to the mean attempt."""
    layer = schema.LAYERS[plan.layer]
    stalled_ms = layer.stall_ms * link.columns()["loss_pct"] / 100
    if _overlaps(plan, link):
        # The client waits until it knows that an attempt has stalled, and about as long again when it wakes.
        silence_ms = pacing.STALL_MARGIN_MS + pacing.STALL_TIMES * _SERVER_SHARE * computing_ms
        stalled_ms = min(stalled_ms, 2 * silence_ms * pacing.stalling(link))
        if not link.rtt_ms and pacing.needs_rehearsals(link):
            stalled_ms += min(pacing.WARM_NS / 1e6, pacing.MOST_REHEARSALS * computing_ms)
    return layer.round_trips * link.rtt_ms + stalled_ms


def spoken(time_s: float) -> str:
    if time_s < 100:
        return f"{time_s:.0f} s"
    return f"{time_s / 60:.0f} min" if time_s < 6000 else f"{time_s / 3600:.1f} h"
