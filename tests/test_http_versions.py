"""HTTP/1.1, 2 and 3 against nginx, in one call."""

import numpy as np
import pytest

import pqlab
from pqlab import Link, schema
from pqlab.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::pqlab.errors.LabWarning")
RTT_MS, BODY_BYTES = 30, 100_000


@pytest.fixture(scope="module")
def versions(local, tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    options = {"n": 1, "link": Link(rtt_ms=RTT_MS), "body_bytes": BODY_BYTES, "host": local, "keep": folder}
    samples = pqlab.https("X25519MLKEM768", "ML-DSA-65", http=[1, 2, 3], **options)
    assert samples.status.eq("ok").all(), samples.error.unique()
    return samples, folder


def test_every_version_is_timed_alike(versions):
    samples, _ = versions
    rows = samples.query("not warmup").set_index("http")
    assert sorted(rows.index) == [1, 2, 3] and set(rows.timed_by) == {"client"}
    assert np.allclose(rows[list(schema.LAYERS["https"].parts)].sum(axis="columns"), rows.total_ms)
    assert rows.tcp_ms[3] == 0 and (rows.tcp_ms[[1, 2]] > RTT_MS).all()
    assert rows.handshake_ms[3] > 2 * RTT_MS  # nginx keeps to the amplification limit too
    assert (rows.response_ms > RTT_MS).all()  # so the server's settings were not taken for the first byte
    assert (rows.last_byte_ms > rows.total_ms).all()
    assert rows.response_bytes.between(BODY_BYTES, BODY_BYTES + 1000).all()
    assert (rows.server_wire_bytes > rows.response_bytes).all()


def test_the_capture_agrees_with_the_client(versions, local):
    samples, folder = versions
    (path,) = folder.glob("*.pcap")
    seen = pqlab.analyze(path, path.with_suffix(".keys"), host=local)
    assert seen.layer.value_counts().to_dict() == {"https": 6, "quic": 3} and set(seen.http_status) == {200}
    on_the_wire, at_the_client = (np.sort(each.total_ms) for each in (seen, samples))
    assert (on_the_wire < at_the_client + 0.1).all()


def test_long_bodies_over_http3_come_with_a_warning(versions):
    (manifest,) = pqlab.results.manifests(versions[0])
    assert any("64 KiB" in each for each in manifest["warnings"])


def test_several_requests_resumption_and_client_certificates(local):
    options = {"requests": 150, "resumed": True, "mutual": True, "body_bytes": 10, "n": 1, "host": local}
    rows = pqlab.https("p256_kyber512", "Ed25519", http="h2, HTTP/3", **options).query("not warmup")
    assert rows.status.eq("ok").all(), rows.error.unique()
    assert sorted(rows.http) == [2, 3] and rows.server_certificate_bytes.isna().all()
    assert (rows.response_bytes > 150 * 10).all()


def test_the_default_is_http1():
    assert [case.columns()["http"] for case in pqlab.https.plan("x25519", "Ed25519").cases] == [1]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"http": 4}, "1, 2, 3"), ({"http": 11}, "1, 2, 3"), ({"http": [1, 3], "link": Link(mtu_bytes=1000)}, "1228")],
)
def test_bad_versions_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        pqlab.https.plan("x25519", "Ed25519", **options)
