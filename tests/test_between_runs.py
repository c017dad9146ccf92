"""Intervals that hold from one run to the next: the machine's spread, blocks of time, and the scatter of signing."""

import numpy as np
import pandas as pd
import pytest
from test_stats import METRIC, made

import pqlab
from pqlab import results
from pqlab.measure import history
from pqlab.stats import blocks, bootstrap

pytestmark = pytest.mark.filterwarnings("ignore::pqlab.errors.LabWarning")


@pytest.fixture(autouse=True)
def fresh_and_quick(tmp_path, monkeypatch):
    monkeypatch.setenv("PQLAB_HISTORY", str(tmp_path / "history"))
    monkeypatch.setattr(bootstrap, "RESAMPLES", 400)
    bootstrap._draw.cache_clear()
    yield
    bootstrap._draw.cache_clear()


def call(number, speed, own=1.0, rtt_ms=0, every_s=45):
    """Steady rounds on a machine that has this speed for the whole call."""
    rows = made({"a": speed, "b": 1.3 * speed * own}, within=0.02, each=3, seed=number, measurement=f"m{number}")
    rows = rows.assign(client_cpu_ms=rows[METRIC], rtt_ms=rtt_ms, measured_at_s=1e9 + every_s * number, software="x")
    return rows.assign(**{METRIC: rows[METRIC] + rtt_ms})


def holding(table, column):
    median = table[column].median()
    return ((table[f"{column}_low"] <= median) & (median <= table[f"{column}_high"])).mean()


@pytest.mark.parametrize(
    ("machine", "rtt_ms"),
    [("restless", 20), *(pytest.param(name, 0, marks=pytest.mark.on_request) for name in ("steady", "two speeds"))],
)
def test_intervals_hold_between_runs_and_are_not_too_wide(machine, rtt_ms):
    rng = np.random.default_rng(1)
    speeds = {
        "steady": np.exp(rng.normal(0, 0.015, 40)),
        "restless": np.exp(rng.normal(0, 0.15, 40)),
        "two speeds": np.where(rng.random(40) < 0.3, 1.4, 1),
    }[machine]
    calls = [call(number, speed, np.exp(rng.normal(0, 0.01)), rtt_ms) for number, speed in enumerate(speeds)]
    table = pd.concat(pqlab.compare(history.learn(rows, "here", keep=True)[0], METRIC, "a") for rows in calls)
    for column in ("baseline_value", "difference", "ratio"):
        width = (table[f"{column}_high"] - table[f"{column}_low"]).median() / (3.92 * table[column].std())
        assert holding(table, column) >= 0.85 and width <= 2, (column, holding(table, column), width)


@pytest.mark.parametrize("rtt_ms", [0, 20])
def test_the_reference_explains_only_the_spread_that_it_shares(rtt_ms):
    speeds = np.exp(np.random.default_rng(0).normal(0, 0.2, 12))
    for number, speed in enumerate(speeds):
        rows = call(number, speed, rtt_ms=rtt_ms)
        (shared,) = history.learn(rows.assign(reference_us=500 * speed), "here", keep=True)[1].values()
        (apart,) = history.learn(rows.assign(reference_us=500 / speed), "there", keep=True)[1].values()
    assert shared.scaled_spread_pct < 4 < 10 < shared.run_spread_pct == apart.run_spread_pct < apart.scaled_spread_pct


def test_the_error_of_a_blocks_few_rounds_is_not_learned_as_scaled_spread():
    rng = np.random.default_rng(0)
    for number in range(40):
        rows = call(number, 1).query("round < 4")
        rows = rows.assign(**{METRIC: rows[METRIC] * np.exp(rng.normal(0, 0.1, 4))[rows["round"]]}, reference_us=500.0)
        (learned,) = history.learn(rows, "here", keep=True)[1].values()
    assert learned.scaled_spread_pct < 3  # a block's median has an error of over 5%


@pytest.mark.parametrize(("own_pct", "least_pct", "most_pct"), [(0, 0, 2), (10, 6, 16)])
def test_calls_of_different_algorithms_do_not_take_the_machines_speed_for_their_own(own_pct, least_pct, most_pct):
    rng = np.random.default_rng(0)
    for number in range(16):
        speed, groups = rng.choice([1, 1.4]), rng.choice(list("abcdefgh"), 3, replace=False)
        medians = {str(group): speed * np.exp(rng.normal(0, own_pct / 100)) for group in groups}
        rows = made(medians, within=0.02, each=3, seed=number, measured_at_s=1e9 + 45 * number)
        (learned,) = history.learn(rows, "here", keep=True)[1].values()
    assert least_pct < learned.pair_spread_pct < most_pct and learned.run_spread_pct > 15


def test_the_luck_of_a_lossy_link_is_not_learned_as_the_spread_of_a_steady_one():
    for number, luck in enumerate([1, 2, 1, 3, 1, 2]):
        history.learn(call(number, 1, luck, rtt_ms=20).assign(loss_pct=12.0), "here", keep=True)
    assert history.learn(call(6, 1, rtt_ms=20).assign(loss_pct=0.0), "here", keep=True)[1] == {
        "shaped": history.Spread()
    }


def test_calls_in_quick_succession_teach_nothing():
    for number in range(8):
        spreads = history.learn(call(number, 1, every_s=2), "here", keep=True)[1]
    assert spreads == {"unshaped": history.Spread()}


def test_a_target_that_became_slower_does_not_hide_it_as_spread():
    speeds = np.exp(np.random.default_rng(0).normal(0, 0.02, 10)) * np.repeat([1, 1.3], 5)
    for number, speed in enumerate(speeds):
        spreads = history.learn(call(number, speed).assign(target="a tag"), "here", keep=True)[1]
    assert 1 < spreads["target"].run_spread_pct < 6


def test_the_readmes_comparison_holds_over_the_four_times_that_it_was_recorded(release_runs):
    names = ["00-start-here/handshakes", "00-start-here/signatures", "02-tls-handshake/handshakes", "09-x86-and-arm"]
    runs = [pqlab.load(release_runs / name).query("layer == 'tls' and signature == 'Ed25519'") for name in names]
    table = pd.concat(pqlab.compare(rows[rows.link == "ideal"], METRIC, "x25519") for rows in runs)
    table = table[table.group == "X25519MLKEM768"]
    assert len(table) == 4 and [holding(table, name) for name in ("baseline_value", "difference", "ratio")] == [1] * 3


def test_blocks_minutes_apart_narrow_an_interval_and_show_their_own_spread():
    def half_width(speeds, every_s, spread_pct):
        rows = pd.concat(call(number, speed, every_s=every_s) for number, speed in enumerate(speeds))
        row = pqlab.summarize(rows.assign(run_spread_pct=spread_pct, pair_spread_pct=0), METRIC).iloc[0]
        return (row.median_high - row.median_low) / 2

    assert half_width([1] * 5, 1, 10) == pytest.approx(1.96 * 0.1, rel=0.05)
    assert half_width([1] * 5, 60, 10) == pytest.approx(1.96 * 0.1 / 5**0.5, rel=0.05)
    speeds = [0.8, 0.9, 1, 1.1, 1.2]
    assert half_width(speeds, 60, 1) == pytest.approx(2.776 * np.std(speeds, ddof=1) / 5**0.5, rel=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_blocks_start_far_enough_apart_and_are_few(seed):
    times = np.sort(np.random.default_rng(seed).uniform(0, 10**seed, 300))
    starts = pd.Series(times).groupby(blocks.cut(times)).min()
    assert (starts.diff().dropna() >= blocks.APART_S).all() and len(starts) <= blocks.MOST_BLOCKS


def test_only_computing_drifts():
    near, far = (pqlab.summarize(call(0, 1, rtt_ms=rtt_ms), METRIC).iloc[0] for rtt_ms in (0, 100))
    assert far.median_high - far["median"] == pytest.approx(near.median_high - near["median"], rel=0.05)
    size = pqlab.summarize(call(0, 1).assign(server_bytes=900), "server_bytes").iloc[0]
    assert size.median_low == size.median_high == 900


def test_the_round_trips_of_a_login_after_its_handshake_do_not_drift():
    rows = call(0, 1).drop(columns="client_cpu_ms").assign(rtt_ms=40, round_trips=3, total_round_trips=9)
    row = pqlab.summarize(rows.assign(total_ms=360 + 100 * rows[METRIC]), "total_ms").iloc[0]
    assert row["median"] - row.median_low == pytest.approx(100 * (1 - np.exp(-1.96 * 0.2)), rel=0.1)


def test_what_a_browser_computes_outside_its_handshake_does_not_drift():
    rows = call(0, 1).assign(client="chromium", rtt_ms=40, client_cpu_ms=140)
    row = pqlab.summarize(rows.assign(**{METRIC: 40 + 3 * rows[METRIC]}), METRIC).iloc[0]
    assert row["median"] - row.median_low == pytest.approx(3 * (1 - np.exp(-1.96 * 0.2)), rel=0.1)


def test_a_stored_run_gives_the_same_intervals_anywhere(local, tmp_path, monkeypatch):
    samples = pqlab.tls("x25519, X25519MLKEM768", "ML-DSA-65", n=12, rounds=4, host=local)
    (manifest,) = results.manifests(samples)
    assert manifest["notes"]["spread"] == {"unshaped": history.Spread()._asdict()}
    here = pqlab.compare(samples, METRIC, "x25519").filter(regex="_low|_high")
    folder, sheet = pqlab.save(samples, tmp_path), pqlab.to_csv(samples, tmp_path / "rows.csv")
    monkeypatch.setenv("PQLAB_HISTORY", str(tmp_path / "another machine"))
    for rows in (pqlab.load(folder), pd.read_csv(sheet)):
        assert pqlab.compare(rows, METRIC, "x25519")[here.columns].values == pytest.approx(here.values)


def test_a_captures_intervals_say_what_they_describe():
    rows = made({"a": 1}).drop(columns=["round", "measurement"])
    assert "not another run or capture" in pqlab.summarize(rows, METRIC).note[0]


@pytest.mark.parametrize("rounds", [1, 3])
def test_a_whole_round_trip_is_never_undecided(rounds):
    slow = made({f"{number}": 63 for number in range(8)}, rounds, 2, 0.005, measurement="tcp", layer="tls")
    quick = made({f"{number}": 46 for number in range(8)}, rounds, 2, 0.01, 0.04, measurement="quic", layer="quic")
    rows = pd.concat([slow, quick]).assign(rtt_ms=20, client_cpu_ms=5, software="x")
    assert set(pqlab.compare(rows, METRIC, {"layer": "tls"}).verdict) == {"faster"}


def signed(seed, rests, beside_ms=0.0):
    """Handshakes that add ML-DSA's signing to the rest. `beside_ms` of the last one's rest runs meanwhile."""
    rows = made(rests, rounds=20, within=0.03, shared=0.02, seed=seed, signature="ML-DSA-65", software="x")
    signing = 0.1 + 0.15 * np.random.default_rng(seed).geometric(1 / 5.1, len(rows))
    hidden = np.minimum(signing, beside_ms * rows.group.eq(list(rests)[-1]))
    return rows.assign(signing_ms=signing, **{METRIC: rows[METRIC] + signing - hidden})


def test_a_small_slowdown_is_found_beside_ml_dsa():
    table = pd.concat(pqlab.compare(signed(seed, {"a": 1, "b": 1.085}), METRIC, "a") for seed in range(20))
    assert table.different.mean() >= 0.8 and table.ratio.median() == pytest.approx(1.05, abs=0.005)
    assert (table.value - table.baseline_value).to_numpy() == pytest.approx(table.difference)
    assert table.note.str.contains("signing times").all()


def test_signing_stays_in_where_it_is_the_subject_or_runs_beside_a_slow_kem():
    rows = signed(0, {"a": 1, "b": 1})
    other_signature = rows.assign(signature=rows.signature.where(rows.group == "a", "ML-DSA-87"), group="a")
    tables = [
        pqlab.compare(signed(0, {"a": 1, "b": 3}, beside_ms=2), METRIC, "a"),
        pqlab.compare(other_signature, METRIC, "ML-DSA-65"),
        pqlab.compare(rows, METRIC, "a", statistic="p95"),
    ]
    assert [table.note[0] for table in tables] == [""] * 3
