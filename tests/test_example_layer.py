"""A layer is one module, one schema entry and one notebook. With no other edit, a study runs it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest

import pqlab
from pqlab.common import paths

ENTRY = """
    Layer(
        "echo",
        "TCP echo",
        metric="echo_ms",
        whole="echo_ms",
        notebook="99-echo",
        columns=(setting("payload_bytes", "Payload"), duration("echo_ms", "There and back", PHASES)),
        arguments={"payload_bytes": ("payload_bytes",)},
    ),"""
PARAMETERS = "payload_bytes = [1, 50_000]\nn = 20\nlink = None\noptions = {}\nhost = stored = out = seed = None"
CELL = """
import pqlab
book = pqlab.Book("99-echo", stored=stored, out=out)
arguments = dict(payload_bytes=payload_bytes, n=n, link=link, host=host, seed=seed)
samples = book.measure("echoes", pqlab.echo, **{**arguments, **options})
book.table(pqlab.summarize(samples, "echo_ms"), "times")
book.table(pqlab.compare(samples, "echo_ms", {"payload_bytes": 1}), "ratios")
book.chart(pqlab.charts.ecdf(samples, "echo_ms"), "times")
"""
STUDY = "jobs:\n  - notebook: echo\n    parameters: {n: 10, link: {rtt_ms: 10}, payload_bytes: [1, SIZE]}\n"


@pytest.fixture(scope="module")
def run(local, tmp_path_factory):
    """Runs `pqlab run` in a copy of the project that has the layer."""
    top = tmp_path_factory.mktemp("project")
    shutil.copytree(Path(pqlab.__file__).parent, top / "pqlab")
    for folder in (paths.DATA, paths.ENVIRONMENTS):
        (top / folder.name).symlink_to(folder)
    shutil.copy(Path(__file__).parent / "example/echo.py", top / "pqlab/layers")
    schema = top / "pqlab/schema.py"
    schema.write_text(schema.read_text().replace("\n_LAYERS = (", "\n_LAYERS = (" + ENTRY))
    cells = [nbformat.v4.new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]}), nbformat.v4.new_code_cell(CELL)]
    (top / "notebooks").mkdir()
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), top / "notebooks/99-echo.ipynb"
    )

    def run(size, *flags):
        (top / "study.yaml").write_text(STUDY.replace("SIZE", str(size)))
        command = [sys.executable, "-m", "pqlab", "run", "study.yaml", "--out", "out", "--host", local.name, *flags]
        env = os.environ | {"PYTHONPATH": str(top)}
        return subprocess.run(command, cwd=top, env=env, capture_output=True, text=True), top / "out"

    return run


def test_its_own_checks_refuse_a_bad_study_before_anything_is_made(run):
    done, out = run(200_000, "--dry-run")
    assert done.returncode == 2 and "payload_bytes must be from 1 to 100,000" in done.stderr and not out.exists()


def test_it_is_measured_summarised_compared_charted_and_reported(run):
    done, out = run(50_000)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "echo: median echo_ms" in done.stdout
    assert pd.read_csv(next(out.rglob("medians.csv")))["median"].gt(20).tolist() == [True, True]
    assert pd.read_csv(next(out.rglob("*ratios*.csv")))["ratio"].gt(0).tolist() == [True]
    assert "There and back (ms)" in next(out.rglob("*times*.svg")).read_text()

    # This process has never heard of the layer. The stored run's declarations keep its configurations apart.
    table = pqlab.summarize(pqlab.load(out), "echo_ms")
    assert table[["payload_bytes", "n"]].to_numpy().tolist() == [[1, 10], [50_000, 10]]
