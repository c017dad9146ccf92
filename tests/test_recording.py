"""`pqlab record` measures again what an unsteady machine spoilt."""

import warnings

import numpy as np
import pandas as pd
import pytest

from pqlab import LabWarning
from pqlab.batch import recording
from pqlab.stats import noise_warnings


def machine(drifts):
    """A measuring call whose times grow by the next of `drifts` in each round."""
    left = iter(drifts)

    def measure():
        drift, rounds = next(left), np.repeat(np.arange(10), 10)
        times = (1 + drift * rounds) * np.random.default_rng(0).lognormal(0, 0.01, len(rounds))
        samples = pd.DataFrame({"round": rounds, "handshake_ms": times, "drift": drift})
        for text in ("A warning of another kind.", *noise_warnings(samples, "handshake_ms")):
            warnings.warn(text, LabWarning, stacklevel=2)
        return samples

    return measure


def test_the_first_steady_run_counts_with_its_other_warnings():
    with pytest.warns(LabWarning) as caught:
        samples = recording.steadily(machine([0.2, 0.1, 0, 0.001]))
    assert set(samples["drift"]) == {0}
    assert [str(each.message) for each in caught] == ["A warning of another kind."]


def test_a_machine_that_never_settles_keeps_its_warning():
    with pytest.warns(LabWarning) as caught:
        samples = recording.steadily(machine([0.2] * (recording.TRIES - 1) + [0.3]))
    assert set(samples["drift"]) == {0.3}
    assert sum(str(each.message).startswith("Drift") for each in caught) == 1
