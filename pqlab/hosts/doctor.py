"""What this machine and each host can do, and the cure for what they cannot; and cleaning up after dead runs."""

import contextlib
from collections.abc import Iterator

import pandas as pd

from pqlab import hosts
from pqlab.errors import LabError, Unavailable
from pqlab.hosts import Host, owner, toolbox

Finding = tuple[str, bool, str]  # what was checked, whether it is fine, and the detail or the cure


def _all_names() -> list[str]:
    return ["inside"] if hosts.in_toolbox() else ["docker", "local", *hosts.names()]


def doctor(host: str | None = None) -> pd.DataFrame:
    """One row per check, for one host or for all. Builds nothing."""
    default, rows = None, []
    with contextlib.suppress(Unavailable):
        default = hosts.get().name
    for name in [host] if host else _all_names():
        label = f"{name} (default)" if name == default else name
        try:
            for finding in _examine(hosts.get(name)):
                rows.append((label, *finding))
        except LabError as error:
            rows.append((label, "usable", False, str(error)))
    return pd.DataFrame(rows, columns=["host", "check", "ok", "detail"])


def _examine(host: Host) -> Iterator[Finding]:
    if not host.ready():
        cached = toolbox.system_tar(host.arch).exists()
        if host.kind == "local" and not cached and (obstacle := toolbox.bootstrap_obstacle()):
            raise Unavailable(f"The toolbox cannot be built: {obstacle}.")
        yield "usable", True, host.arch
        yield "toolbox", False, "not built yet: the first measurement builds it, as does `pqlab toolbox build`"
        return
    with host.single() as box:
        facts, cores = box.facts, len(box.cpus + box.spare_cpus)
    yield "usable", True, f"{facts['arch']}, {facts['cpu']}, Linux {facts['kernel']}"
    versions = (
        f"{name} {facts['versions'][name].partition('-')[0]}" for name in ("openssl", "liboqs", "openvpn", "nginx")
    )
    yield "toolbox", True, ", ".join(versions) + ("; full liboqs set" if host.ready(full=True) else "; core liboqs set")
    yield "cores", cores > 1, f"{cores}" + ("" if cores > 1 else ": client and server must share it. Use a larger host")
    if facts["emulated"]:
        yield "CPU", False, "emulated: good for testing, useless for timing"
    if facts["governor"] not in (None, "performance"):
        yield "governor", False, f"{facts['governor']} adds noise: `sudo cpupower frequency-set -g performance`"
    if facts["turbo"]:
        yield "turbo", False, "on, so speed follows temperature: switch it off for figures that you publish"
    if facts["load"] > facts["cpu_count"] / 2:
        yield "load", False, f"{facts['load']:.1f} on {facts['cpu_count']} CPUs: stop other work before measuring"
    elsewhere = "no: use a Docker or local host on real hardware"
    yield "shaped links", host.can_shape, "yes" if host.can_shape else elsewhere
    yield "captures", host.can_capture, "yes" if host.can_capture else elsewhere
    no_tun = "no: `sudo modprobe tun; sudo chmod 666 /dev/net/tun`" if host.can_capture else elsewhere
    yield "VPN tunnels", host.can_tunnel, "yes" if host.can_tunnel else no_tun
    yield "oqs-provider", True, "loaded" if host.oqsprovider else "not set; only needed for its signatures in TLS"


def clean(host: str | None = None) -> Iterator[str]:
    """Removes what this user's dead runs left behind, naming each thing as it goes."""
    for parent in (owner.SCRATCH, toolbox.store()):
        yield from (f"Removed {thing}" for thing in owner.clean_folders(parent))
    for name in [host] if host else _all_names():
        try:
            yield from (f"Removed {thing} on {name}" for thing in hosts.get(name).clean())
        except Unavailable as reason:
            if host or name not in hosts.BUILT_IN:
                yield f"Skipped {name}: {reason}"
