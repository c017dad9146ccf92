"""How long a user waits once the toolbox exists: for a first cell, and for the quick study."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from pqlab import hosts
from pqlab.calibration import Figure

FIRST_CELL = "import pqlab; pqlab.tls(['x25519', 'X25519MLKEM768'], ['Ed25519'], n=100)"


def measure(host: str | None = None, scale: float = 1.0) -> list[Figure]:
    machine = hosts.get(host)
    machine.prepare()

    def seconds(*arguments: str) -> float:
        started = time.monotonic()
        subprocess.run(
            [sys.executable, *arguments], env=os.environ | {"PQLAB_HOST": machine.name}, check=True, capture_output=True
        )
        return time.monotonic() - started

    first = statistics.median(seconds("-c", FIRST_CELL) for _ in range(max(1, round(5 * scale))))
    figures = [Figure("first cell", first, "s", high=5, note="a new Python, the import and 200 handshakes; median")]
    if scale >= 1:
        with tempfile.TemporaryDirectory() as folder:
            figures.append(
                Figure("quick study, warm", seconds("-m", "pqlab", "run", "quick", "--out", folder), "s", high=120)
            )
    return figures
