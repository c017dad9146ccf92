"""What every notebook shares: measure or replay, then show findings, charts and tables that the report can collect."""

import html
import json
import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd
from IPython.display import display

from pqlab import results, schema
from pqlab.common import arguments, wording, yamlfile
from pqlab.errors import InputError, LabWarning, NoResult, Unavailable
from pqlab.notebook import passes, recordings
from pqlab.notebook.calls import Call
from pqlab.notebook.passes import Pass
from pqlab.notebook.recordings import RECORDED
from pqlab.stats import display as tables
from pqlab.stats import labels
from pqlab.stats.columns import flag, listed

TABLE_ROWS = 20_000
UNSUCCESSFUL = ("failed", "timeout", "unsupported")


class _Output:
    """One output of a cell. Its metadata tells the report what it is."""

    def __init__(self, data: dict[str, str], metadata: dict[str, Any]) -> None:
        self.data, self.metadata = data, metadata

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        return self.data, self.metadata

    def __repr__(self) -> str:
        return self.data["text/plain"]


class Book:
    """A notebook's link to its data.

    `stored` is a folder of runs to analyse instead of measuring, or "recorded" for those that ship with pqlab.
    New measurements are saved below `out`, by default results/NAME.
    """

    def __init__(self, name: str, *, stored: results.Location | None = None, out: results.Location | None = None):
        self.name = _folder_name(name)
        self.stored = RECORDED / name if stored == "recorded" else Path(str(stored)).expanduser() if stored else None
        self.out = Path(str(out)).expanduser() if out else None
        self._main: str | None = None
        self._cpus: set[str] = set()  # of the measurements so far
        self._told: set[str] = set()  # the causes for which a recording has stood in
        self._stage = Pass.find(self.out)  # set if a study is executing this notebook

    quote = staticmethod(wording.quote)

    @staticmethod
    def options(given: Mapping[str, Any] | str | None) -> dict[str, Any]:
        """A notebook's `options` as a dict. `papermill -p` passes them as text, which may be JSON or YAML."""
        found = yamlfile.parse(given, "options") if isinstance(given, str) else given
        if found is not None and not isinstance(found, Mapping):
            raise InputError(f'options must be a mapping such as {{"rounds": 5}}, not {given!r:.60}.')
        return arguments.as_options(found or {})

    @staticmethod
    def library(samples: pd.DataFrame) -> str:
        """The TLS libraries that made these rows, for a finding: "OpenSSL 3.5.10"."""
        columns = [samples[name].dropna() for name in schema.ARGUMENTS["stack"] if name in samples]
        stacks = {str(stack) for column in columns for stack in column.unique() if stack} or {"openssl"}
        ends = [end for manifest in results.manifests(samples) for end in manifest.get("endpoints", {}).values()]
        versions = {end.get("versions", {}).get("openssl", "").partition("-")[0] for end in ends}
        openssl = " ".join(["OpenSSL", *versions]).strip() if len(versions) == 1 else "OpenSSL"
        named = " and ".join(openssl if stack == "openssl" else stack for stack in sorted(stacks))
        return f"{named} on an emulated CPU" if flag(samples, "emulated").any() else named

    def measure(self, name: str, function: Callable[..., pd.DataFrame], /, *args: Any, **kwargs: Any) -> pd.DataFrame:
        """Call `function` and save the rows that it returns under `name`, or give the stored rows of that call.

        If no attempt succeeded, the rows are still saved, and NoResult stops the notebook with the cause.
        """
        self._main = self._main or _folder_name(name)
        folder = (self.out or Path("results", self.name)) / _folder_name(name)
        call, raised = Call(function, args, kwargs), list[str]()
        if self.stored == RECORDED / self.name:
            samples = self._recorded(call, name)
        elif self.stored:
            samples = self._replay(self.stored, name)
        elif self._stage:
            samples = passes.measure(self._stage, folder, call, lambda block: _run(block, folder, raised))
        else:
            try:
                samples = _run(call, folder, raised)
            except Unavailable as error:
                if self.out:
                    raise
                samples = self._recorded(call, name, error)
            else:
                self._save(samples, folder, name)
        kept = [str(text) for manifest in results.manifests(samples) for text in manifest.get("warnings") or []]
        messages = list(dict.fromkeys([*kept, *raised]))
        if _nothing_worked(samples):
            self._stop(samples, name, messages, folder)
        for text in [*messages, *_causes(_unsupported_algorithms(samples), messages)]:
            self.warning(text, name)
        self._note_machine(samples, name)
        return samples

    def _note_machine(self, samples: pd.DataFrame, name: str) -> None:
        """A replayed run may be from another machine than the runs before it, and a cell may set them side by side."""
        cpus = set(samples["cpu_model"].dropna().unique()) if "cpu_model" in samples else set()
        if self._cpus and (further := cpus - self._cpus):
            self.warning(
                f"Another machine: {name!r} was measured on {wording.joined(sorted(further))}, and the runs above on "
                f"{wording.joined(sorted(self._cpus))}. Compare their ratios, and not their times.",
                name,
            )
        self._cpus |= cpus

    def study(self, name: str, host: str | None = None) -> pd.DataFrame:
        """Every row of the study `name`, with its `job`, from the folder `stored` or else from its recorded run.

        With `host`, only that host's.
        """
        recorded = self.stored in (None, RECORDED / self.name)
        top = self.stored if self.stored and not recorded else recordings.PAPERS / name
        jobs: dict[str, list[Path]] = {}
        for run in results.find(top) if top.is_dir() else ():
            jobs.setdefault(run.resolve().parents[1].name, []).append(run)
        # A study that includes this one puts its name before each job's.
        own = {job.removeprefix(f"{name}-"): runs for job, runs in jobs.items() if job.startswith(f"{name}-")} or jobs
        if not own:
            lack = f"This copy of pqlab has no recorded run of {name}" if recorded else f"{top} holds no finished job"
            raise InputError(f"{lack}. Set stored to the folder that `pqlab run {name}` wrote.")
        if recorded:
            self.warning(f"Recorded study: these rows are not from this machine. `pqlab run {name}` makes yours.", name)
        samples = pd.concat([results.load(runs).assign(job=job) for job, runs in own.items()], ignore_index=True)
        if host:
            samples = samples[samples["host"] == arguments.choice(host, "host", list(samples["host"].unique()))]
        return samples.copy()  # joining unlike layers leaves a frame in fragments, of which pandas warns

    def _save(self, samples: pd.DataFrame, folder: Path, name: str) -> None:
        if self.out:
            passes.save(samples, folder)
            return
        try:
            results.save(samples, folder)
        except InputError as error:
            self.warning(f"The samples are in memory only. {error}", name)

    @property
    def _draft(self) -> bool:
        """A study will execute this notebook again with more rows, so nobody sees what it shows now."""
        return bool(self._stage and Pass.read(self._stage).lacking)

    def _replay(self, top: Path, name: str) -> pd.DataFrame:
        runs = results.find(top)
        near = (top.resolve().name, top.resolve().parent.name) if runs == [top] else (top.resolve().name,)
        chosen = [run for run in runs if name in (*near, *run.relative_to(top if top.is_dir() else run).parts)]
        if not chosen and name == self._main:  # a folder that pqlab.save filled has no named parts
            chosen = [run for run in runs if run.parent == top or run in (top, top.parent)]
        if not chosen:
            held = ", ".join(sorted({run.parent.name for run in runs})) or "no run"
            raise InputError(
                f"{top} has no stored run called {name!r}; it holds {held}. Set stored = None to measure it."
            )
        return results.load(chosen)

    def _recorded(self, call: Call, name: str, cause: Unavailable | None = None) -> pd.DataFrame:
        try:
            samples, remark = recordings.load(call, self.name, name)
        except recordings.NotRecorded as error:
            if cause:
                raise Unavailable(f"{cause} {error}\n{error.offer}") from None
            raise InputError(f"{error} Set stored = None to measure it.\n{error.offer}") from None
        where = f" on {', '.join(map(str, samples['arch'].dropna().unique()))}" if "arch" in samples else ""
        notice = f"Recorded run: {name!r} was measured earlier{where} and ships with pqlab. "
        notice += "It is not from this machine."
        for setting in recordings.newer_settings(call, samples.columns):
            notice += f" Its {setting} is {schema.COLUMNS[setting].default!r}, unlike that of a new run."
        why = "" if not cause or str(cause) in self._told else str(cause)
        self._told.add(why)
        self.warning(" ".join(filter(None, [notice, remark, why])), name)
        return samples

    def _stop(self, samples: pd.DataFrame, name: str, messages: list[str], folder: Path) -> NoReturn:
        """Each cause is told once, so a warning that only quotes an attempt's error is left out."""
        errors = _errors(samples)
        for text in messages:
            if not any(error in text for error in errors):
                self.warning(text, name)
        lines = [f"No attempt of {name!r} succeeded, so the notebook stops here.", *labels.causes(samples)]
        if not self.stored and folder.is_dir():
            lines.append(f"The rows are saved in {folder}.")
        raise NoResult("\n".join(lines))

    def finding(self, text: str, name: str = "") -> None:
        """Show a result in words. A report opens with those named "answer". `quote` words a figure."""
        _callout("finding", str(text), name, "#2a7f62")

    def warning(self, text: str, name: str = "") -> None:
        """Show a reason for care. The report lists these after the findings."""
        _callout("warning", str(text), name, "#d98c00")

    def chart(self, chart: Any, name: str, *, lead: bool = False) -> None:
        """Show an altair chart as a PNG. Its spec goes in the metadata. A report opens with a `lead` chart."""
        if self._draft:
            return
        from pqlab.charts import figure

        spec = figure.spec(chart)
        data = figure.bundle(spec, f"Chart: {name}")
        # As one string: a notebook file would spend a line on every value of nested JSON.
        mark = {"kind": "chart", "name": name, "lead": lead, "spec": json.dumps(spec, separators=(",", ":"))}
        display(_Output(data, {"pqlab": mark}))

    def table(
        self,
        frame: pd.DataFrame,
        name: str,
        columns: Sequence[str] | None = None,
        caption: str | None = None,
        *,
        whole: bool = False,
    ) -> None:
        """Show a table in at most eight columns, or those of `columns`. All its data goes in the metadata.

        With `whole`, every row and column is shown. X_low, X_high and X_bound go into the cell of X.
        Shared settings are stated once, after `caption`.
        """
        if self._draft:
            return
        frame = tables.flat(frame if isinstance(frame, pd.DataFrame) else pd.DataFrame(frame))
        if len(frame) > TABLE_ROWS:
            raise InputError(f"A table may have {TABLE_ROWS:,} rows, and {name!r} has {len(frame):,}. Summarize it.")
        columns = list(frame) if whole and columns is None else columns
        columns = listed(columns) if columns is not None and len(frame) else None
        shown = tables.brief(frame, None if whole else tables.MOST_ROWS, columns)
        if len(shown.cells.columns) > tables.MOST_COLUMNS and not whole:
            raise InputError(
                f"A table shows {tables.MOST_COLUMNS} columns at most. Name fewer for {name!r}, or split it."
            )
        if caption:
            shown = replace(shown, caption=f"{caption} {shown.caption}".strip())
        data = {"text/html": shown.html(), "text/plain": shown.text()}
        # JSON has no infinity, and null would hide that an interval is open.
        exact = frame.astype(object).map(lambda v: str(v) if isinstance(v, float) and math.isinf(v) else v)
        rows = exact.to_json(orient="split", index=False, double_precision=15, date_format="iso", default_handler=str)
        view = {"columns": columns, "caption": caption, "attrs": frame.attrs}
        mark = {"kind": "table", "name": name, "data": rows, "view": json.dumps(view, default=str, skipkeys=True)}
        display(_Output(data, {"pqlab": mark}))


def _run(call: Call, folder: Path, raised: list[str]) -> pd.DataFrame:
    """Makes the call, and adds its warnings to `raised`. Rows that it measured before a fault are saved."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", LabWarning)
            samples = call()
    except BaseException as error:
        if isinstance(some := getattr(error, "samples", None), pd.DataFrame) and len(some):
            print(f"The {len(some)} rows measured before the fault are in {results.save(some, folder)}.")
        raise
    finally:
        for other in (each for each in caught if not issubclass(each.category, LabWarning)):
            warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
    if not isinstance(samples, pd.DataFrame):
        raise InputError(f"book.measure needs a function that returns a DataFrame, not {type(samples).__name__}.")
    raised += [str(each.message) for each in caught if issubclass(each.category, LabWarning)]
    return samples


def _nothing_worked(samples: pd.DataFrame) -> bool:
    """Rows with no `status` are not attempts, and a warm-up is no result."""
    if "status" not in samples:
        return False
    return bool(samples.loc[~flag(samples, "warmup"), "status"].isin(UNSUCCESSFUL).all())


def _unsupported_algorithms(samples: pd.DataFrame) -> pd.DataFrame:
    """The rows of the algorithms that could not run at all."""
    names = [samples[name] for name in schema.settings("name") if name in samples]
    if "status" not in samples or not names:
        return samples[:0]
    ran = samples["status"].eq("ok").groupby(names, dropna=False, observed=True).transform("any")
    return samples[samples["status"].eq("unsupported") & ~ran]


def _errors(rows: pd.DataFrame) -> list[str]:
    return [str(error) for error in rows["error"].dropna().unique() if error] if "error" in rows else []


def _causes(lost: pd.DataFrame, messages: list[str]) -> list[str]:
    """Why these rows gave no result, without the errors that one of the messages quotes already."""
    if quoted := [error for error in _errors(lost) if any(error in text for text in messages)]:
        lost = lost[~lost["error"].isin(quoted)]
    return labels.causes(lost) if len(lost) else []


def _folder_name(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w .+-]{0,99}", name) or name.endswith(results.SKIPPED):
        raise InputError(f"{name!r} cannot name a folder of results. Use letters, digits and hyphens.")
    return name


def _callout(kind: str, text: str, name: str, colour: str) -> None:
    style = f"border-left:4px solid {colour};padding:4px 10px;white-space:pre-wrap"
    lead = "Answer" if (kind, name) == ("finding", "answer") else kind.title()
    data = {
        "text/html": tables.without_maths(f"<b>{lead}.</b> {html.escape(text)}", style),
        "text/plain": f"{lead}: {text}",
    }
    display(_Output(data, {"pqlab": {"kind": kind, "name": name, "text": text}}))
