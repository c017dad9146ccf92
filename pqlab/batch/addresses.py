"""Keeps the names and addresses of a user's servers out of a results folder."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from pqlab import schema
from pqlab.common import privacy

KEYS = {argument for argument, settings in schema.ARGUMENTS.items() if "target" in settings}


def find(value: object, key: object = "") -> Iterator[str]:
    """Each address in these parameters, and its host without the port."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from find(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from find(item, key)
    elif key in KEYS and isinstance(value, str):
        host = re.sub(r"^\w+://|(:\d+)?(/.*)?$", "", value.strip()).strip("[]")
        yield from filter(None, [value.strip(), host])


def hide(value: Any, addresses: Collection[str]) -> Any:
    """`value` with a tag for each address. A bare name, such as `web`, counts only alone or in quotes."""
    if not addresses:
        return value
    if isinstance(value, dict):
        return {key: item if key == "image/png" else hide(item, addresses) for key, item in value.items()}
    if isinstance(value, list):
        return [hide(item, addresses) for item in value]
    if not isinstance(value, str):
        return value
    forms = [
        rf"(?<![^'\"]){re.escape(each)}(?![^'\"])" if _bare(each) else re.escape(each)
        for each in sorted(addresses, key=len, reverse=True)
    ]
    return re.sub("|".join(forms), lambda match: privacy.tag(match[0]), value, flags=re.IGNORECASE)


def hide_in_notebook(text: str, addresses: Collection[str]) -> str:
    """A bare name may be a word of the file's format, so it is looked for only in what the user and errors wrote."""
    if not addresses or not text:
        return text
    notebook = hide(json.loads(text), [each for each in addresses if not _bare(each)])
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    for part in (notebook["metadata"].get("papermill", {}), *notebook["cells"], *outputs):
        for key in part.keys() & {"parameters", "source", "text", "evalue", "traceback"}:
            part[key] = hide(part[key], addresses)
    return json.dumps(notebook, indent=1, ensure_ascii=False)


def _bare(address: str) -> bool:
    return not re.search(r"[.:]", address)
