"""Every notebook runs from top to bottom, with its solutions: from the recorded runs with no toolbox, and live."""

import json
import re
import shutil
from types import SimpleNamespace

import nbformat
import pandas as pd
import pytest
import record
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import pqlab
from pqlab import results, schema
from pqlab.batch import kernel
from pqlab.charts import style
from pqlab.common import paths
from pqlab.errors import InputError, NoResult
from pqlab.measure import run
from pqlab.notebook import book, lesson

LESSONS = sorted(paths.NOTEBOOKS.glob("*.ipynb"))
LAYER_NOTEBOOKS = sorted({layer.notebook for layer in schema.LAYERS.values() if layer.notebook})
CAUSE = "the peer said nothing of use"
every_notebook = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


@pytest.fixture
def no_toolbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PQLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    yield
    assert not list(tmp_path.glob("cache/toolbox/*"))


@pytest.fixture
def shell(no_toolbox, monkeypatch):
    """A kernel in this process, which saves starting one. It checks each chart's spec, but draws no picture."""
    monkeypatch.setattr(book.Book, "chart", lambda _, chart, *args, **kwargs: style.spec(chart))
    found = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    yield found
    found.restore_sys_module_state()
    InteractiveShell.clear_instance()


@pytest.fixture
def outputs(monkeypatch):
    """What `book` shows."""
    found = []
    monkeypatch.setattr(book, "display", found.append)
    return found


def cells_of(path):
    return nbformat.read(path, as_version=4).cells


def solutions(path):
    return path.parent / "solutions" / path.name


def marks_of(executed):
    outputs = (output for cell in json.loads(executed)["cells"] for output in cell.get("outputs", []))
    return [mark for output in outputs if (mark := output.get("metadata", {}).get("pqlab"))]


def shown(marks, kind, name=None):
    return [mark["text"] for mark in marks if mark["kind"] == kind and name in (None, mark["name"])]


def findings(texts):
    return [text for text in texts if text.startswith(("Answer: ", "Finding: "))]


@every_notebook
def test_it_has_parameters_solutions_working_links_and_small_outputs(path):
    cells = cells_of(path)
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in cells) == 1
    assert any(f'"{path.stem}"' in cell.source for cell in cells_of(solutions(path)) if "lesson.run" in cell.source)
    assert any(cell.get("outputs") for cell in cells) and path.stat().st_size < 600_000
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    for target in re.findall(r"\]\(([^)#:]+)[)#]", prose):
        assert (path.parent / target).exists(), target


@every_notebook
def test_it_runs_from_its_recordings_and_shows_what_its_code_finds(path, shell, outputs, monkeypatch):
    in_the_files, replayed, recorded = [], [], book.Book._recorded
    monkeypatch.setattr(book.Book, "_recorded", lambda *args: replayed.append(recorded(*args)) or replayed[-1])
    for cell in [*cells_of(path), *cells_of(solutions(path))]:
        if cell.cell_type == "code" and not lesson.asks_the_machine(cell):
            exec(shell.transform_cell(cell.source), shell.user_ns)
            in_the_files += [output.get("data", {}).get("text/plain", "") for output in cell.outputs]
        if "parameters" in cell.metadata.get("tags", []):
            shell.user_ns["stored"] = "recorded"
    marks = [output.metadata["pqlab"] for output in outputs]
    assert shown(marks, "finding", "answer")
    assert not any(re.search(r"\bnan\b", text) for text in shown(marks, "finding"))
    assert path.stem.startswith("08") or "<address>" not in str(marks)  # saving has hidden no figure
    if (record.RECORDED / path.stem).exists():
        assert any(text.startswith("Recorded run") for text in shown(marks, "warning"))
    machines = {cpu for rows in replayed for cpu in rows.get("cpu_model", pd.Series()).dropna().unique()}
    says_so = "Another machine" in str(in_the_files)
    assert len(machines) < 2 or says_so or len(replayed) == 1, "It mixes machines, and does not say so."
    out_of_date = f"The file's outputs are out of date. Run: pqlab record --replay {path.stem}"
    assert findings(map(repr, outputs)) == findings(in_the_files), out_of_date


@pytest.mark.parametrize("name", sorted(folder.name for folder in record.PAPERS.iterdir()))
def test_a_papers_notebook_shows_what_its_code_finds_in_the_recorded_study(name, shell, outputs):
    cells = [cell for cell in cells_of(paths.NOTEBOOKS / "papers" / f"{name}.ipynb") if cell.cell_type == "code"]
    for cell in cells:
        exec(cell.source, shell.user_ns)
    in_the_file = [output.get("data", {}).get("text/plain", "") for cell in cells for output in cell.outputs]
    assert findings(map(repr, outputs)) == findings(in_the_file), f"Run: pqlab record --replay {name}"
    assert "Answer: " in str(in_the_file) and not re.search(r"\bnan\b", str(findings(in_the_file)))
    assert "Recorded study" in str(in_the_file) and shell.user_ns["samples"]["cpu_model"].nunique() == 1


@pytest.mark.parametrize(
    "path",
    [pytest.param(path, id=path.stem, marks=[] if path == LESSONS[0] else pytest.mark.on_request) for path in LESSONS],
)
def test_it_opens_in_a_kernel_with_no_toolbox(path, no_toolbox, tmp_path):
    executed = record.execute(path, {"stored": "recorded"}, tmp_path, "docker")
    assert shown(marks_of(executed), "finding", "answer")


@pytest.mark.on_request
@every_notebook
def test_it_measures(path, local, tmp_path):
    executed = record.execute(path, {"out": str(tmp_path)}, tmp_path, local.name)
    assert shown(marks_of(executed), "finding")
    assert not any(text.startswith("Recorded run") for text in shown(marks_of(executed), "warning"))


def test_solutions_run_their_lesson_unseen_unless_the_reader_has(shell, capsys):
    name = "00a-what-is-post-quantum"
    for dimension in (7, 8):
        lesson.run(name, dimension=dimension)
        assert len(shell.user_ns["secret"]) == dimension and not capsys.readouterr().out
    shell.user_ns |= {"book": pqlab.Book(name), "secret": "mine"}
    lesson.run(name)
    assert shell.user_ns["secret"] == "mine"
    with pytest.raises(InputError, match="no parameter stroed"):
        lesson.run("06-openvpn", stroed="recorded")
    with pytest.raises(InputError, match="06-openvpn"):
        lesson.run("06-openvnp")


def test_the_toy_scheme_works_needs_its_noise_and_counts_ml_kem(shell):
    lesson.run("00a-what-is-post-quantum")
    toy = SimpleNamespace(**shell.user_ns)
    assert toy.right == len(toy.bits)
    assert (toy.solve(toy.matrix, toy.matrix @ toy.secret) == toy.secret % toy.q).all()
    assert (toy.solve(toy.matrix, toy.public) == toy.secret % toy.q).sum() < 3
    assert (toy.key_bytes, toy.ciphertext_bytes) == (toy.real.client_share_bytes, toy.real.server_share_bytes)


@pytest.mark.on_request
def test_the_lessons_own_sums_agree_with_the_librarys(shell):
    lesson.run("03a-adding-up-the-primitives", stored="recorded")
    found = SimpleNamespace(**shell.user_ns)
    by_hand = found.shares["group"].map(found.exchange_ms) + found.shares["signature"].map(found.proof_ms)
    assert list(by_hand) == pytest.approx(list(found.shares["estimate_ms"]))

    lesson.run("04-certificates-and-capacity", stored="recorded")
    found = SimpleNamespace(**shell.user_ns)
    link, core = found.handshakes.session_rate(found.new, 100), found.handshakes.throughput(found.new)
    assert list(found.limits["link_per_s"]) == pytest.approx(list(link["sessions_per_s"]))
    assert list(found.limits["core_per_s"]) == pytest.approx(list(core["server_core_per_s"]))


@pytest.mark.on_request
def test_a_replay_renews_outputs_and_says_so_once(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "NOTEBOOKS", shutil.copytree(paths.NOTEBOOKS, tmp_path / "notebooks"))
    files = sorted(paths.NOTEBOOKS.rglob("01-*.ipynb"))
    for file in files:
        notebook = nbformat.read(file, as_version=4)
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            cell.outputs = [nbformat.v4.new_output("stream", text="stale")]
        nbformat.write(notebook, file)
    record.renew(["01-"], None, replay=True)
    assert len(files) == 2
    for file in files:
        code = [cell for cell in nbformat.read(file, as_version=4).cells if cell.cell_type == "code"]
        assert all(("stale" in str(cell.outputs)) == cell.source.startswith("%%toolbox") for cell in code)
        assert record.REPLAYED in str(code[0].outputs) and "Recorded run" not in file.read_text()


def test_the_recorded_runs_are_small():
    files = [*record.RECORDED.rglob("*"), *record.PAPERS.rglob("*")]
    assert 0 < sum(path.stat().st_size for path in files) < 40_000_000


def ending_in(status, rows, lost):
    """The rows as a layer leaves them when the `lost` attempts end with this status."""
    kept = {*run.COMMON, *schema.settings(columns=results.columns(rows))}
    outcomes = [name for name in rows if name not in kept]
    rows = rows.assign(**{name: rows[name].mask(lost) for name in outcomes})
    rows = rows.assign(status=rows["status"].mask(lost, status), error=rows["error"].mask(lost, CAUSE))
    if status == "timeout":
        rows = rows.assign(timeout_phase="handshake", phase_start_ms=0.0, timeout_ms=10_000.0)
    return rows


@pytest.fixture
def run_with(shell, outputs, monkeypatch):
    """Runs a lesson on its recorded runs as `change` leaves them, and returns its findings."""

    def run_lesson(stem, change):
        recorded = book.Book._recorded
        monkeypatch.setattr(book.Book, "_recorded", lambda *args: change(recorded(*args)))
        lesson.run(stem, stored="recorded")
        return " ".join(findings(map(repr, outputs)))

    return run_lesson


@pytest.mark.parametrize("stem", LAYER_NOTEBOOKS)
def test_a_layers_notebook_stops_with_the_cause_if_nothing_worked(run_with, outputs, stem):
    with pytest.raises(NoResult, match=CAUSE):
        run_with(stem, lambda rows: rows.assign(status="failed", error=CAUSE))
    assert CAUSE not in str(outputs)


@pytest.mark.on_request
@pytest.mark.parametrize("status", ["unsupported", "timeout"])
@pytest.mark.parametrize("stem", [stem for stem in LAYER_NOTEBOOKS if "primitives" not in stem])
def test_a_layers_notebook_goes_on_if_one_group_gives_no_result(run_with, stem, status):
    def change(rows):
        post_quantum = sorted(name for name in rows["group"].unique() if re.search("(?i)mlkem|hqc", name))
        return ending_in(status, rows, rows["group"] == post_quantum[0])

    found = run_with(stem, change)
    assert found and not re.search(r"\b(nan|inf)\b|<NA>|(?<!at least )\b10,000(\.0+)? ms", found)


@pytest.mark.on_request
@pytest.mark.parametrize(
    ("stem", "parameters", "cause"),
    [
        ("04-certificates-and-capacity", {"signatures": ["Dilithium2"]}, "no code point"),
        ("04-certificates-and-capacity", {"signatures": "P-256", "options": {"timeout_s": 0.01}}, "time"),
        ("17-ssh", {"groups": "future1x25519-sha256"}, "cannot use future1"),
        ("17-ssh", {"groups": "x25519, P-256", "options": {"timeout_s": 0.01}}, "time"),
    ],
)
def test_a_real_measurement_in_which_nothing_works_stops_its_notebook(local, tmp_path, stem, parameters, cause):
    parameters = {"n": 2, "link": {"rtt_ms": 50}, "out": str(tmp_path / "out")} | parameters
    with pytest.raises(kernel.EndedEarly, match=cause) as ended:
        record.execute(paths.NOTEBOOKS / f"{stem}.ipynb", parameters, tmp_path, local.name)
    assert not shown(marks_of(ended.value.notebook), "finding") and results.find(tmp_path / "out")
