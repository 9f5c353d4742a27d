import re
import shutil
import subprocess
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ragirl_ray.estimates import Departure, to_table
from ragirl_ray.inference import running
from ragirl_ray.inference.checks.verdict import judged
from ragirl_ray.report import page, render
from ragirl_ray.report.latex import latex
from ragirl_ray.report.summary import describe
from ragirl_ray.store.record import RunRecord
from tests.report.made_up import (
    AWKWARD,
    EFFECT,
    INF,
    doubted,
    estimate,
    fit,
    group,
    held,
    log,
    population,
    sweep,
)

SVG = "{http://www.w3.org/2000/svg}"
pytestmark = pytest.mark.filterwarnings("error")


def texts(image):
    return [element.text for element in ElementTree.fromstring(image).iter(f"{SVG}text")]


def words(files):
    return re.sub(r"<style>.*?</style>|<[^>]*>", " ", files["report.html"].decode(), flags=re.S)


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
def test_thin_results_get_a_page_and_a_table_but_no_empty_figure(results):
    files = render(results, "thin", {})
    assert {"report.html", "estimates.tex"} <= set(files) and "None" not in words(files)
    assert bool(drawn(files)) == any(
        e.truth == 0 for r in results for f in r.fits for e in f.estimates
    )


@pytest.mark.parametrize("verdict", ["not identified", "misfit"])
def test_a_logs_withheld_number_is_nowhere_and_girl_only_on_request(verdict):
    wrong = doubted(fit(estimate(0.777, 0.666, 0.888)), "check", "Why.", verdict=verdict)
    results = [group(wrong, fit(estimate(0.776, verdict=None), method="girl"))]
    files = render(results, "", {})
    assert not re.search(r"77[67]|666|\bgirl", words(files) + files["estimates.tex"].decode())
    assert not drawn(files)
    assert re.findall(r"\S*0.776\S*", words(render(results, "", {"method": ["girl"]}))) == [
        "[0.776]"
    ]


def test_a_cross_check_does_not_publish_what_the_answer_withholds():
    wide = doubted(fit(estimate(0.7, 0, 2), method="likelihood"), "imprecise", "Wide.")
    text = words(render([group(wide, fit(estimate(0.777, 0.7, 0.8)))], "", {}))
    assert re.findall(r"\S*0.777\S*", text) == ["[0.777]"]


def test_people_share_the_doubts_about_their_population():
    fitted = population(3)
    noise, aversion = (f"{e.estimate:.2f}" for e in fitted.people[0].estimates)
    text = words(render([group(doubted(fitted, "unsettled", "Why.", "temperature"))], "", {}))
    assert aversion in text and noise not in text


def test_people_who_may_not_differ_do_not_repeat_a_withheld_centre():
    fitted = population(2)
    rows = [*fitted.estimates, estimate(0.01, 0, 0.02, parameter="spread:temperature")]
    fitted = doubted(fitted.model_copy(update={"estimates": rows}), "imprecise", ".", "temperature")
    noise, text = fitted.people[0].estimates[0], words(render([group(fitted)], "", {}))
    assert f"{noise.low:.2f}" in text and f"{noise.estimate:.2f}" not in text


def test_a_population_shows_its_people_its_contrast_and_its_choices():
    files = render([group(fitted := population(5))], "", {})
    people = sorted(fitted.people, key=lambda person: person.estimates[1].estimate)
    image = files["figures/people.svg"]
    assert [t for t in texts(image) if t.startswith("S ")][:5] == [p.person for p in people]
    aversions = [person.estimates[1].estimate for person in people]
    assert read_off(image, "x", "#0072b2") == pytest.approx(aversions, rel=1e-3)
    assert read_off(files["figures/effects.svg"], "x", "#0072b2") == pytest.approx([0.2], rel=1e-3)
    assert {"observed", "predicted"} <= set(texts(files["figures/choices.svg"]))


@pytest.mark.parametrize(
    "results",
    [sweep({("gridworld", "entropic"): [0.3, 1, 2]}, 3), log("abc"), [group(population(3))]],
)
def test_no_panel_is_empty_and_every_mark_is_in_a_legend(results, monkeypatch):
    figures = []
    monkeypatch.setattr(page, "svg", lambda figure: figures.append(figure) or b"")
    render(results, "", {})
    assert len(figures) >= 5
    for figure in figures:
        legends = [*figure.legends, *filter(None, (ax.get_legend() for ax in figure.axes))]
        keys = [line for legend in legends for line in legend.get_lines()]
        for ax in figure.axes:
            assert ax.collections or any(np.isfinite(a.get_xydata()).all(1).any() for a in ax.lines)
            for part in ("get_marker", "get_linestyle"):
                used, named = ({getattr(a, part)() for a in lines} for lines in (ax.lines, keys))
                assert used - {"", "None"} <= named, ax.get_title("left")


def test_a_widened_interval_is_drawn_as_reported_beside_its_curve(monkeypatch):
    figures, curve = [], [(0.3, 16), (0.4, 4), (0.5, 0), (0.6, 4), (0.7, 16)]
    monkeypatch.setattr(page, "svg", lambda figure: figures.append(figure) or b"")
    render([group(fit(estimate(0.5, 0.4, 0.75), curve=curve, cutoff=4))], "", {})
    for figure in figures:
        assert [0.4, 0.75] in [list(line.get_xdata()[:2]) for line in figure.axes[0].lines]
    assert len(figures) == 2


@pytest.mark.parametrize(
    ("made", "release", "warned"),
    [(1, "0.1.0", True), (1, "0.2.0", True), (2, "0.3.1", True), (2, "7.1.0", False)],
)
def test_the_page_records_what_made_it_and_warns_of_that_releases_faults(made, release, warned):
    record = RunRecord(
        format=made,
        command="infer",
        title="",
        versions={"ragirl-ray": release},
        settings={},
        inputs={"log.csv": "ab" * 32},
        typed=["ragirl", "infer", "--where", "a b"],
        rows=4096,
    )
    files = render([group(error="Why.")], "", {}, record)
    for fact in ("ragirl infer --where &#39;a b&#39;", f"ragirl {release}", "4,096", "ab" * 32):
        assert fact in words(files)
    for text in (words(files), files["estimates.tex"].decode()):
        assert ("known to be wrong" in text) == warned


def test_a_sweep_says_what_ok_means_for_an_expert_that_did_not_converge():
    own = {"env": "e", "converged": False, "warnings": ["No episode reached the goal."]}
    text = words(render([group(fit(held("aversion", 0)), **own)], "", {}))
    for said in ("describes what the expert does", "changes no verdict", "reached the goal"):
        assert said in text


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
    table = latex([group(fit(aversion), name=r"50% of R&D_\input{x}")])
    assert r"\textbf{50\% of R\&D\_\textbackslash{}input\{x\}}" in table
    assert r"$(7.00{\times}10^{-5})$ & $[2.00{\times}10^{-5}, \infty]$ & not identified" in table


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize(
    "results",
    [sweep(), [*log([AWKWARD, "é"], AWKWARD), group(error=AWKWARD), group(population(2))]],
)
def test_latex_compiles(results, tmp_path):
    (tmp_path / "estimates.tex").write_text(latex(results), encoding="utf-8")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{longtable}"
        r"\begin{document}\input{estimates}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


def test_a_parameter_with_an_effect_is_named_and_drawn_at_every_level():
    fitted = population(3)
    within = estimate(0.2, 0.1, 0.3, None, EFFECT)
    people = [p.model_copy(update={"estimates": [*p.estimates, within]}) for p in fitted.people]
    for each, own in (
        (fitted, ""),
        (fitted.model_copy(update={"people": people}), " where mood = calm"),
    ):
        files = render([group(each)], "", {})
        html = files["report.html"].decode()
        assert f'<th class="n">loss-aversion{own}</th>' in html
    assert re.findall(r'<th scope="row">(loss-aversion[^<]*)', html) == [
        f"loss-aversion where mood = {level}" for level in ("calm", "stress")
    ]
    assert "is 1.80 (95% interval 1.60 to 2.00) where mood = calm." in html
    assert "is 2.20 (95% interval 1.90 to 2.50) where mood = stress." in html
    assert read_off(image := files["figures/aversion.svg"], "x", "#0072b2")[0] == pytest.approx(1.8)
    assert {"mood = calm", "mood = stress"} <= set(texts(image))
    assert "median where mood = stress" in texts(files["figures/people.svg"])


def test_a_grids_settings_get_their_own_axes_and_each_experts_settings_are_listed():
    results = sweep({("trading", "entropic"): [1]}, seeds=2)
    own = {"temperature": 0.025, "gamma": 0.97, "episodes": 4321, "training": {"max_steps": 7000}}
    own |= {"env": "e"}
    resolved = {"experts": dict.fromkeys((result.expert for result in results), own)}
    results = [r.model_copy(update={"expert": f"{r.expert}-r0a1b2c"}) for r in results]  # retrained
    record = RunRecord(command="sweep", title="", settings={}, resolved=resolved)
    files = render(results, "", {}, record)
    image = files["figures/grids.svg"]
    assert {"episodes", "1000", "10000", "training.step", "natural", "clipped"} <= set(texts(image))
    found = [result.fits[0]["aversion"] for result in results]
    expected = [e.estimate for e in found if e.verdict == "ok"]
    assert read_off(image, "y", "#0072b2") == pytest.approx(expected, rel=0.01)
    assert re.search(r"seed1-r0a1b2c +0.025 +0.97 +4,321 +23,000,000 +7,000 steps", words(files))


def test_no_weight_is_shown_while_the_rewards_sign_is_open():
    weights = held("weight:win", -1), estimate(-0.777, -0.8, -0.7, parameter="weight:fee")
    first = doubted(fit(estimate(2, 1, 3), *weights, method="likelihood"), "sign", "Either fits.")
    lapse = Departure(parameter="lapse", freed=True, estimates=first.estimates)
    first = first.model_copy(update={"departures": [lapse]})
    result = group(first, judged(fit(estimate(2, 1, 3), *weights)))
    assert result.unsigned.fits[0].departures[0].estimates[2].estimate is None
    files = render([result], "", {})
    for text in (words(files), files["estimates.tex"].decode(), describe(result)):
        assert not re.search(r"-1\b|-0\.[78]", text)
    rows = [row for row in to_table([result]).to_pylist() if row["parameter"].startswith("weight")]
    shown = {(row["estimate"], row["low"], row["verdict"], row["reason"]) for row in rows}
    assert len(rows) == 4 and shown == {(None, None, "not identified", "sign")}
    only_weights = group(doubted(fit(*weights), "sign", "Either fits."))
    assert running._shown(only_weights) == "no interval yet"  # between an agent's rounds
