"""What a loss model should do to a train of packets: its exact distributions, from their generating functions.

A chain is Gilbert-Elliott's four probabilities: good to bad, bad to good, loss when bad, loss when good.
"""

from collections.abc import Sequence

import numpy as np


def _steps(chain: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """From state to state (good, bad) over one packet: with that packet kept, and with it lost."""
    to_bad, to_good, bad, good = chain
    move = np.array([[1 - to_bad, to_bad], [to_good, 1 - to_good]])
    loss = np.array([[good], [bad]])
    return (1 - loss) * move, loss * move


def _unit_circle(size: int) -> np.ndarray:
    return np.exp(-2j * np.pi * np.fft.rfftfreq(size))[:, None, None]


def _central(start: np.ndarray, step: np.ndarray, steps: int, size: int, level: float) -> tuple[int, int]:
    chances = np.fft.irfft(np.linalg.matrix_power(step, steps).sum(axis=2) @ start, size)
    low, high = np.searchsorted(np.cumsum(chances), [(1 - level) / 2, (1 + level) / 2])
    return int(low), int(high)


def loss_interval(chain: Sequence[float], packets: int, level: float) -> tuple[float, float]:
    """The central interval of the percentage lost among the first packets. Both emulators start in the good state."""
    kept, lost = _steps(chain)
    size = 1 << packets.bit_length()
    low, high = _central(np.array([1, 0]), kept + _unit_circle(size) * lost, packets, size, level)
    return 100 * low / packets, 100 * high / packets


def burst_interval(chain: Sequence[float], bursts: int, level: float) -> tuple[float, float]:
    """The central interval of the mean length of so many runs of lost packets. The chain must lose some, not all."""
    kept, lost = _steps(chain)
    one = np.eye(2)
    start = np.array([chain[1], chain[0]]) @ kept @ lost  # the state after a burst's first packet
    start /= start.sum()
    staying = max(abs(np.linalg.eigvals(lost)))
    longest = (bursts + 8 * bursts**0.5 + 30) / (1 - staying)
    mean = bursts * (start @ np.linalg.inv(one - lost)).sum()
    size = 1 << int(min(longest, mean + 40 * (bursts**0.5 + 1) / (1 - staying))).bit_length()
    if size > 1 << 20:  # bursts far longer than any train: nothing can be said
        return 1, np.inf
    z = _unit_circle(size)
    to_next_burst = kept @ np.linalg.inv(one - kept) @ lost
    low, high = _central(start, z * np.linalg.inv(one - z * lost) @ to_next_burst, bursts, size, level)
    return low / bursts, high / bursts


def count_bursts(lost: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(lost.astype(int), prepend=0) == 1))
