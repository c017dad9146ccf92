"""The row of a QUIC connection, from tshark's fields. Initial packets open without keys."""

from capture.flows import MS
from capture.quic import EARLY, HANDSHAKE, INITIAL, SHORT, VERSION_2, Datagram, Quic
from capture.tls import ALERTS, PRE_SHARED_KEY, RETRY_RANDOM, SUITES, cipher_name, share_columns
from capture.traffic import CLIENT, ONE_WAY, SERVER, SIDES, Row, Skipped, each_side, ms
from capture.tshark import numbers

CLIENT_HELLO, SERVER_HELLO, CERTIFICATE_VERIFY, FINISHED = 1, 2, 15, 20
ACKS, CRYPTO, STREAMS, CLOSES, HANDSHAKE_DONE = {2, 3}, 6, range(8, 16), {0x1C, 0x1D}, 0x1E
STREAM_OFFSET, STREAM_LENGTH, STREAM_FIN = 4, 2, 1
TLS_ALERTS = range(0x100, 0x200)
ERRORS = {
    0: "no error",
    1: "internal error",
    2: "connection refused",
    7: "frame encoding error",
    8: "transport parameter error",
    10: "protocol violation",
    11: "invalid token",
    12: "application error",
    13: "crypto buffer exceeded",
    17: "version negotiation error",
}
AMPLIFICATION = 3
LENIENCE = 1.04  # OpenSSL does not count headers against the limit
LARGEST_ACK = 36  # a packet's Length, if it holds an ACK and no more
SMALLEST_OVERHEAD = 1 + 3 + 4 + 16  # around Finished: packet number, frame header, message header, tag
ROOM = 48  # for longer numbers, an ACK, and an empty Certificate or ALPS settings
SHORTEST_TRIP = 4 * MS  # a wait on a faster path cannot be told from computation


def skipped(quic: Quic) -> Skipped | None:
    """A connection has a row if its first packets can be read, or were refused for their version."""
    if quic.offered_version or quic.retried or any(each.inside.frames for each in _sent(quic, CLIENT)):
        return None
    version = quic.opening.version
    if quic.unread:
        echoed = any(each.header and each.header.version == version for each in _sent(quic, SERVER))
        return Skipped.QUIC_VERSION if echoed or version.to_bytes(4)[:2] in (b"Q0", b"T0") else Skipped.OTHER
    if quic.snapped:
        return Skipped.SNAPPED
    if 0xFF000000 <= version < 0xFF000015:  # tshark reads drafts from the 21st on
        return Skipped.QUIC_VERSION
    return Skipped.MIDWAY if quic.packets[SERVER] else Skipped.ONE_WAY


def random(quic: Quic) -> bytes:
    hello = next(iter(_with(quic, CLIENT, CLIENT_HELLO)), None)
    return bytes.fromhex(hello.inside.random.partition(",")[0]) if hello else b""


def row(quic: Quic, secrets: bytes) -> Row:
    """`secrets` are this connection's lines of the key log."""
    found = quic.columns() | each_side("datagrams", quic.seen) | _hellos(quic)
    opened = bool(_with(quic, SERVER, FINISHED) or _with(quic, CLIENT, FINISHED))
    versions = [each.header.version for each in quic.datagrams if each.header and each.header.version]
    found |= {
        "layer": quic.layer,
        "session": quic.session.hex(),
        "random": random(quic).hex(),
        "quic_version": _version_name(versions[-1]),
        "version_negotiation": quic.negotiated,
        "retry": quic.retried,
        "early_data": any(EARLY in each.kinds for each in _sent(quic, CLIENT)),
        "migrated": False,
    }
    finished = _finished(quic, found, opened)
    found["status"], found["error"] = _verdict(quic, found, finished)
    found["partly_decrypted"] = opened and finished is not None and secrets.count(b"_TRAFFIC_SECRET_0 ") < 2
    found["decrypted"] = opened and not found["partly_decrypted"]
    if finished:
        before = quic.datagrams[: quic.datagrams.index(finished) + 1]
        sizes = [sum(each.packet.length for each in before if each.sender == side) for side in (CLIENT, SERVER)]
        flights = Flights(quic, finished)
        found |= each_side("handshake_bytes", sizes) | each_side("unvalidated_bytes", flights.unvalidated)
        found["handshake_ms"] = ms(quic.first.time, finished.time)
        found["round_trips"] = max(flights.count, 1) + quic.negotiated + quic.retried + found.get("hello_retry", 0)
        found |= _request(quic)
    return found


def _sent(quic: Quic, sender: int) -> list[Datagram]:
    return [each for each in quic.datagrams if each.sender == sender]


def _with(quic: Quic, sender: int, message: int) -> list[Datagram]:
    """The datagrams that complete a TLS message of this type."""
    return [each for each in _sent(quic, sender) if message in numbers(each.inside.messages)]


def _version_name(version: int) -> str:
    if version >> 8 == 0xFF0000:
        return f"draft {version & 0xFF}"
    return {1: "1", VERSION_2[0]: "2"}.get(version, f"{version:#010x}")


def _size(datagram: Datagram, message: int) -> int | None:
    inside = datagram.inside
    sizes = dict(zip(numbers(inside.messages), numbers(inside.message_lengths), strict=False))
    return 4 + sizes[message] if message in sizes else None


def is_hello_retry(datagram: Datagram) -> bool:
    return datagram.inside.random.startswith(RETRY_RANDOM.hex())


def _hellos(quic: Quic) -> Row:
    found: Row = {}
    shares: dict[int, int] = {}
    for hello in _with(quic, CLIENT, CLIENT_HELLO):
        found["client_hello_bytes"] = _size(hello, CLIENT_HELLO)
        shares = dict(zip(numbers(hello.inside.groups), numbers(hello.inside.shares), strict=False))
    for hello in _with(quic, SERVER, SERVER_HELLO):
        inside = hello.inside
        found["tls_version"] = "1.3"
        for suite in numbers(inside.suites)[:1]:
            found["cipher"] = cipher_name(suite)
        for group in numbers(inside.groups or inside.wanted_group)[:1]:
            found["group_code"] = group
        if is_hello_retry(hello):
            found["hello_retry"] = True
        else:
            found["server_hello_bytes"] = _size(hello, SERVER_HELLO)
            found["server_share_bytes"] = next(iter(numbers(inside.shares)), None)
            found["resumed"] = PRE_SHARED_KEY in numbers(inside.extensions)
    for proof in _with(quic, SERVER, CERTIFICATE_VERIFY)[:1]:
        found["signature_code"] = next(reversed(numbers(proof.inside.schemes)), None)
        found["signature_bytes"] = next(iter(numbers(proof.inside.signed)), None)
    return found | share_columns(found, shares)


def _handshake_lengths(datagram: Datagram) -> list[int]:
    packets = zip(datagram.kinds, numbers(datagram.inside.lengths), strict=False)
    return [length for kind, length in packets if kind == HANDSHAKE]


def _finished(quic: Quic, found: Row, opened: bool) -> Datagram | None:
    """The datagram with the client's Finished.

    Without keys, it is among the client's Handshake packets that have room for one, and no later than its first
    1-RTT packet: the first that has little more room than that, or else the last, after padded ACKs or a chain.
    """
    if seen := _with(quic, CLIENT, FINISHED):
        return seen[0]
    digest = next((size for name, size, _ in SUITES.values() if name == found.get("cipher")), None)
    if digest is None or "server_hello_bytes" not in found:
        return None
    least = digest + SMALLEST_OVERHEAD
    candidates: list[Datagram] = []
    proceeds = False
    for datagram in _sent(quic, CLIENT):
        frames = numbers(datagram.inside.frames)
        if max(_handshake_lengths(datagram), default=0) >= least and not (opened and frames and CRYPTO not in frames):
            candidates.append(datagram)
        if proceeds := bool(candidates) and SHORT in datagram.kinds:
            break
    if not candidates:
        return None
    fitting = (each for each in candidates if any(least <= size <= least + ROOM for size in _handshake_lengths(each)))
    chosen = next(fitting, candidates[-1])
    # A refusal has that size too. Only a handshake that succeeded is followed by 1-RTT packets.
    later = quic.datagrams[quic.datagrams.index(chosen) :]
    if _close(quic.datagrams[: quic.datagrams.index(chosen) + 1]):
        return None
    return chosen if proceeds or any(SHORT in each.kinds for each in later) else None


def _close(datagrams: list[Datagram]) -> Datagram | None:
    return next((each for each in datagrams if CLOSES & set(numbers(each.inside.frames))), None)


def close_reason(datagram: Datagram) -> str:
    codes, reason = numbers(datagram.inside.error), datagram.inside.reason
    reason = reason[: len(reason) // max(len(codes), 1)]  # it is repeated in each coalesced packet
    code = next(iter(codes), None)
    if code is None:
        words = "by the application"
    elif code in TLS_ALERTS:
        words = f"TLS alert: {ALERTS.get(code & 0xFF, code & 0xFF)}"
    else:
        words = ERRORS.get(code, f"error {code:#x}")
    return f"{words} ({reason:.200})" if reason else words


def _verdict(quic: Quic, found: Row, finished: Datagram | None) -> tuple[str, str]:
    if finished:
        answers = _sent(quic, SERVER)
        confirmed = any(HANDSHAKE_DONE in numbers(each.inside.frames) for each in answers)
        close = _close(answers)
        if close and not confirmed and any(code in TLS_ALERTS for code in numbers(close.inside.error)):
            return "failed", f"the server closed the connection: {close_reason(close)}"
        return "ok", ""
    if close := _close(quic.datagrams):
        return "failed", f"the {SIDES[close.sender]} closed the connection: {close_reason(close)}"
    if quic.offered_version and not quic.negotiated:
        return "failed", f"the server does not speak the client's version of QUIC, {found['quic_version']}"
    missing = "the client's Finished" if "server_hello_bytes" in found else "the ServerHello"
    proceeded = any(HANDSHAKE in each.kinds for each in _sent(quic, CLIENT))
    if quic.snapped:
        return "unsupported", f"the capture's snap length cut packets short before {missing}"
    if proceeded and not quic.packets[SERVER]:
        return "unsupported", ONE_WAY
    went_on = proceeded and any(each.header is None for each in _sent(quic, CLIENT))
    if went_on or (proceeded and "server_hello_bytes" not in found):
        return "unsupported", f"the capture missed packets before {missing}"
    last = _sent(quic, CLIENT)[-1]
    if not _with(quic, SERVER, FINISHED) and max(_handshake_lengths(last), default=0) > LARGEST_ACK:
        return "unsupported", "without keys, the client's last Handshake packet may be a refusal or its Finished"
    return "timeout", f"the connection stalled, or the capture ended, before {missing}"


class Flights:
    """The flights in which the server sent its part of the handshake, from the ServerHello on.

    A datagram begins a flight if the client has answered the one before, and the server had to wait for that answer:
    either the amplification limit left no room, which shows even on the fastest link, or it paused for a round trip.
    """

    def __init__(self, quic: Quic, finished: Datagram) -> None:
        self.count = 0
        self.unvalidated = (0, 0)  # what the server had received, and sent, by the end of its first flight
        end = quic.datagrams.index(finished)
        self._received = self._sent = self._allowance = 0
        self._proven = self._limited = False
        self._began = self._previous = self._asked = 0
        self._answer: Datagram | None = None
        # How long the server takes to answer, seen from here. After Finished it has least to compute.
        reply = next((each for each in quic.datagrams[end:] if each.sender == SERVER), None)
        self._turn = reply.time - finished.time if reply else 1 << 62
        for datagram in quic.datagrams[:end]:
            if datagram.sender == CLIENT:
                self._from_client(datagram)
            else:
                self._from_server(datagram)

    def _from_client(self, datagram: Datagram) -> None:
        frames = set(numbers(datagram.inside.frames))
        self._received += datagram.packet.length
        self._proven |= HANDSHAKE in datagram.kinds or any(numbers(datagram.inside.tokens))
        if not self.count and (datagram.abandoned or CRYPTO in frames):
            self._asked = datagram.time
        if self.count and (HANDSHAKE in datagram.kinds or ACKS & frames):
            self._answer = self._answer or datagram
        elif not self._answer:
            self._allowance = self._received

    def _from_server(self, datagram: Datagram) -> None:
        self._sent += datagram.packet.length
        if not _carries_handshake(datagram):
            if not self.count and not self._proven:
                self.unvalidated = self._received, self._sent
            return
        if not self.count:
            self._turn = min(self._turn, datagram.time - self._asked)
        if not self.count or (self._answer and self._waited(datagram, self._answer)):
            self.count += 1
            self._began, self._answer = datagram.time, None
            self._allowance, self._limited = self._received, not self._proven
        if self._limited and self.count == 1:
            self.unvalidated = self._allowance, self._sent
        self._previous = datagram.time

    def _waited(self, datagram: Datagram, answer: Datagram) -> bool:
        delay = datagram.time - answer.time
        if self._limited and self._sent > AMPLIFICATION * self._allowance:
            if ACKS & set(numbers(datagram.inside.frames)):
                return True
            # Some servers overstep the limit. On a long path, that shows as a datagram too early to be a reply.
            too_early = self._turn >= 2 * SHORTEST_TRIP and delay < self._turn / 8
            if self._sent > LENIENCE * AMPLIFICATION * self._allowance and not too_early:
                return True
        trip = self._turn + answer.time - self._began
        return trip >= SHORTEST_TRIP and delay >= 0.75 * self._turn and datagram.time - self._previous >= trip / 4


def _carries_handshake(datagram: Datagram) -> bool:
    if datagram.abandoned or (is_hello_retry(datagram) and HANDSHAKE not in datagram.kinds):
        return False
    if INITIAL in datagram.kinds and CRYPTO in numbers(datagram.inside.frames):
        return True
    return max(_handshake_lengths(datagram), default=0) > LARGEST_ACK


def _stream_frames(datagram: Datagram) -> list[tuple[int, int, int, bool]]:
    """Stream, start, end and whether it is the last, for each STREAM frame. Its type says which fields it has."""
    inside = datagram.inside
    offsets, lengths = iter(numbers(inside.stream_offsets)), iter(numbers(inside.stream_lengths))
    rest = next(reversed(numbers(inside.stream_data)), 0)
    kinds = [kind for kind in numbers(inside.frames) if kind in STREAMS]
    frames = []
    for kind, stream in zip(kinds, numbers(inside.streams), strict=False):
        start = next(offsets, 0) if kind & STREAM_OFFSET else 0
        length = next(lengths, 0) if kind & STREAM_LENGTH else rest
        frames.append((stream, start, start + length, bool(kind & STREAM_FIN)))
    return frames


def _request(quic: Quic) -> Row:
    """The times of the first exchange on a two-way stream of the client's. They need keys."""
    requests = ((each, frame[0]) for each in _sent(quic, CLIENT) for frame in _stream_frames(each) if frame[0] % 4 == 0)
    request, wanted = next(requests, (None, None))
    if request is None:
        return {}
    found: Row = {}
    waiting: list[tuple[int, int]] = []
    reached, size = 0, None
    for datagram in _sent(quic, SERVER):
        for stream, start, end, last in _stream_frames(datagram):
            if stream != wanted:
                continue
            size = end if last else size
            waiting = sorted([*waiting, (start, end)])
            while waiting and waiting[0][0] <= reached:
                reached = max(reached, waiting.pop(0)[1])
            if reached and "total_ms" not in found:
                found = {"response_ms": ms(request.time, datagram.time), "total_ms": ms(quic.first.time, datagram.time)}
            for status in (int(word) for word in datagram.inside.status.split(",") if word.isdecimal()):
                if status >= 200:
                    found.setdefault("http_status", status)
            if reached == size:
                return found | {"last_byte_ms": ms(quic.first.time, datagram.time)}
    return found
