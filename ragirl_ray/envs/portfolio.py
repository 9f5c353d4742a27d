"""Keep money liquid, or lock it in an asset that grows faster and may default."""

from typing import Literal

import gymnasium as gym
import numpy as np
from pydantic import Field

from ragirl_ray.envs.batched import Defaults, Options, Simulator, State


class PortfolioOptions(Options):
    liquid_rate: float = Field(1.001, gt=0)
    low_rate: float = Field(1.1, gt=0)
    high_rate: float = Field(2.0, gt=0)
    p_switch: float = Field(0.1, ge=0, le=1)
    p_risk: float = Field(0.005, ge=0, le=1)
    price: float = Field(0.02, gt=0)
    maturity: int = Field(4, ge=1, le=100)
    compound: bool = True  # otherwise a holding earns the rate once, when it is bought
    horizon: int = Field(50, ge=1)
    features: Literal["default", "thesis"] = "default"


class Portfolio(Simulator):
    """Action 1 buys one unit, if there is the money. A default loses the maturing holding."""

    defaults = Defaults(temperature=0.02, episodes=100_000, training={"polish_batches": 260})

    def __init__(self, count: int, siblings: int, options: PortfolioOptions) -> None:
        self.options, self.horizon = options, options.horizon
        self.simplex = options.features == "thesis"
        self.feature_names = ("after", "before") if self.simplex else ("income", "spending")
        self.weights = np.full(2, 0.5 if self.simplex else 1.0)
        holdings = (f"holding_{steps + 1}" for steps in range(options.maturity))
        self.observation_names = ("log_liquid", *holdings, "rate", "time_left")
        self._declare(count, siblings, options.maturity + 3, gym.spaces.Discrete(2))

    def _start(self, spread: bool) -> State:
        return {
            "liquid": np.ones(self.num_envs),
            "holdings": np.zeros((self.options.maturity, self.num_envs)),  # soonest first
            "high": self._uniform() < 0.5,
        }

    def _move(self, actions: np.ndarray) -> tuple[np.ndarray, bool]:
        options, state = self.options, self.state
        liquid, holdings = state["liquid"], state["holdings"]
        spending = options.price * ((actions == 1) & (liquid > options.price))
        payout = holdings[0] * (self._uniform() >= options.p_risk)
        income = liquid * (options.liquid_rate - 1) + payout
        holdings[:-1], holdings[-1] = holdings[1:], spending
        growing = holdings if options.compound else holdings[-1]
        growing *= np.where(state["high"], options.high_rate, options.low_rate)
        state["liquid"] = liquid + income - spending
        state["high"] ^= self._uniform() < options.p_switch
        if self.simplex:
            return np.array([2 * state["liquid"], -2 * liquid]), False
        return np.array([income, -spending], np.float32), False

    def _observe(self) -> np.ndarray:
        seen = np.empty((self.options.maturity + 3, self.num_envs), np.float32)
        seen[0] = np.log(np.maximum(self.state["liquid"], 1e-6))
        seen[1:-2] = self.state["holdings"] * (0.2 / self.options.price)
        seen[-2] = 2 * self.state["high"] - 1
        return seen

    def _describe(self, copy: int) -> str:
        state = {name: values[..., copy] for name, values in self.state.items()}
        holdings = " ".join(f"{value:.3f}" for value in state["holdings"])
        rate = "high" if state["high"] else "low"
        return (
            f"liquid {state['liquid']:.3f} | holdings {holdings} | {rate} rate, "
            f"{state['left']:.0f} steps left"
        )
