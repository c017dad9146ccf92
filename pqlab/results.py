"""Stored runs: a folder that holds the samples as Parquet and a JSON manifest."""

import copy
import hashlib
import json
import os
import re
import shutil
import uuid
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from pqlab import schema
from pqlab.common import copies, files, privacy
from pqlab.errors import InputError, LabWarning
from pqlab.version import __version__

FORMAT = "pqlab-run"
FORMAT_VERSION = 1
SAMPLES = "samples.parquet"
MANIFEST = "manifest.json"
SKIPPED = (".tmp", ".partial", ".unused")  # the endings of folders that are read only if they are asked for
COMPACT_ROWS = 1_000_000  # from here on, text columns load as categoricals
_CALL_ID = re.compile(r"[0-9a-f]{16}")
_RUN_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")

Location = str | os.PathLike[str]


class _CallId(str):
    """A value of the `measurement` column: the id of a call, which carries that call's manifest.

    pandas drops a table's `attrs` when it joins tables, and keeps the objects in its columns. All rows of a call
    share one of these, and to every other program it is plain text.
    """

    manifest: dict[str, Any]


def _furthest(manifests: Iterable[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """One manifest for each id. A call that was also stored before its end has several."""
    found: dict[str, dict[str, Any]] = {}
    for manifest in manifests:
        known = found.setdefault(manifest["id"], manifest)
        if (known.get("duration_s") or 0) < (manifest.get("duration_s") or 0):
            found[manifest["id"]] = manifest
    return found


def with_manifests(samples: pd.DataFrame, *manifests: dict[str, Any]) -> pd.DataFrame:
    """The rows, each carrying a copy of the manifest whose id is its `measurement`."""
    if not manifests or "measurement" not in samples:
        return samples
    known = _furthest(manifests)
    codes, found = pd.factorize(samples["measurement"])
    ids = list(found)
    for place, text in enumerate(ids):
        if text in known:
            ids[place] = _CallId(text)
            ids[place].manifest = copy.deepcopy(known[text])
    column = pd.Series(pd.Categorical.from_codes(codes, pd.Index(ids, dtype=object)), index=samples.index)
    described = samples.copy(deep=False)
    described["measurement"] = column if len(samples) >= COMPACT_ROWS else column.astype(object)
    return described


def _carried(samples: pd.DataFrame) -> list[dict[str, Any]]:
    if "measurement" not in samples:
        return []
    column = samples["measurement"]
    values = column.to_numpy() if column.dtype == object else column.unique()
    distinct = {id(value): value for value in values}  # equal texts may carry different manifests, or none
    return list(_furthest(value.manifest for value in distinct.values() if isinstance(value, _CallId)).values())


def manifests(samples: pd.DataFrame) -> list[dict[str, Any]]:
    """Copies of the manifests of the measurements that these rows came from."""
    return copy.deepcopy(_carried(samples))


def columns(samples: pd.DataFrame) -> dict[str, schema.Column]:
    """The schema's columns, and those that the runs of these rows declare."""
    in_file = {"columns": samples.attrs.get("pqlab_columns", {})}  # all that pd.read_parquet knows of the manifests
    return schema.declared([*_carried(samples), in_file])


def _found(manifest: Any, key: str) -> Iterator[Any]:
    """Every value under `key`, at any depth of a manifest."""
    for name, item in manifest.items() if isinstance(manifest, dict) else ():
        if name == key and item:
            yield item
        elif name not in ("parameters", "notes", "columns"):
            yield from _found(item, key)


def _cpu_model(manifest: dict[str, Any]) -> str | None:
    cpus = {str(cpu.get("model") if isinstance(cpu, dict) else cpu) for cpu in _found(manifest, "cpu")}
    return " + ".join(sorted(cpus)) or None


def _software(manifest: dict[str, Any]) -> str | None:
    facts = [*_found(manifest, "toolbox"), *_found(manifest, "versions")]
    built = sorted({json.dumps(each, sort_keys=True, default=str) for each in facts})
    return "build " + hashlib.sha256(str(built).encode()).hexdigest()[:6] if built else None


def origins(samples: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns `cpu_model` and `software`, where the manifests can add to what the rows say."""
    readers = {"cpu_model": _cpu_model, "software": _software}
    lacking = [name for name in readers if name not in samples or samples[name].isna().any()]
    described = _carried(samples) if lacking else []
    found = {}
    for name in lacking:
        known = {manifest["id"]: value for manifest in described if (value := readers[name](manifest))}
        if known:
            found[name] = samples["measurement"].astype("category").map(known).astype("category")
            if name in samples:
                own = samples[name].astype(object)
                found[name] = own.where(own.notna(), found[name].to_numpy(object)).astype("category")
    return found


def stamped(samples: pd.DataFrame) -> pd.DataFrame:
    """The rows with their CPU and software, so that they are kept apart with no manifest at hand."""
    added = origins(samples)
    if len(samples) < COMPACT_ROWS:
        added = {name: column.astype(object).infer_objects() for name, column in added.items()}
    if not added:
        return samples
    joined = pd.concat([samples.drop(columns=list(added), errors="ignore"), pd.DataFrame(added)], axis=1)
    joined.attrs = samples.attrs
    return joined


def _path(location: Location) -> Path:
    if not isinstance(location, str | os.PathLike):
        raise InputError(f"Expected a path, not {location!r:.60}.")
    return Path(location).expanduser()


def save(samples: pd.DataFrame, directory: Location) -> Path:
    """Store the samples as a new run below `directory`, and return the run's own folder."""
    if not isinstance(samples, pd.DataFrame):
        raise InputError(f"save takes a DataFrame and then a folder, but was given {type(samples).__name__} first.")
    names = [str(name) for name in samples.columns]
    if len(set(names)) < len(names):
        raise InputError(f"Each column of a stored run needs a name of its own, and these are {names}.")
    known = _carried(samples)
    _warn_of_lost_manifests(samples, known)
    words = privacy.private_words(known)
    table = _table(stamped(samples), words)
    declared = {name: said for each in known for name, said in each.get("columns", {}).items()}
    if foreign := {name: said for name, said in declared.items() if name not in schema.COLUMNS}:
        table = table.replace_schema_metadata({"PANDAS_ATTRS": json.dumps({"pqlab_columns": foreign})})
    now, run_id = datetime.now(UTC), uuid.uuid4().hex
    final = _path(directory) / f"{now:%Y%m%d-%H%M%S}-{run_id[:8]}"
    draft = final.with_name(f".{final.name}.tmp")
    try:
        draft.mkdir(parents=True)
        with open(draft / SAMPLES, "wb") as file:
            repeating = [name for name in table.column_names if not name.endswith(("_ms", "_us"))]  # times seldom do
            pq.write_table(table, file, compression="zstd", compression_level=9, use_dictionary=repeating)
            file.flush()
            os.fsync(file.fileno())
        manifest = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "id": run_id,
            "saved_at": now.isoformat(),
            "pqlab": __version__,
            "rows": len(samples),
            "sha256": _digest(draft / SAMPLES),
            "measurements": privacy.scrub(known, words),
        }
        with open(draft / MANIFEST, "w", encoding="utf-8") as text:
            text.write(json.dumps(manifest, indent=1, allow_nan=False) + "\n")
            text.flush()
            os.fsync(text.fileno())
        draft.rename(final)
    except OSError as error:
        raise InputError(
            f"Cannot store the run in {directory}: {error.strerror or error}. Make room, or save to another folder."
        ) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return final


def _warn_of_lost_manifests(samples: pd.DataFrame, known: list[dict[str, Any]]) -> None:
    named = set(samples["measurement"].dropna().unique()) if "measurement" in samples else set()
    if any(_CALL_ID.fullmatch(str(each)) for each in named - {manifest["id"] for manifest in known}):
        warnings.warn(
            "Some of these rows are stored without their manifest. Rows lose it when their measurement column is "
            "converted, made an index, or read from a file by pandas. Save the rows that a measuring call or "
            "pqlab.load gave, joined or filtered as you like.",
            LabWarning,
            stacklevel=3,
        )


def _table(samples: pd.DataFrame, words: list[str]) -> pa.Table:
    frame = samples.reset_index(drop=not any(samples.index.names) or samples.index.name in samples)
    names = [str(name) for name in frame.columns]
    if not names or len(set(names)) < len(names):
        raise InputError(f"A stored run needs columns, each with a name of its own, and these are {names}.")
    arrays = []
    for name, column in frame.items():
        if column.dtype.kind == "O":
            column = privacy.scrub_column(column, words)
        try:
            arrays.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(f"Column {name!r} cannot be stored ({error}). Give it one type, or drop it.") from None
    return pa.table(arrays, names=names)


def _digest(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def find(directory: Location) -> list[Path]:
    """The folder of every stored run at or below `directory`. Hidden and temporary folders are skipped."""
    top = _path(directory)
    if top.name in (SAMPLES, MANIFEST) and top.is_file():
        return [top.parent]
    if not top.is_dir():
        raise InputError(f"{directory} is not a folder. Give a folder that pqlab.save or `pqlab run` wrote to.")

    def unreadable(error: OSError) -> None:
        raise InputError(
            f"Cannot look for runs in {error.filename}: {error.strerror}. Give a folder that you can read."
        )

    runs, seen = [], set()
    for folder, below, names in os.walk(top, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            below.clear()
            continue
        seen.add(real)
        below[:] = sorted(
            name for name in below if not name.startswith((".", "__MACOSX")) and not name.endswith(SKIPPED)
        )
        if _is_run(Path(folder), names):
            runs.append(Path(folder))
        for link in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            if link.exists():
                continue
            if _RUN_NAME.fullmatch(link.name) or _RUN_NAME.fullmatch(link.resolve().name):
                runs.append(link)
            elif link.is_symlink():
                warnings.warn(f"{link} is a link to nothing. Any runs that it led to are missing.", LabWarning, 2)
    return runs


def _is_run(folder: Path, names: list[str]) -> bool:
    """Whether a folder holds a run, or what is left of one."""
    if SAMPLES in names or any(name.startswith((f".{SAMPLES}.", f".{MANIFEST}.")) for name in names):  # rsync's drafts
        return True
    if _RUN_NAME.fullmatch(folder.name):
        return not any(each.is_dir() for each in folder.iterdir())
    if not (folder / MANIFEST).is_file():
        return False
    text = (folder / MANIFEST).read_bytes()  # other programs write files of this name too
    return not text or f'"{FORMAT}"'.encode() in text


def load(directory: Location | Iterable[Location]) -> pd.DataFrame:
    """Every sample stored below a folder, or below several. Copies of a sample count once."""
    tops = list(directory) if isinstance(directory, Iterable) and not isinstance(directory, str) else [directory]
    runs: dict[str, tuple[Path, dict[str, Any]]] = {}
    for top in tops:
        folders = find(top)
        if not folders:
            raise InputError(f"There is no stored run below {top}. A run is a folder with {SAMPLES} and {MANIFEST}.")
        for folder in folders:
            manifest = _read_manifest(folder)
            runs.setdefault(manifest["id"], (folder, manifest))
    if not runs:
        raise InputError("load was given no folder. Give a folder that pqlab.save or `pqlab run` wrote to.")
    ordered = sorted(runs.values(), key=lambda run: run[1]["saved_at"])
    tables = [_read_samples(*run) for run in ordered]
    described = [measurement for _, manifest in ordered for measurement in manifest["measurements"]]
    return stamped(with_manifests(_without_repeats(tables), *described))


def _damaged(folder: Path, reason: object) -> InputError:
    return InputError(f"The stored run {folder} is damaged: {reason}. Restore it from a copy, or move it away.")


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError) as error:
        raise _damaged(folder, f"{MANIFEST} cannot be read ({getattr(error, 'strerror', error)})") from None
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if not isinstance(version, int) or version < 1:
        raise _damaged(folder, f"{MANIFEST} names no format version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"The stored run {folder} has format version {version}, and pqlab {__version__} reads up to "
            f"version {FORMAT_VERSION}. Upgrade pqlab."
        )
    for key, kind in {"id": str, "saved_at": str, "sha256": str, "measurements": list}.items():
        if not isinstance(manifest.get(key), kind):
            raise _damaged(folder, f"{MANIFEST} lacks {key!r}")
    if not all(isinstance(each, dict) and isinstance(each.get("id"), str) for each in manifest["measurements"]):
        raise _damaged(folder, f"a measurement in {MANIFEST} has no id")
    return manifest


def _read_samples(folder: Path, manifest: dict[str, Any]) -> pa.Table:
    path = folder / SAMPLES
    try:
        if _digest(path) != manifest["sha256"]:
            raise _damaged(folder, f"{SAMPLES} is not the file that was saved (its checksum differs)")
        texts = [field.name for field in pq.read_schema(path) if field.type in (pa.string(), pa.large_string())]
        with pq.ParquetFile(path, read_dictionary=texts) as file:
            return file.read(use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise _damaged(folder, f"{SAMPLES} cannot be read ({getattr(error, 'strerror', error)})") from None


def _without_repeats(tables: list[pa.Table]) -> pd.DataFrame:
    """One table, in which the rows of a measurement that several runs hold count once."""
    holders: dict[str, list[tuple[slice, list[str]]]] = {}
    start = 0
    for table in tables:
        span = slice(start, start + len(table))
        start = span.stop
        if "measurement" in table.schema.names:
            for measurement in table["measurement"].drop_null().unique().to_pylist():
                holders.setdefault(measurement, []).append((span, table.schema.names))
    table = None  # so that _frame can free it
    samples, repeats = _frame(tables), []
    for measurement, runs in holders.items():
        if len(runs) > 1:
            held = [
                copies.Copy(span.start + np.flatnonzero(samples["measurement"][span] == measurement), names)
                for span, names in runs
            ]
            repeats.append(copies.join(samples, held))
    return samples.drop(np.concatenate(repeats)).reset_index(drop=True) if repeats else samples


def _frame(tables: list[pa.Table]) -> pd.DataFrame:
    """Joins the tables a column at a time, letting go of each as it goes, so that memory holds one copy."""
    lengths = [len(table) for table in tables]
    pieces = [dict(zip(table.schema.names, table.columns, strict=True)) for table in tables]
    tables.clear()
    columns = {}
    for name in dict.fromkeys(name for piece in pieces for name in piece):
        columns[name] = _column([piece.pop(name, None) for piece in pieces], lengths)
        pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, copy=False)


def _column(parts: list[pa.ChunkedArray | None], lengths: list[int]) -> pd.Series:
    present = [part for part in parts if part is not None]
    types = {part.type for part in [part for part in present if part.null_count < len(part)] or present[:1]}
    try:
        kind = pa.unify_schemas([pa.schema({"": each}) for each in types], promote_options="permissive").types[0]
    except pa.ArrowException:  # text in one run and numbers in another
        kind = pa.large_string()
    if pa.types.is_dictionary(kind):
        kind = pa.dictionary(pa.int32(), kind.value_type) if sum(lengths) >= COMPACT_ROWS else kind.value_type
    chunks: list[pa.Array] = []
    for part, length in zip(parts, lengths, strict=True):
        absent = part is None or part.null_count == length
        chunks += [pa.nulls(length, kind)] if part is None or absent else part.cast(kind, safe=False).chunks
    joined = pa.chunked_array(chunks, kind)
    # Where another layer's rows leave gaps, counts stay whole numbers and flags stay flags.
    nullable = {pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype()} if joined.null_count else {}
    return joined.to_pandas(types_mapper=nullable.get).copy()


def _inert(value: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    risky = isinstance(value, str) and (value.lstrip().startswith(("=", "+", "-", "@")) or value[:1] in ("\t", "\r"))
    return f"'{value}" if risky else value


@contextmanager
def _replacing(path: Location) -> Iterator[Path]:
    try:
        with files.replacing(_path(path)) as draft:
            yield draft
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Make room, or name another file.") from error


def write_bytes(content: bytes, path: Location) -> Path:
    with _replacing(path) as draft:
        draft.write_bytes(content)
    return _path(path)


def write_text(text: str, path: Location) -> None:
    write_bytes(text.encode(), path)


def to_csv(table: pd.DataFrame, path: Location) -> Path:
    """Write a table as CSV that is safe to open in a spreadsheet: text stays text, and numbers stay numbers."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"to_csv takes a DataFrame and then a file, but was given {type(table).__name__} first.")
    frame = table.reset_index(drop=not any(table.index.names) or table.index.name in table)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            frame.isetitem(position, frame.iloc[:, position].astype(object).map(_inert))
    with _replacing(path) as draft:  # pandas compresses by the name's ending, which the draft shares
        frame.rename(columns=_inert).to_csv(draft, index=False, lineterminator="\r\n")
    return _path(path)
