"""One contract, kept by every kind of host."""

import dataclasses
import os
import platform
import shutil
import subprocess
import types

import psutil
import pytest

import pqlab
from pqlab.common import paths
from pqlab.errors import HostError, InputError
from pqlab.hosts import endpoint, fingerprint, owner, spares, toolbox

HOSTILE = "a b\"c'd\n$(touch x) `id` <i>=1"


@pytest.fixture(scope="module")
def pair(host):
    with host.pair(ports=2) as ends:
        yield ends


def test_the_ends_are_apart_and_reach_each_other(pair):
    client, server = pair
    listen = f"import socket; s = socket.create_server(('', {server.ports[1]}))"
    listen += "; print('up', flush=True); print(s.accept()[1][0])"
    listener = server.start(["python3", "-c", listen])
    listener.wait_for("up")
    client.run(["python3", "-c", f"import socket; socket.create_connection(('{server.address}', {server.ports[1]}))"])
    assert listener.wait(10) == 0
    assert listener.read().split() == ["up", client.address]
    assert listener.read() == ""
    assert client.address != server.address
    server.put("only-here", "x")
    assert client.run(["test", "-e", "only-here"], check=False).returncode == 1


def test_each_end_is_pinned_to_its_own_core(pair):
    pinned = [end.run(["python3", "-c", "import os; print(*os.sched_getaffinity(0))"]).stdout.split() for end in pair]
    assert pinned == [[str(end.cpus[0])] for end in pair]
    assert (pinned[0] != pinned[1]) == pair[0].facts["own_core"]


def test_the_toolbox_is_debians_openssl_and_cannot_be_changed(pair):
    client, _ = pair
    assert client.run(["openssl", "version"]).stdout.startswith("OpenSSL 3.5.")
    assert client.facts["versions"]["liboqs"] == "0.13.0"
    assert "Read-only" in client.run(["touch", "/usr/x"], check=False).stderr
    assert client.facts["tcp"]["no_metrics_save"] == "1"
    bounding = client.run(["grep", "CapBnd", "/proc/self/status"]).stdout.split()[1]
    assert int(bounding, 16) == 1 << 12 | 1 << 13  # NET_ADMIN and NET_RAW


def test_text_and_files_arrive_unchanged(pair, tmp_path):
    client, _ = pair
    assert client.run(["printf", "%s", HOSTILE]).stdout == HOSTILE
    assert client.run(["cat"], input=HOSTILE).stdout == HOSTILE
    (tmp_path / "in").write_bytes(content := os.urandom(9_000_000))
    client.put(f"deep/{HOSTILE}", tmp_path / "in")
    client.download(f"deep/{HOSTILE}", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == content


def test_a_file_sent_ahead_is_there_for_the_next_command_or_fails_it(pair):
    client, _ = pair
    for number in range(500):  # more than the stream would hold answers to
        client.put_ahead("ahead", str(number))
    assert client.run(["cat", "ahead"]).stdout == "499"
    client.put_ahead("/usr/ahead", "")
    with pytest.raises(HostError, match="Read-only"):
        client.run(["true"])
    assert client.run(["echo", "well"]).stdout == "well\n"


def test_only_answers_that_owe_nothing_to_an_endpoints_files_are_kept(pair):
    client, _ = pair
    clock = ["date", "+%N"]
    assert client.ask(clock).stdout == client.ask(clock).stdout != client.run(clock).stdout
    for text in ("old", "new"):
        client.put("program", text)
        assert client.ask(["cat", f"{client.folder}/program"]).stdout == text


def test_faults_of_commands_are_named(pair):
    client, _ = pair
    with pytest.raises(HostError, match=r"sh failed in the client endpoint: broken"):
        client.run(["sh", "-c", "echo broken >&2; exit 3"])
    with pytest.raises(HostError, match="did not finish within"):
        client.run(["sleep", "30"], timeout=0.1)
    with pytest.raises(HostError, match=r"ended before it was ready.*no luck"):
        client.start(["sh", "-c", "echo no luck >&2"]).wait_for("ready")
    with pytest.raises(HostError, match="No such file"):
        client.run(["no-such-program"])


def test_cpu_time_counts_children_and_not_sleep(pair):
    burn = "import time\nwhile time.process_time() < 0.2: pass\nprint('burnt', flush=True)\ntime.sleep(30)"
    process = pair[0].start(["sh", "-c", 'python3 -c "$0"; true', burn])
    process.wait_for("burnt", 30)
    assert 0.2 <= process.cpu_seconds() < 0.3
    assert process.wait(0) is None
    assert process.stop() == -15


def test_a_core_that_the_host_lacks_is_refused(local):
    with pytest.raises(HostError, match="cannot pin to cores"), type(local)(cores=[4000]).single():
        pass


def test_docker_endpoints_are_labelled_unprivileged_and_unpublished(docker_host):
    spares.release()
    api, mine = docker_host.client.api, {"label": f"pqlab.owner={pqlab.hosts.owner.mark()}"}
    before = {each["Id"] for each in api.containers(all=True, filters=mine) + api.networks(filters=mine)}
    with pytest.raises(ZeroDivisionError), docker_host.pair():
        made = [api.inspect_container(each) for each in api.containers(filters=mine) if each["Id"] not in before]
        raise ZeroDivisionError
    assert len(made) == 2
    assert not any(each["HostConfig"][key] for each in made for key in ("Privileged", "PortBindings", "Binds"))
    assert {each["HostConfig"]["NetworkMode"] for each in made} == {"none"}
    assert {each["Id"] for each in api.containers(all=True, filters=mine) + api.networks(filters=mine)} == before


def test_the_choice_of_host(monkeypatch, tmp_path, local):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    monkeypatch.setenv("PQLAB_HOST", " Docker ")
    with pytest.raises(HostError, match=r"No Docker engine answers.*PQLAB_HOST=local"):
        pqlab.hosts.get()
    monkeypatch.delenv("PQLAB_HOST")
    if local.kind == "local":
        assert pqlab.hosts.get().kind == "local"
    with pytest.raises(InputError, match="Did you mean 'docker'"):
        pqlab.hosts.get("dokcer")


def test_only_64_bit_hosts_are_taken():
    with pytest.raises(HostError, match=r"64-bit.*armv7l"):
        toolbox.debian_arch("armv7l")


def test_mirrors_are_honoured_and_their_passwords_dropped(monkeypatch, tmp_path):
    (tmp_path / "config.toml").write_text(
        '[source.crates-io]\nreplace-with="m"\n[source.m]\nregistry="sparse+https://c.test/"'
    )
    monkeypatch.setenv("CARGO_HOME", str(tmp_path))
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:secret@p.test/simple")
    found = toolbox.mirrors()
    assert (found["CARGO_MIRROR"], found["PIP_INDEX_URL"]) == ("sparse+https://c.test/", "https://p.test/simple")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pi:\n  dokcer: ssh://pi", r"hosts.yaml: pi.dokcer: .*Did you mean 'docker'"),
        ("pi:\n  docker: ssh://me:secret@pi", "holds a password"),
        ("pi:\n  docker: ssh://-oProxyCommand=id", "should look like"),
        ("pi:\n  docker: tcp://pi:2375", "certificates"),
        ("pi:\n  cores: [1, 1]", "names a core twice"),
        ("Local:\n  cores: [1]", "is built in"),
        ("pie:\n  local: true", "Did you mean 'pie'"),
    ],
)
def test_mistakes_in_the_hosts_file(text, message, tmp_path, monkeypatch):
    (tmp_path / "hosts.yaml").write_text(text)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        pqlab.hosts.get("pi")


def test_a_hosts_file_as_windows_saves_it(local, tmp_path, monkeypatch):
    (tmp_path / "h.yaml").write_bytes(
        f"\ufeffMy Box:\r\n\r\n  Local : {local.kind == 'local'}\r\n  CORES: 1, 0 \r\n".encode()
    )
    monkeypatch.setenv("PQLAB_HOSTS", str(tmp_path / "h.yaml"))
    with pqlab.hosts.get("my box").pair() as (client, server):
        assert (client.cpus, server.cpus) == ([1], [0])


def test_builds_use_this_machines_archive(monkeypatch, tmp_path):
    monkeypatch.delenv("DEBIAN_MIRROR", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "apt-get").write_text("#!/bin/sh\necho http://me:secret@mirror.test/debian/")
    (tmp_path / "apt-get").chmod(0o755)
    assert toolbox.mirrors()["DEBIAN_MIRROR"] == "http://mirror.test/debian/"


@pytest.fixture
def edited(tmp_path, monkeypatch):
    """The fingerprint of a copy of the toolbox, after a replacement in one file."""
    shutil.copytree(paths.ENVIRONMENTS, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("stages"))
    monkeypatch.setattr(paths, "ENVIRONMENTS", tmp_path)

    def edited(name, old, new):
        text = (tmp_path / name).read_text()
        assert old in text
        (tmp_path / name).write_text(text.replace(old, new, 1))
        return fingerprint.of_toolbox.__wrapped__()

    return edited


def test_only_timed_code_makes_runs_unlike(edited):
    last = edited("Makefile", "", "")
    for harmless in [
        ("probe/connection.c", "\n", "\n/* it's a\n comment */ // and \"another\n\n"),
        ("tools/vpn.py", '"""', '"""Reworded. '),
        ("tools/vpn.py", "import json\n", "import json  # why\n\n"),
        ("Makefile", "\n", "\n# a comment\n"),
        ("install.sh", "liboqs() {\n", "liboqs() {\n    # a comment\n"),
        ("tools/machine.py", "import os\n", "import os, sys\n"),
    ]:
        assert edited(*harmless) == last, harmless
    for telling in [
        ("probe/connection.c", "\n", '\nchar *url = "http://a";\n'),
        ("probe/connection.c", "http://a", "http://b"),
        ("tools/vpn.py", "import json", "MARK = '#a'\nimport json"),
        ("tools/vpn.py", "'#a'", "'#b'"),
        ("Makefile", "-O2", "-O3"),
        ("install.sh", "DIST_BUILD=ON", "DIST_BUILD=OFF"),
    ]:
        before, last = last, edited(*telling)
        assert last != before, telling


def test_ctrl_c_does_not_wait_for_a_paused_container(docker_host, monkeypatch):
    monkeypatch.setattr(endpoint, "PATIENCE_S", 10**6)  # so that waiting it out cannot pass
    monkeypatch.setattr(endpoint, "HURRIED_S", 0.2)
    spares.release()
    api, mine = docker_host.client.api, {"label": f"pqlab.owner={owner.mark()}"}
    before = {each["Id"] for each in api.containers(all=True, filters=mine)}
    with pytest.raises(KeyboardInterrupt), docker_host.single() as box:
        sleeper = box.start(["sleep", "100"])
        (container,) = {each["Id"] for each in api.containers(filters=mine)} - before
        api.pause(container)
        try:
            raise KeyboardInterrupt
        finally:
            sleeper.stop()
    assert {each["Id"] for each in api.containers(all=True, filters=mine)} == before


def test_a_target_behind_an_engines_proxy_is_warned_of(docker_host, monkeypatch):
    monkeypatch.setattr(docker_host, "traits", dataclasses.replace(docker_host.traits, in_vm=True))
    with docker_host.single(network=True) as box:
        assert any("host.docker.internal" in caution for caution in box.cautions)


def test_on_a_mac_a_live_owner_survives_a_new_name_and_a_set_clock(monkeypatch, tmp_path):
    monkeypatch.setenv("PQLAB_CACHE", str(tmp_path))
    monkeypatch.setattr(owner, "sys", types.SimpleNamespace(platform="darwin"))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        mark, booted = owner.mark(process.pid), psutil.boot_time()
        monkeypatch.setattr(platform, "node", lambda: "on-another-network")
        monkeypatch.setattr(psutil, "boot_time", lambda: booted - 30)
        assert not owner.is_dead(mark)
    assert owner.is_dead(mark)


@pytest.mark.on_request
def test_a_reader_who_cannot_reach_debian_gets_the_recordings(local, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PQLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DEBIAN_MIRROR", "http://127.0.0.1:9/debian")
    samples = pqlab.Book("mine").measure("first", pqlab.tls, "x25519", "Ed25519", host="local")
    assert samples["status"].eq("ok").all() and not list(tmp_path.glob("cache/toolbox/*.tar"))
