"""The RLlib algorithm that Tune runs, once for each expert."""

import logging
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter
from ray.rllib.algorithms import Algorithm
from ray.rllib.policy.sample_batch import MultiAgentBatch
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME as STEPS
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from ragirl_ray.errors import WorkError
from ragirl_ray.estimates import Progress
from ragirl_ray.experts.config import RiskConfig
from ragirl_ray.experts.learner import RiskLearner
from ragirl_ray.experts.runner import to_batch
from ragirl_ray.experts.schedule import BATCHES_PER_ITERATION, Schedule
from ragirl_ray.experts.state import Arrays, from_arrays
from ragirl_ray.policies import Policy

TRAINING_STREAM = 0  # of the expert's seeds; sampling has another
HISTORY = TypeAdapter(list[Progress])
CHATTER = {
    "ray.rllib.algorithms.algorithm_config": "on the new API stack",
    "ray._common.deprecation": "RLModule(config=",
    "ray.train._internal.storage": "Checkpoint successfully created",
}
for _name, _text in CHATTER.items():
    logging.getLogger(_name).addFilter(lambda entry, text=_text: text not in entry.getMessage())  # type: ignore[misc]


class RiskAlgorithm(Algorithm):
    """Trains until the objective is level and its gradient lost in noise, or the budget ends."""

    @classmethod
    def get_default_config(cls) -> RiskConfig:
        return RiskConfig(cls)

    def setup(self, config: Any) -> None:
        torch.set_num_threads(1)  # sums then have one order, so results repeat exactly
        super().setup(config)
        self.expert = self.config.settings
        self.root_seed = self.expert.root_seed
        self.history: list[Progress] = []
        self.fork: Arrays | None = None  # where the budget cut exploring short
        self.converged = self.finished = False

    @property
    def learner(self) -> RiskLearner:
        return self.learner_group.foreach_learner(lambda own: own).result_or_errors[0].get()

    def policy(self) -> Policy:
        return self.learner.best_policy() if self.finished else self.learner.network.policy()

    def start_from(self, policy: Policy) -> None:
        """Before training: begins from a trained policy, and so neither warm nor bold."""
        self.learner.network.load(policy)
        self.learner.schedule.headstart = True

    def training_step(self) -> None:
        learner, schedule = self.learner, self.learner.schedule
        rows: list[dict[str, float]] = []
        if not learner.updates:
            learner.begin()
        for _ in range(BATCHES_PER_ITERATION - learner.updates % BATCHES_PER_ITERATION):
            # Exact polishing needs episodes only to describe the policy, so one batch serves.
            if fresh := not rows or learner.exploring or not learner.exact:
                batch = self._sample(learner)
            steps = batch.env_steps() * fresh
            self.learner_group.update(batch=batch, timesteps={STEPS: schedule.steps + steps})
            learner.record(steps)
            rows += [learner.latest] * fresh
            if schedule.over or (learner.exact and (learner.gradient_to_noise() or np.inf) <= 1):
                break
        ratio = self._judge()
        if self.finished and learner.exact:  # a few exact steps may have changed it much
            rows = [rows[-1] | learner.describe(self._sample(learner))]
        means: dict[str, Any] = {name: np.mean([row[name] for row in rows]) for name in rows[0]}
        self.history.append(Progress(steps=schedule.steps, gradient_to_noise=ratio, **means))
        self._review()

    def arrays(self) -> Arrays:
        """What a larger budget goes on from: the end, or where this budget first told."""
        history = HISTORY.dump_json(self.history)
        return self.fork or self.learner.arrays() | {"history": np.frombuffer(history, np.uint8)}

    def go_on_from(self, arrays: Arrays) -> None:
        """Takes up the `arrays` of the same expert, if this budget would have led there too."""
        from_arrays(
            schedule := Schedule(self.expert),
            arrays,
            ("spent", "sighted", "began", "steady", "headstart"),
            "schedule/",
        )
        if schedule.is_on_course():
            self.learner.restore(arrays)
            self.history = HISTORY.validate_json(arrays["history"].tobytes())
            self._judge()
            self._review()

    def _review(self) -> None:
        """Changes the phase of clipped steps, if it is time."""
        schedule = self.learner.schedule
        if schedule.updates % BATCHES_PER_ITERATION or schedule.explored < np.inf:
            return
        levelled, overdue = schedule.levelled, schedule.overdue(schedule.since, schedule.updates)
        if overdue and (schedule.myopic or not levelled):
            self.fork = self.arrays()
        if levelled or overdue:
            schedule.move_on(hurried=not levelled)
        self.finished |= schedule.over  # the next phase's batches may be larger

    def _judge(self) -> float | None:
        learner, schedule = self.learner, self.learner.schedule
        ratio, over = learner.gradient_to_noise(), schedule.over
        if learner.exact:
            self.converged = ratio is not None and ratio <= 1
        else:
            due = over or not schedule.updates % BATCHES_PER_ITERATION
            self.converged = due and schedule.settled(ratio, schedule.explored, over)
        self.finished = self.converged or over
        self.converged &= not schedule.hurried
        return ratio

    def _sample(self, learner: RiskLearner) -> MultiAgentBatch:
        policy, seed = self.policy(), (self.root_seed, TRAINING_STREAM, learner.updates)
        size = learner.schedule.batch(learner.updates)
        if runners := self.config.num_env_runners:
            parts = self.env_runner_group.foreach_env_runner(
                lambda runner: runner.share(policy, seed, size), local_env_runner=False
            )
            if len(parts) < runners:  # RLlib would go on with a smaller batch
                raise WorkError("A runner was lost. Run the same command again to retry.")
            batch = to_batch(parts)
        else:
            batch = self.env_runner.sample(
                policy=policy, seed=seed, exploring=learner.exploring, batch=size
            )
        key = ENV_RUNNER_RESULTS, STEPS
        self.metrics.log_value(key, batch.env_steps(), reduce="lifetime_sum")
        return batch

    def step(self) -> dict[str, Any]:
        results = super().step()
        progress = self.history[-1].model_dump(exclude_none=True)
        return results | progress | {"converged": self.converged, "done": self.finished}

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("history", "fork", "converged", "finished")}
        return super().get_state(*args, **kwargs) | {"progress": own}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        for name, value in state.get("progress", {}).items():
            setattr(self, name, value)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Lets Tune reuse this process for another expert, which saves importing RLlib again."""
        self.cleanup()
        self.config = self.get_default_config().update_from_dict(new_config)
        self.config.validate()
        self.config.freeze()
        self.metrics = MetricsLogger(root=True, stats_cls_lookup=self.config.stats_cls_lookup)
        self.setup(self.config)
        return True
