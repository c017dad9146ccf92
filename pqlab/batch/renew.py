"""Renews data/recorded and the outputs that the notebooks show in the repository, from one real run of each."""

import shutil
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import nbformat

from pqlab import hosts, results
from pqlab.batch import kernel
from pqlab.common import paths
from pqlab.errors import InputError
from pqlab.notebook.book import RECORDED

WIDGET = "application/vnd.jupyter.widget-view+json"


def renew(prefixes: Sequence[str], host: str | None) -> None:
    if not (paths.NOTEBOOKS.parent / ".git").exists():
        raise InputError("`pqlab record` rewrites the project's own files. Run it in a checkout.")
    chosen = [path for path in sorted(paths.NOTEBOOKS.glob("*.ipynb")) if path.name.startswith(tuple(prefixes) or "")]
    if not chosen:
        raise InputError(f"No notebook's name starts with {', '.join(prefixes)}. Give numbers such as 02.")
    machine = hosts.get(host)
    machine.prepare()
    for path in chosen:
        print(f"Recording {path.stem}", flush=True)
        with tempfile.TemporaryDirectory() as folder, machine.exclusive():
            text = execute(path, {"out": folder}, Path(folder), machine.name)
            shutil.rmtree(RECORDED / path.stem, ignore_errors=True)
            if results.find(folder):
                shutil.copytree(folder, RECORDED / path.stem)
        nbformat.write(_for_reading(nbformat.reads(text, as_version=4)), path)


def execute(path: Path, parameters: dict[str, Any], folder: Path, host: str) -> str:
    """The notebook, executed with its solutions after it, since they measure too."""
    notebook = nbformat.read(path, as_version=4)
    if (solutions := path.parent / "solutions" / f"{path.stem}.py").exists():
        notebook.cells.append(
            nbformat.v4.new_code_cell(solutions.read_text(encoding="utf-8"), metadata={"tags": ["solutions"]})
        )
    source = nbformat.writes(notebook)
    stop, env = threading.Event(), {"PQLAB_HOST": host, "PQLAB_LOCK_HELD": "1"}
    with ThreadPoolExecutor() as pool:
        try:
            return pool.submit(
                kernel.execute, source, parameters, cwd=folder, env=env, aliases={folder: "."}, stop=stop
            ).result()
        finally:
            stop.set()


def _for_reading(notebook: Any) -> Any:
    """Without what only papermill, a live kernel or the report can use."""
    added = {"injected-parameters", "solutions"}
    notebook.cells = [cell for cell in notebook.cells if not added & set(cell.metadata.get("tags", []))]
    notebook.metadata = {
        key: notebook.metadata[key] for key in ("kernelspec", "language_info", "pqlab") if key in notebook.metadata
    }
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata["tags"]} if cell.metadata.get("tags") else {}
    for number, cell in enumerate(code, 1):
        cell.execution_count = number
        cell.outputs = [output for output in cell.outputs if WIDGET not in output.get("data", {})]
        for output in cell.outputs:
            output.get("metadata", {}).pop("pqlab", None)
            if "execution_count" in output:
                output.execution_count = number
    return notebook
