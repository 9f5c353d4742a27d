"""Reach a goal past costly obstacles, on a floor that slips."""

from typing import Literal

import gymnasium as gym
import numpy as np
from pydantic import Field, field_validator

from ragirl_ray.envs.batched import Defaults, Options, Simulator, State
from ragirl_ray.estimates import Route
from ragirl_ray.mdp import FiniteMDP

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # up, right, down, left
MOST_CELLS = 400


class GridworldOptions(Options):
    map: list[str] = [".....", ".....", ".....", "SXXXG"]
    slip: float = Field(0.1, ge=0, le=1)  # to the left or right, half each
    step_cost: float = Field(0.1, ge=0)
    horizon: int = Field(30, ge=1)
    features: Literal["default", "thesis"] = "default"

    @field_validator("map")
    @classmethod
    def _playable(cls, rows: list[str]) -> list[str]:
        cells = "".join(rows).upper()
        if len({len(row) for row in rows}) != 1 or set(cells) - set(".SGX"):
            raise ValueError("rows must be equally long, and made of . S G and X")
        if cells.count("S") != 1 or "G" not in cells or len(cells) > MOST_CELLS:
            raise ValueError(f"a map has one S, a G, and {MOST_CELLS} cells at most")
        return [row.upper() for row in rows]


class Gridworld(Simulator):
    """A move's features are those of the cell that it ends in. Walls hold the walker in place."""

    mdp: FiniteMDP
    can_end = True
    # An expert that is averse from its first step hides in a corner, and never finds the goal.
    defaults = Defaults(0.05, episodes=250_000, training={"batch_steps": 6_000, "bold_batches": 26})

    def __init__(self, count: int, siblings: int, options: GridworldOptions) -> None:
        self.map, self.horizon = options.map, options.horizon
        self.simplex = options.features == "thesis"
        self.feature_names = ("obstacle", "step")
        norm = 1 + options.step_cost if self.simplex else 1
        self.weights = np.array([1, options.step_cost]) / norm
        cells = np.array(list("".join(self.map)))
        self.cell_features = -norm * np.stack([cells == "X", np.isin(cells, [".", "S"])], 1)
        self.landings = _landings(len(self.map), len(self.map[0]))
        chances = [1 - options.slip, options.slip / 2, options.slip / 2]
        self.mdp = FiniteMDP(
            successors=np.where(cells[self.landings] == "G", len(cells), self.landings),
            probabilities=np.broadcast_to(chances, self.landings.shape),
            features=self.cell_features[self.landings].astype(float),
            feature_names=self.feature_names,
            start=(cells == "S").astype(float),
            horizon=self.horizon,
        )
        self.observation_names = (*(f"cell_{i}" for i in range(len(cells))), "time_left")
        # Counting transitions gains nothing from siblings, whose slips would repeat each other.
        self._declare(count, 1, len(cells) + 1, gym.spaces.Discrete(4))

    def route(self, policy: np.ndarray) -> Route:
        """Where the likeliest moves of a policy [step, state, action] lead, with no slip."""
        path = [int(self.mdp.start.argmax())]
        for choices in policy:
            here, action = path[-1], choices[path[-1]].argmax()
            path.append(int(self.landings[here, action, 0]))
            if self.mdp.successors[here, action, 0] == self.mdp.states:
                break
        width = len(self.map[0])
        layers = self.cell_features.T.reshape(2, -1, width).tolist()
        features = dict(zip(self.feature_names, layers, strict=True))
        return Route(map=self.map, path=[divmod(cell, width) for cell in path], features=features)

    def _start(self, spread: bool) -> State:
        return {"cell": np.full(self.num_envs, self.mdp.start.argmax())}

    def _move(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outcome = np.searchsorted(self.mdp.probabilities[0, 0, :2].cumsum(), self._uniform())
        move = np.ravel_multi_index((self.state["cell"], actions, outcome), self.landings.shape)
        cell = self.state["cell"] = self.landings.take(move)
        ended = self.mdp.successors.take(move) == self.mdp.states
        return self.cell_features.T.astype(np.float32).take(cell, 1), ended

    def _observe(self) -> np.ndarray:
        return (self.state["cell"] == np.arange(self.mdp.states + 1)[:, None]).astype(np.float32)

    def _describe(self, copy: int) -> str:
        rows = [list(row) for row in self.map]
        row, column = divmod(int(self.state["cell"][copy]), len(rows[0]))
        rows[row][column] = "@"
        return "\n".join(map("".join, rows))


def _landings(height: int, width: int) -> np.ndarray:
    """[cell, action, outcome]: the cell reached as intended, and by a slip to either side."""
    here = np.stack(np.divmod(np.arange(height * width), width), 1)[:, None, None]
    there = here + MOVES[(np.arange(4)[:, None] + np.array([0, -1, 1])) % 4]
    return there.clip(0, [height - 1, width - 1]) @ [width, 1]
