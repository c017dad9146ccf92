"""The TLS inside a connection: its records with their times, and what the hellos say in the clear."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

CLIENT, SERVER = 0, 1
CHANGE_CIPHER_SPEC, ALERT, HANDSHAKE, DATA = 20, 21, 22, 23
RETRY_RANDOM = bytes.fromhex("cf21ad74e59a6111be1d8c021e65b891c2a211167abb8c5e079e09e2c8a8339c")
KEPT_BYTES = 1 << 19  # of each direction, for decryption; later records are only timed
VERSIONS = {0x0301: "1.0", 0x0302: "1.1", 0x0303: "1.2", 0x0304: "1.3"}
# Name, size of the hash, size of the tag.
SUITES = {
    0x1301: ("TLS_AES_128_GCM_SHA256", 32, 16),
    0x1302: ("TLS_AES_256_GCM_SHA384", 48, 16),
    0x1303: ("TLS_CHACHA20_POLY1305_SHA256", 32, 16),
    0x1304: ("TLS_AES_128_CCM_SHA256", 32, 16),
    0x1305: ("TLS_AES_128_CCM_8_SHA256", 32, 8),
}
ALERTS = {
    10: "unexpected message",
    20: "bad record MAC",
    40: "handshake failure",
    42: "bad certificate",
    45: "certificate expired",
    46: "certificate unknown",
    47: "illegal parameter",
    48: "unknown CA",
    50: "decode error",
    51: "decrypt error",
    70: "protocol version",
    71: "insufficient security",
    80: "internal error",
    112: "unrecognized name",
    116: "certificate required",
    120: "no application protocol",
}

Row = dict[str, Any]


@dataclass(slots=True, eq=False)
class Record:
    sender: int
    kind: int
    length: int
    begun: int  # when its first byte was seen
    done: int  # when it and all before it had been seen
    data: bytes
    inside: Any = None  # tshark's fields, if it went through tshark


def ms(start: int | None, end: int | None) -> float | None:
    return None if start is None or end is None or end < start else (end - start) / 1e6


def begins_hello(data: bytes) -> bool:
    return len(data) > 5 and data[:2] == b"\x16\x03" and data[2] <= 4 and data[3] <= 0x40 and data[5] == 1


def numbers(text: str) -> list[int]:
    return [int(word, 0) for word in text.split(",") if word]


class Tls:
    """Takes each side's bytes in order."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.kept = 0
        self.random = b""
        self.row: Row = {}
        self.shares: dict[int, int] = {}
        self.suite = self.version = 0
        self.hello_at: int | None = None
        self.garbled = [False, False]
        self.rest = [b"", b""]
        self._begun = [0, 0]
        self._done = [0, 0]
        self._total = [0, 0]
        self._messages = [b"", b""]
        self._encrypted = [False, False]

    def add(self, sender: int, time: int, data: bytes) -> None:
        if self.garbled[sender] or not data:
            return
        if self.hello_at is None and sender == CLIENT:
            self.hello_at = time
        begun = self._begun[sender] if self.rest[sender] else time
        done = self._done[sender] = max(self._done[sender], time)
        data, at = self.rest[sender] + data, 0
        while len(data) - at >= 5:
            kind, length = data[at], data[at + 3] << 8 | data[at + 4]
            if not 20 <= kind <= 24 or data[at + 1] != 3:
                self.garbled[sender] = True
                break
            if at + 5 + length > len(data):
                break
            whole = data[at : at + 5 + length] if self._total[sender] < KEPT_BYTES else b""
            self.records.append(Record(sender, kind, length, begun, done, whole))
            self._total[sender] += 5 + length
            self.kept += len(whole)
            if kind == HANDSHAKE and not self._encrypted[sender]:
                self._handshake(sender, whole[5:])
            elif kind == CHANGE_CIPHER_SPEC and 0 < self.version < 0x0304:
                self._encrypted[sender] = True
            at, begun = at + 5 + length, time
        self.rest[sender], self._begun[sender] = data[at:], begun

    def _handshake(self, sender: int, data: bytes) -> None:
        data = self._messages[sender] + data
        while len(data) >= (size := 4 + int.from_bytes(data[1:4])):
            with suppress(struct.error, IndexError):
                self._message(sender, data[0], data[4:size])
            data = data[size:]
        self._messages[sender] = data

    def _message(self, sender: int, kind: int, body: bytes) -> None:
        row = self.row
        if (sender, kind) == (CLIENT, 1):
            self.random = body[2:34]
            row["client_hello_bytes"] = 4 + len(body)
            at = 35 + body[34]
            at += 2 + int.from_bytes(body[at : at + 2])
            extensions = dict(_tagged(body, at + body[at] + 3))
            self.shares = {code: len(share) for code, share in _tagged(extensions.get(51, b""), 2)}
        elif (sender, kind) == (SERVER, 2):
            at = 35 + body[34]
            extensions = dict(_tagged(body, at + 5))
            self.suite = int.from_bytes(body[at : at + 2])
            self.version = int.from_bytes(extensions.get(43, body[:2]))
            retry = body[2:34] == RETRY_RANDOM
            row["hello_retry"] = retry or row.get("hello_retry", False)
            row["tls_version"] = VERSIONS.get(self.version, f"{self.version:#06x}")
            row["cipher"] = SUITES[self.suite][0] if self.suite in SUITES else f"{self.suite:#06x}"
            if 51 in extensions:
                row["group_code"] = int.from_bytes(extensions[51][:2])
            if not retry:
                row["server_hello_bytes"] = 4 + len(body)
                if 51 in extensions:
                    row["server_share_bytes"] = len(extensions[51]) - 4
        elif (sender, kind) == (SERVER, 12) and body[0] == 3:  # TLS 1.2 names its curve in ServerKeyExchange
            row["group_code"], row["server_share_bytes"] = struct.unpack_from(">HB", body, 1)
        elif (sender, kind) == (CLIENT, 16) and "group_code" in row:
            self.shares = {row["group_code"]: body[0]}

    @property
    def decrypted(self) -> bool:
        """Whether the key log opened the server's Finished, or the client's."""
        return any(record.inside and 20 in numbers(record.inside.messages) for record in self.records)

    def sent(self, sender: int) -> list[Record]:
        return [record for record in self.records if record.sender == sender]

    def sealed(self, sender: int) -> list[Record]:
        """A side's encrypted records, early data apart."""
        records = self.sent(sender)
        if self.version >= 0x0304:
            hello = max((record.begun for record in self.sent(SERVER) if record.kind == HANDSHAKE), default=0)
            return [r for r in records if r.kind == DATA and (sender == SERVER or r.done >= hello)]
        kinds = [record.kind for record in records]
        return records[kinds.index(CHANGE_CIPHER_SPEC) + 1 :] if self.version and CHANGE_CIPHER_SPEC in kinds else []

    def finished(self) -> Record | None:
        """The record with the client's Finished. Without keys, TLS 1.3 gives it away by its size."""
        sealed = self.sealed(CLIENT)
        if self.version < 0x0304:
            return sealed[0] if sealed else None
        for record in sealed:
            if record.inside and 20 in numbers(record.inside.messages):
                return record
        if self.suite in SUITES:
            _, digest, tag = SUITES[self.suite]
            # At most EndOfEarlyData, a chain of a few records and CertificateVerify come first.
            for record in sealed[:12]:
                if record.length == 4 + digest + 1 + tag and not (record.inside and record.inside.opened):
                    return record
        return None

    def change_cipher_spec(self) -> int | None:
        """When the client began to encrypt. A ChangeCipherSpec sent before a second ClientHello does not count."""
        sealed = self.sealed(CLIENT)
        if not sealed:
            return None
        records = self.sent(CLIENT)
        before = records[records.index(sealed[0]) - 1]
        return before.begun if before.kind == CHANGE_CIPHER_SPEC else sealed[0].begun

    def alert_sized(self, record: Record) -> bool:
        return self.suite in SUITES and record.kind == DATA and record.length == 3 + SUITES[self.suite][2]

    def alert(self) -> str:
        """The first alert that is no mere goodbye, in words."""
        sealed = self.sealed(CLIENT)
        for record in self.records:
            codes = numbers(record.inside.alerts) if record.inside else []
            if record.kind == ALERT and record.length == 2 and record.data[5:6] == b"\2":
                codes = [record.data[6]]
            for code in codes:
                if code not in (0, 90, 100):
                    who = "server" if record.sender else "client"
                    return f"the {who} sent a TLS alert: {ALERTS.get(code, code)}"
        if sealed and self.alert_sized(sealed[0]):
            return "the client sent an encrypted TLS alert in place of its Finished"
        return ""

    def columns(self) -> Row:
        row: Row = self.row | {"decrypted": self.decrypted, "random": self.random.hex()}
        if not self.version and len(self.shares) == 1:  # unanswered: it still counts against the group that it tried
            row["group_code"] = next(iter(self.shares))
        row["client_share_bytes"] = self.shares.get(row.get("group_code", -1))
        for record in self.sent(SERVER):
            if record.inside and record.inside.schemes and {12, 15} & set(numbers(record.inside.messages)):
                schemes = numbers(record.inside.schemes)
                row["signature_code"] = schemes[-1 if self.version >= 0x0304 else 0]
                row["signature_bytes"] = next(iter(numbers(record.inside.signed + "," + record.inside.signed12)), None)
                break
        return row


def _tagged(data: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    """Extensions and key shares alike are a 16-bit code, a 16-bit length and a value."""
    while at + 4 <= len(data):
        code, length = struct.unpack_from(">HH", data, at)
        yield code, data[at + 4 : at + 4 + length]
        at += 4 + length
