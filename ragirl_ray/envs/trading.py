"""Short, flat or long in a stock index, on its real daily closes."""

from functools import cached_property
from typing import Literal

import gymnasium as gym
import numpy as np
from pydantic import Field, PositiveFloat

from ragirl_ray.envs.batched import Defaults, History, Options, Simulator, State
from ragirl_ray.errors import InputError

MOST_REPLAYED = 1_500_000  # days times the horizon; training keeps 150 bytes for each


class TradingOptions(Options):
    closes: list[PositiveFloat] = Field(repr=False)  # oldest first
    fee: float = Field(7e-5, ge=0)
    window: int = Field(10, ge=1, le=250)
    horizon: int = Field(50, ge=1)
    features: Literal["default", "thesis"] = "default"


class Trading(Simulator):
    """The position is chosen before the day's move is seen."""

    # A wide last layer memorises single days ever more sharply, and has no optimum. Warmth keeps
    # a very averse expert trading for long enough to learn which days are calm.
    defaults = Defaults(
        temperature=5e-4,
        episodes=240_000,
        training={"width": 6, "warmth": 0.5, "explore_batches": 60, "polish_batches": 55},
    )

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

    def history(self) -> History | None:
        return self._history

    @cached_property
    def _history(self) -> History | None:
        days, positions = np.arange(self.window, len(self.moves)), np.array([-1, 0, 1], "f4")
        if len(days) * self.horizon > MOST_REPLAYED:
            return None
        seen = np.repeat(self._seen(days).T[None], 3, 0)
        seen[..., -2] = positions[:, None]
        moves = np.broadcast_arrays(positions[:, None, None], positions[:, None], self.moves[days])
        return History(seen, np.moveaxis(self._features(*moves), 0, -1), opening=1)

    def _start(self, spread: bool) -> State:
        share = self._uniform()
        if spread:
            group = np.arange(self.num_envs) // self.siblings
            share = (group + share[0]) / (group[-1] + 1)
        starts = len(self.moves) - self.horizon - self.window + 1
        day = self.window + (share * starts).astype(int)
        return {"day": day, "seen": self._seen(day)}

    def _seen(self, days: np.ndarray) -> np.ndarray:
        seen = np.zeros((self.window + 2, len(days)), np.float32)
        seen[:-2] = self.signals[days + np.arange(-self.window, 0)[:, None]]
        return seen

    def _move(self, actions: np.ndarray) -> tuple[np.ndarray, bool]:
        day, before = self.state["day"], self.state["seen"]
        seen = self.state["seen"] = np.empty_like(before)
        seen[:-3], seen[-3] = before[1:-2], self.signals.take(day, mode="clip")
        position = np.subtract(actions, 1, out=seen[-2], casting="unsafe")
        features = self._features(before[-2], position, self.moves.take(day, mode="clip"))
        day += 1
        return features, False

    def _features(self, before: np.ndarray, position: np.ndarray, move: np.ndarray) -> np.ndarray:
        profit, turnover = position * move, abs(position - before)
        if self.simplex:
            return self.norm * np.array([position + profit, -position, -turnover])
        return np.array([profit, -turnover])

    def _observe(self) -> np.ndarray:
        return self.state["seen"]

    def _describe(self, copy: int) -> str:
        day, position = self.state["day"][copy], int(self.state["seen"][-2, copy])
        moves = " ".join(f"{move:+.1%}" for move in self.moves[day - self.window : day])
        left = self.state["left"][copy]
        return f"{moves} | {('short', 'flat', 'long')[position + 1]}, {left:.0f} days left"
