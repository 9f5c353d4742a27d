"""The RLlib learner: the risk loss, and the steps that descend it."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from ragirl_ray import mdp
from ragirl_ray.envs.finite import grid_of
from ragirl_ray.envs.spec import SIBLINGS
from ragirl_ray.episodes import Episodes
from ragirl_ray.experts.explore import CAREFUL, ROUGH, Stride, flat, natural_step
from ragirl_ray.experts.imitate import imitate
from ragirl_ray.experts.module import OUTPUTS, PolicyModule, joined
from ragirl_ray.experts.polish import Polish, QuasiNewton
from ragirl_ray.experts.replay import Replay
from ragirl_ray.experts.runner import from_batch
from ragirl_ray.policies import Policy, log_softmax
from ragirl_ray.risk.objective import Objective

# The Fisher matrix counts so many of a batch's actions as slips. Otherwise it has next to nothing
# on a rare action, and the luck of one taking stamps that out or makes it the rule.
SLIPS = 100
FLOOR = 1e-4  # a gradient under this share of a typical reward is converged, whatever its noise
# On a history, that share is the noise of 10 million steps in one direction. Past it, a very averse
# expert only learns a few days by heart.
REPLAY_FLOOR = 3e-4
COLD_DIRECTIONS = 8  # at temperature 0; with more, parts of the policy sharpen on their own
KEPT = ("updates", "polish", "typical_reward", "fastest")  # with the weights, in a checkpoint


class RiskLearner(TorchLearner):
    """Explores with every layer, then converges the last one. Adam moves them all throughout."""

    def build(self) -> None:
        super().build()
        self.expert = self.config.settings
        self.goal = self.expert.objective
        self.siblings = self.expert.env.build(SIBLINGS).siblings
        self.exact = self.expert.training.estimator == "exact"
        self.polish = (QuasiNewton if self.exact else Polish)(self.expert.training.directions)
        self.replay: Replay | None = None
        self.updates, self.typical_reward = 0, 0.0
        self.fastest = np.inf  # the largest step size that polishing may take
        self.latest: dict[str, float] = {}

    @property
    def network(self) -> PolicyModule:
        return self.module[DEFAULT_MODULE_ID]

    @property
    def exploring(self) -> bool:
        return self.updates < self.expert.training.explore_batches

    @property
    def sketching(self) -> bool:
        return self.updates < self.expert.sketch_batches

    @property
    def stride(self) -> Stride:
        return ROUGH if self.sketching else CAREFUL

    @property
    def objective(self) -> Objective:
        """Exploring starts warm, and may start bold: a certain or timid expert finds nothing."""
        training = self.expert.training
        if training.step != "natural" or not self.exploring:
            return self.goal
        done = self.updates / training.explore_batches
        bold = min(training.bold_batches, training.explore_batches)
        aversion = self.goal.aversion * (min(max(2 * self.updates / bold - 1, 0), 1) if bold else 1)
        warmth = min(3 - 3 * done, 1) * training.warmth * self.typical_reward
        return replace(self.goal, aversion=aversion, temperature=max(self.goal.temperature, warmth))

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Any, fwd_out: dict[str, Any]
    ) -> torch.Tensor:
        """A surrogate whose gradient is minus the objective's."""
        episodes = from_batch(batch, self.expert.env.example, self.siblings)
        outputs, self.policy = fwd_out[OUTPUTS], self.network.policy()
        by_output = np.ascontiguousarray(outputs.detach().numpy().T)
        log_probs, slopes = self.policy.score(by_output, episodes.actions)
        self.latest = self._describe(episodes, log_probs)
        self.typical_reward = max(self.typical_reward, self.latest["volatility"] ** 0.5)
        self.mean_length, self.slips = len(log_probs) / len(episodes), 0.0
        if self.exact and self.expert.env.example.mdp:
            return self._exact_loss()
        rows, self.mass = _fisher_rows(slopes, self.stride.rows)
        self.seen = episodes.observations[rows]
        if self.exact and not self.exploring:
            return self._replayed_loss()
        self.slips = min(SLIPS / len(log_probs), 0.5)
        estimator: Any = "paired" if self.exact else self.expert.training.estimator
        multipliers = self.objective.multipliers(episodes, log_probs, estimator)
        if not self.updates:
            # Where an action is rare, one taking of it must not be able to stamp it out.
            self.fastest = 3 / (float(multipliers.std()) + 1e-30)
        slopes *= multipliers
        if self.exploring and episodes.markov and episodes.siblings > 1:
            slopes = _pooled(slopes, episodes)
        return -(outputs * torch.from_numpy(slopes.T)).sum() / len(episodes)

    def _replayed_loss(self) -> torch.Tensor:
        env = self.expert.env.example
        self.replay = self.replay or Replay.of(env.history(), env.horizon, self.policy)
        gradient = torch.from_numpy(self.replay.gradient(self.policy.head, self.goal))
        return -(torch.column_stack(tuple(self.network.head.parameters())) * gradient).sum()

    def _exact_loss(self) -> torch.Tensor:
        """Where states are few, dynamic programming gives the gradient with no noise."""
        task = self.expert.env.example.mdp
        everything = grid_of(task).reshape(task.horizon * task.states, -1)
        outputs = self.network.outputs(torch.from_numpy(everything))
        log_policy = log_softmax(outputs.detach().numpy().T.astype(float)).T
        log_policy = log_policy.reshape(task.horizon, task.states, -1, 1)
        exact = mdp.evaluate(task, log_policy, self.objective)
        self.mean_length = exact.visits.sum()
        self.seen = everything
        self.mass = (exact.visits.ravel() / self.mean_length).astype(np.float32)
        slopes = (np.exp(log_policy) * exact.actions).reshape(len(outputs), -1)[:, 1:]
        return -(outputs * torch.from_numpy(slopes).float()).sum()

    def apply_gradients(self, gradients_dict: dict[Any, Any]) -> None:
        network, natural = self.network, self.expert.training.step == "natural"
        uphill = joined([-gradients_dict[self.get_param_ref(p)] for p in self._moving()])
        self.latest["gradient_norm"] = float(np.linalg.norm(flat(uphill)))
        if not self.exploring:
            gradient = uphill[-1].ravel().astype(float) / self.mean_length
            basis = self.policy.basis(self.seen)
            fisher = self.policy.fisher(basis, self.mass, self.slips)
            self.polish.observe(self.policy.head.ravel().astype(float), gradient, fisher)
        if not natural:
            super().apply_gradients(gradients_dict)
        elif self.exploring:
            policy, seen = network.scaled_policy(), network.scaled(self.seen)
            steps = natural_step(policy, seen, self.mass, self.slips, uphill, self.stride)
            network.assign([m + step for m, step in zip(network.matrices(), steps, strict=True)])
        else:
            head = self.polish.next_head(self.policy, basis, self.fastest)
            network.assign([head.reshape(self.policy.head.shape)])
        self.updates += 1
        if self.updates == self.expert.holds_sharpness_from:
            self.polish = Polish(COLD_DIRECTIONS, hold_sharpness=True)
        self.freeze()

    def begin(self) -> None:
        task, steps = self.expert.env.example.mdp, self.expert.training.imitate_steps
        if task and steps:
            imitate(self.network, task, self.goal, steps)

    def gradient_to_noise(self) -> float | None:
        """At most 1 once converged; None until there are gradients to judge."""
        if len(self.polish.gradients) < 6:
            return None
        # A safe expert's reward may never vary.
        floor = REPLAY_FLOOR if self.exact and not self.expert.env.example.mdp else FLOOR
        return self.polish.gradient_to_noise(
            floor * max(self.typical_reward, self.goal.temperature)
        )

    def describe(self, sample: Any) -> dict[str, float]:
        """Of a batch that the best policy played."""
        episodes = from_batch(sample[DEFAULT_MODULE_ID], self.expert.env.example, self.siblings)
        policy = self.best_policy()
        return self._describe(
            episodes, policy.score(policy.outputs(episodes.observations), episodes.actions)[0]
        )

    def best_policy(self) -> Policy:
        policy = self.network.policy()
        if self.expert.training.step != "natural" or not self.polish.heads:
            return policy
        return replace(policy, head=self.polish.best().astype("f4").reshape(policy.head.shape))

    def get_state(self, components: Any = None, **kwargs: Any) -> dict[str, Any]:
        state = super().get_state(components, **kwargs)
        if components is None:
            state["ascent"] = copy.deepcopy({name: getattr(self, name) for name in KEPT})
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if "ascent" in state:
            for name, value in state["ascent"].items():
                setattr(self, name, value)
            self.freeze()

    def _moving(self) -> list[torch.Tensor]:
        return [p for p in self.network.parameters() if p.requires_grad]

    def freeze(self) -> None:
        if self.expert.training.step == "natural" and not self.exploring:
            self.network.first.requires_grad_(False)
            self.network.second.requires_grad_(False)

    def _describe(self, episodes: Episodes, log_probs: np.ndarray) -> dict[str, float]:
        return self.objective.describe(episodes) | {"entropy": -float(log_probs.mean())}


def _fisher_rows(slopes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows to take the Fisher matrix from, and their masses.

    A nearly certain policy has its information in the few rows where it hesitates, so rows are
    drawn, at even spacing, in proportion to the size of their slopes.
    """
    sizes = np.abs(slopes).sum(0).astype(float)
    sizes += sizes.mean() / 4 + 1e-30
    total = np.cumsum(sizes)
    drawn = np.searchsorted(total, (np.arange(count) + 0.5) * (total[-1] / count))
    rows, times = np.unique(drawn, return_counts=True)
    return rows, (sizes.mean() / sizes[rows] * times / count).astype(np.float32)


def _pooled(slopes: np.ndarray, episodes: Episodes) -> np.ndarray:
    """Of siblings that see the same, the first takes all their slopes: one backward pass serves."""
    firsts, places = episodes.distinct_views()
    pooled = np.zeros_like(slopes)
    pooled[:, firsts] = [np.bincount(places, output) for output in slopes]
    return pooled
