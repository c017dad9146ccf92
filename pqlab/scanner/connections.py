"""Connections to the scanned server, made from an endpoint and kept within the caps."""

import json
import re
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from pqlab import algorithms
from pqlab.hosts import Endpoint
from pqlab.peers.target import Target

PAUSE_S = 0.2  # between two segments, so that nothing joins them by chance


@dataclass(frozen=True)
class Hello:
    groups: str  # in OpenSSL's syntax: * marks those with a key share
    cut: Literal["", "segments", "records"] = ""
    older: bool = True  # it offers TLS 1.2 as well
    timed: bool = False  # no message is recorded, since that would be inside the timer


@dataclass(frozen=True)
class Answer:
    failure: str = ""  # connect, silence, closed, not TLS, alert or fault
    reason: str = ""
    version: str = ""
    group: str = ""
    distrust: str = ""  # why the certificate is not trusted
    handshake_ms: float = 0.0
    hellos: Sequence[int] = ()  # the size of each ClientHello
    messages: Sequence[bytes] = field(default=(), repr=False)  # the server's, decrypted

    @property
    def retried(self) -> bool:
        return len(self.hellos) > 1


@dataclass(frozen=True)
class Limits:
    timeout_s: float  # of one connection
    gap_s: float  # from one start to the next
    budget_s: float  # no search for groups and no timing goes on after this


class Connections:
    def __init__(self, box: Endpoint, target: Target, name: str, ca: bytes | None, limits: Limits) -> None:
        self.box, self._limits = box, limits
        self._deadline = time.monotonic() + limits.budget_s
        is_address = ":" in name or bool(re.fullmatch(r"[\d.]+", name))
        self._job = {"address": target.host, "port": target.port, "name": name, "sni": not is_address, "alpn": True}
        self._job |= {"ca": "scan/ca.pem" if ca else "", "timeout_s": limits.timeout_s, "gap_s": limits.gap_s}
        self._job["pause_s"] = PAUSE_S
        box.put("scan/client.py", Path(__file__).with_name("client.py"))
        box.put("scan/ca.pem", ca or b"")

    @property
    def time_left_s(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def without_alpn(self) -> None:
        self._job["alpn"] = False

    def one(self, hello: Hello) -> Answer:
        return self.several([hello])[0]

    def several(self, hellos: Sequence[Hello]) -> list[Answer]:
        """It ends early at a failure, and when the scan's time is spent."""
        job = self._job | {"attempts": [asdict(hello) for hello in hellos], "budget_s": self.time_left_s}
        patience_s = self.time_left_s + self._limits.gap_s + 4 * self._limits.timeout_s + 30
        done = self.box.run(["python3", "-IS", "scan/client.py"], json.dumps(job), timeout=patience_s)
        answers = []
        for record in map(json.loads, done.stdout.splitlines()):
            self._job["address"] = record.pop("address")
            record["messages"] = [bytes.fromhex(message) for message in record.get("messages", [])]
            if group := record.get("group"):
                record["group"] = algorithms.resolve(group, "group", [group]).name
            answers.append(Answer(**record))
        return answers
