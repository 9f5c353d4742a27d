"""What can be wrong with a population's fit, and what its reader must be told."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtr

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Finding, Fit
from ragirl_ray.inference.evidence.odds.counts import distinct
from ragirl_ray.reasons import Reason, note
from ragirl_ray.stats.levels import REJECTED

RESTLESS = 0.75  # standard errors, which is three times the chains' own noise
MOST_BLUR = 0.05  # which is about the share by which it inflates the temperature


def unsettled(drifts: Mapping[str, float]) -> Finding | None:
    """`drifts` are how far the last round moved each parameter, in standard errors."""
    if not (names := [name for name, drift in drifts.items() if drift > RESTLESS]):
        return None
    return Reason.OPTIMISER.found(
        f"The fit of {', '.join(names)} did not settle: each person's choices say too "
        "little. Hold a parameter with --fix, or fit fewer effects or types.",
        max(drifts.values()),
        of=names,
    )


def strayed(label: str) -> Finding:
    """The way back ends at the edge of that region, where choices seem to say far too much."""
    return Reason.OPTIMISER.found(
        f"The fit strayed to values at which {label} has no chooser in this task: each person's "
        "choices say too little. Hold a parameter with --fix."
    )


def shared_outcomes(episodes: Episodes, states: np.ndarray) -> Finding | None:
    """Whether those who act alike at the same place in their logs get like outcomes, as traders
    in one market do. The clusters are the people, and `states` [row] numbers the states.
    """
    order = np.argsort(episodes.clusters, kind="stable")
    turns = np.empty(len(episodes), int)
    people = episodes.clusters[order]
    turns[order] = np.arange(len(order)) - np.searchsorted(people, people)
    pairs = distinct(np.column_stack([states, episodes.actions]))[0]
    places = distinct(np.column_stack([turns.repeat(episodes.lengths), episodes.steps, pairs]))[0]
    strongest = 0.0
    for outcome in episodes.features.T:
        surprises = outcome - (np.bincount(pairs, outcome) / np.bincount(pairs))[pairs]
        if surprises.std() > 1e-6 * np.abs(outcome).max():
            agreement = np.bincount(places, surprises) ** 2 - np.bincount(places, surprises**2)
            strongest = max(strongest, agreement.sum() / (np.linalg.norm(agreement) + 1e-100))
    if len(episodes.feature_names) * ndtr(-strongest) > REJECTED:
        return None
    return note(
        "shared-outcomes",
        "People seem to have met the same outcomes, so the odds are taken to be known "
        "only as well as one person's log tells them.",
    )


def rough_odds(blur: float) -> Finding | None:
    """`blur` is the share of the logits' variance that is the counted odds' own noise."""
    if blur <= MOST_BLUR:
        return None
    return Reason.ROUGH_ODDS.found(
        "The counted odds are so rough that their noise would pass for people's own. "
        "State them with --task or --dynamics, or give more episodes.",
        blur,
    )


def noise_shape(parameter: str) -> Finding:
    sentence = f"With mixed gambles alone, {parameter} mostly fits the shape of the noise."
    return Reason.CONFOUNDED.found(sentence, of=[parameter])


def with_dependants(finding: Finding, fit: Fit) -> Finding:
    """What is found against a parameter holds of its spread, its effects and its types too."""
    names = [row.parameter for row in fit.estimates]
    rows = [name for name in names if any(f":{own}:" in f":{name}:" for own in finding.parameters)]
    return finding.model_copy(update={"parameters": rows})


def absent(labels: Sequence[str]) -> Finding | None:
    if not labels:
        return None
    sentence = f"Those who made no choice are left out: {len(labels):,}, such as {labels[0]}."
    return note("absent", sentence)


def effects_unfitted(parameters: Sequence[str]) -> Finding | None:
    sentence = f"No effect on {', '.join(parameters)} is fitted, since it is not estimated here."
    return note("effect", sentence) if parameters else None


def reference(origins: Mapping[str, str]) -> Finding | None:
    """`origins` gives the value of each column at which a parameter's own row stands."""
    if not origins:
        return None
    where = ", ".join(f"{name} is {value}" for name, value in origins.items())
    sentence = f"A parameter with effects is given for the median person where {where}."
    return note("reference", sentence)


def types_found(types: int) -> Finding:
    found = "one population" if types == 1 else f"{types} types of people"
    sentence = f"The choices show {found}: another type did not clearly predict people better."
    return note("types", sentence)
