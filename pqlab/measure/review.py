"""Warns where a finished run over TLS measured something other than its settings suggest."""

from collections.abc import Sequence

from pqlab.grouplist import GroupList
from pqlab.measure.cases import TlsCase
from pqlab.measure.run import Run


def tls(run: Run, cases: Sequence[TlsCase]) -> None:
    for case in cases:
        first = next((group for group in GroupList.of(case.server_groups) if group in case.offered_groups), case.group)
        if first != case.group:
            run.warn(
                f"With server_groups={case.server_list.for_server()!r}, a client that knows {first.name} gets "
                f"{case.group.name}: as in OpenSSL, groups joined by a colon are equally good. To prefer one, "
                "even at the price of a retry, write a slash after it."
            )
            break
    if all(case.compression == "none" for case in cases):
        return
    rows = run.rows(["compression", "compression_sent", "resumed", "signature", "emulated_parts"])
    full = rows[(rows["status"] == "ok") & rows["resumed"].eq(False)]
    plain = full[full["compression"].ne("none") & full["compression_sent"].eq("none")]
    if len(plain):
        run.warn(
            f"Certificates of {', '.join(plain['signature'].unique())} were sent uncompressed, though compression "
            "was offered. The compression_sent column says what each attempt carried."
        )
