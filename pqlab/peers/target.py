"""A server that the user runs, and the caps that keep a slip of the finger from flooding it."""

import ipaddress
import re
from dataclasses import dataclass
from typing import Any

from pqlab import algorithms
from pqlab.errors import InputError
from pqlab.measure import cases
from pqlab.measure.cases import Case
from pqlab.peers.probe import Record

MAX_ATTEMPTS = 500
MAX_RATE_PER_S = 10
LINK = "real network"  # the `link` column of its rows


@dataclass(frozen=True)
class Target:
    host: str
    port: int


def host_name(text: Any, what: str) -> str:
    """A DNS name or an IP address, safe to put in a plan or a request."""
    name = str(text).strip().lower()
    try:
        return str(ipaddress.ip_address(name)) if "%" not in name and ":" in name else _dns_name(name)
    except ValueError:
        raise InputError(f"{what} is {text!r}, which is neither a host name nor an IP address.") from None


def _dns_name(name: str) -> str:
    name = name.removesuffix(".").encode("idna").decode()
    if not re.fullmatch(r"\w[\w.-]{0,252}", name):
        raise ValueError(name)
    return name


def parse(target: Any) -> Target:
    """From "host:port", "[IPv6 address]:port" or "https://host[:port]"."""
    text = str(target).strip()
    found = re.fullmatch(r"(https://)?(?:\[([^\]]+)\]|([^:/\[\]]+))(?::([0-9]{1,5}))?/?", text, re.I)
    port = int(found[4] or (443 if found[1] else 0)) if found else 0
    if not found or not 0 < port < 65536:
        raise InputError(f"target is {target!r}. Write it as host:port, naming a server that you run.")
    return Target(host_name(found[2] or found[3], "The target's host"), port)


def check_count(attempts: int, max_attempts: int) -> None:
    if attempts > max_attempts:
        raise InputError(
            f"That would open {attempts:,} connections to the target, warm-ups included, and the cap is "
            f"{max_attempts:,}. Ask for fewer or, if the server is yours and can take it, raise max_attempts."
        )


def chosen(case: Case, client: Record) -> dict[str, str]:
    """The columns that a target is free to choose."""
    found = {"group": algorithms.resolve(client["group"], "group", [client["group"]]).name}
    if found["group"] != case.group.name:
        found |= {"provider": client["provider"], "implementation": cases.implementation(client["provider"])}
    if name := client.get("scheme"):
        name = f"RSA-{client['peer_bits']}" if name.startswith("rsa_") else name
        found["signature"] = algorithms.resolve(name, "signature", [name]).name
    return found
