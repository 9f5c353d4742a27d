"""E G - aversion Var G."""

import numpy as np

from ragirl_ray.risk.base import Chain, Number, Quadratic
from ragirl_ray.risk.gamble import Gamble
from ragirl_ray.risk.interface import Values


class MeanVariance(Quadratic):
    name = "mean-variance"

    def exact(self, chain: Chain, rewards: Number, aversion: Number) -> tuple[Number, np.ndarray]:
        gamma = chain.gamma
        first = chain.ahead(rewards, gamma)
        squares = rewards * (2 * first - rewards)  # what a move adds to the squared return
        visits, visits_squared = chain.visits(gamma), chain.visits(gamma**2)
        gathered = chain.visits(gamma, carried=visits_squared * rewards)
        mean = chain.total(visits * rewards)
        variance = chain.total(visits_squared * squares) - mean**2
        slope = (visits - 2 * aversion * (gathered - mean * visits)) * first
        slope -= aversion * visits_squared * chain.ahead(squares, gamma**2)
        return mean - aversion * variance, slope

    def slopes(self, gamble: Gamble, values: Values) -> np.ndarray:
        excess = gamble.payoffs - gamble.mean(gamble.payoffs)
        return gamble.chances * (1 - 2 * values["aversion"] * excess)
