"""Fits a policy to logged decisions by maximum likelihood."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from ragirl_ray.episodes import Episodes
from ragirl_ray.inference.evidence.cloning.design import Design
from ragirl_ray.inference.evidence.odds.counts import distinct
from ragirl_ray.inference.evidence.sources import Family
from ragirl_ray.policies import Policy

RIDGE = 0.01  # a prior deviation of 10, which keeps an action that is never taken finite
BATCH_NUMBERS = 2_000_000
MOST_DENSE = 300  # a table's parameters; with more, it pays to use that states share few of them
WIDTH, MINIBATCH, MOST_UPDATES, MOST_EPOCHS, RATE = 32, 512, 9_000, 40, 0.01

Batch = tuple[np.ndarray, np.ndarray, np.ndarray]  # inputs, actions and counts


@dataclass(frozen=True, eq=False)
class Decisions:
    """Distinct pairs of what was seen and what was done, with how often each occurred."""

    design: Design
    rows: np.ndarray
    actions: np.ndarray
    counts: np.ndarray
    choices: int  # the number of discrete actions; 0 for continuous ones

    @classmethod
    def of(cls, design: Design, episodes: Episodes, choices: int) -> tuple[Self, np.ndarray]:
        """Also gives each decision's place among the distinct ones."""
        rows, actions = episodes.observations[episodes.choices], episodes.actions[episodes.choices]
        numbers, first = distinct(np.column_stack([rows[:, : design.used], actions]))
        return cls(design, rows[first], actions[first], np.bincount(numbers), choices), numbers

    def batches(self) -> Iterator[Batch]:
        """A bounded amount at a time."""
        return self._batches(np.arange(len(self.rows)), BATCH_NUMBERS)

    @cached_property
    def narrowed(self) -> list[tuple[np.ndarray, Batch]]:
        """A table's batches, each of few states and with only the inputs that those use."""
        order, found = np.argsort(self.design.state_numbers(self.rows), kind="stable"), []
        # A batch's Fisher matrix costs the square of its inputs, so it should meet about `WIDTH`.
        numbers = min(
            max(WIDTH * len(order), 256 * max(self.design.width, WIDTH)), BATCH_NUMBERS // 4
        )
        for inputs, actions, counts in self._batches(order, numbers):
            used = np.flatnonzero(inputs.any(0))
            found.append((used, (inputs[:, used], actions, counts)))
        return found

    def _batches(self, order: np.ndarray, numbers: int) -> Iterator[Batch]:
        size = numbers // max(self.design.width, WIDTH)
        for first in range(0, len(order), size):
            part = order[first : first + size]
            yield self.design(self.rows[part]), self.actions[part], self.counts[part]


def fit_policy(decisions: Decisions, start: Policy | None = None) -> Policy:
    """The head ends at its exact maximum. A network keeps the hidden layers that it starts with."""
    if start is None and decisions.design.family == "mlp":
        start = _trained(_blank(decisions, (WIDTH, WIDTH)), decisions)
    return _newton(start or _blank(decisions, ()), decisions)


def _blank(decisions: Decisions, widths: tuple[int, ...]) -> Policy:
    rng, sizes = np.random.default_rng(0), (decisions.design.width, *widths)
    hidden = tuple(
        rng.normal(0, (a + 1) ** -0.5, (b, a + 1)) for a, b in zip(sizes, widths, strict=False)
    )
    if decisions.choices:
        return Policy(hidden, np.zeros((decisions.choices - 1, sizes[-1] + 1)))
    return Policy(hidden, np.zeros((2 * decisions.actions.shape[1], sizes[-1] + 1)), gaussian=True)


def movable(policy: Policy, family: Family) -> np.ndarray:
    """[head entry]: whether it is fitted. Only a table has a deviation for each state."""
    free = np.ones(policy.head.shape, bool)
    if policy.gaussian:
        free[len(free) // 2 :, :-1] = family == "table"
    return free.ravel()


def _newton(policy: Policy, decisions: Decisions) -> Policy:
    """Fisher scoring on the head, with the step halved until the likelihood rises."""
    (value, gradient, fisher), share = _terms(policy, decisions), 1.0
    free = movable(policy, decisions.design.family)
    is_sparse = decisions.design.family == "table" and len(free) > MOST_DENSE
    for _ in range(200):
        step = np.zeros(len(free))
        if is_sparse:  # all of a table is free
            step = spsolve(sparse.csc_array(fisher.T), gradient)
        else:
            step[free] = np.linalg.solve(fisher[np.ix_(free, free)], gradient[free])
        if share * step @ gradient < 1e-4:
            return policy.moved(share * step)
        with np.errstate(all="ignore"):  # an overlong step is rejected just below
            terms = _terms(trial := policy.moved(share * step), decisions)
        if terms[0] > value and np.isfinite(terms[2]).all():
            policy, (value, gradient, fisher), share = trial, terms, min(4 * share, 1)
        else:
            share /= 2
    return policy


def _terms(policy: Policy, decisions: Decisions) -> tuple[float, np.ndarray, np.ndarray]:
    """The penalised log-likelihood, its gradient and its Fisher matrix."""
    head = policy.head.ravel()
    value, gradient, fisher = -RIDGE * head @ head / 2, -RIDGE * head, RIDGE * np.eye(len(head))
    for entries, part, (inputs, actions, counts) in _parts(policy, decisions):
        basis, outputs = part.forward(inputs)
        log_probs, slopes = part.score(outputs, actions)
        value += log_probs @ counts
        gradient[entries] += ((slopes * counts) @ basis.T).ravel()
        fisher[np.ix_(entries, entries)] += part.fisher(basis, counts)
    return value, gradient, fisher


def _parts(policy: Policy, decisions: Decisions) -> Iterator[tuple[np.ndarray, Policy, Batch]]:
    """Each batch, the entries of the head that it meets, and a policy with only those."""
    entries = np.arange(policy.head.size).reshape(policy.head.shape)
    if decisions.design.family != "table":
        yield from ((entries.ravel(), policy, batch) for batch in decisions.batches())
        return
    for used, batch in decisions.narrowed:
        units = np.append(used, -1)
        yield entries[:, units].ravel(), replace(policy, head=policy.head[:, units]), batch


def _trained(policy: Policy, decisions: Decisions) -> Policy:
    """Adam with a cosine schedule; in NumPy, since importing torch takes longer than this."""
    rng, total = np.random.default_rng(0), int(decisions.counts.sum())
    updates = max(min(MOST_UPDATES, MOST_EPOCHS * total // MINIBATCH), 100)
    policy = policy.astype(np.float32)
    layers = policy.head, *policy.hidden[::-1]
    free = movable(policy, decisions.design.family).reshape(policy.head.shape)
    inputs = np.vstack([batch.astype(np.float32) for batch, _, _ in decisions.batches()])
    drawn = rng.choice(len(inputs), (updates, MINIBATCH), p=decisions.counts / total)
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    for update, rows in enumerate(drawn, 1):
        rate = RATE * (1 + math.cos(math.pi * update / updates)) / 2
        unbiased = rate * math.sqrt(1 - 0.999**update) / (1 - 0.9**update)
        pairs = policy.layers(inputs[rows], decisions.actions[rows])
        for layer, (below, above), mean, square in zip(layers, pairs, means, squares, strict=True):
            gradient = above @ below.T * (free if layer is policy.head else 1)
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            layer += unbiased * mean / (np.sqrt(square) + 1e-6) - rate * RIDGE * layer
    return policy.astype(float)
