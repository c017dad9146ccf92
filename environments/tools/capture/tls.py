"""The TLS inside a connection: its records with their times, and what the hellos say in the clear."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from capture.traffic import CLIENT, KEPT_BYTES, SERVER, SIDES, Row
from capture.tshark import numbers

CHANGE_CIPHER_SPEC, ALERT, HANDSHAKE, DATA = 20, 21, 22, 23
FINISHED = 20
DRAFT_KEY_SHARE, PRE_SHARED_KEY, SUPPORTED_VERSIONS, KEY_SHARE = 40, 41, 43, 51
TLS13 = 0x0304  # its drafts have larger numbers
HELLO_START = 11  # bytes that tell a ClientHello from an encrypted record
FULL_RECORD = 1 << 14
COMPANY = 20  # the room that Chrome's ALPS settings or an empty Certificate take beside Finished
CIPHERS = Path("/opt/pqlab/etc/ciphers")  # Wireshark's names, listed when the toolbox is built
RETRY_RANDOM = bytes.fromhex("cf21ad74e59a6111be1d8c021e65b891c2a211167abb8c5e079e09e2c8a8339c")
VERSIONS = {0x0300: "SSL 3.0", 0x0301: "1.0", 0x0302: "1.1", 0x0303: "1.2", TLS13: "1.3"}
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
    43: "unsupported certificate",
    44: "certificate revoked",
    45: "certificate expired",
    46: "certificate unknown",
    47: "illegal parameter",
    48: "unknown CA",
    49: "access denied",
    50: "decode error",
    51: "decrypt error",
    70: "protocol version",
    71: "insufficient security",
    80: "internal error",
    86: "inappropriate fallback",
    109: "missing extension",
    112: "unrecognized name",
    116: "certificate required",
    120: "no application protocol",
}
GOODBYES = (0, 90, 100)  # close_notify, user canceled, no renegotiation
BAD_CERTIFICATE = {42, 43, 44, 45, 46, 48, 49, 113, 116}
BAD_FINISHED = {20, 40, 51}


@dataclass(slots=True, eq=False)
class Record:
    sender: int
    kind: int
    length: int
    begun: int  # when its first byte was seen
    done: int  # when it and all before it had been seen
    data: bytes
    inside: Any = None  # tshark's fields, if it went through tshark


def begins_hello(data: bytes) -> bool:
    """An encrypted handshake record may begin with a 1 too, but not with a small length and a version after it."""
    if len(data) < HELLO_START or data[0] != HANDSHAKE:
        return _begins_old_hello(data)
    if data[1] != 3 or data[2] > 4 or data[3] > 0x40 or data[5] != 1:
        return False
    return int.from_bytes(data[3:5]) < 6 or (data[6] <= 1 and data[9] in (3, 0x7F) and data[10] <= 28)


def _begins_old_hello(data: bytes) -> bool:
    """SSL 2.0's form, in which old clients offer later versions too. Its three lengths add up to the record's."""
    if len(data) < HELLO_START or data[0] < 0x80 or data[2] != 1 or data[3] not in (0, 3):
        return False
    size, ciphers, session, challenge = struct.unpack_from(">H3xHHH", data)
    return size - 0x8000 == 9 + ciphers + session + challenge and 16 <= challenge <= 32


@cache
def cipher_name(suite: int) -> str:
    if suite in SUITES:
        return SUITES[suite][0]
    listed = (line.split("\t") for line in CIPHERS.read_text().splitlines())
    return next((name for _, _, code, name in listed if int(code, 0) == suite), f"{suite:#06x}")


def version_name(version: int) -> str:
    if version >> 8 in (0x7F, 0xFB):  # the IETF's drafts, and Meta's variants of them
        return f"1.3 draft {version & 0xFF}"
    return VERSIONS.get(version, f"{version:#06x}")


def share_columns(row: Row, shares: dict[int, int]) -> Row:
    """An unanswered client counts against the group that it tried, if it tried one. GREASE is no group."""
    real = [code for code in shares if code & 0x0F0F != 0x0A0A]
    code = real[0] if "tls_version" not in row and len(real) == 1 else row.get("group_code")
    return {} if code is None else {"group_code": code, "client_share_bytes": shares.get(code)}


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
        self.old_hello = False
        self.garbled = [False, False]
        self.rest = [b"", b""]
        self._begun = [0, 0]
        self._done = [0, 0]
        self._total = [0, 0]
        self._messages = [b"", b""]
        self._encrypted = [False, False]
        self._full = False  # the client sent ClientKeyExchange

    def add(self, sender: int, time: int, data: bytes) -> None:
        if self.garbled[sender] or not data:
            return
        if self.hello_at is None and sender == CLIENT:
            self.hello_at = time
        begun = self._begun[sender] if self.rest[sender] else time
        done = self._done[sender] = max(self._done[sender], time)
        data, at = self.rest[sender] + data, 0
        if sender == CLIENT and not self._total[CLIENT] and data[0] >= 0x80:
            at = 2 + (int.from_bytes(data[:2]) & 0x7FFF)
            if len(data) < max(at, HELLO_START):
                self.rest[CLIENT], self._begun[CLIENT] = data, begun
                return
            self._old_hello(Record(CLIENT, HANDSHAKE, at - 2, begun, done, data[:at]))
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
            elif kind == CHANGE_CIPHER_SPEC and 0 < self.version < TLS13:
                self._encrypted[sender] = True
                self.row["resumed"] = not self._full
            at, begun = at + 5 + length, time
        self.rest[sender], self._begun[sender] = data[at:], begun

    def _old_hello(self, record: Record) -> None:
        self.old_hello = True
        self.records.append(record)
        self._total[CLIENT] += len(record.data)
        self.random = record.data[-int.from_bytes(record.data[9:11]) :].rjust(32, b"\0")
        self.row["client_hello_bytes"] = record.length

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
            self.shares = {code: len(share) for code, share in _tagged(extensions.get(KEY_SHARE, b""), 2)}
            if not self.shares and SUPPORTED_VERSIONS in extensions:
                self.shares = {code: len(share) for code, share in _tagged(extensions.get(DRAFT_KEY_SHARE, b""), 2)}
        elif (sender, kind) == (SERVER, 2):
            self._server_hello(body)
        elif (sender, kind) == (SERVER, 6):  # the drafts' HelloRetryRequest
            row["hello_retry"] = True
        elif (sender, kind) == (SERVER, 12) and body[0] == 3:  # TLS 1.2 names its curve in ServerKeyExchange
            row["group_code"], row["server_share_bytes"] = struct.unpack_from(">HB", body, 1)
        elif (sender, kind) == (CLIENT, 16):
            self._full = True
            if "group_code" in row:
                self.shares = {row["group_code"]: body[0]}

    def _server_hello(self, body: bytes) -> None:
        row = self.row
        # Up to draft 21 of TLS 1.3, it has no session id and no compression method.
        if int.from_bytes(body[:2]) >= TLS13 and int.from_bytes(body[36:38]) == len(body) - 38:
            at, extensions = 34, dict(_tagged(body, 38))
        else:
            at = 35 + body[34]
            extensions = dict(_tagged(body, at + 5))
        self.suite = int.from_bytes(body[at : at + 2])
        self.version = int.from_bytes(extensions.get(SUPPORTED_VERSIONS, body[:2]))
        retry = body[2:34] == RETRY_RANDOM
        row["hello_retry"] = retry or row.get("hello_retry", False)
        row["tls_version"], row["cipher"] = version_name(self.version), cipher_name(self.suite)
        share = extensions.get(KEY_SHARE) or extensions.get(DRAFT_KEY_SHARE) if self.version >= TLS13 else None
        if share:
            row["group_code"] = int.from_bytes(share[:2])
        if not retry:
            row["server_hello_bytes"] = 4 + len(body)
            row["resumed"] = PRE_SHARED_KEY in extensions
            if share:
                row["server_share_bytes"] = len(share) - 4

    @property
    def decrypted(self) -> bool:
        """Whether the key log opened the server's Finished, or the client's."""
        return any(record.inside and FINISHED in numbers(record.inside.messages) for record in self.records)

    @property
    def partly_decrypted(self) -> bool:
        """One of TLS 1.3's four secrets is missing if a side's first record, or first after Finished, stays shut."""
        if self.version < TLS13 or not self.records[0].inside:
            return False
        opened = []
        for sender in (CLIENT, SERVER):
            fresh = True
            for inside in (record.inside for record in self.sealed(sender) if record.inside):
                if fresh:
                    opened.append(bool(inside.opened))
                fresh = str(FINISHED) in inside.messages
        return any(opened) and not all(opened)

    def sent(self, sender: int) -> list[Record]:
        return [record for record in self.records if record.sender == sender]

    def sealed(self, sender: int) -> list[Record]:
        """A side's encrypted records, early data apart."""
        records = self.sent(sender)
        if self.version >= TLS13:
            hello = max((record.begun for record in self.sent(SERVER) if record.kind == HANDSHAKE), default=0)
            return [r for r in records if r.kind == DATA and (sender == SERVER or r.done >= hello)]
        kinds = [record.kind for record in records]
        return records[kinds.index(CHANGE_CIPHER_SPEC) + 1 :] if self.version and CHANGE_CIPHER_SPEC in kinds else []

    def finished(self) -> Record | None:
        """The record with the client's Finished. Without keys, TLS 1.3 gives it away by its size."""
        sealed = self.sealed(CLIENT)
        if self.version < TLS13:
            return sealed[0] if sealed else None
        for record in sealed:
            if record.inside and FINISHED in numbers(record.inside.messages):
                return record
        _, digest, tag = SUITES.get(self.suite, SUITES[0x1301])
        alone = 4 + digest + 1 + tag
        # At most EndOfEarlyData, a chain of a few records and CertificateVerify come first.
        shut = [r for r in sealed[:12] if r.length >= alone and not (r.inside and r.inside.opened)]
        if not shut or any(r.inside and r.inside.alerts for r in sealed[:1]) or self.alert_sized(sealed[0]):
            return None
        if shut[0].length <= alone + COMPANY:
            return shut[0]
        if exact := next((record for record in shut if record.length == alone), None):
            return exact
        # Padded, or in one record with the client's chain. It may be a padded alert, unless the server goes on.
        last = next((record for record in shut if record.length <= FULL_RECORD), shut[-1])
        answered = any(r.begun > last.done and not self.alert_sized(r) for r in self.sealed(SERVER))
        return last if answered else None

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
        for record in self.records:
            for code in _alerts(record):
                return f"the {SIDES[record.sender]} sent a TLS alert: {ALERTS.get(code, code)}"
        sealed = self.sealed(CLIENT)
        if sealed and self.alert_sized(sealed[0]):
            return "the client sent an encrypted TLS alert in place of its Finished"
        return ""

    def refused(self) -> bool:
        """Whether the server rejected the client's last flight. Any other alert ends a good connection."""
        if self.version < TLS13:
            return not self.sealed(SERVER) and any(_alerts(record) for record in self.sent(SERVER))
        finished = self.finished()
        answers = [set(_alerts(r)) for r in self.sealed(SERVER) if finished and r.begun > finished.begun]
        return any(codes & BAD_CERTIFICATE for codes in answers) or any(codes & BAD_FINISHED for codes in answers[:1])

    def columns(self) -> Row:
        partly = self.partly_decrypted
        row: Row = self.row | share_columns(self.row, self.shares)
        row |= {"decrypted": self.decrypted and not partly, "partly_decrypted": partly, "random": self.random.hex()}
        for record in self.sent(SERVER):
            if record.inside and record.inside.schemes and {12, 15} & set(numbers(record.inside.messages)):
                scheme = numbers(record.inside.schemes)[-1 if self.version >= TLS13 else 0]
                size = next(iter(numbers(record.inside.signed + "," + record.inside.signed12)), None)
                if self.version < TLS13 and scheme & 0xFF == 3 and size:
                    scheme = _ecdsa_scheme(size)
                row["signature_code"], row["signature_bytes"] = scheme, size
                break
        return row


def _alerts(record: Record) -> list[int]:
    """Those in a record that are no mere goodbye."""
    if record.kind == ALERT and record.length == 2:
        codes = list(record.data[6:]) if record.data[5:6] == b"\2" else []
    else:
        codes = numbers(record.inside.alerts) if record.inside else []
    return [code for code in codes if code not in GOODBYES]


def _ecdsa_scheme(size: int) -> int:
    """Before TLS 1.3, an ECDSA scheme names the hash and not the curve. The signature's size does."""
    return next((scheme for largest, scheme in ((72, 0x0403), (104, 0x0503)) if size <= largest), 0x0603)


def _tagged(data: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    """Extensions and key shares alike are a 16-bit code, a 16-bit length and a value."""
    while at + 4 <= len(data):
        code, length = struct.unpack_from(">HH", data, at)
        yield code, data[at + 4 : at + 4 + length]
        at += 4 + length
