"""Notebooks that share a kernel see nothing of each other."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import nbformat
import psutil
import pytest

from pqlab.batch import kernel
from pqlab.hosts import spares


def test_a_kernel_is_shared_only_when_asked_and_emptied_and_never_after_a_fault(tmp_path):
    def run(code="", reuse=True):
        cell = nbformat.v4.new_code_cell(f"%load_ext pqlab\nimport os\nprint(os.getpid(), 'x' in dir())\nx = 1\n{code}")
        source = nbformat.writes(nbformat.v4.new_notebook(cells=[cell]))
        settings = {"cwd": tmp_path, "env": {}, "aliases": {}, "stop": threading.Event(), "reuse": reuse}
        with ThreadPoolExecutor() as pool:
            (ran,) = json.loads(pool.submit(kernel.execute, source, {}, **settings).result())["cells"]
        pid, remembered = "".join(text for output in ran["outputs"] for text in output["text"]).split()
        assert remembered == "False" and ran["execution_count"] == 1
        return int(pid)

    first = run()
    assert run() == first
    with pytest.raises(kernel.Failed, match="ZeroDivisionError"):
        run("1 / 0")
    assert not psutil.pid_exists(first)
    second = run()
    assert run(reuse=False) != second
    spares.release()
    assert not psutil.pid_exists(second)
