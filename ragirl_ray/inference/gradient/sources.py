"""Takes each measure's gradient in the best way that the evidence allows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Finding
from ragirl_ray.inference.checks import odds
from ragirl_ray.inference.cloning import Clone
from ragirl_ray.inference.cloning.known import Given
from ragirl_ray.inference.cloning.simulation import Simulation
from ragirl_ray.inference.evidence import Evidence, Sample
from ragirl_ray.inference.gradient.counted import Counted
from ragirl_ray.inference.gradient.moments import Moments
from ragirl_ray.inference.gradient.passes import sampled, simulated
from ragirl_ray.inference.gradient.sums import FEWEST_BLOCKS
from ragirl_ray.inference.observed import Observed
from ragirl_ray.inference.odds.states import States
from ragirl_ray.risk import Measure

MOST_SEARCH = 50_000  # steps times moves times unknowns squared: past it, exact gradients are slow
# How far a stranger's network misses its own parameters, beyond what its episodes show: the
# likeliest deviation over twenty of Stable-Baselines3's agents.
NETWORK_ERROR = 0.08
NO_EXACT = "It has no exact gradient to take on --dynamics."
CUT_OFF = (
    "Episodes were cut off, and treating them as finished would bias the answer. Their "
    "continuation needs few states, discrete actions and a measure with exact gradients, or "
    "--dynamics. Otherwise lower --gamma until the part after the cut is negligible."
)


@dataclass
class Taken:
    moments: list[Moments] = field(default_factory=list)
    findings: list[Finding | None] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # each measure's label, and why


def take(
    evidence: Evidence, states: States | None, observed: Observed, measures: Sequence[Measure]
) -> Taken:
    """Exact gradients where states are few, and sampled ones otherwise."""
    sample, nesting, gamma, taken = evidence.sample, None, evidence.problem.gamma, Taken()
    if evidence.policy is None:
        episodes, nesting = _blocked(evidence.episodes)
        sample = Sample.of(episodes)
    found: dict[Measure, Moments] = {}
    exact = [measure for measure in measures if measure.has_exact]
    if states and exact and _countable(evidence, states, observed):
        states = states if nesting is None else replace(states, sample=sample)
        counted = [Counted(states, observed, m, _discount(states, gamma)) for m in exact]
        found |= zip(exact, counted, strict=True)
        taken.findings.append(odds.untried(states, counted[0].expected))
    rest = [measure for measure in measures if measure not in found]
    if rest and isinstance(evidence.dynamics, Simulation) and isinstance(observed, Clone):
        fresh, first = evidence.dynamics.run(observed.design, observed.policy)
        taken.findings.append(odds.unlike_environment(evidence.episodes, first))
        found |= zip(rest, simulated(fresh, observed, sample, rest, gamma), strict=True)
    elif evidence.dynamics or cut_short(evidence):
        taken.skipped = {m.label: NO_EXACT if evidence.dynamics else CUT_OFF for m in rest}
    elif rest:
        found |= zip(rest, sampled(observed, sample, rest, gamma), strict=True)
    # The unit of a continuous action pays for staying alive, which matters if lengths differ.
    has_offset = observed.fitted and observed.policy.gaussian and np.ptp(episodes.lengths) > 0
    network = isinstance(observed, Given) or observed.name.startswith("mlp")
    for moments in found.values():
        moments.own_error = NETWORK_ERROR * network
        moments.nesting, moments.has_offset = nesting, bool(has_offset)
    taken.moments = [found[measure] for measure in measures if measure in found]
    return taken


def cut_short(evidence: Evidence) -> bool:
    """Whether a log lacks so much of its episodes that only counted odds can supply the rest."""
    return not (evidence.policy or evidence.dynamics or evidence.finished)


def _countable(evidence: Evidence, states: States, observed: Observed) -> bool:
    if isinstance(observed, Given) or (isinstance(observed, Clone) and observed.reads_gains):
        return False
    if evidence.policy or evidence.dynamics or not evidence.finished:
        return True
    # Each unknown's interval needs the slopes of the noise in all of the others.
    mdp, unknowns = states.model.mdp, len(evidence.problem.weights) + 1
    return states.markov and (mdp.horizon or 1) * mdp.successors.size * unknowns**2 <= MOST_SEARCH


def _discount(states: States, gamma: float) -> float:
    mdp = states.model.mdp
    if mdp.horizon or gamma < 1:
        return gamma
    if (mdp.successors[mdp.probabilities > 0] < mdp.states).all():
        raise InputError("No episode ever finishes, so returns need a --gamma below 1.")
    return 1 - 1e-7  # a state that was never seen to be left must not be worth infinity


def _blocked(episodes: Episodes) -> tuple[Episodes, np.ndarray | None]:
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
