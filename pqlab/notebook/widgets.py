"""The explorer: menus over the measuring calls that it is handed."""

import contextlib
import html
import inspect
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import ipywidgets as ui
import pandas as pd
import vl_convert
import yaml

import pqlab
from pqlab import algorithms, chains, charts, link, results, schema, stats
from pqlab.charts import style
from pqlab.common import wording
from pqlab.common.progress import observer
from pqlab.errors import LabError
from pqlab.stats import labels

_STACKS = ("openssl", "aws-lc", "rustls", "go")
SHOWN = ["median", "median_low", "median_high", "p95", "attempts", "timeouts", "failures", "unsupported"]


def layers() -> dict[str, Callable[..., pd.DataFrame]]:
    """The measuring call of every layer that has a notebook."""
    return {name: getattr(pqlab, name) for name, layer in schema.LAYERS.items() if layer.notebook}


def _named(widget: Any, name: str) -> Any:
    widget.description = name
    widget.add_class(f"pqlab-{name.lower().replace(' ', '-')}")
    return widget


class Explorer(ui.VBox):
    """Each run is saved below `folder`, and can be set beside those saved there before."""

    def __init__(
        self, layers: Mapping[str, Callable[..., pd.DataFrame]], hosts: Sequence[str], folder: str | Path
    ) -> None:
        self._layers, self._folder = layers, Path(folder)
        self._cancelled = threading.Event()
        known = algorithms.catalogue()
        groups = known.loc[known["code_point"].notna(), "name"]
        signatures = known.loc[(known["role"] == "signature") & ~known["needs_full"], "name"]

        self.layer = _named(ui.Dropdown(options=[(schema.LAYERS[name].label, name) for name in layers]), "Layer")
        self.host = _named(ui.Dropdown(options=[("default", None), *((name, name) for name in hosts)]), "Host")
        self.link = _named(ui.Dropdown(options=list(link.PRESETS)), "Link")
        self.n = _named(ui.BoundedIntText(100, min=1, max=1_000_000), "Attempts")
        first = ["x25519", "X25519MLKEM768"]
        self.groups = _named(
            ui.SelectMultiple(options=list(dict.fromkeys([*first, *groups])), value=first, rows=8), "Groups"
        )
        self.signatures = _named(ui.SelectMultiple(options=list(signatures), value=["Ed25519"], rows=8), "Signatures")
        self.stack = _named(ui.SelectMultiple(options=_STACKS, value=_STACKS[:1], rows=4), "Stacks")
        profiles = list(chains.PROFILES)
        self.profile = _named(ui.SelectMultiple(options=profiles, value=profiles[:1], rows=4), "Chains")
        self.start = ui.Button(description="Run", button_style="primary")
        self.cancel = ui.Button(description="Cancel", disabled=True)
        self.progress = ui.FloatProgress(max=1)
        self.status = ui.HTML().add_class("pqlab-status")
        self.runs = _named(ui.SelectMultiple(rows=4, layout={"width": "95%"}), "Runs")
        self.chart = ui.Image(
            layout={"display": "none", "width": "720px", "max_width": "100%", "object_fit": "contain"}
        )
        self.table = ui.HTML().add_class("pqlab-table")
        self.code, self.study = (ui.Textarea(rows=9, layout={"width": "95%"}) for _ in range(2))
        copies = ui.Tab([self.code.add_class("pqlab-code"), self.study], titles=["As Python", "As a study file"])

        for menu in (self.layer, self.host, self.link, self.n, self.groups, self.signatures, self.stack, self.profile):
            menu.observe(self._describe, "value")
        self.layer.observe(lambda _: self._list_runs(), "value")
        self.runs.observe(self._show, "value")
        self.start.on_click(self._start)
        self.cancel.on_click(lambda _: self._cancelled.set())
        super().__init__(
            [
                ui.HBox([self.layer, self.host]),
                ui.HBox([self.link, self.n]),
                ui.HBox([self.groups, self.signatures]),
                ui.HBox([self.stack, self.profile]),
                ui.HBox([self.start, self.cancel, self.progress]),
                *(self.status, self.runs, self.chart, self.table, copies),
            ]
        )
        self._describe()
        self._list_runs()

    def _takes(self, name: str) -> bool:
        return name in inspect.signature(self._layers[self.layer.value]).parameters

    def _arguments(self) -> dict[str, Any]:
        groups, signatures = list(self.groups.value), list(self.signatures.value)
        if self._takes("algorithms"):
            return {"algorithms": groups + signatures, "n": self.n.value}
        return {"groups": groups, "signatures": signatures, "n": self.n.value, "link": self.link.value}

    def _options(self) -> dict[str, Any]:
        """The stacks and chain profiles, where the layer has them and they are not the default."""
        menus = {"stack": self.stack, "profile": self.profile}
        changed = {name: menu for name, menu in menus.items() if list(menu.value) not in ([], [menu.options[0]])}
        return {name: list(menu.value) for name, menu in changed.items() if self._takes(name)}

    def _describe(self, _: Any = None) -> None:
        """Writes out the code and the study that do what the menus say."""
        layer, host = schema.LAYERS[self.layer.value], self.host.value
        arguments, options = self._arguments(), self._options()
        self.link.disabled = "link" not in arguments
        self.stack.disabled, self.profile.disabled = not self._takes("stack"), not self._takes("profile")
        given = arguments | options | ({"host": host} if host else {})
        words = "".join(f"    {key}={value!r},\n" for key, value in given.items())
        self.code.value = (
            f'import pqlab\n\nsamples = pqlab.{layer.name}(\n{words})\npqlab.summarize(samples, "{layer.whole}")\n'
        )
        if self._takes("duration_s"):  # its notebook is sized by time
            arguments |= {"duration_s": arguments.pop("n") / 100, "body_bytes": 0, "backend": "direct"}
        if options:
            arguments["options"] = options
        job = {"notebook": layer.notebook, "parameters": arguments | {"extras": False}}
        study = ({"hosts": [host]} if host else {}) | {"jobs": [job]}
        self.study.value = "# pqlab run my-study.yaml\n" + yaml.safe_dump(
            study, sort_keys=False, default_flow_style=None
        )

    def _start(self, _: Any) -> None:
        self._cancelled.clear()
        self.start.disabled, self.cancel.disabled, self.progress.value = True, False, 0
        self._say("Starting the endpoints. A first run builds the toolbox, which takes some minutes.")
        arguments = self._arguments() | self._options()
        arguments |= {"host": self.host.value, "run": time.strftime("%b %d %H:%M:%S")}
        # In a thread, so that the kernel hears the Cancel button.
        threading.Thread(target=self._measure, args=(self.layer.value, arguments), daemon=True).start()

    def _measure(self, layer: str, arguments: dict[str, Any]) -> None:
        observer.set(self._advance)
        samples = None
        try:
            samples, outcome = self._layers[layer](**arguments), "Done."
        except KeyboardInterrupt as stop:
            samples, outcome = getattr(stop, "samples", None), "Cancelled."
        except Exception as error:  # a thread's traceback would reach nobody
            samples, outcome = getattr(error, "samples", None), f"Stopped: {error}"
        try:
            if samples is not None:
                self._list_runs(results.save(samples, self._folder / layer))
                outcome += f" {int((~samples['warmup']).sum()):,} attempts are saved."
        except LabError as error:
            outcome += f" {error}"
        finally:
            self._say(outcome)
            self.start.disabled, self.cancel.disabled = False, True

    def _advance(self, done: int, total: int) -> None:
        self.progress.value = done / max(total, 1)
        self._say(f"Measuring: {done:,} of {total:,}")
        if self._cancelled.is_set():
            self._cancelled.clear()  # once: cleaning up reports progress too
            raise KeyboardInterrupt

    def _say(self, text: str) -> None:
        self.status.value = html.escape(text)

    def _list_runs(self, newest: Path | None = None) -> None:
        folder, options = self._folder / self.layer.value, []
        for run in sorted(results.find(folder), reverse=True) if folder.is_dir() else []:
            with contextlib.suppress(LabError):  # a damaged run must not hide the others
                rows = results.load(run)
                named = ["run", "host", "link", *schema.settings("name")]
                parts = [rows[name].unique() for name in named if name in rows and name != "operation"]
                options.append((" · ".join(", ".join(map(str, part)) for part in parts), run))
        self.runs.options = options
        self.runs.value = tuple(run for _, run in options if run == newest)

    def _show(self, _: Any) -> None:
        self.chart.layout.display, self.table.value = "none", ""
        if not self.runs.value:
            return
        metric = schema.LAYERS[self.layer.value].whole
        try:
            samples = results.load(list(self.runs.value))
            summary = stats.summarize(samples, metric)
            picture = vl_convert.vegalite_to_png(style.spec(charts.distribution(samples, metric)), scale=1.5)
        except LabError as error:
            self.table.value = html.escape(str(error))
            return
        self.chart.value, self.chart.layout.display = picture, "block"
        shown = wording.cells(summary[[*SHOWN, "median_bound", "p95_bound"]])
        table = shown.set_axis(labels.distinct(summary[summary.attrs["by"]]))
        notes = [text for manifest in results.manifests(samples) for text in manifest.get("warnings", [])]
        if len(self.runs.value) > 1:
            notes.append("These runs were made at different times, so a small difference between them may be drift.")
        page = table.to_html(border=0)
        self.table.value = f'<div class="jp-RenderedHTMLCommon">{page}</div>' + "".join(
            f"<p><b>Warning.</b> {html.escape(text)}</p>" for text in dict.fromkeys(notes)
        )
