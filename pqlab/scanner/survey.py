"""`pqlab.scan`."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd

from pqlab import algorithms, hosts
from pqlab.common.arguments import count, positive
from pqlab.measure import pki
from pqlab.measure.plan import HostLike
from pqlab.peers import target as targets
from pqlab.scanner.checks import OTHER_CONNECTIONS, Scan
from pqlab.scanner.connections import Connections, Limits

BUDGET_S = 20  # at the default rate and n; a slow path then gets fewer timed handshakes


def scan(
    target: str,
    *,
    server_name: str | None = None,
    ca: str | Path | None = None,
    require: str | None = None,
    n: int = 30,
    host: HostLike = None,
    timeout_s: float = 5,
    max_attempts: int = targets.MAX_ATTEMPTS,
    max_rate_per_s: float = targets.MAX_RATE_PER_S,
) -> pd.DataFrame:
    """Examines the TLS server at "host:port", which must be your own. Returns one row for each check.

    `require` adds a check that this group is negotiated. `n` handshakes are timed with the hybrid, and `n` with X25519.
    See docs/scan.md.
    """
    server = targets.parse(target)
    name = targets.host_name(server_name, "server_name") if server_name else server.host
    required = None if require is None else algorithms.resolve(require, "group")
    roots = None if ca is None else pki.read({"ca": ca}, ["ca"])["ca"]
    n, gap_s = count(n, "n", least=3), 1 / positive(max_rate_per_s, "max_rate_per_s", 1e6)
    most = int(algorithms.catalogue()["code_point"].count()) + OTHER_CONNECTIONS + 2 * (n + 1)
    targets.check_count(most, count(max_attempts, "max_attempts"))
    limits = Limits(positive(timeout_s, "timeout_s", 3600), gap_s, max(BUDGET_S, most * gap_s))

    place = hosts.get(host)
    place.prepare()
    with place.exclusive(), place.single(network=True) as box:
        findings = Scan(Connections(box, server, name, roots, limits)).findings(n, required)
        return pd.DataFrame([asdict(finding) for finding in findings])
