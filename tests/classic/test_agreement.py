"""At aversion 0, MaxEnt and RA-GIRL estimate the same thing by unrelated routes."""

import numpy as np
import pytest

from benchmarks.worlds import sampled
from ragirl_ray.classic import maxent
from ragirl_ray.inference.estimators.gmm.fitting import solved
from ragirl_ray.mdp import FiniteMDP, solve
from ragirl_ray.model import Agent, Problem
from ragirl_ray.risk import measure
from ragirl_ray.risk.objective import Objective

STATES, ACTIONS, HORIZON, GAMMA, NAMES = 4, 3, 4, 0.9, ("a", "b", "c")


@pytest.mark.parametrize("seed", range(3))
def test_maxent_agrees_with_gmm_on_the_same_episodes(seed):
    rng, risk = np.random.default_rng(seed), measure("mean-variance")
    transitions = rng.dirichlet(np.ones(STATES + 1), (ACTIONS, STATES))
    features = rng.normal(size=(ACTIONS, STATES, len(NAMES)))
    mdp = FiniteMDP.from_dense(transitions, features, NAMES, np.ones(STATES) / STATES, HORIZON)
    expert = solve(mdp, Objective(risk, np.array([1, -0.6, 0.3]), 0.0, 1.0, GAMMA))
    episodes = mdp.sample(expert, 50_000, rng)

    moments = sampled(episodes, expert, risk.label, GAMMA)
    problem = Problem(NAMES, GAMMA, {"aversion": 0, "temperature": 1})
    peak = solved(moments, Agent(problem, risk, "episode"))[1][0]
    ours = [peak.values[f"weight:{name}"] for name in NAMES]
    assert maxent.recover(mdp, episodes, GAMMA).weights == pytest.approx(ours, abs=0.05)
    assert ours == pytest.approx([1, -0.6, 0.3], abs=0.05)
