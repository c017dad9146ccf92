"""The configurations that a network layer measures: checked before anything starts, then set up on its endpoints."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pqlab import algorithms
from pqlab.algorithms import Algorithm
from pqlab.common.arguments import choice, count, flag, names
from pqlab.errors import InputError
from pqlab.hosts import providers
from pqlab.measure import pki

if TYPE_CHECKING:
    from pqlab.hosts import Endpoint, Host

CIPHERS = (
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
    "TLS_AES_128_CCM_SHA256",
    "TLS_AES_128_CCM_8_SHA256",
)
_SHORT_CIPHERS = {
    short: name for name in CIPHERS for short in (name[4:], name[4:-7], name[:-7])
}  # without TLS_, or the hash
MOST_CASES = 5000
_IMPLEMENTATIONS = {"default": "openssl", "pqlab": "liboqs", "oqsprovider": "oqs-provider"}  # by provider
_KEY_SETS = 5  # rounds take turns with up to this many sets of keys,
_KEY_BUDGET_S = 0.6  # as many as can be made in this time


@dataclass(frozen=True, kw_only=True)
class Case:
    group: Algorithm  # the one that must be negotiated
    chain: pki.Chain | None  # None: whatever the user's files or server hold
    cipher: str = CIPHERS[0]
    mutual: bool = False
    resumed: bool = False
    send_root: bool = False
    verify_root: bool = False
    traced: bool = False
    implementation: str | None = None  # None: whichever OpenSSL picks
    client_groups: tuple[Algorithm, ...] = ()  # empty: `group` alone
    server_groups: tuple[Algorithm, ...] = ()
    key_shares: int = 1
    handicap_us: float | None = None  # for calibration: the client spins this long inside its timer
    provider: str | None = None  # of the group; Setup fills in both
    signature_provider: str | None = None

    @property
    def offered_groups(self) -> tuple[Algorithm, ...]:
        return self.client_groups or (self.group,)

    @property
    def accepted_groups(self) -> tuple[Algorithm, ...]:
        return self.server_groups or (self.group,)

    def columns(self) -> dict[str, Any]:
        flags = ("cipher", "mutual", "resumed", "send_root", "verify_root", "traced", "key_shares")
        return {
            "group": self.group.name,
            "signature": self.chain.name if self.chain else "any",
            "implementation": self.implementation or "",
            "provider": self.provider or "",
            "signature_provider": self.signature_provider or "",
            **{name: getattr(self, name) for name in flags},
            "client_groups": ":".join(group.name for group in self.client_groups),
            "server_groups": ":".join(group.name for group in self.server_groups),
            **({} if self.handicap_us is None else {"handicap_us": self.handicap_us}),
        }


def described(columns: dict[str, Any], *more: str) -> dict[str, Any]:
    """A case's columns or a row, without the options that only `pqlab.tls` has."""
    kept = ["group", "signature", "implementation", "provider", "signature_provider", *more]
    return {name: columns[name] for name in (*kept, "round", "warmup", "status", "error") if name in columns}


def implementation(provider: str) -> str:
    return _IMPLEMENTATIONS.get(provider, provider)


_OPTIONS: dict[str, Callable[[Any, str], Any]] = {
    **dict.fromkeys(("mutual", "resumed", "send_root", "verify_root", "traced"), flag),
    "cipher": lambda value, name: choice(value, name, CIPHERS, short=_SHORT_CIPHERS),
    "implementation": lambda value, name: None if value is None else choice(value, name, _IMPLEMENTATIONS.values()),
    "key_shares": lambda value, name: count(value, name, limit=2),
    "handicap_us": lambda value, _: None if value is None else float(value),
}


def _values(value: Any) -> list[Any]:
    return names(value) if isinstance(value, Iterable) else [value]


def _group_lists(value: Any, known: list[str]) -> list[tuple[Algorithm, ...]]:
    """One list is ["a", "b"], "a, b" or "a:b". Several are ["a:b", "b"] or [["a", "b"], ["b"]]."""
    if value is None:
        return [()]
    items = names(value)
    if all(isinstance(item, str) and ":" not in item for item in items):
        items = [items]
    lists = [item.split(":") if isinstance(item, str) else names(item) for item in items]
    return [tuple(dict.fromkeys(algorithms.resolve(name, "group", known) for name in each)) for each in lists]


def _pairs(pairs: Any) -> list[tuple[Any, Any]]:
    found = list(pairs.items()) if isinstance(pairs, Mapping) else names(pairs)
    if not found or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in found):
        raise InputError(f"pairs must be a list such as [('x25519', 'Ed25519'), ('MLKEM768', 'ML-DSA-65')]: {pairs!r}.")
    return found


def matrix(
    groups: Any,
    signatures: Any,
    host: Host,
    *,
    pairs: Any = None,
    client_groups: Any = None,
    server_groups: Any = None,
    any_signature: bool = False,
    **options: Any,
) -> list[Case]:
    """Every combination, or `pairs` in place of groups × signatures. Each option of Case is one value or a list."""
    known_groups: list[str] = []
    known_signatures: list[str] = []
    if host.extended:
        with host.single() as box:
            offer = providers.offered(box)
        known_groups, known_signatures = list(offer.groups), list(offer.signatures)

    if pairs is None:
        if groups is None and client_groups is None:
            raise InputError("Name at least one group, such as 'X25519MLKEM768'.")
        if signatures is None and not any_signature:
            raise InputError("Name at least one signature, such as 'Ed25519' or 'ML-DSA-65'.")
        pairs = list(itertools.product(_values(groups), _values(signatures)))
    resolved = [
        (
            None if group is None and client_groups else algorithms.resolve(group, "group", known_groups),
            None if signature is None and any_signature else pki.chain(signature, known_signatures),
        )
        for group, signature in _pairs(pairs)
    ]
    settings = [[_OPTIONS[name](each, name) for each in _values(value)] for name, value in options.items()]
    lists = _group_lists(client_groups, known_groups), _group_lists(server_groups, known_groups)

    cases: dict[Case, None] = {}
    for (group, chain), offered, accepted, *values in itertools.product(resolved, *lists, *settings):
        if accepted and not offered:
            offered = (group,)
        if offered:
            # The server takes the first of its own groups that the client knows, even at the price of a retry.
            wanted = accepted or ([group] if group else offered)
            group = next((each for each in wanted if each in offered), wanted[0])
        case = Case(group=group, chain=chain, client_groups=offered, server_groups=accepted)
        case = replace(case, **dict(zip(options, values, strict=True)))
        cases[replace(case, key_shares=min(case.key_shares, len(case.offered_groups)))] = None
        if len(cases) > MOST_CASES:
            raise InputError(f"That is over {MOST_CASES:,} combinations. Split them between several calls.")
    return list(cases)


class Setup:
    """Sorts cases into those that these endpoints can run, with certificates, and those that they cannot.

    `own` holds the user's files (see pki.read), in place of issued certificates.
    """

    def __init__(
        self,
        cases: list[Case],
        client: Endpoint,
        server: Endpoint,
        *,
        own: dict[str, bytes] | None = None,
        server_name: str | None = None,
    ) -> None:
        self.cases: list[Case] = []
        self.unsupported: list[dict[str, Any]] = []  # a row for each case left out
        self.issued = own is None
        self._client, self._server = client, server
        self._offer = providers.offered(client)
        self._mutual = any(case.mutual for case in cases)
        self._sets: list[dict[pki.Chain | None, pki.Credentials]] = [{}]
        self._spent_s = 0.0
        if own is not None:
            files, found = pki.install(server, client, own, server_name)
            cases = list(dict.fromkeys(replace(case, chain=found or case.chain) for case in cases))
            self._sets[0] = {case.chain: files for case in cases}
        for case in cases:
            try:
                case = self._with_provider(case)
                self._issue(case.chain, self._sets[0])
                if case not in self.cases:
                    self.cases.append(case)
            except pki.Unsupported as reason:
                row = {"round": 0, "warmup": False, "status": "unsupported", "error": str(reason)}
                self.unsupported.append(case.columns() | row)

    def _with_provider(self, case: Case) -> Case:
        if case.chain:
            case = replace(case, signature_provider=self._offer.signatures.get(case.chain.leaf.name))
        for group in (*case.offered_groups, *case.accepted_groups):
            if group.name in self._offer.groups:
                continue
            if group.code_point is None and group.status != "unknown":
                large = ": its public key is too large for a ClientHello" if "McEliece" in group.family else ""
                raise pki.Unsupported(f"{group.name} is not a TLS group{large}. pqlab.primitives can time it.")
            raise pki.Unsupported(f"This host's OpenSSL has no TLS group {group.name}. {pki.CURE}")
        for provider in self._offer.groups[case.group.name]:
            if case.implementation in (None, implementation(provider)):
                return replace(case, provider=provider, implementation=implementation(provider))
        raise pki.Unsupported(f"{case.implementation} does not implement {case.group.name} here. Drop implementation=.")

    def _issue(self, chain: pki.Chain | None, into: dict[pki.Chain | None, pki.Credentials]) -> None:
        if chain is None or chain in into:
            return
        if chain.leaf.name not in self._offer.signatures:
            cure = "It can be a root, as in Ed25519:" + chain.leaf.name if chain.leaf.family == "SLH-DSA" else pki.CURE
            raise pki.Unsupported(f"This host's OpenSSL cannot sign a TLS handshake with {chain.leaf.name}. {cure}")
        started, folder = time.monotonic(), f"pki/{len(self._sets)}-{len(into)}"
        into[chain] = pki.issue(self._server, self._client, chain, folder, mutual=self._mutual)
        self._spent_s += time.monotonic() - started

    def credentials(self, case: Case, round: int = 0) -> pki.Credentials:
        """The case's files for this round. May issue new ones, so call it while nothing is being timed."""
        sets = len(self._sets)
        if self.issued and round == sets < _KEY_SETS and self._spent_s * (sets + 1) / sets < _KEY_BUDGET_S:
            self._sets.append({})
            for chain in self._sets[0]:
                self._issue(chain, self._sets[-1])
        files = self._sets[round % len(self._sets)][case.chain]
        if case.send_root:
            return replace(files, chain=files.chain_with_root, client_chain=files.client_chain_with_root)
        return files

    @property
    def key_sets(self) -> int:
        return len(self._sets)

    def schemes(self, case: Case) -> str | None:
        """The few signature algorithms that a peer of this case offers: the leaf's, then its issuers'."""
        if case.chain is None or (not self.issued and (case.mutual or self._client is not self._server)):
            return None  # OpenSSL's whole list, since the user's files may hold anything
        issuers = [each for each in case.chain.members[1:] if each.name in self._offer.signatures]
        found = [pki.scheme(each) for each in (case.chain.leaf, *issuers)]
        if case.chain.leaf.openssl == "RSA" or any(each.openssl == "RSA" for each in issuers):
            found.append("rsa_pkcs1_sha256")  # as in certificates
        return ":".join(dict.fromkeys(found))
