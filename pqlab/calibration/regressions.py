"""`pqlab diff` over repeats of one study: it should be silent, unless a slowdown was planted."""

import itertools
import json
import tempfile
from pathlib import Path

import pandas as pd

from pqlab import hosts, results
from pqlab.batch import changes
from pqlab.calibration import Figure
from pqlab.calibration.batch import timed_run

PLANTED_PCT, FAIL_OVER_PCT = 20, 10
_JOB = {"extras": False, "groups": ["x25519", "X25519MLKEM768"], "signatures": ["Ed25519", "ECDSA-P256"], "n": 400}


def measure(host: "str | hosts.Host | None" = None, scale: float = 1.0) -> list[Figure]:
    place = hosts.get(host)
    place.prepare()
    plain, slowed = [], []
    for repeat in range(max(2, round(8 * scale))):
        plain.append(_run(place.name, scale, {}))
        if repeat % 2:
            quickest_ms = pd.concat(plain).groupby(["group", "signature"])["handshake_ms"].median().min()
            rows = _run(place.name, scale, {"_handicap_us": 1000 * quickest_ms * PLANTED_PCT / 100})
            slowed.append(rows.drop(columns="handicap_us"))
    same = [changes.ratios(old, new)[0] for old, new in itertools.permutations(plain, 2)]
    planted = [
        changes.ratios(old.drop(columns="handicap_us", errors="ignore"), new)[0] for old in plain for new in slowed
    ]
    runs = f"{len(plain)} runs of a study with four configurations"
    note = f"With --fail-over {FAIL_OVER_PCT}, over every pair from {runs}"
    return [
        Figure("Alarms between runs of one study", _alarms_pct(same), "%", high=5, note=f"{note}."),
        Figure(
            f"Alarms at a planted slowdown of {PLANTED_PCT}%",
            _alarms_pct(planted),
            "%",
            low=80,
            note=f"{note} and {len(slowed)} in which the client spins for a fifth of the quickest median.",
        ),
        Figure("Spread of a median between runs", changes.seen_spread_pct(pd.concat(same)), "%", note=f"From {runs}."),
    ]


def _run(host: str, scale: float, options: dict[str, float]) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as scratch:
        study, job = Path(scratch, "study.yaml"), {"notebook": "02", "parameters": _JOB | {"options": options}}
        study.write_text(json.dumps({"jobs": [job]}))
        timed_run(str(study), Path(scratch, "out"), host, scale)
        return results.load(Path(scratch, "out"))


def _alarms_pct(tables: list[pd.DataFrame]) -> float:
    found = [changes.regressions(changes.judged(table, changes.SPREAD_PCT), FAIL_OVER_PCT) for table in tables]
    return 100 * sum(not table.empty for table in found) / len(found)
