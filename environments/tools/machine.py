"""What an endpoint can tell about the machine under it. Nothing here names a user or an address."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path("/")  # where sys/ and proc/ are
CPU = "sys/devices/system/cpu"
EFFICIENCY = 0.8  # of the fastest core's rating; the favoured cores of a uniform chip differ by far less
TCP = (
    "congestion_control",
    "no_metrics_save",
    "syn_linear_timeouts",
    "syn_retries",
    "sack",
    "timestamps",
    "early_retrans",
)


def read(path: str | Path) -> str | None:
    try:
        return (ROOT / path).read_text().strip("\0\n ")
    except OSError:
        return None


def _listed(text: str) -> set[int]:
    """The CPUs in a kernel's list, such as 0-3,8."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", text)
    return {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}


def efficiency_cores() -> set[int]:
    """Empty on a chip whose cores are alike."""
    if atoms := read("sys/devices/cpu_atom/cpus"):
        return _listed(atoms)
    for rating in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        found = {cpu: read(f"{CPU}/cpu{cpu}/{rating}") for cpu in _listed(read(f"{CPU}/online") or "")}
        rated = {cpu: int(value) for cpu, value in found.items() if value}
        if slow := {cpu for cpu, value in rated.items() if value < EFFICIENCY * max(rated.values())}:
            return slow
    return set()


def cores(allowed: list[int], offset: int = 0) -> list[int]:
    """The CPUs to pin to, best first: one thread of each physical core, and the fast cores before the others.

    CPU 0, which takes interrupts, comes late. `offset` turns the fast cores round, to spread users who share them.
    """
    slow = efficiency_cores()
    chosen = {read(f"{CPU}/cpu{cpu}/topology/thread_siblings_list") or cpu: cpu for cpu in allowed}
    distinct = sorted(chosen.values(), reverse=True)
    fast = [cpu for cpu in distinct if cpu not in slow]
    turn = offset % len(fast) if fast else 0
    best = fast[turn:] + fast[:turn] + [cpu for cpu in distinct if cpu in slow]
    return best + [cpu for cpu in allowed if cpu not in best]


def quota() -> float | None:
    """The CPUs' worth of time that our control group, or one above it, may use."""
    limits = []
    for line in (read("proc/self/cgroup") or "").splitlines():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                limits.append(read(f"sys/fs/cgroup/{folder}/cpu.max") or "")
            elif "cpu" in controllers.split(","):
                stem = f"sys/fs/cgroup/cpu/{folder}/cpu.cfs"
                limits.append(f"{read(f'{stem}_quota_us')} {read(f'{stem}_period_us')}")
    pairs = [limit.split() for limit in limits if re.fullmatch(r"\d+ \d+", limit)]
    return min((int(time) / int(period) for time, period in pairs), default=None)


def _field(info: str, key: str) -> str | None:
    found = re.search(rf"^{key}\s*: (.+)", info, re.MULTILINE)
    return found[1] if found else None


def _arm_name(info: str, cpu: int) -> str:
    """The kernel gives only numbers, which lscpu knows by name."""
    command = ["lscpu", "--sysroot", str(ROOT), "--json", "--extended=CPU,MODELNAME"]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    names = {int(row["cpu"]): row["modelname"] for row in json.loads(listing or "{}").get("cpus", [])}
    name = names.get(cpu)
    if name in (None, "-"):
        name = f"ARM implementer {_field(info, 'CPU implementer')} part {_field(info, 'CPU part')}"
    board = _field(info, "Model")
    return f"{name} in {board}" if board else str(name)


def _on_qemu() -> bool:
    devices = ROOT / "sys/devices/platform"
    return any(devices.glob("*.fw-cfg")) or any(devices.glob("QEMU0002:*"))


def _emulated(info: str) -> bool:
    """Whether qemu imitates the CPU. Its ARM cores have a 62.5 MHz timer or no maker; under KVM both are the chip's."""
    imitated = _field(info, "BogoMIPS") == "125.00" or _field(info, "CPU implementer") == "0x00"
    return "QEMU TCG CPU" in info or (imitated and _on_qemu())


def throttled(cpu: int) -> str | None:
    """On x86, how often the core has been throttled. On a Raspberry Pi, the firmware's flags, led by 0x."""
    for path in ROOT.glob("sys/devices/platform/*/*firmware/get_throttled"):
        if flags := read(path):
            return hex(int(flags, 16))
    return read(f"{CPU}/cpu{cpu}/thermal_throttle/core_throttle_count")


def facts(cpu: int) -> dict[str, Any]:
    info = read("proc/cpuinfo") or ""
    name = _arm_name(info, cpu) if "CPU part" in info else _field(info, "model name")
    kind = None
    if slow := efficiency_cores():
        kind = "efficiency" if cpu in slow else "performance"
    no_turbo, boost = read(f"{CPU}/intel_pstate/no_turbo"), read(f"{CPU}/cpufreq/boost")
    turbo = None
    if no_turbo or boost:
        turbo = no_turbo == "0" or boost == "1"
    virtual = bool(re.search(r"\bhypervisor\b", info)) if "flags" in info else None
    return {
        "arch": os.uname().machine,
        "kernel": os.uname().release,
        # Runs are told apart by this name, and the two kinds of core in one chip are two CPUs.
        "cpu": f"{name}, efficiency core" if kind == "efficiency" else name,
        "core_kind": kind,
        "cpu_count": os.cpu_count(),
        "cpu_quota": quota(),
        "governor": read(f"{CPU}/cpu{cpu}/cpufreq/scaling_governor"),
        "turbo": turbo,
        "throttled": throttled(cpu),
        "virtual": _on_qemu() or virtual,
        "emulated": _emulated(info),
        "load": os.getloadavg()[0],
        "tcp": {name: read(f"proc/sys/net/ipv4/tcp_{name}") for name in TCP},
        "versions": dict(line.split("\t") for line in (read("/opt/pqlab/etc/versions") or "").splitlines()),
    }
