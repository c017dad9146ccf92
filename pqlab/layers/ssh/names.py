"""SSH's names for key exchanges and host keys, and the spellings that lead to them."""

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from pqlab import algorithms
from pqlab.common.spelling import nearest
from pqlab.errors import InputError

T = TypeVar("T")


class HostKey(NamedTuple):
    algorithm: str  # as on the wire
    bits: int | None = None  # of an RSA key

    @property
    def type(self) -> str:
        """What `ssh-keygen -t` and known_hosts call it."""
        return "ssh-rsa" if self.bits else self.algorithm


# Each method, and its other names: the catalogue's, if it has one.
_METHODS = {
    "curve25519-sha256": ["x25519"],
    "ecdh-sha2-nistp256": ["secp256r1"],
    "ecdh-sha2-nistp384": ["secp384r1"],
    "ecdh-sha2-nistp521": ["secp521r1"],
    "mlkem768x25519-sha256": ["X25519MLKEM768"],
    "mlkem768nistp256-sha256": ["SecP256r1MLKEM768"],
    "mlkem1024nistp384-sha384": ["SecP384r1MLKEM1024"],
    "sntrup761x25519-sha512": ["sntrup761x25519", "x25519_sntrup761"],
    "diffie-hellman-group14-sha256": ["diffie-hellman-group14", "group14"],
    "diffie-hellman-group16-sha512": ["diffie-hellman-group16", "group16"],
    "diffie-hellman-group18-sha512": ["diffie-hellman-group18", "group18"],
    "diffie-hellman-group-exchange-sha256": ["diffie-hellman-group-exchange", "group-exchange"],
}
_RSA_BITS = 3072  # ssh-keygen's default
_HOST_KEYS = {
    HostKey("ssh-ed25519"): ["Ed25519"],
    HostKey("ecdsa-sha2-nistp256"): ["ECDSA-P256", "secp256r1", "ecdsa"],
    HostKey("ecdsa-sha2-nistp384"): ["ECDSA-P384", "secp384r1"],
    HostKey("ecdsa-sha2-nistp521"): ["ECDSA-P521", "secp521r1"],
    HostKey("rsa-sha2-512", _RSA_BITS): ["RSA-3072", "rsa", "rsa-sha2-512"],
    HostKey("rsa-sha2-512", 2048): ["RSA-2048"],
    HostKey("rsa-sha2-512", 4096): ["RSA-4096"],
    HostKey("rsa-sha2-256", _RSA_BITS): ["rsa-sha2-256"],
    HostKey("ssh-rsa", _RSA_BITS): ["ssh-rsa"],
}
_METHOD_SPELLINGS = {name: method for method, others in _METHODS.items() for name in (method, *others)}
_HOST_KEY_SPELLINGS = {key.algorithm: key for key in _HOST_KEYS if not key.bits} | {
    name: key for key, names in _HOST_KEYS.items() for name in names
}
# A name of this shape may be in the host's OpenSSH although it is not listed here.
_OTHER_METHOD = re.compile(r"[a-z0-9][a-z0-9-]{1,40}-sha\d{1,3}(@[a-z.]{1,20})?")
_OTHER_HOST_KEY = re.compile(r"ssh-[a-z0-9-]{1,40}(@[a-z.]{1,20})?")


def _spelled(text: str, spellings: Mapping[str, T]) -> T | None:
    return next((found for name, found in spellings.items() if algorithms.key(name) == algorithms.key(text)), None)


def method(name: object) -> str:
    """The key exchange method that `name` spells."""
    text = str(name).strip().lower()
    if found := _spelled(text, _METHOD_SPELLINGS):
        return found
    if _OTHER_METHOD.fullmatch(text):
        return text
    raise InputError(f"SSH has no key exchange {name!r:.60}. {nearest(text, list(_METHODS))}")


def host_key(name: object) -> HostKey:
    """The type of host key that `name` spells."""
    text = str(name).strip().lower()
    if found := _spelled(text, _HOST_KEY_SPELLINGS):
        return found
    if _OTHER_HOST_KEY.fullmatch(text):
        return HostKey(text)
    choices = [names[0] for names in _HOST_KEYS.values()]
    raise InputError(f"SSH has no host key {name!r:.60}. {nearest(text, choices)}")
