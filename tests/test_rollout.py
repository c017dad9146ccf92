"""Lists of groups mean what they mean in OpenSSL, and a mix of clients ends where they say."""

import re

import numpy as np
import pytest
from handshakes import MAKE_PEM, PEM

import pqlab
from pqlab import algorithms, grouplist
from pqlab.analysis import clients
from pqlab.errors import InputError, LabWarning
from pqlab.measure import cases

pytestmark = pytest.mark.filterwarnings("ignore::pqlab.errors.LabWarning")
HYBRID = "X25519MLKEM768"


def random_list(rng):
    names = rng.permutation([HYBRID, "x25519", "secp256r1", "x448", "?nosuchgroup"])[: rng.integers(2, 5)]
    words = [name if "?" in name else rng.choice(["", "", "*", "?"]) + name for name in names]
    return "".join(word + rng.choice([":", "/"]) for word in words)[:-1]


def test_the_group_and_the_retry_are_those_of_openssl_given_the_same_text(local):
    rng = np.random.default_rng(1)
    lists = [(random_list(rng), random_list(rng)) for _ in range(12)]
    lists += [("DEFAULT", "DEFAULT"), (f"x25519:{HYBRID}", "DEFAULT"), (f"DEFAULT:-{HYBRID}", "x448/DEFAULT")]
    with local.single() as box:
        box.run(MAKE_PEM)
        for client, server in lists:
            serving = box.start(
                f"openssl s_server -www -tls1_3 -accept 127.0.0.1:0 -cert {PEM} -groups {server}".split()
            )
            serving.wait_for("ACCEPT")
            port = re.search(r"ACCEPT .*:(\d+)", serving.read())[1]
            command = f"openssl s_client -trace -tls1_3 -connect 127.0.0.1:{port} -groups {client}".split()
            trace = box.run(command, input="", check=False).stdout
            serving.stop()
            (case,) = cases.matrix(None, "Ed25519", client_groups=[client], server_groups=[server])
            if case.group not in case.offered_groups:
                assert "ServerHello" not in trace, (client, server)
                continue
            chosen = algorithms.group_by_code(int(re.findall(r"NamedGroup: .*\((\d+)\)", trace)[-1]))
            seen = chosen, trace.count("ClientHello,") - 1
            assert seen == (case.group, case.group not in case.shared_groups), (client, server)


def test_a_star_decides_the_share_and_a_slash_the_retry(local):
    lists = {"client_groups": f"{HYBRID}:*X25519", "server_groups": [f"{HYBRID}:X25519", f"{HYBRID}/X25519"]}
    with pytest.warns(LabWarning, match="equally good"):
        rows = pqlab.tls(signatures="Ed25519", n=1, host=local, **lists).query("not warmup")
    assert rows[["status", "group", "hello_retries", "client_groups"]].to_numpy().tolist() == [
        ["ok", "x25519", 0, f"{HYBRID}:*x25519"],
        ["ok", HYBRID, 1, f"{HYBRID}:*x25519"],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("?nosuch", "No group is left"),
        ("x25519:nosuch", "Unknown group"),
        ("*x25519:*x448:*p256:*p384:*p521", "over 4"),
    ],
)
def test_a_bad_list_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        grouplist.parse(text)


def test_a_mix_gives_the_post_quantum_share_and_the_retries(local):
    weights = {"Hybrid share": 60, "classical_share": 30, "classical only": 10}
    servers = [f"{HYBRID}/x25519", f"{HYBRID}:x25519", "x25519", HYBRID]
    table = pqlab.mix(servers, clients=weights, n=4, rounds=2, host=local).set_index("server_groups")
    shares = table.loc[servers, ["post_quantum_pct", "retry_pct", "failed_pct"]].to_numpy()
    assert shares == pytest.approx(np.array([[90, 30, 0], [60, 0, 0], [0, 0, 0], [90, 30, 10]]))
    assert (table.total_ms_low <= table.total_ms).all() and (table.total_ms <= table.total_ms_high).all()


@pytest.mark.parametrize("weights", [{"modern": 1}, {"classical only": -1}, {"classical only": 0}, ["hybrid share"]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError):
        clients.measure("x25519", clients=weights)
