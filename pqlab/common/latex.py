"""Tables as LaTeX, in which text stays text."""

from collections.abc import Sequence

_ESCAPES = str.maketrans({
    **{char: "\\" + char for char in "&%$#_{}"}, **{char: f"{{{char}}}" for char in "[]*"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "\n": " ", "\r": " ",
    "≥": r"$\geq$", "≤": r"$\leq$", "±": r"$\pm$", "×": r"$\times$", "÷": r"$\div$", "≈": r"$\approx$", "−": "$-$",
    "µ": r"$\mu$", "μ": r"$\mu$", "Δ": r"$\Delta$", "·": r"$\cdot$", "→": r"$\to$", "←": r"$\gets$", "∞": r"$\infty$",
})  # fmt: skip


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def tabular(header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> str:
    """With booktabs's rules. Numeric columns are flush right."""
    first, *rest = (" & ".join(map(escape, row)) + r" \\" for row in [header, *rows])
    alignment = "".join("r" if right else "l" for right in numeric)
    body = [r"\toprule", first, r"\midrule", *rest, r"\bottomrule"]
    return "\n".join(
        [r"% Needs \usepackage{booktabs}", rf"\begin{{tabular}}{{{alignment}}}", *body, r"\end{tabular}", ""]
    )
