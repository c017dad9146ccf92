"""Every notebook runs from top to bottom, with its solutions: from the recorded runs with no toolbox, and live."""

import json
import re

import nbformat
import pytest

import pqlab
from pqlab.batch import renew
from pqlab.common import paths
from pqlab.notebook import book

every_notebook = pytest.mark.parametrize("path", sorted(paths.NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)


def shown(text, kind):
    outputs = (output for cell in json.loads(text)["cells"] for output in cell.get("outputs", []))
    marks = (output.get("metadata", {}).get("pqlab", {}) for output in outputs)
    return [mark.get("text", "") for mark in marks if mark.get("kind") == kind]


@every_notebook
def test_it_is_a_lesson_with_small_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in notebook.cells) == 1
    assert re.search(r"\d+ minutes", prose)
    exercises = re.findall(r"^\d\. ", prose.partition("## Exercises")[2], re.MULTILINE)
    solutions = (path.parent / "solutions" / f"{path.stem}.py").read_text()
    assert 2 <= len(exercises) == solutions.count("\n# %%") <= 4
    assert any(cell.get("outputs") for cell in notebook.cells) and path.stat().st_size < 600_000
    for target in re.findall(r"\]\(([^)#:]+)[)#]", prose):
        assert (path.parent / target).exists(), target


@every_notebook
def test_it_opens_with_no_toolbox(path, tmp_path, monkeypatch):
    monkeypatch.setenv("PQLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    executed = renew.execute(path, {"stored": "recorded"}, tmp_path, "docker")
    assert shown(executed, "finding")
    assert not any(re.search(r"\bnan\b", text) for text in shown(executed, "finding"))
    assert path.stem == "08-packets" or "<address>" not in executed  # saving has hidden no figure
    assert not list(tmp_path.glob("cache/toolbox/*"))
    if (renew.RECORDED / path.stem).exists():
        assert any(text.startswith("Recorded run") for text in shown(executed, "warning"))


@pytest.mark.on_request
@every_notebook
def test_it_measures(path, local, tmp_path):
    executed = renew.execute(path, {"out": str(tmp_path)}, tmp_path, local.name)
    assert shown(executed, "finding")
    assert not any(text.startswith("Recorded run") for text in shown(executed, "warning"))


def test_the_recorded_runs_are_small():
    assert 0 < sum(path.stat().st_size for path in renew.RECORDED.rglob("*")) < 10_000_000


def findings_with_timeouts(stem, main, chosen, folder, monkeypatch):
    """The notebook's findings, had the chosen rows of its recorded run timed out. It draws nothing."""
    rows, outputs = pqlab.load(renew.RECORDED / stem / main), []
    lost = chosen(rows)
    results = [
        name for name in rows if pqlab.schema.COLUMNS[name].role != "setting" and name.endswith(("_ms", "_bytes"))
    ]
    rows[results] = rows[results].mask(lost)
    rows = rows.assign(status=rows["status"].mask(lost, "timeout"), timeout_phase="handshake", phase_start_ms=0.0)
    pqlab.save(rows.assign(timeout_ms=10_000.0), folder / main)
    monkeypatch.setattr(book, "display", outputs.append)
    monkeypatch.setattr(book.Book, "chart", lambda *_: None)
    names = {}
    for cell in nbformat.read(paths.NOTEBOOKS / f"{stem}.ipynb", as_version=4).cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
        if "parameters" in cell.metadata.get("tags", []):
            names |= {"stored": folder, "extras": False, "options": '{"rounds": 1}'}
    marks = [output.metadata["pqlab"] for output in outputs]
    return " ".join(mark["text"] for mark in marks if mark["kind"] == "finding")


@pytest.mark.parametrize(
    ("stem", "main"),
    [
        ("02-tls-handshake", "handshakes"),
        ("03-inside-a-handshake", "traced"),
        ("05-loss-and-latency", "handshakes"),
        ("06-openvpn", "tunnels"),
    ],
)
def test_it_states_no_deadline_as_a_time_when_every_attempt_times_out(stem, main, tmp_path, monkeypatch):
    text = findings_with_timeouts(stem, main, lambda rows: rows["status"].notna(), tmp_path, monkeypatch)
    assert not re.search(r"\b(nan|inf)\b|(?<!at least )10,000", text)


def test_a_group_that_only_times_out_takes_at_least_the_deadline(tmp_path, monkeypatch):
    text = findings_with_timeouts(
        "02-tls-handshake", "handshakes", lambda rows: rows["group"] == "hqc128", tmp_path, monkeypatch
    )
    assert re.search(r"hqc128 · \S+ takes at least 10,000.00 ms: at least [\d,.]+ times as long as with x25519", text)
