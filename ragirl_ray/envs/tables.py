"""Reads the transition table `P` that Gymnasium's toy-text environments carry."""

from typing import Any

import gymnasium as gym
import numpy as np

from ragirl_ray.envs.making import wrappers
from ragirl_ray.envs.spaces import Spaces
from ragirl_ray.envs.survey import Move, Survey
from ragirl_ray.mdp import FiniteMDP

TRANSPARENT = gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker


def table_of(survey: Survey, spaces: Spaces) -> FiniteMDP | None:
    """The environment as a finite task, if its table tells the whole of what it does."""
    env: Any = survey.env.unwrapped
    both: Any = spaces.observations, spaces.actions
    needed = "P", "initial_state_distrib", *["action_mask"] * spaces.masked
    if (
        not all(isinstance(space, gym.spaces.Discrete) and not space.start for space in both)
        or survey.features.keyed
        or not all(hasattr(env, name) for name in needed)
        or not all(type(each) in TRANSPARENT for each in wrappers(survey.env))
        or getattr(env, "fickle_passenger", False)  # Taxi's changes its goal outside the table
    ):
        return None
    try:
        task = _read(env, int(both[0].n), spaces, survey.features.names)
    except (LookupError, TypeError, ValueError):  # `P` is something else
        return None
    return task if all(_holds(task, move) for move in survey.moves) else None


def _read(env: Any, states: int, spaces: Spaces, names: tuple[str, ...]) -> FiniteMDP:
    pairs = list(np.ndindex(states, spaces.choices))
    shape = states, spaces.choices, max(len(env.P[state][action]) for state, action in pairs)
    successors, chances = np.zeros(shape, int), np.zeros(shape)
    features = np.zeros((*shape, len(names)))
    for state, action in pairs:
        for outcome, (chance, after, reward, ended) in enumerate(env.P[state][action]):
            at = state, action, outcome
            chances[at], successors[at], features[at] = chance, states if ended else after, reward
    start = np.asarray(env.initial_state_distrib, float)
    masks = np.array([env.action_mask(s) for s in range(states)], bool) if spaces.masked else None
    return FiniteMDP(successors, chances, features, names, start, spaces.horizon, masks)


def _holds(task: FiniteMDP, move: Move) -> bool:
    at = move.before, move.action
    same = task.successors[at] == (task.states if move.ended else move.after)
    same &= np.isclose(task.features[at], move.features).all(1)
    return bool(task.probabilities[at][same].any())
