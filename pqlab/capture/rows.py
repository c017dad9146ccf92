"""Runs the toolbox's reducer on a capture, and makes a tidy table of what it writes."""

import io
import json
from typing import Any

import pandas as pd

from pqlab import algorithms
from pqlab.errors import HostError, InputError
from pqlab.hosts import Endpoint

TOOLS = "/opt/pqlab/tools"
TIMEOUT_S = 6 * 3600


def _both(*names: str) -> list[str]:
    return [f"{side}_{name}" for name in names for side in ("client", "server")]


LEADING = ["layer", "status", "group", "signature"]
OWN = {
    "https": [
        *("tcp_ms", "tcp_to_tls_ms", "handshake_ms", "tls_to_app_ms", "response_ms", "total_ms", "last_byte_ms"),
        *("http_status", "response_bytes"),
    ],
    "vpn": [
        *("establish_ms", "handshake_ms", "finished_ms", "push_reply_ms", "round_trips"),
        *(*_both("round_trips"), "control_channel"),
    ],
}
TRAILING = [
    *_both("packets", "bytes", "wire_bytes", "retransmissions", "hello_bytes", "share_bytes"),
    *("group_code", "tls_version", "cipher", "hello_retry", "decrypted", "transport", "started_at_s"),
    *(*_both("port", "address"), "error"),
]
TEXT = ["layer", "status", "error", "random", "session", "tls_version", "cipher", "control_channel", "transport"]
TEXT += _both("address")
SIGNATURES = {
    0x0403: "ECDSA-P256",
    0x0503: "ECDSA-P384",
    0x0603: "ECDSA-P521",
    0x0807: "Ed25519",
    0x0808: "Ed448",
    0x0904: "ML-DSA-44",
    0x0905: "ML-DSA-65",
    0x0906: "ML-DSA-87",
}
RSA_SCHEMES = {0x0201, 0x0401, 0x0501, 0x0601, 0x0804, 0x0805, 0x0806, 0x0809, 0x080A, 0x080B}


def reduce(endpoint: Endpoint, name: str, keylog: str | None = None, *, layer: str | None = None) -> pd.DataFrame:
    """One row for each connection in the endpoint's capture `name`, in order of their start.

    `keylog` is a file in the endpoint too. `layer`, "vpn" or "https", keeps only that protocol's rows, and gives
    its columns even if there is none.
    """
    rows, report = read(endpoint, name, keylog, layer)
    if "refused" in report:
        raise InputError(f"{name} {report['refused']}")
    return tidy(rows, layer).drop(columns=_both("address"))


def run_tool(endpoint: Endpoint, tool: str, *arguments: str) -> dict[str, Any]:
    command = ["python3", "-B", f"{TOOLS}/{tool}.py", *arguments]
    done = endpoint.run(command, timeout=TIMEOUT_S, check=False, cpus=endpoint.cpus + endpoint.spare_cpus)
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or ["it was killed"])[-1]
        raise HostError(f"Reading the capture failed: {cause}. Check the host's free disk and memory.")
    return dict(json.loads(done.stdout))


def read(
    endpoint: Endpoint, name: str, keylog: str | None, layer: str | None = None
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The reducer's rows in order of start, and its report on the file."""
    report = run_tool(endpoint, "capture", name, "connections.csv", keylog or "")
    if "refused" in report:
        return pd.DataFrame(), report
    types = dict.fromkeys(TEXT, "str") | dict.fromkeys(["hello_retry", "decrypted"], "boolean")
    rows = pd.read_csv(io.BytesIO(endpoint.get("connections.csv")), dtype=types)
    rows = rows.sort_values(["first_ns", "client_port"], kind="stable")

    # A SYN that led to nothing is an attempt at whatever its server speaks to others.
    spoken = rows.groupby(["server_address", "server_port", "transport"])["layer"].transform("first")
    rows["layer"] = rows["layer"].fillna(spoken)
    if layer:
        rows["layer"] = rows["layer"].fillna(layer)
    rows = rows[rows["layer"].isin([layer] if layer else list(OWN))]

    # Behind address translation, two interfaces show one connection under two addresses.
    earlier = rows.groupby(rows["session"].fillna(rows["random"]))[["interface", "first_ns"]].shift()
    twins = (rows["interface"] != earlier["interface"]) & (rows["first_ns"] - earlier["first_ns"] < 1e9)
    return rows[~twins].reset_index(drop=True), report


def tidy(rows: pd.DataFrame, layer: str | None = None) -> pd.DataFrame:
    rows = rows.assign(
        group=_named(rows, _group, "group_code", "client_share_bytes", "server_share_bytes"),
        signature=_named(rows, _signature, "signature_code", "signature_bytes"),
        started_at_s=rows["first_ns"] / 1e9,
        error=rows["error"].fillna(""),
        hello_retry=rows["hello_retry"].fillna(False).astype(bool),
        decrypted=rows["decrypted"].astype(bool),
    )
    rows.loc[rows["status"] != "ok", [column for column in rows if column.endswith("_ms")]] = float("nan")
    layers = [layer] if layer else list(rows["layer"].unique()) or list(OWN)
    own = [column for each in layers for column in OWN[each]]
    return rows[list(dict.fromkeys(LEADING + own + TRAILING))].reset_index(drop=True)


def _named(rows: pd.DataFrame, name: Any, *columns: str) -> pd.Series:
    keys = list(rows[list(columns)].astype(float).fillna(-1).astype(int).itertuples(index=False, name=None))
    names = {key: name(*key) for key in set(keys) if key[0] >= 0}
    return pd.Series([names.get(key) for key in keys], index=rows.index, dtype="str").where(rows[columns[0]].notna())


def _group(code: int, client_share: int, server_share: int) -> str:
    """Code points have been reused, so a name is given only if the shares have that group's sizes."""
    group = algorithms.group_by_code(code)
    if group and client_share in (-1, group.client_share_bytes) and server_share in (-1, group.server_share_bytes):
        return group.name
    return f"{code:#06x}"


def _signature(code: int, size: int) -> str:
    if code in RSA_SCHEMES:
        return f"RSA-{size * 8}" if size > 0 else "RSA"
    return SIGNATURES.get(code, f"{code:#06x}")
