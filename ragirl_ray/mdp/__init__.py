"""Finite MDPs solved exactly: objectives, gradients and optimal experts by dynamic programming."""

from ragirl_ray.mdp.model import FiniteMDP
from ragirl_ray.mdp.optimum import evaluate, solve, value

__all__ = ["FiniteMDP", "evaluate", "solve", "value"]
