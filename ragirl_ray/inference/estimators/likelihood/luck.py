"""Odds that a few lucky tries made too good, set right by how seldom the action was chosen.

An offset mends an action's own logit. But a chooser solved on such odds would take the action
often, which changes what every other action is worth. So the task is solved at the odds that the
offset implies, and the offset is still measured from the odds as counted.
"""

from dataclasses import replace

import numpy as np

from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.inference.estimators.likelihood.surface import Surface
from ragirl_ray.stats.criterion import Peak

LEAST_EXCESS = 0.005  # of all choices, that the solved chooser gives an action beyond its own


def mended(surface: Surface, peak: Peak) -> Study | None:
    """The study with those odds moved; None if the chooser takes no action far too often."""
    study, choices = surface.study, surface.study.choices
    if not study.counted:
        return None
    policy = surface.planned(peak.at.points, peak.at.solutions)
    solved = study.by_step(np.exp(study.by_cell(policy)[0]) * choices.visits[:, None]).sum(0)
    made = study.by_step(choices.totals).sum(0)
    # More than twice too often: a smaller error passes on nearly in proportion, as noise.
    lucky = solved - made > np.maximum(made, LEAST_EXCESS * made.sum())
    if not lucky.any():
        return None
    tilts = surface.doubts(peak.at.points, policy).tilts[0]
    tilts = np.clip(tilts * peak.details.found.offsets.reshape(*made.shape, 1), -2, 2)
    chances = study.counted.chances * np.exp(tilts)
    chances /= chances.sum(2, keepdims=True)
    chances = np.where(lucky[..., None], chances, study.task.probabilities)
    return replace(study, task=replace(study.task, probabilities=chances))
