"""The scan's TLS client. It runs in the toolbox, on its libssl: a job comes on stdin, and a JSON line goes out for each
connection. It moves the bytes itself, so that it can cut a ClientHello, and it goes on past an untrusted certificate.
"""

import contextlib
import ctypes
import json
import socket
import sys
import time
from collections.abc import Iterator
from ctypes import c_char_p, c_int, c_long, c_size_t, c_uint64, c_void_p
from typing import Any

CUT_BYTES = 64  # inside the session id, so before the server's name wherever a client puts that
MOST_BYTES = 1 << 20  # from the server in one handshake

# From OpenSSL's headers.
_SET_SERVER_NAME, _SET_GROUPS, _SET_LEAST_VERSION, _NO_COMPRESSED_CERTIFICATES = 55, 92, 123, 1 << 34
_WANT_READ, _TLS_1_2, _TLS_1_3, _ALERT, _HANDSHAKE = 2, 0x303, 0x304, 21, 22
_Listener = ctypes.CFUNCTYPE(None, c_int, c_int, c_int, c_void_p, c_size_t, c_void_p, c_void_p)
_FUNCTIONS: dict[str, list[Any]] = {  # the result's type, then the arguments'
    "TLS_client_method": [c_void_p],
    "SSL_CTX_new": [c_void_p, c_void_p],
    "SSL_CTX_set_options": [c_uint64, c_void_p, c_uint64],
    "SSL_CTX_set_alpn_protos": [c_int, c_void_p, c_char_p, c_int],
    "SSL_CTX_set_default_verify_paths": [c_int, c_void_p],
    "SSL_CTX_load_verify_file": [c_int, c_void_p, c_char_p],
    "SSL_new": [c_void_p, c_void_p],
    "SSL_free": [None, c_void_p],
    "SSL_ctrl": [c_long, c_void_p, c_int, c_long, c_char_p],
    "SSL_set1_host": [c_int, c_void_p, c_char_p],
    "SSL_set_msg_callback": [None, c_void_p, _Listener],
    "SSL_set_bio": [None, c_void_p, c_void_p, c_void_p],
    "SSL_connect": [c_int, c_void_p],
    "SSL_shutdown": [c_int, c_void_p],
    "SSL_get_error": [c_int, c_void_p, c_int],
    "SSL_get_version": [c_char_p, c_void_p],
    "SSL_get0_group_name": [c_char_p, c_void_p],
    "SSL_get_verify_result": [c_long, c_void_p],
    "X509_verify_cert_error_string": [c_char_p, c_long],
    "BIO_s_mem": [c_void_p],
    "BIO_new": [c_void_p, c_void_p],
    "BIO_read": [c_int, c_void_p, c_char_p, c_int],
    "BIO_write": [c_int, c_void_p, c_char_p, c_int],
    "ERR_get_error": [c_long],
    "ERR_clear_error": [None],
    "ERR_reason_error_string": [c_char_p, c_long],
}


class _Failure(Exception):
    """Its arguments are a kind of failure, and the words for it."""


class _Client:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job, self.lib = job, ctypes.CDLL("libssl.so.3")
        for name, (result, *arguments) in _FUNCTIONS.items():
            getattr(self.lib, name).restype, getattr(self.lib, name).argtypes = result, arguments
        self.context = self.lib.SSL_CTX_new(self.lib.TLS_client_method())
        self.lib.SSL_CTX_set_options(self.context, _NO_COMPRESSED_CERTIFICATES)
        protocols = b"\x02h2\x08http/1.1"
        if job["alpn"]:
            self.lib.SSL_CTX_set_alpn_protos(self.context, protocols, len(protocols))
        if job["ca"]:
            self.lib.SSL_CTX_load_verify_file(self.context, job["ca"].encode())
        else:
            self.lib.SSL_CTX_set_default_verify_paths(self.context)
        self.buffer = ctypes.create_string_buffer(1 << 16)

    @contextlib.contextmanager
    def session(self, attempt: dict[str, Any]) -> Iterator[None]:
        lib, name = self.lib, self.job["name"].encode()
        lib.ERR_clear_error()
        self.ssl = lib.SSL_new(self.context)
        self.incoming, self.outgoing = lib.BIO_new(lib.BIO_s_mem()), lib.BIO_new(lib.BIO_s_mem())
        lib.SSL_set_bio(self.ssl, self.incoming, self.outgoing)
        lib.SSL_ctrl(self.ssl, _SET_LEAST_VERSION, _TLS_1_2 if attempt["older"] else _TLS_1_3, None)
        if not lib.SSL_ctrl(self.ssl, _SET_GROUPS, 0, attempt["groups"].encode()):
            sys.exit(f"libssl refuses the groups {attempt['groups']}")
        lib.SSL_set1_host(self.ssl, name)
        if self.job["sni"]:
            lib.SSL_ctrl(self.ssl, _SET_SERVER_NAME, 0, name)
        try:
            yield
        finally:
            lib.SSL_free(self.ssl)

    def connect(self) -> socket.socket:
        try:
            connection = socket.create_connection((self.job["address"], self.job["port"]), self.job["timeout_s"])
        except OSError as error:
            raise _Failure("connect", error.strerror or "no answer in time") from None
        self.job["address"] = connection.getpeername()[0]  # a name may stand for several machines: keep to one
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def written(self) -> bytes:
        data = b""
        while (size := self.lib.BIO_read(self.outgoing, self.buffer, len(self.buffer))) > 0:
            data += ctypes.string_at(self.buffer, size)
        return data

    def handshake(self, connection: socket.socket, cut: str) -> None:
        deadline, received = time.monotonic() + self.job["timeout_s"], 0
        while (result := self.lib.SSL_connect(self.ssl)) != 1:
            if self.lib.SSL_get_error(self.ssl, result) != _WANT_READ:
                reason = self.lib.ERR_reason_error_string(self.lib.ERR_get_error()) or b"a fault of TLS"
                raise _Failure("alert" if b"alert" in reason else "fault", reason.decode())
            _send(connection, self.written(), "" if received else cut, self.job["pause_s"])
            connection.settimeout(max(deadline - time.monotonic(), 1e-6))
            data = connection.recv(len(self.buffer))
            if not data:
                raise _Failure("closed", "the connection was closed")
            if not received and data[0] not in (_ALERT, _HANDSHAKE):
                raise _Failure("not TLS", "the answer is not TLS")
            received += len(data)
            if received > MOST_BYTES or time.monotonic() > deadline:
                raise _Failure("fault", "the handshake does not end")
            self.lib.BIO_write(self.incoming, data, len(data))
        connection.sendall(self.written())

    def goodbye(self, connection: socket.socket) -> None:
        self.lib.SSL_shutdown(self.ssl)
        with contextlib.suppress(OSError):
            connection.sendall(self.written())
            connection.shutdown(socket.SHUT_WR)
            connection.settimeout(0.05)
            for _ in range(8):  # unread tickets would turn the close into a reset
                if not connection.recv(len(self.buffer)):
                    break

    def attempt(self, attempt: dict[str, Any]) -> dict[str, Any]:
        sent: list[bytes] = []
        received: list[bytes] = []

        @_Listener
        def listen(writing: int, _version: int, kind: int, data: int, size: int, *_: int) -> None:
            if kind == _HANDSHAKE:
                (sent if writing else received).append(ctypes.string_at(data, size))

        try:
            with self.session(attempt), self.connect() as connection:
                if not attempt["timed"]:
                    self.lib.SSL_set_msg_callback(self.ssl, listen)
                started = time.perf_counter()
                self.handshake(connection, attempt["cut"])
                found = {
                    "handshake_ms": 1000 * (time.perf_counter() - started),
                    "version": self.lib.SSL_get_version(self.ssl).decode(),
                    "group": (self.lib.SSL_get0_group_name(self.ssl) or b"").decode(),
                    "hellos": [len(message) for message in sent if message[0] == 1],
                    "messages": [message.hex() for message in received],
                }
                if code := self.lib.SSL_get_verify_result(self.ssl):
                    found["distrust"] = self.lib.X509_verify_cert_error_string(code).decode()
                self.goodbye(connection)
                return found
        except _Failure as error:
            return dict(zip(("failure", "reason"), error.args, strict=True))
        except TimeoutError:
            return {"failure": "silence", "reason": "no answer in time"}
        except OSError:
            return {"failure": "closed", "reason": "the connection was reset"}


def _send(connection: socket.socket, record: bytes, cut: str, pause_s: float) -> None:
    if cut == "segments":
        connection.sendall(record[:CUT_BYTES])
        time.sleep(pause_s)
        connection.sendall(record[CUT_BYTES:])
    elif cut == "records":
        pieces = record[5:CUT_BYTES], record[CUT_BYTES:]
        connection.sendall(b"".join(record[:3] + len(piece).to_bytes(2) + piece for piece in pieces))
    else:
        connection.sendall(record)


def main() -> None:
    """Stops at the first failure, and when the time is spent."""
    started, job = time.monotonic(), json.load(sys.stdin)
    client, last = _Client(job), started
    for attempt in job["attempts"]:
        time.sleep(max(last + job["gap_s"] - time.monotonic(), 0))
        last = time.monotonic()
        found = client.attempt(attempt)
        print(json.dumps(found | {"address": job["address"]}), flush=True)
        if "failure" in found or time.monotonic() - started > job["budget_s"]:
            break


if __name__ == "__main__":
    main()
