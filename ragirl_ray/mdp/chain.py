"""The sums over paths that a risk measure's exact gradient is made of."""

from dataclasses import replace

import numpy as np

from ragirl_ray.errors import InputError
from ragirl_ray.mdp.linear import accumulate
from ragirl_ray.mdp.model import FiniteMDP
from ragirl_ray.risk.base import Number

LONGEST = 2000  # steps that an endless task is unrolled to, where a measure needs that


class Chain:
    """An MDP under a batch of policies [step, state, action, batch].

    Arrays are [step, state, action, outcome, batch], or broadcast to that. Without a horizon
    there is one step, which stands for the sum over all of them.
    """

    def __init__(
        self, mdp: FiniteMDP, policy: np.ndarray, gamma: float, chances: Number = None
    ) -> None:
        self.mdp, self.gamma = mdp, gamma
        self.chances = mdp.probabilities[..., None] if chances is None else chances
        self.policy = np.broadcast_to(policy, (mdp.horizon or 1, *policy.shape[1:]))
        self.flow = self.policy[:, :, :, None] * self.chances
        self._visits: dict[float, np.ndarray] = {}

    def ahead(self, rewards: Number, discount: float) -> np.ndarray:
        """Each move's reward, plus the discounted rewards expected after it."""
        rewards, successors = _full(rewards, self.flow), self.mdp.successors
        values = np.zeros((self.mdp.states + 1, rewards.shape[-1]), self._type(rewards))
        if self.mdp.horizon is None:
            now = np.einsum("sakb,sakb->sb", self.flow[0], rewards[0])
            values[:-1] = self._solve(now, discount, transposed=False)
            return rewards + discount * values[successors]
        found, own = np.empty(rewards.shape, values.dtype), values[:-1]
        for moves, reward, flow in zip(found[::-1], rewards[::-1], self.flow[::-1], strict=True):
            values.take(successors, 0, moves, "clip")
            moves += reward
            np.einsum("sakb,sakb->sb", flow, moves, out=own)
            own *= discount
        return found

    def visits(self, discount: float, carried: Number = None) -> np.ndarray:
        """The discounted chance of each state, or the discounted sum that moves carry into it."""
        if carried is not None:
            return self._spread(self.flow, discount, 0 * self.mdp.start, self.flow * carried)
        if discount not in self._visits:
            self._visits[discount] = self._spread(self.flow, discount, self.mdp.start)
        return self._visits[discount]

    def total(self, values: np.ndarray) -> np.ndarray:
        """[batch]: the sum of values over all moves, each times its chance in its state."""
        return np.einsum("tsak...,tsak...->...", self.flow, _full(values, self.flow))

    def tilted(self, rewards: Number, rate: Number) -> tuple[np.ndarray, np.ndarray]:
        """log E exp(rate G), and its slope in each move's probability; in log space throughout."""
        if self.mdp.horizon is None:
            unrolled = Chain(
                replace(self.mdp, horizon=self._lasting()), self.policy, self.gamma, self.chances
            )
            log_mean, slope = unrolled.tilted(rewards, rate)
            return log_mean, slope.sum(0, keepdims=True)
        possible = (self.mdp.probabilities * self.mdp.allowed[..., None])[..., None] > 0
        exponents = self.gamma ** np.arange(len(self.flow)).reshape(-1, 1, 1, 1, 1) * rate * rewards
        exponents = np.where(possible, exponents, -np.inf)
        slope = np.empty(
            np.broadcast_shapes(self.flow.shape, exponents.shape), self._type(exponents)
        )
        logs = np.zeros((self.mdp.states + 1, slope.shape[-1]), slope.dtype)
        for t in range(len(slope) - 1, -1, -1):
            ahead = exponents[t] + logs.take(self.mdp.successors, 0)
            top = ahead.real.max((1, 2), keepdims=True)
            np.exp(ahead - top, out=slope[t])
            mean = np.einsum("sakb,sakb->sb", self.flow[t], slope[t])
            slope[t] /= mean[:, None, None]
            logs[:-1] = top[:, 0, 0] + np.log(mean)
        starts = self.mdp.start > 0
        top = logs[:-1][starts].real.max(0)
        start = np.zeros_like(logs[:-1])
        start[starts] = self.mdp.start[starts, None] * np.exp(logs[:-1][starts] - top)
        visits = self._spread(self.flow * slope, 1.0, start / start.sum(0))
        return top + np.log(start.sum(0)), visits * slope

    def _type(self, values: np.ndarray) -> np.dtype:
        return np.result_type(self.flow, values)

    def _spread(
        self, flow: np.ndarray, discount: float, start: np.ndarray, carried: Number = None
    ) -> np.ndarray:
        moving = flow if carried is None else carried
        states, batch = self.mdp.states, moving.shape[-1]
        visits = np.empty((len(flow), states, 1, 1, batch), self._type(moving))
        visits[0, :, 0, 0] = start.reshape(states, -1)
        if self.mdp.horizon is None:
            source = visits[0, :, 0, 0]
            if carried is not None:
                source += discount * (self.mdp.arrivals @ carried.reshape(-1, batch))
            visits[0, :, 0, 0] = self._solve(source, discount, transposed=True)
        arrivals = self.mdp.arrivals
        for t in range(len(flow) - 1):
            moved = visits[t] * flow[t] if carried is None else visits[t] * flow[t] + carried[t]
            np.multiply(arrivals @ moved.reshape(-1, batch), discount, out=visits[t + 1, :, 0, 0])
        return visits

    def _solve(self, source: np.ndarray, discount: float, transposed: bool) -> np.ndarray:
        return accumulate(self.mdp.successors, discount * self.flow[0], source, transposed)

    def _lasting(self) -> int:
        """The number of steps after which all but a millionth of an endless task is over."""
        left, flow = self.mdp.start, self.flow[0, ..., 0].real
        for steps in range(1, LONGEST):
            left = self.gamma * (self.mdp.arrivals @ (left[:, None, None] * flow).ravel())
            if left.sum() < 1e-6:
                return steps
        raise InputError(
            f"This measure cannot be computed for a task that lasts over {LONGEST} steps. "
            "Lower gamma, fit another measure, or fix the aversion at 0."
        )


def _full(values: Number, flow: np.ndarray) -> np.ndarray:
    return np.broadcast_to(values, np.broadcast_shapes(np.shape(values), flow.shape))
