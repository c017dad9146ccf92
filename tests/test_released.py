"""A program written against the release keeps working: every name, argument and flag."""

import json
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest
from released import interface

import pqlab
from pqlab import aliases

RELEASED = json.loads((Path(__file__).parent / "released/interface.json").read_text(encoding="utf-8"))
# The inside of pqlab.https's loop over rounds, which is the harness's now. No page or notebook named it.
INTERNAL = ("pqlab.layers.load.Session",)
NAMES = {name: old for name, old in RELEASED.items() if name.startswith("pqlab.") and not name.startswith(INTERNAL)}


def breaks(old, new):
    """How a call that fitted the old parameters could fail, or mean something else, with the new."""

    def name(parameter):
        return parameter.partition("=")[0].lstrip("*.")

    today = {name(each): each for each in new}
    for place, each in enumerate(old):
        now = today.get(name(each))
        if now is None:
            yield f"{each} is gone"
        elif not each.startswith("*") and (new.index(now) != place or now.startswith("*")):
            yield f"{each} has moved"
        elif "=" in each and each.partition("=")[2] != now.partition("=")[2]:
            yield f"{each} is now {now}"
    for each in new:
        if name(each) not in map(name, old) and "=" not in each and not each.startswith(("**", "...")):
            yield f"{each} is new and required"


def test_every_released_name_takes_its_released_arguments():
    broken = {}
    for name, old in NAMES.items():
        try:
            found = pkgutil.resolve_name(name)
        except (AttributeError, ImportError):
            broken[name] = "is gone"
            continue
        if old is not None and (reasons := list(breaks(old, interface.parameters(found)))):
            broken[name] = reasons
    assert len(NAMES) > 500 and broken == {}


@pytest.mark.parametrize(
    "new", [["b", "a"], ["a"], ["a", "*b=1"], ["a", "b=2"], ["a", "b"], ["a", "b=1", "*c"], ["a", "c=0", "b=1"]]
)
def test_the_check_notices_a_break(new):
    assert list(breaks(["a", "b=1"], new)) and not list(breaks(["a", "b=1"], ["a", "b=1", "*c=0"]))


def test_every_released_command_takes_its_released_flags():
    today = dict(interface.flags())
    for command in (name for name in RELEASED if "." not in name):
        assert set(RELEASED[command]) <= set(today[command]), command


def test_an_old_path_is_the_same_module_as_the_new():
    for old, new in aliases.MODULES.items():
        assert pkgutil.resolve_name(f"pqlab.{old}") is pkgutil.resolve_name(f"pqlab.{new}")
    assert pqlab.model.fit is pqlab.analysis.model.fit


def test_old_paths_work_in_a_fresh_process_however_they_are_spelt():
    program = (
        "import pqlab; pqlab.stats.phases.load; pqlab.layers.cases.flag; import pqlab.meter; pqlab.meter.measure;"
        "from pqlab.layers.run import Run, count, names, split; from pqlab import shaping; shaping.join"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr == ""
