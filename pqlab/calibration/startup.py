"""How long a user waits once the toolbox exists: for a first cell, and for the quick study."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pqlab import hosts
from pqlab.calibration import Figure
from pqlab.calibration.batch import timed_run

FIRST_CELL = "import pqlab; pqlab.tls(['x25519', 'X25519MLKEM768'], ['Ed25519'], n=100)"


def measure(host: str | None = None, scale: float = 1.0) -> list[Figure]:
    machine = hosts.get(host)
    machine.prepare()

    def first_cell() -> float:
        started = time.monotonic()
        env = os.environ | {"PQLAB_HOST": machine.name}
        subprocess.run([sys.executable, "-c", FIRST_CELL], env=env, check=True, capture_output=True)
        return time.monotonic() - started

    first = statistics.median(first_cell() for _ in range(max(1, round(5 * scale))))
    with tempfile.TemporaryDirectory() as folder:
        quick = timed_run("quick", Path(folder, "quick"), machine.name, min(scale, 1))
    return [
        Figure("A first cell that measures", first, "s", high=5, note="a new Python, the import and 200 handshakes"),
        Figure("The quick study, warm", quick, "s", high=90),
    ]
