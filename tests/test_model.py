"""The model and the advice: arithmetic on made-up handshakes, then real ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pqlab
from pqlab import charts
from pqlab.analysis import advice, model
from pqlab.analysis.timeline import Handshake, Message, Timeline
from pqlab.errors import InputError
from pqlab.link import Link

pytestmark = pytest.mark.filterwarnings("ignore::pqlab.errors.LabWarning")
NARROW = Link(rtt_ms=20, bandwidth_mbit_per_s=5, initial_window_segments=3)


def played(reply_bytes, layer="tls", **link):
    handshake = Handshake(Message(200), (Message(reply_bytes),), (Message(60),), (0, 0))
    return Timeline(layer, Link(**link)).play(handshake)


@pytest.mark.parametrize(
    ("layer", "size", "trips"),
    [
        *[("tls", 1448 * 10, 2), ("tls", 1448 * 10 + 1, 3), ("tls", 1448 * 30, 3), ("tls", 1448 * 30 + 1, 4)],
        *[("https", 1000, 3), ("vpn", 1184 * 6, 4), ("vpn", 1184 * 6 + 1, 5), ("vpn", 1184 * 12 + 1, 6)],
    ],
)
def test_windows_cost_whole_round_trips(layer, size, trips):
    assert played(size, layer, rtt_ms=10).parts.tolist() == pytest.approx([0, 0, 10 * trips, 0])


def test_transmission_is_frames_over_rate():
    more = played(1448 * 5, bandwidth_mbit_per_s=1).parts - played(1448, bandwidth_mbit_per_s=1).parts
    assert more.tolist() == pytest.approx([0, 0, 0, 4 * 1514 * 8 / 1000])


def test_overlapping_work_counts_once():
    reply = (Message(5000, read_ms=3), Message(100, make_ms=2))
    parts = Timeline("tls", Link()).play(Handshake(Message(200), reply, (Message(60),), (0, 0))).parts
    assert parts.tolist() == [3, 0, 0, 0]


def test_loss_follows_the_timers():
    draws = played(1000, rtt_ms=10, loss_pct=5).loss_ms()
    assert (draws == 0).mean() == pytest.approx(0.95**4, abs=0.01)
    assert (draws >= 1000).mean() == pytest.approx(1 - 0.95**2, abs=0.01)
    assert draws[draws > 0].min() == 210
    assert not played(1000, rtt_ms=10).loss_ms().any()


@pytest.fixture(scope="module")
def survey(local):
    groups, signatures = "X25519MLKEM768, MLKEM1024", "ECDSA-P256, ML-DSA-87"
    return advice.survey(groups, signatures, n=6, rounds=3, host=local, seed=1)


@pytest.fixture(scope="module")
def layers(local):
    common = {"pairs": [("X25519MLKEM768", "ML-DSA-65")], "rounds": 1, "host": local}
    parts = [
        pqlab.primitives("X25519MLKEM768, ML-DSA-65, MLKEM512, ML-DSA-44", n=5, rounds=1, dhkem=False, host=local),
        pqlab.tls(n=3, traced=True, link=[None, NARROW], **common),
        pqlab.tls(n=3, traced=True, mutual=True, send_root=True, **common),
        pqlab.vpn(n=1, **common),
    ]
    return pd.concat(parts, ignore_index=True)


def test_bytes_and_round_trips_match_real_connections(layers):
    fitted = model.fit(layers)
    profile = fitted._profiles[model.Key("tls", "X25519MLKEM768", "ML-DSA-65")]
    real = layers[layers["layer"].eq("tls") & layers["mutual"].eq(False)]
    assert sum(each.size_bytes for each in profile.handshake.reply) == real["server_bytes"].median()
    tunnel = fitted.predict({"rtt_ms": 100}).set_index("layer").loc["vpn"]
    assert tunnel["round_trips_ms"] / 100 == layers[layers["layer"] == "vpn"]["round_trips"].median()


def test_parts_add_up_and_shaped_links_are_not_fitted(layers):
    table = model.fit(layers).explain(layers)
    assert np.allclose(table[[f"{part}_ms" for part in model.PARTS]].sum(axis=1), table["measured_ms"])
    assert table["modelled"].all() and set(table["held_out"]) == {"nothing", "link"}
    blind = model.fit(layers[layers["link"] != NARROW.name]).explain(layers)
    assert blind["predicted_ms"].tolist() == table["predicted_ms"].tolist()
    assert model.errors(table)["cases"].tolist() == [1]
    grid = model.fit(layers).regimes(rtt_ms=[0, 300], bandwidth_mbit_per_s=[0.1, 1000], loss_pct=[0, 20])
    assert {"round_trips", "transmission", "loss"} <= set(grid["dominant"])
    for chart in (charts.model.split(table), charts.model.errors(table), charts.model.regimes(grid)):
        assert "odel" in str(charts.style.spec(chart)["title"])


def test_an_unseen_algorithm_gets_its_sizes_from_the_primitives(layers, local):
    other = pqlab.tls("MLKEM512", "ML-DSA-44", n=1, host=local)
    fitted = model.fit(layers)
    assert fitted.explain(other)["held_out"].tolist() == ["algorithm"]
    reply = fitted._unseen(model.Key("tls", "MLKEM512", "ML-DSA-44")).handshake.reply
    assert sum(each.size_bytes for each in reply) == pytest.approx(other["server_bytes"].median(), abs=10)
    with pytest.raises(InputError, match="primitives"):
        model.fit(layers[layers["layer"] != "primitives"]).explain(other)


def test_unlike_rows_are_refused(layers):
    fitted, shaped = model.fit(layers), layers[layers["link"] == NARROW.name]
    for changes, cause in [
        ({"host": "elsewhere"}, "2 machines"),
        ({"cipher": "other"}, "cipher"),
        ({"link": "real network"}, "not shaped"),
        ({"status": "failed"}, "was ok"),
    ]:
        with pytest.raises(InputError, match=cause):
            fitted.explain(shaped.assign(**changes))
    with pytest.raises(InputError, match="traced"):
        model.fit(layers.assign(traced=False))


@pytest.mark.parametrize(
    ("needs", "label"),
    [
        ({}, "X25519MLKEM768 + ECDSA-P256"),
        ({"policy": " Post Quantum"}, "X25519MLKEM768 + ML-DSA-87"),
        ({"policy": "cnsa2"}, "MLKEM1024 + ML-DSA-87"),
        ({"level": 5, "hybrid": False}, "MLKEM1024 + ECDSA-P256"),
    ],
)
def test_the_policy_decides_even_when_nothing_meets_the_budget(survey, needs, label):
    for budget_ms, words in ((10_000, "deploy"), (50, "Nothing that the policy")):
        asked = advice.Needs(budget_ms=budget_ms, **needs)
        table = advice.rank(survey, asked)
        assert table[table["chosen"]]["label"].tolist() == [label]
        assert words in advice.explain(table, asked)[0]
        assert (table["latency_ms_low"] < table["latency_ms"]).all() and not table.query("baseline")["allowed"].any()


def test_nothing_allowed_is_said(survey):
    needs = advice.Needs(level=5)
    table = advice.rank(survey, needs)
    assert "None of the configurations" in advice.explain(table, needs)[0]
    assert charts.style.spec(charts.model.ranking(table))
    with pytest.raises(InputError, match="no allowed"):
        advice.confirm(table, needs)
    weak = survey.assign(cipher="TLS_AES_128_GCM_SHA256")
    assert not advice.rank(weak, advice.Needs(policy="CNSA 2.0"))["allowed"].any()


def test_costs_follow_the_rate_and_resumption(survey):
    needs = advice.Needs(policy="CNSA 2.0", rate_per_s=2000)
    new, half, resumed = (advice.rank(survey, replace(needs, resumed_pct=pct)).iloc[0] for pct in (0, 50, 100))
    rows = survey.query("group == 'MLKEM1024' and signature == @new.signature and not resumed and not warmup")
    assert new["cores"] == pytest.approx(2 * rows["server_cpu_ms"].mean())
    assert 1 < new["out_mbit_per_s"] / (2000 * 8 * rows["server_bytes"].mean() / 1e6) < 1.1
    assert half["cores"] == pytest.approx((new["cores"] + resumed["cores"]) / 2)
    assert resumed["out_mbit_per_s"] < new["out_mbit_per_s"] / 5


def test_confirmation_counts_only_the_same_link_and_machine(survey, local):
    needs = advice.Needs(link={"rtt_ms": 2}, budget_ms=5000, percentile=50, resumed_pct=50)
    table = advice.rank(survey, needs)
    measured = advice.confirm(table, needs, n=6, rounds=1, host=local)
    assert advice.check(table, needs, measured, survey)["verdict"].tolist() == ["meets"] * 2
    lost = measured.assign(status="timeout", total_ms=np.nan)
    assert advice.check(table, needs, lost, survey)["verdict"].tolist() == ["misses"] * 2
    for asked, rows, cause in [
        (replace(needs, link="wan"), measured, "another link"),
        (needs, measured.assign(host="elsewhere"), "another machine"),
        (needs, measured[~measured["resumed"]], "does not hold"),
    ]:
        checked = advice.check(table, asked, rows, survey)
        assert checked["note"].str.contains(cause).all() and checked[["verdict", "error_pct"]].isna().all().all()


@pytest.mark.parametrize(
    "bad", [{"policy": "fast"}, {"level": 6}, {"budget_ms": "5 ms"}, {"resumed_pct": float("nan")}, {"hybrid": "no"}]
)
def test_bad_needs_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        advice.Needs(**bad)
