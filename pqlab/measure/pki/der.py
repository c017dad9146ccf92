"""As much DER as it takes to find the parts of a certificate or a bundle, and to wrap an extension's value."""

from typing import NamedTuple

_BIT_STRING, _OCTET_STRING, _IDENTIFIER, _SEQUENCE, _FIRST_OPTION = 0x03, 0x04, 0x06, 0x30, 0xA0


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


def _inside(data: bytes) -> list[Element]:
    first, *_ = elements(data)
    return elements(first.content)


def is_certificate(data: bytes) -> bool:
    return [each.tag for each in _inside(data)] == [_SEQUENCE, _SEQUENCE, _BIT_STRING]


def signed_parts(certificate: bytes) -> tuple[bytes, bytes]:
    """What the issuer signed, and its signature."""
    signed, _, signature = _inside(certificate)
    return signed.whole, signature.content[1:]  # a bit string starts with its count of unused bits


def _fields(certificate: bytes) -> list[bytes]:
    """Signature algorithm, issuer, validity, subject and public key."""
    signed, _ = signed_parts(certificate)
    return [each.whole for each in _inside(signed) if each.tag == _SEQUENCE]


def names(certificate: bytes) -> tuple[bytes, bytes]:
    """The issuer's and the subject's."""
    _, issuer, _, subject, _ = _fields(certificate)
    return issuer, subject


def public_key(certificate: bytes) -> bytes:
    return _fields(certificate)[-1]


def is_bundle(data: bytes) -> bool:
    """Whether it is PKCS#7, whatever its PEM label says."""
    return [each.tag for each in _inside(data)] == [_IDENTIFIER, _FIRST_OPTION]


def bundled(data: bytes) -> list[bytes]:
    """The certificates of a PKCS#7 bundle."""
    _, signed_data = _inside(data)
    sets = [each for each in _inside(signed_data.content) if each.tag == _FIRST_OPTION]
    return [certificate.whole for each in sets for certificate in elements(each.content)]


def octet_string(content: bytes) -> bytes:
    if len(content) < 0x80:
        return bytes([_OCTET_STRING, len(content)]) + content
    size = len(content).to_bytes((len(content).bit_length() + 7) // 8)
    return bytes([_OCTET_STRING, 0x80 + len(size)]) + size + content
