"""The arm64 toolbox: here under qemu-user, and on a whole arm64 machine reached over ssh, as a Raspberry Pi is."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import arm_guest
import pytest

import pqlab
from pqlab.hosts import toolbox
from pqlab.hosts.docker import DockerHost

pytestmark = [pytest.mark.on_request, pytest.mark.filterwarnings("ignore::pqlab.errors.LabWarning")]


@pytest.fixture(scope="module")
def foreign(docker_host):
    if docker_host.arch == "arm64" or not Path("/proc/sys/fs/binfmt_misc/qemu-aarch64").exists():
        pytest.skip("needs an x86 machine with qemu-user-static and binfmt-support")
    return DockerHost("arm", arch="arm64")


@pytest.fixture(scope="module")
def pi(foreign, tmp_path_factory):
    if os.getuid() != 0 or not all(map(shutil.which, arm_guest.TOOLS)):
        pytest.skip("needs root, and: apt install qemu-system-arm mmdebstrap kmod cpio e2fsprogs openssh-client")
    if not toolbox.liboqs_tar(False, "arm64").exists():
        foreign.prepare()  # leaves Debian and liboqs in the cache, so that the guest compiles only the lab's own C
    work = tmp_path_factory.mktemp("pi")
    (work / "hosts.yaml").write_text("pi:\n  docker: ssh://lab@pi\n")
    with arm_guest.running(work) as config, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PQLAB_HOSTS", str(work / "hosts.yaml"))
        patch.setenv("PQLAB_SSH_CONFIG", str(config))
        host = pqlab.hosts.get("pi")
        host.prepare()
        yield host


def test_the_arm_toolbox_runs_under_qemu_user(foreign):
    algorithms = ["x25519", "ML-KEM-768", "HQC-128", "ML-DSA-44", "Falcon-512"]
    calls = pqlab.primitives(algorithms, n=3, rounds=3, host=foreign)
    handshakes = pqlab.tls(["x25519", "X25519MLKEM768", "bikel1"], ["Ed25519", "ML-DSA-44"], n=3, host=foreign)
    for samples in (calls, handshakes):
        assert set(samples["status"]) == {"ok"}, samples["error"].unique()
        assert set(samples["arch"]) == {"aarch64"} and samples["emulated"].all()
    with pytest.raises(pqlab.LabError, match="emulated"):
        pqlab.compare(handshakes, "handshake_ms", baseline="x25519")


def test_doctor_on_the_guest(pi):
    checks = pqlab.doctor("pi").set_index("check")
    print(checks.to_string())
    assert checks.loc["usable", "detail"].startswith("aarch64, Cortex-A76")
    assert checks.loc["CPU", "detail"].startswith("emulated")
    assert checks.loc[["shaped links", "captures", "VPN tunnels"], "ok"].all()


def test_the_quick_study_on_the_guest(pi, tmp_path):
    command = [sys.executable, "-m", "pqlab", "run", "quick", "--scale", "0.1", "--host", "pi", "--out", tmp_path]
    subprocess.run(command, check=True)
    samples = pqlab.load(tmp_path)
    print(samples.groupby(["layer", "status"], observed=True).size())
    assert set(samples.loc[samples["status"] == "ok", "layer"]) == {"primitives", "tls", "https", "vpn"}
    assert set(samples["arch"]) == {"aarch64"} and samples["emulated"].all()
    ends = [end for manifest in pqlab.results.manifests(samples) for end in manifest["endpoints"].values()]
    assert {end["cpu"] for end in ends} == {"Cortex-A76"}


def test_the_guest_counts_cycles_through_docker(pi):
    samples = pqlab.primitives(["ML-KEM-768"], n=3, rounds=1, host=pi)
    assert set(samples["cycle_counter"]) == {"perf core cycles"} and (samples["cycles"] > 0).all()


def test_a_shaped_link_on_the_guest(pi):
    samples = pqlab.tls("X25519MLKEM768", "ML-DSA-44", n=3, rounds=1, link=pqlab.Link(rtt_ms=200), host=pi)
    assert set(samples["status"]) == {"ok"} and (samples["handshake_ms"] > 200).all()
