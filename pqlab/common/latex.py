"""Tables as LaTeX, in which text stays text, wrapped to fit a two-column paper."""

import math
import re
from collections.abc import Iterable, Sequence

_ESCAPES = str.maketrans({
    **{char: "\\" + char for char in "&%$#_{}"}, **{char: f"{{{char}}}" for char in "[]*"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "\n": " ", "\r": " ",
    "≥": r"$\geq$", "≤": r"$\leq$", "±": r"$\pm$", "×": r"$\times$", "÷": r"$\div$", "≈": r"$\approx$", "−": "$-$",
    "µ": r"$\mu$", "μ": r"$\mu$", "Δ": r"$\Delta$", "·": r"$\cdot$", "→": r"$\to$", "←": r"$\gets$", "∞": r"$\infty$",
})  # fmt: skip
_NEEDS = r"% Needs \usepackage{booktabs}"
# In points. The narrowest of the usual classes is `article` with `twocolumn`.
COLUMN, PAGE = 229, 469
_GAP = 8  # between columns, as `floats` sets it
_LINES = 40  # of a table on one page


def escape(text: str) -> str:
    """Also parts the pairs that TeX would join into a dash or another sign."""
    return re.sub(r"(?<=[-,`'!?])(?=[-,`'])", "{}", text.translate(_ESCAPES))


def is_figure(text: str) -> bool:
    """A number, perhaps a bound or with its interval, or nothing."""
    return re.fullmatch(r"([≥≤] )?[-+\d,.e∞]*( \([-+\d,.e∞]+ to [-+\d,.e∞]+\))?", text) is not None


def _width(text: str) -> float:
    """In points of 9 pt Computer Modern, which is wider than Times or Libertine."""
    narrow, wide = " ijlftrI.,:;'()-", "MWm%→≥≤∞"
    return 9.25 * sum(0.34 if c in narrow else 0.92 if c in wide else 0.74 if c.isupper() else 0.51 for c in text)


def _wrapped(text: str, room: float) -> list[str]:
    """A figure breaks only before its interval."""
    lines = [""]
    for word in re.split(r"(?<= )(?=\()" if is_figure(text) else r"(?<=[ :])(?=[^ ·])", text):
        if lines[-1] and _width((lines[-1] + word).rstrip()) > room:
            lines.append("")
        lines[-1] += word
    return [line.rstrip() for line in lines]


def _broken(header: Sequence[str], rows: Sequence[Sequence[str]]) -> tuple[list[list[list[str]]], float]:
    """The lines of each cell, header first, and the table's width. The widest columns wrap until it fits the page."""

    def widest(texts: Iterable[str], room: float) -> float:
        return max((_width(line) for text in set(texts) for line in _wrapped(text, room)), default=0)

    def total() -> float:
        return sum(widths) + _GAP * len(widths)

    columns = [[row[place] for row in (header, *rows)] for place in range(len(header))]
    least = [widest(each, 0) for each in columns]
    figures = [place for place, side in enumerate(_sides(header, rows)) if side == "r"]
    # A heading wraps over its cells, to about two lines.
    rooms = [max(widest(each[1:], math.inf), 0.6 * _width(each[0]), 40) for each in columns]
    widths = [widest(each, room) for each, room in zip(columns, rooms, strict=True)]
    while total() > PAGE and (loose := [place for place, width in enumerate(widths) if width > least[place]]):
        place = max(loose, key=widths.__getitem__)
        # Intervals go below their figures everywhere at once, so that all rows look alike.
        for each in figures if place in figures else [place]:
            rooms[each] = 0 if each in figures else 0.9 * widths[each]
            widths[each] = widest(columns[each], rooms[each])
    return [[_wrapped(*each) for each in zip(row, rooms, strict=True)] for row in (header, *rows)], total()


def _tabular(header: list[list[str]], rows: list[list[list[str]]], sides: str) -> list[str]:
    def line(row: list[list[str]], anchor: str) -> str:
        cells = []
        for lines, side in zip(row, sides, strict=True):
            text = r"\\".join(map(escape, lines))
            if side == "r" and anchor == "t":
                text = re.sub(r"(?<!e)-", "$-$", text)
            cells.append(
                rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}" if lines[1:] else text
            )
        return " & ".join(cells) + r" \\"

    body = [r"\toprule", line(header, "b"), r"\midrule", *(line(row, "t") for row in rows), r"\bottomrule"]
    return [rf"\begin{{tabular}}{{{sides}}}", *body, r"\end{tabular}"]


def _sides(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "".join("r" if all(is_figure(row[place]) for row in rows) else "l" for place in range(len(header)))


def tabular(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """With booktabs's rules. Columns of figures are flush right."""
    (first, *rest), _ = _broken(header, rows)
    return "\n".join([_NEEDS, *_tabular(first, rest, _sides(header, rows)), ""])


def floats(
    header: Sequence[str], rows: Sequence[Sequence[str]], caption: str, notes: Sequence[str], label: str | None
) -> tuple[str, float]:
    """A `table`, or a `table*` if one column is too narrow, and its width. Rows that pass a page go on in another."""
    (first, *rest), width = _broken(header, rows)
    environment = "table*" if width > COLUMN else "table"
    pages: list[list[list[list[str]]]] = [[]]
    for row in rest:
        if pages[-1] and sum(max(map(len, each)) for each in (*pages[-1], row)) > _LINES - 2 * len(notes):
            pages.append([])
        pages[-1].append(row)
    lines = [_NEEDS]
    for number, page in enumerate(pages):
        size = r"\small" if width <= PAGE else r"\scriptsize"
        lines += [rf"\begin{{{environment}}}[tp]", rf"\centering{size}\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}"]
        if caption or label:
            lines.append(
                r"\addtocounter{table}{-1}\caption{Continued.}" if number else rf"\caption{{{escape(caption)}}}"
            )
            lines += [rf"\label{{{label}}}"] * (bool(label) and not number) + [r"\smallskip"]
        lines += _tabular(first, page, _sides(header, rows))
        if notes and page is pages[-1]:
            lines += [r"\par\smallskip\raggedright\footnotesize", *(rf"{escape(note)}\par" for note in notes)]
        lines.append(rf"\end{{{environment}}}")
    return "\n".join([*lines, ""]), width
