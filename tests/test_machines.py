"""CPU layouts that this machine lacks, as files, put through the real choice of cores and into a manifest."""

import contextlib
import json
import os
from pathlib import Path

import pytest

import pqlab
from pqlab.errors import LabWarning
from pqlab.hosts.local import LocalHost

CPU = "sys/devices/system/cpu"
PI_FLAGS = "sys/devices/platform/soc@107c000000/soc@107c000000:firmware/get_throttled"
PLACE = """
import json, pathlib, sys
sys.path.insert(0, "/opt/pqlab/tools")
import machine
machine.ROOT = pathlib.Path(sys.argv[1]).absolute()
cores = machine.cores(list(range(int(sys.argv[2]))), int(sys.argv[3]))
print(json.dumps([cores, machine.facts(cores[0]), machine.facts(cores[-1])]))
"""


def chip(siblings, info, **each):
    """`each` gives a file of every CPU, as a list."""
    files = {"proc/cpuinfo": info} | {
        f"{CPU}/{name}": f"0-{len(siblings) - 1}" for name in ("online", "possible", "present")
    }
    for name, values in ({"topology/thread_siblings_list": siblings} | each).items():
        files |= {f"{CPU}/cpu{cpu}/{name}": str(value) for cpu, value in enumerate(values)}
    return files


def x86(name, count):
    return "".join(
        f"processor\t: {cpu}\nmodel\t\t: 151\nmodel name\t: {name}\nflags\t\t: fpu\n\n" for cpu in range(count)
    )


def arm(parts, implementer="0x41", bogomips="108.00"):
    block = "processor\t: {}\nBogoMIPS\t: {}\nCPU implementer\t: {}\nCPU architecture: 8\nCPU part\t: {}\n\n"
    return "".join(block.format(cpu, bogomips, implementer, part) for cpu, part in enumerate(parts))


def intel_hybrid(performance, efficiency):
    threads = 2 * performance
    siblings = [f"{cpu // 2 * 2}-{cpu // 2 * 2 + 1}" for cpu in range(threads)] + [
        *range(threads, threads + efficiency)
    ]
    atoms = {"sys/devices/cpu_atom/cpus": f"{threads}-{threads + efficiency - 1}"}
    return chip(siblings, x86("Core i9-12900", len(siblings))) | atoms


def pi5(count=4):
    return chip(range(count), arm(["0xd0b"] * count) + "Model\t\t: Raspberry Pi 5 Model B Rev 1.0\n") | {PI_FLAGS: "0"}


def quota(limit):
    return chip(range(2), x86("Xeon", 2)) | {"proc/self/cgroup": "0::/pods/one", "sys/fs/cgroup/cpu.max": limit}


QEMU = {"sys/devices/platform/9020000.fw-cfg/uevent": ""}
LAYOUTS = {
    "intel hybrid": (intel_hybrid(8, 8), [15, 13, 11], {"cpu": "Core i9-12900", "core_kind": "performance"}),
    "big.LITTLE, big first": (
        chip(range(6), arm(["0xd0b"] * 2 + ["0xd05"] * 4), cpu_capacity=[1024] * 2 + [414] * 4),
        [1, 0, 5],
        {"cpu": "Cortex-A76", "core_kind": "performance"},
    ),
    "compact cores, known by their clock": (
        chip(range(4), x86("Ryzen AI", 4), **{"cpufreq/cpuinfo_max_freq": [5100000] * 2 + [3300000] * 2}),
        [1, 0, 3],
        {"core_kind": "performance"},
    ),
    "favoured cores of one kind": (
        chip(range(4), x86("Core i7-10700", 4), **{"cpufreq/cpuinfo_max_freq": [4800000] * 2 + [4600000] * 2}),
        [3, 2, 1],
        {"core_kind": None},
    ),
    "pi 5": (pi5(), [3, 2, 1], {"cpu": "Cortex-A76 in Raspberry Pi 5 Model B Rev 1.0", "throttled": "0x0"}),
    "a mac's vm": (
        chip(range(4), arm(["0x000"] * 4, "0x61", "48.00")) | QEMU,
        [3, 2, 1],
        {"emulated": False, "virtual": True, "core_kind": None},
    ),
    "kvm on a pi": (chip(range(2), arm(["0xd08"] * 2)) | QEMU, [1, 0], {"cpu": "Cortex-A72", "emulated": False}),
    "qemu": (chip(range(2), arm(["0xd08"] * 2, bogomips="125.00")) | QEMU, [1, 0], {"emulated": True}),
    "one-cpu quota": (quota("100000 100000"), [1, 0], {"cpu_quota": 1}),
    "no quota": (quota("max 100000"), [1, 0], {"cpu_quota": None}),
    "quota in cgroup v1": (
        chip(range(2), x86("Xeon", 2))
        | {
            "proc/self/cgroup": "3:cpu,cpuacct:/a/b",
            "sys/fs/cgroup/cpu/a/b/cpu.cfs_quota_us": "-1",
            "sys/fs/cgroup/cpu/a/cpu.cfs_quota_us": "50000",
            "sys/fs/cgroup/cpu/a/cpu.cfs_period_us": "100000",
        },
        [1, 0],
        {"cpu_quota": 0.5},
    ),
}


@pytest.fixture(scope="module")
def place(local):
    with local.single() as box:

        def place(name, offset=0):
            files = LAYOUTS[name][0]
            for path, text in files.items():
                box.put(f"{name}/{path}", text + "\n")
            count = files["proc/cpuinfo"].count("processor")
            return json.loads(box.run(["python3", "-BSc", PLACE, name, count, offset]).stdout)

        yield place


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_cores_chosen_and_what_is_said_of_them(place, name):
    _, best, expected = LAYOUTS[name]
    cores, facts, _ = place(name)
    assert cores[:3] == best
    assert {key: facts[key] for key in expected} == expected
    assert facts["cpu"] and not facts["cpu"].startswith("0x")


def test_a_little_core_is_another_cpu(place):
    assert place("big.LITTLE, big first")[2]["cpu"] == "Cortex-A55, efficiency core"


def test_users_of_a_shared_machine_start_from_different_fast_cores(place):
    assert [place("intel hybrid", offset)[0][:2] for offset in (1, 7)] == [[13, 11], [1, 15]]


class Disguised(LocalHost):
    """The local host, whose endpoints see these files in place of the kernel's."""

    def __init__(self, folder, files):
        if os.uname().sysname != "Linux" or not {0, 1} <= os.sched_getaffinity(0):
            pytest.skip("needs Linux, with CPUs 0 and 1")
        super().__init__()
        self.folder = folder
        (folder / "sys/fs/cgroup").mkdir(parents=True)
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text + "\n")

    @contextlib.contextmanager
    def _start(self, roles, full, network, binds):
        hidden = [(self.folder / path, f"/{path}", False) for path in ("sys/devices", "sys/fs/cgroup", "proc/cpuinfo")]
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {0, 1})
        try:
            with super()._start(roles, full, network, [*binds, *hidden]) as ends:
                yield ends
        finally:
            os.sched_setaffinity(0, allowed)


def manifest_of(host, warning):
    with pytest.warns(LabWarning, match=warning):
        samples = pqlab.tls("x25519", "Ed25519", n=2, rounds=1, host=host)
    assert set(samples["status"]) == {"ok"}
    return pqlab.results.manifests(samples)[0]


@pytest.mark.filterwarnings("ignore::pqlab.errors.LabWarning")
class TestManifest:
    def test_ends_on_two_kinds_of_core(self, local, tmp_path):
        files = chip(range(2), x86("Core i3-1215U", 2)) | {"sys/devices/cpu_atom/cpus": "1"}
        ends = manifest_of(Disguised(tmp_path, files), "the other on an efficiency core")["endpoints"]
        assert (ends["client"]["cpus"], ends["client"]["cpu"]) == ([0], "Core i3-1215U")
        assert (ends["server"]["cpus"], ends["server"]["cpu"]) == ([1], "Core i3-1215U, efficiency core")

    def test_a_quota_of_one_cpu(self, local, tmp_path):
        if "0::" not in Path("/proc/self/cgroup").read_text():
            pytest.skip("needs cgroup v2")
        client = manifest_of(Disguised(tmp_path, quota("100000 100000")), "only 1 CPU's worth")["endpoints"]["client"]
        assert (client["cpu_quota"], client["own_core"]) == (1, False)

    def test_a_pi_that_is_throttled(self, local, tmp_path):
        manifest = manifest_of(Disguised(tmp_path, pi5(2) | {PI_FLAGS: "50005"}), "was throttled")
        assert manifest["endpoints"]["client"]["cpu"] == "Cortex-A76 in Raspberry Pi 5 Model B Rev 1.0"
        assert any("0x50005" in text for text in manifest["warnings"])


@pytest.mark.parametrize(("before", "after", "warned"), [("0", "80000", True), ("80000", "80000", False)])
def test_only_throttling_during_the_run_counts(local, tmp_path, before, after, warned):
    with Disguised(tmp_path, pi5(2) | {PI_FLAGS: before}).single() as box:
        (tmp_path / PI_FLAGS).write_text(after)
    assert any("was throttled" in text for text in box.cautions) == warned
