"""What an endpoint can tell about the machine under it. Nothing here names a user or an address."""

import os
import re
from pathlib import Path
from typing import Any

CPU = Path("/sys/devices/system/cpu")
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
        return Path(path).read_text().strip("\0\n ")
    except OSError:
        return None


def cores(allowed: list[int]) -> list[int]:
    """The CPUs to pin to, best first: one thread of each physical core, and CPU 0, which takes interrupts, late."""
    chosen = {read(CPU / f"cpu{cpu}/topology/thread_siblings_list") or cpu: cpu for cpu in allowed}
    distinct = sorted(chosen.values(), reverse=True)
    return distinct + [cpu for cpu in allowed if cpu not in distinct]


def facts(cpu: int) -> dict[str, Any]:
    info = read("/proc/cpuinfo") or ""
    model = re.search(r"^(?:model name|Model|CPU part)\s*: (.*)", info, re.MULTILINE)
    no_turbo, boost = read(CPU / "intel_pstate/no_turbo"), read(CPU / "cpufreq/boost")
    return {
        "arch": os.uname().machine,
        "kernel": os.uname().release,
        "cpu": model[1] if model else None,
        "cpu_count": os.cpu_count(),
        "governor": read(CPU / f"cpu{cpu}/cpufreq/scaling_governor"),
        "turbo": no_turbo == "0" if no_turbo else boost == "1" if boost else None,
        "throttled": read(CPU / f"cpu{cpu}/thermal_throttle/core_throttle_count")
        or read("/sys/devices/platform/soc/soc:firmware/get_throttled"),
        "virtual": bool(re.search(r"\bhypervisor\b", info)) if "flags" in info else None,
        "load": os.getloadavg()[0],
        "tcp": {name: read(f"/proc/sys/net/ipv4/tcp_{name}") for name in TCP},
        "versions": dict(line.split("\t") for line in (read("/opt/pqlab/etc/versions") or "").splitlines()),
    }
