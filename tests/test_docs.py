import re
from contextlib import nullcontext
from pathlib import Path

import pytest
import yaml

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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
