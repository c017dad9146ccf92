"""Reads the user's own certificates and keys, with no host. No message here repeats what could be a key."""

import base64
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from pqlab.errors import InputError
from pqlab.measure.pki import der

FILES = ("ca", "chain", "key", "client_chain", "client_key")
LARGEST_FILE_BYTES = 16 * 2**20
_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----([^-]*)-----END \1-----")
_LIKE_A_KEY = re.compile(r"-----|\n|[A-Za-z0-9+/=]{40}|(:[0-9A-Fa-f]{2}){8}|[{\0]")


def read(files: object, needed: Iterable[str]) -> dict[str, bytes]:
    """The contents of the user's files, given as a mapping from FILES to paths. Each is made `tidy`."""
    if not isinstance(files, Mapping):
        raise InputError(f"certificates must map some of {', '.join(FILES)} to files, and is a {type(files).__name__}.")
    for role in files:
        if role not in FILES:
            shown = repr(role) if re.fullmatch(r"[\w .-]{1,30}", str(role)) else "another name"
            raise InputError(f"certificates must map some of {', '.join(FILES)} to files, and has {shown}.")
    if missing := [role for role in needed if not files.get(role)]:
        raise InputError(f"certificates lacks {' and '.join(missing)}. Give the path of each, in PEM or DER.")
    return {role: tidy(role, _load(role, path)) for role, path in files.items() if path is not None}


def _load(role: str, path: object) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"certificates[{role!r}] must be the path of a file, and is of type {type(path).__name__}.")
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(LARGEST_FILE_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "Not a valid path"
    else:
        if len(content) > LARGEST_FILE_BYTES:
            raise InputError(f"certificates[{role!r}], {path}, is over 16 MiB, more than TLS can carry.")
        return content
    # Out here, so that the error that quotes the path is not attached to ours.
    if _LIKE_A_KEY.search(str(path)):
        raise InputError(f"Cannot read certificates[{role!r}]: {reason}. Give the file's path, not its contents.")
    raise InputError(f"Cannot read certificates[{role!r}], {path}: {reason}. Check the path.")


def tidy(role: str, content: bytes) -> bytes:
    """The role's certificates or key as plain PEM, however they were saved. What is unknown is left to OpenSSL."""
    text = content.decode(json.detect_encoding(content), errors="replace")
    is_key = role.endswith("key")
    if is_key and re.search("BEGIN ENCRYPTED PRIVATE KEY|Proc-Type: *4,ENCRYPTED", text):
        raise InputError(
            f"certificates[{role!r}] has a passphrase. Give a private key without a passphrase: "
            "`openssl pkey -in KEY -out COPY` makes one."
        )
    try:
        if "-----BEGIN" in text or "-----END" in text:
            blocks = _blocks(text, "PRIVATE KEY" if is_key else "CERTIFICATE|PKCS7|CMS")
        elif not is_key and content.startswith((b"\x30\x81", b"\x30\x82", b"\x30\x83")):
            blocks = [("CERTIFICATE", each.whole) for each in der.elements(content)]
            if not all(der.is_certificate(data) or der.is_bundle(data) for _, data in blocks):
                return content
        else:
            return content
        pem = "".join(_pem(label, data) for block in blocks for label, data in _unbundled(*block))
    except ValueError:
        raise InputError(f"certificates[{role!r}] is cut short or damaged. Copy or export the file again.") from None
    if not pem:
        raise InputError(f"certificates[{role!r}] holds no {'private key' if is_key else 'certificate'}.")
    return pem.encode()


def _blocks(text: str, wanted: str) -> list[tuple[str, bytes]]:
    """The label and bytes of each wanted PEM block. Raises ValueError if one is not whole."""
    between = _BLOCK.sub("\0", text)
    tail = between.rpartition("\0")[2].strip()
    if re.search(f"-----(BEGIN|END) [A-Z0-9 ]*({wanted})", between):
        raise ValueError("a block has only one end")
    if tail and "-----BEGIN CERTIFICATE".startswith(tail):
        raise ValueError("the file ends in a block's first line")
    blocks = []
    for label, body in _BLOCK.findall(text):
        if re.search(f"({wanted})$", label):
            data = base64.b64decode("".join(body.split()), validate=True)
            if not der.elements(data):
                raise ValueError("a block is empty")
            blocks.append((label, data))
    return blocks


def _unbundled(label: str, data: bytes) -> list[tuple[str, bytes]]:
    if not der.is_bundle(data):
        return [(label, data)]
    return [("CERTIFICATE", each) for each in _leaf_first(der.bundled(data))]


def _leaf_first(certificates: list[bytes]) -> list[bytes]:
    """PKCS#7 keeps no order. The more issuers a certificate has above it, the earlier it comes."""
    issuer_of = {subject: issuer for issuer, subject in map(der.names, certificates) if issuer != subject}

    def height(certificate: bytes) -> int:
        _, name = der.names(certificate)
        seen = set()
        while name in issuer_of and name not in seen:
            seen.add(name)
            name = issuer_of[name]
        return len(seen)

    return sorted(certificates, key=height, reverse=True)


def _pem(label: str, data: bytes) -> str:
    lines = re.findall(".{1,64}", base64.b64encode(data).decode())
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----", ""])
