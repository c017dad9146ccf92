"""`pqlab diff`: on a released folder, on rows with a known change, and on a real server that migrates."""

import json
import shutil
import subprocess
import sys
import tarfile
import uuid
from pathlib import Path

import manual
import numpy as np
import pandas as pd
import pytest
import reader
from typer.testing import CliRunner

import pqlab
from pqlab import cli
from pqlab.errors import InputError
from pqlab.gate import changes, runs

TLS = "jobs/docker/tls"
pytestmark = pytest.mark.filterwarnings("ignore::pqlab.errors.LabWarning")


def diff(*words):
    """The exit code, the table, and the reasons for failing."""
    ended = CliRunner().invoke(cli.app, ["diff", *map(str, words)], catch_exceptions=False)
    return ended.exit_code, ended.stdout, [line.removeprefix("Regression: ") for line in ended.stderr.splitlines()]


def made(ms=10.0, n=200, rounds=20, failed=0.0, timeout=0.0, rng=None, **settings):
    rng = rng or np.random.default_rng(0)
    status = rng.choice(["failed", "timeout", "ok"], n, p=[failed, timeout, 1 - failed - timeout])
    times = np.where(status == "ok", ms * rng.lognormal(0, 0.03, n), np.nan)
    rows = {"measurement": uuid.uuid4().hex, "round": np.arange(n) % rounds, "status": status, "handshake_ms": times}
    usual = {"layer": "tls", "group": "x25519", "signature": "ECDSA-P256", "timeout_ms": 1000.0, "warmup": False}
    return pd.DataFrame(rows | usual | settings)


@pytest.fixture
def gate(tmp_path):
    """Saves both tables with `pqlab.save`, and compares the folders."""

    def compared(old, new, *options):
        folder = tmp_path / uuid.uuid4().hex
        for name, rows in (("old", old), ("new", new)):
            pqlab.save(pd.concat(rows) if isinstance(rows, list) else rows, folder / name)
        return diff(folder / "old", folder / "new", *options)

    return compared


def test_a_released_folder_shows_the_version_the_slowdown_and_what_broke(tmp_path):
    with tarfile.open(Path(__file__).parent / "specimens/study-v1.tar.xz") as archive:
        archive.extractall(old := tmp_path / "old")
    for job in ("primitives", "https", "openvpn"):
        shutil.rmtree(old / "jobs/docker" / job)
    new = shutil.copytree(old, tmp_path / "new")
    rows = pqlab.load(old / TLS)
    manifest = json.loads(json.dumps(pqlab.results.manifests(rows)[0]).replace('"openssl": "3.5', '"openssl": "3.6'))
    rows = pqlab.results.with_manifests(rows.assign(measurement="later"), manifest | {"id": "later"})
    rows.loc[(rows["group"] == "x25519") & (rows["signature"] == "Ed25519"), "handshake_ms"] *= 9
    rows.loc[(rows["group"] == "hqc128") & (rows["signature"] == "Ed25519"), "status"] = "failed"
    shutil.rmtree(new / TLS / "handshakes")
    pqlab.save(rows, new / TLS / "handshakes")
    code, text, reasons = diff(old, new, "--fail-over", 10)
    assert code == 1 and text.index("versions openssl: 3.5") < text.index("median handshake_ms")
    assert reasons == ["tls: x25519 · Ed25519: slower by 800%", "tls: hqc128 · Ed25519: no longer works"]
    (new / TLS / "job.json").write_text("")
    assert "not finished in NEW" in diff(old, new, "--fail-over", 10)[2][0]
    assert "not finished in OLD" in diff(new, old, "--fail-over", 10)[2][0]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ({}, {"failed": 0.8}, "failures rose from 0% to 72.5%"),
        ({}, {"timeout": 0.4}, "timeouts rose from 0% to 35%"),
        ({}, {"ms": 150, "rounds": 2}, "cannot be judged: intervals need"),
        ({"timeout": 0.7}, {"timeout": 0.7}, "cannot be judged"),
        ({"failed": 1}, {"failed": 1}, "works in neither run"),
        ({}, {"emulated": True}, "emulated CPU"),
        ({}, {"resumed": True}, "nothing in NEW is clearly its successor"),
        ({}, {"ms": 12}, "slower by 20%"),
        ({}, {"ms": 10.5}, None),
        ({"failed": 0.8}, {}, None),
        ({"timeout": 0.05}, {"timeout": 0.06}, None),
    ],
)
def test_what_fails_the_gate(gate, old, new, reason):
    code, _, reasons = gate(made(**old), made(**new), "--fail-over", 10)
    assert (code, len(reasons)) == ((1, 1) if reason else (0, 0)) and (reason or "") in "".join(reasons)


def test_failures_are_shown_and_fail_nothing_unasked(gate):
    rows = made(failed=0.5, timeout=0.1)
    code, text, _ = gate(made(), rows)
    assert code == 0 and all(f"0/200 -> {rows.status.eq(each).sum()}/200" in text for each in ("failed", "timeout"))


def test_a_lower_capacity_is_the_regression(gate):
    def held(per_s):
        return made(per_s, layer="capacity").rename(columns={"handshake_ms": "capacity_per_s"})

    assert gate(held(1000), held(2000), "--fail-over", 10)[0] == 0
    assert "lower by 50%" in gate(held(2000), held(1000), "--fail-over", 10)[2][0]


def test_a_migration_is_compared_although_algorithms_and_tags_differ(gate):
    old = made(target="#" + "a" * 12)
    new = made(15, target="#" + "b" * 12, group="X25519MLKEM768", signature="ML-DSA-65")
    code, text, _ = gate(old, new, "--fail-over", 1000)
    assert code == 0 and "x25519 · ECDSA-P256 → X25519MLKEM768 · ML-DSA-65" in text and "1.50 (" in text
    assert "slower by 50%" in gate(old, new, "--fail-over", 40)[2][0]


def test_the_nearest_configurations_pair_off_and_a_doubtful_match_is_not_guessed(gate):
    def both(signature, groups=("x25519", "hqc128")):
        return [made(ms, group=group, signature=signature) for ms, group in zip((1, 30), groups, strict=True)]

    code, text, _ = gate(both("ECDSA-P256"), both("ML-DSA-65"), "--fail-over", 10)
    assert code == 0 and "hqc128 · ECDSA-P256 → hqc128 · ML-DSA-65" in text
    code, text, reasons = gate(both("Ed25519"), both("Ed25519", ("MLKEM768", "bikel1")), "--fail-over", 10)
    assert code == 1 and len(reasons) == 2 and text.count("only in NEW") == 2


def test_jobs_match_without_their_tags():
    old, new = ({f"tls, target=#{digit * 12}": digit, "quic": "q", digit: "x"} for digit in "ab")
    assert [pair for _, *pair in runs.matched(old, new)] == [["a", "b"], ["q", "q"], [None, "x"], ["x", None]]


@pytest.mark.parametrize(
    ("new", "limit", "reason"),
    [
        ({}, "p95 < 300 ms", None),
        ({}, " P95<0.3S", None),
        ({}, "handshake_ms median <= 9", "median of handshake_ms is 9.94, not under 9"),
        ({}, "p95 < 10000 us", "not under 10"),
        ({"failed": 0.2}, "p95 < 300 ms", "lies among failures and timeouts"),
        ({"n": 10, "rounds": 10}, "p95 < 300 ms", "cannot be judged from 10 attempts"),
    ],
)
def test_an_absolute_limit(gate, new, limit, reason):
    code, text, reasons = gate(made(1), made(**new), "--limit", limit)
    assert code == bool(reason) and (reason or "") in "".join(reasons) and "Limit m" in text


@pytest.mark.parametrize(
    "limit", ["p95 < 300", "p95 > 3 ms", "p95 < 1,000 ms", "p0 < 1 s", "totl_ms p95 < 1", "p95 < 3 kg"]
)
def test_an_unclear_limit_is_refused(gate, limit):
    with pytest.raises(InputError, match=r"--limit|not a statistic"):
        gate(made(), made(), "--limit", limit)


@pytest.mark.on_request
def test_the_spread_between_runs_and_the_many_comparisons_are_allowed_for():
    rng = np.random.default_rng(1)

    def run(factor=1.0):
        """Each of three medians moves by 3% from run to run, and a twentieth of the attempts time out."""
        groups = ("x25519", "MLKEM768", "hqc128")
        settings = {"n": 60, "rounds": 10, "timeout": 0.05, "rng": rng, "run_spread_pct": 3.0}
        return pd.concat([made(factor * rng.lognormal(0, 0.03), group=group, **settings) for group in groups])

    def alarms(count, factor, spread_pct=None):
        found = (changes.between(run(), run(factor), spread_pct=spread_pct) for _ in range(count))
        return sum(any(change.regressions(0) for change in each) for each in found)

    assert alarms(20, 1) <= 1
    assert alarms(10, 1.2) >= 9
    assert alarms(2, 1.2, spread_pct=30) == 0


def on_a_machine(speed, work=1.0, rtt_ms=0, **changed):
    """A run whose computing takes `work` ms at speed 1, on a machine whose times follow the reference."""
    rows = made(speed * work, reference_us=500 * speed, run_spread_pct=25.0, scaled_spread_pct=2.0)
    rows = rows.assign(client_cpu_ms=rows.handshake_ms, handshake_ms=rows.handshake_ms + rtt_ms, rtt_ms=rtt_ms)
    return rows.assign(**{"cpu_model": "one", "software": "one", "pair_spread_pct": 1.0} | changed)


@pytest.mark.parametrize(("speed", "work", "code"), [(1.5, 1, 0), (0.7, 1.2, 1), (1.5, 1.2, 1)])
def test_the_machines_own_speed_neither_raises_nor_hides_an_alarm(gate, speed, work, code):
    ended, table, _ = gate(on_a_machine(1), on_a_machine(speed, work), "--fail-over", 10)
    assert ended == code and f" {speed:.2f} " in table and "at equal speed" in table


def test_only_computing_is_scaled_by_the_machines_speed():
    (change,) = changes.between(on_a_machine(1, rtt_ms=20), on_a_machine(2, rtt_ms=20))
    assert change.figures["ratio"] == pytest.approx(1, abs=0.002)
    assert change.figures["value"] == pytest.approx(22, abs=0.05)


@pytest.mark.parametrize("rtt_ms", [0, 20])
def test_the_connect_shows_the_machines_speed_only_on_an_ideal_link(rtt_ms):
    old, new = (on_a_machine(1, work, rtt_ms, connect_ms=rtt_ms + 0.04 * work**2) for work in (1, 1.3))
    (change,) = changes.between(old, new)
    assert change.machine == pytest.approx(1 if rtt_ms else 1.3)
    assert change.figures["ratio"] == pytest.approx(21.3 / 21 if rtt_ms else 1, abs=0.002)


@pytest.mark.parametrize(
    "changed",
    [{"software": "two"}, {"scaled_spread_pct": 40.0}, {"reference_us": np.nan}, {"group": "X25519MLKEM768"}],
)
def test_times_are_compared_as_measured_where_the_reference_may_mislead(changed):
    (change,) = changes.between(on_a_machine(1), on_a_machine(1.5, **changed))
    assert change.machine is None and change.figures["ratio"] == pytest.approx(1.5)


def test_a_targets_failures_count_against_what_it_chose(gate):
    """Until its first success, the rows of a target cannot name its signature."""

    def run(**shares):
        rows = made(target="#" + "a" * 12, **shares)
        rows = pqlab.results.with_manifests(rows, {"id": rows.measurement[0], "parameters": {"signature": ["any"]}})
        return rows.assign(signature=rows.signature.where(rows.status == "ok", "any"))

    assert gate(run(), run(failed=0.8), "--fail-over", 10)[2] == [
        "all rows: x25519 · ECDSA-P256: failures rose from 0% to 72.5%"
    ]


def test_a_group_that_a_target_now_accepts_is_set_against_the_old_one(gate):
    hybrid = {"target": "#" + "a" * 12, "group": "X25519MLKEM768"}
    classical = hybrid | {"group": "x25519"}
    old, new = [made(**classical), made(failed=1, **hybrid)], [made(**classical), made(13, **hybrid)]
    assert gate(old, new, "--fail-over", 20)[2] == [
        "all rows: x25519 · ECDSA-P256 → X25519MLKEM768 · ECDSA-P256: slower by 30%"
    ]


@pytest.mark.on_request
def test_the_manuals_migration_for_real(local, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PQLAB_HOST", local.name)
    study, before, after = manual.blocks(manual.PROJECT / "docs/studies.md")[-3:]
    port = str(reader.free_port())
    Path("mine.yaml").write_text(study.text.replace("8443", port) + "spacing_s: 0\n")
    classical = reader.NGINX.replace("return 200", "ssl_ecdh_curve X25519; return 200")
    migrated = reader.NGINX.replace("fullchain.pem", "pq.pem").replace(" key.pem", " pq.key")
    with local.single(network=True) as box:
        box.run(["sh", "-ec", manual.CERTIFICATES.replace("ML-DSA-44", "ML-DSA-65")])
        Path("root.pem").write_bytes(box.get("root.pem") + box.get("pq-root.pem"))
        for config, block in ((classical, before), (migrated, after)):
            box.put("nginx.conf", config.replace("PORT", port))
            server = box.start(["nginx", "-p", box.folder, "-c", "nginx.conf"])
            server.wait_for("getrlimit", timeout=120)
            for words in manual.commands(block):
                done = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)
                assert done.returncode == 0, done.stdout + done.stderr
            server.stop()
    print(done.stdout)
    assert "x25519 · ECDSA-P256 → X25519MLKEM768 · ML-DSA-65" in done.stdout and "0/100 -> 0/100" in done.stdout
    assert "not under 0.1" in diff("results/before", "results/after", "--limit", "p95 < 0.1 ms")[2][0]
