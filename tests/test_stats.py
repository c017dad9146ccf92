import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t as student
from statsmodels.stats.multitest import multipletests

import pqlab
from pqlab import published, results, stats
from pqlab.errors import InputError, LabWarning
from pqlab.stats import arms, bootstrap, comparison, intervals
from pqlab.stats.columns import STATUSES
from pqlab.stats.comparison import holm

METRIC = "handshake_ms"


def made(medians, rounds=10, each=10, within=0.05, between=0.0, shared=0.0, seed=0, **columns):
    """Log-normal times, with an effect for each round that the groups share and one that they do not."""
    rng = np.random.default_rng(seed)
    common, number = rng.normal(0, shared, (rounds, 1)), np.repeat(np.arange(rounds), each)
    parts = []
    for group, median in medians.items():
        logs = common + rng.normal(0, between, (rounds, 1)) + rng.normal(0, within, (rounds, each))
        parts.append(pd.DataFrame({"group": group, "round": number, METRIC: median * np.exp(logs).ravel()}))
    fixed = {"layer": "tls", "measurement": "m", "warmup": False, "status": "ok", "error": "", "timeout_ms": 500.0}
    return pd.concat(parts, ignore_index=True).assign(**fixed | columns)


def lose(samples, rows, status="timeout"):
    samples.loc[rows, ["status", "error", METRIC]] = [status, "the reason", np.nan]
    return samples


@pytest.mark.parametrize("each", [1, 7, 300])
def test_a_summary_agrees_with_numpy(each):
    samples = made({"x25519": 2}, each=each, within=0.6)
    warm = samples[:3].assign(warmup=True, handshake_ms=1e6)
    row, values = pqlab.summarize(pd.concat([warm, samples]), METRIC).iloc[0], samples[METRIC]
    q1, median, q3, p95 = np.percentile(values, [25, 50, 75, 95])
    expected = {"n": len(values), "mean": values.mean(), "sd": values.std(), "cv": values.std() / values.mean()}
    expected |= {"median": median, "p95": p95, "iqr": q3 - q1}
    expected["outliers"] = (~values.between(q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1))).sum()
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert 0 < row.median_low < median < row.median_high


@pytest.mark.parametrize("each, tolerance", [(9, 1e-12), (400, 0.004)])
@pytest.mark.parametrize("q", [0.5, 0.9])
def test_weighted_counts_equal_resampling_the_rounds(each, tolerance, q):
    (arm,) = arms.split(made({"a": 1}, each=each, within=0.2, between=0.05), METRIC)[1]
    (resamples,) = bootstrap.resample(arm)
    slow = [np.quantile(np.repeat(arm.values, w.astype(int)[resamples.index]), q) for w in resamples.weights[:50]]
    assert bootstrap.estimate(arm, resamples, q, 0.95).least[:50] == pytest.approx(slow, rel=tolerance)


def test_timeouts_rank_last_and_make_bounds():
    samples = lose(lose(made({"a": 1}), range(0, 100, 10)), [1, 2], "failed")
    row = pqlab.summarize(samples, METRIC).iloc[0]
    assert (row.attempts, row.n, row.timeouts, row.failures) == (100, 88, 10, 2)
    assert (row.p95, row.p95_bound, row.p95_high) == (500, True, math.inf)
    assert not row.median_bound and row["median"] == pytest.approx(np.median([*samples[METRIC].dropna(), *[500] * 10]))
    assert row["mean"] == pytest.approx(samples[METRIC].mean()) and "leave out 10 timeouts" in row.note
    size = pqlab.summarize(samples.assign(client_bytes=samples[METRIC] * 0 + 300), "client_bytes").iloc[0]
    assert (size.p95, size.p95_bound, size.timeouts) == (300, False, 10)


def test_configurations_without_a_time_still_show():
    samples = made({"x25519": 1, "hqc128": 1, "bikel1": 1})
    samples = lose(lose(samples, samples.group == "hqc128"), samples.group == "bikel1", "unsupported")
    table = pqlab.summarize(samples, METRIC).set_index("group")
    assert table.median_bound["hqc128"] and table.unsupported["bikel1"] == 100 and "the reason" in table.note["bikel1"]
    found = pqlab.compare(samples, METRIC, "x25519").set_index("group")
    assert list(found.loc["hqc128", ["verdict", "ratio_bound", "ratio_high"]]) == ["slower", ">=", math.inf]
    assert found.verdict["bikel1"] == "unsupported"
    assert pqlab.compare(samples, METRIC, "hqc128").set_index("group").ratio_bound["x25519"] == "<="
    assert pqlab.summarize(samples[:0], METRIC).empty


def test_a_mean_that_leaves_out_timeouts_is_not_tested():
    samples = lose(made({"a": 2, "b": 1}), range(100, 140))
    assert pqlab.compare(samples, METRIC, "a", statistic="mean").verdict[0] == "undecided"


def test_a_median_below_a_timer_has_an_interval_that_stays_near_the_quickest_attempt():
    samples = made({f"group {number}": 5 for number in range(30)}, rounds=20, each=15)
    samples[METRIC] += 200 * (np.random.default_rng(0).random(len(samples)) < 0.46)
    table = pqlab.summarize(samples, METRIC, percentiles=[]).query("median < 200 < median_high")
    assert len(table) >= 10 and table.median_low.between(2.5, 5.3).all()


def test_a_mean_that_hangs_on_a_few_stalls_says_so():
    samples = made({"a": 1, "b": 1})
    samples.loc[[110, 150], METRIC] = 200
    assert list(pqlab.summarize(samples, METRIC).note.str[:26]) == ["", "the mean hangs on 2 stalls"]
    with pytest.warns(LabWarning, match="For b, the mean hangs on 2 stalls"):
        assert "2 stalls" in pqlab.compare(samples, METRIC, "a", statistic="mean").note[0]
    assert pqlab.compare(samples, METRIC, "a").note[0] == ""


@pytest.mark.parametrize("median_ms", [2, 200])
def test_under_loss_a_mean_either_keeps_its_level_or_says_that_it_may_not(median_ms):
    rng, rates = np.random.default_rng(0), {f"{rate} {each}": rate for rate in (0.01, 0.2) for each in range(40)}
    samples = made(dict.fromkeys(rates, median_ms), each=15, loss_pct=1.0, server_bytes=900)
    samples[METRIC] += 1000 * (rng.random(len(samples)) < samples.group.map(rates))
    table = pqlab.summarize(samples, METRIC, percentiles=[])
    truth, warned = median_ms + 1000 * table.group.map(rates), table.note.str.contains("stall")
    covered = truth.between(table.mean_low, table.mean_high)
    assert warned[table.group.map(rates) == 0.01].all() and covered[warned].mean() < 0.9
    assert (~warned).sum() > 35 and covered[~warned].mean() >= 0.9
    assert pqlab.summarize(samples[:150], "server_bytes").note[0] == ""


def test_unlike_runs_are_pooled_only_on_request():
    samples = pd.concat([made({"a": 1}, link="lan"), made({"a": 9}, link="wan")])
    assert list(pqlab.summarize(samples, METRIC, by="group").link) == ["lan", "wan"]
    assert list(pqlab.summarize(samples, METRIC, pool="link").n) == [200]
    parts = []
    for name, version, cpu in [
        ("old", "3.5.0", "A"),
        ("again", "3.5.0", "A"),
        ("new", "3.6.0", "A"),
        ("far", "3.6.0", "B"),
    ]:
        manifest = {"id": name, "endpoints": {"client": {"cpu": cpu, "versions": {"openssl": version}}}}
        parts.append(results.with_manifests(made({"a": 1}, measurement=name), manifest))
    samples = pd.concat(parts)
    assert pqlab.summarize(samples, METRIC)[["n", "rounds"]].values.tolist() == [[200, 20], [100, 10], [100, 10]]


@pytest.mark.parametrize("seed", range(8))
def test_holms_correction_is_statsmodels(seed):
    p = pd.Series(np.random.default_rng(seed).choice([0.0, 0.001, 0.004, 0.02, 0.3, 0.9, np.nan], 2 + 3 * seed))
    corrected = holm(p)
    assert corrected.isna().equals(p.isna())
    assert corrected.dropna().to_numpy() == pytest.approx(multipletests(p.dropna(), method="holm")[1])


def test_verdicts_and_holm():
    samples = made({"secp256r1": 1, "x448": 1.3, "MLKEM512": 0.7, "MLKEM768": 1}, each=40)
    samples = pd.concat([samples, made({"hqc128": 1}, between=0.3, seed=3)])
    table = pqlab.compare(samples, METRIC, " P-256").set_index("group")
    assert table.verdict.to_dict() == {
        "x448": "slower",
        "MLKEM512": "faster",
        "MLKEM768": "equivalent",
        "hqc128": "undecided",
    }
    row, base = table.loc["x448"], samples[METRIC][samples.group == "secp256r1"]
    assert row.ratio_low < 1.3 < row.ratio_high and row.difference_low < 0.3 < row.difference_high
    assert row.glass_delta == pytest.approx(
        (samples[METRIC][samples.group == "x448"].mean() - base.mean()) / base.std()
    )
    ordered = table.sort_values("p")
    assert list(ordered.p_holm) == pytest.approx(list((ordered.p * [4, 3, 2, 1]).cummax().clip(upper=1)), abs=0)


def test_a_baseline_is_matched_under_equal_conditions():
    samples = pd.concat(
        [
            made({"x25519": 1}, link="lan", provider="default"),
            made({"hqc128": 2}, link="lan", provider="pqlab"),
            made({"x25519": 10, "hqc128": 11}, link="wan", provider="default"),
            made({"hqc128": 5}, link="far", provider="pqlab"),
        ]
    )
    table = pqlab.compare(samples, METRIC, "X25519")
    assert list(table.ratio) == pytest.approx([2, 1.1, np.nan], rel=0.03, nan_ok=True)
    assert table.verdict[2] == "no baseline"
    assert len(pqlab.compare(samples, METRIC, {"group": "x25519", "link": "LAN"})) == 4


def test_pairing_cancels_what_rounds_share():
    samples = made({"a": 1, "b": 1.1}, within=0.01, shared=0.3)
    apart = samples.assign(measurement=samples.group)
    assert list(pqlab.compare(samples, METRIC, "a").iloc[0][["paired", "verdict"]]) == [True, "slower"]
    assert list(pqlab.compare(apart, METRIC, "a").iloc[0][["paired", "verdict"]]) == [False, "undecided"]


def test_a_newcomer_is_compared_with_the_baseline_that_ran_beside_it():
    first = lose(made({"a": 1, "b": 1.2}, measurement="monday"), [0, 1])
    later = made({"a": 2, "c": 2.2}, measurement="friday")  # the machine is half as fast
    table = pqlab.compare(pd.concat([first, later]), METRIC, "a")
    assert list(table.ratio) == pytest.approx([1.2, 1.1], rel=0.02) and list(table.verdict) == ["slower"] * 2
    assert table[["baseline_n", "baseline_timeouts"]].values.tolist() == [[98, 2], [100, 0]]
    assert table.note[1] == "uses the baseline of 1 of its 2 separate measurements"


def test_emulated_rows_are_kept_out():
    samples = pd.concat([made({"a": 1, "b": 2}, emulated=False), made({"a": 9, "b": 9}, emulated=True)])
    with pytest.warns(LabWarning, match="200 rows"):
        assert list(pqlab.compare(samples, METRIC, "a").ratio) == pytest.approx([2], rel=0.05)
    with pytest.raises(InputError, match="emulated"):
        pqlab.compare(samples[samples.emulated], METRIC, "a")


def test_counts_that_never_vary_are_compared_exactly():
    samples = made({"a": 1, "b": 1}, retransmissions=0, client_bytes=[100] * 100 + [250] * 100)
    assert list(pqlab.compare(samples, "client_bytes", "a").iloc[0][["ratio_low", "verdict"]]) == [
        pytest.approx(2.5),
        "higher",
    ]
    assert pqlab.compare(samples, "retransmissions", "a").verdict[0] == "equivalent"


def test_one_round_gives_no_interval_and_no_verdict():
    row = pqlab.compare(made({"a": 1, "b": 2}, rounds=1), METRIC, "a").iloc[0]
    assert math.isnan(row.ratio_low) and row.verdict == "undecided" and "3 rounds" in row.note


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda s: pqlab.summarize(s, "handshake"), "Did you mean 'handshake_ms'"),
        (lambda s: pqlab.summarize(s, "group"), "does not hold numbers"),
        (lambda s: pqlab.summarize(s, METRIC, level=95), "level is 95"),
        (lambda s: pqlab.summarize(s, METRIC, percentiles=[100]), "not a statistic"),
        (lambda s: pqlab.compare(s, METRIC, "kyber768"), "Choose from group: x25519, MLKEM768"),
        (lambda s: pqlab.compare(s, METRIC, "x25519", margin=5), "margin is 5"),
        (lambda s: stats.quantile_regression(s, METRIC, "timeout_ms"), "cannot be told apart"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(made({"x25519": 1, "MLKEM768": 1}))


@pytest.mark.parametrize("rounds", [5, 20])
@pytest.mark.parametrize("shared, own, within", [(0, 0, 0.2), (0, 0.2, 0.03), (0.2, 0.02, 0.03)])
def test_intervals_and_tests_keep_their_level(rounds, shared, own, within):
    rng, repeats, each = np.random.default_rng(rounds), 150, 6
    sd = math.hypot(shared, own, within)
    truths = {0.5: 1, 0.9: math.exp(1.2816 * sd), None: math.exp(sd**2 / 2)}

    def arm(common):
        values = np.exp(common + rng.normal(0, own, (rounds, 1)) + rng.normal(0, within, (rounds, each))).ravel()
        order, counts = values.argsort(), dict.fromkeys(STATUSES, 0)
        return arms.Arm({}, counts, values[order], order // each, np.zeros(len(values), bool), "")

    misses, ratios = np.zeros(4), []
    for _ in range(repeats):
        common = rng.normal(0, shared, (rounds, 1))
        one, other = arm(common), arm(common)
        ends = [intervals.interval(one, q, 0.95)[1:] for q in truths]
        covered = [low <= truth <= high for (low, high), truth in zip(ends, truths.values(), strict=True)]
        row = comparison.pair(one, other, 0.5, 0.05, 0.95)
        misses += ~np.array([*covered, row["p"] >= 0.05])
        ratios.append([row[name] for name in ("ratio", "ratio_low", "ratio_high")])
    assert (misses <= 16).all(), misses  # a true 5% exceeds this once in a thousand
    ratio, low, high = np.log(ratios).T
    needed = 2 * student.ppf(0.975, rounds - 1) * ratio.std()  # had the spread of the ratio been known on average
    assert np.mean(high - low) < 1.2 * needed


def test_quantile_regression_finds_the_slopes_and_keeps_timeouts():
    samples = made({"a": 1}, each=60)
    rng = np.random.default_rng(1)
    samples = samples.assign(loss_pct=rng.integers(5, size=600), size_kb=rng.integers(1, 9, size=600))
    samples[METRIC] += 2 * samples.loss_pct + 0.5 * samples.size_kb
    samples = lose(samples, range(0, 600, 9))
    samples.loc[samples.status == "timeout", "size_kb"] = np.nan
    table = stats.quantile_regression(samples, METRIC, ["loss_pct", "size_kb"]).set_index(["quantile", "term"])
    assert list(table.loc[0.5].coefficient) == pytest.approx([1, 2, 0.5], abs=0.03)
    assert table.low[0.5, "loss_pct"] < 2 < table.high[0.5, "loss_pct"]
    assert table.timeouts.iloc[0] == 67 and table.loc[0.95].censored.all() and not table.loc[0.5].censored.any()


def test_noise_warnings_give_the_number_and_the_fix():
    steady = made({"a": 1}, rounds=20, within=0.002)
    drifting = steady.assign(handshake_ms=steady[METRIC] * (1 + steady["round"] / 60))
    interrupted = steady.assign(handshake_ms=steady[METRIC] * np.where(steady.index % 10, 1, 8))
    assert stats.noise_warnings(steady, METRIC) == []
    assert "rose by 22%" in stats.noise_warnings(drifting, METRIC)[0]
    assert "Noise:" in stats.noise_warnings(made({"a": 1}, rounds=20, between=0.3), METRIC)[0]
    (text,) = stats.noise_warnings(interrupted, METRIC)
    assert "10% of attempts" in text and "Close other programs" in text
    assert stats.noise_warnings(interrupted.assign(link="lossy", loss_pct=3.0), METRIC) == []


@pytest.mark.parametrize("each", [1, 3, 10, 50])
def test_a_rejection_loop_is_not_noise(each):
    samples = made({f"ML-DSA-{number}": 1 for number in range(10)}, rounds=20, each=each, operation="sign")
    samples[METRIC] *= 0.5 + np.random.default_rng(each).geometric(1 / 5.1, len(samples))
    assert stats.noise_warnings(samples, METRIC) == []


def test_speedups_and_flips_between_machines():
    samples = pd.concat(
        [
            made(
                {"x25519": 2, "MLKEM768": 1, "hqc128": 9}, host="desk", arch="x86_64", measurement="d", emulated=False
            ),
            made(
                {"x25519": 4, "MLKEM768": 5, "hqc128": 18}, host="pi", arch="aarch64", measurement="p", emulated=False
            ),
            made({"x25519": 90}, host="qemu", arch="aarch64", measurement="q", emulated=True),
        ]
    )
    table = stats.speedups(samples)
    assert set(table.machine) == {"pi · aarch64"} and list(table.speedup) == pytest.approx([0.5, 0.2, 0.5], rel=0.03)
    assert (table.speedup_low < table.speedup).all()
    assert stats.flips(table)[["wins_on_reference", "wins_on_machine", "firm"]].values.tolist() == [
        ["MLKEM768", "x25519", True]
    ]
    assert stats.flips(stats.speedups(samples[samples.host == "desk"])).empty


def test_published_figures_are_marked_and_renamed():
    table = published.load()
    assert table.published.all() and set(table.study) == set(published.SOURCES)
    assert {"secp256r1", "kyber768", "X25519MLKEM768"} <= set(table.group) and "prime256v1" not in set(table.group)
    assert set(published.load("Souvatzidaki").signature) == {"Dilithium3"}
    printed = table.query("study == 'rios' and table == '2' and statistic == 'speedup'").set_index(["group", "metric"])
    ours = published.speedups().query("machine == 'Apple M2' and layer == 'primitives'")
    recomputed = ours.set_index(["algorithm", "operation"]).speedup[printed.index]
    assert len(printed) == 45 and list(recomputed) == pytest.approx(list(printed.value), rel=0.08)
