"""E sum_t gamma^t (r_t - aversion (r_t - m)^2), where m is the mean reward per step."""

import numpy as np

from ragirl_ray.risk.base import Chain, Number, Quadratic


class MeanVolatility(Quadratic):
    name = "mean-volatility"
    per_step = True

    def exact(self, chain: Chain, rewards: Number, aversion: Number) -> tuple[Number, np.ndarray]:
        visits = chain.visits(chain.gamma)
        mean = chain.total(visits * rewards) / chain.total(visits)
        utility = self.utility(rewards, mean, aversion)
        return chain.total(visits * utility), visits * chain.ahead(utility, chain.gamma)
