"""The page and its figures as a real browser lays them out."""

import shutil

import pytest

from ragirl_ray.report import render
from tests.report.made_up import AWKWARD, group, log, sweep

FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync""".split()  # noqa: SIM905
RUNS = {
    "2 experts": lambda: sweep({("trading", "entropic"): [1, 20]}),
    "198 experts": lambda: sweep(seeds=9),
    "one group": lambda: log(["all"]),
    "long names": lambda: [*log([f"{'a long name ' * 9}{i}" for i in "ab"]), group(error="Why.")],
    "200 groups": lambda: log(map(str, range(200))),
}
# Every text of an SVG that leaves the picture or runs into another.
CRAMPED = """() => {
  const frame = document.querySelector("svg").getBoundingClientRect();
  const texts = [...document.querySelectorAll("text")].filter(t => t.textContent.trim());
  const boxes = texts.map(t => t.getBoundingClientRect());
  const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
  const out = a => a.left < frame.left || a.right > frame.right || a.top < frame.top
    || a.bottom > frame.bottom;
  return texts
    .filter((_, i) => out(boxes[i]) || boxes.some((b, j) => j != i && meet(boxes[i], b)))
    .map(t => t.textContent);
}"""


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 720}, offline=True) as context:
        yield context.new_page()


def show(page, files, folder):
    """Open the page with none of its files beside it. Returns what else it did."""
    file, events = folder / "report.html", []
    file.write_bytes(files["report.html"])
    for event in ("request", "console", "pageerror", "dialog"):
        page.on(event, lambda happened: events.append(getattr(happened, "url", happened)))
    page.goto(file.as_uri())
    return [e for e in events if not str(e).startswith(("data:", file.as_uri()))]


@pytest.mark.parametrize("run", RUNS)
def test_a_report_opens_offline_on_its_answer_and_stays_readable(run, page, tmp_path):
    results = RUNS[run]()
    files = render(results, run, {"prices": list(range(10_000)), "path": "x" * 500})
    figures = {path: content for path, content in files.items() if path.endswith(".svg")}
    assert show(page, files, tmp_path) == []
    assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == len(figures)
    assert page.locator("#aversion img").bounding_box()["y"] < 360
    assert page.locator("details").count() == len(results)
    assert len(page.locator("#settings").inner_text()) < 400
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    for path, content in figures.items():
        (tmp_path / "figure.svg").write_bytes(content)
        page.goto((tmp_path / "figure.svg").as_uri())
        assert page.evaluate(CRAMPED) == [], path


def test_users_text_stays_text(page, tmp_path):
    name = f'"><script>alert(1)</script><img src=x>{{{{ 7*7 }}}}{AWKWARD}'
    results = [*log([name], feature=name), group(name="failed", error=name)]
    assert show(page, render(results, name, {name: name}), tmp_path) == []
    assert page.locator("script, img[src=x]").count() == 0
    assert page.title() == name
    for selector in ("h1", "#aversions a", "#aversions td[colspan]", "summary", "dt", "dd"):
        assert page.locator(selector).first.text_content() == name
    assert page.get_by_role("cell", name=f"weight of {name}").count() == 4


def test_a_name_in_the_first_table_opens_its_estimates(page, tmp_path):
    show(page, render(log("abcdef"), "", {}), tmp_path)
    words = page.locator("details", has=page.get_by_text("e", exact=True)).locator(".words")
    assert not words.is_visible()
    page.get_by_role("link", name="e", exact=True).click()
    words.wait_for(timeout=5000)
    assert "Reward = 1 * profit" in words.inner_text()
