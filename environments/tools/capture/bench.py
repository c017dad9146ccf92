"""The toolbox's side of the capture benchmark.

Usage: python3 -m capture.bench, then one of
    repeat SEED SEED_KEYS COPIES CAPTURE KEYS | tshark CAPTURE KEYS | pyshark CAPTURE KEYS PACKETS
"""

import asyncio
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from capture.file import Capture, pcap_header, pcap_packet
from capture.keys import FIELDS, OPTIONS

ETHERNET = 1
TRANSPORT_FIELDS = ["frame.time_epoch", "tcp.stream", "tcp.srcport", "tcp.flags", "tcp.len"]


def repeat(seed: str, seed_keys: str, copies: str, capture: str, keys: str) -> dict[str, Any]:
    """Repeats a real capture with later times and other addresses. The key log grows alike, with unused secrets."""
    frames = [(at, data) for at, _, _, _, data in Capture(Path(seed), Path()).frames() if data[12:14] == b"\x08\0"]
    span = max(frames)[0] - min(frames)[0] + 10**7
    lines = [line.split() for line in Path(seed_keys).read_text().splitlines() if len(line.split()) == 3]
    with open(capture, "wb") as file, open(keys, "w") as log:
        file.write(pcap_header(ETHERNET))
        for copy in range(int(copies)):
            net = b"\x0a" + copy.to_bytes(2)
            for at, data in frames:
                file.write(pcap_packet(at + copy * span, data[:26] + net + data[29:30] + net + data[33:]))
            randoms = {random: os.urandom(32).hex() if copy else random for _, random, _ in lines}
            log.writelines(f"{label} {randoms[random]} {secret}\n" for label, random, secret in lines)
    return {"packets": len(frames) * int(copies), "bytes": os.path.getsize(capture)}


def tshark(capture: str, keys: str) -> dict[str, Any]:
    """One pass over the whole file for the same fields, with the output thrown away."""
    command = ["tshark", "-n", "-r", capture, "-T", "fields"]
    command += ["-o", f"tls.keylog_file:{keys}", "-o", "tcp.reassemble_out_of_order:TRUE", *OPTIONS]
    command += [word for field in (*TRANSPORT_FIELDS, *FIELDS) for word in ("-e", field)]
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {"seconds": time.perf_counter() - start, "cpu_s": usage.ru_utime + usage.ru_stime}


def pyshark(capture: str, keys: str, packets: str) -> dict[str, Any]:
    """pyshark's rate once it has started."""
    from pyshark import FileCapture

    asyncio.set_event_loop(asyncio.new_event_loop())
    options = ["-o", f"tls.keylog_file:{keys}", "-c", packets]
    with FileCapture(capture, keep_packets=False, custom_parameters=options) as shark:
        times = [time.perf_counter() for _ in shark]
    return {"packets_per_s": (len(times) - 1) / (times[-1] - times[0])}


if __name__ == "__main__":
    jobs: dict[str, Any] = {"repeat": repeat, "tshark": tshark, "pyshark": pyshark}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))
