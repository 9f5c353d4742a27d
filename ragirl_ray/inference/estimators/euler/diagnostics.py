"""Checks of a trading book's Euler equations. A score is a moment over its standard error."""

from collections.abc import Sequence

import numpy as np
import scipy

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Finding
from ragirl_ray.inference.estimators.gmm.moments import BLOCKS_PER_DIRECTION
from ragirl_ray.model.problem import Problem
from ragirl_ray.reasons import Reason, note
from ragirl_ray.risk import Measure
from ragirl_ray.stats.levels import FEW, REJECTED

MOST_CUT_OFF = 0.1  # the share of episodes that can be left out

TROUGH = Reason.UNEXPLAINED.found(
    "The book is at this objective's worst, not its best: a larger or a smaller one would both do "
    "better. Check the signs of the features and the actions."
)


def unused(scores: Sequence[tuple[str, float]], blocks: int) -> Finding | None:
    """An optimal rule leaves no profit in what it knew. Names the first signal that has some."""
    limit = scipy.stats.t.isf(REJECTED / 2 / max(len(scores), 1), blocks - 1)
    for signal, score in scores:
        if abs(score) > limit:
            return Reason.UNEXPLAINED.found(
                f"Trading on {signal} would have beaten this book. If an observed column "
                "was not known before the action, observe its prev(). Otherwise a fee or a limit "
                "may be missing.",
                score,
            )
    return None


def moved(own: float, earned: float, blocks: int) -> Finding | None:
    """What nothing known foretold of an action is a private signal, or noise, or some of each.

    A signal earns what its risk costs, so that its moment `own` is 0. Noise earns nothing from
    the outcomes: `earned` is 0, and `own` is negative. Nothing does better, or worse than both.
    """
    limit = scipy.stats.t.isf(REJECTED, blocks - 1)
    if -limit <= max(own, earned) and own <= limit:
        return None
    return Reason.NOT_EXOGENOUS.found(
        "The outcomes go with the action more than its size can account for. The action "
        "may move them, or have been taken after them: a row holds the outcome that follows it."
        if own > 0
        else "The outcomes go against the action, as if it moved them. Name the undisturbed "
        "outcome with --exogenous, and write the action's impact as a --feature.",
        own if own > 0 else earned,
    )


def cut_off(episodes: Episodes, measure: Measure) -> Finding | None:
    if measure.per_step or (share := episodes.cut_off.mean()) <= MOST_CUT_OFF:
        return None
    return Reason.CUT_OFF.found(
        f"{share:.0%} of the episodes were cut off, so their returns are not known.", share
    )


def few_blocks(blocks: int, directions: int, episodes: int, measure: Measure) -> Finding | None:
    if blocks >= BLOCKS_PER_DIRECTION * directions:
        return None
    shorter = "" if measure.per_step else " Cut long episodes with --episode-length."
    return Reason.FEW_DATA.found(
        f"The log has {blocks} independent stretches, too few to measure its noise by."
        + shorter * (blocks == episodes or blocks == 1),
        blocks,
    )


def constrained(limited: float, held: float, budgeted: float) -> Finding | None:
    shares = {
        "of the actions are at a bound": limited,
        "follow the row before, or sit on a kink": held,
        "of the rows meet a budget": budgeted,
    }
    found = "; ".join(f"{share:.0%} {what}" for what, share in shares.items() if share > FEW)
    sentence = f"Only changes that the book could have made are used: {found}."
    return note("constrained", sentence) if found else None


def blurred_kink(problem: Problem, resting: np.ndarray) -> Finding | None:
    """A best rule rests on a cost's kink. Noise that shakes it off flattens the cost's slope."""
    shares = zip(problem.weights, resting, strict=False)
    names = [name for name, share in shares if 0 < share < FEW and name not in problem.fixed]
    if not names or problem.fixed.get("temperature") == 0:
        return None
    return Reason.CONFOUNDED.found(
        f"The feature of {names[0]} has a kink on which hardly any action rests, as if "
        "noise had been added. That overstates its weight. Log the intended actions, or --fix it.",
        of=names,
    )


def noise_allowed(problem: Problem, own: bool) -> Finding | None:
    if not own or "temperature" in problem.fixed:
        return None
    return note(
        "noise",
        "The actions may hold noise, so only what foretells them counts in full. For "
        "less doubt, --observe the rule's signals; if it is exact, --fix temperature=0.",
    )


def mending(names: list[str]) -> Finding | None:
    cures = " or ".join(f"--free {name}" for name in names)
    sentence = f"The fit improves clearly with {cures}. Give the one that you know to be real."
    return note("mending", sentence) if names else None


def rescaled(usual: str, setter: str) -> Finding | None:
    sentence = f"{setter} sets the reward's scale: its feature is the first that takes a risk."
    return None if setter == usual else note("scale", sentence)
