"""Actions whose outcomes a log does not show, and policies that change with the time left."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks import worlds
from ragirl_ray import envs, mdp
from ragirl_ray.inference import analyse
from ragirl_ray.inference.estimation import estimate
from ragirl_ray.inference.evidence.odds.states import counted_states
from ragirl_ray.risk import measure
from ragirl_ray.risk.objective import Objective


def lake(schedule, horizon, risk, aversion, temperature):
    task = envs.resolve("FrozenLake-v1", {"reward_schedule": schedule}, Path(), horizon=horizon)
    goal = Objective(measure(risk), np.ones(1), aversion, temperature)
    return task.finite, mdp.solve(task.finite, goal)


def test_an_action_taken_only_at_the_last_step_is_not_taken_to_end_the_episode():
    """In the lake's top row any move does at the very end, and only one does before it."""
    task, expert = lake((8, -6, -0.1), 20, "mean-variance", 0.06, 0.04)
    log = task.sample(expert, 4_000, np.random.default_rng(0))
    states = counted_states(log, 4)
    last_only = states.known[-1] & ~states.known[0]
    assert last_only.any() and not states.task.allowed[last_only].any()
    (fit,) = estimate(
        worlds.known(log, expert, 1.0, True), [measure("mean-variance")], ["gmm"]
    ).result.fits
    row = fit["aversion"]
    assert row.verdict == "ok" and 0.03 < row.low < 0.06 < row.high < 0.09


def test_a_clone_follows_a_policy_that_feels_the_end_from_afar():
    task, expert = lake((10, -5, -0.1), 60, "entropic", 0.2, 0.05)
    log = replace(task.sample(expert, 5_000, np.random.default_rng(0)), categories=())
    (result,) = analyse(log, risk="entropic", policy="table")
    assert result.policy == "table + time left"
    for fit in result.fits[:2]:
        assert fit.scope == "episode" and fit["aversion"].verdict == "ok"
        assert fit["aversion"].estimate == pytest.approx(0.2, rel=0.1)
