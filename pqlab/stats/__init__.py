"""Statistics on tables of samples. Nothing here touches a host."""

from pqlab.stats.comparison import compare
from pqlab.stats.noise import noise_warnings
from pqlab.stats.regression import quantile_regression
from pqlab.stats.summary import summarize

__all__ = ["compare", "noise_warnings", "quantile_regression", "summarize"]
