"""Study files: what they unfold into, and what is refused."""

import re
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pqlab
from pqlab.batch import preview
from pqlab.batch import study as studies
from pqlab.batch.notebook import find
from pqlab.batch.parts import Extent, extent, missing, split
from pqlab.batch.task import Changed, plan
from pqlab.errors import InputError

CLEAN = """\
title: Café
jobs:
  - notebook: 02-tls-handshake
    parameters:
      groups: [x25519, X25519MLKEM768]
      n: 100
      extras: false
      options: {mutual: true}
    matrix:
      link: [ideal, {rtt_ms: 20}]
"""


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "s.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return studies.load(str(tmp_path / "s.yaml"), **options)

    return load


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "  \r\n\r\n"),
        CLEAN.replace("jobs:", "JOBS :")
        .replace("notebook", "Notebook")
        .replace(" n:", " N:")
        .replace("mutual", "Mutual"),
        CLEAN.replace("100", "0100").replace("false", "No"),
        CLEAN.replace("options: {mutual: true}", "options.mutual: true"),
        CLEAN.replace("100", '"100"').replace("false", "'False'"),
        CLEAN.replace("100", "1e2\t# tab").replace("\n", "\t\n"),
        "---\n# a comment\nhosts:\n" + CLEAN,
    ],
)
def test_a_file_as_people_save_it_is_the_same_study(load, variant):
    assert load(variant) == load(CLEAN)


def test_the_matrix_unfolds_and_compared_algorithms_stay_together(load):
    jobs = load("""
parameters: {n: 7}
jobs:
  - notebook: 02
    name: tls
    parameters: {link: {rtt_ms: 10}}
    matrix:
      groups: [x25519, MLKEM768]
      link.loss_pct: [0, 3]
      options.mutual: [true, false]
""").jobs
    assert [(job.parameters["link"], job.parameters["options"]["mutual"]) for job in jobs] == [
        ({"rtt_ms": 10, "loss_pct": loss}, mutual) for loss in (0, 3) for mutual in (True, False)
    ]
    assert all(job.parameters["groups"] == ["x25519", "MLKEM768"] and job.parameters["n"] == 7 for job in jobs)
    assert len({job.name for job in jobs}) == 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("jobs", "job", "job: is not a known key. Did you mean 'jobs'"),
        ("handshake", "handshak", r"jobs\[1\].notebook: .* Did you mean '02-tls-handshake'"),
        ("groups", "grups", r"jobs\[1\].parameters.grups: .* Did you mean 'groups'"),
        ("X25519MLKEM768", "X25519MLKEM786", r"jobs\[1\].parameters.groups: .*Nearest: X25519MLKEM768"),
        ("ideal", "satelite", r"jobs\[1\].matrix.link: .* Did you mean satellite"),
        ("mutual", "mutal", r"options.mutal: .* Did you mean 'mutual'"),
        ("mutual: true", "cipher: AES-999", r"jobs\[1\]: .*AES-999"),
        ("title: Café", "hosts: [locl]", "hosts: .*local"),
        ("title: Café", "include: [s.yaml]", "include: .* leads back"),
        ("n: 100", "n: -1", r"parameters.n: n must be"),
        ("n: 100", "n: 10.000", "parameters.n: 10.000 may mean 10 or 10000"),
        ("n: 100", "n: 1,500", "parameters.n: '1,500' may be one number or several"),
        ("n: 100", "n: " + "9" * 400, "parameters.n: n must be"),
        ("mutual: true", "rounds: ", r"jobs\[1\]: rounds must be a whole number"),
        ("link: [ideal, {rtt_ms: 20}]", "link.loss_pct: 0,5", "matrix.link.loss_pct: '0,5' may be one number"),
        ("matrix:", "matrix:\n      link.rtt_ms: [5]", "link.rtt_ms is set in `link` too"),
        (CLEAN, "jobs:\n- notebook: 7\n  parameters:\n    body_bytes: 4,096", "'4,096' may be one number"),
        (CLEAN, "jobs: [{notebook: 5, matrix: {link.loss_pct: [3]}}]", "`losses` would replace"),
        ("n: 100", "out: here", "parameters.out: .*--out"),
        ("n: 100", "n: 1\n      n: 2", "line 7: the key 'n' is given twice"),
        ("extras: false", "extras: flase", "extras: should be true or false"),
        ("    matrix", "\tmatrix", "line 9: .* no tabs"),
        ("[ideal, {rtt_ms: 20}]", "[]", "matrix.link: .* at least 1"),
        ("link:", f"seed: {[*range(1000)]}\n      n: {[*range(1000)]}\n      link:", "2,000,000 jobs, over the limit"),
        (CLEAN, "# nothing", "is empty"),
        (CLEAN, "- a", "should be lines of the form"),
        (CLEAN, "jobs: &a [*a]", "limit of 100,000 values"),
        (CLEAN, "#" * 1_000_001, "limit of 1,000,000 bytes"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_names_the_file_the_key_and_the_cure(load, old, new, message):
    with pytest.raises(InputError, match=f"s.yaml: .*{message}"):
        load(CLEAN.replace(old, new))


def test_all_mistakes_are_told_at_once(load):
    with pytest.raises(InputError) as caught:
        load(CLEAN.replace("x25519,", "x2551,").replace("ideal", "lann") + "  - notebook: absent.ipynb")
    assert len(str(caught.value).splitlines()) == 3


def test_scale_shrinks_given_and_default_counts(load):
    jobs = load(CLEAN + "  - notebook: 02", scale=0.1).jobs
    assert jobs[0].parameters["n"] == 10
    assert jobs[2].parameters["n"] == max(round(jobs[2].notebook.defaults["n"] / 10), 3)
    assert load(CLEAN, scale=1e-9).jobs[0].parameters["n"] == 3
    with pytest.raises(InputError, match="--scale"):
        load(CLEAN, scale=float("nan"))


NOTEBOOK = find("02-tls-handshake", studies.STUDIES)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(1, 10**6), st.integers(1, 100), st.integers(1, 200))
def test_parts_add_up_to_the_job(n, rounds, wanted):
    parts = split(NOTEBOOK, {"n": n, "options": {"rounds": rounds}}, rounds, wanted)
    assert sum(part["n"] for part in parts) == n
    assert sum(min(part["options"]["rounds"], part["n"]) for part in parts) == min(rounds, n)
    assert len(parts) <= wanted
    assert all(part["n"] and part["options"]["rounds"] for part in parts)


def test_a_long_job_is_split_and_each_part_has_its_own_seed(load):
    study = load(CLEAN.replace("n: 100", "n: 100000"))
    work = plan(study.jobs, ["local"], seed=1)[1]
    assert len({task.parameters["seed"] for task in work.parts}) == len(work.parts) > 1
    assert work.summary.stored == work.parts[0].path.rsplit("/", 1)[0]


def test_only_what_is_measured_makes_a_study_another(load, tmp_path):
    assert load(CLEAN).digests() == load("# note\n" + CLEAN.replace("Café", "Tea")).digests()
    assert load(CLEAN).digests() != load(CLEAN.replace("100", "101")).digests()
    digests = []
    for source, count in (("1", None), ("1", 5), ("2", 5)):
        cell = nbformat.v4.new_code_cell(source, execution_count=count)
        nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "own.ipynb")
        digests.append(load("jobs: [{notebook: own}]").digests())
    assert digests[0] == digests[1] != digests[2]


def test_the_shipped_studies_hold_the_papers_designs():
    def cases(name, layer):
        return [job.parameters for job in studies.load(name).jobs if job.notebook.layer == layer]

    assert {job.notebook.layer for job in studies.load("quick").jobs} == {"primitives", "tls", "https", "vpn"}
    rios = [each for each in cases("rios", "vpn") if each["link"] == "ideal"]
    assert sum(len(each["pairs"]) for each in rios) == 15 + 9
    assert all(each["options"]["mutual"] for each in cases("rios", "tls"))
    assert {(len(each["groups"]), each["n"]) for each in cases("souvatzidaki", "tls")} == {(22, 500)}
    papers = ("rios", "souvatzidaki", "schmatz", "turino", "gomez")
    full = {job.name for job in studies.load("full").jobs}
    assert all(f"{name}-{job.name}" in full for name in papers for job in studies.load(name).jobs)


@pytest.mark.parametrize(
    ("job", "shared", "links"),
    [
        ("matrix: {link.loss_pct: [30], link: [lan]}", "", [[(1, 30)]]),
        ("matrix: {link: [lan], link.loss_pct: [30]}", "", [[(1, 30)]]),
        ("parameters: {link: [wan, satellite]}, matrix: {link.loss_pct: [0]}", "", [[(40, 0), (600, 0)]]),
        ("parameters: {link: 'wan, satellite', link.loss_pct: 0}", "", [[(40, 0), (600, 0)]]),
        ("parameters: {link.loss_pct: 3}, matrix: {link: [lan, wan]}", "", [[(1, 3)], [(40, 3)]]),
        ("parameters: {link.loss_pct: 3, link: '{rtt_ms: 020}'}", "", [[(20, 3)]]),
        ("parameters: {link: {rtt_ms: 20}}", "link.loss_pct: 3", [[(20, 3)]]),
        ("parameters: {link: [{rtt_ms: 20, Loss pct: 5}, lan]}", "link.loss_pct: 3", [[(20, 5), (1, 3)]]),
        ("matrix: {link.loss_pct: [1]}", "link: {rtt_ms: 20, loss_pct: 5}", [[(20, 1)]]),
    ],
)
def test_no_link_setting_is_dropped(load, job, shared, links):
    jobs = load(f"parameters: {{{shared}}}\njobs: [{{notebook: 2, {job}}}]").jobs
    found = [pqlab.link.resolve_all(job.parameters["link"]) for job in jobs]
    assert [[(link.rtt_ms, link.loss_pct) for link in each] for each in found] == links


def own_notebook(folder, parameters, *cells, **metadata):
    first = nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]})
    notebook = nbformat.v4.new_notebook(cells=[first, *map(nbformat.v4.new_code_cell, cells)], metadata=metadata)
    nbformat.write(notebook, folder / "own.ipynb")


def test_names_stay_as_written(load, tmp_path):
    study = load("title: 1.10\njobs: [{notebook: 2, name: off, parameters: {options.run: 3.10, link.label: no}}]")
    assert (study.title, study.jobs[0].title) == ("1.10", "off")
    assert study.jobs[0].parameters == {"options": {"run": "3.10"}, "link": {"label": "no"}}
    own_notebook(tmp_path, "version = '3.9'; size = None")
    job = load("jobs: [{notebook: own, parameters: {version: 3.10, size: 3.10}}]").jobs[0]
    assert job.parameters == {"version": "3.10", "size": 3.1}


def test_the_manuals_own_notebook_is_planned(load, tmp_path):
    manual = (Path(__file__).parents[1] / "docs/studies.md").read_text(encoding="utf-8")
    own_notebook(tmp_path, *re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[:2])
    text = preview.text(load("jobs: [{notebook: own, parameters: {n: 7, options.mutual: true}}]"), False)
    assert "group: x25519, MLKEM768\n" in text and "mutual: True\n" in text and "attempts: 14\n" in text


def test_the_layer_may_be_named_in_the_metadata(load, tmp_path):
    parameters = "groups = 'x25519'; signatures = 'Ed25519'; n = 5; options = {}"
    own_notebook(tmp_path, parameters, "helper(groups, signatures, n, options)", pqlab={"layer": "vpn"})
    with pytest.raises(InputError, match=r"not an option of pqlab\.vpn"):
        load("jobs: [{notebook: own, parameters: {options.traced: true}}]")


def test_a_dry_run_shows_the_values_and_creates_nothing(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = load("jobs: [{notebook: 7, parameters: {body_bytes: '4, 96', link.loss_pct: 3, options.keep: kept}}]")
    text = preview.text(study, False)
    assert "body_bytes: 4, 96\n" in text and re.search(r"link: .*loss_pct 3", text)
    assert [path.name for path in tmp_path.iterdir()] == ["s.yaml"]


def finished(study, done=None):
    """The records that running the study would leave, and the tasks that it would measure."""
    done, jobs = dict(done or {}), plan(study.jobs, ["local"], 1, done)
    new = [task for job in jobs for task in job.parts if task.path not in done]
    for task in new:
        covers = asdict(extent(task.job.notebook, task.parameters))
        record = {"parameters": task.parameters, "design": task.job.design, "version": task.version}
        done[task.path] = record | {"extent": covers}
    return done, [task.parameters for task in new], [job.summary for job in jobs if job.summary]


def test_a_study_that_grows_measures_only_what_is_new(load):
    done, _, _ = finished(load(CLEAN))

    def again(old, new):
        return finished(load(CLEAN.replace(old, new)), done)[1:]

    assert again("n: 100", "n: 1e2") == again("jobs:", "jobs: # note") == ([], [])
    assert again("n: 100", "n: 50")[0] == again("    parameters", "    name: renamed\n    parameters")[0] == []
    assert [each["link"] for each in again("[ideal,", "[lan, ideal,")[0]] == ["lan"]
    assert len(again("jobs:", "jobs:\n  - {notebook: 2, matrix: {link: [ideal]}}")[0]) == 1
    more, summaries = again("n: 100", "n: 150")
    assert [(each["n"], each["options"]["rounds"]) for each in more] == [(50, 7)] * 2 and len(summaries) == 2
    more, _ = again("[x25519, X25519MLKEM768]", "[X25519MLKEM768, hqc128, x25519]")
    assert [(each["groups"], each["n"]) for each in more] == [(["hqc128", "x25519"], 100)] * 2
    assert len({each["seed"] for each in (*more, *(record["parameters"] for record in done.values()))}) == 4
    with pytest.raises(Changed):
        again("mutual: true", "mutual: false")


def test_only_a_change_to_the_measuring_code_needs_new_rows(load, tmp_path):
    def study(before="", call="", after=""):
        measure = f"rows = book.measure('a', pqlab.tls, groups, 'Ed25519', n=n{call}, **options)"
        parameters = "n = 9; out = None; stored = None; options = {}"
        own_notebook(tmp_path, parameters, "import pqlab\ngroups = ['x25519']", before, measure, after)
        return load("jobs: [{notebook: own}]")

    done, _, _ = finished(study())
    for edit in ({"after": "book.table(rows, 'a')"}, {"before": "title = 'x'  # note\nbook.finding(groups)"}):
        _, measured, summaries = finished(study(**edit), done)
        assert not measured and [task.stored for task in summaries] == ["jobs/local/own"]
    for edit in ({"call": ", mutual=True"}, {"before": "groups.append('x448')"}, {"before": "if n: groups = 'x448'"}):
        with pytest.raises(Changed):
            finished(study(**edit), done)


NAMES = st.lists(st.sampled_from("abcd"), min_size=1, unique=True)
EXTENTS = st.builds(Extent, st.integers(1, 50), st.fixed_dictionaries({"groups": NAMES, "signatures": NAMES}))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(EXTENTS, st.lists(EXTENTS, max_size=3))
def test_growth_fills_every_cell_and_repeats_only_baselines(whole, done):
    before, after = Counter(), Counter()
    pieces = list(missing(whole, done))
    for counts, extents in ((before, done), (after, done + pieces)):
        for each in extents:
            counts.update(dict.fromkeys(each.cells(), each.size))
    baseline = whole.cells()[0]
    assert all(baseline in piece.cells() for piece in pieces)
    for cell in whole.cells():
        assert after[cell] >= whole.size
        if cell[0] != baseline[0] and cell[1] != baseline[1]:
            assert after[cell] == max(whole.size, before[cell])
