"""Anyone's capture as a table, with a message for each way in which a file can disappoint."""

import os
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from pqlab import hosts
from pqlab.capture import rows as reducer
from pqlab.errors import InputError, LabWarning
from pqlab.hosts import Endpoint, Host

File = str | os.PathLike[str]
OPEN_NS = 5e9  # an unfinished connection that spoke this shortly before a file's cut was a victim of the cut


def analyze(capture: File, keylog: File | None = None, *, host: str | Host | None = None) -> pd.DataFrame:
    """One row for each OpenVPN or TLS connection in a pcap or pcapng file, in order of their start.

    `keylog` is an SSLKEYLOGFILE; without it, the columns that need decryption are empty.
    Both files are copied into the toolbox on `host`, and removed from it afterwards.
    """
    path, keys = files(capture, keylog)
    with hosts.get(host).single() as box:
        return reducer.tidy(examine(box, path, keys))


def files(capture: File, keylog: File | None) -> tuple[Path, Path | None]:
    path = _readable(capture, "capture", "Check that the capture was saved, and copy it again.")
    cure = "Check that SSLKEYLOGFILE was set for the program that connected, or leave the key log out."
    return path, _readable(keylog, "key log", cure) if keylog else None


def _readable(name: File, what: str, cure: str) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"The {what} must be given as the path of a file, not as {type(name).__name__}.")
    path = Path(name).expanduser()
    if path.is_dir():
        raise InputError(f"The {what} {path} is a folder. Name one file in it.")
    if path.exists() and not path.is_file():
        raise InputError(f"The {what} {path} is a pipe or a device. Save it to a file first.")
    try:
        with path.open("rb") as file:
            empty = not file.read(1)
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}. Check the path.") from None
    if empty:
        raise InputError(f"The {what} {path} is empty. {cure}")
    return path


def examine(box: Endpoint, path: Path, keys: Path | None) -> pd.DataFrame:
    """Copies the files into the endpoint as "capture" and "keys", and returns the reducer's rows."""
    box.put("capture", path)
    if keys:
        box.put("keys", keys)
    rows, report = reducer.read(box, "capture", "keys" if keys else None)
    if "refused" in report:
        raise InputError(f"{path} {report['refused']}")
    if rows.empty:
        raise InputError(f"{path} {_why_nothing(report)}")
    notes = _key_notes(rows, report, path, keys) if keys else []
    if report["truncated"]:
        cut = rows["status"].eq("timeout") & (report["last_ns"] - rows["last_ns"] < OPEN_NS)
        rows = rows[~cut].reset_index(drop=True)
        notes.append(
            f"{path.name} is truncated or damaged after {report['packets']:,} packets. The rows are the "
            f"{len(rows):,} connections before that point; {cut.sum():,} that it cut short are left out. "
            "Copy the file again if it should be longer."
        )
    for note in notes + _notes(rows, report):
        warnings.warn(note, LabWarning, stacklevel=3)
    return rows


def _why_nothing(report: dict[str, Any]) -> str:
    packets = report["packets"]
    if report["truncated"]:
        return f"is truncated after {packets:,} packets, before any OpenVPN or TLS connection. Copy it again."
    if report["untimed"]:
        return "holds packets without timestamps, so nothing can be timed. Capture again with dumpcap or tcpdump."
    if not packets:
        return "is a capture with no packets: it is empty. Check the interface and the filter, and capture again."
    if report["unknown_links"]:
        return f"has no connection that can be read. {_links(report)}"
    start = f"holds neither OpenVPN nor TLS connections in its {packets:,} packets"
    if report["midway"]:
        return f"{start}, but for {report['midway']:,} that began earlier. Start the capture before connecting."
    if report["snapped"]:
        return f"{start}, which a snap length cut short. Capture whole packets (tcpdump -s 0)."
    return f"{start}. Check the interface and the filter, and start the capture before connecting. QUIC is not read."


def _links(report: dict[str, Any]) -> str:
    return (
        f"{sum(report['unknown_links'].values()):,} packets have link type {', '.join(report['unknown_links'])}, "
        "which is not supported. Capture on an Ethernet, cooked (any), loopback or raw IP interface."
    )


def _key_notes(rows: pd.DataFrame, report: dict[str, Any], path: Path, keys: Path) -> list[str]:
    if not report["secrets"]:
        raise InputError(
            f"The key log {keys} holds no TLS secrets. It must be the plain UTF-8 text that SSLKEYLOGFILE names, "
            "with lines such as CLIENT_HANDSHAKE_TRAFFIC_SECRET; a private key cannot decrypt TLS 1.3."
        )
    wanted = rows["client_hello_bytes"].notna() & rows["status"].eq("ok")
    if not rows["decrypted"].any():
        if not wanted.any():
            return [f"The key log {keys.name} was not used: the capture shows no complete handshake in the clear."]
        cause = "its secrets do not decrypt them" if report["matched"] else "it has the secrets of other connections"
        raise InputError(
            f"The key log {keys} does not match the connections in {path.name}: {cause}. "
            "Use the key log that was written during this capture, or leave it out."
        )
    if closed := int((wanted & ~rows["decrypted"].astype(bool)).sum()):
        return [
            f"The key log {keys.name} does not match {closed:,} of the {int(wanted.sum()):,} complete connections. "
            "They have only the columns that need no keys; `decrypted` marks the others."
        ]
    return []


def _notes(rows: pd.DataFrame, report: dict[str, Any]) -> list[str]:
    notes = []
    if report["missed"]:
        notes.append(
            f"The recorder of this capture missed {report['missed']:,} packets, so counts may be low and times late. "
            "Capture again with a larger buffer (-B)."
        )
    if report["snapped"]:
        notes.append(
            f"A snap length cut {report['snapped']:,} packets short, so some columns may be empty. "
            "Capture whole packets (tcpdump -s 0)."
        )
    if report["midway"]:
        notes.append(f"{report['midway']:,} connections began before the capture did, and have no row.")
    if report["unknown_links"]:
        notes.append(_links(report))
    return notes
