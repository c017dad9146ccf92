"""Optional stages of the toolbox, with small ones made for the test."""

import shutil

import pytest

from pqlab.common import paths
from pqlab.errors import Unavailable
from pqlab.hosts import stages, toolbox


@pytest.fixture
def write(local, tmp_path, monkeypatch):
    """Writes a stage into a copy of environments/, and keeps what is built out of the cache."""
    shutil.copytree(paths.ENVIRONMENTS, tmp_path / "environments")
    monkeypatch.setattr(paths, "ENVIRONMENTS", tmp_path / "environments")
    monkeypatch.setattr(toolbox, "mirrors", dict)  # slow to find, and only cargo needs them
    cached = stages.archive
    monkeypatch.setattr(stages, "archive", lambda *arguments: tmp_path / cached(*arguments).name)

    def write(name, script, settings=""):
        folder = paths.ENVIRONMENTS / "stages" / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "stage.toml").write_text(f'says = "making {name}"\n{settings}')
        (folder / "build.sh").write_text(script)

    return write


def said(host, name):
    with host.single() as box:
        folder = stages.install(host, box, name)
        return box.run(["sh", "-c", f"cd {folder}; find . -type f; cat made"]).stdout.split()


def test_a_change_rebuilds_only_what_depends_on_it(local, write, capsys):
    before = toolbox.digest()
    write("quick/slow", 'echo one >"$OUT/made"')
    write("quick", 'cp "$STAGES/quick/slow/made" "$OUT"', 'needs = ["quick/slow"]')
    assert not stages.ready(local, "quick")
    assert said(local, "quick") == ["./made", "one"]
    assert "making quick/slow" in capsys.readouterr().err

    write("quick", 'echo "$(cat "$STAGES/quick/slow/made")-two" >"$OUT/made"', 'needs = ["quick/slow"]')
    assert said(local, "quick") == ["./made", "one-two"]
    assert capsys.readouterr().err == "Toolbox: making quick\n"

    write("quick/slow", 'echo three >"$OUT/made"')
    assert not stages.ready(local, "quick")
    assert toolbox.digest.__wrapped__() == before


def test_a_failed_build_gives_its_reason_and_is_tried_again_only_when_asked(local, write, capsys):
    write("broken", "echo the mirror is down; exit 1")
    with pytest.raises(Unavailable, match="the mirror is down"):
        stages.build(local, "broken")
    with pytest.raises(Unavailable, match="the mirror is down"):
        said(local, "broken")
    assert capsys.readouterr().err.count("making broken") == 1 and not stages.ready(local, "broken")

    write("broken", 'echo mended >"$OUT/made"')
    stages.build(local, "broken")
    assert said(local, "broken") == ["./made", "mended"]


@pytest.mark.on_request
def test_a_stage_takes_packages_on_any_host(host, write):
    write("greeting", 'hello >"$OUT/made"', 'packages = ["hello"]')
    assert said(host, "greeting")[-2:] == ["Hello,", "world!"]
