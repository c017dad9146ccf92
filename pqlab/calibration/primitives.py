"""The primitive timer beside `openssl speed` and liboqs's speed programs.

A shared core's speed can change by half within a second, so the two run at the same time, on one core.
"""

import json
import re
import statistics
from collections import defaultdict

from pqlab import hosts
from pqlab.calibration import Figure
from pqlab.errors import HostError
from pqlab.layers.primitives import implementations
from pqlab.layers.primitives.implementations import OPERATIONS, TIMER, Scheme

# implementation, algorithm, the reference program's name for it
CASES = [
    ("openssl", "MLKEM768", "ML-KEM-768"),
    ("liboqs", "MLKEM768", "ML-KEM-768"),
    ("openssl", "ML-DSA-65", "ML-DSA-65"),
    ("liboqs", "ML-DSA-65", "ML-DSA-65"),
    ("openssl", "x25519", "X25519"),
    ("openssl", "X25519MLKEM768", "X25519MLKEM768"),
    ("openssl", "Ed25519", "ed25519"),
    ("openssl", "ECDSA-P256", "ecdsap256"),
    ("liboqs", "bikel1", "BIKE-L1"),
]
_MESSAGE_BYTES = {"openssl": 32, "liboqs": 50}  # as in the reference programs
# Repeats our timer for as long as the reference runs, and notes how far through that each batch was.
_TOGETHER = """
import json, os, subprocess, sys, threading, time
theirs, ours = json.load(sys.stdin)
start, batches, ended = time.monotonic(), [], []
reference = subprocess.Popen(theirs, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
threading.Thread(target=lambda: ended.append((os.wait4(reference.pid, 0)[2], time.monotonic() - start))).start()
while not ended:
    before = time.monotonic()
    lines = subprocess.check_output(ours, text=True).splitlines()[:-1]
    batches.append(((before + time.monotonic()) / 2 - start, [json.loads(line) for line in lines]))
usage, seconds = ended[0]
share = (usage.ru_utime + usage.ru_stime) / seconds
print(json.dumps([reference.stdout.read(), share, [(at / seconds, calls) for at, calls in batches]]))
"""


def _turn(box: hosts.Endpoint, scheme: Scheme, name: str) -> dict[str, float]:
    """Our time over the reference's, for each operation that it times."""
    liboqs, role = scheme.implementation == "liboqs", scheme.algorithm.role
    program = "speed_kem" if role == "group" else "speed_sig"
    theirs = [program, "-d"] if liboqs else ["openssl", "speed", "-mr", "-seconds"]
    ours = [TIMER, "time", *scheme.arguments(_MESSAGE_BYTES[scheme.implementation]), "20", "5", "20", "5"]
    job = json.dumps([[*theirs, "1", name], ours])
    text, share, batches = json.loads(box.run(["python3", "-IS", "-c", _TOGETHER], job, cpus=box.cpus[:1]).stdout)
    if liboqs:  # it reads the wall clock, where `openssl speed` reads its CPU time
        means_us = [share * float(mean) for mean in re.findall(r"^\w+ +\| +\d+ \| +[\d.]+ \| +([\d.]+) \|", text, re.M)]
    else:
        runs = re.findall(r"^\+R\d+:(\d+):.*:([\d.]+)$", text, re.M)
        means_us = [1e6 * float(seconds) / int(calls) for calls, seconds in runs]
    if len(means_us) not in (2, 3):  # for curve signatures it times no key generation
        raise HostError(f"{theirs[0]} gave no times for {name}. Run it in `pqlab shell`.")

    ratios = {}
    for phase, mean_us in enumerate(means_us):
        number = phase + 3 - len(means_us)
        operation = OPERATIONS[role][number]
        during = [calls for at, calls in batches if int(at * len(means_us)) == phase]
        timed = [[call for call in calls if call[0] == number and not call[1]] for calls in during]
        if _skewed(scheme.algorithm.name, operation):
            ours_ns = statistics.mean(call[6] for calls in timed for call in calls)
        else:  # the reference makes more calls while the core is fast, and so weighs its moments like this
            ours_ns = statistics.harmonic_mean([statistics.median(call[3] for call in calls) for calls in timed])
        ratios[operation] = ours_ns / 1000 / mean_us
    return ratios


def _skewed(algorithm: str, operation: str) -> bool:
    """Signing repeats a random number of times, so its median is well below its mean."""
    return algorithm.startswith("ML-DSA") and operation == "sign"


def measure(host: hosts.Host | str | None = None, scale: float = 1.0) -> list[Figure]:
    """Our time over the reference's, as the median of the turns."""
    host = hosts.get(host)
    ratios: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    host.prepare()
    with host.exclusive(), host.single() as box:
        offered = {(each.implementation, each.algorithm.name): each for each in reversed(implementations.discover(box))}
        for _ in range(max(3, round(5 * scale))):
            for implementation, algorithm, name in CASES if scale >= 0.3 else CASES[:4]:
                for operation, ratio in _turn(box, offered[implementation, algorithm], name).items():
                    ratios[implementation, algorithm, operation].append(ratio)
    return [_figure(*case, turns) for case, turns in ratios.items()]


def _figure(implementation: str, algorithm: str, operation: str, turns: list[float]) -> Figure:
    program = "`openssl speed`" if implementation == "openssl" else "liboqs's speed program"
    name = f"{algorithm} {operation}: our {'mean' if _skewed(algorithm, operation) else 'median'} ÷ {program}"
    return Figure(name, statistics.median(turns), "×", 0.9, 1.1, f"turns: {', '.join(f'{t:.2f}' for t in turns)}")
