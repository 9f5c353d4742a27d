"""Checks of the evidence and of finished fits. They steer no estimator, and edit nothing."""

from collections.abc import Iterator, Sequence

from ragirl_ray.estimates import Finding, Fit
from ragirl_ray.inference.checks import log, odds, policy
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.evidence.cloning.simulation import Simulation
from ragirl_ray.inference.evidence.sources import Exogenous, Outputs, Played


def obstacle(evidence: Evidence) -> Finding | None:
    """What makes any fit pointless."""
    if not (evidence.is_log and evidence.drawn):
        return None
    episodes = evidence.episodes
    found = log.constant_scale(episodes, evidence.problem) or _greedy(evidence)
    return found or (None if isinstance(evidence.policy, Played) else log.padding(episodes))


def _greedy(evidence: Evidence) -> Finding | None:
    given = evidence.policy
    return policy.greedy(given, evidence.episodes) if isinstance(given, Outputs) else None


def against(evidence: Evidence, fits: list[Fit]) -> Iterator[Sequence[Finding | None]]:
    """All that the evidence has against each fit."""
    if isinstance(evidence.odds, Exogenous):  # Euler equations need neither a policy nor odds
        yield from (evidence.findings for _ in fits)
        return
    shared, problem = [*evidence.findings, *_of_log(evidence)], evidence.problem
    of_policy = _of_policy(evidence) if any(fit.method == "gmm" for fit in fits) else []
    luck = log.luck(evidence.episodes) if evidence.is_log and evidence.drawn else 1.0
    for fit in fits:
        found = [*shared, *of_policy * (fit.method == "gmm"), log.no_risk(luck, problem, fit)]
        if evidence.states and fit.gradients == "counted":
            found.append(odds.not_markov(evidence.states))
        yield [*found, odds.upside_down(problem, fit) if evidence.stated else None]


def _of_log(evidence: Evidence) -> list[Finding | None]:
    episodes, states, found = evidence.episodes, evidence.states, []
    if evidence.stated or not evidence.is_log or isinstance(evidence.policy, Played):
        return []
    if evidence.drawn:
        found.append(log.late_reward(episodes))
    elif states:
        found += [odds.impossible(episodes, states), odds.unlike_task(episodes, states)]
    if not evidence.people and (clone := evidence.clone):  # among people, the past always predicts
        found.append(policy.hidden_state(clone.policy, evidence.seen))
    return found


def _of_policy(evidence: Evidence) -> list[Finding | None]:
    seen = evidence.observed.policy, evidence.seen
    found = [policy.aimless(*seen)]
    if isinstance(evidence.policy, Played):
        return found
    if isinstance(evidence.policy, Outputs):
        found.append(None if evidence.drawn else _greedy(evidence))
        found.append(policy.miscalibrated(*seen))
    if evidence.is_log:
        found.append(policy.not_gaussian(*seen))
    if evidence.clone:
        choice = evidence.cloning.choice
        greedy = policy.decisive if evidence.clone.design.states is None else policy.errs_evenly
        found.append(policy.explores(*seen) or greedy(*seen))
        found += [policy.overfitted(choice), policy.outpredicted(choice)]
        if isinstance(evidence.odds, Simulation):
            found.append(odds.unlike_environment(evidence.episodes, evidence.simulated[1]))
    return found
