"""Where endpoints run, by name."""

import os
from collections.abc import Sequence

from pqlab.errors import InputError, Unavailable
from pqlab.hosts.base import Host
from pqlab.hosts.endpoint import Endpoint, Process
from pqlab.hosts.inside import InsideHost, in_toolbox
from pqlab.hosts.local import LocalHost

__all__ = ["Endpoint", "Host", "Process", "get", "names"]
BUILT_IN = ("docker", "local", "inside")


def names() -> list[str]:
    """The hosts of the hosts file."""
    from pqlab.hosts import file

    return list(file.read())


def get(host: "str | Sequence[str] | Host | None" = None) -> Host:
    """A host by name; "a->b" or ("a", "b") puts the client on a and the server on b.

    With no name: PQLAB_HOST, else the toolbox that we are in, else Docker if an engine answers, else local.
    """
    if isinstance(host, Host):
        return host
    host = host or os.environ.get("PQLAB_HOST", "").strip()
    if not host:
        return _default()
    ends = host.split("->") if isinstance(host, str) else host
    if not isinstance(ends, list | tuple) or len(ends) > 2 or not all(isinstance(end, str) for end in ends):
        raise InputError(f'host must be a name, or "client->server" with two names, not {host!r}.')
    if len(ends) == 2:
        from pqlab.hosts.split import SplitHost

        return SplitHost(*map(_named, ends))
    return _named(ends[0])


def _named(name: str) -> Host:
    match name.strip().lower():
        case "local":
            return LocalHost()
        case "inside":
            return InsideHost()
        case "docker":
            from pqlab.hosts.docker import DockerHost

            return DockerHost()
    from pqlab.hosts import file

    return file.host(name, BUILT_IN)


def _default() -> Host:
    if in_toolbox():
        return InsideHost()
    try:
        return _named("docker")
    except Unavailable as no_engine:
        # Falling back from an engine that the user chose would measure the wrong machine.
        if os.environ.get("DOCKER_HOST", "unix").partition(":")[0] != "unix":
            raise
        try:
            return LocalHost()
        except Unavailable as no_namespaces:
            raise Unavailable(f"{str(no_engine).partition('. ')[0]}. {no_namespaces}") from None
