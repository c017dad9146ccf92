"""Runs in the toolbox for test_probe_fuzz.py: fuzz_probe.py plans|server|responses SECONDS SEED. Prints a tally."""

import collections
import contextlib
import itertools
import json
import random
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

WORDS = [
    b"\t",
    b"\n",
    b"\r",
    b"=",
    b"\0",
    b"-1",
    b"9" * 30,
    b"\xff" * 4,
    b"%s%n",
    b"attempt\t",
    b"config",
    b"A" * 70_000,
]
PORTS = [4430, 4431, 4432]


def mangle(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, size = rng.randrange(len(data) + 1), rng.choice([1, 2, 16, 400])
        data[at : at + rng.choice([0, size, size, len(data)])] = rng.choice(
            [rng.randbytes(size), rng.randbytes(size), bytes(size), b"", rng.choice(WORDS), data[at // 2 : at]]
        )
    return bytes(data)


def plans(rng):
    good = [Path(f"good-{side}.plan").read_bytes() for side in ("client", "server")]
    for text in (good[0], b"attempt\tconfig=0\n"):
        yield check(text)
    while True:
        yield check(mangle(rng.choice(good), rng))


def check(text):
    """`check` only parses, so a mangled address is never connected to."""
    Path("mangled.plan").write_bytes(text)
    done = subprocess.run(["pqlab-probe", "check", "mangled.plan"], capture_output=True, timeout=60)
    if done.returncode == 2 and done.stderr.startswith(b"pqlab-probe: plan line"):
        return "refused"
    if done.returncode or done.stderr:
        sys.exit(f"{text[:2000]!r} gave {done.returncode}: {done.stderr.decode(errors='replace')}")
    return "read"


def real_hello(group):
    """A ClientHello as OpenSSL writes it, caught by a listener of our own."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        command = ["openssl", "s_client", "-tls1_3", "-groups", group, "-connect", address]
        with (
            subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
            listener.accept()[0] as peer,
        ):
            header = peer.recv(5, socket.MSG_WAITALL)
            return header + peer.recv(int.from_bytes(header[3:]), socket.MSG_WAITALL)


def server(rng):
    hellos = [real_hello(group) for group in ("x25519", "X25519MLKEM768", "p256_kyber512")]
    while True:
        index = rng.randrange(3)
        hello = hellos[index if rng.random() < 0.9 else rng.randrange(3)]
        # Mostly keep the outer lengths right, so that the damage reaches the probe's own reading of the hello.
        body = mangle(hello[9:], rng)[:16_000]
        framed = hello[:3] + (len(body) + 4).to_bytes(2) + b"\x01" + len(body).to_bytes(3) + body
        data = rng.choice([framed, framed, framed, mangle(hello, rng), hello + mangle(hello, rng)])
        with socket.create_connection(("127.0.0.1", PORTS[index]), timeout=30) as peer:
            with contextlib.suppress(OSError):  # the server may hang up at any point
                peer.sendall(data)
                peer.shutdown(socket.SHUT_WR)
                while peer.recv(65536):
                    pass
            yield "sent"


def responses(rng):
    """Answers the client's three requests in pieces, from a server of our own, and mangles every other connection."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("web.pem", "web.key")
    good = b"HTTP/1.1 200 OK\r\ncontent-length: 300\r\n\r\n" + bytes(300)
    with socket.create_server(("127.0.0.1", 4440)) as listener:
        for mangled in itertools.cycle([False, True]):
            with subprocess.Popen(["pqlab-probe", "client", "web.plan"], stdout=subprocess.PIPE) as client:
                with contextlib.suppress(OSError), context.wrap_socket(listener.accept()[0], server_side=True) as peer:
                    for data in [good, mangle(good, rng)] if mangled else [good] * 3:
                        peer.recv(4096)
                        cuts = [0, *sorted(rng.randrange(60) for _ in range(3)), None]
                        for start, end in itertools.pairwise(cuts):
                            peer.sendall(data[start:end])
                said = client.communicate(timeout=60)[0]
            if client.returncode:
                sys.exit(f"The client ended with {client.returncode}.")
            yield f"{'mangled' if mangled else 'good'}: {json.loads(said.splitlines()[0])['responses'] == 3}"


tally = collections.Counter()
end = time.monotonic() + float(sys.argv[2])
for outcome in {"plans": plans, "server": server, "responses": responses}[sys.argv[1]](random.Random(sys.argv[3])):
    tally[outcome] += 1
    if time.monotonic() > end and tally.total() > 5:
        break
print(json.dumps(tally))
