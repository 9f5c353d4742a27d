"""The RLlib algorithm that Tune runs, once for each expert."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter
from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.policy.sample_batch import MultiAgentBatch
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME as STEPS
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from ragirl_ray.errors import WorkError
from ragirl_ray.estimates import Progress
from ragirl_ray.experts.learner import RiskLearner
from ragirl_ray.experts.module import PolicyModule
from ragirl_ray.experts.runner import LockstepRunner, to_batch
from ragirl_ray.experts.settings import BATCHES_PER_ITERATION, Expert
from ragirl_ray.experts.state import Arrays, arrays_of, restore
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


class RiskConfig(AlgorithmConfig):
    """Our own settings are `expert`, and `prepare`, which each runner calls in its process."""

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or RiskAlgorithm)
        self.expert: Expert | dict[str, Any] = {}
        self.prepare: Callable[[], None] | None = None
        self._dont_auto_sync_env_runner_states = True  # each request brings the policy
        self.env = "ragirl"  # RLlib wants a name; the runner builds it from the expert
        self.env_runner_cls = LockstepRunner
        self.log_sys_usage = False

    @property
    def settings(self) -> Expert:
        return Expert.model_validate(self.expert)

    def validate(self) -> None:
        self.lr = self.settings.training.learning_rate
        super().validate()
        if self.num_learners:
            raise ValueError("An expert has one learner: risk statistics need whole batches.")

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        expert = self.settings
        env = expert.env.example
        scaling = {"centre": np.array(env.centre), "spread": np.array(env.spread)}
        own = {"seed": expert.root_seed, "opening": env.opening_policy(expert.training.width)}
        return RLModuleSpec(PolicyModule, model_config=scaling | own)

    def get_default_learner_class(self) -> type[RiskLearner]:
        return RiskLearner


class RiskAlgorithm(Algorithm):
    """Trains until the gradient is lost in its own noise, or the budget is spent."""

    @classmethod
    def get_default_config(cls) -> RiskConfig:
        return RiskConfig(cls)

    def setup(self, config: Any) -> None:
        torch.set_num_threads(1)  # sums then have one order, so results repeat exactly
        super().setup(config)
        self.expert = self.config.settings
        self.root_seed = self.expert.root_seed
        self.history: list[Progress] = []
        self.converged = self.finished = False

    @property
    def learner(self) -> RiskLearner:
        return self.learner_group.foreach_learner(lambda own: own).result_or_errors[0].get()

    def policy(self) -> Policy:
        return self.learner.best_policy() if self.finished else self.learner.network.policy()

    def training_step(self) -> None:
        learner, training = self.learner, self.expert.training
        steps = self.history[-1].steps if self.history else 0
        rows: list[dict[str, float]] = []
        if not learner.updates:
            learner.begin()
        whole = BATCHES_PER_ITERATION - learner.updates % BATCHES_PER_ITERATION
        for _ in range(min(whole, training.most_batches - learner.updates)):
            # Exact polishing needs episodes only to describe the policy, so one batch serves.
            if fresh := not rows or learner.exploring or not learner.exact:
                batch = self._sample(learner)
                steps += batch.env_steps()
            self.learner_group.update(batch=batch, timesteps={STEPS: steps})
            rows += [learner.latest] * fresh
            if learner.exact and (learner.gradient_to_noise() or np.inf) <= 1:
                break
        ratio = self._judge()
        if self.finished and learner.exact:  # a few exact steps may have changed it much
            rows = [rows[-1] | learner.describe(self._sample(learner))]
        means: dict[str, Any] = {name: np.mean([row[name] for row in rows]) for name in rows[0]}
        self.history.append(Progress(steps=steps, gradient_to_noise=ratio, **means))

    def arrays(self) -> Arrays:
        history = HISTORY.dump_json(self.history)
        return arrays_of(self.learner) | {"history": np.frombuffer(history, np.uint8)}

    def go_on_from(self, arrays: Arrays) -> None:
        """Takes up the `arrays` of the same expert, unless it went past this one's budget."""
        if arrays["learner/updates"] <= self.expert.training.most_batches:
            restore(self.learner, arrays)
            self.history = HISTORY.validate_json(arrays["history"].tobytes())
            self._judge()

    def _judge(self) -> float | None:
        learner, training = self.learner, self.expert.training
        ratio, polished = learner.gradient_to_noise(), learner.updates - training.explore_batches
        due = polished >= training.polish_batches and not learner.updates % BATCHES_PER_ITERATION
        spent = learner.updates >= training.most_batches
        self.converged = ratio is not None and ratio <= 1 and (learner.exact or due or spent)
        self.finished = self.converged or spent
        return ratio

    def _sample(self, learner: RiskLearner) -> MultiAgentBatch:
        policy, seed = self.policy(), (self.root_seed, TRAINING_STREAM, learner.updates)
        if runners := self.config.num_env_runners:
            parts = self.env_runner_group.foreach_env_runner(
                lambda runner: runner.share(policy, seed), local_env_runner=False
            )
            if len(parts) < runners:  # RLlib would go on with a smaller batch
                raise WorkError("A runner was lost. Run the same command again to retry.")
            batch = to_batch(parts)
        else:
            batch = self.env_runner.sample(policy=policy, seed=seed, sketch=learner.sketching)
        key = ENV_RUNNER_RESULTS, STEPS
        self.metrics.log_value(key, batch.env_steps(), reduce="lifetime_sum")
        return batch

    def step(self) -> dict[str, Any]:
        results = super().step()
        progress = self.history[-1].model_dump(exclude_none=True)
        return results | progress | {"converged": self.converged, "done": self.finished}

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        own = {"history": self.history, "converged": self.converged, "finished": self.finished}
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
