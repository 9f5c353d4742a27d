"""Runs a fitted policy in the user's environment, whose outcomes then stand in for the log's."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ragirl_ray import envs
from ragirl_ray.envs.spec import BUILT_IN, SIBLINGS
from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.inference.evidence.cloning.design import Design
from ragirl_ray.inference.evidence.odds.supplied import numbered_actions
from ragirl_ray.policies import Policy
from ragirl_ray.rollout import rollout

COPIES, STEPS = 400, 600_000


class Simulation:
    """The log's observed columns must be the environment's observation, flattened and in order."""

    def __init__(self, name: str, log: Episodes) -> None:
        weights = None if name.lower() in BUILT_IN else dict.fromkeys(log.feature_names, 1.0)
        horizon = None if log.cut_off.any() else int(log.lengths.max())
        spec = envs.resolve(name, {}, Path(), weights, horizon)
        self.env, self.spaces = spec.build(COPIES), spec.spaces
        if self.env.feature_names != log.feature_names:
            raise InputError(f"--dynamics {name} has the features {self.env.feature_names}.")
        space: Any = self.env.single_action_space
        discrete = isinstance(space, gym.spaces.Discrete)
        self.choices = int(space.n) if discrete else 0
        self.log = numbered_actions(log, self.choices) if discrete else log
        if not discrete and log.actions.shape[1:] != space.shape:
            raise InputError(f"--dynamics {name} takes {space.shape[0]} continuous action(s).")
        self.centre, self.spread = log.actions.mean(0, float), log.actions.std(0, float)
        observed = self._as_logged(self.env.reset(seed=0)[0]).shape[1]
        if observed != log.observations.shape[1] and log.observations.shape[1] or log.categories:
            raise InputError(f"--dynamics {name} shows {observed} number(s); observe just those.")

    def run(self, design: Design, policy: Policy) -> tuple[list[Episodes], Episodes]:
        """Episodes whose observations are the policy's inputs; and a batch as a log would be."""
        batches: list[Episodes] = []
        while sum(len(batch.actions) for batch in batches) < STEPS / 2 * min(self.env.horizon, 2):
            batch = rollout(self.env, _Actor(self, design, policy), len(batches))
            if not batches:
                logged = replace(batch, observations=self._as_logged(batch.observations))
            actions = batch.actions if self.choices else (batch.actions - self.centre) / self.spread
            batches.append(
                replace(
                    batch,
                    observations=self.inputs(design, batch.observations, batch.steps),
                    observation_names=(),
                    actions=actions,
                    features=batch.features.astype(float),
                    clusters=batch.clusters + len(batches) * COPIES // SIBLINGS,
                    markov=False,
                )
            )
        return batches, logged

    def inputs(self, design: Design, observations: np.ndarray, steps: Any) -> np.ndarray:
        rows = np.tile(design.centre, (len(observations), 1))
        rows[:, : design.observed] = self._as_logged(observations)[:, : design.observed]
        rows[:, design.observed] = np.minimum(steps, design.steps - 1)
        return design(rows)

    def _as_logged(self, observations: np.ndarray) -> np.ndarray:
        """Undoes what a sweep adds: the time left, and one-hot coding."""
        return self.spaces.as_logged(observations) if self.spaces else observations


@dataclass
class _Actor:
    """Gives `rollout` the fitted policy, for one batch."""

    simulation: Simulation
    design: Design
    policy: Policy
    step: int = -1

    def act(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self.step += 1
        simulation = self.simulation
        actions = self.policy.act(simulation.inputs(self.design, observations, self.step), rng)
        return actions if simulation.choices else actions * simulation.spread + simulation.centre
