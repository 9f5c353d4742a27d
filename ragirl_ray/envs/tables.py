"""Reads the transition table `P` that Gymnasium's toy-text environments carry, and checks it."""

from itertools import count
from typing import Any

import gymnasium as gym
import numpy as np

from ragirl_ray.envs.making import TRANSPARENT, wrappers
from ragirl_ray.envs.spaces import Spaces
from ragirl_ray.envs.survey import Move, Survey
from ragirl_ray.mdp import FiniteMDP

TOUR_STEPS, TOUR_LEGS = 20_000, 20  # a tour tests a user's table; each leg is planned anew
FALSE_ALARM = 1e-6  # the chance that a true table fails a test of frequencies


def table_of(survey: Survey, spaces: Spaces) -> FiniteMDP | None:
    """The environment as a finite task, if it has a table that the survey's moves agree with."""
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
    return task if all(_outcome(task, move) is not None for move in survey.moves) else None


def obeyed(task: FiniteMDP, survey: Survey, spaces: Spaces) -> bool:
    """Whether `reset` and `step` do just what the table says.

    Gymnasium's own do. One that overrides another's is there to do something else, perhaps too
    rarely to be seen. Any other is tested.
    """
    env, methods = survey.env.unwrapped, ("reset", "step")
    owners = [kind for kind in type(env).__mro__ if kind is not gym.Env]
    defining = [[kind for kind in owners if name in vars(kind)] for name in methods]
    patched = any(name in vars(each) for each in (env, *wrappers(survey.env)) for name in methods)
    if patched or any(len(kinds) > 1 for kinds in defining):
        return False
    homes = [kind.__module__ for kinds in defining for kind in kinds]
    stock = all(home.startswith("gymnasium.envs.toy_text.") for home in homes)
    return stock or _tour(task, survey, spaces)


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


def _outcome(task: FiniteMDP, move: Move) -> np.ndarray | None:
    """[outcome]: those of the table that this move may have been."""
    at = move.before, move.action
    same = task.successors[at] == (task.states if move.ended else move.after)
    same &= np.isclose(task.features[at], move.features).all(1)
    return same if task.probabilities[at][same].any() else None


def _tour(task: FiniteMDP, survey: Survey, spaces: Spaces) -> bool:
    """Steers towards the moves that it has tried least, and compares all that it sees."""
    env, rng, seeds = survey.copy(), np.random.default_rng(0), count()
    starts, tries = np.zeros(task.states), np.zeros((task.states, task.actions))
    seen: dict[tuple, int] = {}
    for leg in range(1, TOUR_LEGS + 1):
        choices = _curious(task, tries, rng)
        while tries.sum() < max(TOUR_STEPS, 10 * tries.size) * leg / TOUR_LEGS:
            state, info = env.reset(seed=next(seeds))
            starts[state] += 1
            for step in range(spaces.horizon):
                mask = spaces.allowed(state, info) if spaces.masked else None
                if mask is not None and (mask != task.allowed[state]).any():
                    return False
                action = choices[state][rng.integers(len(choices[state]))]
                after, reward, ended, stopped, info = env.step(action)
                move = state, action, after, tuple(survey.features(reward, info)), bool(ended)
                seen[move] = seen.get(move, 0) + 1
                tries[state, action] += 1
                if stopped and not ended and step < spaces.horizon - 1:
                    return False
                if ended:
                    break
                state = after
    return _as_often(task, starts, tries, seen)


def _curious(task: FiniteMDP, tries: np.ndarray, rng: np.random.Generator) -> list[list[int]]:
    """Each state's actions to draw from: all that it allows, and mostly the best for exploring."""
    values = np.zeros(task.states + 1)
    for _ in range(min(task.horizon or 1, 100)):
        ahead = (task.probabilities * values[task.successors]).sum(-1)
        worth = np.where(task.allowed, 1 / (1 + tries) + 0.95 * ahead, -1.0)
        values[:-1] = worth.max(1)
    best = (worth * rng.uniform(0.99, 1, worth.shape)).argmax(1).tolist()
    return [
        [*np.flatnonzero(allowed).tolist(), *[action] * 3 * task.actions]
        for allowed, action in zip(task.allowed, best, strict=True)
    ]


def _as_often(task: FiniteMDP, starts: np.ndarray, tries: np.ndarray, seen: dict) -> bool:
    """Binomial tests of each start and outcome, and Pearson's test of the common ones together."""
    from scipy.stats import binom, chi2  # slow to import, and workers never need it

    # Outcomes of a move that look alike are counted as the first of them.
    alike = task.successors[..., None] == task.successors[..., None, :]
    alike &= np.isclose(task.features[..., None, :], task.features[..., None, :, :]).all(-1)
    first = alike.argmax(-1)[..., None] == np.arange(alike.shape[-1])
    chances, counts = (task.probabilities[..., None] * first).sum(-2), np.zeros(alike.shape[:-1])
    for (state, action, after, features, ended), times in seen.items():
        same = _outcome(task, Move(state, action, after, np.array(features), ended))
        if same is None:
            return False
        counts[state, action, same.argmax()] += times
    found, chance = np.r_[starts, counts.ravel()], np.r_[task.start, chances.ravel()].clip(0, 1)
    draws = np.r_[np.full(task.states, starts.sum()), tries.repeat(counts.shape[-1])]
    tails = np.minimum(binom.cdf(found, draws, chance), binom.sf(found - 1, draws, chance))
    expected, common = draws * chance, (draws * chance >= 5) & (chance < 1)
    pearson = ((found - expected)[common] ** 2 / expected[common]).sum()
    pooled = chi2.sf(pearson, (1 - chance[common]).sum()) if common.any() else 1.0
    return bool(min(tails.min() * len(tails), pooled) > FALSE_ALARM)
