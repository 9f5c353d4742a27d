"""Runs a fitted policy in the user's environment, whose outcomes then stand in for the log's."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from ragirl_ray.envs.spec import SIBLINGS
from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.inference.evidence.agent.environment import Batch, Stage
from ragirl_ray.inference.evidence.cloning.design import Design
from ragirl_ray.inference.evidence.odds.supplied import numbered_actions
from ragirl_ray.policies import Policy

COPIES, STEPS = 400, 600_000


class Simulation:
    """The log's observed columns must be the environment's observation, flattened and in order."""

    def __init__(self, name: str, log: Episodes) -> None:
        horizon = None if log.cut_off.any() else int(log.lengths.max())
        self.stage = Stage.of(name, log.feature_names, horizon)
        if self.stage.open_ended:
            raise InputError(f"--dynamics {name} needs a step limit, since the log is cut off.")
        with self.stage.built(SIBLINGS) as batch:
            space: Any = batch.env.single_action_space
            observed = batch.as_logged(batch.env.reset(seed=0)[0]).shape[1]
        self.choices = prod(batch.sizes) if batch.sizes else 0
        self.log = numbered_actions(log, self.choices) if self.choices else log
        if not self.choices and log.actions.shape[1:] != space.shape:
            raise InputError(f"--dynamics {name} takes {space.shape[0]} continuous action(s).")
        self.centre, self.spread = log.actions.mean(0, float), log.actions.std(0, float)
        if observed != log.observations.shape[1] and log.observations.shape[1] or log.categories:
            raise InputError(f"--dynamics {name} shows {observed} number(s); observe just those.")

    def run(self, design: Design, policy: Policy) -> tuple[list[Episodes], Episodes]:
        """Episodes whose observations are the policy's inputs; and a batch as a log would be."""
        shown: list[Episodes] = []
        with self.stage.built(COPIES) as batch:
            while sum(len(each.actions) for each in shown) < STEPS / 2 * min(self.stage.horizon, 2):
                run = batch.run(_Actor(self, batch, design, policy), len(shown))
                run = replace(run, observations=batch.as_logged(run.observations))
                if not shown:
                    logged = run
                actions = run.actions if self.choices else (run.actions - self.centre) / self.spread
                shown.append(
                    replace(
                        run,
                        observations=_inputs(design, run.observations, run.steps),
                        observation_names=(),
                        actions=actions,
                        clusters=run.clusters + len(shown) * COPIES // run.siblings,
                        markov=False,
                    )
                )
        return shown, logged


def _inputs(design: Design, observations: np.ndarray, steps: Any) -> np.ndarray:
    rows = np.tile(design.centre, (len(observations), 1))
    rows[:, : design.observed] = observations[:, : design.observed]
    rows[:, design.observed] = np.minimum(steps, design.steps - 1)
    return design(rows)


@dataclass
class _Actor:
    """Gives `rollout` the fitted policy, for one batch."""

    simulation: Simulation
    batch: Batch
    design: Design
    policy: Policy
    step: int = -1

    def act(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self.step += 1
        simulation, seen = self.simulation, self.batch.as_logged(observations)
        actions = self.policy.act(_inputs(self.design, seen, self.step), rng)
        return actions if simulation.choices else actions * simulation.spread + simulation.centre
