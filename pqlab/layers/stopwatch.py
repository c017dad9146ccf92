"""Times whole processes from Python in the toolbox, as some studies did, to show what that adds."""

import json

import pandas as pd

from pqlab.common.arguments import count
from pqlab.hosts import Host
from pqlab.measure.run import Run

# With a timeout and no pipe to wait on, CPython polls for the child's exit. Without one it blocks in waitpid.
_TIMER = """
import json, subprocess, sys, time
for argv, timeout in json.load(sys.stdin):
    start = time.perf_counter()
    subprocess.run(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=timeout, check=True)
    print(1000 * (time.perf_counter() - start))
"""
_Job = tuple[dict[str, object], list[str], int | None]


def polling(*, n: int = 2, host: str | Host | None = None, seed: int | None = None) -> pd.DataFrame:
    """Runs `sleep` for 2 to 122 ms, `n` times each, with and without subprocess's `timeout`."""
    jobs: list[_Job] = [
        (
            {"sleep_ms": ms, "variant": variant, "operation": f"sleep {ms} ms {variant}"},
            ["sleep", str(ms / 1000)],
            timeout,
        )
        for ms in range(2, 123, 6)
        for variant, timeout in (("with a timeout", 10), ("without", None))
    ]
    return _time(jobs, n, host, seed)


def keygen(*, n: int = 20, host: str | Host | None = None, seed: int | None = None) -> pd.DataFrame:
    """Runs `openssl genpkey` `n` times for Ed25519 and for ML-DSA-44."""
    jobs: list[_Job] = [
        ({"algorithm": name}, ["openssl", "genpkey", "-algorithm", name], None) for name in ("Ed25519", "ML-DSA-44")
    ]
    return _time(jobs, n, host, seed)


def _time(jobs: list[_Job], n: int, host: str | Host | None, seed: int | None) -> pd.DataFrame:
    n = count(n, "n", limit=1000)
    with Run("stopwatch", host, {"n": n}, seed=seed, total=n * len(jobs)) as run, run.host.single() as box:
        run.describe(box=box)
        for number in range(n):
            order = [jobs[place] for place in run.rng.permutation(len(jobs))]
            times = box.run(["python3", "-IS", "-c", _TIMER], input=json.dumps([job[1:] for job in order])).stdout
            common = {"round": number, "warmup": False, "status": "ok", "error": ""}
            run.add([job[0] | common | {"process_ms": float(ms)} for job, ms in zip(order, times.split(), strict=True)])
    return run.samples("process_ms")
