"""Cuts one connection out of a capture and has pyshark say what each of its packets carries.

Usage: capture_inspect.py CAPTURE ROW_AS_JSON LIMIT [KEYLOG]
"""

import asyncio
import json
import sys
import tempfile
from itertools import islice
from pathlib import Path
from typing import Any

import pyshark
from capture import load_keys
from capture_file import Capture, pcap_header, pcap_packet
from capture_flows import TCP, Flows, Packet

RAW_IP = 101
ONE, ONE_KEYS = Path("connection.pcap"), Path("connection.keys")  # left in the working folder
MESSAGES = {
    1: "ClientHello",
    2: "ServerHello",
    4: "NewSessionTicket",
    5: "EndOfEarlyData",
    8: "EncryptedExtensions",
    11: "Certificate",
    12: "ServerKeyExchange",
    13: "CertificateRequest",
    14: "ServerHelloDone",
    15: "CertificateVerify",
    16: "ClientKeyExchange",
    20: "Finished",
    22: "CertificateStatus",
    24: "KeyUpdate",
    25: "CompressedCertificate",
}
OPCODES = {5: "ACK", 6: "data", 7: "hard reset", 8: "hard reset", 9: "data", 10: "hard reset"}
RETRY_RANDOM = "cf:21:ad:74:e5:9a"


def cut_out(flows: Flows, row: dict[str, Any], limit: int) -> tuple[list[Packet], int]:
    """The connection's packets, and which side of their flow is the client."""
    client, server = ((row[f"{side}_address"], row[f"{side}_port"]) for side in ("client", "server"))
    for flow in flows:
        if (flow.protocol == TCP) == (row["transport"] == "tcp") and set(flow.ends) == {client, server}:
            own = (packet for packet in flow.packets if row["first_ns"] <= packet.time <= row["last_ns"])
            return list(islice(own, limit)), flow.ends.index(client)
    raise LookupError("the connection is not in the capture")


def fields(packet: Any, layer: str, name: str) -> list[Any]:
    """Every occurrence of a field; a packet may hold a layer more than once."""
    found = [each.get_field(name) for each in packet.get_multiple_layers(layer)]
    return [field for container in found if container is not None for field in container.all_fields]


def values(packet: Any, layer: str, name: str) -> list[int]:
    return [int(field.show, 0) for field in fields(packet, layer, name)]


def describe(packet: Any, length: int) -> tuple[str, str]:
    """The kind of a packet, and its contents in words. A message is named in the packet that completes it."""
    messages = values(packet, "tls", "tls.handshake.type")
    words = [MESSAGES.get(number, f"message {number}") for number in messages]
    if any(field.show.startswith(RETRY_RANDOM) for field in fields(packet, "tls", "tls.handshake.random")):
        words[0] = "HelloRetryRequest"
    kind = "handshake" if words else "data"
    records = values(packet, "tls", "tls.record.content_type")
    if 20 in records:
        words.insert(len([word for word in words if "Hello" in word or "KeyExchange" in word]), "ChangeCipherSpec")
        kind = "handshake"
    web = [field.show for field in fields(packet, "http", "http.request.method")]
    web += [field.show for field in fields(packet, "http2", "http2.headers.method")]
    web += [f"HTTP {field.show}" for field in fields(packet, "http", "http.response.code")]
    web += [f"HTTP {field.show}" for field in fields(packet, "http2", "http2.headers.status")]
    words += web or ["application data"] * (23 in records)
    words += [f"Alert {code}" if code else "close_notify" for code in values(packet, "tls", "tls.alert_message.desc")]
    words += ["encrypted alert"] * (21 in records and not fields(packet, "tls", "tls.alert_message.desc"))
    sealed = len(fields(packet, "tls", "tls.record.length")) - len(records)
    if sealed > 0:
        words.append(f"{sealed} encrypted record{'s' * (sealed > 1)}")
    if words:
        return ("encrypted" if sealed > 0 and len(words) == 1 else kind), ", ".join(words)
    if opcodes := values(packet, "openvpn", "openvpn.opcode"):
        word = OPCODES.get(opcodes[-1], "part of a message")
        return {"ACK": "acknowledgement", "data": "data", "hard reset": "transport"}.get(word, "fragment"), word
    if length:
        return "fragment", "part of a message"
    flags = [name for name in ("syn", "fin", "reset", "ack") if _set(packet, f"tcp.flags.{name}")]
    word = "-".join(flags).upper().replace("RESET", "RST")
    return "acknowledgement" if word == "ACK" else "transport", word


def _set(packet: Any, flag: str) -> bool:
    return any(field.show in ("1", "True") for field in fields(packet, "tcp", flag))


def inspect(path: Path, row: dict[str, Any], limit: int, keylog: Path | None, scratch: Path) -> list[dict[str, Any]]:
    capture = Capture(path, scratch)
    flows = Flows(capture, scratch)
    packets, client = cut_out(flows, row, limit)
    with ONE.open("wb") as file:
        file.write(pcap_header(RAW_IP))
        for packet in packets:
            data = flows.read(packet.position, packet.headers + packet.captured)
            file.write(pcap_packet(packet.time, data, packet.headers + packet.length))
    keys = load_keys(capture, keylog)[0]
    ONE_KEYS.write_bytes(keys.get(bytes.fromhex(row["random"] or ""), b""))
    preferences = {
        "tls.keylog_file": str(ONE_KEYS.resolve()),
        "tcp.reassemble_out_of_order": "TRUE",
        "http.desegment_body": "FALSE",
    }
    if row["control_channel"] == "tls-crypt":
        preferences["openvpn.tls_crypt"] = "TRUE"
    decode_as = {f"{row['transport']}.port=={row['server_port']}": "openvpn" if row["layer"] == "vpn" else "tls"}
    options = [word for name, value in preferences.items() for word in ("-o", f"{name}:{value}")]
    asyncio.set_event_loop(asyncio.new_event_loop())
    with pyshark.FileCapture(ONE, decode_as=decode_as, custom_parameters=options) as shark:
        seen = list(shark)
    rows: list[dict[str, Any]] = []
    sent = set()
    for packet, dissected in zip(packets, seen, strict=True):
        kind, label = describe(dissected, packet.length)
        ids = values(dissected, "openvpn", "openvpn.mpid") if row["control_channel"] != "tls-crypt" else []
        if row["transport"] == "tcp":
            mark = (packet.side, packet.seq, packet.length) if packet.length or label.startswith("SYN") else None
        else:
            mark = (packet.side, ids[0], 0) if ids else None
        repeated = mark is not None and mark in sent
        sent.add(mark)
        rows.append(
            {
                "packet": len(rows) + 1,
                "time_ms": (packet.time - packets[0].time) / 1e6,
                "sender": "client" if packet.side == client else "server",
                "payload_bytes": packet.length,
                "wire_bytes": packet.headers + packet.length,
                "kind": "retransmission" if repeated else kind,
                "contents": "retransmission" if repeated and packet.length else label,
            }
        )
    return rows


def main(capture: str, row: str, limit: str, keylog: str = "") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        packets = inspect(Path(capture), json.loads(row), int(limit), Path(keylog) if keylog else None, Path(scratch))
    print(json.dumps({"packets": packets}))


if __name__ == "__main__":
    main(*sys.argv[1:])
