import re
from contextlib import nullcontext
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from ragirl_ray.cli import app
from ragirl_ray.reasons import Reason
from ragirl_ray.sweep.cluster import connect
from ragirl_ray.sweep.job import Job

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_examples_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    code = "\n".join(blocks(page, "python"))
    with connect(cpus=1) if "ray.rllib" in code else nullcontext():  # RLlib would leave one open
        exec(compile(code, page, "exec"), {})


def test_example_jobs_are_valid():
    found = [yaml.safe_load(block) for page in PAGES for block in blocks(page, "yaml")]
    jobs = [job for job in found if "experiments" in job]
    assert jobs and all(map(Job.checked, jobs))


def anchors(page):
    """As GitHub makes them from the headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)", page.read_text())
    assert [link for link in links if not leads_somewhere(link, page)] == []


def test_the_pages_that_the_source_cites_exist():
    source = "".join(file.read_text() for file in (ROOT / "ragirl_ray").rglob("*.py"))
    cited = set(re.findall(r"docs/\w+\.md(?:#[\w-]+)?", source))
    assert cited and [link for link in cited if not leads_somewhere(link, PAGES[0])] == []


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_manual_explains_every_reason_and_no_other():
    rows = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/assumptions.md").read_text(), re.M)
    assert set(rows) - {"misfit"} == set(Reason)


def test_the_manual_names_every_option():
    manual = "".join(page.read_text() for page in PAGES)
    commands = get_command(app).commands
    commands |= commands.pop("classic").commands
    options = [option for each in commands.values() for option in each.params]
    spellings = [{*o.opts, *o.secondary_opts} for o in options if o.opts[0].startswith("--")]
    named = set(re.findall(r"--[a-z-]+", manual))
    assert [names for names in spellings if not names & named] == []
