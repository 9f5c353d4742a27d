"""Checks of a policy against the decisions that it stands for. `seen` holds its own inputs."""

import numpy as np
import scipy
from scipy.special import entr, expit, softmax

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Finding
from ragirl_ray.inference.evidence.agent.answers import are_chances
from ragirl_ray.inference.evidence.agent.exploration import (
    exploration_rate,
    is_certain,
    own_chances,
)
from ragirl_ray.inference.evidence.cloning.choice import Choice
from ragirl_ray.inference.evidence.odds.counts import distinct
from ragirl_ray.inference.evidence.sources import Outputs, Played
from ragirl_ray.policies import Policy, continuous, log_softmax
from ragirl_ray.reasons import Reason
from ragirl_ray.stats.levels import FEW, LEAST_GAIN, REJECTED

MOST_CORRELATION, MOST_SKEW, MOST_KURTOSIS = 0.3, 0.5, 1.5  # of residuals, beyond noise
ROWS = 20_000  # are enough to show the shape of a policy's chances
MOST_BLUR = 1.5  # the factor by which random actions may have flattened a clone's logits
LEAST_HESITATION = 0.02  # the mean chance of any action but the likeliest
NEIGHBOURS = 1_000  # rows, of those that a clone is least sure of
LEAST_VISITS, FEWEST_CELLS, MOST_SLIPS = 20, 4, 0.25  # of a state; to compare; of the decisions
RUN_IT = (
    "A log of such an agent does not show what its other actions were worth to it. Give --env and "
    "--agent in place of the log, to have it run."
)
FEW_STATES = (
    "None of its switches lies along a continuous observation, so a range of parameters gives the "
    "same choices. A log of it, with its odds as --dynamics, bounds them."
)


def aimless(policy: Policy, seen: Episodes) -> Finding | None:
    """A cost per step that cancels the entropy explains random actions, and means nothing."""
    if policy.gaussian:
        return None
    chances = policy.probabilities(seen.observations)
    gain = float(np.log(chances.shape[1]) - entr(chances).sum(1).mean())
    if gain >= LEAST_GAIN:
        return None
    return Reason.FEW_DATA.found("The actions are all but random.", gain)


def greedy(given: Outputs, episodes: Episodes) -> Finding | None:
    """The method reads how an agent hesitates. A greedy one never does, even if it explores."""
    values, played = given.values, isinstance(given, Played)
    if (isinstance(given, Played) and given.nudged) or values.ndim != 2:
        return None
    if not episodes.discrete:
        certain, rate = not values[:, values.shape[1] // 2 :].any(), 0.0
    else:
        values = values[:: len(values) // ROWS + 1]
        if not are_chances(values).all():  # they are refused later, by row
            return None
        rate = exploration_rate(values)
        certain = is_certain(own_chances(values, rate))
    if not (certain or (rate and not played)):
        return None
    said = "The policy is greedy" if certain else "The policy has a floor under its chances"
    said += f": {rate:.1%} of its actions are drawn at random" if rate else ""
    cure = FEW_STATES if played else RUN_IT
    return Reason.POLICY.found(f"{said}. {cure}", rate)


def explores(policy: Policy, seen: Episodes) -> Finding | None:
    """Whether a sharper clone, mixed with evenly random actions, predicts clearly better.

    A few such actions are let pass, since a network whose units saturate has a floor too.
    """
    if policy.gaussian:
        return None
    logits = log_softmax(policy.outputs(seen.observations[seen.choices]).astype(float))
    taken = seen.actions[seen.choices], np.arange(logits.shape[1])

    def loss(point: np.ndarray) -> float:
        chances, rate = softmax(np.exp(point[0]) * logits, 0)[taken], expit(point[1])
        return -np.log((1 - rate) * chances + rate / len(logits)).mean()

    best = scipy.optimize.minimize(
        loss, [0.5, -3], method="L-BFGS-B", bounds=[(-1, 5), (-15, 1)], tol=1e-6
    )
    gain, sharper, rate = -logits[taken].mean() - best.fun, np.exp(best.x[0]), expit(best.x[1])
    real = scipy.stats.chi2.sf(2 * gain * len(taken[1]), 2) < REJECTED and rate * len(taken[1]) > 1
    if not (real and ((gain > LEAST_GAIN and rate > FEW) or sharper > MOST_BLUR)):
        return None
    said = f"About {rate:.1%} of the actions look drawn at random, as an epsilon-greedy agent's are"
    return Reason.POLICY.found(f"{said}. {RUN_IT}", gain)


def errs_evenly(policy: Policy, seen: Episodes) -> Finding | None:
    """On few states: whether each action but the commonest is taken at one low rate in them all.

    The test is Zelterman's (1987), a form of Pearson's for cells with few counts.
    """
    if policy.gaussian:
        return None
    states, size = distinct(seen.observations[seen.choices])[0], len(policy.head) + 1
    cells = states * size + seen.actions[seen.choices]
    counts = np.bincount(cells, minlength=(states.max() + 1) * size).reshape(-1, size)
    counts = counts[counts.sum(1) >= LEAST_VISITS]
    others, visits = np.sort(counts, 1)[:, :-1], counts.sum(1, keepdims=True)
    if others.size < FEWEST_CELLS or not 0 < (share := others.sum() / visits.sum()) < MOST_SLIPS:
        return None
    expected = visits * share / (size - 1)
    excess = (((others - expected) ** 2 - others) / expected).sum() / np.sqrt(2 * others.size)
    if scipy.stats.norm.sf(excess) < REJECTED:
        return None
    said = "Actions other than each state's usual one look drawn at random, as an epsilon-greedy"
    return Reason.POLICY.found(f"{said} agent's are. {RUN_IT}", share)


def decisive(policy: Policy, seen: Episodes) -> Finding | None:
    """On many states, a clone blurs a greedy agent's switches, and the blur passes for hesitation.

    It shows as very little hesitation, or as errors that a row shares with its nearest neighbour.
    """
    if policy.gaussian:
        return None
    inputs, actions = seen.observations[seen.choices][:ROWS], seen.actions[seen.choices][:ROWS]
    chances = policy.probabilities(inputs)
    errors, doubts = np.eye(chances.shape[1])[actions] - chances, 1 - chances.max(1)
    if doubts.mean() > LEAST_HESITATION:
        rows = np.argsort(doubts)[-min(NEIGHBOURS, len(doubts) // 2) :]
        pairs = scipy.spatial.KDTree(inputs).query(inputs[rows], 2)[1]
        nearest = np.where(pairs[:, 0] == rows, pairs[:, 1], pairs[:, 0])
        shared = (errors[rows] * errors[nearest]).sum(1)
        noise = np.sqrt(2 * shared @ shared)  # a pair may be counted from both of its rows
        if shared.sum() <= max(
            np.sum(errors[rows] ** 2) / 2, scipy.stats.norm.isf(REJECTED) * noise
        ):
            return None
    said = "The actions follow from what is observed, as a greedy agent's do"
    return Reason.POLICY.found(f"{said}. {RUN_IT}", doubts.mean())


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
    actions = actions if policy.box is None else continuous.unsquashed(actions, policy.box)[0]
    residuals = (actions - mean) / np.exp(log_deviation)
    noise = 3 / np.sqrt(residuals.shape[1])
    skew, kurtosis = (
        np.abs(scipy.stats.skew(residuals, 1)),
        np.abs(scipy.stats.kurtosis(residuals, 1)),
    )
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
    return (
        gain if gain > LEAST_GAIN and scipy.stats.chi2.sf(statistic, freedom) < REJECTED else None
    )
