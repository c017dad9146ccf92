"""Study files: what they unfold into, and what is refused."""

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pqlab.batch import study as studies
from pqlab.batch.notebook import find
from pqlab.batch.task import plan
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
    parts = studies._parts(NOTEBOOK, {"n": n, "options": {"rounds": rounds}}, n, rounds, wanted)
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
