"""`pqlab record`: renews the recorded runs, and the outputs that the notebooks show in a checkout."""

import copy
import json
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd

from pqlab import hosts, results
from pqlab.batch import kernel
from pqlab.common import files, paths
from pqlab.errors import InputError
from pqlab.notebook import recordings
from pqlab.notebook.book import Book
from pqlab.notebook.calls import Call
from pqlab.notebook.lesson import asks_the_machine
from pqlab.notebook.recordings import PAPERS, RECORDED

# The share of each paper's sample counts that is recorded, so that a run stays under 100 minutes and all fit in 40 MB.
SCALES = {"rios": 0.4, "souvatzidaki": 1, "schmatz": 0.005, "turino": 0.1, "gomez": 0.1}
WIDGET = "application/vnd.jupyter.widget-view+json"
REPLAYED = (
    "The outputs in this file were computed from the runs that ship with pqlab, which were measured earlier and not on "
    "your machine. With `stored = None`, running it measures anew."
)


class Recording(Book):
    """Keeps the first try of each call. If `only` holds names, it measures under those and replays the rest."""

    only: Sequence[str] = ()

    def measure(self, name: str, function: Callable[..., pd.DataFrame], /, *args: Any, **kwargs: Any) -> pd.DataFrame:
        if self.only:
            self.stored = None if name in self.only else RECORDED / self.name
        call = Call(function, args, kwargs)
        described = None if call.plan else recordings.described(call)
        samples = super().measure(name, function, *args, **kwargs)
        if described and self.out and not self.stored:
            files.write(self.out / name / recordings.CALL, f"{json.dumps(described, indent=1)}\n".encode())
        return samples


def renew(prefixes: Sequence[str], host: str | None, replay: bool = False, only: Sequence[str] = ()) -> None:
    """From one real run of each notebook. With `replay` nothing is measured, and with `only` just those measurements:
    the outputs then come from the recorded runs."""
    if replay and (host or only):
        raise InputError("--replay measures nothing. Leave --host and --only out.")
    lessons = sorted(paths.NOTEBOOKS.glob("*.ipynb"))
    papers, numbers = [name for name in prefixes if name in SCALES], [name for name in prefixes if name not in SCALES]
    if unknown := [number for number in numbers if not any(path.name.startswith(number) for path in lessons)]:
        raise InputError(f"No notebook's name starts with {', '.join(unknown)}. Give numbers such as 02, or a paper.")
    if papers and only:
        raise InputError("A paper's study is recorded whole. Leave --only out.")
    chosen = [path for path in lessons if path.name.startswith(tuple(prefixes) or "")]
    if only:  # 07 then means that lesson, and not 07a as well
        chosen = [path for path in chosen if path.name.partition("-")[0] in prefixes] or chosen
    if only and len(chosen) > 1:
        raise InputError("--only names measurements of one notebook. Give that one, such as 07.")
    for path in chosen:
        print(f"{'Replaying' if replay else 'Recording'} {path.stem}", flush=True)
        executed = [] if replay else _record(path, host, only)
        _keep_outputs(path, _replayed(path) if replay or only else executed)
    for name in papers:
        print(f"{'Replaying' if replay else 'Recording'} {name}", flush=True)
        if not replay:
            keep_study(name, _run_study(name, host))
        path = paths.NOTEBOOKS / "papers" / f"{name}.ipynb"
        _keep_outputs(path, _replayed(path))


def _run_study(name: str, host: str | None) -> Path:
    """Its folder outlasts a stop, so that the same command resumes."""
    folder = paths.cache() / "recording" / name
    command = [sys.executable, "-m", "pqlab", "run", name, "--scale", str(SCALES[name]), "--out", str(folder)]
    if subprocess.run([*command, "--host", hosts.get(host).name]).returncode:
        raise InputError(f"The study {name} did not finish, and nothing was changed. The same command resumes it.")
    return folder


def keep_study(name: str, folder: Path) -> None:
    """Makes a finished study the paper's recorded run, with the blocks of each measurement in one file."""
    shutil.rmtree(PAPERS / name, ignore_errors=True)
    for measurement in dict.fromkeys(run.parent for run in results.find(folder / "jobs")):
        results.save(results.load(measurement), PAPERS / name / measurement.parent.name / measurement.name)
    shutil.rmtree(folder)


def execute(path: Path, parameters: dict[str, Any], folder: Path, host: str) -> str:
    """The notebook, executed with its solutions after it, since they measure too."""
    return _execute(_with_solutions(path), parameters, folder, {"PQLAB_HOST": host})


def _solutions(path: Path) -> Path:
    return path.parent / "solutions" / path.name


def _with_solutions(path: Path) -> Any:
    notebook = nbformat.read(path, as_version=4)
    if _solutions(path).exists():
        notebook.cells += nbformat.read(_solutions(path), as_version=4).cells
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"  # the two files may use the same ones
    return notebook


def _execute(notebook: Any, parameters: dict[str, Any], folder: Path, env: dict[str, str]) -> str:
    source, stop, env = nbformat.writes(notebook), threading.Event(), env | {"PQLAB_LOCK_HELD": "1"}
    with ThreadPoolExecutor() as pool:
        try:
            return pool.submit(
                kernel.execute, source, parameters, cwd=folder, env=env, aliases={folder: "."}, stop=stop
            ).result()
        finally:
            stop.set()


def _own_cells(executed: str) -> list[Any]:
    cells = nbformat.reads(executed, as_version=4).cells
    return [cell for cell in cells if "injected-parameters" not in cell.metadata.get("tags", [])]


def _record(path: Path, host: str | None, only: Sequence[str]) -> list[Any]:
    """Replaces the notebook's recorded runs, or those named. Returns its executed cells."""
    notebook, machine, home = _with_solutions(path), hosts.get(host), RECORDED / path.stem
    swap = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
import pqlab, record
pqlab.Book = record.Recording
pqlab.Book.only = {list(only)!r}"""
    notebook.cells.insert(0, nbformat.v4.new_code_cell(swap))
    machine.prepare()
    with tempfile.TemporaryDirectory() as folder, machine.exclusive():
        executed = _execute(notebook, {"out": folder}, Path(folder), {"PQLAB_HOST": machine.name})
        if unknown := set(only) - {made.name for made in Path(folder).iterdir()}:
            raise InputError(f"{path.stem} measures nothing called {', '.join(sorted(unknown))}. Nothing was changed.")
        for name in only or [""]:
            shutil.rmtree(home / name, ignore_errors=True)
            if results.find(Path(folder, name)):
                shutil.copytree(Path(folder, name), home / name)
    return _own_cells(executed)[1:]


def _replayed(path: Path) -> list[Any]:
    """Cells that ask the machine are not run, and keep the outputs that they have."""
    before = _with_solutions(path)
    notebook = copy.deepcopy(before)
    for cell in filter(asks_the_machine, notebook.cells):
        cell.source = ""
    with tempfile.TemporaryDirectory() as folder:
        after = _own_cells(_execute(notebook, {"stored": "recorded"}, Path(folder), {}))
    return [old if asks_the_machine(old) else new for old, new in zip(before.cells, after, strict=False)]


def _keep_outputs(path: Path, executed: list[Any]) -> None:
    """Hands the outputs back to the lesson and its solutions, without what only a live kernel or the report can use."""
    ran = iter(executed)
    replayed = any(_is_replay_notice(output) for cell in executed for output in cell.get("outputs", []))
    for file in filter(Path.exists, (path, _solutions(path))):
        notebook = nbformat.read(file, as_version=4)
        notebook.metadata = {
            key: notebook.metadata[key] for key in ("kernelspec", "language_info", "pqlab") if key in notebook.metadata
        }
        code = []
        for cell, done in zip(notebook.cells, ran, strict=False):
            cell.metadata = {"tags": cell.metadata["tags"]} if cell.metadata.get("tags") else {}
            if cell.cell_type == "code":
                code.append(cell)
                _for_reading(cell, done.outputs, len(code))
        if replayed:  # said once, in place of once for each measurement
            notice = {"text/markdown": f"> {REPLAYED}", "text/plain": REPLAYED}
            code[0].outputs.insert(0, nbformat.v4.new_output("display_data", notice))
        nbformat.write(notebook, file)


def _is_replay_notice(output: Any) -> bool:
    mark = output.get("metadata", {}).get("pqlab", {})
    return mark.get("kind") == "warning" and mark["text"].startswith("Recorded run")


def _for_reading(cell: Any, outputs: list[Any], number: int) -> None:
    cell.execution_count = number
    cell.outputs = [each for each in outputs if WIDGET not in each.get("data", {}) and not _is_replay_notice(each)]
    for output in cell.outputs:
        output.get("metadata", {}).pop("pqlab", None)
        if "execution_count" in output:
            output.execution_count = number
