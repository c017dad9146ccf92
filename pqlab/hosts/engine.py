"""Reaching a Docker engine: by socket, TLS or one shared ssh login."""

import contextlib
import json
import os
import socket
import struct
import subprocess
import time
import urllib.parse
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docker
import requests
import urllib3

from pqlab.errors import HostError, Unavailable
from pqlab.hosts import owner

FAULTS = (docker.errors.DockerException, requests.RequestException, urllib3.exceptions.HTTPError)

_logins: dict[str, docker.DockerClient] = {}


def default_address() -> tuple[str, Any]:
    """Where the `docker` command would connect, and with which TLS settings. The SDK itself ignores contexts."""
    if os.environ.get("DOCKER_HOST"):
        settings = docker.utils.kwargs_from_env()
        return settings["base_url"], settings.get("tls", False)
    config = docker.utils.config.find_config_file()
    name = os.environ.get("DOCKER_CONTEXT") or (json.loads(Path(config).read_text()) if config else {}).get(
        "currentContext"
    )
    context = docker.ContextAPI.get_context(name or "default")
    if context is None:
        raise Unavailable(f"Docker has no context {name!r}. Choose one with `docker context use`.")
    return context.Host.replace("http+unix://", "unix://"), context.TLSConfig or False


def connect(address: str, tls: Any) -> tuple[docker.DockerClient, dict[str, Any]]:
    """A client, and what the engine says of itself."""
    if address in _logins:
        with contextlib.suppress(*FAULTS):
            return _logins[address], _logins[address].info()
    stack = contextlib.ExitStack()
    try:
        url = stack.enter_context(_tunnel(address)) if address.startswith("ssh://") else address
        client = docker.DockerClient(url, version="1.41", tls=tls, timeout=15)
        client.api.trust_env = False  # or REQUESTS_CA_BUNDLE would replace the engine's own CA
        info = client.info()
    except FAULTS as error:
        stack.close()
        if "Permission denied" in str(error):
            raise Unavailable(
                "This user may not use Docker: `sudo usermod -aG docker $USER`, then log in again."
            ) from None
        cause = str(error).rpartition(", ")[2].strip("()'\" ") if address.startswith("unix") else str(error)
        raise Unavailable(
            f"No Docker engine answers at {address} ({cause}). Start Docker there and check that this user may use "
            "it, or on Linux set PQLAB_HOST=local."
        ) from None
    client.api.timeout = 600
    weakref.finalize(client, stack.close)
    if address.startswith("ssh://"):
        _logins[address] = client
    return client, info


def _ssh(address: str) -> list[str]:
    parts = urllib.parse.urlsplit(address)
    config = ["-F", os.environ["PQLAB_SSH_CONFIG"]] if os.environ.get("PQLAB_SSH_CONFIG") else []
    user = ["-l", parts.username] if parts.username else []
    port = ["-p", str(parts.port)] if parts.port else []
    machine = parts.netloc.rpartition("@")[2].removesuffix(f":{parts.port}").strip("[]")  # .hostname would lower it
    return [*config, *user, *port, "--", machine]


def machine_name(address: str) -> str | None:
    """The name on the network of the machine that an engine is on."""
    if not address.startswith("ssh://"):
        return None if address.startswith("unix") else urllib.parse.urlsplit(address).hostname
    settings = subprocess.run(["ssh", "-G", *_ssh(address)], capture_output=True, text=True).stdout
    return dict(line.partition(" ")[::2] for line in settings.splitlines()).get("hostname")


@contextlib.contextmanager
def _tunnel(address: str) -> Iterator[str]:
    """The engine's socket, forwarded by the user's own ssh: their config, agent and known hosts, and one login."""
    remote = urllib.parse.urlsplit(address).path.rstrip("/") or "/var/run/docker.sock"
    options = "BatchMode=yes ConnectTimeout=15 ServerAliveInterval=10 ExitOnForwardFailure=yes ControlPath=none"
    with owner.scratch() as folder, (folder / "log").open("wb") as log:
        near = folder / "docker.sock"
        command = ["ssh", "-T", "-L", f"{near}:{remote}", *(f"-o{option}" for option in options.split())]
        # `cat` holds the login open until our end of its pipe closes, even by kill -9.
        with subprocess.Popen(
            [*command, *_ssh(address), "cat"], stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
        ) as ssh:
            try:
                deadline = time.monotonic() + 60
                while not near.exists():
                    if ssh.poll() is not None or time.monotonic() > deadline:
                        raise Unavailable(
                            f"Cannot log in to {address}: {(folder / 'log').read_text().strip()} Make plain `ssh` to "
                            "it work with no prompt first: accept its host key, and add your key to the agent."
                        )
                    time.sleep(0.02)
                yield f"unix://{near}"
            finally:
                ssh.terminate()


@contextlib.contextmanager
def explained(host: str) -> Iterator[None]:
    try:
        yield
    except FAULTS as error:
        said = getattr(error, "explanation", None) or f"the connection dropped ({type(error).__name__})"
        raise HostError(
            f"Docker on host {host}: {said}. Check it with `pqlab doctor`, then run `pqlab clean`."
        ) from None


class Attachment:
    """A container's standard input and output, as a plain stream."""

    def __init__(self, api: docker.APIClient, container: str) -> None:
        self._attached = api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        self._socket: socket.socket = getattr(self._attached, "_sock", self._attached)
        self._pending = b""
        self.sendall, self.settimeout = self._socket.sendall, self._socket.settimeout

    def recv(self, size: int) -> bytes:
        """The next frame of standard output."""
        errors = b""
        while True:
            kind, length = struct.unpack("!B3xI", self._pending[:8].ljust(8, b"\xff"))
            if len(self._pending) >= 8 + length:
                data, self._pending = self._pending[8 : 8 + length], self._pending[8 + length :]
                if kind == 1 and data:
                    return data
                errors += data
            elif more := self._socket.recv(size):
                self._pending += more
            elif errors:
                raise ConnectionError(errors.decode().strip()[-300:])
            else:
                return b""

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        self._attached._response.close()
