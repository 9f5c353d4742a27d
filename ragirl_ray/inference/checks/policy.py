"""Checks of a policy against the decisions that it stands for. `seen` holds its own inputs."""

import numpy as np
from scipy import stats
from scipy.special import entr

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Finding
from ragirl_ray.inference.evidence.cloning.choice import Choice
from ragirl_ray.policies import Policy
from ragirl_ray.reasons import Reason
from ragirl_ray.stats.levels import FEW, LEAST_GAIN, REJECTED

MOST_CORRELATION, MOST_SKEW, MOST_KURTOSIS = 0.3, 0.5, 1.5  # of residuals, beyond noise


def aimless(policy: Policy, seen: Episodes) -> Finding | None:
    """A cost per step that cancels the entropy explains random actions, and means nothing."""
    if policy.gaussian:
        return None
    chances = policy.probabilities(seen.observations)
    gain = float(np.log(chances.shape[1]) - entr(chances).sum(1).mean())
    if gain >= LEAST_GAIN:
        return None
    return Reason.FEW_DATA.found("The actions are all but random.", gain)


def overfitted(choice: Choice) -> Finding | None:
    sentence = "There are too few rows for so large a policy. Give --observe less, or log more."
    return None if choice.learnable else Reason.FEW_DATA.found(sentence)


def outpredicted(choice: Choice) -> Finding | None:
    if not choice.barred:
        return None
    better = choice.barred[0].design
    advice = "Leave out --policy."
    if better.memory:
        advice = "What is observed is not the whole state, and here the policy cannot include more."
    sentence = f"The policy '{better.name}' predicts the actions clearly better. {advice}"
    return Reason.POLICY.found(sentence, choice.barred[0].lead(choice.chosen))


def not_gaussian(policy: Policy, seen: Episodes) -> Finding | None:
    """A Gaussian policy's scores are wrong for actions that are not Gaussian."""
    if not policy.gaussian:
        return None
    mean, log_deviation = np.split(policy.outputs(seen.observations[seen.choices]), 2)
    actions = seen.actions[seen.choices].T
    residuals = (actions - mean) / np.exp(log_deviation)
    noise = 3 / np.sqrt(residuals.shape[1])
    skew, kurtosis = np.abs(stats.skew(residuals, 1)), np.abs(stats.kurtosis(residuals, 1))
    if (np.exp(log_deviation.min(1)) < FEW * actions.std(1)).any():
        sentence = "In some states the action hardly varies. For such a rule, see --exogenous."
    elif np.abs(np.triu(np.atleast_2d(np.corrcoef(residuals)), 1)).max() > MOST_CORRELATION + noise:
        sentence = "The actions move together. Give independent ones, or see --exogenous."
    elif skew.max() > MOST_SKEW + 2.5 * noise or kurtosis.max() > MOST_KURTOSIS + 5 * noise:
        sentence = "The actions are far from Gaussian. Transform them, as with a logarithm."
    else:
        return None
    return Reason.POLICY.found(sentence)


def miscalibrated(policy: Policy, seen: Episodes) -> Finding | None:
    """Whether the logged actions were drawn from the policy that was given."""
    if not (gain := _gain(policy, seen, np.empty((len(seen.actions), 0)))):
        return None
    return Reason.POLICY.found(
        "The logged actions do not follow the given policy. Check the order of the "
        "actions, and that they were sampled from it, not taken greedily.",
        gain,
    )


def hidden_state(policy: Policy, seen: Episodes) -> Finding | None:
    """Given all that was observed, the step before may say nothing more of the action."""
    slopes = policy.score(policy.outputs(seen.observations), seen.actions)[1].T
    before = np.roll(np.hstack([slopes, seen.features]), 1, 0)
    follows = seen.steps > 0
    if seen.decided is not None:
        follows &= np.roll(seen.decided, 1)
    if not follows.any():
        return None
    if not (gain := _gain(policy, seen, (before - before[follows].mean(0)) * follows[:, None])):
        return None
    return Reason.HIDDEN_STATE.found(
        "The step before predicts the action, beyond what is observed: something "
        "unobserved drives the choices. Add it with --observe, or tell people apart with --person.",
        gain,
    )


def _gain(policy: Policy, seen: Episodes, extra: np.ndarray) -> float | None:
    """The score test for adding [row, column] and a recalibration to the policy's outputs.

    Gives the nats per decision that they would gain, if that is both real and large.
    """
    made = seen.choices
    outputs = policy.outputs(seen.observations[made])
    extra = extra[made] / np.where(extra.any(0), extra.std(0), 1)
    wider = Policy((), np.eye(len(outputs), len(outputs) + extra.shape[1] + 1), policy.gaussian)
    basis = wider.basis(np.hstack([outputs.T, extra]))
    # Each output is tested apart, which keeps the work in step with the number of actions.
    slopes, (a, b) = policy.score(outputs, seen.actions[made])[1], policy.curvature(outputs)
    count = len(outputs) // 2 if policy.gaussian else len(outputs)  # deviations are left out
    statistic, freedom = 0.0, 0
    for output in range(count):
        used = basis[np.r_[output, len(outputs) : len(basis)]]
        score, information = used @ slopes[output], (used * a[output] * (1 - b[output])) @ used.T
        step, _, rank, _ = np.linalg.lstsq(information, score)
        statistic, freedom = statistic + step @ score, freedom + rank
    gain = (statistic - freedom) / (2 * basis.shape[1])
    return gain if gain > LEAST_GAIN and stats.chi2.sf(statistic, freedom) < REJECTED else None
