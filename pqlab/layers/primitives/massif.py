"""Peak heap and stack of each operation, from valgrind's massif. environments/primitive/memory.c is the other half."""

import re

from pqlab.hosts import Endpoint

# The steps of memory.c's ballast. A peak above one step would hide the next operation's.
_LIMITS = {"heap": 64 << 20, "stack": 16 << 20}
_FIELDS = {"heap": "mem_heap_B", "stack": "mem_stacks_B"}
_MASSIF = [
    *["valgrind", "--quiet", "--tool=massif", "--vgdb=no", "--massif-out-file=/dev/null", "--depth=1"],
    *["--peak-inaccuracy=0", "--time-unit=B", "--max-snapshots=10"],
    # By default a frame above 2 MB is taken for a switch of stacks, and not counted.
    *[f"--main-stacksize={128 << 20}", f"--max-stackframe={128 << 20}"],
]
_OPTIONS = {"heap": [], "stack": ["--heap=no", "--stacks=yes"]}


class Unprofiled(Exception):
    """Why massif gave no figure."""


def peaks(endpoint: Endpoint, program: str, kind: str, arguments: list[str], limit_s: float) -> list[int]:
    """Bytes of "heap" or "stack" that each of the three operations adds at its peak."""
    command = ["timeout", "--signal=KILL", f"{limit_s:f}", *_MASSIF, *_OPTIONS[kind], program, kind, *arguments]
    done = endpoint.run(command, timeout=limit_s + 30, check=False)
    if done.returncode in (124, 137, -9):
        raise Unprofiled(f"valgrind did not finish the {kind} run in {limit_s:g} s. Raise memory_budget_s.")
    if done.returncode:
        lines = [line for raw in done.stderr.splitlines() if (line := re.sub(r"^==\d+==", "", raw).strip())]
        raise Unprofiled(f"valgrind failed in the {kind} run (exit {done.returncode}): {' '.join(lines[:2])}")

    def highest(name: str) -> int:
        return max(map(int, re.findall(rf"^{_FIELDS[kind]}=(\d+)$", endpoint.get(name).decode(), re.MULTILINE)))

    found = [highest(f"after.{operation}") - highest(f"before.{operation}") for operation in range(3)]
    if max(found) >= _LIMITS[kind]:
        raise Unprofiled(f"An operation takes more {kind} than the {_LIMITS[kind] >> 20} MiB that can be profiled.")
    return found
