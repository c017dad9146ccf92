"""Builds that a hosts file names, beside the stock stacks."""

import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

import pqlab
from pqlab import results
from pqlab.errors import InputError
from pqlab.hosts import stages
from pqlab.peers import builds, stacks

pytestmark = pytest.mark.filterwarnings("ignore::pqlab.errors.LabWarning")
WRAPPER = '#!/bin/sh\nexec pqlab-probe "$@"\n'


@pytest.fixture
def bench(local, tmp_path, monkeypatch):
    """Writes a hosts file with these builds, and gives the host's name."""

    def declare(**paths):
        entry = {"local": local.kind == "local", "builds": {name: str(path) for name, path in paths.items()}}
        (tmp_path / "hosts.yaml").write_text(json.dumps({"bench": entry}))
        monkeypatch.setenv("PQLAB_HOSTS", str(tmp_path / "hosts.yaml"))
        return "bench"

    return declare


def handshakes(host, *names):
    samples = pqlab.tls("X25519MLKEM768", "Ed25519", stack=names, n=4, rounds=2, host=host)
    return samples, results.manifests(samples)[0]["notes"].get("stacks", {})


def test_an_installed_openssl_takes_turns_with_the_stock_one(local, bench, tmp_path):
    with local.single() as box:
        version = json.loads(box.run(["pqlab-probe", "about"]).stdout)["version"]
        script = """mkdir -p own/include own/lib; triple=$(gcc -print-multiarch)
            cp -r /usr/include/openssl /usr/include/$triple/openssl own/include
            cp -L /usr/lib/$triple/libssl.so /usr/lib/$triple/libcrypto.so own/lib; tar -cf own.tar own"""
        box.run(["sh", "-ec", script])
        with tarfile.open(fileobj=io.BytesIO(box.get("own.tar"))) as tar:
            tar.extractall(tmp_path, filter="data")
    library, patched = tmp_path / "own/lib/libcrypto.so", "9" + version[1:]
    library.write_bytes(library.read_bytes().replace(f"{version}\0".encode(), f"{patched}\0".encode()))
    host = bench(mine="own")

    samples, notes = handshakes(host, "openssl", "Mine")
    assert samples.status.eq("ok").all()
    assert samples.groupby("round").server_stack.agg(set).tolist() == [{"openssl", "mine"}] * 2
    assert {name: found["server"]["version"] for name, found in notes.items()} == {"openssl": version, "mine": patched}
    assert pqlab.compare(samples, "handshake_ms", baseline={"stack": "mine"}).ratio.notna().tolist() == [True]
    assert str(tmp_path) not in json.dumps(results.manifests(samples), default=str)

    calls = pqlab.primitives("ML-KEM-512", implementation=["openssl", "mine"], n=1, host=host)
    assert calls.status.eq("ok").all()
    assert calls.groupby("implementation").stack_build.first().map(bool).to_dict() == {"mine": True, "openssl": False}


@pytest.mark.on_request
def test_an_installed_aws_lc(local, bench, tmp_path):
    stages.build(local, "aws-lc/library")
    with tarfile.open(stages.archive("aws-lc/library", local.arch)) as tar:
        tar.extractall(tmp_path / "own", filter="data")
    samples, notes = handshakes(bench(mine="own"), "mine")
    assert samples.status.eq("ok").all()
    assert (notes["mine"]["client"]["name"], notes["mine"]["client"]["form"]) == ("aws-lc", "prefix")


def test_a_program_is_another_build_once_it_is_edited(bench, tmp_path):
    host, tags = bench(mine="my peer"), set()
    for text in (WRAPPER, WRAPPER + "# edited\n"):
        (tmp_path / "my peer").write_text(text)
        samples, _ = handshakes(host, "mine")
        assert samples.status.eq("ok").all()
        tags |= set(samples.stack_build)
    assert len(tags) == 2
    assert pqlab.primitives("x25519", implementation="mine", host=host).error.str.contains("peer program").all()


@pytest.mark.on_request
def test_a_build_that_does_not_compile_is_rows_with_the_reason(bench, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/VERSION.dat").touch()
    (tmp_path / "own/Configure").write_text('die "a fault in my patch";')
    samples, _ = handshakes(bench(mine="own"), "openssl", "mine")
    assert samples.groupby("client_stack").status.agg(set).to_dict() == {"mine": {"unsupported"}, "openssl": {"ok"}}
    assert "a fault in my patch" in samples.error.max()


@pytest.mark.parametrize(
    ("name", "path", "message"),
    [
        ("mine", "absent", "does not exist"),
        ("mine", "static/lib", "no source tree"),
        ("mine", "static", "needs libssl.so"),
        ("Open_SSL", "static", "built in"),
        ("a,b", "static", "must be a letter"),
    ],
)
def test_a_wrong_entry_is_refused_by_the_plan(bench, tmp_path, name, path, message):
    for file in ("static/include/openssl/ssl.h", "static/lib/libssl.a", "static/lib/libcrypto.a"):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    with pytest.raises(InputError, match=message):
        pqlab.tls.plan("x25519", "Ed25519", stack=[name], host=bench(**{name: path}))
    assert stacks.own_names("local") == []


def test_only_sources_make_a_tree_another_build(tmp_path):
    def digest_after(name):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
        return builds.read("mine", tmp_path).tree.digest

    (tmp_path / "VERSION.dat").touch()
    first = digest_after("Configure")
    ignored = (".git/HEAD", "ssl/a.o", "libssl.so.3", "build/CMakeCache.txt", "build/a.c")
    assert {digest_after(name) for name in ignored} == {first}
    assert digest_after("ssl/a.c") != first


# The crate leaves out OpenSSL's maker of version scripts, which only shared libraries need. This does its job.
EXPORTS = r"""
my (%names, $list);
"@ARGV" =~ /--ordinals (\S+)/ and open $list, $1 or die;
/^(\w+)\s+\S+\s+(\w+)\s+EXIST/ and $names{$2 =~ tr/_/./r} .= "$1; " while <$list>;
print "OPENSSL_$_ { global: $names{$_}};\n" for sort keys %names;
print "HIDDEN { local: *; };\n";
"""


@pytest.mark.on_request
@pytest.mark.skipif(not shutil.which("cargo"), reason="cargo fetches the sources")
@pytest.mark.parametrize(
    ("crate", "top", "file", "function"),
    [
        ("openssl-src@300.5.4", "openssl", "crypto/ml_kem/ml_kem.c", "int ossl_ml_kem_encap_rand("),
        ("aws-lc-sys@0.48.0", "aws-lc", "crypto/fipsmodule/evp/p_kem.c", "static int pkey_kem_encapsulate("),
    ],
    ids=["openssl", "aws-lc"],
)
def test_a_patch_to_the_sources_shows(bench, tmp_path, crate, top, file, function):
    subprocess.run(["cargo", "info", "--quiet", "--registry", "crates-io", crate], check=True, cwd=tmp_path)
    cache = Path(os.environ.get("CARGO_HOME", "~/.cargo")).expanduser() / "registry/cache"
    with tarfile.open(next(cache.glob(f"*/{crate.replace('@', '-')}*.crate"))) as tar:
        tar.extractall(tmp_path, filter="data")
    tree = next(tmp_path.glob(f"*/{top}"))
    if top == "openssl":
        (tree / "util/mkdef.pl").write_text(EXPORTS)
    before, found, after = (tree / file).read_text().partition(function)
    (tree / file).write_text(before + "int usleep(unsigned);\n" + found + after.replace("{", "{ usleep(300000);", 1))

    samples, notes = handshakes(bench(mine=tree), top, "mine")
    assert samples.status.eq("ok").all(), samples.error.max()
    quickest = samples.groupby("server_stack").server_handshake_ms.min()
    assert quickest["mine"] > 300 > quickest[top]
    assert notes["mine"]["server"]["form"] == "source"
