"""Reads the user's own certificates and keys."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pqlab.errors import InputError

FILES = ("ca", "chain", "key", "client_chain", "client_key")
LARGEST_FILE_BYTES = 16 * 2**20


def read(files: Any, needed: Iterable[str]) -> dict[str, bytes]:
    """The contents of the user's files, given as a mapping from FILES to paths."""
    if not isinstance(files, Mapping) or not set(files) <= set(FILES):
        raise InputError(f"certificates must map some of {', '.join(FILES)} to files, and is {files!r}.")
    if missing := [role for role in needed if not files.get(role)]:
        raise InputError(f"certificates lacks {' and '.join(missing)}. Give the path of each, in PEM or DER.")
    contents = {}
    for role, path in files.items():
        if path is None:
            continue
        try:
            with Path(str(path)).expanduser().open("rb") as file:
                contents[role] = file.read(LARGEST_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(f"Cannot read certificates[{role!r}], {path}: {error.strerror}. Check the path.") from None
        if len(contents[role]) > LARGEST_FILE_BYTES:
            raise InputError(f"certificates[{role!r}], {path}, is over 16 MiB, more than TLS can carry.")
    return contents
