"""SSH in captures: OpenSSH's server, visited by OpenSSH and Dropbear (captures/record_ssh.sh)."""

import re
from pathlib import Path

import pcaps
import pytest
from capturing import Reader, connection, same, tshark

from pqlab import capture
from pqlab.capture import overview

FILE = Path(__file__).parent / "captures" / "ssh.pcapng.gz"
# What each client was told to use, and the sizes of the two key shares by the method's specification.
ASKED = [
    ["mlkem768x25519-sha256", "ssh-ed25519", "chacha20-poly1305@openssh.com", 1184 + 32, 1088 + 32],
    ["sntrup761x25519-sha512", "rsa-sha2-512", "aes128-gcm@openssh.com", 1158 + 32, 1039 + 32],
    ["ecdh-sha2-nistp256", "ecdsa-sha2-nistp256", "aes256-ctr", 65, 65],
]


@pytest.fixture(scope="module")
def read(local, tmp_path_factory):
    with local.single() as box:
        yield Reader(box, tmp_path_factory.mktemp("read"))


@pytest.fixture(scope="module")
def rows(read):
    return read(FILE.read_bytes())


def test_what_was_negotiated(rows):
    assert (
        rows.loc[:2, ["group", "signature", "cipher", "client_share_bytes", "server_share_bytes"]].values.tolist()
        == ASKED
    )
    assert list(rows["group"][3:5]) == ["diffie-hellman-group-exchange-sha256", "curve25519-sha256"]
    assert list(rows["round_trips"][:5]) == [3, 3, 3, 4, 3] and rows.client_software[4].startswith("dropbear")
    assert list(rows["status"]) == ["ok"] * 5 + ["failed"]
    text = overview.text(rows)
    assert "1 failed: the client and the server have no key exchange method in common" in text
    assert text.endswith("2 of 5 completed connections (40%).")


def test_times_agree_with_tshark_reading_the_file_itself(read, rows):
    frames = tshark(read.box, FILE, "", "tcp.stream", "ssh.message_code", options=["-d", "tcp.port==50022,ssh"])
    for number, row in rows[:5].iterrows():
        own = frames[frames["tcp.stream"] == str(number)]
        offers, switches = (own["at"][own["ssh.message_code"].str.contains(code)] for code in ("20", "21"))
        theirs = [offers.min() - own["at"].min(), switches.max() - offers.min(), switches.max() - offers.max()]
        assert [row.connect_ms, row.handshake_ms, row.exchange_ms] == pytest.approx(theirs, abs=1e-4)


def test_connections_that_a_capture_holds_in_part(read, rows):
    packets = pcaps.read(FILE)
    no_syn, stalled, one_way, late, doubled = (connection(packets, rows.iloc[at]) for at in range(5))
    one_way = [each for each in one_way if pcaps.ports(each[1])[0] == rows.server_port[2]]
    last = max(at for at, (_, ip) in enumerate(stalled) if pcaps.payload(ip)[5:6] == b"\x1e")  # the client's share
    twin = [(time + 50_000, pcaps.translated(ip)) for time, ip in doubled]
    parts = no_syn[3:] + stalled[: last + 1] + one_way + late[12:] + doubled
    got = read(pcaps.pcapng([(1, parts), (1, twin)]), warns="1 began before")
    assert list(got["status"]) == ["ok", "timeout", "unsupported", "ok"]
    same(got.loc[[0, 3], ["handshake_ms"]].set_axis([0, 4]), rows.loc[[0, 4], ["handshake_ms"]])
    assert got.error[1].endswith("before the server's NEWKEYS") and got.error[2] == "only one direction was recorded"
    assert (got.group[1], got.connect_ms[1]) == (rows.group[1], rows.connect_ms[1])


def test_reduce_lists_the_encrypted_segments(read, rows):
    read.box.put("whole", FILE)
    first = capture.reduce(read.box, "whole", layer="ssh").iloc[0]
    packets = connection(pcaps.read(FILE), first)
    sent = [
        [int(pcaps.ports(ip)[0] == first.server_port), (time - packets[0][0]) / 1e6, len(pcaps.payload(ip))]
        for time, ip in packets
        if pcaps.payload(ip)
    ]
    assert len(first.encrypted) > 10 and first.encrypted[-10:] == sent[-10:]


def test_inspect_names_the_messages(local):
    said = "; ".join(capture.inspect(FILE, host=local)["contents"])
    assert re.search(
        "^SYN; SYN-ACK.*SSH-2.0.*KEXINIT.*KEXINIT.*; key share.*host key.*NEWKEYS.*NEWKEYS.*encrypted", said
    )
