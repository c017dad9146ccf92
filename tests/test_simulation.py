"""The statistics on runs drawn from recorded ones. `pqlab.calibration.run("simulation")` does this at length."""

from pathlib import Path

import numpy as np
import pytest

from pqlab.calibration import simulation
from pqlab.stats import bootstrap, precision


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 250)
    bootstrap._draw.cache_clear()
    yield
    bootstrap._draw.cache_clear()


@pytest.fixture(scope="module")
def recorded():
    """A copy, so that recording the notebooks again cannot change these seeded results."""
    return simulation.Recorded(
        np.loadtxt(Path(__file__).with_name("handshake_times.csv"), delimiter=",").reshape(6, 20, 20)
    )


def test_false_findings_are_neither_many_nor_absent(recorded):
    found = [simulation.found_pct(recorded, rounds, each, 1, 130) for rounds, each in simulation.DESIGNS]
    assert 1.7 < np.mean(found) < 6.5 and max(found) < 11, found


def test_after_a_pilot_intervals_cover_and_the_precision_is_reached(recorded):
    covered, reached, rounds = simulation.to_precision(simulation.Recorded(recorded.times[1:3]), 0.06, 80)
    assert 90 <= covered <= 99.5 and reached >= 80 and simulation.PILOT_ROUNDS < rounds < 200


def test_a_median_in_a_gap_is_known_to_need_far_more_rounds():
    rng = np.random.default_rng(0)
    smooth = np.exp(rng.normal(0, 0.02, (20, 25)))

    def needed(share):
        return precision.rounds_for_all([simulation.arm(smooth + (rng.random(smooth.shape) < share))], 20, 0.03, 5000)

    assert needed(0.2) < 20 and needed(0.49) > 1000
