"""Short, flat or long in a stock index, on its real daily closes."""

from typing import Literal

import gymnasium as gym
import numpy as np
from pydantic import Field, PositiveFloat

from ragirl_ray.envs.batched import Defaults, Options, Simulator, State
from ragirl_ray.errors import InputError


class TradingOptions(Options):
    closes: list[PositiveFloat] = Field(repr=False)  # oldest first
    fee: float = Field(7e-5, ge=0)
    window: int = Field(10, ge=1, le=250)
    horizon: int = Field(50, ge=1)
    features: Literal["default", "thesis"] = "default"


class Trading(Simulator):
    """The position is chosen before the day's move is seen."""

    # With more directions the last layer keeps memorising single days, and never settles.
    defaults = Defaults(5e-4, episodes=240_000, training={"directions": 14, "polish_batches": 360})

    def __init__(self, count: int, siblings: int, options: TradingOptions) -> None:
        self.window, self.horizon = options.window, options.horizon
        closes, needed = np.array(options.closes), options.window + options.horizon + 1
        if len(closes) < needed:
            raise InputError(
                f"prices: too few prices. One episode needs {needed}, and the range has "
                f"{len(closes)}."
            )
        self.simplex = options.features == "thesis"
        # The thesis's first two features nearly cancel, so they need the longer floats.
        self.moves = (closes[1:] / closes[:-1] - 1).astype(float if self.simplex else np.float32)
        # A fixed squashing: a scale taken from the series would show the future.
        self.signals = (3 * np.tanh(self.moves / 0.03)).astype(np.float32)
        self.norm = 2 + options.fee
        if self.simplex:
            self.feature_names = ("value", "stake", "turnover")
            self.weights = np.array([1, 1, options.fee]) / self.norm
        else:
            self.feature_names, self.weights = ("profit", "turnover"), np.array([1, options.fee])
        lags = (f"move_{lag}" for lag in range(self.window, 0, -1))
        self.observation_names = (*lags, "position", "time_left")
        self._declare(count, siblings, self.window + 2, gym.spaces.Discrete(3))

    def _start(self, spread: bool) -> State:
        share = self._uniform()
        if spread:
            group = np.arange(self.num_envs) // self.siblings
            share = (group + share[0]) / (group[-1] + 1)
        starts = len(self.moves) - self.horizon - self.window + 1
        day = self.window + (share * starts).astype(int)
        seen = np.zeros((self.window + 2, self.num_envs), np.float32)
        seen[:-2] = self.signals[day + np.arange(-self.window, 0)[:, None]]
        return {"day": day, "seen": seen}

    def _move(self, actions: np.ndarray) -> tuple[np.ndarray, bool]:
        day, before = self.state["day"], self.state["seen"]
        seen = self.state["seen"] = np.empty_like(before)
        seen[:-3], seen[-3] = before[1:-2], self.signals.take(day, mode="clip")
        position = np.subtract(actions, 1, out=seen[-2], casting="unsafe")
        profit, turnover = position * self.moves.take(day, mode="clip"), abs(position - before[-2])
        day += 1
        if self.simplex:
            return self.norm * np.array([position + profit, -position, -turnover]), False
        return np.array([profit, -turnover]), False

    def _observe(self) -> np.ndarray:
        return self.state["seen"]

    def _describe(self, copy: int) -> str:
        day, position = self.state["day"][copy], int(self.state["seen"][-2, copy])
        moves = " ".join(f"{move:+.1%}" for move in self.moves[day - self.window : day])
        left = self.state["left"][copy]
        return f"{moves} | {('short', 'flat', 'long')[position + 1]}, {left:.0f} days left"
