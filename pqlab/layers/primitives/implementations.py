"""Which library on a host can run which primitive, and how the timer is told to run it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pqlab.algorithms import Algorithm, catalogue, resolve
from pqlab.errors import InputError

if TYPE_CHECKING:
    from pqlab.hosts import Endpoint

TIMER = "pqlab-primitive"
IMPLEMENTATIONS = ("openssl", "liboqs", "oqs-provider")
OPERATIONS = {"group": ("keygen", "encaps", "decaps"), "signature": ("keygen", "sign", "verify")}

_IMPLEMENTATION_OF = {"default": "openssl", "": "liboqs", "pqlab": "liboqs", "oqsprovider": "oqs-provider"}
# OpenSSL lists these among its signatures: four MACs, and two that TLS 1.3 as built does not sign with.
_LEFT_OUT = {"HMAC", "CMAC", "SIPHASH", "POLY1305", "DSA", "SM2"}
_DHKEM_CURVES = {"x25519", "x448", "secp256r1", "secp384r1", "secp521r1"}


@dataclass(frozen=True)
class Scheme:
    """One algorithm in one implementation."""

    algorithm: Algorithm
    provider: str  # empty for liboqs called directly
    name: str  # liboqs's name or OpenSSL's key type
    parameter: str = ""
    construction: str = ""  # how a classical key serves as a KEM

    @property
    def implementation(self) -> str:
        return _IMPLEMENTATION_OF.get(self.provider, self.provider)

    def arguments(self, message_bytes: int) -> list[str]:
        return [self.algorithm.role, self.provider, self.name, self.parameter, self.construction, str(message_bytes)]


def _key_type(algorithm: Algorithm) -> tuple[str, str]:
    """OpenSSL's key type and parameter for a classical algorithm."""
    if algorithm.family == "FFDH":
        return "DH", algorithm.name
    if algorithm.name.startswith("secp"):
        return "EC", f"P-{algorithm.name[4:7]}"
    if algorithm.name.startswith("brainpool"):
        return "EC", algorithm.name.removesuffix("tls13")
    return algorithm.openssl.upper(), algorithm.parameter or ""


def _construction(algorithm: Algorithm, dhkem: bool) -> str:
    if algorithm.role != "group":
        return ""
    if algorithm.family == "RSA":
        return "RSASVE"
    return "DHKEM" if dhkem and algorithm.name in _DHKEM_CURVES else "DH"


def discover(endpoint: "Endpoint", dhkem: bool = True) -> list[Scheme]:
    """All that the endpoint's libraries offer, each algorithm's preferred implementation first."""
    table = catalogue()
    classical = [resolve(name) for name in table[table.kind == "classical"].name]
    found = []
    for line in endpoint.run([TIMER, "list"]).stdout.splitlines():
        role, provider, name = line.split("\t")
        if members := [each for each in classical if each.role == role and _key_type(each)[0] == name.upper()]:
            found += [Scheme(each, provider, *_key_type(each), _construction(each, dhkem)) for each in members]
        elif name not in _LEFT_OUT:
            with suppress(InputError):  # a name that the catalogue has in the other role
                found.append(Scheme(resolve(name, role, known=[name]), provider, name))

    order = {provider: place for place, provider in enumerate(("default", "", "oqsprovider", "pqlab"))}
    # Our provider is liboqs too: it runs only the hybrids, which liboqs itself lacks.
    best: dict[tuple[str, str], Scheme] = {}
    for scheme in sorted(found, key=lambda scheme: order.get(scheme.provider, len(order))):
        best.setdefault((scheme.algorithm.name, scheme.implementation), scheme)
    return list(best.values())


def find(name: str, offered: Iterable[Scheme]) -> Algorithm:
    """The algorithm of this name, from the catalogue or from what the host offers."""
    known = {scheme.algorithm.name: scheme.algorithm for scheme in offered}
    algorithm = resolve(name, known=known)
    return known.get(algorithm.name, algorithm)


def why_missing(algorithm: Algorithm, implementation: str | None, offered: Iterable[Scheme]) -> str:
    others = [scheme.implementation for scheme in offered if scheme.algorithm.name == algorithm.name]
    if others:
        cure = f"Use implementation={others[0]!r}."
    elif algorithm.liboqs and algorithm.needs_full:
        cure = "Use implementation='liboqs', on a host with liboqs's full set."
    elif algorithm.role == "signature" and algorithm.kind == "hybrid":
        cure = "Point PQLAB_OQSPROVIDER at an oqs-provider module that has it."
    else:
        cure = "Use a host whose image has a liboqs or a provider with it."
    if implementation == "oqs-provider" and not any(scheme.implementation == implementation for scheme in offered):
        return "This host has no oqs-provider. Point PQLAB_OQSPROVIDER at its module."
    return f"{algorithm.name} is not in {implementation or 'any library'} on this host. {cure}"
