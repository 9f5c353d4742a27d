"""How a fit predicts choices that it has not seen."""

import numpy as np
from scipy.special import log_softmax

from ragirl_ray.inference.estimators.likelihood.prediction import Prediction
from ragirl_ray.inference.estimators.likelihood.surface import Surface
from ragirl_ray.stats.criterion import Peak, Slopes
from ragirl_ray.stats.levels import LEAST_LEAD
from ragirl_ray.stats.search import ascent


def unseen(surface: Surface, peak: Peak) -> Prediction:
    """For each fold, the prediction after a step of Fisher scoring that leaves that fold out.

    The step moves the logits along their slopes. Solving the task anew there would overshoot on a
    curved ridge, and not stepping would flatter just the fits that are least identified.
    """
    choices, scores = surface.study.choices, peak.details
    known, found, slopes = choices.totals - choices.folds, scores.found, scores.slopes
    at = Slopes.joined(scores.of(counts) for counts in known)
    steps = np.clip(at.points + ascent(surface.space, at)[0], *surface.space.bounds) - at.points
    if surface.study.counted:
        found = surface.predict(at.points, peak.at.solutions, known)[0]
    for _ in range(10):
        logs = log_softmax(found.logs + np.tensordot(steps, slopes.logs[0], 1), -1)
        if not (overshot := (known * (found.logs - logs)).sum((1, 2)) > LEAST_LEAD).any():
            break
        steps[overshot] /= 3
    return found._replace(logs=logs, offsets=found.offsets + steps @ slopes.offsets[0])
