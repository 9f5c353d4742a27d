"""Numbers a log's actions as its estimators need them, and refuses what cannot be fitted."""

from dataclasses import replace

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError, Uninformative
from ragirl_ray.inference.evidence import Evidence, Sample
from ragirl_ray.inference.evidence.cloning.simulation import Simulation
from ragirl_ray.inference.evidence.odds.supplied import Finite, numbered_actions
from ragirl_ray.inference.evidence.sources import Environment, Exogenous, Network, Outputs

MOST_ACTIONS = 100


def prepared(evidence: Evidence) -> Evidence:
    episodes, odds = evidence.episodes, evidence.odds
    match odds, evidence.policy:
        case (Exogenous(), _) | (_, Network()):
            return evidence
        case Finite() as finite, _:
            episodes = finite.adopt(episodes)
        case Environment(name), _:
            odds = Simulation(name, episodes)
            episodes = odds.log
        case _, Outputs(values) if episodes.discrete:
            episodes = numbered_actions(episodes, values.shape[-1], "The policy")
        case _:
            episodes = _own_actions(episodes)
            problem = replace(evidence.problem, labels=episodes.action_labels)
            evidence = replace(evidence, problem=problem)
    if not np.ptp(episodes.clusters) and not evidence.people:
        # One person's episodes are all that there is to be independent.
        episodes = replace(episodes, clusters=np.arange(len(episodes)) // episodes.siblings)
    return replace(evidence, sample=Sample.of(episodes), odds=odds)


def _own_actions(episodes: Episodes) -> Episodes:
    """Numbers only the actions that this group took."""
    made = episodes.actions[episodes.choices]
    if not len(made):
        raise Uninformative("The actions are always at a bound, which says little of the reward.")
    constant = np.atleast_1d(np.ptp(made, axis=0) == 0)
    if constant.all():
        raise Uninformative("The same action is always taken, which says nothing of the reward.")
    if constant.any():
        raise InputError(f"--action number {constant.argmax() + 1} never changes. Leave it out.")
    if not episodes.discrete:
        return episodes
    taken = np.flatnonzero(np.bincount(made))
    if len(taken) > MOST_ACTIONS:
        raise InputError(
            f"There are {len(taken)} distinct actions, and the limit is {MOST_ACTIONS}. "
            "If they are amounts, give --action-type continuous."
        )
    names = episodes.action_labels
    labels = tuple(names[action] if names else str(action) for action in taken)
    actions = np.searchsorted(taken, episodes.actions).clip(max=len(taken) - 1)
    return replace(episodes, actions=actions, action_labels=labels)
