"""Agents that are solved exactly, and read from their policy and environment alone.

python -m benchmarks.agents [SEEDS] [EPISODES]
"""

import sys
import time

import gymnasium as gym
import numpy as np
from scipy.special import logsumexp, softmax

from benchmarks.tables import heading, row
from ragirl_ray.inference import analyse


def soft(temperature):
    return lambda worth: softmax(worth / temperature, -1)


def greedy(exploration=0.0):
    def pick(worth):
        best = worth == worth.max(-1, keepdims=True)
        return (1 - exploration) * best / best.sum(-1, keepdims=True) + exploration / best.shape[-1]

    return pick


class Shop(gym.Env):
    """For five days, stocks 0 to 3 crates, given the day's mean margin and its deviation."""

    observation_space, action_space = gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(4)
    DAYS, RENT = 5, 0.04
    LOW, SPAN = np.array([0.0, 0.2]), np.array([0.5, 0.4])
    OPTIONS = {"risk": "mean-variance"}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return self._outlook(), {}

    def step(self, crates):
        margin = crates * (self.outlook[0] + self.outlook[1] * self.np_random.standard_normal())
        self.day += 1
        parts = {"margin": margin, "rent": -(crates**2)}
        return self._outlook(), margin - self.RENT * crates**2, self.day == self.DAYS, False, parts

    def _outlook(self):
        self.outlook = self.LOW + self.SPAN * self.np_random.random(2)
        return self.outlook.astype(np.float32)

    @classmethod
    def agent(cls, aversion, pick):
        """Days are independent, so the return's variance is the sum of theirs."""

        def worth(seen, usual):
            crates = np.arange(4)
            mean, deviation = seen[:, :1] * crates - cls.RENT * crates**2, seen[:, 1:] * crates
            return mean - aversion * (deviation**2 + (mean - usual) ** 2), mean

        middles = (np.indices((150, 150)).reshape(2, -1).T + 0.5) / 150
        usual = 0.0
        for _ in range(15):
            values, means = worth(cls.LOW + cls.SPAN * middles, usual)
            usual = (pick(values) * means).sum(1).mean()
        return lambda seen: pick(worth(seen, usual)[0])


class Barn(gym.Env):
    """Sells a store of four lots within six days, at a price that drifts up by a random walk.

    Selling fast costs more, and what is left at the end is sold at once. It sees the day's
    volatility, which lasts, its lots and the day.
    """

    observation_space = gym.spaces.Box(np.float32([0.1, 0, 0]), np.float32([0.9, 4, 6]))
    action_space = gym.spaces.Discrete(3)
    DAYS, LOTS, DRIFT, HASTE = 6, 4, 0.15, 0.05
    SHOCKS = np.array([-0.1, 0.0, 0.1])
    OPTIONS = {"risk": "entropic"}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.volatility, self.lots, self.day = self.np_random.uniform(0.1, 0.9), self.LOTS, 0
        return np.float32([self.volatility, self.lots, self.day]), {}

    def step(self, asked):
        self.day += 1
        move, turn = self.np_random.standard_normal(), self.np_random.random()
        mean, self.lots = self.terms(self.lots, min(asked, self.lots), self.day)
        reward = mean + self.lots * self.volatility * move
        self.volatility = self.next(self.volatility, self.SHOCKS[int(3 * turn)])
        seen = np.float32([self.volatility, self.lots, self.day])
        return seen, reward, self.day == self.DAYS or not self.lots, False, {}

    @classmethod
    def terms(cls, lots, sold, day):
        """The mean reward, and the lots that are kept."""
        kept = lots - sold
        return cls.DRIFT * kept - cls.HASTE * (sold**2 + (day == cls.DAYS) * kept**2), kept

    @staticmethod
    def next(volatility, shock):
        return 0.5 + 0.75 * (volatility - 0.5) + shock

    @classmethod
    def agent(cls, aversion, pick):
        """Backward induction on certainty equivalents, for an agent with no temperature."""
        grid, lots = np.linspace(0.1, 0.9, 801), np.arange(cls.LOTS + 1)[:, None]
        value, tables = np.zeros((cls.LOTS + 1, len(grid))), []
        for day in range(cls.DAYS, 0, -1):
            later = [[np.interp(cls.next(grid, s), grid, v) for v in value] for s in cls.SHOCKS]
            later = -logsumexp(-aversion * np.array(later), 0, b=1 / 3) / aversion
            mean, kept = cls.terms(lots, np.minimum(np.arange(3), lots), day)
            worth = mean[..., None] - aversion / 2 * (kept[..., None] * grid) ** 2 + later[kept]
            tables.insert(0, worth := worth.swapaxes(1, 2) - 1e-9 * np.arange(3))
            value = -logsumexp(-aversion * worth, -1, b=pick(worth)) / aversion
            value[0] = 0
        chances = pick(np.array(tables))

        def policy(seen):
            place = np.rint((seen[:, 0] - 0.1) * 1000).astype(int)
            return chances[seen[:, 2].astype(int), seen[:, 1].astype(int), place]

        return policy


CAST = [
    (Shop, "Soft", soft(0.03)),
    (Shop, "Greedy", greedy()),
    (Shop, "Greedy, 5% random", greedy(0.05)),
    (Barn, "Greedy", greedy()),
    (Barn, "Greedy, 5% random", greedy(0.05)),
]


def main(seeds: int, episodes: int) -> None:
    """Each seed has an aversion of its own, from 0.2 to 1.2."""
    heading("Environment", "Agent", "Median error", "`ok`", "Of those, hold", "CPU s")
    for world, name, pick in CAST:
        errors, sure, held, begun = [], 0, 0, time.process_time()
        for seed in range(seeds):
            truth = 0.2 * 6 ** np.random.default_rng(seed).random()
            options = {"env": world, "policy": world.agent(truth, pick), "seed": seed}
            found = analyse(episodes, **options, **world.OPTIONS)[0].fits[0]["aversion"]
            errors.append(np.inf if found.estimate is None else abs(found.estimate / truth - 1))
            sure += found.verdict == "ok"
            held += found.verdict == "ok" and found.low <= truth <= found.high
        cost = (time.process_time() - begun) / seeds
        error = f"{np.median(errors):.1%}"
        row(world.__name__, name, error, f"{sure} of {seeds}", held, f"{cost:.1f}")


if __name__ == "__main__":
    main(*map(int, (sys.argv[1:] + ["20", "16384"][len(sys.argv[1:]) :])))
