"""Trains one `ppo` expert, an iteration at a time, as a sweep's trial asks of any algorithm.

PPO runs until the objective is level. It stops short of a stationary point, which the inverse would
read as another aversion, so the last layer is then converged as our own trainer's is.
"""

import pickle
from collections.abc import Callable
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME as STEPS

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Progress
from ragirl_ray.experts.algorithm import TRAINING_STREAM
from ragirl_ray.experts.ppo.config import ppo_config
from ragirl_ray.experts.ppo.course import Course
from ragirl_ray.experts.ppo.environment import Scales
from ragirl_ray.experts.ppo.export import exported, widened
from ragirl_ray.experts.ppo.finish import Finish
from ragirl_ray.experts.ppo.settings import PPOExpert
from ragirl_ray.experts.schedule import BATCHES_PER_ITERATION
from ragirl_ray.policies import Policy
from ragirl_ray.policies.encoded import Encoded

HORIZONS = 4  # that each copy runs in an iteration, at least: its last episode is cut off


class PPOTraining:
    """Each iteration depends only on the state before it, so a restored trial ends the same."""

    def __init__(
        self,
        expert: PPOExpert,
        prepare: Callable[[], None] = lambda: None,
        gpus: float = 0,
        runners: dict[str, Any] | None = None,
        storage: Any = None,
    ) -> None:
        """`runners` has RLlib's settings for what each reserves, and `storage` is Tune's."""
        torch.set_num_threads(1)  # sums then have one order, so results repeat exactly
        self.expert, self.scales, self.storage = expert, Scales.of(expert), storage
        self.config = ppo_config(expert, self.scales, prepare, gpus).env_runners(**runners or {})
        self.course = Course(expert)
        self.history: list[Progress] = []
        self.finish: Finish | None = None
        self.converged = self.finished = False
        self._ppo: Any = None

    @property
    def ppo(self) -> Any:
        self._ppo = self._ppo or PPO(self.config, storage=self.storage)
        return self._ppo

    @property
    def learner(self) -> Any:
        return self.ppo.learner_group._learner

    def policy(self) -> Policy:
        assert self.finish
        return self.finish.best()

    def start_from(self, policy: Policy) -> None:
        """Before training: takes another such expert's network in place of PPO's.

        Its lower layers never meet this objective, so nothing shows that they have converged.
        """
        assert isinstance(policy, Encoded)
        self.finish = Finish(self.expert, policy, self.scales)
        self.course.explored, self.course.hurried = 0, True

    def train(self) -> dict[str, Any]:
        self.training_step()
        return {"done": self.finished}

    def training_step(self) -> None:
        rows = self._polish(self.finish) if self.finish else self._explore()
        means: dict[str, Any] = {name: np.mean([row[name] for row in rows]) for name in rows[0]}
        ratio = self.finish.gradient_to_noise() if self.finish else None
        self.history.append(Progress(steps=self.course.steps, gradient_to_noise=ratio, **means))
        if self.finish:
            self.finished, self.converged = self.course.verdict(ratio)
        elif self.course.ends_exploring():
            self.finish = Finish(self.expert, self._exported(), self.scales)
            self.stop()

    def _explore(self) -> list[dict[str, float]]:
        expert, course, ppo = self.expert, self.course, self.ppo
        seed = expert.root_seed, TRAINING_STREAM, len(course.values)
        np.random.seed(np.random.SeedSequence(seed).generate_state(1))  # RLlib shuffles with it
        ppo.env_runner_group.foreach_env_runner(lambda runner: runner.restart(seed))
        needed = HORIZONS * expert.env.example.horizon * expert.copies
        batches = ceil(needed / expert.rllib.training.train_batch_size_per_learner)
        rows: list[dict[str, float]] = []
        ledger = self.learner.ledger
        for _ in range(max(batches, BATCHES_PER_ITERATION)):
            latest, result = ledger.batches[-1:], ppo.train()
            course.steps, course.batches = int(result[STEPS]), course.batches + 1
            if ledger.batches and not (latest and latest[0] is ledger.batches[-1]):
                slopes = [p.grad for p in self.learner.module[DEFAULT_MODULE_ID].pi.parameters()]
                norm = torch.nn.utils.get_total_norm(slopes)  # in the last minibatch
                rows.append(self._noted(ledger.batches[-1]) | {"gradient_norm": float(norm)})
            if rows and not course.affords_ppo():
                break
        return rows

    def _noted(self, ended: list[np.ndarray]) -> dict[str, float]:
        """Of episodes as the ledger has them."""
        paid, lengths = np.concatenate(ended), np.array([len(each) for each in ended])
        episodes = Episodes(
            observations=paid[:, :0],
            actions=np.zeros(len(paid), int),
            features=paid[:, :1],
            feature_names=("reward",),
            lengths=lengths,
            cut_off=np.zeros(len(lengths), bool),
            clusters=np.arange(len(lengths)),
        )
        goal = replace(self.expert.objective, weights=np.ones(1))
        return self.course.noted(goal, episodes, -paid[:, 1])

    def _exported(self) -> Encoded:
        policy = exported(self.learner.module[DEFAULT_MODULE_ID], self.expert, self.scales)
        policy, steps = widened(policy, self.expert)
        self.course.steps += steps
        return policy

    def _polish(self, finish: Finish) -> list[dict[str, float]]:
        rows = []
        for _ in range(BATCHES_PER_ITERATION):
            episodes, log_probs, norm = finish.step(len(self.course.values))
            self.course.steps += len(log_probs)
            row = self.course.noted(self.expert.objective, episodes, log_probs)
            rows.append(row | {"gradient_norm": norm})
            if not self.course.affords_polish():
                break
        return rows

    def arrays(self) -> dict[str, np.ndarray]:
        """Nothing: PPO's share of the budget shapes its course, so another budget starts afresh."""
        return {}

    def save_checkpoint(self, folder: str) -> None:
        """For this run's own retries. No later command reads it."""
        state = {name: getattr(self, name) for name in _KEPT}
        if not self.finish:
            penalties = self.learner.curr_kl_coeffs_per_module[DEFAULT_MODULE_ID]
            state["ppo"] = self.ppo.get_state(), penalties.item()
        Path(folder, "state.pkl").write_bytes(pickle.dumps(state))

    def load_checkpoint(self, folder: str) -> None:
        state = pickle.loads(Path(folder, "state.pkl").read_bytes())
        vars(self).update({name: state[name] for name in _KEPT})
        if "ppo" in state:
            self.ppo.set_state(state["ppo"][0])
            # RLlib's state leaves out the weights of two terms of the loss.
            learner = self.learner
            learner.curr_kl_coeffs_per_module[DEFAULT_MODULE_ID].data.fill_(state["ppo"][1])
            learner.entropy_coeff_schedulers_per_module[DEFAULT_MODULE_ID].update(self.course.steps)

    def stop(self) -> None:
        if self._ppo:
            self._ppo.stop()
        self._ppo = None


_KEPT = ("course", "history", "finish", "converged", "finished")
