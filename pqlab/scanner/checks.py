"""The questions that a scan puts to a server, and what each answer means."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from pqlab import algorithms
from pqlab.algorithms import Algorithm
from pqlab.common import wording
from pqlab.errors import HostError
from pqlab.hosts import providers
from pqlab.link import FIRST_WINDOW_BYTES
from pqlab.scanner import sizes
from pqlab.scanner.connections import Answer, Connections, Hello
from pqlab.stats import compare

HYBRID, CLASSICAL = "X25519MLKEM768", "x25519"
BROWSER = Hello(f"*{HYBRID}:*{CLASSICAL}:secp256r1:secp384r1")
CAUTIOUS = Hello(f"{HYBRID}:*{CLASSICAL}:secp256r1:secp384r1")  # it knows the hybrid, and sends a classical share
OTHER_CONNECTIONS = 10  # at most, beside one for each group and those that are timed
ROUNDS = 10

_REASSEMBLE = (
    "Make whatever reads the ClientHello on the way (proxy, load balancer, firewall) wait for all of it. In HAProxy: "
    "`tcp-request inspect-delay 5s` and `tcp-request content accept if { req.ssl_hello_type 1 }`."
)
_JOIN_RECORDS = (
    "Clients seldom do this, but TLS allows it. End TLS at the proxy, or route with a reader that joins records, "
    "such as nginx's `ssl_preread on;`."
)
_NO_SCAN = {
    "connect": "Nothing can be reached at that address and port ({}). Check them, and that the server is running.",
    "silence": "The server takes the connection and never answers a ClientHello. Check that this port speaks TLS.",
    "closed": "The server ends the connection at the ClientHello. Check that it speaks TLS, and give its server name.",
    "not TLS": "The server's answer is not TLS. Check the port; a protocol that needs STARTTLS cannot be scanned.",
    "alert": "The server refuses the handshake ({}). It may need its server name, a client certificate or TLS 1.1.",
    "fault": "The handshake with the server fails ({}). Check it with `pqlab shell -- openssl s_client`.",
}


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Literal["ok", "note", "warning", "failed"]
    result: str
    cure: str = ""
    group: str = ""
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    unit: str = ""
    modelled: bool = False


class Scan:
    """Making one contacts the server, and raises HostError if it completes no handshake."""

    def __init__(self, server: Connections) -> None:
        self._server = server
        known = [algorithms.resolve(name, "group", [name]) for name in providers.offered(server.box).groups]
        self._known = sorted(known, key=lambda group: (group.name != CLASSICAL, group.client_share_bytes or math.inf))
        # The smallest hello that any server can answer.
        self._first = server.one(Hello(_listed(self._known)))
        if "no application protocol" in self._first.reason:  # it is no web server
            server.without_alpn()
            self._first = server.one(Hello(_listed(self._known)))
        if self._first.failure:
            raise HostError(_NO_SCAN[self._first.failure].format(self._first.reason))
        self._modern = self._first.version == "TLSv1.3"
        self._leaves = {self._leaf(self._first)}  # the certificates that an uncut hello is shown
        self._accepted: list[Algorithm] = []

    def findings(self, n: int, required: Algorithm | None) -> Iterator[Finding]:
        yield self._version()
        yield self._groups()
        browser = self._ask(BROWSER)
        yield self._client("browser", browser)
        yield self._client("classical share first", self._ask(CAUTIOUS))
        if required:
            yield self._required(required, browser)
        hello = Hello(_listed(self._known)) if browser.failure else BROWSER
        yield self._cut("split across segments", replace(hello, cut="segments"), _REASSEMBLE)
        yield self._cut("split across records", replace(hello, cut="records"), _JOIN_RECORDS)
        yield self._trust()
        yield from self._sizes(self._first if browser.failure else browser)
        yield self._cost(n)

    def _ask(self, hello: Hello) -> Answer:
        answer = self._server.one(hello)
        self._leaves.add(self._leaf(answer))
        return answer

    @staticmethod
    def _leaf(answer: Answer) -> bytes:
        return b"".join(sizes.certificates(answer.messages, answer.version == "TLSv1.3")[:1])

    def _accepts(self, name: str) -> bool:
        return any(group.name == name for group in self._accepted)

    def _groups_cure(self) -> str:
        """A list that puts the hybrid first, and keeps every group that works today."""
        if not self._modern:
            return "Turn on TLS 1.3, and scan again."
        better = [HYBRID, *(group.openssl for group in self._accepted if group.kind != "classical")]
        others = [group.openssl for group in self._accepted if group.kind == "classical"] or [CLASSICAL]
        listed = f"{':'.join(dict.fromkeys(better))}/{':'.join(others)}"
        return f"With OpenSSL 3.5 or later, in nginx: `ssl_ecdh_curve {listed};` (elsewhere, the same list as Groups)."

    def _version(self) -> Finding:
        if self._modern:
            return Finding("version", "ok", "TLS 1.3")
        cure = "In nginx: `ssl_protocols TLSv1.2 TLSv1.3;`."
        return Finding("version", "failed", "TLS 1.2 at most, which has no post-quantum groups", cure)

    def _groups(self) -> Finding:
        """Offers all that it knows, and withdraws each that the server picks, until the server refuses."""
        if not self._modern:
            return Finding("groups", "note", "none in TLS 1.3")
        left, answer = list(self._known), self._first
        while picked := next((group for group in left if group.name == answer.group), None):
            self._accepted.append(picked)
            left.remove(picked)
            if not left or not self._server.time_left_s:
                break
            answer = self._ask(Hello(_listed(left), older=False))
        self._accepted.sort(key=lambda group: (group.kind == "classical", self._known.index(group)))
        names = ", ".join(group.name for group in self._accepted)
        if left and answer.failure not in ("alert", "closed"):
            why = answer.reason or "the scan's time is spent"
            return Finding("groups", "warning", f"{names}, and perhaps more ({why})", group=names)
        if not self._accepts(HYBRID):
            return Finding("groups", "warning", f"{names}; not {HYBRID}", self._groups_cure(), names)
        return Finding("groups", "ok", names, group=names)

    def _client(self, check: str, answer: Answer) -> Finding:
        if answer.failure:
            # With a group in common, and a small hello that got through, the fault is in the size.
            too_large = check == "browser" and any(map(self._accepts, (HYBRID, CLASSICAL, "secp256r1", "secp384r1")))
            cure = _REASSEMBLE if too_large else self._groups_cure()
            return Finding(check, "failed", f"cannot connect: {answer.reason}", cure)
        got = f"gets {answer.group or 'no group'}" + (" after a retry" if answer.retried else "")
        if answer.group != HYBRID and self._accepts(HYBRID):
            result = f"{got}: a needless downgrade, since both sides know {HYBRID}"
        elif answer.retried and (answer.group != HYBRID or check == "browser"):
            result = f"{got}: a needless round trip"
        elif answer.group != HYBRID:
            result = f"{got}, which is not post-quantum"
        else:
            return Finding(check, "ok", got, group=answer.group)
        return Finding(check, "warning", result, self._groups_cure(), answer.group)

    def _required(self, group: Algorithm, browser: Answer) -> Finding:
        if group not in self._known:
            return Finding("required", "failed", f"this toolbox cannot offer {group.name}")
        offered = ":".join(dict.fromkeys([f"*{group.openssl}", f"*{CLASSICAL}"]))
        answer = browser if group.name == HYBRID else self._ask(Hello(offered, older=False))
        if answer.group == group.name:
            return Finding("required", "ok", f"{group.name} is negotiated", group=group.name)
        instead = answer.reason or f"it gets {answer.group or 'no group'}"
        return Finding("required", "failed", f"{group.name} is not negotiated: {instead}", group=answer.group)

    def _cut(self, check: str, hello: Hello, cure: str) -> Finding:
        answer = self._server.one(hello)
        verdict: Literal["failed", "warning"] = "failed" if hello.cut == "segments" else "warning"
        if answer.failure:
            return Finding(check, verdict, f"the handshake fails: {answer.reason}", cure)
        if self._leaf(answer) not in self._leaves:
            return Finding(check, verdict, "it is shown another certificate, so it was routed elsewhere", cure)
        return Finding(check, "ok", "the handshake completes", group=answer.group)

    def _trust(self) -> Finding:
        if not self._first.distrust:
            return Finding("certificate", "ok", "trusted")
        cure = "If its authority is private, give that as --ca. If it is for another name, give --server-name."
        return Finding("certificate", "warning", f"not trusted: {self._first.distrust}", cure)

    def _sizes(self, answer: Answer) -> Iterator[Finding]:
        chain = sizes.certificates(answer.messages, answer.version == "TLSv1.3")
        size = sum(map(len, chain))
        count = wording.counted(len(chain), "certificate")
        result = f"{size:,} bytes in {count}; {_fit(sizes.flight_bytes(answer.messages))}"
        yield Finding("chain", "note", result, value=size, unit="bytes")
        for scheme in sizes.ML_DSA:
            size = sum(sizes.with_ml_dsa(certificate, scheme) for certificate in chain)
            result = f"{size:,} bytes, modelled; {_fit(sizes.modelled_flight_bytes(answer.messages, chain, scheme))}"
            yield Finding(f"chain with {scheme}", "note", result, value=size, unit="bytes", modelled=True)

    def _cost(self, n: int) -> Finding:
        check = "cost of the hybrid"
        if not (self._accepts(HYBRID) and self._accepts(CLASSICAL)):
            return Finding(check, "note", f"not measured: that needs both {HYBRID} and {CLASSICAL}")
        if self._server.box.facts["emulated"]:
            return Finding(check, "note", "not measured: this CPU is emulated")
        order = [group for _ in range(n + 1) for group in random.sample([HYBRID, CLASSICAL], 2)]
        answers = self._server.several([Hello(f"*{group}", older=False, timed=True) for group in order])
        if answers[-1].failure:
            return Finding(check, "warning", f"not measured: a handshake failed ({answers[-1].reason})")
        pairs = len(answers) // 2 - 1  # the first warms up
        if pairs < 3:
            return Finding(check, "note", "not measured: the scan's time is spent")
        rows = pd.DataFrame(
            {"group": answer.group, "handshake_ms": answer.handshake_ms, "round": place // 2 * ROUNDS // pairs}
            for place, answer in enumerate(answers[2 : 2 + 2 * pairs])
        )
        row = compare(rows, "handshake_ms", CLASSICAL).iloc[0]
        result = (
            f"{wording.quote(row, 'difference', 'ms', '+.2f')} on {CLASSICAL}'s median of {row.baseline_value:.2f} ms; "
            f"{pairs} handshakes each from an OpenSSL client"
        )
        return Finding(check, "note", result, "", HYBRID, row.difference, row.difference_low, row.difference_high, "ms")


def _listed(groups: list[Algorithm]) -> str:
    """With a key share for the first."""
    return "*" + ":".join(group.openssl for group in groups)


def _fit(flight: int) -> str:
    tcp = "fits" if flight <= FIRST_WINDOW_BYTES else "exceeds"
    quic = "fits" if sizes.fits_quic(flight) else "exceeds"
    return f"a flight of {flight:,} {tcp} TCP's first window and {quic} QUIC's limit"
