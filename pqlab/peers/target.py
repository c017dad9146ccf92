"""A server that the user runs, and the caps that keep a slip of the finger from flooding it."""

import contextlib
import ipaddress
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pqlab import algorithms
from pqlab.errors import InputError
from pqlab.hosts import Process
from pqlab.measure import cases
from pqlab.measure.cases import Case
from pqlab.measure.processes import Record
from pqlab.peers import verdicts
from pqlab.peers.probe import Fields, Value
from pqlab.peers.server import Config, Server
from pqlab.peers.verdicts import Verdict

MAX_ATTEMPTS = 500
MAX_RATE_PER_S = 10
_REFUSALS = (400, 403, 495, 496)  # HTTP's ways to turn down a client's certificate


@dataclass(frozen=True)
class Target(Server):
    host: str
    port: int
    ours = False

    def ending(self, case: Case) -> Fields:
        return {"path": "/" if case.mutual else None, "goodbye": True}

    def serving(
        self, configs: Sequence[Config], settings: Mapping[str, Value]
    ) -> contextlib.AbstractContextManager[list[Process]]:
        return contextlib.nullcontext([])

    def judge(self, config: Config, verdict: Verdict, client: Record) -> tuple[Verdict, Record | None]:
        return verdicts.judge_response(verdict, client) if client.get("http_status") in _REFUSALS else verdict, None


def host_name(text: object, what: str) -> str:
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


def parse(target: object) -> Target:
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
        provider = client.get("provider", "")
        found |= {"provider": provider, "implementation": cases.implementation(provider)}
    if name := client.get("scheme"):
        name = f"RSA-{client['peer_bits']}" if name.startswith("rsa_") else name
        found["signature"] = algorithms.resolve(name, "signature", [name]).name
    return found


def expected_name(target: Target | None, server_name: str | None) -> str | None:
    """The name that the server's certificate must bear, where the user has a say."""
    if server_name:
        return host_name(server_name, "server_name")
    return target.host if target else None
