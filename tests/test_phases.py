import math

import numpy as np
import pandas as pd
import pytest

from pqlab.analysis import phases
from pqlab.layers.https import stamps

# Medians of Gomez-Cambronero et al., Tables 2 and 5, with a 4 KB body.
MEDIANS = {
    "x25519": [0.360, 0.294, 5.547, 0.526, 9.071, 16.54],
    "X25519MLKEM768": [0.402, 1.903, 6.495, 1.004, 8.334, 19.63],
}


def around_medians():
    rows = [
        dict(zip([*phases.PHASES, "total_ms"], np.add(values, shift), strict=True)) | {"group": group, "status": "ok"}
        for group, values in MEDIANS.items()
        for shift in (-0.1, 0, 0.1)
    ]
    return pd.DataFrame(rows)


def test_overhead_gives_the_papers_table_3():
    (row,) = phases.overhead(around_medians()).to_dict("records")
    factors = [row[f"{name}_factor"] for name in ("tcp_to_tls", "handshake", "combined")]
    assert factors == pytest.approx([6.47, 1.17, 1.44], abs=0.005)
    assert (row["share_of_sum_pct"], row["share_pct"]) == pytest.approx((14.1, 13.0), abs=0.05)


def test_glass_delta_is_in_sds_of_the_baseline():
    table = phases.effects(around_medians()).set_index("phase")
    assert table.loc["tcp_ms", ["glass_delta", "effect"]].tolist() == [pytest.approx(0.42), "small"]
    assert table.loc["response_ms", ["glass_delta", "effect"]].tolist() == [pytest.approx(-7.37), "large"]


def test_all_phases_describe_the_same_requests():
    stalled = pd.DataFrame([{"group": "x25519", "status": "timeout", "timeout_ms": 1e4}] * 5)
    row = phases.percentiles(pd.concat([around_medians(), stalled], ignore_index=True)).iloc[0]
    assert row[[*phases.PHASES, "total_ms", "attempts", "n"]].tolist() == pytest.approx([*MEDIANS["x25519"], 8, 3])


def test_a_baseline_alone_has_no_overhead():
    assert phases.overhead(around_medians().query("group == 'x25519'")).empty


def test_saturation_names_the_rate_and_the_side():
    capacities = {"a": (250, 10, 99), "b": (150, 95, 30), "c": (150, 5, 5), "d": (1e9, 1, 1), "e": (250, 103, 97)}
    rows = [
        dict.fromkeys(phases.LOAD, 0)
        | {"group": group, "rate_per_s": rate, "reached_per_s": min(rate, most), "status": "ok", "late_ms": 0}
        | {"client_cpu_pct": client, "server_cpu_pct": server, "round": 0}
        for group, (most, client, server) in capacities.items()
        for rate in (400, 100, 200)
    ]
    assert phases.saturation(pd.DataFrame(rows)).fillna(-1).to_numpy().tolist() == [
        ["a", 200, 400, 250, False, "server"],
        ["b", 100, 200, 150, True, "client"],
        ["c", 100, 200, 150, False, "elsewhere"],
        ["d", 400, -1, 400, True, ""],
        ["e", 200, 400, 250, False, "both"],
    ]


def test_the_rate_reached_sees_a_queue_and_ignores_delay_and_stragglers():
    started = np.arange(100) * 10**7

    def reached(answered):
        return stamps.rates(started, answered, 100)["reached_per_s"]

    assert reached(started + 10**9) == pytest.approx(100)
    assert reached([*started[:-3], *(started[-3:] + 10**9)]) == pytest.approx(100)
    assert reached(started * 4) == pytest.approx(25)
    burst = 4 * 10**9 - np.arange(100)  # all at the end of 4 s of work
    assert stamps.rates(started, burst, 100, unloaded_ns=4 * 10**7)["reached_per_s"] == pytest.approx(25)
    assert reached(started[:50]) == 50 and reached([]) == 0
    assert math.isnan(stamps.rates([0], [1], 100)["reached_per_s"])


def test_a_capture_that_contradicts_the_client_is_caught():
    record = {"started_at_ns": 10**12, "connect_ns": 1e6, "request_ns": 4e6, "first_byte_ns": 6e6}
    seen = {"started_at_s": 1000.0001, "tcp_ms": 0.5, "tcp_to_tls_ms": 1, "handshake_ms": 2, "tls_to_app_ms": 1}
    assert stamps.disagreement(record, seen | {"total_ms": 5.5}) is None
    assert "response" in stamps.disagreement(record, seen | {"total_ms": 7})
    assert "response" in stamps.disagreement(record, seen | {"total_ms": math.nan})
    assert "GET" in stamps.disagreement(record, seen | {"total_ms": 5.5, "tls_to_app_ms": 0})
