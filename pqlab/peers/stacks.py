"""The TLS libraries that a peer can be made of, and how an endpoint gets each."""

import contextlib
from collections.abc import Iterable

from pqlab.common import arguments
from pqlab.errors import Unavailable
from pqlab.hosts import Endpoint, Host, stages

DEFAULT = "openssl"
# Each but the default is the stage of that name, whose program is bin/pqlab-probe-NAME.
BUILT_IN = (DEFAULT, "aws-lc", "rustls", "go")
_SPELLINGS = {"golang": "go", "crypto/tls": "go", "libssl": DEFAULT}


def resolve(name: str, host_stacks: Iterable[str] = ()) -> str:
    """The stack that `name` spells: a built-in one, or one that a host declares."""
    return arguments.choice(name, "stack", (*BUILT_IN, *host_stacks), _SPELLINGS)


def prepare(host: Host, names: Iterable[str]) -> None:
    """Builds what is missing. `command` gives the reason for a stack that could not be built."""
    for name in dict.fromkeys(names):
        if name != DEFAULT:
            with contextlib.suppress(Unavailable):
                stages.build(host, name)


def command(host: Host, endpoint: Endpoint, name: str) -> list[str]:
    """How to start the peer in this endpoint, where it is installed if need be. Raises Unavailable with the reason."""
    if name == DEFAULT:
        return ["pqlab-probe"]
    return [f"{stages.install(host, endpoint, name)}/bin/pqlab-probe-{name}"]
