"""QUIC in captures: against what aioquic's ends really did (captures/record_quic.py), and published readings."""

import random
from pathlib import Path

import pandas as pd
import pcaps
import pytest
from capturing import Reader, connection, same

import pqlab
from pqlab import capture
from pqlab.capture import overview
from pqlab.charts import packets as drawing
from pqlab.charts import style

STEM = Path(__file__).parent / "captures" / "quic"
FILE, KEYS = STEM.with_suffix(".pcapng.gz"), STEM.with_suffix(".keys")
TRUTH = pd.read_csv(STEM.with_suffix(".csv"), index_col="name")
NEEDS_KEYS = ["signature", "decrypted", "response_ms", "total_ms", "last_byte_ms", "error"]


@pytest.fixture(scope="module")
def read(local, tmp_path_factory):
    with local.single() as box:
        yield Reader(box, tmp_path_factory.mktemp("read"))


@pytest.fixture(scope="module")
def opened(read):
    return read(FILE.read_bytes(), KEYS.read_bytes()).set_axis(TRUTH.index)


@pytest.fixture(scope="module")
def packets():
    return pcaps.read(FILE)


def named(rows, column):
    return set(rows.index[rows[column]])


def test_rows_say_what_the_ends_did(opened):
    same(opened[list(TRUTH)], TRUTH, within=1e-6)
    ok = opened[opened["status"] == "ok"]
    assert list(ok.index) == list(TRUTH.dropna().index) and ok["decrypted"].all()
    facts = ok[["layer", "group", "client_share_bytes", "server_share_bytes"]].drop_duplicates()
    assert facts.values.tolist() == [["quic", "X25519MLKEM768", 1216, 1120]]
    assert set(ok["signature"].drop("early data")) == {"ECDSA-P256"}
    assert named(opened, "retry") == {name for name in TRUTH.index if name.startswith("retry")}
    assert named(opened, "resumed") == named(opened, "early_data") == {"early data"}
    assert named(opened, "version_negotiation") == {"negotiation", "unknown version"}
    assert named(opened, "migrated") == {"new port", "new port and id"}
    assert set(ok.index[ok["quic_version"] == "2"]) == {"version 2", "compatible negotiation"}


def test_the_response_comes_a_round_trip_after_finished_unless_it_was_asked_for_early(opened):
    extra = opened["total_ms"] - opened["handshake_ms"]
    assert extra[["plain", "early data"]].tolist() == pytest.approx([20, 0], abs=0.5)
    assert opened.last_byte_ms["plain"] == pytest.approx(opened.total_ms["plain"] + 0.1)


def test_the_amplification_limit_shows_in_the_bytes(opened):
    ratio = opened["server_unvalidated_bytes"] / opened["client_unvalidated_bytes"]
    assert ratio[["limited", "limited, at the server", "limited, fast link"]].tolist() == pytest.approx(
        [3] * 3, abs=0.05
    )
    assert ratio["plain"] < 1.5 and ratio["retry, large chain"] < 0.1


def test_failures_have_their_reasons(opened):
    said = opened["status"] + ": " + opened["error"]
    assert said["no protocol in common"].startswith("failed: the server closed the connection: TLS alert: no appl")
    assert said["no version in common"] == "failed: the server does not speak the client's version of QUIC, 2"
    assert said["distrust"].startswith("failed: the client closed the connection: TLS alert: bad certificate")
    assert said["unanswered"].startswith("timeout") and said["unanswered"].endswith("the ServerHello")
    text = overview.text(opened)
    assert f"  1 {said['no version in common']}\n" in text and "quic, X25519MLKEM768, resumed: 1 ok" in text
    assert text.endswith("23 of 23 completed connections (100%).")


def test_without_keys_only_a_path_with_a_fresh_id_is_lost(read, opened):
    rows = read(FILE.read_bytes(), warns="No row for 1 flow: 1 may be QUIC that .* moved").set_axis(TRUTH.index)
    same(rows.drop("new port and id"), opened.drop("new port and id"), ignore=NEEDS_KEYS)
    assert rows.handshake_ms["new port and id"] == opened.handshake_ms["new port and id"]
    assert rows[["signature", "total_ms"]].isna().all(axis=None)


def test_connections_that_a_capture_holds_in_part(read, packets, opened):
    late, answers, questions, stalled, whole = (
        connection(packets, opened.loc[name]) for name in ("plain", "at the server", "long hello", "limited", "mutual")
    )
    answers = [each for each in answers if pcaps.ports(each[1])[0] == 4433]
    questions = [each for each in questions if pcaps.ports(each[1])[1] == 4433]
    twin = [(time + 50_000, pcaps.translated(ip)) for time, ip in whole]
    data = pcaps.pcapng([(1, late[4:] + answers + questions + stalled[:6] + whole), (1, twin)])
    rows = read(data, warns="2 flows: 1 began before the capture did; 1 had only one direction")
    assert list(rows["status"]) == ["unsupported", "timeout", "ok"]
    assert rows.error[0] == "only one direction was recorded" and rows.handshake_ms[2] == TRUTH.handshake_ms["mutual"]
    cut = read(pcaps.pcap(whole, snap=200), warns="snap length").iloc[0]
    assert cut.status == "unsupported" and "snap length" in cut.error


def test_damaged_quic_and_ssh_never_crash_the_reducer(read, packets):
    chance, damaged = random.Random(7), []
    for time, ip in packets + pcaps.read(FILE.with_name("ssh.pcapng.gz")):
        data = bytearray(ip)
        if chance.random() < 0.2:
            data[chance.randrange(20, min(len(data), 90))] = chance.randrange(256)
        damaged.append((time, bytes(data[: chance.choice([None] * 30 + [30, 60])])))
    rows = read(pcaps.pcap(damaged), KEYS.read_bytes(), warns=".")
    assert set(rows["status"]) == {"ok", "timeout", "failed", "unsupported"} and set(rows["layer"]) == {"quic", "ssh"}
    assert not (rows.filter(regex="_ms$") < 0).any(axis=None)


def test_a_long_key_log_and_a_partial_one(read, packets, opened):
    others = "".join(f"CLIENT_RANDOM {number:064x} {number:096x}\n" for number in range(20_001))
    lines = [line for line in KEYS.read_text().splitlines(keepends=True) if "SERVER_TRAFFIC" not in line]
    data = pcaps.pcap(connection(packets, opened.loc["retry"]))
    row = read(data, (others + "".join(lines)).encode(), warns="only some of the secrets of 1 connection").iloc[0]
    assert (row.signature, row.decrypted, row.handshake_ms) == ("ECDSA-P256", False, TRUTH.handshake_ms["retry"])


def test_inspect_takes_one_of_two_connections_on_the_same_ports(local, opened):
    packets = capture.inspect(FILE, KEYS, connection=-1, host=local)
    sent = packets.groupby("sender")["payload_bytes"].sum()
    assert sent.tolist() == TRUTH.loc["one port, second", ["client_bytes", "server_bytes"]].tolist()
    finished = packets[(packets["sender"] == "client") & packets["contents"].str.contains("Finished")]
    assert finished["time_ms"].item() == opened.handshake_ms["one port, second"]
    assert "Initial: ClientHello" in str(style.spec(drawing.ladder(packets)))


def test_published_captures_give_tsharks_reading(shared, read):
    folder = shared / "captures" / "quic"
    expected = pd.read_csv(folder / "expected.csv")
    names = expected.pop("capture")
    expected["group_code"] = expected["group_code"].map(lambda code: int(code, 16))
    data, keys = (b"".join((folder / f"{name}.{end}").read_bytes() for name in names) for end in ("pcapng", "keys"))
    for rows in (read(data, keys), read(data)):
        same(
            rows.set_index("group_code").loc[expected["group_code"]].reset_index()[list(expected)],
            expected,
            within=0.001,
        )
        assert set(rows["group"]) == {pqlab.algorithms.resolve(name.partition("_")[2]).name for name in names}
