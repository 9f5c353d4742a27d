"""Second derivatives of an objective: how its slopes change as the policy moves."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ragirl_ray.mdp.chain import Chain
from ragirl_ray.mdp.evaluation import UNSEEN, chain_of, evaluate, normalised
from ragirl_ray.mdp.model import FiniteMDP
from ragirl_ray.mdp.moves import Moves
from ragirl_ray.risk.base import Quadratic
from ragirl_ray.risk.entropic import SMALL, Entropic
from ragirl_ray.risk.objective import Objective

MOST_NUMBERS, FEWEST_TOGETHER = 500_000, 24  # in an array of moved policies; and of those


class Curvature(NamedTuple):
    """The change in each of these along each direction, which is every array's last axis."""

    gradient: np.ndarray  # [direction, direction]: the Hessian in the logits
    starts: np.ndarray  # [state, direction]: the expected slope of the first step's moves
    # These two are summed over the steps, and are left at 0 unless `odds` were asked for.
    outcomes: np.ndarray  # [state, action, outcome, direction]: the slope in an outcome's chance
    # [state, action, direction]: an action's chance, times its slope less the state's plain mean
    unlike: np.ndarray


def curvature(mdp: FiniteMDP, moves: Moves, objective: Objective, odds: bool) -> Curvature:
    """Of one objective, not a batch."""
    if type(objective.measure).exact is Entropic.exact and not np.any(objective.temperature):
        chain, rewards, _ = chain_of(mdp, moves.log_policy, objective)
        rate = -np.asarray(objective.aversion).item()
        if abs(rate) * np.abs(rewards).max() >= SMALL:
            return _entropic(chain.unrolled(), rewards, rate, moves, odds)
    size = max(MOST_NUMBERS // (len(moves.shifts) * mdp.successors.size), FEWEST_TOGETHER)
    parts = np.array_split(moves.shifts, moves.count // size + 1, -1)
    found = (_differenced(mdp, moves, part, objective, odds) for part in parts)
    return Curvature(*(np.concatenate(each, -1) for each in zip(*found, strict=True)))


def _differenced(
    mdp: FiniteMDP, moves: Moves, part: np.ndarray, objective: Objective, odds: bool
) -> Curvature:
    """For any measure: evaluates the policy after a small move along a `part` of the shifts."""
    # An endless task's values are huge, and real differences of them would lose their digits.
    step = 1e-20j if isinstance(objective.measure, Quadratic) and not mdp.horizon else 1e-5

    def change(values: np.ndarray) -> np.ndarray:
        return ((values[..., 1:] - values[..., :1]) / step).real

    steps, states, actions, count = part.shape
    logits = np.zeros((steps, actions, states, count + 1), type(step)).swapaxes(1, 2)  # as `laid`
    np.multiply(part, step, out=logits[..., 1:])
    exact = evaluate(mdp, normalised(mdp, logits + moves.log_policy), objective)
    policy, slopes = exact.chain.policy, exact.actions
    gradients = moves.along(change(policy * slopes))
    first = np.einsum("sakb,sakb->sb", exact.chain.flow[0], exact.outcomes[0])
    outcomes, unlike = np.zeros((*mdp.successors.shape, count)), np.zeros(part.shape[1:])
    if odds:
        outcomes = change(np.einsum("tsab,tsakb->sakb", policy, exact.outcomes))
        unlike = change((policy * (slopes - slopes.mean(2, keepdims=True))).sum(0))
    return Curvature(gradients, change(first), outcomes, unlike)


def _entropic(
    chain: Chain, rewards: np.ndarray, rate: float, moves: Moves, odds: bool
) -> Curvature:
    """In closed form, since this measure needs its curvature anew at every aversion.

    With paths tilted by exp(rate G), and U a path's total score, rate times the Hessian is
    Cov U + E[the Hessian of the path's log-probability].
    """
    tilted, scores = _Tilted(chain, rewards, rate), moves.scores.swapaxes(1, 2)
    steps, states = len(tilted.slopes), chain.mdp.states
    later = np.zeros((steps + 1, states + 1, moves.count))  # the mean score from a state onwards
    pulls = np.zeros(scores.shape)  # their products with the scores make E U U' + E[Hessian]
    excess = tilted.taken - tilted.policy * tilted.visits[:, None]
    for t in range(steps - 1, -1, -1):
        own, onward = scores[t % len(scores)], tilted.onward(t, later[t + 1])
        now, ahead = np.einsum("as,asd->sd", tilted.taken[t, ..., 0], own), onward.sum(0)
        np.multiply(now + ahead, tilted.per_visit[t], out=later[t, :-1])
        onward *= 2
        onward += excess[t] * own
        onward -= tilted.policy[t] * (now + 2 * ahead)  # so that shifts may stand for scores
        pulls[t % len(scores)] += onward
    products, mean = moves.along(pulls.swapaxes(1, 2)), tilted.visits[0, :, 0] @ later[0, :-1]
    hessian = (products + products.T) / 2 - np.outer(mean, mean)
    starts = tilted.visits[0] * (later[0, :-1] - mean)
    changes = _of_odds(tilted, scores, later[: 1 + steps * odds], mean, chain.mdp.allowed)
    return Curvature(*(each / rate for each in (hessian, starts, *changes)))


def _of_odds(
    tilted: "_Tilted", scores: np.ndarray, later: np.ndarray, mean: np.ndarray, allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`outcomes` and `unlike`, times the rate.

    A move's log-slope changes by the mean score of the other steps on paths through it, less
    the `mean` of all paths.
    """
    outcomes = np.zeros((*tilted.successors.shape, len(mean)))
    unlike, before = np.zeros(scores.shape[1:]), np.tile(-mean, (len(allowed), 1))
    for t, after in enumerate(later[1:]):
        own, policy, ahead = scores[t % len(scores)], tilted.policy[t], after[tilted.successors]
        outcomes += (policy * tilted.slopes[t])[..., None] * ((before + own)[:, :, None] + ahead)
        worths = tilted.weights[t].sum(-1, keepdims=True)
        moved = worths * before + (tilted.weights[t, :, :, None] @ ahead)[:, :, 0]
        moved = allowed.T[..., None] * (moved - (policy * (worths * own + moved)).sum(0))
        worths = allowed.T[..., None] * (worths - tilted.visits[t])
        unlike += policy * (own * (worths - worths.mean(0)) + moved - moved.mean(0))
        before = tilted.arriving(t, before + own) * tilted.per_visit[(t + 1) % len(tilted.slopes)]
    return outcomes.swapaxes(0, 1), unlike.swapaxes(0, 1)


class _Tilted:
    """The chances of a chain's moves, on paths that are weighted by exp(rate G).

    Arrays are [step, action, state, outcome or 1], less the axes summed over.
    """

    def __init__(self, chain: Chain, rewards: np.ndarray, rate: float) -> None:
        self.slopes = chain.tilted(rewards, rate)[1][..., 0].swapaxes(1, 2)
        self.policy, self.successors = (
            chain.policy.swapaxes(1, 2),
            chain.mdp.successors.swapaxes(0, 1),
        )
        self.weights = self.slopes * chain.chances[..., 0].swapaxes(0, 1)
        self._flow = np.multiply(self.policy, self.weights, order="C")
        self.taken = self._flow.sum(-1, keepdims=True)
        self.visits = self.taken.sum(1)
        self.per_visit = (self.visits > UNSEEN) / np.maximum(self.visits, UNSEEN)
        # [action and state, successor], and its transpose. Each step puts its own chances in them.
        rows = np.arange(0, self.successors.size + 1, self.successors.shape[2])
        entries = self._flow[0].ravel(), self.successors.ravel(), rows
        self._moves = sparse.csr_array(entries, (len(rows) - 1, chain.mdp.states + 1))
        self._arrivals = self._moves.T

    def onward(self, step: int, values: np.ndarray) -> np.ndarray:
        """[action, state, column]: values [successor, column], each times its move's chance."""
        self._moves.data = self._flow[step].ravel()
        return (self._moves @ values).reshape(*self.successors.shape[:2], values.shape[-1])

    def arriving(self, step: int, values: np.ndarray) -> np.ndarray:
        """[successor, column]: values [action, state, column], likewise."""
        self._arrivals.data = self._flow[step].ravel()
        return (self._arrivals @ values.reshape(self._moves.shape[0], values.shape[-1]))[:-1]
