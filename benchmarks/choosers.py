"""Simulated people with known preferences. The maths here shares no code with the package."""

from dataclasses import dataclass

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.inference.evidence import Evidence, Sample
from ragirl_ray.inference.evidence.odds.supplied import Finite
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.model.problem import Problem

WEALTH, TAIL = 70.0, 0.1
TRUTHS = {
    "mean-variance": {"aversion": 0.02},
    "entropic": {"aversion": 0.06},
    "mean-cvar": {"aversion": 0.25},
    "crra": {"aversion": 3.0},
    "prospect": {"loss-aversion": 1.8, "curvature": 0.8, "weighting": 0.7},
    "shortfall": {"loss-aversion": 1.8, "curvature": 0.8},
    "envelope": {"upper:low": 1.4},
}


def equivalent(risk: str, truth: dict, high, low, chance):
    """The sure payoff that is as good as `high` with this chance, and otherwise `low`."""
    if risk == "envelope":
        worst = np.where(high > low, np.minimum((1 - chance) * truth["upper:low"], 1), 1 - chance)
        return high + worst * (low - high)
    chance = np.where(high > low, chance, 1 - chance)
    high, low = np.maximum(high, low), np.minimum(high, low)
    mean, a = low + chance * (high - low), truth.get("aversion")
    if risk == "mean-variance":
        return mean - a * chance * (1 - chance) * (high - low) ** 2
    if risk == "entropic":
        return -np.log(chance * np.exp(-a * high) + (1 - chance) * np.exp(-a * low)) / a
    if risk == "mean-cvar":
        return (1 - a) * mean + a * (low + np.maximum(1 - (1 - chance) / TAIL, 0) * (high - low))
    if risk == "crra":
        utility = chance * (WEALTH + high) ** (1 - a) + (1 - chance) * (WEALTH + low) ** (1 - a)
        return utility ** (1 / (1 - a)) - WEALTH
    steep, power = truth["loss-aversion"], truth["curvature"]
    if risk == "shortfall":
        return low + (high - low) / (1 + (steep * (1 - chance) / chance) ** (1 / power))
    up, down = (np.exp(-((-np.log(p)) ** truth["weighting"])) for p in (chance, 1 - chance))
    weights = np.where(high < 0, 1 - down, up), np.where(low > 0, 1 - up, down)
    values = (np.where(x < 0, -steep, 1) * np.abs(x) ** power for x in (high, low))
    utility = sum(weight * value for weight, value in zip(weights, values, strict=True))
    return np.sign(utility) * (np.abs(utility) / np.where(utility < 0, steep, 1)) ** (1 / power)


@dataclass(frozen=True)
class Game:
    """Stages of offers: take a sure sum and stop, or gamble and go on to the next stage."""

    high: np.ndarray  # [stage, offer], like the rest
    low: np.ndarray
    chance: np.ndarray
    sure: np.ndarray
    after: np.ndarray  # [2, stage, offer]: the next offer after a high outcome, and after a low

    @classmethod
    def drawn(cls, rng: np.random.Generator, stages: int, offers: int) -> "Game":
        shape = stages, offers
        low, chance = rng.uniform(-20, 5, shape), rng.uniform(0.1, 0.9, shape)
        high = low + rng.uniform(8, 32, shape)
        sure = low + chance * (high - low) + rng.uniform(-6, 2, shape)
        return cls(high, low, chance, sure, rng.integers(offers, size=(2, *shape)))

    def gambling(self, risk: str, truth: dict) -> np.ndarray:
        """[stage, offer]: the chance that this person gambles."""
        chances, later, noise = [], np.zeros(self.sure.shape[1]), truth["temperature"]
        for t in reversed(range(len(self.sure))):
            high, low = (
                self.high[t] + later[self.after[0, t]],
                self.low[t] + later[self.after[1, t]],
            )
            worth = equivalent(risk, truth, high, low, self.chance[t])
            later = noise * np.logaddexp(worth / noise, self.sure[t] / noise)
            chances.append(np.exp((worth - later) / noise))
        return np.array(chances[::-1])

    def task(self) -> FiniteMDP:
        stages, offers = self.sure.shape
        states = stages * offers
        successors = np.full((states, 2, 2), states)
        onward = self.after + offers * np.arange(1, stages + 1)[:, None]
        successors[:, 1] = np.minimum(onward, states).reshape(2, -1).T
        chances = np.stack([1 + 0 * self.sure, 0 * self.sure, self.chance, 1 - self.chance], -1)
        payoffs = np.stack([self.sure, self.sure, self.high, self.low], -1)
        return FiniteMDP(
            successors,
            chances.reshape(states, 2, 2),
            payoffs.reshape(states, 2, 2, 1),
            ("payoff",),
            (np.arange(states) < offers) / offers,
            wealth=np.full(states, WEALTH),
            disturbances=np.broadcast_to([[-1, -1], [-1, 0]], (states, 2, 2)),
            disturbance_names=("low",),
        )

    def played(self, gambling: np.ndarray, count: int, rng: np.random.Generator) -> Episodes:
        """So many choices, in episodes that are each their own cluster."""
        stages, offers = self.sure.shape
        offer, live, rows = rng.integers(offers, size=count), np.ones(count, bool), []
        for t in range(stages):
            gambled = rng.random(count) < gambling[t, offer]
            rows.append((live, t * offers + offer, gambled))
            lost = rng.random(count) > self.chance[t, offer]
            live, offer = live & gambled, self.after[lost * 1, t, offer]
        live, states, actions = np.array(rows).transpose(1, 2, 0)
        lengths = np.bincount(np.nonzero(live)[0][:count])
        states, actions = (part[live > 0][:count] for part in (states, actions))
        return Episodes(
            observations=states[:, None].astype(float),
            actions=actions,
            features=np.zeros((count, 1)),
            feature_names=("payoff",),
            lengths=lengths,
            cut_off=np.zeros(len(lengths), bool),
            clusters=np.arange(len(lengths)),
        )


def stated(task: FiniteMDP, episodes: Episodes, gamma: float = 1.0, **fixed: float) -> Evidence:
    """What a task file and a log would give."""
    problem = Problem(task.feature_names, gamma, fixed, task.disturbance_names)
    odds = Finite(task, np.arange(task.states, dtype=float)[:, None], stated=True)
    return Evidence(Sample.of(episodes), problem, odds=odds)
