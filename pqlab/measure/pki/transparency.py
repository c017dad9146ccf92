"""What shows that a certificate was logged: signed certificate timestamps, or a Merkle Tree Certificate's proof."""

from __future__ import annotations

import hashlib
import secrets
import time
from typing import TYPE_CHECKING

from pqlab import algorithms
from pqlab.algorithms import Algorithm
from pqlab.errors import Unsupported
from pqlab.measure.pki import der, openssl

if TYPE_CHECKING:
    from pqlab.hosts import Endpoint

LOGS = 2
_TIMESTAMPS_OID = "1.3.6.1.4.1.11129.2.4.2"
# RFC 6962's two bytes for hash and signature, read as a TLS SignatureScheme. Others get a code for private use.
_SCHEME_CODES = {"ECDSA-P256": 0x0403, "ML-DSA-44": 0x0904, "ML-DSA-65": 0x0905, "ML-DSA-87": 0x0906}
_PRIVATE_SCHEME = 0xFE00

# By profile: the bytes of the inclusion proof, and the count of cosignatures, as the MTC draft estimates them.
PROOFS = {"mtc-standalone": (384, 2), "mtc-landmark": (736, 0)}
_PROOF_OID = "1.3.6.1.4.1.32473.1"  # below the enterprise number for examples (RFC 5612)
_PROOF_WRAPPING_BYTES = 23  # that identifier, and three headers


def _vector(content: bytes, length_bytes: int = 2) -> bytes:
    return len(content).to_bytes(length_bytes) + content


def timestamps(endpoint: Endpoint, folder: str, draft: bytes, issuer: bytes, algorithm: Algorithm) -> str:
    """The extension in which throwaway logs sign `draft`, the certificate without that extension (RFC 6962, 3.2)."""
    if algorithm.kind == "classical":
        algorithm = algorithms.resolve("ECDSA-P256", "signature")  # as public logs do, whatever the CA's key
    version, no_extensions = b"\0", _vector(b"")
    when = (int(time.time() - 86400) * 1000).to_bytes(8)
    signed, _ = der.signed_parts(draft)
    entry = b"\0\1" + hashlib.sha256(der.public_key(issuer)).digest() + _vector(signed, 3)
    message = version + b"\0" + when + entry + no_extensions
    code = _SCHEME_CODES.get(algorithm.name, _PRIVATE_SCHEME).to_bytes(2)

    stamps = b""
    for number in range(LOGS):
        log = openssl.Holder(f"{folder}/log{number}", algorithm)
        log_id = hashlib.sha256(openssl.generate(endpoint, log)).digest()
        signature = openssl.sign(endpoint, log, message)
        head = version + log_id + when + no_extensions + code
        if LOGS * (len(head) + len(signature) + 4) > 0xFFFF:
            raise Unsupported(
                f"{LOGS} timestamps signed with {algorithm.name} exceed the 64 KiB that a certificate has for them. "
                "Give the intermediate another type of key, as in leaf:intermediate:root."
            )
        stamps += _vector(head + _vector(signature))
    return f"{_TIMESTAMPS_OID}=DER:{der.octet_string(_vector(stamps)).hex()}"


def proof(draft: bytes, profile: str) -> str:
    """An extension of random bytes. With the signature of `draft`, it is as long as the proof that replaces both."""
    _, signature = der.signed_parts(draft)
    hashes_bytes, cosignatures = PROOFS[profile]
    missing = hashes_bytes + (cosignatures - 1) * len(signature) - _PROOF_WRAPPING_BYTES
    return f"{_PROOF_OID}=DER:{der.octet_string(secrets.token_bytes(missing)).hex()}"
