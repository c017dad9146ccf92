"""Headline claims of five studies, each as a ratio, and the one rule that judges them. Nothing here measures."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pqlab.analysis import published
from pqlab.stats import arms, bootstrap

TOLERANCE = 1.25
LEVEL = 0.95
VERDICTS = REPRODUCED, NOT_REPRODUCED, INCONCLUSIVE, NOT_TESTABLE = (
    "reproduced",
    "not reproduced",
    "inconclusive",
    "not testable here",
)
_PLATFORMS = {"x86_64": "x86", "amd64": "x86", "aarch64": "ARM", "arm64": "ARM"}
Where = dict[str, Any]


@dataclass(frozen=True)
class Claim:
    """A ratio: the first term over the second, and if there are four, that over the third's ratio to the fourth.

    A term picks rows by column values, on top of `ours` in the samples and of `theirs` in the published figures.
    """

    name: str
    study: str
    where: str
    text: str
    form: str  # see `region`
    run: str  # the name of the measurement that tests it
    metric: str
    ours: Where
    theirs: Where
    terms: tuple[Where, ...]
    their_terms: tuple[Where, ...] = ()  # when the paper needs other words than `terms`


def _by(column: str, *values: Any) -> tuple[Where, ...]:
    return tuple({column: value} for value in values)


def _liboqs(group: str) -> tuple[Where, ...]:
    return {"group": group, "implementation": "liboqs"}, {"group": "x25519"}


_RIOS_TLS = {"table": "4", "platform": "x86", "statistic": "median"}
_SCHMATZ = {"metric": "server_cpu_time", "variant": "parent_not_verified"}
_GOMEZ = {"table": "2", "variant": "body_4KB", "statistic": "median"}
_P256, _HYBRID = "ECDSA-P256:ECDSA-P256", "X25519MLKEM768"
_ARM_LEVELS = [(platform, group) for platform in ("ARM", "x86") for group in ("MLKEM1024", "MLKEM512")]
# fmt: off
CLAIMS = (
    Claim("R1", "rios", "Table 2", "ML-KEM-512 encapsulates faster than X25519", "less", "primitives", "time_us",
          {"operation": "encaps"}, {"table": "2", "platform": "x86", "metric": "encaps", "statistic": "mean"},
          ({"algorithm": "MLKEM512", "implementation": "liboqs"}, {"algorithm": "x25519"}),
          _by("group", "MLKEM512", "x25519")),
    Claim("R2", "rios", "Table 4", "A handshake takes about as long with ML-KEM-512 as with X25519", "same",
          "rios-tls", "handshake_ms", {}, _RIOS_TLS, _liboqs("MLKEM512")),
    Claim("R3", "rios", "Table 4", "A handshake takes far longer with HQC-128 than with X25519", "far more",
          "rios-tls", "handshake_ms", {}, _RIOS_TLS, _liboqs("hqc128")),
    Claim("R4", "rios", "Table 8", "A VPN tunnel takes far longer to open with HQC-128 than with X25519", "far more",
          "rios-vpn", "establish_ms", {}, _RIOS_TLS | {"table": "8", "metric": "vpn_establishment"}, _liboqs("hqc128")),
    Claim("R5", "rios", "Table 4, section 8", "An ML-KEM-512 handshake is quicker on ARM than on x86", "less",
          "rios-tls", "handshake_ms", {"group": "MLKEM512", "implementation": "liboqs"},
          {"table": "4", "statistic": "median", "group": "MLKEM512"}, _by("platform", "ARM", "x86")),
    Claim("S1", "souvatzidaki", "Table 13, section 5", "Without loss, Kyber-1024 is quicker than P-521", "less",
          "souvatzidaki-tls", "total_ms", {}, {"table": "13", "statistic": "mean"},
          _by("group", "kyber1024", "secp521r1")),
    Claim("S2", "souvatzidaki", "Tables 2, 6", "Adding Kyber-512 to P-256 hardly changes a handshake's time", "same",
          "souvatzidaki-tls", "total_ms", {}, {"table": ["2", "6"], "network": "loss_0%"},
          _by("group", "p256_kyber512", "secp256r1")),
    Claim("S3", "souvatzidaki", "Table 5", "With Kyber-512, 3% loss makes the 95th percentile far longer", "far more",
          "souvatzidaki-loss", "total_ms", {"group": "kyber512", "quantile": 0.95}, {"table": "5", "group": "kyber512"},
          _by("loss_pct", 3, 0), _by("network", "loss_3%", "loss_0%")),
    Claim("Z1", "schmatz", "latency table", "X25519MLKEM768 costs a server about a third more CPU than X25519",
          "as published", "schmatz-tls", "server_cpu_ms", {"signature": _P256},
          _SCHMATZ | {"signature": _P256, "statistic": "median"}, _by("group", _HYBRID, "x25519")),
    Claim("Z2", "schmatz", "latency table", "With ML-DSA-65, server CPU is far higher at p99 than at the median",
          "far more", "schmatz-tls", "server_cpu_ms", {"group": _HYBRID, "signature": "ML-DSA-65:ML-DSA-65"},
          _SCHMATZ | {"signature": "ML-DSA-65:ML-DSA-65"}, _by("quantile", 0.99, 0.5),
          _by("statistic", "p99", "median")),
    Claim("Z3", "schmatz", "data volume table", "X25519MLKEM768 roughly doubles the bytes that a server sends",
          "as published", "schmatz-tls", "server_bytes", {"signature": _P256},
          {"metric": "bytes_server_to_client", "signature": _P256, "variant": "num_certs=1"},
          _by("group", _HYBRID, "x25519")),
    Claim("T1", "turino", "Table V", "Verifying takes nearly three times as long with ML-DSA-87 as with ML-DSA-44",
          "as published", "primitives", "time_us", {"operation": "verify", "implementation": "liboqs"},
          {"table": "V", "metric": "verify"}, _by("algorithm", "ML-DSA-87", "ML-DSA-44"),
          _by("signature", "ML-DSA-87", "ML-DSA-44")),
    # The paper counts connections in a fixed time, so its terms change places.
    Claim("T2", "turino", "Tables IX, XI", "ML-KEM-512 with ML-DSA-44 needs less time a connection than ECDSA P-256",
          "less", "turino-tls", "cycle_ms", {}, {"table": ["IX", "XI"]}, _by("group", "MLKEM512", "x25519"),
          ({"signature": "ECDSA-P256", "variant": "TLS_AES_128_GCM_SHA256"}, {"signature": "ML-DSA-44"})),
    Claim("T3", "turino", "Tables V, VI", "Going from ML-KEM-512 to -1024 slows encapsulation more on ARM than on x86",
          "more", "primitives", "time_us", {"operation": "encaps", "implementation": "liboqs"},
          {"table": ["V", "VI"], "metric": "encaps"}, tuple({"platform": p, "algorithm": g} for p, g in _ARM_LEVELS),
          tuple({"platform": p, "group": g} for p, g in _ARM_LEVELS)),
    Claim("G1", "gomez", "Table 2, section 4.2", "The TCP handshake is the same with X25519MLKEM768 as with X25519",
          "same", "gomez-https", "tcp_ms", {}, _GOMEZ | {"metric": "tcp_handshake"}, _liboqs(_HYBRID)),
    Claim("G2", "gomez", "Table 2, section 4.3", "The wait for the ClientHello is far longer with ML-KEM-512",
          "far more", "gomez-https", "tcp_to_tls_ms", {}, _GOMEZ | {"metric": "tcp_to_tls"}, _liboqs("MLKEM512")),
    Claim("G3", "gomez", "Table 2, section 4.4", "ClientHello to Finished is the same with ML-KEM-512 as with X25519",
          "same", "gomez-https", "handshake_ms", {}, _GOMEZ | {"metric": "tls_handshake"}, _liboqs("MLKEM512")),
)
# fmt: on
_POWERS = (1, -1, -1, 1)  # of a claim's terms
_figures = functools.cache(published.load)


def region(form: str, printed: float) -> tuple[float, float]:
    """The ratios for which a claim of this form is true."""
    return {
        "less": (0, 1),
        "more": (1, math.inf),
        "far more": (2, math.inf),
        "same": (1 / TOLERANCE, TOLERANCE),
        "as published": (printed / TOLERANCE, printed * TOLERANCE),
    }[form]


def verdict(low: float, high: float, least: float, most: float) -> str:
    """The rule: is the interval wholly inside the claim's region, wholly outside, or neither?"""
    if (least < low or least == low == 0) and (high < most or high == most == math.inf):
        return REPRODUCED
    return NOT_REPRODUCED if high < least or low > most else INCONCLUSIVE


def _pick(table: pd.DataFrame, where: Where) -> pd.DataFrame:
    keep = np.ones(len(table), bool)
    for column, value in where.items():
        keep &= table[column].isin(value if isinstance(value, list) else [value]) if column in table else False
    return table[keep]


def published_ratio(claim: Claim, figures: pd.DataFrame) -> tuple[float, str]:
    """The claim's ratio from the paper's own figures, and what to know before quoting it."""
    ratio, caveats = 1.0, []
    for term, power in zip(claim.their_terms or claim.terms, _POWERS, strict=False):
        where = {"study": claim.study} | claim.theirs | {k: v for k, v in term.items() if k != "implementation"}
        (row,) = _pick(figures, where).to_dict("records")
        ratio *= row["value"] ** power
        caveats.append(row["caveat"])
    return ratio, "; ".join(filter(None, dict.fromkeys(caveats)))


def _measured(claim: Claim, samples: pd.DataFrame | None) -> dict[str, Any]:
    """Our ratio and its interval, or only a note on why there is none."""
    if samples is None or claim.metric not in samples:
        return {"note": f"no run of {claim.run}"}
    samples = samples[~arms.flag(samples, "emulated")]
    if samples.empty:
        return {"note": "no rows from a real CPU"}
    if any("platform" in term for term in claim.terms):
        samples = samples.assign(platform=samples["arch"].astype(str).map(_PLATFORMS))
        if not {"ARM", "x86"} <= set(samples["platform"]):
            return {"note": "needs an ARM host and an x86 host"}
    else:
        samples = samples[~arms.flag(samples, "second_host")]

    found, quantiles, origins = [], [], set()
    for term in claim.terms:
        where = claim.ours | term
        quantiles.append(where.pop("quantile", 0.5))
        rows = _pick(samples, where)
        every = arms.split(rows, claim.metric, [], None, every=True)[1] if len(rows) else []
        usable = [arm for arm in every if len(arm.values)]
        if len(usable) > 1:
            return {"note": f"{len(usable)} hosts or runs hold {arms.label(where)}: choose one"}
        if not usable:
            return {"note": f"no sample of {arms.label(where)}. {every[0].error if every else ''}".strip()}
        found += usable
        origins |= set(rows["origin"]) if "origin" in rows else set()

    resamples = bootstrap.resample(*found)
    parts = [
        bootstrap.estimate(arm, drawn, q, LEVEL) for arm, drawn, q in zip(found, resamples, quantiles, strict=True)
    ]
    above = [part for part, power in zip(parts, _POWERS, strict=False) if power > 0]
    below = [part for part, power in zip(parts, _POWERS, strict=False) if power < 0]
    figures: dict[str, Any] = {"ours": math.nan, "ours_bound": "", "ours_low": math.nan, "ours_high": math.nan}
    if ratio := bootstrap.ratio(above, below, LEVEL):
        low, high = ratio.interval
        figures = {"ours": ratio.value, "ours_bound": ratio.bound, "ours_low": low, "ours_high": high}
    lost = {status: sum(arm.counts[status] for arm in found) for status in ("timeout", "failed")}
    notes = [f"{status}: {number}" for status, number in lost.items() if number]
    if math.isnan(figures["ours_low"]):
        notes.append("too few rounds or completed attempts for an interval")
    return figures | {"rests_on": " and ".join(sorted(origins)), "note": ", ".join(notes)}


def judge(runs: Mapping[str, pd.DataFrame], claims: tuple[Claim, ...] = CLAIMS) -> pd.DataFrame:
    """One row a claim. `runs` holds samples by measurement name; their `origin` column becomes `rests_on`."""
    figures, rows = _figures(), []
    for claim in claims:
        printed, caveat = published_ratio(claim, figures)
        least, most = region(claim.form, printed)
        ours = _measured(claim, runs.get(claim.run))
        rows.append(
            {"claim": claim.name, "source": f"{published.SOURCES[claim.study]}, {claim.where}", "text": claim.text}
            | {"form": claim.form, "true_from": least, "true_to": most, "published": printed}
            | {"published_caveat": caveat, "ours": math.nan, "ours_bound": "", "ours_low": math.nan}
            | {"ours_high": math.nan, "rests_on": ""}
            | ours
            | {"verdict": verdict(ours["ours_low"], ours["ours_high"], least, most) if "ours" in ours else NOT_TESTABLE}
        )
    return pd.DataFrame(rows)
