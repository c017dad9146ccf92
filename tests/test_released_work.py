"""The release's own notebooks, solutions, studies and recorded runs, unchanged, with today's library."""

import json
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import pqlab
from pqlab import results
from pqlab.batch import renew
from pqlab.charts import style

RELEASE = "4f47090"
NUMBERS = [f"{number:02}" for number in range(15)]
pytestmark = pytest.mark.filterwarnings("ignore::pqlab.errors.LabWarning")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    archive = subprocess.run(
        ["git", "archive", RELEASE, "notebooks", "data/recorded"], cwd=Path(__file__).parents[1], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"this copy lacks the commit {RELEASE}: clone with its history")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture
def shell():
    found = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    yield found
    found.restore_sys_module_state()
    InteractiveShell.clear_instance()


@pytest.mark.parametrize("number", NUMBERS)
def test_a_notebook_and_its_solutions_run_on_the_recorded_data(release, shell, number, tmp_path, monkeypatch):
    """In this process and with no pictures drawn, which is ten times quicker than in a kernel."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PQLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    found = []
    monkeypatch.setattr(pqlab.Book, "chart", lambda _, chart, name: style.spec(chart))
    monkeypatch.setattr(pqlab.Book, "finding", lambda _, text, name="": found.append(text))
    (path,) = release.glob(f"notebooks/{number}-*.ipynb")
    cells = []
    for cell in json.loads(path.read_text())["cells"]:
        if cell["cell_type"] == "code":
            cells.append("".join(cell["source"]))
        if "parameters" in cell["metadata"].get("tags", []):
            cells.append("stored = 'recorded'")
    for cell in [*cells, (release / f"notebooks/solutions/{path.stem}.py").read_text()]:
        exec(shell.transform_cell(cell), shell.user_ns)
    assert found and not any(" nan" in text for text in found)


@pytest.mark.on_request
@pytest.mark.parametrize("number", NUMBERS)
def test_a_notebook_and_its_solutions_measure(release, number, local, tmp_path):
    (path,) = release.glob(f"notebooks/{number}-*.ipynb")
    executed = renew.execute(path, {"out": str(tmp_path)}, tmp_path, local.name)
    assert '"finding"' in executed and "Recorded run" not in executed


def test_the_recorded_runs_open_whole(release):
    runs = results.find(release / "data/recorded")
    assert len(runs) > 40
    for run in runs:
        stored, loaded = pd.read_parquet(run / "samples.parquet"), pqlab.load(run)
        same = (loaded[list(stored)] == stored) | (loaded[list(stored)].isna() & stored.isna())
        assert same.all(axis=None), run.parent.name


def test_the_study_files_pass_their_checks(release, capsys):
    from pqlab.cli import app

    files = sorted(release.glob("notebooks/studies/*.yaml"))
    assert len(files) == 8
    for file in files:
        assert not app(["run", str(file), "--dry-run", "--host", "local"], standalone_mode=False)
        assert "job" in capsys.readouterr().out
