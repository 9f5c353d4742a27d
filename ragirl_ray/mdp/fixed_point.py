"""The chooser who judges the whole episode from its start, by soft policy iteration.

A policy is that chooser's where it is the softmax of its own advantages over the temperature.
Repeating that map can overshoot, so steps are damped, extrapolated by Anderson's method, and
taken back where the objective falls.
"""

import numpy as np

from ragirl_ray.mdp.chain import laid
from ragirl_ray.mdp.evaluation import centred, evaluate, normalised
from ragirl_ray.mdp.model import FiniteMDP
from ragirl_ray.risk.gamble import Number
from ragirl_ray.risk.objective import Objective

MEMORY = 10  # past steps that Anderson's method mixes
FLOOR = -50.0  # an action this unlikely moves no other's probability
ROUNDING = 1e-7  # a change below this ends the search once it stops falling
LONGEST_STEP = 4.0


def iterate(
    mdp: FiniteMDP, objective: Objective, start: np.ndarray, tolerance: float, rounds: int
) -> tuple[np.ndarray, np.ndarray]:
    """The log-policy [step, state, action, batch] that `start` leads to, and its value [batch]
    up to a constant.

    Both are NaN where none is found. A start with one step gives a stationary policy.
    """
    mdp = centred(mdp, objective.measure)
    found, values = np.full(start.shape, np.nan), np.full(start.shape[-1], np.nan)
    left, search = np.arange(start.shape[-1]), _Search(np.maximum(_flat(start), FLOOR))
    for _ in range(rounds):
        trial = search.trial.reshape(len(left), -1, mdp.actions, mdp.states).transpose(1, 3, 2, 0)
        logs = normalised(mdp, laid(trial, 1))
        exact = evaluate(mdp, logs, objective)
        advantages, visits = exact.advantages(len(logs))
        target = normalised(mdp, logs + advantages / objective.temperature)
        done = search.record(
            _flat(logs), _flat(target), exact.value, objective.temperature, tolerance
        )
        found[..., left[done]], values[left[done]] = target[..., done], exact.value[done]
        going = ~done & np.isfinite(search.value)
        if not going.any():
            break
        search.propose(_flat(np.broadcast_to(visits, logs.shape)))
        if not going.all():
            left, objective = left[going], objective.part(going)
            search.keep(going)
    return found, values


def _flat(values: np.ndarray) -> np.ndarray:
    """[step, state, action, batch] to [batch, entry]."""
    return values.transpose(3, 0, 2, 1).reshape(values.shape[-1], -1)


class _Search:
    """Each member of the batch searches alone. The batch is the first axis of every array."""

    def __init__(self, start: np.ndarray) -> None:
        batch, size = start.shape
        self.trial, self.logs, self.change = start, start, np.zeros_like(start)
        self.value, self.error = np.full(batch, -np.inf), np.full(batch, np.inf)
        self.rate, self.idle = np.ones(batch), np.zeros(batch, int)
        self.remembered = np.zeros(batch, int)  # steps since the past was last forgotten
        self.moves, self.effects = np.zeros((2, batch, MEMORY, size))  # on logs, and on change

    def keep(self, members: np.ndarray) -> None:
        vars(self).update({name: array[members] for name, array in vars(self).items()})

    def record(
        self,
        logs: np.ndarray,
        target: np.ndarray,
        value: np.ndarray,
        temperature: Number,
        tolerance: float,
    ) -> np.ndarray:
        """Moves to the trial unless it is worse, and says [batch] whether the search is over."""
        logs = np.maximum(logs, FLOOR)
        change = np.maximum(target, FLOOR) - logs
        error = np.abs(change).max(1)
        self.idle = np.where(error < self.error, 0, self.idle + 1)
        self.error = np.fmin(self.error, error)
        better = np.isfinite(error) & (value >= self.value - 1e-12 * (np.abs(value) + temperature))
        # A failure forgets the past. If that was already forgotten, the step was too long.
        shorter = np.where(self.remembered > 0, self.rate, self.rate / 2)
        self.rate = np.where(better, np.minimum(1.2 * self.rate, 1), shorter)
        learnt = better & np.isfinite(self.value)
        for past, new in (self.moves, logs - self.logs), (self.effects, change - self.change):
            past[learnt, self.remembered[learnt] % MEMORY] = new[learnt]
            past[~learnt & (self.remembered > 0)] = 0
        self.remembered = (self.remembered + 1) * learnt
        self.logs = np.where(better[:, None], logs, self.logs)
        self.change = np.where(better[:, None], change, self.change)
        self.value = np.where(better, value, self.value)
        return (error < tolerance) | ((error < ROUNDING) & (self.idle > 5))

    def propose(self, visits: np.ndarray) -> None:
        """Steps from the mix of past policies whose change is least, where they are often used."""
        weights = np.sqrt(np.exp(self.logs) * np.fmax(visits, 0)) + 1e-3
        used, rate = min(self.remembered.max(), MEMORY), self.rate[:, None]
        moves, effects = self.moves[:, :used], self.effects[:, :used]
        weighted = effects * weights[:, None]
        gram = weighted @ weighted.mT
        gram += np.eye(used) * (1e-10 * gram + 1e-300)
        mix = np.linalg.solve(gram, weighted @ (self.change * weights)[..., None]).mT
        step = rate * (self.change - (mix @ effects)[:, 0]) - (mix @ moves)[:, 0]
        self.trial = np.maximum(self.logs + step.clip(-LONGEST_STEP, LONGEST_STEP), FLOOR)
