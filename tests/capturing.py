"""What the tests of captures share."""

import re
import warnings

import pandas as pd
import pcaps

from pqlab.capture.analysis import examine
from pqlab.capture.rows import tidy
from pqlab.errors import LabWarning


class Reader:
    """pqlab.analyze on bytes, in one endpoint for many tests. A warning that no test expects is an error."""

    def __init__(self, box, folder):
        self.box, self.capture, self.log = box, folder / "it's a $(file)", folder / "log"
        self.said = ""

    def __call__(self, data, keys=None, warns=None):
        self.capture.write_bytes(data)
        self.log.write_bytes(keys or b"")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", LabWarning)
            rows = tidy(examine(self.box, self.capture, self.log if keys else None))
        self.said = " ".join(str(each.message) for each in caught if each.category is LabWarning)
        assert re.search(warns, self.said) if warns else not self.said, self.said
        return rows


def tshark(box, data, keys, *fields, options=()):
    """tshark's own reading of a whole file: a row for each frame, with `at` in ms."""
    box.put("whole", data)
    box.put("whole.keys", keys)
    command = ["tshark", "-r", "whole", "-o", "tls.keylog_file:whole.keys", "-T", "fields", *options]
    text = box.run([*command, *(word for field in ("frame.time_relative", *fields) for word in ("-e", field))]).stdout
    frames = pd.DataFrame([line.split("\t") for line in text.splitlines()], columns=["at", *fields])
    return frames.assign(at=1000 * frames["at"].astype(float))


def connection(packets, row):
    return [(time, ip) for time, ip in packets if set(pcaps.ports(ip)) == {row.client_port, row.server_port}]


def same(rows, expected, ignore=(), within=1e-9):
    ignore = [name for name in rows if name.endswith(tuple(ignore))]
    pd.testing.assert_frame_equal(
        rows.drop(columns=ignore), expected.drop(columns=ignore), check_dtype=False, rtol=0, atol=within
    )
