"""An observed column as a feature of the reward, such as a cost of holding stock."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.model.problem import Problem


def paying(task: FiniteMDP, problem: Problem, columns: Mapping[str, np.ndarray]) -> FiniteMDP:
    """The task, with those of the `columns` [state] that the problem has come to weigh."""
    names = [n for n in problem.feature_names if n in columns and n not in task.feature_names]
    if not names:
        return task
    paid = np.stack([columns[name] for name in names], -1)[:, None, None]
    paid = np.broadcast_to(paid, (*task.successors.shape, len(names)))
    features = np.concatenate([task.features, paid], -1)
    return replace(task, features=features, feature_names=(*task.feature_names, *names))
