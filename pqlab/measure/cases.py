"""The configurations of a layer that speaks TLS, checked before anything starts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from pqlab import algorithms, grouplist
from pqlab.algorithms import Algorithm
from pqlab.common import signers
from pqlab.common.arguments import OneOrMore, choice, count, flag, listed, names, number
from pqlab.errors import InputError
from pqlab.grouplist import GroupList
from pqlab.measure import pki, slowdown
from pqlab.measure.plan import Row

Names: TypeAlias = OneOrMore[str]
Flags: TypeAlias = OneOrMore[bool]
Pairs: TypeAlias = Iterable[Sequence[str]] | Mapping[str, str]  # of a group and a signature
GroupLists: TypeAlias = OneOrMore[str] | Iterable[Iterable[str]]
Files: TypeAlias = Mapping[str, str | Path | None]  # by role: ca, chain, key, client_chain, client_key
Certificates: TypeAlias = Files | Mapping[str, Files]  # one set of files, or several by name

CIPHERS = (
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
    "TLS_AES_128_CCM_SHA256",
    "TLS_AES_128_CCM_8_SHA256",
)
_SHORT_CIPHERS = {short: name for name in CIPHERS for short in (name[4:], name[4:-7], name[:-7])}  # no TLS_, or no hash
COMPRESSIONS = ("none", "zlib", "zstd")
STOCK = "openssl"  # the toolbox's own stack
MOST_CASES = 5000
# By provider.
_IMPLEMENTATIONS = {"default": "openssl", "pqlab": "liboqs", "oqsprovider": "oqs-provider", "hqc-kem": "hqc-kem"}


@dataclass(frozen=True)
class Own:
    """The user's files, in place of issued certificates."""

    name: str
    contents: tuple[tuple[str, bytes], ...] = field(repr=False)  # by role
    server_name: str | None = field(default=None, repr=False)

    @property
    def key_types(self) -> set[str]:
        return {name for _, content in self.contents for name in signers.found_in(content)}


def _profile(value: object, name: str) -> str:
    return choice(value, name, pki.PROFILES)


def _compression(value: object, name: str) -> str:
    return choice("none" if value is None else value, name, COMPRESSIONS)


def _cipher(value: object, name: str) -> str:
    return choice(value, name, CIPHERS, short=_SHORT_CIPHERS)


def _implementation(value: object, name: str) -> str | None:
    return None if value is None else choice(value, name, _IMPLEMENTATIONS.values())


def _key_shares(value: object, name: str) -> int:
    return count(value, name, limit=2)


def _chain(value: Any, name: str) -> pki.Chain | None:
    return None if value is None else pki.chain(value)


def _handicap(value: object, name: str) -> float | None:
    return None if value is None else number(value, name, 0, 1e6)


def _option(default: Any, parse: Callable[[Any, str], Any]) -> Any:
    """A field that is also a column, and an argument that takes one value or a list. `parse` checks each value."""
    return field(default=default, metadata={"parse": parse})


@dataclass(frozen=True, kw_only=True)
class TlsCase:
    group: Algorithm  # the one that must be negotiated
    chain: pki.Chain | None  # None: whatever the user's files or server hold
    own: Own | None = None
    client_stack: str = STOCK
    server_stack: str = STOCK  # empty for the user's own server
    client_groups: Iterable[Algorithm] = ()  # empty: `group` alone
    server_groups: Iterable[Algorithm] = ()
    total_until: str | None = None  # what ends total_ms, in a TLS or QUIC call that has mutual cases

    # The options. A layer takes one by having an argument of its name.
    profile: str = _option("minimal", _profile)
    stapled: bool = _option(False, flag)
    compression: str = _option("none", _compression)
    mutual: bool = _option(False, flag)
    client_signature: pki.Chain | None = _option(None, _chain)  # noqa: RUF009  # None: as the server's
    resumed: bool = _option(False, flag)
    cipher: str = _option(CIPHERS[0], _cipher)
    send_root: bool = _option(False, flag)
    verify_root: bool = _option(False, flag)
    implementation: str | None = _option(None, _implementation)  # None: whichever OpenSSL picks
    traced: bool = _option(False, flag)
    client_slowdown: float = _option(1.0, slowdown.parse)
    server_slowdown: float = _option(1.0, slowdown.parse)
    key_shares: int = _option(1, _key_shares)
    handicap_us: float | None = _option(None, _handicap)  # for calibration: the client spins this long in its timer

    # These are filled in once the endpoints are known.
    provider: str | None = None  # of the group
    signature_provider: str | None = None
    stack_build: str = ""
    chain_tag: str = ""
    emulated_parts: str = ""

    @property
    def client_chain(self) -> pki.Chain | None:
        """What the client presents, if the lab issues it."""
        return (self.client_signature or self.chain) if self.mutual else None

    @property
    def client_list(self) -> GroupList:
        return GroupList.of(self.client_groups or [self.group])

    @property
    def server_list(self) -> GroupList:
        return GroupList.of(self.server_groups or [self.group])

    @property
    def offered_groups(self) -> tuple[Algorithm, ...]:
        return tuple(self.client_list)

    @property
    def accepted_groups(self) -> tuple[Algorithm, ...]:
        return tuple(self.server_list)

    @cached_property
    def shared_groups(self) -> tuple[Algorithm, ...]:
        return self.client_list.shares(self.key_shares)

    @property
    def key_types(self) -> set[str]:
        """OpenSSL's names for the keys of the chains, and for those of the lab's provider in the user's files."""
        named = {member.openssl for chain in (self.chain, self.client_signature) if chain for member in chain.members}
        return named | (self.own.key_types if self.own else set())

    def with_lists(self, client: GroupList, server: GroupList) -> TlsCase:
        """With these lists, of which either may be empty, and the group that they agree on."""
        case = replace(self, client_groups=client or (), server_groups=server or ())
        group = grouplist.agreed(case.client_list, case.shared_groups, case.server_list) or case.accepted_groups[0]
        if server and not client:
            case = replace(case, client_groups=case.client_list)
        return replace(case, group=group, key_shares=len(case.shared_groups))

    def columns(self) -> Row:
        """An option whose value is None has no column."""
        row = {
            "group": self.group.name,
            "signature": self.chain.name if self.chain else "any",
            "implementation": self.implementation or "",
            "provider": self.provider or "",
            "signature_provider": self.signature_provider or "",
            "certificates": self.own.name if self.own else "issued",
            "client_stack": self.client_stack,
            "server_stack": self.server_stack,
            "stack_build": self.stack_build,
            "chain_tag": self.chain_tag,
            "emulated_parts": self.emulated_parts,
            "client_groups": GroupList.of(self.client_groups).column(self.shared_groups),
            "server_groups": GroupList.of(self.server_groups).for_server(),
        }
        values = {name: getattr(self, name) for name in (*OPTIONS, "total_until")}
        values["client_signature"] = self.client_signature and self.client_signature.name
        return row | {name: value for name, value in values.items() if value is not None}


# The parser of each option.
OPTIONS = {each.name: each.metadata["parse"] for each in fields(TlsCase) if "parse" in each.metadata}


def described(columns: Row, *more: str) -> Row:
    """A case's columns or a row: the algorithms, who ran them, and only those further settings that are named."""
    kept = ["group", "signature", "implementation", "provider", "signature_provider", *more]
    return {name: columns[name] for name in (*kept, "round", "warmup", "status", "error") if name in columns}


def _over_tls(planned: Iterable[object]) -> set[TlsCase]:
    """A layer's case that speaks TLS is a TlsCase, or holds it as `case`."""
    return {case for each in planned if isinstance(case := getattr(each, "case", each), TlsCase)}


def groups_of(planned: Iterable[object]) -> set[Algorithm]:
    return {group for case in _over_tls(planned) for group in (*case.offered_groups, *case.accepted_groups)}


def need_full(planned: Iterable[object]) -> bool:
    """Whether a layer's cases sign with liboqs's full set."""
    used = {name for case in _over_tls(planned) for name in case.key_types}
    return any(algorithms.resolve(each.name).needs_full for each in signers.ALL if each.name in used)


def implementation(provider: str) -> str:
    return _IMPLEMENTATIONS.get(provider, provider)


def _pairs(pairs: Any) -> list[tuple[Any, Any]]:
    found = list(pairs.items()) if isinstance(pairs, Mapping) else names(pairs)
    if not found or not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in found):
        raise InputError(f"pairs must be a list such as [('x25519', 'Ed25519'), ('MLKEM768', 'ML-DSA-65')]: {pairs!r}.")
    return found


def matrix(
    groups: Names | None,
    signatures: Names | None,
    *,
    pairs: Pairs | None = None,
    client_groups: GroupLists | None = None,
    server_groups: GroupLists | None = None,
    any_signature: bool = False,
    stacks: Sequence[tuple[str, str]] = ((STOCK, STOCK),),
    **options: object,
) -> list[TlsCase]:
    """Every combination, or `pairs` in place of groups × signatures. Each option of TlsCase is one value or a list.

    `stacks` lists the client's and the server's.
    """
    if pairs is None:
        if groups is None and client_groups is None:
            raise InputError("Name at least one group, such as 'X25519MLKEM768'.")
        if signatures is None and not any_signature:
            raise InputError("Name at least one signature, such as 'Ed25519' or 'ML-DSA-65'.")
        pairs = list(itertools.product(listed(groups), listed(signatures)))
    resolved = [
        (
            None if group is None and client_groups else algorithms.resolve(group, "group"),
            None if signature is None and any_signature else pki.chain(signature),
        )
        for group, signature in _pairs(pairs)
    ]
    settings = [[OPTIONS[name](each, name) for each in listed(value)] for name, value in options.items()]
    axes: list[Any] = [resolved, grouplist.several(client_groups), grouplist.several(server_groups), stacks, *settings]
    if math.prod(len(set(axis)) for axis in axes) > MOST_CASES:
        raise InputError(f"That is over {MOST_CASES:,} combinations. Split them between several calls.")

    cases = []
    for (group, chain), offered, accepted, (near, far), *values in itertools.product(*map(dict.fromkeys, axes)):
        case = TlsCase(group=group or offered.shares()[0], chain=chain, client_stack=near, server_stack=far)
        cases.append(replace(case, **dict(zip(options, values, strict=True))).with_lists(offered, accepted))
    return list(dict.fromkeys(cases))


def from_arguments(
    arguments: Mapping[str, Any],
    *,
    stacks: Sequence[tuple[str, str]] = ((STOCK, STOCK),),
    server_name: str | None = None,
    remote: bool = False,
) -> list[TlsCase]:
    """The cases that a measuring call asks for, from all its arguments by name. It need not have every option.

    `server_name` is the name that the client expects. `remote` says that the server is the user's own.
    """
    signatures, certificates = arguments["signatures"], arguments.get("certificates")
    if certificates is not None and not remote and not _has_names(certificates):
        signatures = None  # one unnamed set of files replaces them. For a target, it only says whom to trust
    cases = matrix(
        arguments["groups"],
        signatures,
        pairs=arguments["pairs"],
        client_groups=arguments.get("client_groups"),
        server_groups=arguments.get("server_groups"),
        any_signature=remote or certificates is not None,
        stacks=stacks,
        **{name: arguments[name] for name in OPTIONS if name in arguments},
    )
    return _with_client_chains(_with_files(cases, certificates, server_name, remote))


def _with_client_chains(cases: list[TlsCase]) -> list[TlsCase]:
    """Only the mutual cases whose certificates the lab issues keep their client_signature."""
    kept = [case if case.mutual and not case.own else replace(case, client_signature=None) for case in cases]
    if any(case.client_signature for case in cases) and not any(case.client_signature for case in kept):
        raise InputError(
            "client_signature is a chain that the lab issues to the client, so it needs mutual=True and the lab's own "
            "server certificates. Beside your own files or a target, give client_chain and client_key in certificates."
        )
    return list(dict.fromkeys(kept))


def _has_names(certificates: Certificates | None) -> bool:
    """Whether it holds several sets of files, by name."""
    return isinstance(certificates, Mapping) and any(isinstance(each, Mapping) for each in certificates.values())


def _sets(certificates: Certificates | None) -> dict[str, object]:
    if certificates is None or not _has_names(certificates):
        return {"own": {} if certificates is None else certificates}
    sets: dict[str, object] = {str(name).strip(): files for name, files in certificates.items()}
    if len(sets) < len(certificates) or {"", "issued"} & set(sets):
        raise InputError("Give each set of certificates a name of its own. 'issued' is taken by the lab's.")
    return sets


def _with_files(
    cases: list[TlsCase], certificates: Certificates | None, server_name: str | None, remote: bool
) -> list[TlsCase]:
    """Each case with each set of files. Beside named sets, the cases that name a signature stay as the lab's own."""
    if certificates is None and not remote:
        if server_name:
            raise InputError("server_name applies to a target or to your own certificates. Leave it out.")
        return cases
    beside = [case for case in cases if case.chain] if _has_names(certificates) and not remote else []
    if not beside and any(case.send_root or case.profile != "minimal" for case in cases):
        raise InputError("send_root and profile apply to the lab's own certificates. Yours are sent as they are.")
    if not beside and not remote and any(case.stapled for case in cases):
        raise InputError("stapled applies to the lab's own certificates, and to a target.")
    if remote and any(case.server_groups or (case.chain and len(case.chain.members) > 1) for case in cases):
        raise InputError("A target has its own groups and issuers. Leave out server_groups, and name only the leaf.")
    if not remote:
        cases = [replace(case, chain=None, send_root=False, profile="minimal", stapled=False) for case in cases]

    needed = [] if remote else ["ca", "chain", "key"]
    if any(case.mutual for case in cases):
        needed += ["client_chain", "client_key"]
    found = []
    for name, files in _sets(certificates).items():
        contents = pki.read(files, needed)
        if remote and contents.keys() & {"chain", "key"}:
            raise InputError("A target has its own chain and key. Leave them out of certificates.")
        found += [replace(case, own=Own(name, tuple(contents.items()), server_name)) for case in cases]
    return list(dict.fromkeys(found + beside))
