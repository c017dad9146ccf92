"""A model of connection time, fitted on an ideal link and asked about others. See docs/model.md."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pqlab import algorithms, stats
from pqlab import link as links
from pqlab.analysis import timeline
from pqlab.analysis.timeline import Handshake, Message, Timeline, record_bytes
from pqlab.errors import InputError
from pqlab.stats import arms

__all__ = ["PARTS", "Model", "errors", "fit", "machines"]

PARTS = (*timeline.PARTS, "loss", "unexplained")
_METRICS = {"tls": "total_ms", "https": "total_ms", "vpn": "establish_ms"}
_IDEAL = ("ideal", "loopback")
# What the model does not describe, and so may not vary within a layer.
_FIXED = ("cipher", "server", "verify_root", "client_groups", "server_groups", "key_shares", "backend", "body_bytes")
_CHANGE_CIPHER_SPEC_BYTES = 6


class Key(NamedTuple):
    layer: str
    group: str
    signature: str
    mutual: bool = False
    send_root: bool = False
    resumed: bool = False

    @property
    def traced(self) -> "Key":
        """The TLS handshake inside it. Both ends of OpenVPN send a chain, with its root."""
        vpn = self.layer == "vpn"
        return self._replace(layer="tls", mutual=self.mutual or vpn, send_root=self.send_root or vpn)


@dataclass(frozen=True)
class Profile:
    handshake: Handshake
    unexplained_ms: float = 0  # measured less modelled, on the ideal link
    body_bytes: float = 0
    spread_ms: np.ndarray = field(default_factory=lambda: np.zeros(1))  # of its times there, about their median

    def play(self, layer: str, link: links.Link) -> Timeline:
        return Timeline(layer, link).play(self.handshake, self.body_bytes)

    def draws(self, played: Timeline, loss_scale: float = 1) -> np.ndarray:
        """The modelled distribution of the time."""
        known = np.sort(self.spread_ms)
        spread = np.interp(np.linspace(0, len(known) - 1, timeline.DRAWS), np.arange(len(known)), known)
        steady_ms = played.parts.sum() + self.unexplained_ms
        return (
            steady_ms + np.random.default_rng(0).permutation(spread) + played.jitter_ms() + played.loss_ms(loss_scale)
        )


def machines(*tables: pd.DataFrame) -> list[str]:
    """The distinct hosts, processors and builds that these rows came from."""
    known = [table.reindex(columns=["measurement", "host", "arch"]).drop_duplicates() for table in tables]
    rows = pd.concat(known, ignore_index=True)
    rows = rows.assign(**arms.provenance(rows)).drop(columns="measurement")
    return list(dict.fromkeys(arms.label(row) for row in rows.to_dict("records")))


def _one_machine(*tables: pd.DataFrame) -> None:
    if len(found := machines(*tables)) > 1:
        raise InputError(
            f"These rows come from {len(found)} machines or builds ({'; '.join(found)}), and a model describes one. "
            "Measure them all on one host, or select one host's rows."
        )


def _connections(samples: pd.DataFrame) -> Iterator[tuple[Key, pd.DataFrame]]:
    """The attempts of each configuration on each link."""
    if not isinstance(samples, pd.DataFrame):
        raise InputError(f"Expected a DataFrame of samples, not {type(samples).__name__}.")
    for column in ("layer", "status", "group", "signature", "link"):
        arms.require(samples, column)
    rows = samples[samples["layer"].isin(_METRICS) & ~arms.flag(samples, "warmup")]
    rows = rows.assign(**{name: arms.flag(rows, name) for name in Key._fields[3:]})
    rows = rows.drop(columns=rows.filter(regex="_step_|_count$").columns).copy()  # narrow frames split faster
    for layer, part in rows.groupby("layer", observed=True):
        if varied := [name for name in _FIXED if name in part and part[name].nunique() > 1]:
            raise InputError(f"The {layer} rows differ in {varied[0]}, which the model leaves out. Select one value.")
    for (*values, _), part in rows.groupby([*Key._fields, "link"], sort=False, observed=True):
        done = part.filter(["implementation", "transport", "hello_retries"])[part["status"] == "ok"]
        if not len(done):
            continue
        if any(name in done and done[name].eq(bad).any() for name, bad in (("transport", "tcp"), ("hello_retries", 1))):
            raise InputError("The model has no HelloRetryRequest and no OpenVPN over TCP. Leave those rows out.")
        if "implementation" in done and done["implementation"].nunique() > 1:
            raise InputError(f"{values[1]} ran in several implementations. Select the rows of one.")
        yield Key(*values[:3], *map(bool, values[3:])), part


def _handshake(values: Any) -> Handshake:
    """From a mapping of message sizes, CPU times and operation times, named as in the rows of `pqlab.tls`."""

    def op(side: str, *names: str) -> float:
        return sum(values.get(f"{side}_op_{name}_ms", 0) for name in names)

    def sealed(side: str, *names: str) -> float:
        return sum(record_bytes(values.get(f"{side}_{name}_bytes", 0), sealed=True) for name in names)

    def proof(side: str, peer: str) -> tuple[Message, ...]:
        return (
            Message(sealed(side, "certificate"), 0, op(peer, "verify_chain")),
            Message(sealed(side, "certificate_verify"), op(side, "sign"), op(peer, "verify")),
            Message(sealed(side, "finished")),
        )

    hello = Message(record_bytes(values["client_hello_bytes"], sealed=False), op("client", "keygen"))
    answer = Message(
        record_bytes(values["server_hello_bytes"], sealed=False) + _CHANGE_CIPHER_SPEC_BYTES,
        op("server", "keygen", "derive", "encaps"),
        op("client", "derive", "decaps"),
    )
    reply = (answer, Message(sealed("server", "extensions", "certificate_request")), *proof("server", "client"))
    finish = (Message(_CHANGE_CIPHER_SPEC_BYTES), *proof("client", "server"))
    return Handshake(hello, reply, finish, (values["client_other_ms"], values["server_other_ms"]))


def _inputs(rows: pd.DataFrame) -> pd.Series:
    """The medians that describe traced handshakes."""
    rows = rows[rows["status"].eq("ok") & arms.flag(rows, "traced")]
    values = rows.filter(regex=r"^(client|server)_(op_.*_ms|.*_bytes)$").astype(float).dropna(axis=1, how="all")
    for side in ("client", "server") if len(rows) else ():
        if f"{side}_cpu_ms" not in rows or rows[f"{side}_cpu_ms"].isna().all():
            raise InputError("The model needs the CPU time of both sides. Measure with the default server, the probe.")
        values[f"{side}_other_ms"] = rows[f"{side}_cpu_ms"] - values.filter(like=f"{side}_op_").sum(axis=1)
    return values.median()


def _link_of(rows: pd.DataFrame) -> links.Link:
    row = rows.iloc[0]
    if row["link"] in ("real network", "unshaped") or pd.isna(row.get("rtt_ms")):
        raise InputError(f"The link {row['link']!r} was not shaped by the lab, so its parameters are unknown.")
    given = {name: row[name] for name in links.Link().columns() if pd.notna(row[name])}
    if bursts := [given.pop(name) for name in links.BURST_KEYS if name in given]:
        given |= {"loss_pct": 0, "gilbert_elliott": bursts}
    return links.Link(**given, label=row["link"])


class Model:
    """What `fit` learnt. Every time that it predicts is modelled, and its tables say so."""

    def __init__(self, samples: pd.DataFrame) -> None:
        ideal = {key: rows for key, rows in _connections(samples) if rows["link"].iloc[0] in _IDEAL}
        _one_machine(samples)
        self._origin = samples.reindex(columns=["measurement", "host", "arch"]).drop_duplicates()
        self._primitives = samples[
            samples["layer"].eq("primitives") & samples["status"].eq("ok") & ~arms.flag(samples, "warmup")
        ]
        inputs = {key: _inputs(rows) for key, rows in ideal.items() if key.layer == "tls"}
        self._inputs = {key: values for key, values in inputs.items() if len(values)}
        if not self._inputs:
            raise InputError("The model needs traced handshakes on an ideal link: pqlab.tls(..., traced=True).")
        self._fitted = ideal
        self._profiles: dict[Key, Profile] = {}
        for key, rows in ideal.items():
            if key.traced in self._inputs:
                done = rows[rows["status"] == "ok"]
                times = arms.numbers(done[_METRICS[key.layer]])
                body_bytes = float(done["body_bytes"].iloc[0]) if key.layer == "https" else 0
                bare = Profile(_handshake(self._inputs[key.traced]), body_bytes=body_bytes)
                rest_ms = np.median(times) - bare.play(key.layer, links.Link()).parts.sum()
                self._profiles[key] = replace(bare, unexplained_ms=rest_ms, spread_ms=times - np.median(times))

    def __repr__(self) -> str:
        return f"<Model of {len(self._profiles)} configurations on {machines(self._origin)[0]}>"

    def _primitive(self, name: str, operation: str, column: str = "time_us") -> float:
        rows = self._primitives
        rows = rows[rows["algorithm"].eq(name) & rows["operation"].eq(operation)] if len(rows) else rows
        if rows.empty or rows["implementation"].nunique() > 1:
            raise InputError(
                f"The model has no traced handshake of this configuration, so it needs {name} in one implementation "
                "from pqlab.primitives(..., dhkem=False). Add either to the rows that it is fitted to."
            )
        return float(rows[column].median())

    def _from_primitives(self, key: Key) -> pd.Series:
        """What the primitives and the catalogue say of a handshake: its operations, and its keys and signatures."""
        group, (leaf, *issuers) = algorithms.resolve(key.group, "group"), key.signature.split(":")
        issuers = issuers or [leaf]
        sent = [leaf, *issuers[:-1]]
        times_us = {
            "client_op_keygen_ms": self._primitive(group.name, "keygen"),
            "server_op_encaps_ms": self._primitive(group.name, "encaps"),
            "client_op_decaps_ms": self._primitive(group.name, "decaps"),
            "server_op_sign_ms": self._primitive(leaf, "sign"),
            "client_op_verify_ms": self._primitive(leaf, "verify"),
            "client_op_verify_chain_ms": sum(self._primitive(name, "verify") for name in issuers),
        }
        sizes = {
            "client_hello_bytes": group.client_share_bytes,
            "server_hello_bytes": group.server_share_bytes,
            "server_certificate_bytes": sum(self._primitive(name, "sign", "public_key_bytes") for name in sent)
            + sum(self._primitive(name, "sign", "signature_bytes") for name in issuers),
            "server_certificate_verify_bytes": self._primitive(leaf, "sign", "signature_bytes"),
        }
        return pd.Series({name: us / 1000 for name, us in times_us.items()} | sizes, dtype=float)

    def _unseen(self, key: Key) -> Profile:
        """A handshake that was never run: its primitives, plus what the fitted handshakes have beyond theirs."""
        plain = {each: self._from_primitives(each) for each in self._inputs if each == Key("tls", *each[1:3])}
        if key != Key("tls", *key[1:3]) or not plain:
            raise InputError(
                f"The model was not fitted to {arms.label(key._asdict())}. Add its rows from an ideal link, and those "
                f"of pqlab.tls(..., traced=True, mutual={key.traced.mutual}, send_root={key.traced.send_root})."
            )
        extras = pd.DataFrame([self._inputs[each].sub(bare, fill_value=0) for each, bare in plain.items()])
        certificates = {each: max(1, each.signature.count(":")) for each in (*plain, key)}
        extras["server_certificate_bytes"] /= [certificates[each] for each in plain]
        usual = extras.filter(regex="_bytes$|_other_ms$").median()

        def built(each: Key, bare: pd.Series) -> Profile:
            values = bare.add(usual, fill_value=0)
            values["server_certificate_bytes"] += (certificates[each] - 1) * usual["server_certificate_bytes"]
            return Profile(_handshake(values))

        def ideal_ms(profile: Profile) -> float:
            return profile.play("tls", links.Link()).parts.sum() + profile.unexplained_ms

        gaps = [ideal_ms(self._profiles[each]) - ideal_ms(built(each, bare)) for each, bare in plain.items()]
        return replace(built(key, self._from_primitives(key)), unexplained_ms=float(np.median(gaps)))

    def _row(self, key: Key, profile: Profile, link: links.Link, q: float | None) -> dict[str, Any]:
        played = profile.play(key.layer, link)

        def taken(draws: np.ndarray) -> float:
            return float(draws.mean() if q is None else np.quantile(draws, q))

        predicted_ms = taken(profile.draws(played))
        parts = dict(zip(timeline.PARTS, played.parts, strict=True))
        parts["loss"] = predicted_ms - taken(profile.draws(played, 0))
        parts["unexplained"] = predicted_ms - sum(parts.values())
        row = key._asdict() | {"link": link.name} | link.columns() | {f"{name}_ms": parts[name] for name in PARTS}
        return row | {"predicted_ms": predicted_ms, "dominant": max(parts, key=lambda name: parts[name])}

    def predict(self, link: Any = None, *, statistic: str = "median") -> pd.DataFrame:
        """The time of every fitted configuration on one link or a list, and its parts."""
        q = stats.bootstrap.probability(statistic)
        cases = itertools.product(links.resolve_all(link), self._profiles.items())
        return pd.DataFrame([self._row(key, profile, each, q) for each, (key, profile) in cases]).assign(
            statistic=statistic, modelled=True
        )

    def regimes(
        self,
        *,
        rtt_ms: Iterable[float] = (0, 0.3, 1, 3, 10, 30, 100, 300),
        bandwidth_mbit_per_s: Iterable[float] = (0.3, 1, 3, 10, 30, 100, 1000),
        loss_pct: Iterable[float] = (0, 1, 5),
        statistic: str = "mean",
    ) -> pd.DataFrame:
        """`predict` over a grid of links. The mean is the default because a median hides most of what loss costs."""
        grid = itertools.product(rtt_ms, bandwidth_mbit_per_s, loss_pct)
        every = [links.Link(rtt_ms=rtt, bandwidth_mbit_per_s=rate, loss_pct=loss) for rtt, rate, loss in grid]
        return self.predict(every, statistic=statistic)

    def explain(self, samples: pd.DataFrame) -> pd.DataFrame:
        """Measured medians beside the model's, for each configuration and link in `samples`.

        `unexplained_ms` is what the other parts leave of the measured time. `held_out` says what the model had not
        seen: "nothing", the "link", the "algorithm" (one or both, in any handshake) or only their "combination".
        """
        found, profiles = [], dict(self._profiles)
        connections = list(_connections(samples))
        _one_machine(self._origin, samples)
        seen = {name for key in self._inputs for name in (key.group, *key.signature.split(":"))}
        for key, rows in connections:
            if key in self._profiles:
                held_out = "nothing" if rows["link"].iloc[0] in _IDEAL else "link"
                list(_connections(pd.concat([self._fitted[key], rows])))  # refuses other settings than were fitted
            else:
                held_out = "combination" if {key.group, *key.signature.split(":")} <= seen else "algorithm"
            if key not in profiles:
                profiles[key] = self._unseen(key)
            row = self._row(key, profiles[key], _link_of(rows), 0.5)
            pool = [name for name in ("run", "traced", "rate_per_s", "overlapped") if name in rows]
            measured = stats.summarize(rows, _METRICS[key.layer], percentiles=(), pool=pool).iloc[0]
            row |= {f"measured_ms{end}": measured[f"median{end}"] for end in ("", "_low", "_high", "_bound")}
            row["unexplained_ms"] += measured["median"] - row["predicted_ms"]
            row["dominant"] = max(PARTS, key=lambda name: row[f"{name}_ms"])
            error = math.nan if measured["median_bound"] else 100 * (row["predicted_ms"] / measured["median"] - 1)
            found.append(row | {"error_pct": error, "held_out": held_out, "attempts": measured["attempts"]})
        if not found:
            raise InputError("No TLS, HTTPS or OpenVPN attempt in these rows was ok. Their `error` column says why.")
        return pd.DataFrame(found).assign(modelled=True)


def fit(samples: pd.DataFrame) -> Model:
    """A model from one machine's rows. It reads the primitives and the ideal link, and no other link."""
    return Model(samples)


def errors(explained: pd.DataFrame) -> pd.DataFrame:
    """The median and the worst size of the error in a table from `explain`, over its held-out cases."""
    rows = explained[explained["held_out"].ne("nothing") & explained["error_pct"].notna()]
    rows = rows.assign(size=rows["error_pct"].abs(), lossy=rows["loss_pct"] > 0)
    found = []
    for (layer, held_out, lossy), part in rows.groupby(["layer", "held_out", "lossy"], sort=False):
        worst = part.loc[part["size"].idxmax()]
        row = {"layer": layer, "held_out": held_out, "lossy": lossy, "cases": len(part)}
        row |= {"median_error_pct": part["size"].median(), "worst_error_pct": worst["size"]}
        found.append(row | {"worst_case": f"{worst['group']} + {worst['signature']} on {worst['link']}"})
    columns = ["layer", "held_out", "lossy", "cases", "median_error_pct", "worst_error_pct", "worst_case"]
    return pd.DataFrame(found, columns=columns)
