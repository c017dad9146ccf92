"""What notebook 09 makes of a table of speed-ups."""

import numpy as np
import pandas as pd
import pytest

from pqlab import charts, published, stats
from pqlab.analysis import machines


@pytest.fixture(scope="module")
def laptop():
    return published.speedups().query("machine == 'Apple M2'")


def test_the_published_laptop_is_slower_only_at_lattices(laptop):
    slower = machines.kinds(laptop[laptop["speedup"] < 1]).value_counts().to_dict()
    assert slower == {"ML-KEM primitives": 9, "ML-DSA primitives": 6}


def test_a_connection_pays_for_a_key_exchange_but_not_for_a_signing_key(laptop):
    costs = machines.per_connection(laptop).set_index("algorithm")
    assert costs.loc["MLKEM768", "speedup"] == pytest.approx((21 + 19 + 18) / (34 + 36 + 44))
    assert costs.loc["ML-DSA-44", "time_ms"] == pytest.approx(0.235 + 0.060)
    assert (costs["layer"] == "tls").sum() == (laptop["layer"] == "tls").sum()
    assert "x25519" not in set(machines.per_connection(laptop.query("operation != 'decaps'"))["algorithm"])


def test_measured_sums_have_intervals_that_hold_the_truth():
    rng = np.random.default_rng(0)
    times = {"desk": {"keygen": 900, "sign": 30, "verify": 10}, "pi": {"keygen": 5, "sign": 120, "verify": 80}}
    common = {"layer": "primitives", "algorithm": "Ed25519", "status": "ok", "round": np.arange(200) % 20}
    samples = pd.concat(
        pd.DataFrame(common | {"host": host, "operation": name, "time_us": time * rng.lognormal(0, 0.1, 200)})
        for host, operations in times.items()
        for name, time in operations.items()
    )
    (row,) = machines.per_connection(stats.speedups(samples)).itertuples()
    assert row.operation == machines.SIGNATURE and 0.18 < row.speedup_low < 0.2 < row.speedup_high < 0.22


def test_only_rivals_share_a_ranking(laptop):
    rows = laptop[laptop["algorithm"].isin(["x25519", "MLKEM768", "Ed25519", "ML-DSA-44"])]
    panels = charts.hardware.ranks(machines.per_connection(rows)).vconcat
    named = [set(panel.layer[0].data["name"]) for panel in panels]
    assert named == [{"x25519", "MLKEM768"}, {"Ed25519", "ML-DSA-44"}]
