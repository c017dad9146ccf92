"""Puts the glyphs that an SVG uses inside it. vl-convert gives out its font only in a PDF, so they come from one."""

import base64
import functools
import html
import io
import re
import string

import pypdf
import vl_convert
from fontTools.fontBuilder import FontBuilder
from fontTools.ttLib import TTFont

_NAME = "pqlab embedded"
_USUAL = frozenset(string.ascii_letters + string.digits + string.punctuation + " µ·×÷–−→≥≤Δ")  # one subset serves most


def embedded(svg: str, family: str) -> str:
    """The SVG with its fonts as data. Its text stays text. A character that the font lacks is left to the viewer."""
    used = html.unescape("".join(re.findall(r">([^<]+)</(?:text|tspan)>", svg)))
    characters = "".join(sorted(_USUAL | {each for each in used if each.isprintable()}))
    faces = "".join(
        f'@font-face{{font-family:"{_NAME}";font-weight:{weight};src:url(data:font/woff;base64,{data})}}'
        for weight in ("normal", "bold")
        for data in [base64.b64encode(_subset(characters, family, weight)).decode()]
    )
    named = svg.replace(f'font-family="{family}"', f"font-family=\"'{_NAME}', {family}\"")
    return named.replace(">", f"><defs><style>{faces}</style></defs>", 1)


@functools.lru_cache(8)
def _subset(characters: str, family: str, weight: str) -> bytes:
    text = f'<text y="10">|{html.escape("|".join(characters))}|</text>'  # apart, so that none forms a ligature
    look = f'font-family="{family}" font-weight="{weight}"'
    pdf = vl_convert.svg_to_pdf(f'<svg xmlns="http://www.w3.org/2000/svg" width="20" height="20" {look}>{text}</svg>')
    listed = pypdf.PdfReader(io.BytesIO(pdf)).pages[0]["/Resources"]["/Font"]  # type: ignore[index]
    found = next(listed[key] for key in listed if "LiberationSans" in listed[key]["/BaseFont"])
    font = TTFont(io.BytesIO(found["/DescendantFonts"][0]["/FontDescriptor"]["/FontFile2"].get_data()))

    # A PDF's font lacks the tables that say which glyph is which character, and that browsers insist on.
    names = [".notdef", *(f"g{number}" for number in range(1, font["maxp"].numGlyphs))]
    font.setGlyphOrder(names)
    pairs = re.findall(r"<(\w{4})> <(\w{4})>", found["/ToUnicode"].get_data().decode().partition("beginbfchar")[2])
    builder = FontBuilder(font=font)
    builder.setupCharacterMap({int(code, 16): names[int(glyph, 16)] for glyph, code in pairs if int(glyph, 16)})
    builder.setupOS2(fsType=0, usWinAscent=font["hhea"].ascent, usWinDescent=-font["hhea"].descent)
    builder.setupPost(keepGlyphNames=False)
    font.flavor, font.recalcTimestamp, woff = "woff", False, io.BytesIO()
    font.save(woff)
    return woff.getvalue()
