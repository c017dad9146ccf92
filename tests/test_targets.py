import math
import pkgutil
import re

import pandas as pd
import pytest
from drawing import drawn
from hypothesis import given, settings
from hypothesis import strategies as st

from pqlab import calibration, charts
from pqlab.analysis import targets
from pqlab.calibration import Figure
from pqlab.common import paths


def table(*figures):
    verdicts = {True: "met", False: "missed", None: ""}
    rows = [vars(each) | {"topic": "tls", "verdict": verdicts[each.met]} for each in figures]
    return pd.DataFrame(rows).astype({"value": float, "low": float, "high": float})


@pytest.mark.parametrize(
    ("value", "low", "high", "words", "nearness"),
    [
        (0.95, 0.9, 1.1, "0.9 to 1.1", 0.5),
        (4, None, 5, "at most 5", 0.8),
        (200, 100, None, "at least 100", 0.5),
        (0, None, 0, "at most 0", 0),
        (2, None, 0, "at most 0", math.inf),
        (math.nan, 1, None, "at least 1", math.inf),
        (7, None, None, "", math.nan),
    ],
)
def test_a_figure_is_read_against_its_target(value, low, high, words, nearness):
    row = targets.read(table(Figure("", value, low=low, high=high))).iloc[0]
    assert (row.target, row.nearness) == (words, pytest.approx(nearness, nan_ok=True))


@settings(derandomize=True, max_examples=60)
@given(st.integers(-5, 9), st.none() | st.integers(1, 3), st.none() | st.integers(3, 6))
def test_a_figure_lies_beyond_the_line_just_if_it_misses(value, low, high):
    figure = Figure("", value, low=low, high=high)
    assert (targets.read(table(figure))["nearness"].iloc[0] > 1) == (figure.met is False)


def test_the_chart_keeps_a_far_miss_in_sight():
    marks = drawn(
        charts.calibration.margins(table(Figure("", 4, high=5), Figure("", 99, high=5), Figure("", 1))), "label"
    )
    assert marks["nearness"].tolist() == [0.8, 1.5] and set(marks["label"]) == {"tls (1 of 2)"}


def test_the_notebook_and_the_study_have_every_topic():
    topics = {module.name for module in pkgutil.iter_modules(calibration.__path__)}
    assert topics <= set(re.findall(r"`(\w+)`", (paths.NOTEBOOKS / "14-calibration.ipynb").read_text()))
    assert topics <= set(
        re.findall(r"\w+", (paths.NOTEBOOKS / "studies/calibration.yaml").read_text().split("topics")[1])
    )
