"""The `certificates` argument: one set of the user's own files, or several by name."""

from collections.abc import Mapping
from dataclasses import replace

from pqlab.errors import InputError
from pqlab.measure import pki
from pqlab.measure.cases import Case, Certificates, Names, Own


def named(certificates: Certificates | None) -> bool:
    """Whether it holds several sets of files, by name."""
    return isinstance(certificates, Mapping) and any(isinstance(each, Mapping) for each in certificates.values())


def _sets(certificates: Certificates | None) -> dict[str, object]:
    if certificates is None or not named(certificates):
        return {"own": {} if certificates is None else certificates}
    sets: dict[str, object] = {str(name).strip(): files for name, files in certificates.items()}
    if len(sets) < len(certificates) or {"", "issued"} & set(sets):
        raise InputError("Give each set of certificates a name of its own. 'issued' is taken by the lab's.")
    return sets


def issued(signatures: Names | None, certificates: Certificates | None, remote: bool = False) -> Names | None:
    """The signatures that count. One unnamed set of files replaces them, unless it only says whom to trust."""
    return signatures if certificates is None or remote or named(certificates) else None


def apply(cases: list[Case], certificates: Certificates | None, server_name: str | None, remote: bool) -> list[Case]:
    """Each case with each set of files. Beside named sets, the cases that name a signature stay as the lab's own."""
    if certificates is None and not remote:
        if server_name:
            raise InputError("server_name applies to a target or to your own certificates. Leave it out.")
        return cases
    beside = [case for case in cases if case.chain] if named(certificates) and not remote else []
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
