"""`pqlab scan` against servers that these tests start on loopback."""

import contextlib
import json
import math
import shutil
import socket
import subprocess
import threading
import time
from dataclasses import asdict

import pandas as pd
import pytest
import typer

import pqlab
from pqlab import algorithms
from pqlab.errors import HostError, InputError
from pqlab.measure import pki
from pqlab.peers import probe, stacks
from pqlab.peers.target import Target
from pqlab.scanner import checks, command, connections, sizes, survey
from pqlab.scanner.connections import Connections, Limits

HYBRID, NAME = "X25519MLKEM768", pki.SERVER_NAME
CLIENTS, CUTS = ["browser", "classical share first"], ["split across segments", "split across records"]
SITES = {
    "right": ("p256", f"ssl_ecdh_curve {HYBRID}/X25519:prime256v1"),
    "one tuple": ("p256", f"ssl_ecdh_curve {HYBRID}:X25519:secp384r1"),
    "classical first": ("p256", f"ssl_ecdh_curve X25519/{HYBRID}"),
    "p256 only": ("p256", "ssl_ecdh_curve prime256v1"),
    "hybrid only": ("p256", f"ssl_ecdh_curve {HYBRID}"),
    "tls 1.2": ("p256", "ssl_protocols TLSv1.2"),
    "ml-dsa": ("mldsa", f"ssl_ecdh_curve {HYBRID}/X25519"),
}
NGINX = """daemon off; master_process off; user root root; pid {0}.pid; error_log stderr notice; events {{}}
http {{ access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; scgi_temp_path t;
uwsgi_temp_path t; {1} }}"""


def free_port():
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        return taken.getsockname()[1]


class Servers:
    def __init__(self, box):
        self.box, self.ports = box, {}
        self.files = {
            key: pki.issue(box, box, pki.chain(chain), key, mutual=False, profile="web")
            for key, chain in (("p256", "ECDSA-P256"), ("mldsa", "ML-DSA-44"))
        }

    def nginx(self, sites):
        blocks = []
        for site, (key, line) in sites.items():
            files, self.ports[site] = self.files[key], free_port()
            keys = f"ssl_certificate {files.chain}; ssl_certificate_key {files.key}"
            blocks.append(f"server {{ listen 127.0.0.1:{self.ports[site]} ssl; {keys}; {line}; }}")
        stem = f"nginx-{len(self.ports)}"
        self.box.put(f"{stem}.conf", NGINX.format(stem, "\n".join(blocks)))
        self.box.start(["nginx", "-p", self.box.folder, "-c", f"{stem}.conf"]).wait_for("getrlimit", timeout=120)

    def scan(self, site, *, trusted=True, require=None, timeout_s=20):
        ca = self.box.get(self.files["p256"].ca) if trusted else None
        target = Target("127.0.0.1", self.ports.get(site, site))
        scan = checks.Scan(Connections(self.box, target, NAME, ca, Limits(timeout_s, 0, 600)))
        found = scan.findings(6, require and algorithms.resolve(require, "group"))
        return pd.DataFrame(map(asdict, found)).set_index("check")


@pytest.fixture(scope="module")
def servers(local):
    with local.single(network=True) as box:
        found = Servers(box)
        found.nginx(SITES)
        yield found


@contextlib.contextmanager
def listening(serve):
    """A port on which `serve` gets each connection, and the times at which they came."""
    times = []

    def handle(connection):
        with connection, contextlib.suppress(OSError):
            serve(connection)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                times.append(time.monotonic())
                threading.Thread(target=handle, args=[connection], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1], times
        listener.shutdown(socket.SHUT_RDWR)


def proxy(port, segment_bytes=1 << 16):
    """It looks for a whole ClientHello in the first segment, and gives up if there is none."""

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def serve(client):
        first = client.recv(segment_bytes)
        if len(first) < 5 + int.from_bytes(first[3:5]):
            return
        with socket.create_connection(("127.0.0.1", port)) as server:
            server.sendall(first)
            threading.Thread(target=pump, args=[client, server], daemon=True).start()
            pump(server, client)

    return listening(serve)


def test_a_right_server_passes_and_its_address_is_nowhere(servers, local, tmp_path, capsys):
    (tmp_path / "ca.pem").write_bytes(servers.box.get(servers.files["p256"].ca))
    with proxy(servers.ports["right"]) as (port, times):
        started = time.monotonic()
        given = {"server_name": NAME, "ca": tmp_path / "ca.pem", "host": local.name, "timeout_s": 20}
        command.scan(f"127.0.0.1:{port}", require=HYBRID, json=True, n=6, max_rate_per_s=25, **given)
    printed = capsys.readouterr().out
    found = pd.DataFrame(json.loads(printed)).set_index("check")
    assert set(found.drop(CUTS[0]).verdict) == {"ok", "note"}
    assert found.group["groups"] == f"{HYBRID}, x25519, secp256r1"
    assert found.result[CLIENTS].tolist() == [f"gets {HYBRID}", f"gets {HYBRID} after a retry"]
    cost = found.loc["cost of the hybrid"]
    assert cost.low <= cost.value <= cost.high and "6 handshakes each" in cost.result
    assert len(times) == 4 + 2 + 2 + 2 * 7 <= 25 * (times[-1] - started)
    assert "127.0.0.1" not in printed and NAME not in printed
    assert len(command.text(found.reset_index()).splitlines()) < 24


@pytest.mark.parametrize(
    ("site", "browser", "cautious"),
    [
        ("one tuple", f"gets {HYBRID}", "gets x25519: a needless downgrade"),
        ("classical first", "gets x25519: a needless downgrade", "gets x25519: a needless downgrade"),
        ("p256 only", "gets secp256r1 after a retry: a needless round trip", "gets secp256r1 after a retry"),
    ],
)
def test_a_wrong_list_is_named_and_its_cure_works(servers, site, browser, cautious):
    found = servers.scan(site, require=HYBRID)
    assert found.result["browser"].startswith(browser) and found.result[CLIENTS[1]].startswith(cautious)
    assert (found.verdict["required"] == "ok") == (site == "one tuple")
    servers.nginx({f"{site}, cured": ("p256", found.cure[CLIENTS[1]].split("`")[1].rstrip(";"))})
    cured = servers.scan(f"{site}, cured")
    assert set(cured.verdict) == {"ok", "note"}
    assert set(cured.group["groups"].split(", ")) == {HYBRID, *found.group["groups"].split(", ")}


def test_a_server_with_only_the_hybrid_and_an_untrusted_certificate_is_scanned(servers):
    found = servers.scan("hybrid only", trusted=False, require="MLKEM1024")
    assert found.group[["groups", *CLIENTS]].tolist() == [HYBRID] * 3
    assert found.verdict[["certificate", "required"]].tolist() == ["warning", "failed"]
    assert "issuer" in found.result["certificate"] and math.isnan(found.value["cost of the hybrid"])


def test_tls_1_2_fails_the_requirement(servers, local, capsys):
    with pytest.raises(typer.Exit) as ended:
        command.scan(f"127.0.0.1:{servers.ports['tls 1.2']}", HYBRID, host=local.name, timeout_s=20)
    printed = capsys.readouterr().out
    assert ended.value.exit_code == 1
    assert "TLS 1.2 at most" in printed and "ssl_protocols" in printed and "in 2 certificates" in printed


def test_the_modelled_chain_is_as_large_as_a_real_one(servers):
    classical, real = servers.scan("right"), servers.scan("ml-dsa")
    assert classical.value["chain with ML-DSA-44"] == pytest.approx(real.value["chain"], rel=0.01)
    assert classical.result["chain"].endswith("fits TCP's first window and fits QUIC's limit")
    assert real.result["chain"].endswith("exceeds TCP's first window and exceeds QUIC's limit")
    flights = [
        int(text.split("flight of ")[1].split()[0].replace(",", ""))
        for text in (classical.result["chain with ML-DSA-44"], real.result["chain"])
    ]
    assert flights[0] == pytest.approx(flights[1], rel=0.01)
    assert sizes.fits_quic(6900) and not sizes.fits_quic(7000)


def test_a_proxy_that_reads_only_the_first_segment_is_found(servers):
    with proxy(servers.ports["right"], segment_bytes=1200) as (port, _):
        found = servers.scan(port)
    assert found.verdict[CLIENTS].tolist() == ["failed", "ok"] and "wait for all of it" in found.cure["browser"]
    assert found.group["groups"] == f"{HYBRID}, x25519, secp256r1"


@pytest.mark.parametrize(("waits", "verdicts"), [(True, ["ok", "warning"]), (False, ["failed", "warning"])])
def test_haproxy_routes_a_split_hello_only_if_it_waits(servers, tmp_path, monkeypatch, waits, verdicts):
    monkeypatch.setattr(connections, "PAUSE_S", 0.2 if waits else 1.5)  # on a busy machine, HAProxy may wake late
    if not (haproxy := shutil.which("haproxy", path="/usr/sbin:/usr/local/sbin:/usr/bin")):
        pytest.skip("haproxy is not installed")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Without the wait, a hello is routed on its first bytes.
        ready = "req.ssl_hello_type 1" if waits else "req.len gt 0"
        (tmp_path / "haproxy.cfg").write_text(f"""
global
  maxconn 50
  nbthread 1
defaults
  mode tcp
  timeout connect 20s
  timeout client 20s
  timeout server 20s
frontend in
  bind fd@{listener.fileno()}
  tcp-request inspect-delay 5s
  tcp-request content accept if {{ {ready} }}
  use_backend named if {{ req.ssl_sni -i {NAME} }}
  default_backend other
backend named
  server one 127.0.0.1:{servers.ports["right"]}
backend other
  server two 127.0.0.1:{servers.ports["ml-dsa"]}
""")
        with subprocess.Popen(
            [haproxy, "-db", "-f", tmp_path / "haproxy.cfg"], pass_fds=[listener.fileno()]
        ) as process:
            try:
                found = servers.scan(listener.getsockname()[1])
            finally:
                process.kill()
    assert found.verdict[CUTS].tolist() == verdicts and "routed elsewhere" in found.result[CUTS[1]]


@pytest.mark.parametrize(
    ("serve", "message"),
    [
        (lambda connection: connection.sendall(b"SSH-2.0-x\r\n") or connection.recv(9999), "not TLS"),
        (lambda connection: time.sleep(3), "never answers"),
        (lambda connection: connection.recv(9999), "ends the connection"),
    ],
)
def test_what_is_no_tls_server_gets_a_message(servers, serve, message):
    with listening(serve) as (port, times), pytest.raises(HostError, match=message):
        servers.scan(port, timeout_s=0.3 if message == "never answers" else 20)
    assert len(times) == 1


def test_a_closed_port_gets_a_message(servers):
    with socket.socket() as closed, pytest.raises(HostError, match=r"Nothing can be reached .*refused"):
        closed.bind(("127.0.0.1", 0))
        servers.scan(closed.getsockname()[1])


@pytest.mark.parametrize(
    ("target", "given", "message"),
    [
        ("127.0.0.0/30:{}", {}, "host:port"),
        ("127.0.0.1:{0}-{0}", {}, "host:port"),
        ("127.0.0.1:{0},127.0.0.1:{0}", {}, "host:port"),
        ("127.0.0.1:{}", {"n": 250}, "the cap is 500"),
        ("127.0.0.1:{}", {"require": "X25519MLKEM786"}, HYBRID),
    ],
)
def test_a_range_or_too_many_connections_is_refused_at_once(target, given, message):
    with listening(lambda _: None) as (port, times), pytest.raises(InputError, match=message):
        survey.scan(target.format(port), **given)
    assert not times


@pytest.mark.on_request
@pytest.mark.parametrize("stack", pqlab.schema.STACKS)
def test_each_stack_is_scanned(local, stack):
    stacks.prepare(local, [stack])
    with local.single() as box:  # a peer listens on every address, so it gets no network but its own loopback
        servers = Servers(box)
        files = servers.files["p256"]
        config = {"port": 4433, "groups": f"{HYBRID}/x25519/secp256r1", "chain": files.chain, "key": files.key}
        plan = probe.plan([config | {"cipher": "TLS_AES_128_GCM_SHA256"}], timeout_ms=20_000)
        with probe.serving(box, plan, stacks.command(local, box, stack)):
            found = servers.scan(4433)
    assert found.group["groups"] == f"{HYBRID}, x25519, secp256r1"
    assert set(found.verdict[["browser", "certificate", *CUTS]]) == {"ok"}
    assert found.low["cost of the hybrid"] <= found.high["cost of the hybrid"]
