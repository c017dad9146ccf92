"""The provider under AddressSanitizer and UndefinedBehaviorSanitizer, fed bad key shares."""

import os
from pathlib import Path

import pytest

from pqlab import algorithms
from pqlab.common import paths
from pqlab.hosts import providers

SANITIZE = "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all"


@pytest.fixture(scope="module")
def shares(local):
    """Runs native/shares.c against a sanitized build of the provider; gives its lines, one for each key type."""
    with local.single() as box:
        groups = [name for name, serving in providers.offered(box).groups.items() if "pqlab" in serving]
        key_types = [algorithms.resolve(name).liboqs if name.startswith("MLKEM") else name for name in groups]
        for source in [paths.ENVIRONMENTS / "Makefile", *(paths.ENVIRONMENTS / "provider").iterdir()]:
            box.put(source.relative_to(paths.ENVIRONMENTS).as_posix(), source)
        box.put("shares.c", Path(__file__).parent / "native/shares.c")
        out = f"{box.folder}/out"
        box.run(["make", f"PREFIX={out}", f"SANITIZE={SANITIZE}", f"{out}/lib/pqlab.so", f"{out}/etc/openssl.cnf"])
        box.run(f"cc -D_GNU_SOURCE -g -Wall -Wextra -Werror {SANITIZE} -o shares shares.c -lcrypto".split())

        def run(*arguments, timeout=300):
            env = {"OPENSSL_CONF": f"{out}/etc/openssl.cnf"}
            done = box.run(["./shares", *arguments, *key_types], env=env, timeout=timeout, check=False)
            assert (done.returncode, done.stderr) == (0, "")
            lines = [line.split() for line in done.stdout.splitlines()]
            assert [line[0] for line in lines] == key_types
            return lines

        yield run


def test_short_long_and_corrupt_shares_never_give_a_shared_secret(shares):
    assert len(shares("check")) == 53


def test_mutated_shares(shares):
    seconds = float(os.environ.get("PQLAB_FUZZ_SECONDS", 2))
    lines = shares("fuzz", str(seconds), os.environ.get("PQLAB_FUZZ_SEED", "1"), timeout=seconds + 300)
    iterations, accepted = (sum(int(line[column]) for line in lines) for column in (1, 2))
    print(f"{iterations} mutated shares in {seconds:g} s; {accepted} were well-formed enough to give a secret")
    assert 0 < accepted < iterations
