"""Exact experts of one random task, whose parameters are known by construction."""

from functools import cache

import numpy as np

from benchmarks.worlds import random_mdp
from ragirl_ray import mdp
from ragirl_ray.model.problem import Problem
from ragirl_ray.risk import measure
from ragirl_ray.risk.objective import Objective

NAMES, GAMMA = ("f0", "f1", "f2"), 0.9
TASK = random_mdp(np.random.default_rng(0), steps=6)
PROBLEM = Problem(NAMES, GAMMA)


def goal_of(risk, aversion=0.6, first=1.0):
    return Objective(measure(risk), np.array([first, -0.5, 0.3]), aversion, 0.3, GAMMA)


@cache
def expert(risk, aversion=0.6, first=1.0):
    return mdp.solve(TASK, goal_of(risk, aversion, first), stationary=True)


def episodes_of(policy, count=10_000, task=TASK):
    return task.sample(policy, count, np.random.default_rng(1))
