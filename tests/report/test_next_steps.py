"""A suggested command is run as it is printed."""

import re
import shlex
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pytest
import yaml
from markupsafe import Markup

import ragirl_ray
from ragirl_ray.report import page
from ragirl_ray.report.advice import advised
from ragirl_ray.report.commands import Commands
from ragirl_ray.sweep import recovery
from ragirl_ray.sweep.job import Job
from tests.fitted.test_after import flips, ragirl
from tests.report.made_up import doubted, estimate, fit, group, held, population

INFER = "ragirl infer 'my log.csv' --action took --out 'my fit'"
FLIPS = f"{INFER} --task gains-and-losses --risk mean-variance --fix aversion=0"


class Planned(Exception):
    """The study is valid and has been simulated once; only its replications on Ray are left."""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command line, and returns the one that its report suggests."""

    def stop(*_, **__):
        raise Planned

    def run(command):
        monkeypatch.setattr(sys, "argv", words := shlex.split(command))
        ragirl(*words[1:])
        found = re.search("<kbd>(.*?)</kbd>", Path("my fit/report.html").read_text())
        return found and Markup(found[1]).unescape()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page, "svg", lambda _: b"")
    monkeypatch.setattr(recovery, "connect", stop)
    pyarrow.csv.write_csv(pa.table(flips([1, 1.5, 2, 2.5, 3, 1.2], 2)), "my log.csv")
    return run


@pytest.mark.parametrize("grouping", ["--cluster=who", "--by who"])
def test_groups_lead_to_people_and_people_to_a_recovery_study(run, grouping):
    planned = run(run(f"{FLIPS} {grouping}"))
    assert len(ragirl_ray.load("my fit").people["person"].unique()) == 6
    assert planned == "ragirl recover 'my fit' --people 12 --out 'my fit-recovery'"
    with pytest.raises(Planned):
        run(planned)


def test_a_pooled_fit_leads_to_a_recovery_study(run):
    with pytest.raises(Planned):
        run(run(FLIPS))


def test_the_option_that_a_finding_names_is_added(run):
    found = fit(estimate(1, 0, 2), held("weight:gain", -1))
    open_sign = doubted(found, "sign", "Give it, as with --fix weight:gain=2.")
    typed = shlex.split(f"{FLIPS} --fix=weight:gain=1")
    run(advised([group(open_sign)], Commands(typed=typed)).command)
    assert ragirl_ray.load("my fit").record.settings["fix"] == {"aversion": 0, "weight:gain": 2}


def test_a_choice_among_tied_preferences_replaces_those_that_were_named():
    tied = [
        fit(estimate(1, 0.5, 2), risk=f"mean-cvar(alpha={x})", explains="tie") for x in (0.2, 0.3)
    ]
    typed = shlex.split(f"{INFER} --risk=a --risk b")
    command = advised([group(*tied)], Commands(typed=typed)).command
    assert command == f"{INFER} --risk 'mean-cvar(alpha=0.2)'"


@pytest.mark.parametrize("code", ["unbounded", "few-data", "unexplained", None])
@pytest.mark.parametrize("parameter", ["aversion", "weight:fee", "curvature"])
def test_no_step_has_a_blank_to_fill_in(code, parameter):
    rows = [
        estimate(0.5, 0.4, 0.6, parameter=name) for name in ("aversion", "weight:fee", "curvature")
    ]
    for fitted in (fit(*rows, held("weight:pay", 1), method="likelihood"), population(2)):
        result = group(doubted(fitted, code, "Why.", parameter) if code else fitted)
        step = advised([result], Commands(typed=shlex.split(INFER), fit="fit"))
        assert not re.search(r"\b(N|NAME|VALUE|DIR)\b", " ".join(step))


def test_a_sweeps_step_gives_a_key_that_its_job_takes_or_more_seeds():
    good, typed = fit(estimate(1, 0.5, 2)), shlex.split("ragirl sweep job.yaml --seeds 4 --out x")
    trained = {"steps": 900, "mean": 0, "variance": 0, "volatility": 0, "entropy": 0}
    own = {"env": "e", "seed": 4, "episodes": 50, "training": [trained | {"gradient_norm": 0}]}
    job = {"env": "portfolio", "risk": "entropic", "aversion": [1]}
    for result, key in (
        (group(good, converged=False, **own), "training: {max_steps: 1800}"),
        (group(doubted(good, "unbounded", "Why."), **own), "episodes: 200"),
    ):
        step = advised([result], Commands(typed=typed))
        assert key in step.words and shlex.split(step.command) == typed
        Job.model_validate({"name": "job", "experiments": [job | yaml.safe_load(key)]})
    step = advised([group(good, **own)], Commands(typed=typed))
    assert step.command == "ragirl sweep job.yaml --out x --seeds 4,5,6"
