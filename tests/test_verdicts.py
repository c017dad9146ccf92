"""Each way in which a handshake that completed is still refused, by changing one fact of a real one's records."""

from dataclasses import replace

import pytest

from pqlab.measure import cases, processes
from pqlab.measure.setup import Setup
from pqlab.peers import probe, verdicts


@pytest.fixture(scope="module")
def real(local):
    """A case, its schemes, and both sides' records of one mutual handshake."""
    with local.pair() as (client, server):
        setup = Setup(cases.matrix("X25519MLKEM768", "RSA-2048", mutual=True), client, server)
        (case,) = setup.cases
        config = case, setup.credentials(case), setup.schemes(case), server.ports[0]
        asking = probe.plan([probe.client_config(*config)], [0], address=server.address)
        with probe.serving(server, probe.plan([probe.server_config(*config)])) as process:
            made = [record for batch in probe.drive(client, asking, 60, [process]) for record in batch]
        return case, config[2], made[0], processes.records(process.read())[0]


def test_the_real_one_is_ok(real):
    case, schemes, client, server = real
    assert verdicts.judge_server(case, verdicts.judge(case, client, schemes, warmup=False), client, server) == (
        "ok",
        "",
    )


@pytest.mark.parametrize(
    ("asked", "seen", "reason"),
    [
        ({}, {"group": "x25519"}, "negotiated the group x25519"),
        ({}, {"hello_retries": 1}, "had a HelloRetryRequest"),
        ({"client_groups": cases.matrix("x448", "Ed25519")[0].offered_groups}, {}, "had no HelloRetryRequest"),
        ({}, {"cipher": cases.CIPHERS[1]}, f"negotiated the cipher suite {cases.CIPHERS[1]}"),
        ({}, {"provider": "pqlab"}, "ran on the provider pqlab"),
        ({}, {"verified": 0}, "did not verify the server"),
        ({}, {"resumed": 1}, "was resumed unasked"),
        ({"resumed": True}, {"offered_session": 1}, "was not resumed"),
        ({"resumed": True}, {}, "was not resumed: the server gave no ticket"),
        ({}, {"client_certificate_verify_bytes": 0, "sent_certificate": 0}, "went without the client's certificate"),
        ({"stapled": True}, {}, "went without a stapled OCSP response"),
        ({}, {"scheme": "ed25519"}, "was signed with ed25519"),
        ({}, {"peer_bits": 3072}, "was signed with an RSA key of 3072 bits"),
    ],
)
def test_another_handshake_than_was_asked_for_is_refused(real, asked, seen, reason):
    case, schemes, client, _ = real
    verdict = verdicts.judge(replace(case, **asked), client | seen, schemes, warmup=False)
    assert verdict == ("failed", f"The handshake {reason}.")


def test_only_the_warm_up_that_fetches_the_ticket_may_be_full(real):
    case, schemes, client, _ = real
    case = replace(case, resumed=True)
    assert verdicts.judge(case, client, schemes, warmup=True).status == "ok"
    assert verdicts.judge(case, client | {"offered_session": 1}, schemes, warmup=True).status == "failed"


@pytest.mark.parametrize(
    ("said", "status", "reason"),
    [
        ({"error": "certificate verify failed"}, "failed", "The server refused: certificate verify failed"),
        ({"error": "excessive message size", "unsupported": 1}, "unsupported", "Too large for TLS"),
        ({"verified": 0}, "failed", "did not verify the client"),
        ({"provider": "pqlab"}, "failed", "ran on the provider pqlab"),
        ({"resumed": 1}, "failed", "disagree"),
        (None, "timeout", "did not reach the server"),
    ],
)
def test_the_server_must_agree(real, said, status, reason):
    case, _, client, server = real
    verdict = verdicts.judge_server(case, verdicts.OK, client, said and server | said)
    assert verdict.status == status and reason in verdict.error


def test_a_response_must_be_a_whole_200():
    whole = {"http_status": 200, "body_bytes": 7, "content_length": 7}
    assert verdicts.judge_response(verdicts.OK, whole) == verdicts.OK
    for record, reason in (
        (whole | {"http_status": 400}, "400"),
        (whole | {"body_bytes": 6}, "6 of 7"),
        ({}, "no HTTP"),
    ):
        assert reason in verdicts.judge_response(verdicts.OK, record).error
