"""Joins the path to which a QUIC connection has moved to that connection's row, by connection id.

Flows come in no order, so QUIC's rows wait on disk until every flow has been seen.
"""

import pickle
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from capture.quic import Quic
from capture.traffic import CLIENT, SERVER, SIDES, Row, Skipped, Traffic

SHORTEST_ID = 4  # shorter ones would match by chance


class Stray(NamedTuple):
    """A UDP flow that began with what may be a short header."""

    traffic: Traffic
    heads: list[bytes]  # for each side, what follows the first byte of its first datagram


class Paths:
    def __init__(self, spool: Path) -> None:
        self._spool = spool.open("w+b")
        self._waiting = 0
        self._strays: dict[int, Stray] = {}
        self._servers: set[tuple[str, int]] = set()

    def add_row(self, quic: Quic, row: Row) -> None:
        ids = [set(known) for known in quic.ids]
        for datagram in quic.datagrams:
            ids[datagram.sender] |= {
                bytes.fromhex(word) for word in datagram.inside.new_ids.split(",") if word.isalnum()
            }
        pickle.dump((row, ids), self._spool)
        self._waiting += 1
        self._servers.add((row["server_address"], row["server_port"]))

    def add_stray(self, stray: Stray) -> None:
        self._strays[len(self._strays)] = stray

    def rows(self) -> Iterator[Row]:
        index = defaultdict(list)
        for number, stray in self._strays.items():
            for side, head in enumerate(stray.heads):
                index[head[:SHORTEST_ID]].append((number, side))
        self._spool.seek(0)
        for _ in range(self._waiting):
            row, ids = pickle.load(self._spool)
            for receiver in (CLIENT, SERVER):
                for name in (name for name in ids[receiver] if len(name) >= SHORTEST_ID):
                    for number, side in index.get(name[:SHORTEST_ID], ()):
                        if number in self._strays and self._strays[number].heads[side].startswith(name):
                            _join(row, self._strays.pop(number).traffic, side if receiver == SERVER else 1 - side)
            yield row

    def unclaimed(self) -> Iterator[Skipped]:
        for stray in self._strays.values():
            likely = any(end in self._servers or end[1] == 443 for end in stray.traffic.flow.ends)
            yield Skipped.QUIC_PATH if likely else Skipped.OTHER


def _join(row: Row, path: Traffic, client: int) -> None:
    row["migrated"] = True
    for name, side in zip(SIDES, (client, 1 - client), strict=True):
        row[f"{name}_packets"] += path.packets[side]
        row[f"{name}_datagrams"] += path.packets[side]
        row[f"{name}_bytes"] += path.payload[side]
        row[f"{name}_wire_bytes"] += path.wire[side]
