"""Converges the head of PPO's policy, by `Polish`'s natural steps on unbiased gradients."""

from dataclasses import replace
from typing import Any

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.experts.algorithm import TRAINING_STREAM
from ragirl_ray.experts.critic import Critic
from ragirl_ray.experts.learner import LEARNING_STREAM, LEAST_EFFORT
from ragirl_ray.experts.polish import FLOOR, Polish, fastest_rate, fisher_rows, share_of_slips
from ragirl_ray.experts.ppo.environment import Scales
from ragirl_ray.experts.ppo.settings import PPOExpert
from ragirl_ray.policies import Policy
from ragirl_ray.policies.encoded import Encoded
from ragirl_ray.rollout import rollout


class Finish:
    def __init__(self, expert: PPOExpert, policy: Encoded, scales: Scales) -> None:
        self.expert, self.policy, self.scales = expert, policy, scales
        self.polish = Polish(expert.training.directions)
        self.critic: Critic | None = None
        self.updates, self.typical_reward, self.fastest = 0, 0.0, np.inf
        self._env: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_env": None}  # a user's environment may not pickle

    def step(self, batch: int) -> tuple[Episodes, np.ndarray, float]:
        """Returns the batch of this number, its log-probabilities and its gradient's norm."""
        expert, policy = self.expert, self.policy
        self._env = self._env or expert.env.build(expert.batch_episodes)
        episodes = rollout(self._env, policy, (expert.root_seed, TRAINING_STREAM, batch))
        basis, outputs = policy.forward(episodes.observations)
        log_probs, slopes = policy.score(outputs, episodes.actions)
        multipliers = self._multipliers(episodes, log_probs, batch)
        if not self.updates:
            self.fastest = fastest_rate(multipliers)
        gradient = ((slopes * multipliers) @ basis.T).ravel().astype(float)
        rows, mass = fisher_rows(slopes)
        fisher = policy.fisher(basis[:, rows].astype(float), mass, share_of_slips(len(log_probs)))
        self.polish.observe(policy.head.ravel().astype(float), gradient / len(log_probs), fisher)
        self.policy = self._with(self.polish.next_head(policy, basis[:, rows], self.fastest))
        self.updates += 1
        self.polish = self.polish.after(self.updates, expert)
        rewards = episodes.features @ expert.objective.weights
        self.typical_reward = max(self.typical_reward, float(rewards.std()))
        return episodes, log_probs, float(np.linalg.norm(gradient)) / len(episodes)

    def _multipliers(self, episodes: Episodes, log_probs: np.ndarray, batch: int) -> np.ndarray:
        """The critic is only a baseline, so that the stationary point is the true one."""
        rng = np.random.default_rng((self.expert.root_seed, LEARNING_STREAM, batch))
        kept = np.arange(self.expert.observed) if self.policy.kept is None else self.policy.kept
        seen = np.array(episodes.observations, order="C")
        seen[:, : len(kept)] -= self.scales.centre[kept]
        seen[:, : len(kept)] /= self.scales.spread[kept]
        self.critic = self.critic or Critic.new(seen.shape[1], rng)
        found = self.critic.assess(episodes, seen, log_probs, self.expert.objective)
        self.critic.learn(found, max(1 / (1 + self.updates / 3), LEAST_EFFORT), rng)
        return found.advantages(1.0)

    def gradient_to_noise(self) -> float | None:
        floor = FLOOR * max(self.typical_reward, self.expert.temperature)
        return self.polish.gradient_to_noise(floor)

    def best(self) -> Policy:
        return self._with(self.polish.best()) if self.polish.heads else self.policy

    def _with(self, head: np.ndarray) -> Encoded:
        return replace(self.policy, head=head.astype("f4").reshape(self.policy.head.shape))
