"""How well a family of policies predicts decisions that it was not fitted to."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Prediction
from ragirl_ray.inference.evidence.cloning.design import Design
from ragirl_ray.inference.evidence.cloning.fitting import Decisions, fit_policy
from ragirl_ray.policies import Policy, log_softmax
from ragirl_ray.stats.comparison import calibration

FOLDS = 3
QUANTILES = np.arange(0.05, 1, 0.1)


@dataclass(frozen=True, eq=False)
class Candidate:
    design: Design
    scores: np.ndarray  # [cluster]: held-out log-likelihoods; NaN where it was never held out
    prediction: Prediction
    start: Policy  # one fold's fit

    def lead(self, other: "Candidate") -> float:
        """How much better it predicts, in standard errors."""
        gains = (self.scores - other.scores)[~np.isnan(self.scores + other.scores)]
        return float(gains.sum() / (gains.std() * np.sqrt(len(gains)) + 1e-3))


def held_out(design: Design, episodes: Episodes, choices: int) -> Candidate:
    """Cross-validates by cluster, so that no one's own decisions help to predict them."""
    decisions, places = Decisions.of(design, episodes, choices)
    clusters = np.repeat(np.unique(episodes.clusters, return_inverse=True)[1], episodes.lengths)
    clusters, actions = clusters[episodes.choices], episodes.actions[episodes.choices]
    width = choices - 1 if choices else 2 * episodes.actions.shape[1]
    predicted, policy = np.empty((width, len(places))), None
    folds = 1 if design.family == "mlp" else FOLDS  # a network is dear, and has rows to spare
    for fold in range(folds):
        held = clusters % FOLDS == fold
        counts = np.bincount(places[~held], minlength=len(decisions.counts))
        policy = fit_policy(_counted(decisions, counts), policy)
        outputs = np.hstack([policy.outputs(inputs) for inputs, _, _ in decisions.batches()])
        predicted[:, held] = outputs[:, places[held]]
    assert policy is not None
    scored = clusters % FOLDS < folds
    predicted, actions = predicted[:, scored], actions[scored]
    log_probs = policy.score(predicted, actions)[0]
    scores = np.bincount(clusters[scored], log_probs, clusters.max() + 1)
    scores[np.arange(len(scores)) % FOLDS >= folds] = np.nan
    described = (_calibration if choices else _quantiles)(predicted, actions)
    prediction = Prediction(family=design.name, log_likelihood=log_probs.mean(), **described)
    return Candidate(design, scores, prediction, policy)


def _counted(decisions: Decisions, counts: np.ndarray) -> Decisions:
    kept = counts > 0
    rows, actions = decisions.rows[kept], decisions.actions[kept]
    return replace(decisions, rows=rows, actions=actions, counts=counts[kept])


def _calibration(outputs: np.ndarray, actions: np.ndarray) -> dict:
    """The accuracy; and in ten bins of predicted chance, how often the action was then taken."""
    chances = np.exp(log_softmax(outputs)).T
    taken = actions[:, None] == np.arange(chances.shape[1])
    accuracy = (chances.argmax(1) == actions).mean()
    return {"accuracy": accuracy, "calibration": calibration(chances, taken)}


def _quantiles(outputs: np.ndarray, actions: np.ndarray) -> dict:
    """How often a continuous action fell below each of its predicted quantiles."""
    mean, log_deviation = np.split(outputs, 2)
    ranks = ndtr((actions.T - mean) / np.exp(log_deviation))
    return {"calibration": [(q, (ranks < q).mean(), ranks.size // 10) for q in QUANTILES]}
