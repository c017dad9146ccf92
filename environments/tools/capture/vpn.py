"""OpenVPN's control channel, from the client's hard reset to the first data packet."""

import struct

from capture.flows import Packet, sent_after
from capture.tls import DATA, Record, Tls
from capture.traffic import CLIENT, SERVER, Row, ms

CONTROL, ACKNOWLEDGE, DATA_V1, RESET_CLIENT, RESET_SERVER, DATA_V2, RESET_CLIENT_V3, CONTROL_WKC = range(4, 12)
HMAC_SIZES = (16, 20, 28, 32, 48, 64)
CRYPT_RESETS = range(54, 80)  # the size of an encrypted hard reset: bare, or with options
SMALLEST_WRAPPED_KEY = 290


def hard_reset(data: bytes) -> tuple[str, int] | None:
    """If this is a client's first packet: how the channel is protected, and where a packet's ACK list begins."""
    if len(data) < 14 or data[0] not in (RESET_CLIENT << 3, RESET_CLIENT_V3 << 3):
        return None
    if data[0] == RESET_CLIENT << 3 and data[-5:] == bytes(5):  # no ACKs, message 0
        if len(data) == 14:
            return "plain", 9
        if len(data) - 22 in HMAC_SIZES and any(data[-13:-9]):  # the replay counter starts above 0
            return "tls-auth", len(data) - 5
    if data[0] == RESET_CLIENT_V3 << 3:  # the client's wrapped key follows, and ends with its own size
        wrapped = int.from_bytes(data[-2:])
        return ("tls-crypt", 0) if wrapped >= SMALLEST_WRAPPED_KEY and len(data) - wrapped in CRYPT_RESETS else None
    # Some clients keep flags in the replay counter's upper half.
    if len(data) == CRYPT_RESETS[0] and data[11] == 0 and data[12] and (data[9:11] == bytes(2) or data[12] <= 16):
        return "tls-crypt", 0
    return None


def server_reset(data: bytes) -> bool:
    """A server's first packet, plain or with tls-auth, ends with one ACK of message 0, a session id and message 0."""
    return len(data) >= 26 and data[0] == RESET_SERVER << 3 and data[-17:-12] + data[-4:] == b"\1" + bytes(8)


def under_way(data: bytes) -> bool:
    """A data packet with a small peer id and counter, or a control packet that acknowledges a small message id."""
    if len(data) < 14:
        return False
    if data[0] == DATA_V2 << 3:
        return data[1:3] == bytes(2) and data[4] == 0
    return data[0] in (CONTROL << 3, ACKNOWLEDGE << 3) and 0 < data[9] <= 8 and data[10:13] == bytes(3)


class Vpn:
    """One session. Takes OpenVPN's packets in the order in which they were seen."""

    def __init__(self, reset: bytes, time: int, tls: Tls) -> None:
        self.protection, self._acks_at = hard_reset(reset) or ("plain", 9)
        self.session = reset[1:9]
        self.tls = tls
        self.started = time
        self.established: int | None = None
        self.retransmissions = [0, 0]
        self._controls = [0, 0]
        self._messages: list[tuple[int, int, int]] = []  # sender, id, the highest of the peer's ids acknowledged
        self._seen: list[set[int]] = [set(), set()]
        self._acked: list[set[int]] = [set(), set()]
        self._newest: list[tuple[int, Packet] | None] = [None, None]
        self._waiting: list[dict[int, tuple[int, bytes, bool]]] = [{}, {}]
        self._next = [1, 1]
        self._window = 4
        self._server_ids: dict[int, int] = {}  # by time

    def add(self, sender: int, packet: Packet, data: bytes, whole: bool = True) -> bool:
        """Returns whether the packet is part of this session's establishment."""
        if not data or data[0] & 7:  # the key id of a renegotiation: an older session on the same ports
            return False
        opcode = data[0] >> 3
        if opcode in (DATA_V1, DATA_V2):
            if self._controls[CLIENT] >= 2 and self._controls[SERVER] >= 2:
                self.established = packet.time
            return False
        if not CONTROL <= opcode <= CONTROL_WKC or (sender == CLIENT and data[1:9] != self.session):
            return False
        if not self._acks_at or len(data) <= self._acks_at:
            self._controls[sender] += opcode in (CONTROL, CONTROL_WKC)
            return True
        count, at = data[self._acks_at], self._acks_at + 1
        end = at + 4 * count + (8 if count else 0)
        if len(data) < end + (0 if opcode == ACKNOWLEDGE else 4):
            self._controls[sender] += opcode == CONTROL
            return True
        if count and sender == SERVER and data[end - 8 : end] != self.session:
            return False
        acks = struct.unpack_from(f">{count}I", data, at)
        if count > 1 and not self._acked[sender].isdisjoint(acks):
            self._window = 6  # OpenVPN 2.6 both repeats its ACKs and has the larger window
        self._acked[sender].update(acks)
        if opcode != ACKNOWLEDGE:
            self._controls[sender] += opcode == CONTROL
            self._message(sender, packet, int.from_bytes(data[end : end + 4]), data[end + 4 :], whole)
        return True

    def _message(self, sender: int, packet: Packet, number: int, data: bytes, whole: bool) -> None:
        if number in self._seen[sender]:
            self.retransmissions[sender] += 1
            return
        self._seen[sender].add(number)
        newest = self._newest[sender]
        if newest and number < newest[0]:  # its first copy was lost before the point of capture
            self.retransmissions[sender] += sent_after(packet, newest[1])
        else:
            self._newest[sender] = number, packet
        self._messages.append((sender, number, max(self._acked[sender], default=-1)))
        if sender == SERVER:
            self._server_ids[packet.time] = number
        elif data and self.tls.hello_at is None:  # whichever fragment of the ClientHello arrives first
            self.tls.hello_at = packet.time
        waiting = self._waiting[sender]
        waiting[number] = packet.time, data, whole
        while self._next[sender] in waiting:
            time, data, whole = waiting.pop(self._next[sender])
            self.tls.add(sender, time, data)
            self.tls.garbled[sender] |= not whole
            self._next[sender] += 1

    def _round_trips(self, push: Record | None) -> Row:
        """Counts the waits that the protocol imposes, which a fast link hides.

        A message leaves one trip after the newest message that it acknowledges, and two trips after the message
        whose acknowledgement makes room for it in the sender's window. PUSH_REPLY waits until all before it has
        been acknowledged.
        """
        trips: list[dict[int, int]] = [{}, {}]
        acknowledged = {(sender, number): newest for sender, number, newest in self._messages}
        queues = [sorted(seen, reverse=True) for seen in self._seen]
        while any(queues):
            # Each side's messages in their own order, and none before the one that it acknowledges.
            sides = [side for side in (CLIENT, SERVER) if queues[side]]
            ready = (s for s in sides if not queues[1 - s] or acknowledged[s, queues[s][-1]] < queues[1 - s][-1])
            sender = next(ready, sides[0])
            number, own, peer = queues[sender].pop(), trips[sender], trips[1 - sender]
            pushes = push is not None and sender == SERVER and number == self._server_ids.get(push.begun)
            own[number] = max(
                sender,
                own.get(number - 1, 0),
                own.get(number - (1 if pushes else self._window), -2) + 2,
                peer.get(acknowledged[sender, number], -1) + 1,
            )
        return {
            "round_trips": max(trips[SERVER].values(), default=0) // 2 + 1,
            "client_round_trips": len(set(trips[CLIENT].values())),
            "server_round_trips": len(set(trips[SERVER].values())),
        }

    @property
    def answered(self) -> bool:
        """Whether the client went beyond its hard reset, which it does only once the server has answered."""
        return self._controls[CLIENT] > 0

    def _push_reply(self, finished: Record) -> list[Record]:
        """After the handshake a server sends tickets, its key material, and last of all PUSH_REPLY."""
        records = [r for r in self.tls.sealed(SERVER) if r.kind == DATA and r.begun >= finished.done]
        if self.tls.decrypted and not self.tls.partly_decrypted:
            records = [record for record in records if not (record.inside and record.inside.messages)]
        elif len(records) > 1 and records[0].length == records[1].length:
            records = records[2:]
        return records[1:]

    def columns(self) -> tuple[Row, str]:
        """The columns, and the step that the session never reached ("" if there is none)."""
        tls, finished = self.tls, self.tls.finished()
        row: Row = {
            "control_channel": self.protection,
            "session": self.session.hex(),
            "establish_ms": ms(self.started, self.established),
            "handshake_ms": ms(tls.hello_at, tls.change_cipher_spec()),
        }
        push = self._push_reply(finished) if finished else []
        row["finished_ms"] = ms(tls.hello_at, finished.done) if finished else None
        row["push_reply_ms"] = ms(self.started, push[-1].done) if push else None
        if self.established is not None:
            return row | (self._round_trips(push[0] if push else None) if self._messages else {}), ""
        if finished or not self._acks_at:
            return row, "the first data packet"
        if tls.version:
            return row, "the client's Finished"
        return row, "the ServerHello" if tls.hello_at else "the ClientHello"
