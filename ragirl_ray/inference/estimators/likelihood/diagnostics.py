"""Tests of a fit by likelihood. Each `fitted` is its held-out log-likelihood [cluster]."""

import numpy as np

from ragirl_ray.estimates import Finding
from ragirl_ray.inference.estimators.likelihood.flexible import Yardstick
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.model import Agent
from ragirl_ray.reasons import Reason, note
from ragirl_ray.stats.comparison import clearly
from ragirl_ray.stats.levels import LEAST_GAIN
from ragirl_ray.stats.profile import LEVEL, Profile

MOST_UNEXPLAINED = 0.25  # of the predictable

SEPARATED = Reason.BOUNDS.found(
    "A rule with no noise fits every choice, so the data give bounds and no best value. Add "
    "choices near the point of indifference."
)


def unexplained(fitted: np.ndarray, against: Yardstick) -> float:
    """The share of a flexible policy's lead over chance that the fit lacks."""
    lead = (against.flexible - against.chance).sum()
    return float(np.clip((against.flexible - fitted).sum() / lead, 0, 1)) if lead > 0 else 0.0


def misfit(fitted: np.ndarray, against: Yardstick, stated: bool) -> Finding | None:
    """Real people reject every model, so in a stated task a misfit must leave much unexplained.

    Otherwise any clear shortfall counts, since the task itself may be another.
    """
    lack = against.flexible - fitted
    much = clearly(lack - MOST_UNEXPLAINED * (against.flexible - against.chance))
    if not much and (stated or not clearly(lack - LEAST_GAIN * against.choices)):
        return None
    share = unexplained(fitted, against)
    return Reason.UNEXPLAINED.found(
        f"The model misses {share:.0%} of what a flexible policy predicts of held-out choices. A "
        "feature may be missing, or the preference may be another."
        + " Check --gamma too; for real people, state the task with --task."
        * (not stated),
        share,
    )


def untested(study: Study, unknowns: int) -> Finding | None:
    shares = int(study.task.allowed[study.choices.states].sum()) - len(study.choices.states)
    sentence = (
        f"The choices show only {shares} distinct shares, and the model has {unknowns} free "
        "parameters, so it cannot be tested: any such model would fit them."
    )
    return note("untested", sentence) if shares <= unknowns else None


def separation(profile: Profile) -> Finding | None:
    names = profile.peak.space.names
    cold = "temperature" in names and profile.ran_off("temperature") == [True, False]
    return SEPARATED if names and (cold or profile.peak.height > -LEVEL) else None


def stationary(agent: Agent) -> Finding | None:
    sentence = "The choices are those of someone who cannot see the step."
    return note("blind", sentence) if agent.stationary else None
