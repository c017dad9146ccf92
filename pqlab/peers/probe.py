"""Drives the C probe (environments/probe): writes its plans, reads its records, and judges each attempt."""

from __future__ import annotations

import contextlib
import json
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pqlab import algorithms
from pqlab.errors import HostError, InputError
from pqlab.measure import pki

if TYPE_CHECKING:
    from pqlab.hosts import Endpoint, Process
    from pqlab.measure.cases import Case

Record = dict[str, Any]  # one line of the probe's output; see report.c
_POLL_S = 5  # seldom: reading takes CPU time from what is being measured
_TOO_LARGE = re.compile(r"excessive message size|too (long|large|big)")


def _line(kind: str, fields: Mapping[str, Any]) -> str:
    words = [f"{key}={int(value) if isinstance(value, bool) else value}" for key, value in fields.items() if value]
    if bad := [word for word in words if not word.isprintable()]:
        raise InputError(f"{bad[0]!r} holds a tab, a line end or another control character. Remove it.")
    return "\t".join([kind, *words]) + "\n"


def plan(configs: Iterable[Mapping[str, Any]], attempts: Iterable[int | tuple[int, int]] = (), **settings: Any) -> str:
    """A plan. An attempt is the index of a config or, with open_loop=True, (index, nanoseconds after the start).

    Settings: address, timeout_ms, keylog (a file to append to), gap_ns (least time between starts), overlap,
    open_loop, polite (close with FIN, not RST), spin_ns (poll this long before sleeping).
    """
    lines = [_line("set", settings), *(_line("config", config) for config in configs)]
    for attempt in attempts:
        config, at_ns = attempt if isinstance(attempt, tuple) else (attempt, 0)
        lines.append(f"attempt\tconfig={config}\tat_ns={at_ns}\n")
    return "".join(lines)


def _config(case: Case, files: pki.Credentials, schemes: str | None, port: int) -> dict[str, Any]:
    return {
        "port": port,
        "schemes": schemes,
        "cipher": case.cipher,
        "properties": f"?provider={case.provider}" if case.provider else None,
        "ca": files.ca,
        "verify_root": case.verify_root,
        "resume": case.resumed,
        "trace": case.traced,
    }


def client_config(
    case: Case,
    files: pki.Credentials,
    schemes: str | None,
    port: int,
    *,
    path: str | None = None,
    goodbye: bool = False,
) -> dict[str, Any]:
    """After its timer the client sends a GET for `path`, and a close_notify if `goodbye`, and reads to the end."""
    groups = ["*" * (index < case.key_shares) + group.openssl for index, group in enumerate(case.offered_groups)]
    own = {"chain": files.client_chain, "key": files.client_key} if case.mutual else {}
    rest: dict[str, Any] = {"groups": ":".join(groups), "name": files.name, "path": path, "goodbye": goodbye}
    rest["handicap_ns"] = round(1000 * (case.handicap_us or 0))
    return _config(case, files, schemes, port) | own | rest


def accepted_groups(case: Case) -> str:
    """In OpenSSL's syntax, where a slash means that an earlier group is worth a HelloRetryRequest."""
    return "/".join(group.openssl for group in case.accepted_groups)


def server_config(case: Case, files: pki.Credentials, schemes: str | None, port: int) -> dict[str, Any]:
    own = {"groups": accepted_groups(case), "chain": files.chain, "key": files.key, "verify": case.mutual}
    return _config(case, files, schemes, port) | own


def records(text: str) -> list[Record]:
    return json.loads(f"[{','.join(text.splitlines())}]")


def died(who: str, process: Process) -> HostError:
    said = [line for line in process.errors().splitlines() if line != "listening" and "[notice]" not in line]
    last = f", saying {said[-1]!r}" if said else ""
    return HostError(
        f"The {who} stopped in mid-run (status {process.wait(0)}){last}. "
        "Check that nothing kills processes on the host and that it has memory and disk left, then run again."
    )


@contextlib.contextmanager
def serving(server: Endpoint, text: str) -> Iterator[Process]:
    """The probe's server, listening."""
    server.put("server.plan", text)
    process = server.start(["pqlab-probe", "server", "server.plan"])
    try:
        process.wait_for("listening", timeout=120)
        yield process
    finally:
        with contextlib.suppress(HostError):
            process.stop()


def drive(client: Endpoint, text: str, patience_s: float, servers: Sequence[Process] = ()) -> Iterator[list[Record]]:
    """Runs a client plan, and yields its records in batches; those of attempts have an "index" into the plan's.

    Raises HostError, after the last batch, if the client or one of `servers` dies or nothing ends for `patience_s`.
    """
    client.put("client.plan", text)
    process = client.start(["pqlab-probe", "client", "client.plan"])
    status, heard = None, time.monotonic()
    try:
        while status is None:
            status = process.wait(_POLL_S)
            batch = records(process.read())
            dead = [server for server in servers if server.wait(0) is not None]
            # A dead server's refusals say nothing about the configurations.
            while dead and batch and (batch[-1].get("system_error") or "index" not in batch[-1]):
                batch.pop()
            yield batch
            heard = time.monotonic() if batch else heard
            if dead:
                raise died("TLS server", dead[0])
            if time.monotonic() - heard > patience_s:
                raise HostError(f"The TLS client has been silent for {patience_s:.0f} s. Check the host's load.")
    finally:
        if status is None:
            with contextlib.suppress(HostError):
                process.stop("KILL")
    if "cannot find the server's address" in (process.errors() if status else ""):
        raise HostError("The host cannot find the target's address. Check the name, or give its IP address.")
    if status:
        raise died("TLS client", process)


def _mismatch(case: Case, client: Record, schemes: str | None, warmup: bool, ours: bool) -> str | None:
    """What differs between the handshake that was asked for and the one that took place."""
    group = algorithms.key(client.get("group", "none"))
    allowed = [algorithms.key(each.name) for each in ((case.group,) if ours else case.offered_groups)]
    shared = [algorithms.key(each.name) for each in case.offered_groups[: case.key_shares]]
    priming = warmup and not client["offered_session"]
    if group not in allowed:
        return f"negotiated the group {client.get('group')}"
    if client["hello_retries"] != (group not in shared):
        return "had a HelloRetryRequest" if client["hello_retries"] else "had no HelloRetryRequest"
    if client["cipher"] != case.cipher:
        return f"negotiated the cipher suite {client['cipher']}"
    if group == algorithms.key(case.group.name) and client.get("provider") != case.provider:
        return f"ran on the provider {client.get('provider')}"
    if not client["verified"]:
        return "did not verify the server"
    if bool(client["resumed"]) != (case.resumed and not priming):
        return "was not resumed" + ("" if client["offered_session"] else ": the server gave no ticket")
    if client["resumed"]:
        return None
    if case.mutual and "client_certificate_verify_bytes" not in client:
        return "went without the client's certificate"
    if case.chain and (schemes or not ours):
        leaf = case.chain.leaf
        if client["scheme"].lower().split("_sha")[0] != pki.scheme(leaf).lower().split("_sha")[0]:
            return f"was signed with {client['scheme']}"
        if leaf.openssl == "RSA" and str(client["peer_bits"]) != leaf.parameter:
            return f"was signed with an RSA key of {client['peer_bits']} bits"
    return None


def judge(case: Case, client: Record, schemes: str | None, *, warmup: bool, ours: bool = True) -> tuple[str, str]:
    """Status and error, as far as the client can tell. `ours`: the lab set the server up, so its group is known."""
    if error := client.get("error"):
        if error.startswith("OpenSSL cannot use") or _TOO_LARGE.search(error):
            return "unsupported", error if error.startswith("OpenSSL") else f"Too large for TLS: {error}"
        if "Connection refused" in error:
            return "failed", f"{error}. Check that the server is running, and on that port."
        return "timeout" if client["timed_out"] else "failed", error
    if mismatch := _mismatch(case, client, schemes, warmup, ours):
        return "failed", f"The handshake {mismatch}."
    return "ok", ""


def judge_server(case: Case, verdict: tuple[str, str], client: Record, server: Record | None) -> tuple[str, str]:
    """Adds the word of the probe's server. A client reports success even if the server then rejects it."""
    status, error = verdict
    if server and "error" in server and not server["system_error"]:
        if "alert" in server["error"] and status != "ok":
            return verdict  # the server only heard the client's own complaint
        if _TOO_LARGE.search(server["error"]):
            return "unsupported", f"Too large for TLS: {server['error']}"
        return "failed", f"The server refused: {server['error']}"
    if status != "ok":
        return verdict
    if server is None or "handshake_ns" not in server:
        return "timeout", "The client's Finished did not reach the server in time."
    if case.mutual and not server["verified"]:
        return "failed", "The server did not verify the client."
    if (server.get("provider"), server["resumed"]) != (case.provider, client["resumed"]):
        return "failed", f"The server ran on the provider {server.get('provider')}, or disagrees on resumption."
    return status, error


def judge_response(verdict: tuple[str, str], client: Record) -> tuple[str, str]:
    """Adds the word of an HTTP server, which is its answer to the GET."""
    if verdict[0] != "ok":
        return verdict
    if client.get("http_status") != 200:
        answer = f"HTTP status {client['http_status']}" if "http_status" in client else "no HTTP response"
        return "failed", f"The server refused: {answer}."
    if client.get("body_bytes", 0) < client.get("content_length", 0):
        return "failed", f"The body was cut off after {client['body_bytes']} of {client['content_length']} bytes."
    return verdict


def _round_trips(client: Record, server: Record, window_bytes: int) -> float:
    """The time spent waiting on the network, in the connection's own least round-trip times. NaN if that misleads."""
    least = 2 + client["hello_retries"]  # TCP's, and one for each ClientHello
    if client["retransmissions"] or server.get("retransmissions"):
        return math.nan  # the wait was for a timer
    if client["rtt_us"] < 900:  # too short to tell from the noise of computing
        return least if max(client["client_hello_bytes"], client["server_bytes"]) <= window_bytes else math.nan
    waiting_ns = client["connect_ns"] + client["handshake_ns"] - client["busy_ns"] - server.get("busy_ns", 0)
    trips = max(least, round(waiting_ns / 1000 / client["rtt_us"]))
    # More than slow start can explain is a stall, such as a retransmission by a server that does not report them.
    sent = client["client_hello_bytes"], client["server_bytes"]
    return trips if trips <= least + sum(math.ceil(math.log2(1 + size / window_bytes)) for size in sent) else math.nan


def measurements(client: Record, server: Record | None = None, window_bytes: int = 14_480) -> dict[str, Any]:
    """The columns of an attempt that was ok. `window_bytes` is what TCP may send before an acknowledgement."""
    row = {
        "connect_ms": client["connect_ns"] / 1e6,
        "handshake_ms": client["handshake_ns"] / 1e6,
        "total_ms": (client["connect_ns"] + client["handshake_ns"]) / 1e6,
        "round_trips": _round_trips(client, server or {}, window_bytes),
        "hello_retries": client["hello_retries"],
        "code_point": client["code_point"],
    }
    row |= {
        key: size for key, size in client.items() if key.endswith("_bytes") and key.startswith(("client", "server"))
    }
    if server:
        row["server_handshake_ms"] = server["handshake_ns"] / 1e6
    for side, record in (("client", client), ("server", server or {})):
        for key, value in record.items():
            if key.startswith(("cpu_", "step_", "op_")):
                row[f"{side}_{key.replace('_ns', '_ms')}"] = value / 1e6 if key.endswith("_ns") else value
    return row
