"""Warnings about the machine under an endpoint, from what the endpoint reports."""

from collections.abc import Iterator, Sequence

from pqlab.hosts.endpoint import Endpoint

PI_THROTTLED_NOW = 0xF  # under-voltage, capped, throttled, soft temperature limit


def at_start(endpoints: Sequence[Endpoint]) -> Iterator[str]:
    """For the endpoints of one machine."""
    kinds = {endpoint.facts["core_kind"] for endpoint in endpoints}
    if kinds == {"performance", "efficiency"}:
        yield (
            "One end runs on a performance core and the other on an efficiency core, so their times are not alike. "
            "Name two cores of one kind under `cores` in the hosts file."
        )
    quota = endpoints[0].facts["cpu_quota"]
    if quota is not None and quota < 2:
        yield (
            f"This host may use only {quota:g} CPU's worth of time, and is paused whenever it has used that up, which "
            "lengthens the tails. Use a machine of your own for figures that you publish."
        )


def at_end(endpoint: Endpoint) -> Iterator[str]:
    before = endpoint.facts["throttled"]
    if before is None:
        return
    after, _ = endpoint.call("throttled", cpu=endpoint.cpus[0])
    if after != before or throttled_now(after):
        yield (
            f"The CPU was throttled during this run (its record went from {before} to {after}), so the times are too "
            "long and uneven. Cool it, check its power supply, and measure again."
        )


def throttled_now(record: str | None) -> bool:
    """Only a Raspberry Pi's flags tell. x86 keeps a count."""
    return record is not None and record.startswith("0x") and bool(int(record, 16) & PI_THROTTLED_NOW)
