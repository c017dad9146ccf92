"""The manual: its generated parts are fresh, what it names exists, and its examples run."""

import inspect
import json
import re
import shutil
import urllib.parse

import manual
import pandas as pd
import pytest
import reader
from manual import PAGES, PROJECT

import pqlab
from docs import generator
from docs.generator import calibration, columns, headlines, markdown
from pqlab.measure import harness

pytestmark = pytest.mark.filterwarnings("ignore::pqlab.errors.LabWarning")
WITH_EXAMPLES = [page for page in PAGES if any(block.language != "text" for block in manual.blocks(page))]


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def prose(path):
    """A page or a notebook, without its code."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    return manual.FENCE.sub("", text)


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


# The generated parts


@pytest.mark.parametrize("name", generator.FILES)
def test_a_generated_page_is_fresh(name):
    committed = (PROJECT / name).read_text(encoding="utf-8")
    assert committed == generator.FILES[name](), "Run `python -m docs.generator`."


def test_a_name_without_a_meaning_and_a_meaning_without_a_name_are_refused():
    with pytest.raises(ValueError, match=r"add \['new'\] and remove \['gone'\]"):
        markdown.agree("columns", ["kept", "new"], ["kept", "gone"])


def test_each_recorded_column_has_its_meaning_in_that_layer():
    layers = {layer: set(rows) for layer, rows in manual.recorded().items() if layer in pqlab.__all__}
    lacking = {layer: names - columns.described(layer) for layer, names in layers.items()}
    assert len(layers) >= 6 and {layer: names for layer, names in lacking.items() if names} == {}


def test_a_headline_that_the_data_does_not_bear_out_is_refused(monkeypatch):
    rows = headlines._rows("chain")
    minimal = rows[rows["profile"] == "minimal"].assign(profile="web")
    monkeypatch.setattr(pqlab, "load", lambda _: minimal)
    with pytest.raises(ValueError, match="does not bear out"):
        headlines.chain()


def test_the_calibration_shows_each_topics_newest_run_with_its_machine_and_its_misses(tmp_path, monkeypatch):
    def record(name, topic, figures, cpu_model):
        rows = pd.DataFrame(figures, columns=["name", "value", "verdict"])
        rows = rows.assign(topic=topic, unit="%", low=85.0, high=None, note="", scale=1.0, **cpu_model)
        pqlab.save(rows.astype({"high": float}), tmp_path).rename(tmp_path / name)

    record("20270101-000000-a", "vpn", [("Old", 90.0, "met")], {"cpu_model": "First CPU"})
    record(
        "20270102-000000-a", "vpn", [("Close", 84.99, "missed"), ("Fine", 1234.5, "met")], {"cpu_model": "Second CPU"}
    )
    cells = [("Held: time, TLS, quiet", 95.0, "met"), ("Held: ratio, TLS, quiet", 70.0, "missed")]
    record("20270101-000001-a", "intervals", cells, {"cpu_model": "First CPU"})
    monkeypatch.setattr(calibration, "RECORDING", tmp_path)
    page = calibration.page()
    assert "`vpn` was recorded on 2027-01-02 on Second CPU." in page and "| Old |" not in page
    assert "| Close | **84.99%** | ≥ 85% |" in page and "| Fine | 1,234% |" in page
    assert "| Held (target ≥ 85%) | time | ratio |\n|---|---|---|\n| TLS, quiet | 95% | **70%** |" in page
    assert "meets 2 of its 4 targets" in calibration.summary()

    record("20270103-000000-a", "vpn", [("Anywhere", 90.0, "met")], {})
    with pytest.raises(ValueError, match="machine is unknown"):
        calibration.page()


# What the manual names


def anchors(path):
    headings = re.findall(r"(?m)^#+ (.+)", prose(path))
    if path.suffix == ".ipynb":
        return {heading.replace(" ", "-") for heading in headings}
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, target):
    name, _, anchor = urllib.parse.unquote(target).partition("#")
    path = page.parent / name if name else page
    return path.exists() and (not anchor or anchor in anchors(path))


def test_every_link_and_anchor_resolves():
    others = ("CHANGELOG.md", "data/*/README.md", "notebooks/*.md", "notebooks/*.ipynb", "notebooks/solutions/*.ipynb")
    pages = [*PAGES, *(path for pattern in others for path in PROJECT.glob(pattern))]
    links = [(page, target) for page in pages for target in re.findall(r"\]\(([^):\s]+)\)", prose(page))]
    links += [(PAGES[0], target) for target in set(re.findall(r"docs/\w+\.md(?:#[\w-]+)?", manual.source()))]
    assert len(links) > 200 and [(page.name, each) for page, each in links if not leads_somewhere(page, each)] == []
    assert not leads_somewhere(PAGES[0], "docs/guide.md" + "#no-such-heading")


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page.relative_to(PROJECT)})" not in prose(PAGES[0])] == []


def resolved(dotted):
    found = pqlab
    for name in dotted.split(".")[1:]:
        found = getattr(found, name, None) or __import__(f"{found.__name__}.{name}", fromlist=["_"])
    return found


def takes(function, arguments):
    parameters = inspect.signature(function).parameters
    open_ended = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    return open_ended or set(re.findall(r"(?:^|, )(\w+)=", arguments)) <= set(parameters)


@each_page(PAGES)
def test_calls_and_commands_in_the_text_exist(page):
    found = [each for span in spans(page) if (each := re.fullmatch(r"(pqlab(?:\.\w+)+)(?:\.|\((.*)\))?", span))]
    assert [each[0] for each in found if resolved(each[1]) and each[2] and not takes(resolved(each[1]), each[2])] == []

    for span in (span for span in spans(page) if span.startswith("pqlab ")):
        command, words = manual.subcommand(span.split()[1:])
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert set(re.findall(r"--\w[\w-]*", " ".join(words))) <= flags, span


def test_paths_and_names_in_the_text_exist():
    words = {*re.findall(r"\w+", manual.source()), *pqlab.schema.COLUMNS}
    every = {span for page in PAGES for span in spans(page)}
    folders = "pqlab|environments|tests|docs|data|notebooks"
    paths = {span for span in every if re.fullmatch(rf"({folders})/[a-z\d_./-]+", span)}
    assert paths and [path for path in paths if not (PROJECT / path).exists()] == []
    names = {span for span in every if re.fullmatch(r"[a-z]+(_[a-z]+)+|PQLAB_\w+", span)}
    stems = {name: re.sub("_(low|high|ratio|ms)$", "", name) for name in names}  # the code adds such endings
    assert names and sorted(name for name, stem in stems.items() if not {name, stem} & words) == []


# The examples


@pytest.fixture(scope="module")
def furnished(local, tmp_path_factory):
    folder = tmp_path_factory.mktemp("furnished")
    with local.single() as box:
        manual.furnish(folder, box, local)
    return folder


@pytest.fixture
def desk(furnished, local, tmp_path, monkeypatch):
    """The reader's folder, as the current one."""
    shutil.copytree(furnished, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PQLAB_HOSTS", str(tmp_path / "hosts.yaml"))
    monkeypatch.setenv("PQLAB_HOST", local.name)
    return tmp_path


@each_page(WITH_EXAMPLES)
def test_examples_are_planned_and_run_on_recorded_rows(page, desk, monkeypatch):
    monkeypatch.setattr(harness, "execute", manual.rehearse_plan)
    for name, stand_in in manual.rehearsed_calls().items():
        monkeypatch.setattr(name, stand_in)
    manual.follow(page, manual.rehearse_command)


@pytest.mark.parametrize(
    ("language", "example"),
    [
        ("python", 'pqlab.tls("x25519", "Ed25519", samples=3)'),
        ("python", 'pqlab.compare(pqlab.tls("x25519", "Ed25519"), "no_such_ms", "x25519")'),
        ("sh", "pqlab scan localhost:8443 --no-such-flag"),
        ("yaml", "jobs: [{notebook: 2, parameters: {group: x25519}}]"),
        ("yaml", "pi: {core: 1}"),
        ("", "pqlab doctor"),
    ],
)
def test_a_wrong_example_is_caught(language, example, desk, monkeypatch):
    monkeypatch.setattr(harness, "execute", manual.rehearse_plan)
    (desk / "page.md").write_text(f"```{language}\n{example}\n```\n")
    with pytest.raises(Exception, match=r"samples|no.such|group|core|language"):
        manual.follow(desk / "page.md", manual.rehearse_command)


@pytest.mark.on_request
@each_page(WITH_EXAMPLES)
def test_examples_run_for_real(page, desk, local, monkeypatch):
    monkeypatch.setattr(harness, "execute", reader.briefly(harness.execute))
    with reader.Reader(local) as live:
        until = "## Comparing two runs"  # test_gate.py migrates a server for that section
        manual.follow(page, live.type, live.places(page), until)
