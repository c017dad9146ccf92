import math

import numpy as np
import pandas as pd
import pytest
from drawing import drawn

import pqlab
from pqlab.analysis import replication
from pqlab.analysis.replication import CLAIMS, INCONCLUSIVE, NOT_REPRODUCED, NOT_TESTABLE, REPRODUCED
from pqlab.charts import replication as pictures
from pqlab.errors import InputError, Unavailable
from pqlab.layers import stopwatch
from pqlab.notebook import retest

BY_NAME = {claim.name: claim for claim in CLAIMS}


def rows(scale, n=200, **columns):
    spread = np.random.default_rng(0).lognormal(0, 0.1, n)  # one set, shuffled: the medians have a known ratio
    times = scale * np.random.default_rng(int(scale * 100)).permutation(spread)
    common = {"measurement": "m", "round": np.arange(n) % 20, "status": "ok", "arch": "x86_64", "timeout_ms": 4000.0}
    return pd.DataFrame(common | dict.fromkeys(["handshake_ms", "total_ms", "time_us"], times) | columns)


def pair(ratio, **columns):
    ours = rows(ratio, group="MLKEM512", implementation="liboqs", **columns)
    return pd.concat([ours, rows(1, group="x25519", implementation="openssl", **columns)], ignore_index=True)


def judged(name, samples):
    return replication.judge({BY_NAME[name].run: samples}, (BY_NAME[name],)).iloc[0]


def test_each_paper_satisfies_its_own_claims():
    table = replication.judge({}).set_index("claim")
    assert ((table["true_from"] < table["published"]) & (table["published"] < table["true_to"])).all()
    assert set(table["verdict"]) == {NOT_TESTABLE}
    assert all(sum(claim.study == study for claim in CLAIMS) >= 2 for study in {claim.study for claim in CLAIMS})
    expected = {"R3": 29.62 / 3.11, "T2": 5683 / 7111, "T3": (102 / 46) / (22 / 11), "G2": 1.726 / 0.294}
    assert table.loc[list(expected), "published"].to_dict() == pytest.approx(expected)
    points = drawn(pictures.verdicts(table.reset_index()), "published")
    assert sorted(set(points["published"])) == pytest.approx(sorted(set(table["published"])))


@pytest.mark.parametrize(
    ("low", "high", "form", "expected"),
    [
        (3, math.inf, "far more", REPRODUCED),
        (1, math.inf, "far more", INCONCLUSIVE),
        (0.5, 1, "less", INCONCLUSIVE),
        (0.5, 0.7, "same", NOT_REPRODUCED),
        (math.nan, math.nan, "more", INCONCLUSIVE),
    ],
)
def test_the_rule(low, high, form, expected):
    assert replication.verdict(low, high, *replication.region(form, 1)) == expected


@pytest.mark.parametrize(("ratio", "expected"), [(1.1, REPRODUCED), (1.25, INCONCLUSIVE), (2, NOT_REPRODUCED)])
def test_a_known_ratio_is_found(ratio, expected):
    row = judged("R2", pd.concat([pair(ratio), rows(9, group="MLKEM512", implementation="openssl")]))
    assert row.verdict == expected and row.ours_low < ratio < row.ours_high


def test_unfit_rows_give_no_verdict():
    assert judged("R2", pair(1, round=0)).verdict == INCONCLUSIVE
    two_hosts = pd.concat([pair(1, host="a"), pair(1, host="b")])
    for samples in (pair(1, emulated=True), pair(1, status="unsupported"), two_hosts, rows(1)):
        row = judged("R2", samples)
        assert row.verdict == NOT_TESTABLE and row.note


def test_arm_claims_need_both_machines():
    assert judged("R5", pair(1)).verdict == NOT_TESTABLE
    machines = pd.concat([pair(1), pair(0.5, arch="aarch64", measurement="o", second_host=True)])
    assert judged("R5", machines).verdict == REPRODUCED
    assert judged("R2", machines).verdict == REPRODUCED
    times = [("aarch64", "MLKEM1024", 12), ("aarch64", "MLKEM512", 4), ("x86_64", "MLKEM1024", 2)]
    times += [("x86_64", "MLKEM512", 1)]
    parts = [
        rows(t, arch=a, measurement=a, algorithm=g, operation="encaps", implementation="liboqs") for a, g, t in times
    ]
    assert judged("T3", pd.concat(parts)).ours == pytest.approx(1.5, rel=0.06)


def test_timeouts_make_a_lower_bound():
    lossy = rows(1, group="kyber512", loss_pct=3)
    lossy.loc[:39, ["status", "total_ms"]] = "timeout", math.nan
    row = judged("S3", pd.concat([lossy, rows(1, group="kyber512", loss_pct=0)]))
    assert (row.verdict, row.ours_bound, row.ours_high) == (REPRODUCED, ">=", math.inf)


def test_recorded_and_missing_runs_are_told_apart(tmp_path, monkeypatch):
    def unavailable():
        raise Unavailable("This host cannot.")

    for module in ("pqlab.book", "pqlab.retest"):
        monkeypatch.setattr(f"{module}.RECORDED", tmp_path / "recorded")
    monkeypatch.chdir(tmp_path)
    pqlab.save(pair(1), tmp_path / "recorded" / "b" / "rios-tls")
    lab = retest.Runs(pqlab.Book("b"))
    lab.measure("rios-tls", unavailable)
    lab.measure("gomez-https", lambda: pair(1, measurement="new"))
    assert lab.measure("rios-vpn", unavailable) is None
    table = replication.judge(lab.samples).set_index("claim")
    assert list(table.loc[["R2", "G3"], "rests_on"]) == ["recorded", "this run"]
    assert table.loc["R4", "verdict"] == NOT_TESTABLE
    with pytest.raises(InputError):
        lab.measure("bad", stopwatch.keygen, n=0)


def test_the_stopwatch_times_real_processes(local):
    sleeps = stopwatch.polling(n=1, host=local)
    assert sleeps["variant"].nunique() == 2 and (sleeps["process_ms"] >= sleeps["sleep_ms"]).all()
    assert set(stopwatch.keygen(n=1, host=local)["algorithm"]) == {"Ed25519", "ML-DSA-44"}
