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
    there is one step, which stands for the sum over all of them. They are all `laid` out alike.
    """

    def __init__(
        self, mdp: FiniteMDP, policy: np.ndarray, gamma: float, chances: Number = None
    ) -> None:
        self.mdp, self.gamma = mdp, gamma
        chances = mdp.probabilities[..., None] if chances is None else chances
        self.chances, policy = laid(chances, 0, policy.shape[-1]), laid(policy, 1)
        self.policy = np.broadcast_to(policy, (mdp.horizon or 1, *policy.shape[1:]))
        self.flow = _shown(
            np.multiply(_stored(self.policy[:, :, :, None]), _stored(self.chances), order="C")
        )
        self._successors = np.ascontiguousarray(mdp.successors.transpose(1, 2, 0))
        self._visits: dict[bytes, np.ndarray] = {}

    def ahead(self, rewards: Number, discount: float) -> np.ndarray:
        """Each move's reward, plus the discounted rewards expected after it."""
        rewards = _full(rewards, self.flow)
        values = np.zeros((self.mdp.states + 1, rewards.shape[-1]), self._type(rewards))
        if self.mdp.horizon is None:
            now = np.einsum("sakb,sakb->sb", self.flow[0], rewards[0])
            values[:-1] = self._solve(now, discount, transposed=False)
            return rewards + discount * values[self.mdp.successors]
        flows, rewards = _stored(self.flow), _stored(rewards)
        found, own = np.empty(rewards.shape, values.dtype), values[:-1]
        for moves, reward, flow in zip(found[::-1], rewards[::-1], flows[::-1], strict=True):
            values.take(self._successors, 0, moves, "clip")
            moves += reward
            np.einsum("aksb,aksb->sb", flow, moves, out=own)
            own *= discount
        return _shown(found)

    def visits(self, discount: float, carried: Number = None) -> np.ndarray:
        """The discounted chance of each state, or the discounted sum that moves carry into it."""
        if carried is not None:
            return self._spread(self.flow, discount, 0 * self.mdp.start, self.flow * carried)
        if (key := np.asarray(discount).tobytes()) not in self._visits:
            self._visits[key] = self._spread(self.flow, discount, self.mdp.start)
        return self._visits[key]

    def total(self, values: np.ndarray) -> np.ndarray:
        """[batch]: the sum of values over all moves, each times its chance in its state."""
        return np.einsum("tsak...,tsak...->...", self.flow, _full(values, self.flow))

    def tilted(self, rewards: Number, rate: Number) -> tuple[np.ndarray, np.ndarray]:
        """log E exp(rate G), and its slope in each move's probability; in log space throughout."""
        if self.mdp.horizon is None:
            log_mean, slope = self.unrolled().tilted(rewards, rate)
            return log_mean, slope.sum(0, keepdims=True)
        possible = (self.mdp.probabilities * self.mdp.allowed[..., None])[..., None] > 0
        exponents, flows = _stored(rate * rewards), _stored(self.flow)
        barred = np.where(_stored(possible), 0 * exponents.real, -np.inf)
        slope = np.empty(np.broadcast_shapes(flows.shape, exponents.shape), self._type(exponents))
        logs = np.zeros((self.mdp.states + 1, slope.shape[-1]), slope.dtype)
        for t in range(len(slope) - 1, -1, -1):
            moves = logs.take(self._successors, 0, slope[t], "clip")
            moves += self.gamma**t * exponents + barred
            top = moves.real.max((0, 1))
            moves -= top
            mean = np.einsum("aksb,aksb->sb", flows[t], np.exp(moves, out=moves))
            moves /= mean
            logs[:-1] = top + np.log(mean)
        slope = _shown(slope)
        starts = self.mdp.start > 0
        top = logs[:-1][starts].real.max(0)
        start = np.zeros_like(logs[:-1])
        start[starts] = self.mdp.start[starts, None] * np.exp(logs[:-1][starts] - top)
        visits = self._spread(self.flow * slope, 1.0, start / start.sum(0))
        return top + np.log(start.sum(0)), np.multiply(slope, visits, out=slope)

    def unrolled(self) -> "Chain":
        """With a horizon: an endless task gets one by which it is all but over."""
        if self.mdp.horizon:
            return self
        finite = replace(self.mdp, horizon=self._lasting())
        return Chain(finite, self.policy, self.gamma, self.chances)

    def _type(self, values: np.ndarray) -> np.dtype:
        return np.result_type(self.flow, values)

    def _spread(
        self, flow: np.ndarray, discount: float, start: np.ndarray, carried: Number = None
    ) -> np.ndarray:
        moving = flow if carried is None else carried
        states, batch = self.mdp.states, moving.shape[-1]
        visits = np.empty((len(flow), states, batch), self._type(moving))
        visits[0], arrivals = start.reshape(states, -1), self.mdp.arrivals_laid
        flow, carried = _stored(flow), None if carried is None else _stored(carried)
        if self.mdp.horizon is None:
            if carried is not None:
                visits[0] += discount * (arrivals @ carried.reshape(-1, batch))
            visits[0] = self._solve(visits[0], discount, transposed=True)
        for t in range(len(flow) - 1):
            moved = visits[t] * flow[t] if carried is None else visits[t] * flow[t] + carried[t]
            np.multiply(arrivals @ moved.reshape(-1, batch), discount, out=visits[t + 1])
        return visits[:, :, None, None]

    def _solve(self, source: np.ndarray, discount: float, transposed: bool) -> np.ndarray:
        return accumulate(self.mdp.successors, discount * self.flow[0], source, transposed)

    def _lasting(self) -> int:
        """The number of steps after which all but a millionth of an endless task is over."""
        left, flow = self.mdp.start, _stored(self.flow)[0, ..., 0].real
        for steps in range(1, LONGEST):
            left = np.max(self.gamma) * (self.mdp.arrivals_laid @ (left * flow).ravel())
            if left.sum() < 1e-6:
                return steps
        raise InputError(
            f"This measure cannot be computed for a task that lasts over {LONGEST} steps. "
            "Lower gamma, fit another measure, or fix the aversion at 0."
        )


def laid(values: np.ndarray, states: int, batch: int = 1) -> np.ndarray:
    """The same array, with its axis of `states` next to the batch in memory, and the batch filled.

    NumPy then runs along both at once. Along a short batch alone it is several times slower.
    """
    axes = [*range(states), *range(states + 1, values.ndim - 1), states, values.ndim - 1]
    moved = values.transpose(axes)
    if moved.shape[-1] == 1 and batch > 1:
        moved = moved.repeat(batch, -1)
    return np.ascontiguousarray(moved).transpose([axes.index(axis) for axis in sorted(axes)])


def _stored(values: np.ndarray) -> np.ndarray:
    """[..., state, action, outcome, batch] to [..., action, outcome, state, batch], as `laid`."""
    return values.swapaxes(-4, -3).swapaxes(-3, -2)


def _shown(values: np.ndarray) -> np.ndarray:
    return values.swapaxes(-3, -2).swapaxes(-4, -3)


def _full(values: Number, flow: np.ndarray) -> np.ndarray:
    return np.broadcast_to(values, np.broadcast_shapes(np.shape(values), flow.shape))
