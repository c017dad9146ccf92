"""Collect what executed notebooks showed, and export their tables and charts."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from pqlab import results
from pqlab.batch import folder
from pqlab.common import wording

_LATEX = str.maketrans({
    **{char: "\\" + char for char in "&%$#_{}"}, **{char: f"{{{char}}}" for char in "[]*"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "\n": " ", "\r": " ",
    "≥": r"$\geq$", "≤": r"$\leq$", "±": r"$\pm$", "×": r"$\times$", "÷": r"$\div$", "≈": r"$\approx$", "−": "$-$",
    "µ": r"$\mu$", "μ": r"$\mu$", "Δ": r"$\Delta$", "·": r"$\cdot$", "→": r"$\to$", "←": r"$\gets$",
})  # fmt: skip


@dataclass
class Shown:
    findings: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    charts: list[dict[str, Any]] = field(default_factory=list)  # name, png, width, and files if it has a spec
    tables: list[dict[str, Any]] = field(default_factory=list)  # name, columns, rows, files


def collect(notebook: Path, root: Path, place: str) -> Shown:
    """The files go to tables/PLACE and charts/PLACE below `root`."""
    found = Shown()
    taken: set[str] = set()

    def stem(kind: str, name: str) -> str:
        plain = f"{kind}/{place}/{re.sub(r'[^a-z0-9]+', '-', name.lower())[:60].strip('-') or 'unnamed'}"
        free = next(each for n in range(1, len(taken) + 2) if (each := plain + f"-{n}" * (n > 1)) not in taken)
        taken.add(free)
        return free

    for output in _outputs(notebook):
        metadata, data = output.get("metadata", {}), output.get("data", {})
        mark = metadata.get("pqlab", {})
        name = str(mark.get("name", ""))
        if mark.get("kind") in ("finding", "warning"):
            (found.findings if mark["kind"] == "finding" else found.warnings).append(mark["text"])
        elif mark.get("kind") == "table":
            content = json.loads(mark["data"])
            frame = pd.DataFrame(content["data"], columns=content["columns"], dtype=object)
            found.tables.append(table(frame, name, root, stem("tables", name)))
        elif "image/png" in data:  # any picture of a user's own notebook counts as a chart
            chart = {"name": name, "png": "".join(data["image/png"]), **metadata.get("image/png", {}), "files": []}
            if "spec" in mark:
                chart["files"] = _draw(mark["spec"], root, stem("charts", name), notebook.stat().st_mtime)
            found.charts.append(chart)
    return found


def _outputs(notebook: Path) -> Iterator[dict[str, Any]]:
    for cell in json.loads(notebook.read_bytes())["cells"]:
        yield from cell.get("outputs", [])


def _draw(spec: str, root: Path, stem: str, since: float) -> list[str]:
    files = [f"{stem}.svg", f"{stem}.pdf"]
    if not all((root / file).exists() and (root / file).stat().st_mtime > since for file in files):
        import vl_convert

        svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
        folder.write(root / files[0], svg.encode())
        folder.write(root / files[1], vl_convert.svg_to_pdf(svg))
    return files


def table(frame: pd.DataFrame, name: str, root: Path, stem: str) -> dict[str, Any]:
    """CSV keeps every digit. The page and LaTeX round, and show a bound with its sign."""
    results.to_csv(frame.map(lambda value: float(value) if value in ("inf", "-inf") else value), root / f"{stem}.csv")
    cells = wording.cells(frame)
    columns, rows = list(cells.columns), cells.to_numpy().tolist()
    numeric = [all(re.fullmatch(r"([≥≤] )?([-+\d,.e]*|-?inf)", row[i]) for row in rows) for i in range(len(columns))]
    lines = [" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in [columns, *rows]]
    latex = [
        r"% Needs \usepackage{booktabs}",
        rf"\begin{{tabular}}{{{''.join('r' if flag else 'l' for flag in numeric)}}}",
        *(r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule"),
        r"\end{tabular}",
    ]
    folder.write(root / f"{stem}.tex", "\n".join([*latex, ""]).encode())
    return {"name": name, "columns": columns, "rows": rows, "numeric": numeric, "files": [f"{stem}.csv", f"{stem}.tex"]}
