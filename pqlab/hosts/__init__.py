"""Where endpoints run."""

import os

from pqlab.hosts.base import Host
from pqlab.hosts.endpoint import Endpoint, Process
from pqlab.hosts.local import LocalHost

__all__ = ["Endpoint", "Host", "Process", "get"]


def get(host: "str | Host | None" = None) -> Host:
    if isinstance(host, Host):
        return host
    return LocalHost(host or os.environ.get("PQLAB_HOST") or "local")
