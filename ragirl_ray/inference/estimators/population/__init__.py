"""Populations: each person has their own parameters, drawn from a normal or a mixture of them."""

from ragirl_ray.inference.estimators.population.fitting import solve
from ragirl_ray.inference.estimators.population.formula import effect_columns
from ragirl_ray.inference.estimators.population.model import Population
from ragirl_ray.inference.estimators.solution import Request
from ragirl_ray.inference.evidence import Evidence

__all__ = ["Population", "applies", "effect_columns", "solve"]


def applies(evidence: Evidence, request: Request) -> bool:
    return evidence.people is not None
