"""Which standardised configuration to deploy: security decides what is allowed, and the model ranks what is left."""

import math
import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

import pqlab
from pqlab import algorithms, stats
from pqlab import link as links
from pqlab.analysis import model
from pqlab.errors import InputError
from pqlab.stats import arms

__all__ = ["Needs", "check", "confirm", "explain", "rank", "survey"]

_USUAL = "X25519MLKEM768"  # what browsers and OpenSSL 3.5 send a key share for
GROUPS = ("x25519", _USUAL, "SecP256r1MLKEM768", "SecP384r1MLKEM1024", "MLKEM512", "MLKEM768", "MLKEM1024")
SIGNATURES = ("ECDSA-P256", "RSA-2048", "ML-DSA-44", "ML-DSA-65", "ML-DSA-87")
POLICIES = ("today", "post-quantum", "CNSA 2.0")
_BASELINE = ("x25519", "ECDSA-P256")
_CIPHER = "TLS_AES_256_GCM_SHA384"  # every policy allows it
_ALLOWANCE = 0.1  # for the model's own error
_LOSS_FACTOR = 1.5  # the same for its loss term, which moves in steps
_TIE = _ALLOWANCE
_VERDICTS = ("meets", "too close to call", "misses")


@dataclass(frozen=True)
class Needs:
    """What a deployment asks for.

    policy: "today" (post-quantum key exchange, classical certificates), "post-quantum" (both) or "CNSA 2.0".
    level: the least NIST category of the post-quantum algorithms.
    hybrid: whether the key exchange must keep a classical half. CNSA 2.0 names its own algorithms instead.
    budget_ms: for the TCP connect and the handshake together, at `percentile` of all connections.
    rate_per_s, resumed_pct: new connections a second at the server, and how many of them resume a session.
    """

    _: KW_ONLY
    link: Any = "wan"
    policy: str = "today"
    level: int = 3
    hybrid: bool = True
    budget_ms: float = 150
    percentile: float = 95
    rate_per_s: float = 1000
    resumed_pct: float = 0

    def __post_init__(self) -> None:
        spellings = {algorithms.key(name): name for name in POLICIES} | {algorithms.key("CNSA2"): POLICIES[2]}
        if (policy := spellings.get(algorithms.key(str(self.policy)))) is None:
            raise InputError(f"There is no policy {self.policy!r}. Choose from {', '.join(POLICIES)}.")
        limits = {"level": (1, 5), "budget_ms": (0.001, 1e6), "percentile": (50, 99), "rate_per_s": (0.001, 1e9)}
        for name, (low, high) in (limits | {"resumed_pct": (0, 100)}).items():
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low <= float(value) <= high:
                raise InputError(f"{name} is {value!r}. Give a number from {low:g} to {high:,.0f}, without a unit.")
        if self.hybrid not in (True, False):
            raise InputError(f"hybrid must be True or False, not {self.hybrid!r}.")
        object.__setattr__(self, "policy", policy)
        object.__setattr__(self, "link", links.resolve(self.link))


def survey(groups: Any = GROUPS, signatures: Any = SIGNATURES, **options: Any) -> pd.DataFrame:
    """Measures what `rank` needs: traced handshakes, new and resumed, on an ideal link. Options go to `pqlab.tls`.

    A signature named alone becomes a chain with an intermediate, as on the web. The baseline is always included.
    """
    from pqlab.common.arguments import names

    chains = [name if len(pqlab.pki.chain(name).members) > 1 else ":".join([name] * 3) for name in names(signatures)]
    pairs = [(group, chain) for group in names(groups) for chain in chains]
    pairs.append((_BASELINE[0], ":".join([_BASELINE[1]] * 3)))
    unique = list(dict.fromkeys((algorithms.resolve(g, "group").name, pqlab.pki.chain(s).name) for g, s in pairs))
    defaults = {"pairs": unique, "n": 30, "rounds": 6, "traced": True, "resumed": [False, True], "cipher": _CIPHER}
    return pqlab.tls(**(defaults | options))


def _objection(group_name: str, chain: str, cipher: str, needs: Needs) -> str:
    """Why the policy rules this configuration out, if it does."""
    group = algorithms.resolve(group_name, "group")
    members = [algorithms.resolve(name, "signature") for name in chain.split(":")]
    if (group.name not in GROUPS and group.kind != "classical") or any(each.status != "standard" for each in members):
        return "it is not standardised for TLS"
    if group.kind == "classical":
        return "traffic recorded now could be decrypted by a quantum computer later"
    if needs.policy == "CNSA 2.0":
        exact = group.name == "MLKEM1024" and {each.name for each in members} == {"ML-DSA-87"} and cipher == _CIPHER
        return "" if exact else "CNSA 2.0 names ML-KEM-1024, ML-DSA-87 and AES-256-GCM"
    if needs.hybrid and group.kind != "hybrid":
        return "it has no classical half to fall back on, should ML-KEM or its code prove weak"
    if needs.policy == "today" and any(each.kind != "classical" for each in members):
        return "browsers and public authorities do not yet support post-quantum certificates"
    if needs.policy != "today" and any(each.kind == "classical" for each in members):
        return "a quantum computer could forge its certificates"
    if any((each.level or 0) < needs.level for each in (group, *members) if each.kind != "classical"):
        return f"it is below NIST category {needs.level:g}"
    return ""


def _label(group: str, chain: str) -> str:
    members = chain.split(":")
    return f"{group} + {members[0] if len(members) == 3 and len(set(members)) == 1 else chain}"


def _shares(needs: Needs) -> dict[bool, float]:
    """The weight of new and of resumed sessions, where there are any."""
    both = {False: 1 - needs.resumed_pct / 100, True: needs.resumed_pct / 100}
    return {resumed: share for resumed, share in both.items() if share}


def _mixed(times: dict[bool, np.ndarray], needs: Needs) -> float:
    """The percentile over new and resumed sessions together."""
    shares = _shares(needs)
    weights = np.concatenate([np.full(len(times[each]), share / len(times[each])) for each, share in shares.items()])
    values = np.concatenate([times[each] for each in shares])
    return float(np.quantile(values, needs.percentile / 100, weights=weights, method="inverted_cdf"))


def _verdict(low: float, high: float, needs: Needs) -> str:
    return _VERDICTS[0 if high <= needs.budget_ms else 2 if low > needs.budget_ms else 1]


def _costs(fitted: model.Model, keys: dict[bool, model.Key], needs: Needs) -> dict[str, float]:
    shares, profiles = _shares(needs), {resumed: fitted._profiles[key] for resumed, key in keys.items()}
    played = {resumed: profile.play("tls", needs.link) for resumed, profile in profiles.items()}
    rows = {resumed: fitted._fitted[key] for resumed, key in keys.items()}

    def summary(metric: str) -> dict[bool, pd.Series]:
        narrow = {each: rows[each][["measurement", "round", "status", "timeout_ms", metric]] for each in shares}
        return {each: stats.summarize(part, metric, percentiles=()).iloc[0] for each, part in narrow.items()}

    times, cpu, costs = summary("total_ms"), summary("server_cpu_ms"), {}
    for end, sign in (("", 0), ("_low", -1), ("_high", 1)):
        draws = {
            each: profiles[each].draws(played[each], _LOSS_FACTOR**sign)
            + np.nan_to_num(times[each][f"median{end}"] - times[each]["median"], posinf=math.inf)
            for each in shares
        }
        costs[f"latency_ms{end}"] = max(0, _mixed(draws, needs) * (1 + sign * _ALLOWANCE))
        cpu_ms = sum(share * cpu[each][f"mean{end}"] for each, share in shares.items())
        costs[f"cores{end}"] = needs.rate_per_s * cpu_ms / 1000
    for side, name in enumerate(("in", "out")):
        size_bytes = sum(share * played[each].wire_bytes[side] for each, share in shares.items())
        costs[f"{name}_mbit_per_s"] = needs.rate_per_s * size_bytes * 8 / 1e6
    return costs


def rank(samples: pd.DataFrame, needs: Needs) -> pd.DataFrame:
    """Every configuration of a `survey`: the allowed ones in order of modelled latency, then those ruled out.

    One allowed row is `chosen`, even if its `verdict` is that it misses the budget. No other row ever is.
    """
    fitted, found = model.fit(samples), []
    for key in fitted._profiles:
        if key != model.Key("tls", key.group, key.signature):
            continue
        keys = {resumed: key._replace(resumed=resumed) for resumed in _shares(needs)}
        if any(each not in fitted._profiles for each in keys.values()):
            raise InputError(f"{_label(*key[1:3])} has no resumed handshakes. Measure with resumed=[False, True].")
        cipher = fitted._fitted[key]["cipher"].iloc[0]
        row = {"label": _label(key.group, key.signature), "group": key.group, "signature": key.signature}
        row |= {"cipher": cipher, "ruled_out": _objection(key.group, key.signature, cipher, needs)}
        costs = _costs(fitted, keys, needs)
        found.append(row | costs | {"verdict": _verdict(costs["latency_ms_low"], costs["latency_ms_high"], needs)})
    table = pd.DataFrame(found, columns=None if found else ["label", "ruled_out"])
    table["allowed"], table["baseline"] = table["ruled_out"].eq(""), table["label"].eq(" + ".join(_BASELINE))
    if not table["baseline"].any():
        raise InputError(f"The samples lack the baseline, {' + '.join(_BASELINE)}. Measure them with advice.survey.")
    baseline = table[table["baseline"]].iloc[0]
    table["extra_ms"] = table["latency_ms"] - baseline["latency_ms"]
    table["cores_ratio"] = table["cores"] / baseline["cores"]
    traffic = table["in_mbit_per_s"] + table["out_mbit_per_s"]
    table["bandwidth_ratio"] = traffic / traffic[baseline.name]

    table = table.sort_values(["allowed", "latency_ms"], ascending=[False, True], ignore_index=True)
    allowed = table[table["allowed"]]
    table.insert(0, "rank", pd.Series(allowed.index + 1, allowed.index, dtype="Int64"))
    table["tied"] = table["allowed"] & (table["latency_ms"] <= (1 + _TIE) * allowed["latency_ms"].min())

    def preference(index: int) -> tuple[Any, ...]:
        row = table.loc[index]
        unusual, pure = row["group"] != _USUAL, algorithms.resolve(row["group"], "group").kind != "hybrid"
        # Public clients send a share for the usual group. Any other costs them a round trip, or is not offered at all.
        public = unusual and needs.policy == "today"
        speed = 0 if row["tied"] else row["latency_ms"]
        return _VERDICTS.index(row["verdict"]), public, speed, pure, unusual, row["bandwidth_ratio"]

    table["chosen"] = table.index == min(allowed.index, key=preference, default=-1)
    return table.assign(link=needs.link.name, budget_ms=needs.budget_ms, percentile=needs.percentile, modelled=True)


def explain(ranking: pd.DataFrame, needs: Needs) -> list[str]:
    """The advice in words: what to deploy, what it costs, and what was faster but not chosen."""
    if not ranking["chosen"].any():
        return [f"None of the configurations measured is allowed by the policy {needs.policy!r}. Survey more of them."]
    best, base = ranking[ranking["chosen"]].iloc[0], ranking[ranking["baseline"]].iloc[0]
    time = (
        f"a modelled {best.latency_ms:,.1f} ms ({best.latency_ms_low:,.1f} to {best.latency_ms_high:,.1f}) at "
        f"percentile {needs.percentile:g} on the link {needs.link.name!r}"
    )
    budget = f"the budget of {needs.budget_ms:g} ms"
    cure = "Change the budget, the distance, the chain or the initial window before you weaken the policy."
    if base.verdict == "misses":
        cure = f"The classical baseline misses it too, at {base.latency_ms:,.1f} ms, so weaker security is no cure."
    said = [
        {
            "meets": f"Under the policy {needs.policy!r}, deploy {best.label}: {time}, within {budget}.",
            "too close to call": f"Nothing that the policy {needs.policy!r} allows is sure to meet {budget}. "
            f"{best.label} may, with {time}. Measure it before you decide.",
            "misses": f"Nothing that the policy {needs.policy!r} allows meets {budget}. "
            f"The choice would be {best.label}, with {time}. {cure}",
        }[best.verdict],
        f"Against {base.label}, that is {best.extra_ms:+,.1f} ms. At {needs.rate_per_s:,g} connections a second, "
        f"{needs.resumed_pct:g}% of them resumed, the handshakes alone take a modelled {best.cores:.3g} server cores "
        f"in place of {base.cores:.3g}, {best.out_mbit_per_s:,.1f} Mbit/s out in place of {base.out_mbit_per_s:,.1f}, "
        f"and {best.in_mbit_per_s:,.1f} Mbit/s in, in place of {base.in_mbit_per_s:,.1f}.",
    ]
    if best["rank"] > 1:
        first = ranking.iloc[0]
        why = f"gaps under {_TIE:.0%} are ties, which go to a hybrid, then to {_USUAL}, then to fewer bytes"
        why = why if best.tied else f"public clients send a key share for {_USUAL}, so the model flatters the others"
        gap_ms = best.latency_ms - first.latency_ms
        said.append(f"{first.label} is allowed too, and {gap_ms:.2g} ms faster. It was not chosen because {why}.")
    faster = ranking[~ranking["allowed"] & ~ranking["baseline"] & (ranking["latency_ms"] < best.latency_ms)]
    for row in faster.drop_duplicates("ruled_out").itertuples():
        gap_ms = best.latency_ms - row.latency_ms
        said.append(f"{row.label} would save a modelled {gap_ms:.3g} ms, but is ruled out: {row.ruled_out}.")
    if needs.policy == "today":
        said.append("Its certificates are classical. That is safe only until a quantum computer exists: plan to move.")
    return said


def confirm(ranking: pd.DataFrame, needs: Needs, **options: Any) -> pd.DataFrame:
    """Measures the chosen configuration and the baseline on the link itself. Options go to `pqlab.tls`."""
    if not ranking["chosen"].any():
        raise InputError("The ranking has no allowed configuration to confirm. Survey more, or change the policy.")
    rows = ranking[ranking["chosen"] | ranking["baseline"]]
    defaults = {"pairs": list(zip(rows["group"], rows["signature"], strict=True)), "cipher": rows["cipher"].iloc[0]}
    return pqlab.tls(**(defaults | {"link": needs.link, "resumed": list(_shares(needs)), "n": 100} | options))


def check(ranking: pd.DataFrame, needs: Needs, measured: pd.DataFrame, surveyed: pd.DataFrame) -> pd.DataFrame:
    """The rows of `confirm` beside the prediction. Where they do not test it, `note` says why and there is no verdict.

    An attempt that failed or timed out counts as over the budget. The share within it has a 95% interval.
    """
    from scipy.stats import beta

    found, shares = [], _shares(needs)
    attempts = measured[~arms.flag(measured, "warmup") & measured["status"].ne("unsupported")]
    for row in ranking[ranking["chosen"] | ranking["baseline"]].itertuples():
        rows = attempts[attempts["group"].eq(row.group) & attempts["signature"].eq(row.signature)]
        kinds = {each: rows[arms.flag(rows, "resumed") == each] for each in shares}
        result: dict[str, Any] = {"label": row.label, "chosen": row.chosen, "predicted_ms": row.latency_ms}
        if any(part.empty for part in kinds.values()):
            found.append(result | {"note": "the run does not hold this configuration"})
        elif rows["link"].nunique() > 1 or model._link_of(rows).ways != needs.link.ways:
            found.append(result | {"note": "the run was on another link"})
        elif len(model.machines(surveyed, rows)) > 1:
            found.append(result | {"note": "the run was on another machine or build than the survey"})
        else:
            times = {each: np.nan_to_num(arms.numbers(part["total_ms"]), nan=math.inf) for each, part in kinds.items()}
            share = sum(weight * (times[each] <= needs.budget_ms).mean() for each, weight in shares.items())
            n = 1 / sum(weight**2 / len(times[each]) for each, weight in shares.items())  # the effective number
            low, high = np.nan_to_num(
                beta.ppf([0.025, 0.975], [n * share, n * share + 1], [n - n * share + 1, n - n * share])
            )
            high = high if share < 1 - 1e-9 else 1
            wanted, measured_ms = needs.percentile / 100, _mixed(times, needs)
            result |= {"measured_ms": measured_ms, "error_pct": 100 * (row.latency_ms / measured_ms - 1)}
            result |= {f"within_pct{end}": 100 * each for end, each in (("", share), ("_low", low), ("_high", high))}
            verdict = _VERDICTS[0 if low >= wanted else 2 if high < wanted else 1]
            found.append(result | {"attempts": sum(map(len, times.values())), "verdict": verdict, "note": ""})
    columns = ["label", "chosen", "predicted_ms", "measured_ms", "error_pct", "attempts"]
    return pd.DataFrame(found, columns=[*columns, "within_pct", "within_pct_low", "within_pct_high", "verdict", "note"])
