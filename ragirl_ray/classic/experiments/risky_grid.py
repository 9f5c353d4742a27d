"""A gridworld of Ratliff and Mazumdar's kind, walked by agents who value it by shortfall."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ragirl_ray import mdp, risk
from ragirl_ray.classic.experiments.grid import grid
from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Fit
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.risk.objective import Objective

MAP = ("..x.G", "....x", ".x...", "...x.", "S...g")  # the start, two goals and some pits
PAYS = {"S": -0.02, ".": -0.02, "g": 0.3, "G": 1.0, "x": -0.5}  # on entering; a letter but S ends
GAMMA, EPISODES, MOST_STEPS = 0.95, 1000, 200
AGENTS = {
    "neutral": {"loss-aversion": 1.0, "curvature": 1.0, "temperature": 0.05},
    "averse": {"loss-aversion": 2.5, "curvature": 1.0, "temperature": 0.05},
    "seeking": {"loss-aversion": 0.4, "curvature": 1.0, "temperature": 0.05},
    "curved": {"loss-aversion": 2.0, "curvature": 0.7, "temperature": 0.05},
}


@dataclass(frozen=True, eq=False)
class Recovery:
    fits: dict[str, Fit]  # by agent
    title = "Shortfall agents"

    def rows(self) -> list[tuple]:
        """Each agent and parameter, with its truth, estimate, interval and verdict."""
        return [
            (agent, name, truth, row.estimate, row.low, row.high, row.verdict)
            for agent, fit in self.fits.items()
            for name, truth in AGENTS[agent].items()
            if (row := fit[name])
        ]

    @property
    def figures(self) -> dict[str, float]:
        truth, estimate, low, high = np.array([row[2:6] for row in self.rows()], float).T
        return {
            "median relative error": float(np.median(np.abs(estimate / truth - 1))),
            "share of intervals that hold": float(np.mean((low <= truth) & (truth <= high))),
            "share that are ok": float(np.mean([row[6] == "ok" for row in self.rows()])),
        }


def task() -> FiniteMDP:
    """The 5x5 grid's moves, which go astray three times in ten, on this map."""
    cells = np.array([list(row) for row in MAP[::-1]]).T.ravel()
    moves = grid(len(MAP))
    entered = cells[moves.successors]
    return replace(
        moves,
        successors=np.where(np.isin(entered, list("gGx")), moves.states, moves.successors),
        features=np.vectorize(PAYS.get)(entered)[..., None],
        feature_names=("payoff",),
    )


def run(fit: Callable[[FiniteMDP, Episodes], Fit], seed: int, count: int = EPISODES) -> Recovery:
    """`fit` is told the task and an agent's episodes, and nothing of the agent."""
    world, rng, fits = task(), np.random.default_rng(seed), {}
    for agent, values in AGENTS.items():
        named = values | {"weight:payoff": 1.0}
        objective = Objective.named(risk.preference("shortfall"), ("payoff",), named, GAMMA)
        episodes = replace(world, horizon=MOST_STEPS).sample(
            mdp.solve(world, objective), count, rng
        )
        fits[agent] = fit(world, episodes)
    return Recovery(fits)
