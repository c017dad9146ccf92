"""A paper's tables beside ours: the cells pair up rightly, and each paper's study ends with them."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import pqlab
from pqlab import cli, published
from pqlab.batch import study as studies
from pqlab.errors import InputError, LabWarning, NoResult
from pqlab.replication import tables

# With the scale that leaves each study a handful of attempts.
PAPERS = {"rios": 0.01, "souvatzidaki": 0.008, "schmatz": 0.0001, "turino": 0.001, "gomez": 0.004}


def handshakes(group, median_ms, **columns):
    times = median_ms * np.linspace(0.5, 1.5, 41)
    common = {"layer": "tls", "status": "ok", "round": np.arange(41) % 10, "timeout_ms": 10_000.0}
    where = {"host": "here", "arch": "x86_64", "emulated": False}
    return pd.DataFrame(common | where | {"group": group, "network": "loss_0%", "total_ms": times} | columns)


def cells_of(samples):
    return tables.beside(published.load("souvatzidaki"), [tables.statistics(samples, "total_ms", ["group", "network"])])


def test_our_figure_stands_beside_the_same_cell_in_the_papers_unit():
    cells = cells_of(handshakes("hqc256", 59))
    assert len(cells) == len(published.load("souvatzidaki")) and cells.ours.count() == 2 + 6 + 3
    found = cells.query("table == '8' and group == 'hqc256'").set_index("statistic")
    assert found.loc["median", ["published", "ours", "ratio"]].tolist() == pytest.approx([0.118, 0.059, 0.5])
    assert found.ours[["min", "p25", "max"]].tolist() == pytest.approx([0.0295, 0.04425, 0.0885])


def test_a_table_marks_bounds_and_what_was_not_measured():
    samples = handshakes("kyber512", 34)
    samples.loc[30:, ["status", "total_ms"]] = "timeout", np.nan
    cells = cells_of(samples)
    table = tables.laid_out(cells[cells.table == "8"], ["group"], ["statistic"])
    assert list(table) == ["group", "figure", "min", "p25", "median", "p75", "max", "p95"]
    assert table.figure[2:7].tolist() == ["published only", "published", "ours", "ratio", "published only"]
    assert table["median"][3:6].tolist() == ["0.017", "0.034", "2×"] and table.p95[4] == "≥10"


def test_two_runs_of_one_cell_are_refused():
    with pytest.raises(InputError, match="several figures for the cell kyber512"):
        cells_of(pd.concat([handshakes("kyber512", 1, mutual=flag) for flag in (False, True)]))


def test_only_one_real_host_of_each_platform_is_shown():
    hosts = [("a", "x86_64", False), ("b", "x86_64", False), ("c", "aarch64", True), ("d", "aarch64", False)]
    samples = pd.concat(handshakes("x25519", 1, host=host, arch=arch, emulated=flag) for host, arch, flag in hosts)
    with pytest.warns(LabWarning, match="leaves out b"):
        shown = tables.one_host_each(samples.reset_index(drop=True))
    assert shown.groupby("platform").host.first().to_dict() == {"x86": "a", "ARM": "d"}
    with pytest.raises(NoResult, match="emulated"):
        tables.one_host_each(samples[samples.host == "c"])


def test_a_notebook_finds_its_own_jobs_in_a_study_that_includes_it(tmp_path):
    for job in ("rios-primitives", "turino-liboqs"):
        pqlab.save(handshakes("x25519", 1), tmp_path / "jobs" / "here" / job / "timings")
    assert set(pqlab.Book("rios", stored=tmp_path).study("rios").job) == {"primitives"}
    with pytest.raises(InputError, match="pqlab run rios"):
        pqlab.Book("rios", stored=tmp_path / "none").study("rios")
    with pytest.raises(InputError, match="no recorded run of mine"):
        pqlab.Book("mine").study("mine")


def test_souvatzidakis_study_is_recorded_at_its_full_size():
    attempts = pqlab.Book("souvatzidaki").study("souvatzidaki").query("not warmup and status in ['ok', 'timeout']")
    assert attempts.groupby(["group", "loss_pct"]).size().tolist() == [500] * 22 * 13


@pytest.mark.parametrize("paper", PAPERS)
def test_every_job_of_a_papers_study_is_recorded_on_one_machine(paper):
    rows = pqlab.Book(paper).study(paper).query("status == 'ok'")
    assert set(rows.job) == {job.name for job in studies.load(paper).jobs if not job.analysis}
    assert rows.cpu_model.nunique() == 1


@pytest.mark.parametrize("paper", PAPERS)
def test_a_papers_study_ends_with_its_notebook(paper):
    last = studies.load(paper).jobs[-1]
    assert last.analysis and last.notebook.name == paper


@pytest.mark.on_request
@pytest.mark.parametrize(("paper", "scale"), PAPERS.items())
def test_the_report_sets_this_machine_beside_the_paper(local, tmp_path, paper, scale):
    arguments = ["run", paper, "--scale", str(scale), "--host", local.name, "--out", str(tmp_path / paper)]
    assert CliRunner().invoke(cli.app, arguments).exit_code == 0
    executed = json.dumps(json.loads((tmp_path / paper / "analyses/beside-the-paper/notebook.ipynb").read_bytes()))
    ours, theirs = (
        int(count.replace(",", "")) for count in re.search(r"We have (\S+) of the (\S+)", executed).groups()
    )
    assert ours > 0.3 * theirs and "Answer: " in executed
