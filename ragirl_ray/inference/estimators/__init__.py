"""The estimators. A new one is a module with `applies` and `solve`, and a row here."""

from ragirl_ray.inference.estimators import euler, gmm, likelihood, population
from ragirl_ray.inference.estimators.solution import Estimator

ESTIMATORS = (
    Estimator(("likelihood",), population.applies, population.solve),
    Estimator(("likelihood",), likelihood.applies, likelihood.solve),
    Estimator(("gmm", "girl", "neutral-girl"), gmm.applies, gmm.solve),
    Estimator(("gmm",), euler.applies, euler.solve),
)
METHODS = tuple(dict.fromkeys(method for each in ESTIMATORS for method in each.methods))
