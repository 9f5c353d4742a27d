"""Finite MDPs solved exactly: objectives, gradients and optimal experts by dynamic programming."""

from ragirl_ray.mdp.bellman import one_shot
from ragirl_ray.mdp.evaluation import evaluate, value, worth
from ragirl_ray.mdp.model import FiniteMDP, reachable
from ragirl_ray.mdp.optimum import log_policy, solve

__all__ = [
    "FiniteMDP",
    "evaluate",
    "log_policy",
    "one_shot",
    "reachable",
    "solve",
    "value",
    "worth",
]
