"""One connection, packet by packet."""

from numbers import Integral

import pandas as pd

from pqlab import hosts
from pqlab.capture import rows as reducer
from pqlab.capture.analysis import File, examine, files
from pqlab.errors import InputError
from pqlab.hosts import Host


def inspect(
    capture: File, keylog: File | None = None, *, connection: int = 0, limit: int = 200, host: str | Host | None = None
) -> pd.DataFrame:
    """One row for each packet of a connection, as pyshark reads it, up to `limit` packets.

    `connection` is a row number of `analyze`'s table. An OpenVPN connection ends with its first data packet.
    """
    if not isinstance(connection, Integral) or isinstance(connection, bool):
        raise InputError(f"connection must be a row number of analyze's table, not {connection!r}.")
    if not isinstance(limit, Integral) or not 1 <= limit <= 5000:
        raise InputError(f"limit must be a number of packets from 1 to 5000, not {limit!r}.")
    path, keys = files(capture, keylog)
    with hosts.get(host).single() as box:
        rows = examine(box, path, keys)
        if not -len(rows) <= connection < len(rows):
            raise InputError(f"{path.name} has {len(rows)} connections, counted from 0: there is no {connection}.")
        row = rows.iloc[[connection]]
        wanted = row.iloc[0].to_json()
        report = reducer.run_tool(box, "capture_inspect", "capture", wanted, str(limit), "keys" if keys else "")
    about = reducer.tidy(row).iloc[0]
    packets = pd.DataFrame(report["packets"])
    return packets.assign(connection=row.index[0], layer=about["layer"], group=about["group"])
