"""The page and its figures as a real browser lays them out."""

import shutil

import pytest

from ragirl_ray.report import render
from tests.report.made_up import AWKWARD, estimate, fit, group, log, population, sweep

FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync""".split()  # noqa: SIM905
RUNS = {
    "2 experts": lambda: sweep({("trading", "entropic"): [1, 20]}),
    "66 experts": lambda: sweep(seeds=3),
    "one group": lambda: log(["all"]),
    "long names": lambda: [*log([f"{'a long name ' * 9}{i}" for i in "ab"]), group(error="Why.")],
    "60 groups": lambda: log(map(str, range(60))),
    "20 people": lambda: [group(population(20))],
    "1500 people": lambda: [group(population(1500))],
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
RIGHTMOST = """selector => Math.max(
  ...[...document.querySelectorAll(selector)].map(each => each.getBoundingClientRect().right))"""
# The figures whose labels, of 8 points, come to under 8 pixels.
SHRUNK = """() => [...document.images]
  .filter(image => image.width / image.naturalWidth < 0.75).map(image => image.alt)"""
# What a reader who selects each table would paste, beside its cells.
PASTED = """() => [...document.querySelectorAll("table")].map(table => {
  table.closest("details")?.setAttribute("open", "");
  getSelection().selectAllChildren(table);
  const cells = [...table.rows].map(r => [...r.cells].map(c => c.textContent));
  return [getSelection().toString(), cells];
})"""
UNCOVERED = """name => {
  const box = name.getClientRects()[0];
  return name.contains(document.elementFromPoint(box.left + 2, box.top + box.height / 2));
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
    assert page.locator("#answer :is(img, table)").first.bounding_box()["y"] < 480
    assert len(page.locator("#settings").inner_text()) < 400
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 720})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(RIGHTMOST, "img, #answer td.verdict, .people td, .mark") <= width
    # A phone's figures replace the wide ones only when the page is next drawn.
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_function("[...document.images].every(image => image.complete)")
    assert page.evaluate(SHRUNK) == []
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
    for selector in ("h1", "#aversions a", "summary", "#settings th", "#settings td"):
        assert page.locator(selector).first.text_content() == name
    assert page.locator("#aversions .remark").last.text_content() == name
    assert page.get_by_role("rowheader", name=f"weight of {name}").count() == 4


@pytest.fixture(scope="module")
def groups():
    return render(
        [*log("abcdefgh"), group(name="i", error="Why.")], "", {"by": "subject=left(a, 1)"}
    )


@pytest.fixture(scope="module")
def people():
    return render([group(population(60))], "", {"person": "subject"})


@pytest.mark.parametrize("width", [1280, 390])
def test_a_link_lands_with_the_name_in_view(page, tmp_path, groups, people, width):
    page.set_viewport_size({"width": width, "height": 720})
    show(page, groups, tmp_path)
    words = page.locator("#result-2 .words").first
    assert not words.is_visible()
    page.get_by_role("link", name="subject = b").click()
    words.wait_for(timeout=5000)
    assert "Reward = 1 * profit" in words.inner_text()
    assert page.locator("summary", has_text="subject = b").evaluate(UNCOVERED)
    (file := tmp_path / "people.html").write_bytes(people["report.html"])
    page.goto(f"{file.as_uri()}#person-S%2035")
    assert page.get_by_role("link", name="S 35").evaluate(UNCOVERED)


def test_a_table_pastes_with_its_columns_in_place(page, tmp_path, groups, people):
    for files in (groups, people):
        show(page, files, tmp_path)
        assert len(tables := page.evaluate(PASTED)) >= 3
        for text, cells in tables:
            assert [line.split("\t") for line in text.strip("\n").split("\n")] == cells
            assert len(set(map(len, cells))) == 1 and all(map(all, cells))


def test_print_includes_the_closed_sections(page, tmp_path, groups):
    show(page, groups, tmp_path)
    assert not page.locator("#result-8 table").first.is_visible()
    page.emulate_media(media="print")
    assert page.locator("#result-8 table").first.evaluate("table => table.checkVisibility()")
    assert page.evaluate(RIGHTMOST, "td") <= 1280
    assert page.locator("tr").last.evaluate("row => getComputedStyle(row).breakInside") == "avoid"


def test_people_with_many_parameters_fit_a_printed_page_and_a_phone(page, tmp_path):
    fitted = population(3)
    rows = [estimate(-0.00123, -0.00234, 0.0123, None, f"weight:feature_{i}") for i in range(7)]
    people = [p.model_copy(update={"estimates": p.estimates + rows}) for p in fitted.people]
    show(page, render([group(fitted.model_copy(update={"people": people}))], "", {}), tmp_path)
    assert page.locator(".people td").count() == 3 * 2 * 9
    for media, width in (("screen", 1280), ("screen", 390), ("print", 700)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 720})
        tables = page.locator(".wide:has(.people)")
        hidden = tables.evaluate_all("all => all.map(box => box.scrollWidth - box.clientWidth)")
        assert hidden == [0, 0, 0], (media, width)


def test_an_expert_that_did_not_converge_is_marked_beside_its_name_on_a_phone(page, tmp_path):
    first, second = (group(fit(estimate(1, 0, 2)), name=name, env="e") for name in "ab")
    page.set_viewport_size({"width": 390, "height": 720})
    show(page, render([first, second.model_copy(update={"converged": False})], "", {}), tmp_path)
    assert page.locator("#aversions tbody th").all_inner_texts() == ["a", "b not converged"]
    assert page.evaluate(RIGHTMOST, ".mark") < 390


def test_the_next_step_sets_its_option_as_code(page, tmp_path, people):
    show(page, people, tmp_path)
    assert page.locator(".next code").all_inner_texts() == ["--people"]
    assert "<" not in page.locator(".next").inner_text()


def test_each_term_is_explained_once_and_next_to_its_first_use(page, tmp_path, people):
    show(page, people, tmp_path)
    terms = page.locator("dt").all_inner_texts()
    first = page.locator("#answer .terms").first.locator("dt").all_inner_texts()
    assert len(set(terms)) == len(terms) and "misfit" not in terms
    assert {"ok", "loss-aversion", "temperature", "log scale", "reliability", "p"} <= set(first)
