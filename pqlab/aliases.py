"""Released names that have moved. Each keeps working, and is the same object as at its new place."""

import importlib
import pkgutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# A released module, and where it is now. Both are below `pqlab`.
MODULES = {
    "advice": "analysis.advice",
    "batch.harvest": "batch.outputs",
    "batch.progress": "batch.display",
    "batch.station": "batch.worker",
    "book": "notebook.book",
    "checkup": "hosts.doctor",
    "handshakes": "analysis.handshakes",
    "layers.cases": "measure.cases",
    "layers.load": "layers.https.traffic",
    "layers.massif": "layers.primitives.massif",
    "layers.nginx": "peers.nginx",
    "layers.packets": "measure.packets",
    "layers.probe": "peers.probe",
    "layers.run": "measure.run",
    "layers.schemes": "layers.primitives.implementations",
    "layers.slices": "layers.https.stamps",
    "layers.target": "peers.target",
    "losses": "measure.network.loss_intervals",
    "magic": "notebook.magic",
    "meter": "measure.network.link_check",
    "model": "analysis.model",
    "paths": "common.paths",
    "pki": "measure.pki",
    "privacy": "common.privacy",
    "progress": "common.progress",
    "providers": "hosts.providers",
    "published": "analysis.published",
    "rankings": "analysis.rankings",
    "recorded": "batch.renew",
    "replication": "analysis.replication",
    "retest": "notebook.retest",
    "shaping": "measure.network.shaping",
    "spelling": "common.spelling",
    "stats.phases": "analysis.phases",
    "timeline": "analysis.timeline",
    "widgets": "notebook.widgets",
    "yamlfile": "common.yamlfile",
}
# By today's module: a released name that it no longer defines, and where that is now.
NAMES = {
    "measure.cases": {
        "Setup": "measure.setup:Setup",
        "flag": "common.arguments:flag",
        "choice": "common.arguments:choice",
    },
    "measure.run": {
        "split": "measure.plan:split",
        "count": "common.arguments:count",
        "names": "common.arguments:names",
    },
    "peers.probe": {
        **{name: f"measure.processes:{name}" for name in ("died", "records")},
        **{name: f"peers.verdicts:{name}" for name in ("judge", "judge_response", "judge_server", "measurements")},
    },
    "layers.https.traffic": {name: f"layers.https.slices:{name}" for name in ("Page", "round_bytes")},
    "batch.worker": {"Station": "batch.worker:Worker", "Desk": "batch.worker:AnalysisWorker"},
    "batch.task": {"Work": "batch.task:HostJob"},
    "batch.fleet": {"Remote": "batch.fleet:FleetWorker", "stations": "batch.fleet:workers"},
    "batch.outputs": {"Harvest": "batch.outputs:Shown", "harvest": "batch.outputs:collect"},
    "batch.summary": {"number": "common.wording:number"},
    "layers.tls": {"SPIN_NS": "layers.tls.handshakes:SPIN_NS"},
    "peers.target": {"LINK": "measure.harness:REAL_NETWORK", "positive": "common.arguments:positive"},
}


def _moved_from(module: str) -> dict[str, str]:
    children = {old.rpartition(".")[2]: new for old, new in MODULES.items() if old.rpartition(".")[0] == module}
    return children | NAMES.get(module, {})


class _MovedModule(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self.name] = importlib.import_module(f"pqlab.{MODULES[self.name.removeprefix('pqlab.')]}")


class _WithMovedNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        moved, own = _moved_from(self.name.removeprefix("pqlab.")), vars(module).get("__getattr__")

        def find(name: str) -> Any:
            if name in moved:
                return pkgutil.resolve_name(f"pqlab.{moved[name]}")
            if own:
                return own(name)
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = find


class Finder:
    """For `sys.meta_path`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _, below = name.partition(".")
        if package != "pqlab" or not below:
            return None
        if below in MODULES:
            return ModuleSpec(name, _MovedModule(name, ""))
        spec = PathFinder.find_spec(name, path) if _moved_from(below) else None
        if spec and spec.origin:
            spec.loader = _WithMovedNames(name, spec.origin)
        return spec
