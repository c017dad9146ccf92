"""A toolbox as one file: a gzipped tar of its files, led by a member that names it."""

import gzip
import re
import tarfile
import zlib
from pathlib import Path
from typing import IO, cast

from pqlab.errors import InputError
from pqlab.hosts import toolbox
from pqlab.hosts.base import Host

PREFIX = "pqlab-toolbox-"


def save(host: Host, path: Path, full: bool = False) -> None:
    if path.exists() or not path.absolute().parent.is_dir():
        raise InputError(f"{path} exists already, or its folder does not. Name a new file.")
    host.prepare(full)
    with toolbox.making(path.absolute()) as partial, gzip.open(partial, "wb", compresslevel=1) as file:
        file.write(tarfile.TarInfo(PREFIX + toolbox.name(full, host.arch)).tobuf())
        host.export(full, cast(IO[bytes], file))


def load(host: Host, path: Path) -> None:
    try:
        with gzip.open(path) as file:
            named = re.match(rf"{PREFIX}(\w+)-(core|full)-(\w+)".encode(), file.read(100))
            if not named:
                raise gzip.BadGzipFile("it does not name a toolbox")
            digest, liboqs, arch = (part.decode() for part in named.groups())
            if arch != host.arch:
                raise InputError(f"{path} is for {arch}, and host {host.name} is {host.arch}. Save it with --arch.")
            if digest != toolbox.digest():
                raise InputError(
                    f"{path} was saved by another version of pqlab. Install the same one on both machines."
                )
            while file.read(1 << 20):  # to the checksum, before anything is installed
                pass
            file.seek(tarfile.BLOCKSIZE)
            host.adopt(liboqs == "full", cast(IO[bytes], file))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be loaded ({error}). Give a whole file from `pqlab toolbox save`.") from None
