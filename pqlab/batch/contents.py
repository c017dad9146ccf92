"""The list of jobs in a results folder, from which its report is made."""

import html
import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pqlab.batch import folder, task
from pqlab.batch.folder import Folder
from pqlab.common import privacy
from pqlab.errors import InputError


@dataclass(frozen=True)
class Listed:
    """A job on one host."""

    title: str
    name: str  # the title without the host
    notebook: str
    parameters: dict[str, Any]
    parts: list[str]  # the paths of the tasks that measure
    shown: str  # the path of the task whose notebook the report shows
    failure: str = ""


def write(home: Folder, jobs: list[task.HostJob], failures: dict[str, str]) -> None:
    listed = []
    for each in jobs:
        job, parts = each.tasks[-1].job, [part.path for part in each.parts]
        parameters, failure = task.published(job, job.parameters), privacy.scrub_text(failures.get(each.title, ""))
        listed.append(Listed(each.title, job.title, job.notebook.name, parameters, parts, each.tasks[-1].path, failure))
    home.note(jobs=[asdict(each) for each in listed])


def read(home: Folder) -> list[Listed]:
    """Each job, with the reason if it is not whole."""
    listed = [Listed(**each) for each in home.record["jobs"]]
    return [replace(job, failure=job.failure or _lack(home, job)) for job in listed]


def failures(home: Folder) -> dict[str, str]:
    return {job.title: job.failure for job in read(home) if job.failure}


def _lack(home: Folder, job: Listed) -> str:
    try:
        if not all(home.finished(path) for path in (*job.parts, job.shown)):
            return "It has not run to its end. `pqlab run` resumes the study."
    except InputError as error:
        return str(error)
    if not home.shows(job.shown):
        return f"{job.shown}/{folder.NOTEBOOK} is damaged. Restore it, or delete its folder to do that job again."
    return ""


def open_folder(path: Path) -> Folder:
    """A results folder of any format so far."""
    home = Folder(path)
    try:
        home.record = json.loads((home.path / folder.RECORD).read_bytes())
        version = home.record["identity"]["format"]
        if version == 1:
            home.record = _from_format_1(home) | home.record
    except (OSError, ValueError, LookupError, TypeError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"{path} has no readable {folder.RECORD} ({reason}). Name a folder of `pqlab run`.") from None
    if version not in range(1, folder.FORMAT + 1):
        raise InputError(f"{path} has format {version}, and this pqlab reads up to {folder.FORMAT}. Upgrade pqlab.")
    home.record.setdefault("jobs", [])
    return home


def _from_format_1(home: Folder) -> dict[str, Any]:
    """Format 1 lists no jobs, and has its title, its description and its failures only in the report."""
    report = home.path / "report.html"
    page = report.read_text(encoding="utf-8") if report.exists() else ""
    head = re.search(r'<h1>(.*?)</h1>\n<p class="quiet">.*?</p>\n(?:<p>(.*?)</p>)?', page, re.DOTALL)
    title, description = map(html.unescape, head.groups("")) if head else (home.record["name"], "")
    notebooks = dict(re.findall(r'href="([^"]+)/notebook\.ipynb">(.*?)</a>', page))
    found = {}
    for place in (*home.path.glob("jobs/*/*/"), *home.path.glob("analyses/*/")):
        path = place.relative_to(home.path).as_posix()
        parts = [f"{path}/{part.name}" for part in sorted(place.glob("part-*"))]
        shown = path.replace("jobs/", "merged/", 1) if parts else path
        last = next((each for each in (shown, *parts) if (home.path / each / "job.json").exists()), shown)
        try:
            record = json.loads((home.path / last / "job.json").read_bytes())
        except (OSError, ValueError):  # `read` reports it
            record = {"title": place.name, "parameters": {}, "started": ""}
        whole = re.sub(r", (all parts|part \d+ of \d+)$", "", record["title"])
        name = whole.rpartition(" on ")[0] if "," in home.record["identity"]["hosts"] else whole
        measuring = (parts or [path]) if path.startswith("jobs/") else []
        notebook = html.unescape(notebooks.get(shown, "notebook"))
        found[record["started"], path] = Listed(whole, name or whole, notebook, record["parameters"], measuring, shown)
    jobs = [found[key] for key in sorted(found)]
    for failed in re.findall(r"<b>Not finished: (.*?)\.</b> (.*?)</p>", page, re.DOTALL):
        name, reason = map(html.unescape, failed)
        if name not in [job.title for job in jobs]:
            jobs.append(Listed(name, name, "", {}, [], "", reason))
    return {"title": title, "description": description, "jobs": [asdict(job) for job in jobs]}
