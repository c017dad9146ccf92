"""Benchmarks of the instrument itself. Each module has `measure(host=None, scale=1.0)`, which returns figures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One measured figure, and the range that it should fall in."""

    name: str
    value: float
    unit: str = ""
    low: float | None = None
    high: float | None = None
    note: str = ""

    @property
    def met(self) -> bool | None:
        if self.low is None and self.high is None:
            return None
        return (self.low is None or self.value >= self.low) and (self.high is None or self.value <= self.high)
