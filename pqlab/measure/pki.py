"""Certificate chains: issued by a throwaway CA inside an endpoint, or read from the user's own files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pqlab import algorithms
from pqlab.algorithms import Algorithm
from pqlab.errors import HostError, InputError

if TYPE_CHECKING:
    from pqlab.hosts import Endpoint

SERVER_NAME = "server.pqlab.test"
FILES = ("ca", "chain", "key", "client_chain", "client_key")
LARGEST_FILE_BYTES = 16 * 2**20
CURE = "Point PQLAB_OQSPROVIDER, or the host's setting, at an oqs-provider module that has it."
_AUTHORITY = ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"]


class Unsupported(Exception):
    """The endpoint's libraries cannot do this. The text is the reason and the cure, for an `unsupported` row."""


@dataclass(frozen=True)
class Chain:
    """The key types of a chain, from leaf to root. A lone leaf has a root of its own type."""

    members: tuple[Algorithm, ...]

    @property
    def name(self) -> str:
        return ":".join(member.name for member in self.members)

    @property
    def leaf(self) -> Algorithm:
        return self.members[0]

    @property
    def issuers(self) -> tuple[Algorithm, ...]:
        return self.members[1:] or self.members


@dataclass(frozen=True)
class Credentials:
    """Paths below an endpoint's folder. Both endpoints have `ca`, and each has its own chain and key."""

    ca: str | None = None  # None: the system's authorities
    chain: str | None = None
    key: str | None = None
    client_chain: str | None = None
    client_key: str | None = None
    chain_with_root: str | None = None
    client_chain_with_root: str | None = None
    name: str | None = None  # what the server's certificate must be for


def chain(text: str, known: Iterable[str] = ()) -> Chain:
    """From "leaf", "leaf:root" or "leaf:intermediate:root"."""
    parts = re.split(r"(?<!rsa):|:(?!\d)", text, flags=re.I) if isinstance(text, str) else [text]
    if len(parts) > 3:
        raise InputError(
            f"The chain {text!r} has {len(parts)} members. Write leaf, leaf:root or leaf:intermediate:root."
        )
    known = list(known)
    return Chain(tuple(algorithms.resolve(part, "signature", known) for part in parts))


def scheme(algorithm: Algorithm) -> str:
    """TLS's name for a handshake signature made with this type of key."""
    if algorithm.openssl == "RSA":
        return "rsa_pss_rsae_sha256"
    if algorithm.openssl == "EC":
        curve = str(algorithm.parameter)
        curve = f"secp{curve[2:]}r1" if curve.startswith("P-") else f"{curve}tls13"
        return f"ecdsa_{curve}_{_digest(algorithm)}"
    return (
        algorithms.key(algorithm.name)
        if algorithm.family in ("EdDSA", "ML-DSA") and algorithm.kind != "hybrid"
        else algorithm.openssl
    )


def _digest(curve_key: Algorithm) -> str:
    return {1: "sha256", 3: "sha384", 5: "sha512"}[curve_key.level or 1]


def _certify(
    endpoint: Endpoint, path: str, key: Algorithm, name: str, extensions: list[str], issuer: tuple[str, Algorithm]
) -> bytes:
    """Makes `path`.key and `path`.crt. The dates are wide, so that two machines' clocks need not agree."""
    issuer_path, issuer_key = issuer
    command = ["openssl", "req", "-x509", "-config", "/dev/null", "-noenc", "-quiet", "-subj", f"/CN={name}"]
    command += ["-not_before", "20200101000000Z", "-days", "3650", "-keyout", f"{path}.key", "-out", f"{path}.crt"]
    command += ["-newkey", f"rsa:{key.parameter}" if key.openssl == "RSA" else key.openssl]
    if key.openssl == "EC":
        command += ["-pkeyopt", f"ec_paramgen_curve:{key.parameter}"]
    if issuer_key.openssl == "EC":
        command += [f"-{_digest(issuer_key)}"]
    if issuer_path != path:
        command += ["-CA", f"{issuer_path}.crt", "-CAkey", f"{issuer_path}.key"]
    for extension in extensions:
        command += ["-addext", extension]
    done = endpoint.run(command, timeout=600, check=False)
    if done.returncode and re.search("unsupported|Error (initializing|allocating)|Unknown algorithm", done.stderr):
        raise Unsupported(f"This host's OpenSSL cannot make a certificate with {key.name}. {CURE}")
    if done.returncode:
        raise HostError(f"OpenSSL could not make a certificate with {key.name}: {done.stderr.strip()}")
    return endpoint.get(f"{path}.crt")


def issue(server: Endpoint, client: Endpoint, chain: Chain, folder: str, *, mutual: bool = True) -> Credentials:
    """Makes a CA and a server certificate in `server`; if `mutual`, a client certificate too, copied to `client`."""
    server.put(f"{folder}/ca.pem", b"")  # makes the folder
    issuer = (f"{folder}/root", chain.issuers[-1])
    root = _certify(server, issuer[0], issuer[1], "pqlab root", _AUTHORITY, issuer)
    intermediate = b""
    if len(chain.issuers) == 2:
        intermediate = _certify(server, f"{folder}/middle", chain.issuers[0], "pqlab intermediate", _AUTHORITY, issuer)
        issuer = (f"{folder}/middle", chain.issuers[0])

    paths = {"ca": f"{folder}/ca.pem"}
    for side, endpoint, prefix in [("server", server, ""), ("client", client, "client_")][: 1 + mutual]:
        name, path = f"{side}.pqlab.test", f"{folder}/{side}"
        extensions = [
            "keyUsage=critical,digitalSignature",
            f"extendedKeyUsage={side}Auth",
            f"subjectAltName=DNS:{name}",
        ]
        sent = _certify(server, path, chain.leaf, name, extensions, issuer) + intermediate
        endpoint.put(f"{path}.pem", sent)
        endpoint.put(f"{path}-and-root.pem", sent + root)
        if endpoint is not server:
            endpoint.put(f"{path}.key", server.get(f"{path}.key"))
        paths |= {
            f"{prefix}chain": f"{path}.pem",
            f"{prefix}chain_with_root": f"{path}-and-root.pem",
            f"{prefix}key": f"{path}.key",
        }
    server.put(paths["ca"], root)
    client.put(paths["ca"], root)
    return Credentials(**paths, name=SERVER_NAME)


def read(files: Any, needed: Iterable[str]) -> dict[str, bytes]:
    """The contents of the user's files, given as a mapping from FILES to paths."""
    if not isinstance(files, Mapping) or not set(files) <= set(FILES):
        raise InputError(f"certificates must map some of {', '.join(FILES)} to files, and is {files!r}.")
    if missing := [role for role in needed if not files.get(role)]:
        raise InputError(f"certificates lacks {' and '.join(missing)}. Give the path of each, in PEM or DER.")
    contents = {}
    for role, path in files.items():
        if path is None:
            continue
        try:
            with Path(str(path)).expanduser().open("rb") as file:
                contents[role] = file.read(LARGEST_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(f"Cannot read certificates[{role!r}], {path}: {error.strerror}. Check the path.") from None
        if len(contents[role]) > LARGEST_FILE_BYTES:
            raise InputError(f"certificates[{role!r}], {path}, is over 16 MiB, more than TLS can carry.")
    return contents


def _as_pem(endpoint: Endpoint, role: str, content: bytes) -> str:
    endpoint.put(f"own/{role}.given", content)
    if role.endswith("key"):
        command, what = ["pkey", "-passin", "pass:", "-in"], "private key without a passphrase"
    else:
        command, what = ["storeutl", "-passin", "pass:", "-certs"], "certificate"
    output = endpoint.run(["openssl", *command, f"own/{role}.given"], check=False).stdout
    pem = "".join(re.findall(r"-----BEGIN .*?-----END [^\n]*\n", output, re.S))
    if not pem:
        raise InputError(
            f"certificates[{role!r}] holds no {what} that the host's OpenSSL can read. Give one in PEM or DER; "
            "a key type that OpenSSL 3.5 lacks needs an oqs-provider."
        )
    return pem


def _key_type(description: str) -> Algorithm:
    """From the text that `openssl x509 -text` prints."""
    kind, bits, curve = (
        re.search(pattern, description)
        for pattern in (r"Public Key Algorithm: (\S+)", r"Public-Key: \((\d+) bit", r"ASN1 OID: (\S+)")
    )
    assert kind
    name = curve[1] if curve else f"RSA-{bits[1]}" if bits and kind[1].startswith("rsa") else kind[1]
    return algorithms.resolve(name, "signature", known=[name])


def install(
    server: Endpoint, client: Endpoint, contents: dict[str, bytes], name: str | None
) -> tuple[Credentials, Chain | None]:
    """Copies the user's files, as PEM, to the endpoint that needs each. Also gives the type of the server's key."""
    homes = {role: client if role.startswith("client") else server for role in contents}
    texts = {role: _as_pem(homes[role], role, content) for role, content in contents.items()}
    for role, text in texts.items():
        for endpoint in (server, client) if role == "ca" else (homes[role],):
            endpoint.put(f"own/{role}.pem", text)
    found = None
    for certificate, key in (("client_chain", "client_key"), ("chain", "key")):
        if certificate in texts and key in texts:
            run = homes[key].run
            description = run(["openssl", "x509", "-noout", "-text", "-pubkey", "-in", f"own/{certificate}.pem"]).stdout
            if run(["openssl", "pkey", "-pubout", "-in", f"own/{key}.pem"]).stdout not in description:
                raise InputError(
                    f"certificates[{key!r}] is not the key of the first certificate in certificates[{certificate!r}]. "
                    "Put the leaf first, and give its own key."
                )
            found = Chain((_key_type(description),)) if key == "key" else None
    return Credentials(**{role: f"own/{role}.pem" for role in texts}, name=name), found
