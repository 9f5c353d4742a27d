"""The decision maker as a model: its parameters, and the `Agent` that acts on them."""

from ragirl_ray.model.agent import Agent
from ragirl_ray.model.problem import Problem

__all__ = ["Agent", "Problem"]
