"""Takes each measure's gradient in the best way that the evidence allows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.inference.estimators.gmm.counted import Counted
from ragirl_ray.inference.estimators.gmm.moments import Moments, Setting
from ragirl_ray.inference.estimators.gmm.passes import sampled, simulated
from ragirl_ray.inference.estimators.gmm.sums import FEWEST_BLOCKS
from ragirl_ray.inference.estimators.gmm.traces import trusted
from ragirl_ray.inference.evidence import Evidence, Sample
from ragirl_ray.inference.evidence.cloning.simulation import Simulation
from ragirl_ray.inference.evidence.odds.states import States
from ragirl_ray.inference.evidence.sources import Played
from ragirl_ray.risk import Measure
from ragirl_ray.risk.base import Quadratic

MOST_SEARCH = 50_000  # steps times moves times unknowns squared: past it, exact gradients are slow
# How far a stranger's network misses its own parameters, beyond what its episodes show: the
# likeliest deviation over twenty of Stable-Baselines3's agents.
NETWORK_ERROR = 0.08
NO_EXACT = "It has no exact gradient to take on --dynamics."
# A critic gives only the mean and the variance of what follows a cut. For any other measure, that
# may be at most this share of the return's variance.
MOST_UNTOLD = 0.2
ENDLESS = "No episode ever finishes, so returns need a --gamma below 1."
NO_TAIL = (
    "Episodes were cut off, and it depends on more than the mean and variance of what followed. "
    "Log longer episodes, or give --dynamics."
)
NO_CONTINUATION = (
    "Episodes were cut off, and what is observed does not foretell what follows. Add to "
    "--observe, log longer episodes, or give --dynamics."
)


def take(evidence: Evidence, measures: Sequence[Measure]) -> tuple[list[Moments], dict[str, str]]:
    """Exact gradients where states are few, and sampled ones otherwise.

    Also says why each measure that has neither was left out, by its label.
    """
    if _tail(evidence, 1) and evidence.problem.gamma == 1 and evidence.episodes.cut_off.all():
        raise InputError(ENDLESS)  # now, rather than after a policy has been cloned
    states, observed, gamma = evidence.states, evidence.observed, evidence.problem.gamma
    sample, setting = _blocked(evidence) if evidence.is_log else (evidence.sample, Setting())
    found: dict[Measure, Moments | str] = {}
    if states and _countable(evidence, states):
        states = states if setting.nesting is None else replace(states, sample=sample)
        exact = (measure for measure in measures if measure.has_exact)
        found = {m: Counted(states, observed, m, _discount(states, gamma), setting) for m in exact}
    rest = [measure for measure in measures if measure not in found]
    if rest and isinstance(evidence.odds, Simulation) and evidence.clone:
        moments = simulated(evidence.simulated[0], observed, sample, rest, gamma, setting)
        found |= zip(rest, moments, strict=True)
    elif evidence.drawn:
        found |= _sampled(evidence, sample, rest, setting)
    results = {measure.label: found.get(measure, NO_EXACT) for measure in measures}
    skipped = {label: why for label, why in results.items() if isinstance(why, str)}
    return [each for each in results.values() if isinstance(each, Moments)], skipped


def _sampled(
    evidence: Evidence, sample: Sample, measures: Sequence[Measure], setting: Setting
) -> dict[Measure, Moments | str]:
    """Each measure's moments, or why it has none."""
    found: dict[Measure, Moments | str] = dict.fromkeys(measures, NO_TAIL)
    problem, tail = evidence.problem, _tail(evidence, 1)
    if _tail(evidence, 2) > MOST_UNTOLD:
        measures = [measure for measure in measures if isinstance(measure, Quadratic)]
    if measures:
        ladders = sampled(evidence.observed, sample, measures, problem, setting, bool(tail))
        for measure, ladder in zip(measures, ladders, strict=True):
            found[measure] = trusted(ladder, problem, tail) or NO_CONTINUATION
    return found


def _tail(evidence: Evidence, power: int) -> float:
    """Roughly the share of the return that was cut off; at a `power` of 2, of its variance."""
    if not evidence.drawn or evidence.finished:
        return 0.0
    episodes = evidence.episodes
    return float(np.mean(evidence.problem.gamma ** (power * episodes.lengths) * episodes.cut_off))


def _countable(evidence: Evidence, states: States) -> bool:
    if not evidence.is_log or (isinstance(evidence.policy, Played) and not evidence.drawn):
        return True
    if not evidence.clone or evidence.clone.reads_gains:
        return False
    if not (evidence.drawn and evidence.finished):
        return True
    # Each unknown's interval needs the slopes of the noise in all of the others.
    mdp, unknowns = states.model.mdp, len(evidence.problem.weights) + 1
    return states.markov and (mdp.horizon or 1) * mdp.successors.size * unknowns**2 <= MOST_SEARCH


def _discount(states: States, gamma: float) -> float:
    mdp = states.model.mdp
    if mdp.horizon or gamma < 1:
        return gamma
    if (mdp.successors[mdp.probabilities > 0] < mdp.states).all():
        raise InputError(ENDLESS)
    return 1 - 1e-7  # a state that was never seen to be left must not be worth infinity


def _blocked(evidence: Evidence) -> tuple[Sample, Setting]:
    episodes, nesting = _split(evidence.episodes)
    observed = evidence.observed
    # The unit of a continuous action pays for staying alive, which matters if lengths differ.
    early = episodes.lengths[~episodes.cut_off] < episodes.lengths.max()
    has_offset = observed.fitted and observed.policy.gaussian and early.any()
    own_error = NETWORK_ERROR * observed.is_network
    return Sample.of(episodes), Setting(bool(has_offset), own_error, nesting)


def _split(episodes: Episodes) -> tuple[Episodes, np.ndarray | None]:
    """Splits clusters that are too few to weigh many moments by. Gives each block's cluster."""
    clusters = np.unique(episodes.clusters[:: episodes.siblings], return_inverse=True)[1]
    sizes, order = np.bincount(clusters), np.argsort(clusters, kind="stable")
    pieces, ranks = FEWEST_BLOCKS // len(sizes), np.empty_like(clusters)
    if min(pieces, sizes.max()) < 2:
        return episodes, None
    ranks[order] = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    keys, blocks = np.unique(
        clusters * pieces + ranks * pieces // sizes[clusters], return_inverse=True
    )
    return replace(episodes, clusters=blocks.repeat(episodes.siblings)), keys // pieces
