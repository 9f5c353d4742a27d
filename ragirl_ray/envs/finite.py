"""How an environment with few states shows them to a policy: one-hot, then the time left."""

import numpy as np

from ragirl_ray.envs.batched import time_left


def all_observations(states: int, horizon: int) -> np.ndarray:
    """[step * state, observed]: every observation there can be, step after step."""
    left = time_left(np.arange(horizon, 0, -1, dtype=np.float32), horizon).repeat(states)
    return np.column_stack([np.tile(np.eye(states, dtype=np.float32), (horizon, 1)), left])


def states_of(observations: np.ndarray) -> np.ndarray:
    """[row, observed] to each row's state number."""
    one_hot = observations[:, :-1]
    return (one_hot @ np.arange(one_hot.shape[1], dtype=one_hot.dtype)).astype(int)
