"""Lays a Vega-Lite chart out for a paper's column. Panels narrow and text wraps, so that the text keeps its size."""

import copy
import json
import re
from collections.abc import Iterator
from typing import Any

import vl_convert

from pqlab.charts import style
from pqlab.charts.formats import WIDTHS

Spec = dict[str, Any]

TEXT, _LINE = 10, 11  # pixels: 7.5 pt, and from line to line
_NARROWEST = 55  # a panel. Side by side they may not be narrower, and are stacked
_CELL = (0.85, 1.5)  # how far a cell that holds text may shrink and grow
_LABELS, _BESIDE = 0.36, 0.27  # the shares of the width for the labels of rows, and for the text to their right
_SENTENCES = 0.55  # the share for long labels, where no text stands to the right
_LEGENDS = ("color", "fill", "stroke", "shape", "strokeDash", "opacity", "size")
_CONCATS = ("hconcat", "vconcat", "concat")
_CONFIG: Spec = {
    "title": {"fontSize": 11, "subtitleFontSize": TEXT, "subtitleLineHeight": _LINE, "frame": "bounds", "offset": 6},
    "axis": {"titleFontSize": TEXT, "titleLineHeight": _LINE, "labelLineHeight": _LINE, "tickSize": 3},
    "header": {"titleFontSize": TEXT, "titlePadding": 2, "labelPadding": 3},
    "legend": {"titleFontSize": TEXT, "columnPadding": 8, "rowPadding": 1, "labelOffset": 3},
    "text": {"fontSize": TEXT},
    "facet": {"spacing": 10},
    "concat": {"spacing": 12},
}


def fit(spec: Spec, size: str) -> tuple[Spec, float, float]:
    """The chart for this size, with its width and height in pixels. It is wider than the size only if it cannot fit."""
    target = WIDTHS[size]
    paper = _for_paper(spec, size)
    fitted, roomy = _narrowed(paper, target)
    if not roomy and (stacked := _stacked(paper)) != paper:
        fitted, _ = _narrowed(stacked, target)
    width, height, _ = _measure(fitted)
    spare = max(0, target - width)
    fitted["padding"] = {"left": 1 + spare // 2, "right": 1 + spare - spare // 2, "top": 2, "bottom": 2}
    fitted["usermeta"] = {"size": size}
    return fitted, width + spare, height


def _views(view: Spec) -> Iterator[Spec]:
    yield view
    for child in (*(each for key in ("layer", *_CONCATS) for each in view.get(key, [])), view.get("spec")):
        if child:
            yield from _views(child)


def _panels(view: Spec) -> Iterator[Spec]:
    """The views that have a width and a height."""
    if "mark" in view or "layer" in view:
        yield view
    else:
        for child in [view["spec"]] if "spec" in view else (each for key in _CONCATS for each in view.get(key, [])):
            yield from _panels(child)


def _channels(view: Spec, *names: str) -> Iterator[Spec]:
    for each in _views(view):
        yield from (each["encoding"][name] for name in names if isinstance(_field(each, name), str))


def _field(view: Spec, channel: str) -> Any:
    return view.get("encoding", {}).get(channel, {}).get("field")


def _values(spec: Spec, channel: Spec) -> list[str]:
    """What a channel shows."""
    if isinstance(domain := (channel.get("scale") or {}).get("domain"), list):
        return [str(value) for value in domain]
    rows = (row for rows in spec.get("datasets", {}).values() for row in rows)
    return list(dict.fromkeys(str(row[channel["field"]]) for row in rows if row.get(channel["field"]) is not None))


def text_width(text: str, size: float = TEXT) -> float:
    """In pixels, and rather too much than too little."""
    narrow, wide = " ijlftrI.,:;'()-/·", "MWm%→@"
    return size * sum(0.3 if c in narrow else 0.86 if c in wide else 0.7 if c.isupper() else 0.556 for c in text)


def wrap(text: str, room: float, size: float = TEXT) -> list[str]:
    """Lines of at most `room` pixels, broken between a label's parts, or else at spaces and after a chain's colons."""
    lines: list[str] = []
    for part in text.split(" · "):
        if lines and text_width(f"{lines[-1]} · {part}", size) <= room:
            lines[-1] += f" · {part}"
            continue
        lines.append("")
        for word in filter(None, re.findall(r"[^ :]*:?(?: [+→](?= ))? *", part)):
            if lines[-1] and text_width((lines[-1] + word).rstrip(), size) > room:
                lines.append("")
            lines[-1] += word
    return [line.strip() for line in lines]


def _lookup(table: dict[str, Any], key: str, otherwise: str) -> str:
    """A Vega expression."""
    place = f"indexof({json.dumps(list(table))}, {key})"
    return f"{place} < 0 ? {otherwise} : {json.dumps(list(table.values()))}[{place}]"


def _for_paper(spec: Spec, size: str) -> Spec:
    """All that does not depend on how wide the panels become."""
    spec = copy.deepcopy(spec) | {"padding": 1}
    config, target = spec.setdefault("config", {}), WIDTHS[size]
    for part, settings in _CONFIG.items():
        config[part] = config.get(part, {}) | settings
    for view in _views(spec):
        if isinstance(mark := view.get("mark"), dict) and "fontSize" in mark:
            mark["fontSize"] = TEXT
        if "row" in view.get("facet", {}):
            _head_rows(view)
    for panel in _panels(spec):
        beside = _wrap_beside(spec, panel, _BESIDE * target)
        long = any(len(wrap(label, _LABELS * target)) > 3 for y in _rows(panel) for label in _values(spec, y))
        lines = max(beside, _wrap_labels(spec, panel, target * (_SENTENCES if long and not beside else _LABELS)))
        _set_height(spec, panel, lines, size)
    return spec


def _head_rows(view: Spec) -> None:
    """Puts each panel's name above it."""
    row, view["spacing"] = view["facet"]["row"], {"row": 18, "column": 10}
    above = {"labelOrient": "top", "labelAngle": 0, "labelAnchor": "start", "labelAlign": "left"}
    row["header"] = (row.get("header") or {}) | above | {"labelFontSize": TEXT, "labelFontWeight": "bold"}


def _rows(panel: Spec) -> list[Spec]:
    return [y for y in _channels(panel, "y") if y.get("type") in ("nominal", "ordinal")]


def _wrap_labels(spec: Spec, panel: Spec, room: float) -> int:
    """Returns the most lines that a row's label takes."""
    axes = [y for y in _rows(panel) if y.get("axis", {}) is not None]
    wrapped = {label: lines for y in axes for label in _values(spec, y) if len(lines := wrap(label, room)) > 1}
    lifts = {label: -_LINE * (len(lines) - 1) / 2 for label, lines in wrapped.items()}
    for y in axes if wrapped else []:
        y["axis"] = {
            "labelExpr": _lookup(wrapped, "datum.value", "datum.label"),
            "labelOffset": {"expr": _lookup(lifts, "datum.value", "0")},
            **y.get("axis", {}),
        }
    return max(map(len, wrapped.values()), default=1)


def _wrap_beside(spec: Spec, panel: Spec, room: float) -> int:
    """The same for the text to the right of the rows, or 0 if there is none."""
    most = 0
    for view in _views(panel):
        encoding = view.get("encoding", {})
        if encoding.get("x") == {"value": "width"} and isinstance(_field(view, "text"), str):
            wrapped = {text: wrap(text, room) for text in _values(spec, encoding["text"])}
            lines = _lookup(wrapped, f"datum[{json.dumps(encoding['text']['field'])}]", "['']")
            view["transform"] = [*view.get("transform", []), {"calculate": lines, "as": "_lines"}]
            encoding["text"] = {"field": "_lines", "type": "nominal"}
            view["mark"] |= {"lineHeight": _LINE, "dy": {"expr": f"{-_LINE / 2} * (length(datum._lines) - 1)"}}
            most = max([most, *map(len, wrapped.values())])
    return most


def tallest(size: str) -> int:
    """The height of a plot, at most."""
    return round(0.6 * WIDTHS[size])


def _set_height(spec: Spec, panel: Spec, lines: int, size: str) -> None:
    """Rows get room for their lines, and a plot does not stay taller than suits its width."""
    needed, height, rows = _LINE * lines + 3, panel.get("height"), _rows(panel)
    if not rows:
        if all(y.get("scale", {}) is not None for y in _channels(panel, "y")) and not isinstance(height, dict):
            _resize(panel, "height", min(height or 260, tallest(size)))
    elif isinstance(height, int | float):
        _resize(panel, "height", max(height, needed * len(_values(spec, rows[0]))))
    elif lines > 1:
        step = (height or {}).get("step", style.ROW)
        if (offset := next(_channels(panel, "yOffset"), None)) and (height or {}).get("for") != "position":
            step *= len(_values(spec, offset)) + 1  # it was the step between the series within a row
        _resize(panel, "height", {"step": max(step, needed), "for": "position"})


def _resize(panel: Spec, side: str, value: Any) -> None:
    for view in _views(panel):
        view.pop(side, None)
    panel[side] = value


def _stacked(spec: Spec) -> Spec:
    """With panels below each other that stood side by side."""
    spec = copy.deepcopy(spec)
    for view in _views(spec):
        if "hconcat" in view:
            view["vconcat"] = view.pop("hconcat")
            for panel in _panels(view):
                if not isinstance(panel.get("width"), dict):
                    _resize(panel, "width", style.WIDTH)
            for y in _channels(view, "y"):  # a panel may have relied on its neighbour's labels
                (y.get("axis") or {}).pop("labels", None)
        elif "columns" in view:
            view["columns"] = 1
        elif "column" in (facet := view.get("facet", {})):
            column = facet.pop("column")
            facet["row"] = _crossed(spec, view, facet["row"], column) if "row" in facet else column
            if name := facet["row"].get("title"):
                facet["row"] |= {"title": None, "header": {"labelExpr": f"{json.dumps(f'{name}: ')} + datum.value"}}
            _head_rows(view)
    return spec


def _crossed(spec: Spec, view: Spec, row: Spec, column: Spec) -> Spec:
    """One facet for each cell of two."""
    first, second = (
        each["sort"] if isinstance(each.get("sort"), list) else _values(spec, each) for each in (row, column)
    )
    both = f"datum[{json.dumps(row['field'])}] + ', ' + datum[{json.dumps(column['field'])}]"
    view["transform"] = [*view.get("transform", []), {"calculate": both, "as": "_panel"}]
    return {"field": "_panel", "type": "nominal", "title": None, "sort": [f"{a}, {b}" for a in first for b in second]}


def _narrowed(spec: Spec, target: int) -> tuple[Spec, bool]:
    """Scales the panels until the whole has the width. Also says whether they had room enough."""
    widths = [width for panel in _panels(spec) if not isinstance(width := _width(panel), dict)]
    least, most = (_NARROWEST / min(widths), 2 * target / min(widths)) if widths else _CELL
    bare = _without_titles_and_legends(spec)  # they wrap to the room that the panels leave them

    def measured(scale: float) -> tuple[float, float]:
        width, _, left = _measure(_scaled(bare, scale, target))
        return width, left

    low, high = least, min(most, max(2 * least, target / max(widths, default=1)))
    (low_width, left), high_width = measured(low), measured(high)[0]
    roomy, scale = low_width <= target, low
    for _ in range(4 if roomy and high_width > low_width else 0):
        # The width is nearly linear in the scale. Labels that overhang a narrow panel bend it.
        guess = min(most, low + (high - low) * (target - 0.5 - low_width) / (high_width - low_width))
        width, margin = measured(guess)
        if width <= target:
            scale, left = guess, margin
            if width > target - 3 or guess == most:
                break
        if width > target or width >= high_width:
            high, high_width = guess, width
        else:
            low, low_width = guess, width
    fitted = _scaled(spec, scale, target)
    _place_titles_and_legends(fitted, target, left)
    return fitted, roomy


def _width(panel: Spec) -> Any:
    given = next((view["width"] for view in _views(panel) if "width" in view), None)
    discrete = any(x.get("type") in ("nominal", "ordinal") for x in _channels(panel, "x"))
    return given if isinstance(given, int | float | dict) else ({"step": style.ROW} if discrete else style.WIDTH)


def _scaled(spec: Spec, scale: float, target: int) -> Spec:
    spec = copy.deepcopy(spec)
    for panel in _panels(spec):
        if isinstance(width := _width(panel), dict):
            _resize(panel, "width", width | {"step": width["step"] * min(max(scale, _CELL[0]), _CELL[1])})
            room = target / 2
        else:
            _resize(panel, "width", room := int(width * scale))
        tall = panel["height"] if isinstance(panel.get("height"), int | float) else target
        for name, length in (("x", room + 10), ("y", tall + 10)):
            for channel in _channels(panel, name):
                if isinstance(channel.get("title"), str):
                    channel["title"] = wrap(channel["title"], length, TEXT * 1.06)  # it is bold
    return spec


def _without_titles_and_legends(spec: Spec) -> Spec:
    spec = copy.deepcopy(spec)
    spec["config"]["legend"]["disable"] = True
    for view in _views(spec):
        view.pop("title", None)
    for channel in _channels(spec, *_LEGENDS):
        channel["legend"] = None
    return spec


def _measure(spec: Spec) -> tuple[float, float, float]:
    """The whole width and height, and the margin to the left of the first panel."""
    scene = vl_convert.vegalite_to_scenegraph(spec, allowed_base_urls=[])
    return scene["width"], scene["height"], scene["origin"][0]


def _place_titles_and_legends(spec: Spec, target: int, left: float) -> None:
    for view in _views(spec):
        if title := view.get("title"):
            view["title"] = title = title if isinstance(title, dict) else {"text": title}
            for part, size in (("text", 11 * 1.06), ("subtitle", TEXT)):
                texts = [title[part]] if isinstance(title.get(part), str) else title.get(part, [])
                if isinstance(texts, list) and (
                    lines := [line for text in texts if text for line in wrap(text, target - 4, size)]
                ):
                    title[part] = lines
    spec["config"]["legend"]["layout"] = {"bottom": {"direction": "vertical", "margin": 4, "offset": 8}}
    for channel in _channels(spec, *_LEGENDS):
        if channel.get("legend", {}) is None or channel.get("scale", {}) is None:
            continue
        channel["legend"] = legend = channel.get("legend", {}) | {"orient": "bottom", "direction": "horizontal"}
        if channel.get("type") != "quantitative":
            symbol = legend.get("symbolSize", 100) ** 0.5 + legend.get("symbolStrokeWidth", 2) + 3
            room = target - left - 4  # it starts below the first panel
            legend |= _legend_layout(_values(spec, channel), room, symbol)


def _legend_layout(names: list[str], room: float, symbol: float) -> Spec:
    """As many columns as fit, and labels that wrap where even one does not."""
    for columns in range(len(names), 1, -1):
        needed = sum(symbol + max(map(text_width, names[first::columns])) + 8 for first in range(columns)) - 8
        if needed <= room:
            return {"columns": columns}
    wrapped = {name: wrap(name, room - symbol) for name in names}
    return {"columns": 1, "labelExpr": _lookup(wrapped, "datum.value", "datum.label")}
