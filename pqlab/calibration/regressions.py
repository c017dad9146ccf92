"""`pqlab diff` over repeats of one study: it should be silent, unless a slowdown was planted."""

import itertools
import json
import tempfile
from pathlib import Path

import nbformat
import pandas as pd

from pqlab import hosts, results
from pqlab.batch import changes
from pqlab.calibration import Figure
from pqlab.calibration.batch import timed_run

PLANTED_PCT, FAIL_OVER_PCT = 20, 10
# A notebook that only measures: a built-in one would spend most of each run on its charts.
_PARAMETERS = "host = out = stored = seed = None\nn = 400\noptions = {}"
_MEASURING = """
import pqlab
book, groups, signatures = pqlab.Book("repeat", stored=stored, out=out), "x25519, X25519MLKEM768", "Ed25519, ECDSA-P256"
samples = book.measure("handshakes", pqlab.tls, groups, signatures, n=n, host=host, seed=seed, **options)
"""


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
        study, job = Path(scratch, "study.yaml"), {"notebook": "repeat", "parameters": {"options": options}}
        cells = [nbformat.v4.new_code_cell(_PARAMETERS, metadata={"tags": ["parameters"]})]
        notebook = nbformat.v4.new_notebook(cells=[*cells, nbformat.v4.new_code_cell(_MEASURING)])
        nbformat.write(notebook, Path(scratch, "repeat.ipynb"))
        study.write_text(json.dumps({"jobs": [job]}))
        timed_run(str(study), Path(scratch, "out"), host, scale)
        return results.load(Path(scratch, "out"))


def _alarms_pct(tables: list[pd.DataFrame]) -> float:
    found = [changes.regressions(changes.judged(table, changes.SPREAD_PCT), FAIL_OVER_PCT) for table in tables]
    return 100 * sum(not table.empty for table in found) / len(found)
