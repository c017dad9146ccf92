"""Takes private keys, user names, addresses and absolute paths out of what is about to be stored."""

import contextlib
import hmac
import ipaddress
import math
import os
import re
import secrets
import socket
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import asdict, is_dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from pqlab.common import paths

_UNMISTAKABLE = [
    (r"-----BEGIN [A-Z0-9 -]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z0-9 -]*PRIVATE KEY-----|\Z)", "<private key>"),
    (r"\b[a-zA-Z][a-zA-Z0-9+]{1,15}://[^\s'\"<>)]+", "<address>"),
]
_PATTERNS = [
    *_UNMISTAKABLE,
    (r"(?<=['\"])(?:/|[A-Za-z]:\\)[\w.][^'\"\n]*(?=['\"])", "<path>"),  # quoted, so it may hold spaces
    (r"(?<![\w./<>)\]%*])(?:~[\w.-]*)?/[\w.][^\s'\"<>:,;()]*", "<path>"),
    (r"\b[A-Za-z]:\\[^\s'\"<>:,;]+", "<path>"),
    (r"(?<![\w.+-])[\w.+-]+@[A-Za-z][\w-]*(?:\.[\w-]+)*", "<address>"),
    (r"(?<![\w.+-])(?:[\w.+-]+@)?(?:\d{1,3}\.){3}\d{1,3}(?![\w+-]|\.\d)", "<address>"),  # not a kernel's 6.6.87.2-x
    (r"(?<![\w:])(?:[0-9a-fA-F]{2}:){5}[0-9a-fA-F]{2}(?![\w:])", "<address>"),
]
# A name that the user chose may hold "lab@home", "OpenSSL 3.5.0.1" or "wifi /5GHz". Only what is surely private goes.
_IN_A_NAME = [
    *_UNMISTAKABLE,
    (r"(?<![\w./<>])(?:~[\w.-]*|/[\w.-]+)/[^\s'\"]+|\b[A-Za-z]:\\[^\s'\"]+", "<path>"),
    (r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+", "<address>"),
    (r"^(?:\d{1,3}\.){3}\d{1,3}\b|(?<![\w.])\d{2,3}(?:\.\d{1,3}){3}\b", "<address>"),
]
_NAME_KEYS = {"run", "host", "link", "label", "certificates"}
_TAG_DIGITS = 12
_TAG = re.compile(rf"#[0-9a-f]{{{_TAG_DIGITS}}}|<address> #[0-9a-f]+")
_IPV6 = re.compile(r"(?<![\w:])[0-9a-fA-F]{0,4}(?::[0-9a-fA-F]{0,4}){2,7}(?![\w:])")
_ADDRESS_KEYS = {"target", "address", "hostname", "server_name", "servername", "sni", "scheduler", "user", "username"}
_FREE_TEXT_KEYS = {"parameters", "warnings", "error", "errors", "fault"}
# Accounts and machine names that identify nobody, and are also words of our own messages.
_ANONYMOUS = {"root", "user", "admin", "pi", "test", "docker", "local", "localhost", "server", "client", "lab", "pqlab"}


def _secret() -> bytes:
    path = paths.cache() / "tag-secret"
    if not path.exists():
        with tempfile.NamedTemporaryFile(dir=path.parent) as draft:  # readable by this user only
            draft.write(secrets.token_bytes(32))
            draft.flush()
            with contextlib.suppress(FileExistsError):  # another process was first
                os.link(draft.name, path)
    return path.read_bytes()


def tag(text: str) -> str:
    """A stand-in for `text`, such as "#3f2a9c01d4e7". It is keyed by a secret that stays in this user's cache."""
    return "#" + hmac.digest(_secret(), text.encode(errors="surrogateescape"), "sha256").hex()[:_TAG_DIGITS]


def private_words(manifests: Iterable[Mapping[str, Any]] = ()) -> list[str]:
    """Names that no pattern could recognise: this account, this machine, and the servers that were measured."""
    words = {Path.home().name, socket.gethostname()}
    for manifest in manifests:
        for key, value in dict(manifest.get("parameters") or {}).items():
            if _is_address(key, value):
                words |= {value, value.rsplit(":", 1)[0]}
    return sorted((word for word in words if len(word) > 2 and word.lower() not in _ANONYMOUS), key=len, reverse=True)


def _is_address(key: object, value: object) -> bool:
    return key in _ADDRESS_KEYS and isinstance(value, str) and value != "" and not _TAG.fullmatch(value)


def _ipv6(match: re.Match[str]) -> str:
    try:
        return "<address>" if int(ipaddress.IPv6Address(match[0])) else match[0]
    except ValueError:
        return match[0]


def scrub_text(text: str, words: Iterable[str] = ()) -> str:
    if " " in str(Path.home()):
        text = text.replace(str(Path.home()), "/home")
    for pattern, replacement in _PATTERNS:
        text = re.sub(pattern, replacement, text)
    text = _IPV6.sub(_ipv6, text)
    for word in words:
        text = re.sub(rf"(?<![\w<-]){re.escape(word)}(?![\w>-])", "<name>", text)
    return text


def _scrub_name(name: str) -> str:
    for pattern, replacement in _IN_A_NAME:
        name = re.sub(pattern, replacement, name)
    return _IPV6.sub(_ipv6, name)


def _scrub_entry(key: object, value: Any, words: Iterable[str], free_text: bool) -> Any:
    if _is_address(key, value):
        return "<address>"
    if key in _NAME_KEYS and isinstance(value, str) and not free_text:
        return _scrub_name(value)
    return scrub(value, words, free_text=free_text or key in _FREE_TEXT_KEYS)


def scrub(value: Any, words: Iterable[str] = (), *, free_text: bool = False) -> Any:
    """A copy that is safe to publish and is strict JSON. `words` are removed from free text only."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, Mapping):
        return {scrub_text(str(key)): _scrub_entry(key, item, words, free_text) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [scrub(item, words, free_text=free_text) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, bytes):
        return f"<{len(value)} bytes>"
    if isinstance(value, PurePath) and value.is_absolute():
        return "<path>"
    return scrub_text(str(value), words if free_text else ())


def scrub_column(column: pd.Series, words: Iterable[str]) -> pd.Series:
    """A text column made safe. Labels that differed still differ afterwards, so that nothing gets pooled."""

    def clean(value: Any) -> Any:
        if not isinstance(value, str | PurePath):
            return scrub(value) if isinstance(value, list | tuple | dict) else value
        text = str(value)
        if column.name in _FREE_TEXT_KEYS:
            return scrub_text(text, words)
        safe = _scrub_entry(column.name, text, (), free_text=False)
        return text if safe == text else f"{safe} {tag(text)}"

    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        return column.map(clean)
    cleaned = {value: clean(value) for value in column.dropna().unique()}
    return column if all(old == new for old, new in cleaned.items()) else column.map(cleaned)
