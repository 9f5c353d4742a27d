"""Finite MDPs solved exactly: objectives, gradients and optimal experts by dynamic programming."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.risk.base import Number
from ragirl_ray.risk.objective import Objective

LEAST_LOG = -200  # of a probability, so that dividing by one never overflows
LONGEST = 2000  # steps that an endless task is unrolled to, where a measure needs that


@dataclass(frozen=True, eq=False)
class FiniteMDP:
    """Each action has a few outcomes. A successor equal to `states` ends the episode."""

    successors: np.ndarray  # [state, action, outcome] integers
    probabilities: np.ndarray  # [state, action, outcome]
    features: np.ndarray  # [state, action, outcome, feature]
    feature_names: tuple[str, ...]
    start: np.ndarray  # [state]
    horizon: int | None = None  # None: only a terminal outcome ends an episode

    def __post_init__(self) -> None:
        shape = self.successors.shape
        found = self.probabilities.shape, self.features.shape, self.start.shape
        expected = shape, (*shape, len(self.feature_names)), shape[:1]
        if len(shape) != 3 or found != expected:
            raise InputError(f"Probabilities, features and start are {found}, not {expected}.")
        if self.successors.min() < 0 or self.successors.max() > self.states:
            raise InputError(f"Successors must lie between 0 and {self.states}.")
        valid = np.isclose(self.probabilities.sum(-1), 1) & (self.probabilities >= 0).all(-1)
        if not valid.all():
            state, action = np.argwhere(~valid)[0]
            raise InputError(
                f"The transitions of state {state}, action {action} are not probabilities: "
                f"they must be at least 0 and sum to 1."
            )
        if not np.isclose(self.start.sum(), 1) or self.start.min() < 0:
            raise InputError("The start must give each state a probability, and sum to 1.")
        if not np.isfinite(self.features).all():
            raise InputError("The features of an MDP must be finite.")

    @classmethod
    def from_dense(
        cls,
        transitions: np.ndarray,
        features: np.ndarray,
        feature_names: tuple[str, ...],
        start: np.ndarray,
        horizon: int | None = None,
    ) -> Self:
        """From transitions [action, state, next] and features [action, state, (next,) feature].

        A last extra column of `transitions` is the chance that the episode ends.
        """
        shape = transitions.shape
        if len(shape) != 3 or shape[2] - shape[1] not in (0, 1):
            raise InputError(f"Transitions must be [action, state, next], not {shape}.")
        if features.shape[:-1] not in (shape, shape[:2]):
            raise InputError(f"Features {features.shape} do not fit transitions {shape}.")
        per_move = features if features.ndim == 4 else features[:, :, None]
        per_move = np.broadcast_to(per_move, (*shape, features.shape[-1])).swapaxes(0, 1)
        chances = transitions.swapaxes(0, 1)
        kept = np.argsort(chances == 0, kind="stable")[..., : max((chances != 0).sum(-1).max(), 1)]
        picked = np.take_along_axis(per_move, kept[..., None], 2)
        return cls(
            kept, np.take_along_axis(chances, kept, 2), picked, feature_names, start, horizon
        )

    @property
    def states(self) -> int:
        return self.successors.shape[0]

    @property
    def actions(self) -> int:
        return self.successors.shape[1]

    @cached_property
    def arrivals(self) -> sparse.csr_array:
        """[state, move]: sums flat moves (state, action, outcome) by where they arrive."""
        moves = np.arange(self.successors.size)
        entries = np.ones(len(moves)), (self.successors.ravel(), moves)
        return sparse.csr_array(entries, (self.states + 1, len(moves)))[:-1]

    def sample(self, policy: np.ndarray, count: int, rng: np.random.Generator) -> Episodes:
        """Episodes under a policy [step, state, action] or [state, action]; needs a horizon."""
        if self.horizon is None:
            raise InputError("Sampling from an MDP needs its horizon.")
        policy = np.broadcast_to(policy, (self.horizon, self.states, self.actions))
        state, moves = rng.choice(self.states, count, p=self.start), []
        for choices in policy:
            live, state = state < self.states, state % self.states
            action = draw(choices[state], rng)
            outcome = draw(self.probabilities[state, action], rng)
            moves.append((live, state, action, outcome))
            state = np.where(live, self.successors[state, action, outcome], self.states)
        live, *move = np.array(moves).transpose(1, 2, 0)
        state, action, outcome = (part[live > 0] for part in move)
        return Episodes(
            observations=state[:, None].astype(float),
            actions=action,
            features=self.features[state, action, outcome],
            feature_names=self.feature_names,
            lengths=live.sum(1),
            cut_off=np.zeros(count, bool),
            clusters=np.arange(count),
            observation_names=("state",),
            categories=(0,),
        )


def draw(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One index from each row of probabilities."""
    return (rng.random((len(probabilities), 1)) >= probabilities.cumsum(1)[:, :-1]).sum(1)


class Chain:
    """An MDP under a batch of policies [step, state, action, batch].

    Arrays are [step, state, action, outcome, batch], or broadcast to that. Without a horizon
    there is one step, which stands for the sum over all of them.
    """

    def __init__(self, mdp: FiniteMDP, policy: np.ndarray, gamma: float) -> None:
        self.mdp, self.gamma = mdp, gamma
        self.policy = np.broadcast_to(policy, (mdp.horizon or 1, *policy.shape[1:]))
        self.flow = self.policy[:, :, :, None] * mdp.probabilities[..., None]
        self._visits: dict[float, np.ndarray] = {}

    def ahead(self, rewards: Number, discount: float) -> np.ndarray:
        """Each move's reward, plus the discounted rewards expected after it."""
        now = np.einsum("tsak...,tsak...->ts...", self.flow, _full(rewards, self.flow))
        values = np.zeros((len(now) + 1, self.mdp.states + 1, now.shape[-1]), now.dtype)
        if self.mdp.horizon is None:
            values[1, :-1] = self._solve(now[0], discount, transposed=False)
        for t in range(len(now) - 1, 0, -1):
            later = values[t + 1][self.mdp.successors]
            values[t, :-1] = now[t] + discount * np.einsum("sakb,sakb->sb", self.flow[t], later)
        return rewards + (discount * values[1:])[:, self.mdp.successors]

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
            unrolled = Chain(replace(self.mdp, horizon=self._lasting()), self.policy, self.gamma)
            log_mean, slope = unrolled.tilted(rewards, rate)
            return log_mean, slope.sum(0, keepdims=True)
        possible = self.mdp.probabilities[..., None] > 0
        exponents = self.gamma ** np.arange(len(self.flow)).reshape(-1, 1, 1, 1, 1) * rate * rewards
        exponents = np.where(possible, exponents, -np.inf)
        slope = np.empty(
            np.broadcast_shapes(self.flow.shape, exponents.shape), self._type(exponents)
        )
        logs = np.zeros((self.mdp.states + 1, slope.shape[-1]), slope.dtype)
        for t in range(len(slope) - 1, -1, -1):
            ahead = exponents[t] + logs[self.mdp.successors]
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
        for t in range(len(flow) - 1):
            moved = visits[t] * flow[t] if carried is None else visits[t] * flow[t] + carried[t]
            visits[t + 1, :, 0, 0] = discount * (self.mdp.arrivals @ moved.reshape(-1, batch))
        return visits

    @cached_property
    def _matrices(self) -> np.ndarray:
        """[batch, state, next]: the transition matrices of an endless task."""
        states, batch = self.mdp.states, self.flow.shape[-1]
        matrices = np.zeros((states, states + 1, batch), self.flow.dtype)
        np.add.at(matrices, (np.arange(states)[:, None, None], self.mdp.successors), self.flow[0])
        return matrices[:, :-1].transpose(2, 0, 1)

    def _solve(self, source: np.ndarray, discount: float, transposed: bool) -> np.ndarray:
        system = np.eye(self.mdp.states) - discount * self._matrices
        return np.linalg.solve(system.mT if transposed else system, source.T[..., None])[..., 0].T

    def _lasting(self) -> int:
        """The number of steps after which all but a millionth of an endless task is over."""
        left = self.mdp.start
        for steps in range(1, LONGEST):
            left = self.gamma * left @ self._matrices[0].real
            if left.sum() < 1e-6:
                return steps
        raise InputError(
            f"This measure cannot be computed for a task that lasts over {LONGEST} steps. "
            "Lower gamma, fit another measure, or fix the aversion at 0."
        )


def _full(values: Number, flow: np.ndarray) -> np.ndarray:
    return np.broadcast_to(values, np.broadcast_shapes(np.shape(values), flow.shape))


@dataclass(frozen=True)
class Evaluation:
    """An objective's exact value and slopes. The last axis of each array is the batch."""

    value: np.ndarray  # [batch]
    visits: np.ndarray  # [step, state, batch]: discounted
    outcomes: np.ndarray  # [step, state, action, outcome, batch]: slope in a move's probability
    actions: np.ndarray  # [step, state, action, batch]: slope in an action's, less the state's mean


def evaluate(mdp: FiniteMDP, log_policy: np.ndarray, objective: Objective) -> Evaluation:
    """Evaluates log-probabilities [step, state, action, batch]; one step serves for all.

    The objective's weights [feature, batch], aversion and temperature may be batched too.
    """
    log_policy = np.where(log_policy.real < LEAST_LOG, LEAST_LOG, log_policy)
    chain = Chain(mdp, np.exp(log_policy), objective.gamma)
    rewards = mdp.features @ np.reshape(objective.weights, (len(mdp.feature_names), -1))
    value, slope = objective.measure.exact(chain, rewards, objective.aversion)
    visits, surprise = chain.visits(chain.gamma), -log_policy[:, :, :, None]
    value = value + objective.temperature * chain.total(visits * surprise)
    slope = slope + objective.temperature * visits * chain.ahead(surprise, chain.gamma)
    actions = np.einsum("tsakb,sak->tsab", slope, mdp.probabilities)
    actions -= (chain.policy * actions).sum(2, keepdims=True)
    return Evaluation(value, visits[:, :, 0, 0], slope, actions)


def value(mdp: FiniteMDP, policy: np.ndarray, objective: Objective) -> float:
    """The objective of a policy [step, state, action] or [state, action]."""
    log_policy = np.log(np.maximum(policy, 1e-300, dtype=float)).reshape(
        -1, mdp.states, mdp.actions, 1
    )
    return float(evaluate(mdp, log_policy, objective).value[0])


def solve(mdp: FiniteMDP, objective: Objective, stationary: bool = False) -> np.ndarray:
    """The expert [step, state, action] that maximises the objective, by natural gradient.

    It sees the state and, unless `stationary` or without a horizon, the step. Aversion makes
    local maxima, such as never leaving a safe corner, so this is the better of two climbs:
    from the uniform policy, and from the risk-neutral expert.
    """
    steps = 1 if stationary else mdp.horizon or 1
    uniform = np.full((steps, mdp.states, mdp.actions, 1), -np.log(mdp.actions))
    neutral = _climb(mdp, replace(objective, aversion=0.0), uniform)
    softened = log_softmax(np.maximum(neutral, -10), axis=2)
    experts = [np.exp(_climb(mdp, objective, start)[..., 0]) for start in (uniform, softened)]
    return max(experts, key=lambda expert: value(mdp, expert, objective))


def _climb(mdp: FiniteMDP, objective: Objective, logits: np.ndarray) -> np.ndarray:
    best, rate = evaluate(mdp, logits, objective), 0.1
    scale = np.abs(mdp.features @ objective.weights).max() + objective.temperature
    for _ in range(3000):
        slope, visits = best.actions, best.visits[:, :, None]
        if len(logits) == 1:
            slope, visits = slope.sum(0, keepdims=True), visits.sum(0, keepdims=True)
        step = np.clip(rate / scale * slope / np.maximum(visits, 1e-200), -2, 2)
        moved = np.maximum(log_softmax(logits + step, axis=2), LEAST_LOG)
        trial = evaluate(mdp, moved, objective)
        change = np.abs(np.exp(moved) - np.exp(logits)).max()
        if trial.value[0] >= best.value[0] - 1e-14 * scale:
            logits, best, rate = moved, trial, rate * 1.2
            if objective.temperature > 0:  # a longer step overshoots the soft optimum
                rate = min(rate, scale / objective.temperature)
        else:
            rate /= 2
        if change < 1e-10:
            break
    return logits
