import shutil
import subprocess
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ragirl_ray.report import render, tables
from tests.report.made_up import AWKWARD, INF, estimate, fit, group, held, log, sweep

SVG = "{http://www.w3.org/2000/svg}"
pytestmark = pytest.mark.filterwarnings("error")


def texts(image):
    return [element.text for element in ElementTree.fromstring(image).iter(f"{SVG}text")]


def drawn(files):
    return {path[len("figures/") : -len(".svg")] for path in files if path.startswith("figures/")}


def test_a_sweep_has_every_figure_and_the_same_bytes_whatever_the_users_style():
    results = sweep({("gridworld", "entropic"): [0.3, 2]})
    files = render(results, "two", {})
    assert drawn(files) == {
        *("aversion", "parameters", "criterion", "measures", "gradient"),
        *("learning", "frontiers", "gridworld", "paths"),
    }
    with matplotlib.rc_context({"text.usetex": True, "lines.linewidth": 9}):
        assert render(results[::-1], "two", {}) == files


def read_off(image, axis, colour):
    """The values that a reader would take from the first panel's ticks, for marks of a colour."""
    panel = ElementTree.fromstring(image).find(f".//{SVG}g[@id='axes_1']")
    ticks = [g for g in panel.iter(f"{SVG}g") if g.get("id", "").startswith(f"{axis}tick")]
    pairs = sorted(
        (
            float(g.find(f".//{SVG}use").get(axis)),
            float(g.findtext(f".//{SVG}text").replace("−", "-")),
        )
        for g in ticks
    )
    marks = [u for u in panel.iter(f"{SVG}use") if f"fill: {colour}" in u.get("style", "")]
    return list(np.interp([float(mark.get(axis)) for mark in marks], *zip(*pairs, strict=True)))


def test_the_headline_puts_each_estimate_at_its_truth_across_decades():
    results = [
        group(
            fit(estimate(y, y - 1, y + 1, truth=x)), env="trading", risk="mean-variance", aversion=x
        )
        for x, y in [(1, 10), (10, 100), (100, 0)]
    ]
    image = render(results, "", {})["figures/aversion.svg"]
    assert read_off(image, "x", "#0072b2") == pytest.approx([1, 10, 100], rel=1e-3)
    assert read_off(image, "y", "#0072b2") == pytest.approx([10, 100, 0], abs=1e-3)


def test_a_logs_headline_puts_each_group_at_its_estimate():
    values = [-0.4, 0.3, 0.5]
    results = [group(fit(estimate(x, x - 0.5, x + 0.5)), name=f"g{x}") for x in values]
    image = render(results, "", {})["figures/aversion.svg"]
    assert read_off(image, "x", "#0072b2") == pytest.approx(values, rel=1e-3)
    assert [text for text in texts(image) if text.startswith("g")] == ["g-0.4", "g0.3", "g0.5"]


def test_experts_that_take_one_path_share_a_panel():
    results = sweep({("gridworld", "entropic"): [0.3, 0.5, 1, 2, 3]})
    titles = texts(render(results, "", {})["figures/paths.svg"])
    assert [t for t in titles if t.startswith("entropic")] == [
        "entropic 0.3, 0.5",
        "entropic 1, 2",
        "entropic 3",
    ]


def test_users_names_stay_text_in_figures_and_out_of_paths():
    files = render(log(["$x^$", "</text><b>&", "_a\x00b", "../日本"], r"$\frac$"), "", {})
    assert drawn(files) == {"aversion", "parameters", "criterion", "measures", "calibration"}
    for name in ("aversion", "criterion"):
        assert {"$x^$", "</text><b>&", "_a b", "../日本"} <= set(
            texts(files[f"figures/{name}.svg"])
        )
    assert r"weight of $\frac$" in texts(files["figures/parameters.svg"])


@pytest.mark.parametrize(
    "results",
    [
        [],
        [group(error="Too few episodes.")],
        [group(fit(estimate(None, -INF, INF, "not identified")))],
        [group(fit(held("aversion", 0)))],
        [group(fit(held("weight:step", 1), method="maxent"), env="e", risk="entropic", aversion=1)],
        [group(fit(estimate(0, verdict=None, truth=0), method="girl"), env="e", aversion=0)],
    ],
)
def test_thin_results_still_get_a_page_a_headline_and_a_table(results):
    files = render(results, "thin", {})
    assert set(files) == {"report.html", "figures/aversion.svg", "estimates.tex"}
    assert texts(files["figures/aversion.svg"])
    assert b"None" not in files["report.html"].split(b"</figure>")[1]


NUMBERS = st.sampled_from([0, 1e-12, -1e-5, 0.3, 0.3 + 1e-12, -2, 130, 1e15])


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(NUMBERS, NUMBERS, NUMBERS | st.just(INF)), min_size=1, max_size=4), st.data()
)
def test_any_estimates_can_be_drawn(rows, data):
    known = data.draw(st.booleans())
    results = []
    for truth, value, width in rows:
        verdict = data.draw(st.sampled_from(["ok", "not identified", "misfit"]))
        low, high = value - abs(width), value + abs(width)
        aversion = estimate(value, low, high, verdict, truth=truth if known else None)
        curve = [(low, INF), (value, 0), (high, 4)]
        fitted = fit(aversion, curve=curve, cutoff=4, criterion=abs(width), freedom=len(rows) - 1)
        own = {"env": "e", "risk": "mean-variance", "aversion": truth} if known else {}
        results.append(group(fitted, **own))
    for path, content in render(results, "", {}).items():
        if path.endswith(".svg"):
            assert texts(content) and b"nan" not in content


def test_latex_sets_numbers_as_maths_and_brackets_what_is_withheld():
    aversion = estimate(7e-5, 2e-5, INF, "not identified")
    table = tables.latex([group(fit(aversion), name=r"50% of R&D_\input{x}")])
    assert r"\textbf{50\% of R\&D\_\textbackslash{}input\{x\}}" in table
    assert r"$(7.00{\times}10^{-5})$ & $[2.00{\times}10^{-5}, \infty]$ & not identified" in table


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize(
    "results", [sweep(), [*log([AWKWARD, "é"], AWKWARD), group(error=AWKWARD)]]
)
def test_latex_compiles(results, tmp_path):
    (tmp_path / "estimates.tex").write_text(tables.latex(results), encoding="utf-8")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{longtable}"
        r"\begin{document}\input{estimates}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
