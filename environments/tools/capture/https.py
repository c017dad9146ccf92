"""The phases of a TLS connection and of the first HTTP request on it."""

from capture.tls import DATA, TLS13, Record, Tls
from capture.traffic import CLIENT, SERVER, Row, ms
from capture.tshark import numbers

H2_DATA, H2_HEADERS, H2_END_STREAM = 0, 1, 1


def phases(tls: Tls, syn: int | None, syn_ack: int | None) -> tuple[Row, str]:
    """The columns, and the step that the connection never reached ("" if there is none)."""
    row: Row = {"tcp_ms": ms(syn, syn_ack), "tcp_to_tls_ms": ms(syn_ack, tls.hello_at)}
    if "server_hello_bytes" not in tls.row:
        return row, "the ServerHello"
    finished = tls.finished()
    if finished is None:
        return row, "the client's Finished"
    row["handshake_ms"] = ms(tls.hello_at, finished.done)

    requests = [r for r in tls.sent(CLIENT) if r.inside and (r.inside.method or r.inside.h2_method)]
    if not requests:
        return row, "the server's acceptance" if tls.refused() else ""
    request = requests[0]
    row["tls_to_app_ms"] = ms(finished.done, request.done)
    replies = [record for record in tls.sent(SERVER) if _carries_data(tls, record)]
    if replies and not any(record.inside and record.inside.opened for record in replies):
        return row, ""  # the key log lacks the server's traffic secret
    head = next((at for at, record in enumerate(replies) if _status(record)), None)
    if head is None:
        return row, "the HTTP response"
    response = replies[head]
    row |= {
        "http_status": _status(response),
        "response_ms": ms(request.done, response.done),
        "total_ms": ms(syn, response.done),
    }
    body, whole = (_http2 if request.inside.h2_method else _http1)(tls, request, replies[head:])
    if body and whole:
        row["last_byte_ms"] = ms(syn, body[-1].done)
        row["response_bytes"] = sum(5 + record.length for record in body)
    return row, "" if whole else "the end of the HTTP response"


def _carries_data(tls: Tls, record: Record) -> bool:
    if record.inside and record.inside.opened:
        return str(DATA) in record.inside.opened
    return record.kind == DATA and not tls.alert_sized(record)


def _status(record: Record) -> int | None:
    """The final status in a record; "100 Continue" and its kind are passed over."""
    words = f"{record.inside.status},{record.inside.h2_status}".split(",") if record.inside else []
    return next((int(word) for word in words if word.isdecimal() and (int(word) >= 200 or word == "101")), None)


def _http1(tls: Tls, request: Record, replies: list[Record]) -> tuple[list[Record], bool]:
    """The records of the first response, and whether they are all there."""
    head = replies[0]
    if request.inside.method.startswith("HEAD") or _status(head) in (101, 204, 304):
        return [head], True
    if head.inside.content_length:
        left = numbers(head.inside.content_length)[0] - sum(numbers(head.inside.body_length)[:1])
        count, overhead = 1, _overhead(tls)
        while left > 0 and count < len(replies):
            left -= replies[count].length - overhead
            count += 1
        return replies[:count], left <= 0
    # No stated length: the response lasts until the client speaks again.
    again = next((r.begun for r in tls.sent(CLIENT) if r.begun > head.done and _carries_data(tls, r)), None)
    return [r for r in replies if again is None or r.begun <= again], again is not None or not tls.rest[SERVER]


def _overhead(tls: Tls) -> int:
    """What encryption adds to a record, at least. Before TLS 1.3, the 16 bytes of Finished show it."""
    if tls.version >= TLS13:
        return 9 if tls.suite == 0x1305 else 17
    return min(tls.sealed(CLIENT)[0].length - 16, 24)


def _http2(tls: Tls, request: Record, replies: list[Record]) -> tuple[list[Record], bool]:
    stream = next((number for kind, _, number in _frames(request) if kind == H2_HEADERS), None)
    for at, record in enumerate(replies):
        if not record.inside:
            return [], True  # it ends beyond the part that was decrypted
        for kind, flags, number in _frames(record):
            if number == stream and kind in (H2_DATA, H2_HEADERS) and flags & H2_END_STREAM:
                return replies[: at + 1], True
    return [], False


def _frames(record: Record) -> list[tuple[int, int, int]]:
    inside = record.inside
    return list(zip(numbers(inside.h2_types), numbers(inside.h2_flags), numbers(inside.h2_streams), strict=False))
