import os
import sys
from pathlib import Path

import pytest

import pqlab
from pqlab.errors import Unavailable

# No test is timed, so they need not queue for the host as measurements do.
os.environ["PQLAB_LOCK_HELD"] = "1"


def prepared(name):
    try:
        host = pqlab.hosts.get(name)
    except Unavailable as reason:
        # Only Docker may be missing from a Linux machine. Elsewhere, the local host always is.
        if name == "docker" or sys.platform != "linux":
            pytest.skip(f"the {name} host is missing: {reason}")
        raise
    host.prepare()
    return host


@pytest.fixture(scope="session", params=["local", "docker"])
def host(request):
    return prepared(request.param)


@pytest.fixture(scope="session")
def local():
    return prepared("local" if sys.platform == "linux" else "docker")


@pytest.fixture(scope="session")
def docker_host():
    return prepared("docker")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the folder ../shared, with the studies' captures, is absent")
    return folder
