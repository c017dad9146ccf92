"""Installs the user's own certificates and keys in the endpoints."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from pqlab import algorithms
from pqlab.algorithms import Algorithm
from pqlab.chains import Chain
from pqlab.errors import InputError
from pqlab.measure.pki.credentials import Credentials

if TYPE_CHECKING:
    from pqlab.hosts import Endpoint


def _as_pem(endpoint: Endpoint, folder: str, role: str, content: bytes) -> str:
    endpoint.put(f"{folder}/{role}.given", content)
    if role.endswith("key"):
        command, what = ["pkey", "-passin", "pass:", "-in"], "private key without a passphrase"
    else:
        command, what = ["storeutl", "-passin", "pass:", "-certs"], "certificate"
    output = endpoint.run(["openssl", *command, f"{folder}/{role}.given"], check=False).stdout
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
    server: Endpoint, client: Endpoint, contents: dict[str, bytes], name: str | None, folder: str = "own"
) -> tuple[Credentials, Chain | None]:
    """Copies the user's files, as PEM, to the endpoint that needs each. Also gives the type of the server's key."""
    homes = {role: client if role.startswith("client") else server for role in contents}
    texts = {role: _as_pem(homes[role], folder, role, content) for role, content in contents.items()}
    for role, text in texts.items():
        for endpoint in (server, client) if role == "ca" else (homes[role],):
            endpoint.put(f"{folder}/{role}.pem", text)
    found = None
    for certificate, key in (("client_chain", "client_key"), ("chain", "key")):
        if certificate in texts and key in texts:
            run = homes[key].run
            description = run(
                ["openssl", "x509", "-noout", "-text", "-pubkey", "-in", f"{folder}/{certificate}.pem"]
            ).stdout
            if run(["openssl", "pkey", "-pubout", "-in", f"{folder}/{key}.pem"]).stdout not in description:
                raise InputError(
                    f"certificates[{key!r}] is not the key of the first certificate in certificates[{certificate!r}]. "
                    "Put the leaf first, and give its own key."
                )
            found = Chain((_key_type(description),)) if key == "key" else None
    return Credentials(**{role: f"{folder}/{role}.pem" for role in texts}, name=name), found
