"""Prepares an endpoint's interface for a link, and prints as JSON what the kernel then reports.

    wire.py PLAN      PLAN is the JSON that pqlab.shaping writes

With `netem` in the plan, the address moves to a new interface, which leaves a gap for an emulator:

    programs - lab0 = lab1 - (bridge and netem, or the relay) - eth0 - the other endpoint
"""

import json
import subprocess
import sys

OFFLOADS = {
    "tx": "tx-checksumming",
    "tso": "tcp-segmentation-offload",
    "gso": "generic-segmentation-offload",
    "gro": "generic-receive-offload",
    "tx-udp-segmentation": "tx-udp-segmentation",
}
SYSCTLS = [
    "congestion_control",
    "no_metrics_save",
    "syn_linear_timeouts",
    "syn_retries",
    "sack",
    "timestamps",
    "early_retrans",
    "recovery",
    "rmem",
]


def run(*argv: str, text: str = "") -> str:
    return subprocess.run(argv, input=text, text=True, capture_output=True, check=True).stdout


def batch(program: str, lines: list[str]) -> None:
    run(program, "-batch", "-", text="\n".join(lines) + "\n")


def ip(*words: str) -> list[dict]:
    return json.loads(run("ip", "-json", *words))


def open_gap(outer: str) -> None:
    device = ip("address", "show", "dev", outer)[0]
    routes = ip("-4", "route", "show", "dev", outer)
    neighbours = ip("-4", "neighbour", "show", "dev", outer, "nud", "permanent")
    batch(
        "ip",
        [
            f"address flush dev {outer}",
            f"link set {outer} arp off address 02:70:71:6c:61:62",
            f"link add lab0 address {device['address']} type veth peer name lab1",
            "link set lab1 arp off up",
            "link set lab0 up",
            *(
                f"address add {a['local']}/{a['prefixlen']} dev lab0"
                for a in device["addr_info"]
                if a["family"] == "inet"
            ),
            *(f"route replace {r['dst']} via {r['gateway']} dev lab0" for r in routes if "gateway" in r),
            *(f"neighbour replace {n['dst']} lladdr {n['lladdr']} dev lab0 nud permanent" for n in neighbours),
        ],
    )


def fill_gap_with_netem(outer: str, netem: dict[str, str]) -> bool:
    devices = {"to_client": "lab1", "to_server": outer}
    try:
        batch("tc", ["qdisc add dev lab1 root netem", "qdisc del dev lab1 root"])
        batch("ip", ["link add labbridge type bridge mcast_snooping 0"])
    except subprocess.CalledProcessError:
        return False
    batch("ip", [*(f"link set {name} master labbridge" for name in devices.values()), "link set labbridge arp off up"])
    batch("tc", [f"qdisc add dev {devices[way]} root netem {options}" for way, options in netem.items()])
    return True


def tune(interface: str, plan: dict) -> None:
    run("ethtool", "-K", interface, *(word for name in OFFLOADS for word in (name, "off")))
    lines = [f"link set {interface} mtu {plan['mtu']}"] if "mtu" in plan else []
    for route in ip("-4", "route", "show", "dev", interface):
        via = f"via {route['gateway']}" if "gateway" in route else ""
        lines.append(f"route replace {route['dst']} {via} dev {interface} {plan['route']}")
    batch("ip", lines)


def sysctl(name: str) -> str | None:
    try:
        with open(f"/proc/sys/net/ipv4/tcp_{name}") as file:
            return " ".join(file.read().split())
    except FileNotFoundError:
        return None


def describe(interface: str) -> dict:
    (metrics,) = ip("-4", "route", "show", "dev", interface)[0]["metrics"]
    features = json.loads(run("ethtool", "--json", "-k", interface))[0]
    return {
        "tcp_congestion_control": metrics.pop("congestion"),  # the route's overrides the machine's
        "interface_mtu_bytes": ip("link", "show", "dev", interface)[0]["mtu"],
        "offloads": [name for name in OFFLOADS.values() if features.get(name, {}).get("active")],
        "route": metrics,
    }


def main(plan: dict) -> dict:
    interface, emulator = plan["interface"], "none"
    if "netem" in plan:
        open_gap(interface)
        emulator = "netem" if plan["netem"] and fill_gap_with_netem(interface, plan["netem"]) else "relay"
        interface = "lab0"
    settings = {f"tcp_{name}": sysctl(name) for name in SYSCTLS}
    if "route" in plan:
        tune(interface, plan)
        settings |= describe(interface)
    return {"interface": interface, "emulator": emulator, "settings": settings}


if __name__ == "__main__":
    try:
        print(json.dumps(main(json.loads(sys.argv[1]))))
    except subprocess.CalledProcessError as error:
        sys.exit(f"{' '.join(error.cmd)}: {error.stderr.strip()}")
