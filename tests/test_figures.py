"""Charts and tables on their way into a paper: size, colour, fonts, and a page that LaTeX compiles."""

import base64
import inspect
import io
import itertools
import pickle
import pkgutil
import re
import shutil
import subprocess

import altair as alt
import gallery
import numpy as np
import pandas as pd
import pypdf
import pytest
from drawing import drawn
from fontTools.ttLib import TTFont
from PIL import Image, ImageCms, ImageColor
from playwright.sync_api import sync_playwright
from test_explorer import CHROMIUM

import pqlab
from pqlab import charts
from pqlab.charts import figure, fitting, formats, style
from pqlab.errors import InputError, LabWarning

METRIC = "total_ms"
POINTS = {"single": 240, "double": 504}


@pytest.fixture(scope="module")
def samples():
    """The time is the RTT and 1, 2 or 3 ms. The hybrid times out at the longest."""
    cost = {"x25519": 1, "MLKEM768": 2, "X25519MLKEM768": 3}
    rows = pd.DataFrame(
        itertools.product(cost, [0, 10, 50], range(10), range(4)), columns=["group", "rtt_ms", "round", "_"]
    )
    times = rows.rtt_ms + rows.group.map(cost) + np.random.default_rng(0).normal(0, 0.05, len(rows))
    lost = (rows.group == "X25519MLKEM768") & (rows.rtt_ms == 50)
    rows = rows.assign(link=rows.rtt_ms.map("{} ms".format), signature="ML-DSA-65", timeout_ms=900)
    return rows.assign(status=np.where(lost, "timeout", "ok"), total_ms=times.mask(lost))


def lightness(colour):
    to_lab = ImageCms.buildTransform(ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB")
    return ImageCms.applyTransform(Image.new("RGB", (1, 1), colour), to_lab).getpixel((0, 0))[0] / 2.55


def apart_in_grey(colours):
    """As the eye sees it, and as a printer's driver mixes it."""
    luma = [ImageColor.getcolor(colour, "L") / 2.55 for colour in colours]
    return all(
        abs(a - b) >= 9 for greys in (map(lightness, colours), luma) for a, b in itertools.combinations(greys, 2)
    )


def every_chart():
    for module in pkgutil.iter_modules(charts.__path__):
        for name, found in inspect.getmembers(getattr(charts, module.name), inspect.isfunction):
            if found.__module__ == f"pqlab.charts.{module.name}" and hasattr(found, "__wrapped__"):
                yield (
                    name if name in charts.__all__ and getattr(charts, name) is found else f"{module.name}.{name}",
                    found,
                )


@pytest.mark.on_request
def test_every_chart_takes_a_size_and_is_in_the_gallery():
    found = dict(every_chart())
    assert set(found) == set(gallery.CHARTS)
    assert all(inspect.signature(draw).parameters["size"].default is None for draw in found.values())


def test_a_chart_is_saved_at_a_columns_width_with_its_fonts(samples, tmp_path):
    nasty = "a \"b\" </text> '+c+' ≥ and a name that is too long for one line"
    chart = charts.bars(samples.assign(run=np.where(samples.rtt_ms, "d", nasty)), METRIC, "run", size="single")
    chart.properties(title="Mine").save(tmp_path / "new/a.pdf")
    (page,) = pypdf.PdfReader(tmp_path / "new/a.pdf").pages
    assert page.mediabox.width == POINTS["single"] and "Mine" in page.extract_text()
    fonts = [font.get_object()["/DescendantFonts"][0] for font in page["/Resources"]["/Font"].values()]
    assert fonts and all("/FontFile2" in font["/FontDescriptor"] for font in fonts)

    svg = charts.save(chart, tmp_path / "a.svg").read_text(encoding="utf-8")
    assert ' width="240.00pt"' in svg and 'viewBox="0 0 320 ' in svg and "&lt;/text&gt; '+c+'" in svg
    assert min(map(float, re.findall(r'font-size="([\d.]+)px"', svg))) == 10
    faces = [TTFont(io.BytesIO(base64.b64decode(data))) for data in re.findall(r"font/woff;base64,([^)]+)", svg)]
    assert len(faces) == 2 and all(set(map(ord, "x25519 ≥·")) <= set(face.getBestCmap()) for face in faces)


def test_what_cannot_fit_or_be_saved_says_so(samples, tmp_path):
    with pytest.warns(LabWarning, match=r"shrunk to \d\.\d pt"):
        figure.spec(charts.bars(samples[:80].assign(run=["w" * 60, "a"] * 40), METRIC), "single")
    with pytest.raises(InputError, match="Give 'single' or 'double'"):
        charts.bars(samples, METRIC, size=3.3)
    with pytest.raises(InputError, match=r"ends in \.pdf"):
        charts.save(alt.Chart(), tmp_path / "a.eps")
    with pytest.raises(InputError, match="Expected a chart"):
        charts.save(samples, tmp_path / "a.pdf")


def test_a_chart_shows_as_a_picture_and_stays_an_altair_chart(samples):
    chart = charts.ecdf(samples[:40], METRIC, size="double")
    for each in (chart.properties(title="Mine"), chart | chart, pickle.loads(pickle.dumps(chart))):
        assert isinstance(each, figure.Figure) and isinstance(each, alt.TopLevelMixin) and each._size == "double"
    shown = charts.ecdf(samples[:40], METRIC)._repr_mimebundle_()
    assert set(shown) == {"image/png", "text/plain"} and base64.b64decode(shown["image/png"]).startswith(b"\x89PNG")


def test_a_chart_of_rows_without_a_result_gives_their_cause(samples):
    title = style.spec(charts.https.stacked(samples.assign(status="failed", error="alert 40")))["title"]
    assert title["subtitle"] == ["360 attempts gave no result (failed): alert 40"]


def test_an_algorithm_has_one_name_and_one_colour():
    def colours(*rows):
        return [style.colour_of(kin) for kin in style.families(pd.DataFrame(rows, columns=["group", "signature"]))]

    groups = ["x25519", "secp256r1", "ffdhe2048", "MLKEM768", "X25519MLKEM768"]
    alone = colours(*((group, "Ed25519") for group in groups))
    assert len(set(alone)) == 5 and apart_in_grey(alone[:3]) and apart_in_grey(alone[3:])
    assert style.lines("label", ["MLKEM512", "ML-KEM-768"])["color"].to_dict()["scale"]["range"] == [alone[3]] * 2
    pairs = colours(("x25519", "Ed25519"), ("x25519", "ML-DSA-65"), ("MLKEM768", "Ed25519"), ("MLKEM768", "ML-DSA-65"))
    assert pairs[:3] == [alone[0], style.FAMILIES["ML-DSA"], alone[3]] and pairs[3] not in pairs[:3]
    assert apart_in_grey(style.SHADES.values())
    spelt = pd.DataFrame({"group": ["ML-KEM-768", "P-256", "HQC-128", "mlkem768x25519-sha256", "mine"]})
    assert charts.general.labels_of(spelt) == ["MLKEM768", "secp256r1", "hqc128", "mlkem768x25519-sha256", "mine"]


def test_a_forest_names_what_is_compared(samples):
    both = pd.concat([samples.query("rtt_ms == 0"), samples.query("rtt_ms == 0").assign(signature="Ed25519")])
    rows = drawn(charts.forest(pqlab.compare(both, METRIC, "Ed25519")), "family")
    assert rows["label"][0] == "x25519 · ML-DSA-65" and rows["family"][0] == "ML-DSA"


def test_a_sweep_has_a_series_for_the_rest_with_intervals_and_bounds(samples):
    points = drawn(charts.sweep(samples, METRIC, "rtt_ms"), "dodge")
    assert list(points["label"].unique()) == ["x25519", "MLKEM768", "X25519MLKEM768 (40 of 120 timed out)"]
    done = points[~points["bound"]]
    assert (done["value"] - done["x"]).tolist() == pytest.approx([1, 1, 1, 2, 2, 2, 3, 3], abs=0.05)
    assert (done["low"] < done["value"]).all() and (done["value"] < done["high"]).all()
    assert points.loc[points["bound"], ["x", "value"]].to_numpy().tolist() == [[50, 900]]
    # Each group was measured on another link, so no line may join them.
    apart = samples[samples.group == samples.rtt_ms.map({0: "x25519", 10: "MLKEM768"})]
    assert drawn(charts.sweep(apart, METRIC, "rtt_ms"), "dodge")["label"].nunique() == 2
    assert set(drawn(charts.sweep(samples, METRIC, "group"), "dodge")["label"].str[:4]) == {"0 ms", "10 m", "50 m"}
    with pytest.raises(InputError, match=r"measured, not set.* group, link, rtt_ms"):
        charts.sweep(samples, METRIC, "total_ms")


@pytest.mark.on_request
def test_a_chart_made_with_altair_itself_takes_a_size(samples):
    points = alt.Chart(samples).mark_point().encode(x="rtt_ms", y=METRIC, color="group")
    repeated = points.encode(x=alt.X(alt.repeat(), type="quantitative")).repeat(["rtt_ms", "round"], columns=2)
    for own in (points.properties(width="container"), points | points, points.facet(column="link"), repeated):
        spec = figure.spec(own, "single")
        assert fitting._measure(spec)[0] == 320 and "X25519MLKEM768" in formats.drawing(spec)


# The visible texts that leave the picture or cover each other, as a browser lays them out. Slanted ones are left out.
CLASHES = """async () => {
  await document.fonts.ready;
  const whole = document.querySelector("svg").getBoundingClientRect(), found = [];
  const texts = [...document.querySelectorAll("text")]
    .filter(text => text.textContent.trim() && text.getAttribute("opacity") !== "0")
    .filter(text => !/rotate\\((?!-?90\\b|270\\b)/.test(text.getAttribute("transform")))
    .flatMap(text => text.children.length ? [...text.children] : [text])
    .map(text => [text.textContent, text.getBoundingClientRect()]);
  texts.forEach(([one, a], place) => {
    if (a.left < whole.left - 1 || a.right > whole.right + 1) found.push([one]);
    for (const [other, b] of texts.slice(0, place)) {
      const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
      const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
      if (across > 2.5 && down > 2.5 && one !== other) found.push([one, other]);
    }
  });
  return [found, [...document.fonts].map(font => font.status)];
}"""
# Their marks carry words or signs that say what the colours do.
LABELLED = {"packets.ladder", "primitives.size_against_time", "https.effects"}


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM).new_page()


@pytest.mark.on_request
@pytest.mark.filterwarnings("error:The chart is")
@pytest.mark.parametrize("size", POINTS)
@pytest.mark.parametrize("name", gallery.CHARTS)
def test_it_is_legible_at_each_size_and_in_grey(name, size, browser, tmp_path):
    chart = gallery.drawn(name, size)
    svg = charts.save(chart, tmp_path / "chart.svg").read_text(encoding="utf-8")
    assert f' width="{POINTS[size]}.00pt"' in svg
    browser.goto((tmp_path / "chart.svg").as_uri())
    clashes, fonts = browser.evaluate(CLASHES)
    assert clashes == [] and "loaded" in fonts and "error" not in fonts

    spec = style.spec(chart)
    otherwise = {each["field"] for each in fitting._channels(spec, "shape", "strokeDash", "y")}
    for colour in fitting._channels(spec, "color", "fill") if name not in LABELLED else []:
        if colour.get("legend", {}) is not None and colour["field"] not in otherwise:
            assert apart_in_grey(colour["scale"]["range"]), colour["field"]


PAGE = r"""\documentclass[twocolumn]{article}
\usepackage{booktabs,graphicx}
\pdfminorversion=7
\begin{document}
\section{Results} Table~\ref{tab:0} and the figures. %s
\end{document}
"""


@pytest.mark.on_request
@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdffonts")), reason="needs pdflatex and poppler")
def test_a_two_column_page_compiles_and_everything_fits(tmp_path):
    handshakes, lossy = gallery.recorded("02", "handshakes"), gallery.recorded("05", "handshakes")
    compared = pqlab.compare(handshakes, "handshake_ms", "Ed25519")
    nasty = r"50% a_b \input{x} & #1 $2 ^~ <3> |--| [4] * ≥ µs → é"
    tables = [
        (compared, {}),
        (compared, {"columns": ["group", "ratio"], "caption": "In one column."}),
        (pqlab.summarize(lossy, METRIC), {}),
        (pqlab.summarize(gallery.recorded("04", "chains"), METRIC), {}),
        (pqlab.compare(gallery.recorded("15", "handshakes"), METRIC, "openssl", statistic="p95"), {}),
        (
            pd.DataFrame({"[text]": [nasty, "[a] " + "long prose " * 40], "change_pct": [-1.5, 1e-9]}),
            {"caption": nasty},
        ),
        (pqlab.algorithms.catalogue().head(70), {"columns": "name, level, code_point", "caption": "A long one."}),
    ]
    body = []
    for number, (table, options) in enumerate(tables):
        pqlab.to_latex(table, tmp_path / f"{number}.tex", label=f"tab:{number}", **options)
        body.append(rf"\input{{{number}}}")
    figures = {
        "single": ["forest", "sweep", "ecdf", "https.stacked"],
        "double": ["certificates.flight", "tls.timeline"],
    }
    for size, names in figures.items():
        kind, width = ("figure", r"\columnwidth") if size == "single" else ("figure*", r"\textwidth")
        for name in names:
            gallery.drawn(name, size).save(file := tmp_path / f"{name.replace('.', '-')}.pdf")
            picture = rf"\includegraphics[width={width}]{{{file.stem}}}"
            body.append(rf"\begin{{{kind}}}{picture}\caption{{{size}}}\end{{{kind}}}")
    (tmp_path / "page.tex").write_text(PAGE % "\n".join(["Words that fill the columns. " * 150, *body]))

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")

    for _ in range(2):
        done = run("pdflatex", "-interaction=nonstopmode", "-halt-on-error", "page.tex")
        assert done.returncode == 0, done.stdout[-2000:]
    assert not re.search(r"Overfull|Float too large|undefined|Missing character", done.stdout), done.stdout
    fonts = run("pdffonts", "page.pdf").stdout.splitlines()[2:]
    assert any("Liberation" in font for font in fonts) and all(font.split()[-5] == "yes" for font in fonts)
    text = run("pdftotext", "-layout", "page.pdf", "-").stdout
    assert f"{compared.ratio[0]:.2f} ({compared.ratio_low[0]:.2f} to" in text and r"\input{x} & #1 $2" in text
    assert text.count("Continued.") == 1
