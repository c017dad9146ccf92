"""As much DER as it takes to find the parts of a certificate and to wrap an extension's value."""

from typing import NamedTuple

SEQUENCE = 0x30
_OCTET_STRING = 0x04


class Element(NamedTuple):
    tag: int
    content: bytes
    whole: bytes


def elements(data: bytes) -> list[Element]:
    """The elements that lie end to end in `data`. Raises ValueError if the last is cut short."""
    found = []
    at = 0
    while at < len(data):
        tag, size = data[at : at + 2]
        start = at + 2
        if size & 0x80:
            start += size & 0x7F
            size = int.from_bytes(data[at + 2 : start])
        if start + size > len(data):
            raise ValueError("the last element is cut short")
        found.append(Element(tag, data[start : start + size], data[at : start + size]))
        at = start + size
    return found


def signed_parts(certificate: bytes) -> tuple[bytes, bytes]:
    """What the issuer signed, and its signature."""
    signed, _, signature = elements(elements(certificate)[0].content)
    return signed.whole, signature.content[1:]  # a bit string starts with its count of unused bits


def public_key(certificate: bytes) -> bytes:
    """The SubjectPublicKeyInfo of a version 3 certificate."""
    signed, _ = signed_parts(certificate)
    return elements(elements(signed)[0].content)[6].whole


def octet_string(content: bytes) -> bytes:
    if len(content) < 0x80:
        return bytes([_OCTET_STRING, len(content)]) + content
    size = len(content).to_bytes((len(content).bit_length() + 7) // 8)
    return bytes([_OCTET_STRING, 0x80 + len(size)]) + size + content
