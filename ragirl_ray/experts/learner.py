"""The RLlib learner: the risk loss, and the steps that descend it."""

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
from ragirl_ray.experts.adam import Adam, flat
from ragirl_ray.experts.critic import Critic
from ragirl_ray.experts.explore import clipped_steps, natural_step
from ragirl_ray.experts.imitate import imitate
from ragirl_ray.experts.module import OUTPUTS, PolicyModule, joined
from ragirl_ray.experts.polish import (
    FLOOR,
    Polish,
    QuasiNewton,
    fastest_rate,
    fisher_rows,
    share_of_slips,
)
from ragirl_ray.experts.replay import Replay
from ragirl_ray.experts.runner import from_batch
from ragirl_ray.experts.schedule import Schedule
from ragirl_ray.experts.settings import SIGHT
from ragirl_ray.experts.state import Arrays, from_arrays, to_arrays
from ragirl_ray.policies import Policy, log_softmax
from ragirl_ray.risk.objective import Objective

# `FLOOR` on a history: the noise of 10 million steps in one direction. Past it, a very averse
# expert only learns a few days by heart.
REPLAY_FLOOR = 3e-4
LEAST_EFFORT = 0.1  # of the critic, which must follow the policy to the end
# After a myopic phase: how much further credit reaches, and how much slower aversion is learnt.
REACH = CARE = 4
ZOOM, MOST_ZOOM = 0.1, 30  # the share of the way to a batch's scale; the most magnification
LEARNING_STREAM = 3  # of the expert's seeds
# With the weights, in a checkpoint.
KEPT = ("schedule", "polish", "critic", "adam", "noise", "typical_reward", "fastest")


class RiskLearner(TorchLearner):
    """Explores with every layer, then converges the last one. Adam moves them all throughout."""

    def build(self) -> None:
        super().build()
        self.expert = self.config.settings
        self.goal, self.root_seed = self.expert.objective, self.expert.root_seed
        self.paired = self.expert.env.build(SIBLINGS).siblings
        self.exact = self.expert.training.estimator == "exact"
        self.polish = (QuasiNewton if self.exact else Polish)(self.expert.training.directions)
        self.replay: Replay | None = None
        self.schedule, self.adam, self.typical_reward = Schedule(self.expert), Adam(), 0.0
        self.critic: Critic | None = None
        if self.expert.training.estimator == "critic":
            self.critic = Critic.new(len(self.network.centre), self._generator())
        self.noise = 0.0  # a running variance of the advantages
        self.fastest = np.inf  # the largest step size that polishing may take
        self.latest: dict[str, float] = {}

    @property
    def network(self) -> PolicyModule:
        return self.module[DEFAULT_MODULE_ID]

    @property
    def exploring(self) -> bool:
        return self.schedule.exploring

    @property
    def updates(self) -> int:
        return self.schedule.updates

    @property
    def objective(self) -> Objective:
        """Exploring starts warm, and may start bold: a certain or timid expert finds nothing."""
        training, schedule = self.expert.training, self.schedule
        if training.step == "adam" or not schedule.exploring:
            return self.goal
        since = 0 if schedule.opening else schedule.updates - schedule.began
        done = since / training.explore_batches
        warm = not schedule.headstart and schedule.steady is None
        warmth = warm * min(3 - 3 * done, 1) * training.warmth * self.typical_reward
        aversion = self.goal.aversion * schedule.caution
        gamma = min(self.goal.gamma, 1 - 1 / SIGHT) if schedule.myopic else self.goal.gamma
        if self.expert.long and self.critic:
            # Where rare failures make a large premium, a critic teaches to put the risk off. So
            # aversion gives way to that premium, until cooling ends.
            aversion /= 1 + schedule.effort * self.critic.premium(self.goal)
        temperature = max(self.goal.temperature, warmth)
        return replace(self.goal, aversion=aversion, temperature=temperature, gamma=gamma)

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        """Only where it is used, since torch's optimisers take seconds to import a compiler."""
        if self.config.settings.training.step != "adam":
            return
        parameters = self.get_parameters(self.module[module_id])
        self.register_optimizer(
            module_id=module_id,
            optimizer=torch.optim.Adam(parameters),
            params=parameters,
            lr_or_lr_schedule=self.config.settings.training.learning_rate,
        )

    def compute_gradients(self, loss_per_module: dict[str, Any], **kwargs: Any) -> dict[Any, Any]:
        for parameter in self.network.arrays:
            parameter.grad = None
        super().compute_gradients(loss_per_module, **kwargs)
        return {self.get_param_ref(p): p.grad for p in self.network.arrays}

    def postprocess_gradients(self, gradients_dict: dict[Any, Any]) -> dict[Any, Any]:
        return gradients_dict  # RLlib would keep only those that an optimiser has

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Any, fwd_out: dict[str, Any]
    ) -> torch.Tensor:
        """A surrogate whose gradient is minus the objective's."""
        episodes = self.episodes = self._episodes(batch)
        outputs, self.policy = fwd_out[OUTPUTS], self.network.policy()
        by_output = np.ascontiguousarray(outputs.detach().numpy().T)
        log_probs, slopes = self.policy.score(by_output, episodes.actions)
        self.latest = self._describe(episodes, log_probs)
        self.typical_reward = max(self.typical_reward, self.latest["volatility"] ** 0.5)
        self.value = 0.0 if self.exact else self.goal.value(episodes, log_probs)
        self.mean_length, self.slips = len(log_probs) / len(episodes), 0.0
        if self.exact and self.expert.env.example.mdp:
            return self._exact_loss()
        rows, self.mass = fisher_rows(slopes)
        self.seen = episodes.observations[rows]
        if self.exact and not self.exploring:
            return self._replayed_loss()
        self.slips = share_of_slips(len(log_probs))
        multipliers = self._multipliers(episodes, log_probs)
        if self.updates == (self.schedule.explored if self.critic else 0):
            self.fastest = fastest_rate(multipliers)
        self.multipliers = multipliers
        slopes *= multipliers
        if self.exploring and episodes.markov and episodes.siblings > 1:
            slopes = _pooled(slopes, episodes)
        return -(outputs * torch.from_numpy(slopes.T)).sum() / len(episodes)

    def _multipliers(self, episodes: Episodes, log_probs: np.ndarray) -> np.ndarray:
        """Polishing does not trust the critic, so that its stationary point is the true one."""
        if not self.critic:
            estimator: Any = "paired" if self.exact else self.expert.training.estimator
            return self.objective.multipliers(episodes, log_probs, estimator)
        seen = self.network.scaled(episodes.observations)
        reach = REACH if self.expert.long and not self.schedule.myopic else 1
        found = self.critic.assess(episodes, seen, log_probs, self.objective, reach)
        self.assessment = found
        return found.advantages(found.trace if self.exploring else 1.0)

    def _replayed_loss(self) -> torch.Tensor:
        env = self.expert.env.example
        self.replay = self.replay or Replay.of(env.history(), env.horizon, self.policy)
        gradient = torch.from_numpy(self.replay.gradient(self.policy.head, self.goal))
        return -(torch.column_stack(tuple(self.network.head.parameters())) * gradient).sum()

    def _replayed_gradient(self, head: np.ndarray) -> np.ndarray:
        assert self.replay
        matrix = head.reshape(self.policy.head.shape).astype("f4")
        return self.replay.gradient(matrix, self.goal).ravel() / self.mean_length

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
        network, training, rng = self.network, self.expert.training, self._generator()
        uphill = joined([-gradients_dict[self.get_param_ref(p)] for p in self._moving()])
        self.latest["gradient_norm"] = float(np.linalg.norm(flat(uphill)))
        if not self.exploring:
            gradient = uphill[-1].ravel().astype(float) / self.mean_length
            basis = self.policy.basis(self.seen)
            fisher = self.policy.fisher(
                basis if self.exact else basis.astype(float), self.mass, self.slips
            )
            self.polish.observe(self.policy.head.ravel().astype(float), gradient, fisher)
        if training.step == "adam":
            super().apply_gradients(gradients_dict)
        elif self.exploring and training.step == "clipped":
            self._clip(rng)
        elif self.exploring:
            policy, seen = network.scaled_policy(), network.scaled(self.seen)
            steps = natural_step(policy, seen, self.mass, self.slips, uphill)
            network.assign([m + step for m, step in zip(network.matrices(), steps, strict=True)])
        elif self.replay and isinstance(self.polish, QuasiNewton) and self.polish.strayed:
            head = self.polish.summit(self._replayed_gradient)
            network.assign([head.reshape(self.policy.head.shape)])
        else:
            head = self.polish.next_head(self.policy, basis, self.fastest)
            network.assign([head.reshape(self.policy.head.shape)])
        if self.critic:
            effort = max(self.schedule.effort * self.exploring, LEAST_EFFORT)
            self.critic.learn(self.assessment, effort, rng)
            if self.expert.long and self.exploring:
                self._zoom(self.critic)

    def _zoom(self, critic: Critic) -> None:
        """Moves the inputs' scale towards this batch's, and keeps both networks' outputs.

        Random play set that scale, and good play varies far less.
        """
        network = self.network
        seen = network.scaled(self.episodes.observations)
        least = self.expert.env.example.spread / network.spread.numpy() / MOST_ZOOM
        shift, stretch = ZOOM * seen.mean(0), np.maximum(seen.std(0), least) ** ZOOM
        masks = slice(len(shift) - network.masks, None)
        shift[masks], stretch[masks] = 0, 1
        network.rescale(shift, stretch)
        critic.first[:, -1] += critic.first[:, : len(shift)] @ shift
        critic.first[:, : len(shift)] *= stretch

    def _clip(self, rng: np.random.Generator) -> None:
        policy, episodes = self.network.scaled_policy(), self.episodes
        self.noise += (float(self.multipliers.var()) - self.noise) / min(self.updates + 1, 10)
        if self.schedule.waiting:
            return
        objective, rate = self.objective, self.expert.training.learning_rate * self.schedule.effort
        if self.expert.long and objective.aversion:
            rate /= CARE
        # Late steps count as much as early ones, as in PPO, and so are learnt as fast.
        sizes = np.maximum(objective.gamma**episodes.steps, 0.01) * (self.noise**0.5 + 1e-30)
        seen, advantages = self.network.scaled(episodes.observations), self.multipliers / sizes
        clipped_steps(policy, seen, episodes.actions, advantages, self.adam, rate, rng)
        self.network.assign([*policy.hidden, policy.head])

    def record(self, steps: int) -> None:
        """Ends an update, that took so many new steps."""
        schedule, training = self.schedule, self.expert.training
        schedule.spent.append(schedule.steps + steps)
        schedule.values.append(self.value)
        schedule.means.append(self.latest["mean"])
        schedule.deviation = self.latest["variance"] ** 0.5
        if not self.exact and training.step != "adam" and not self.exploring:
            self.polish = self.polish.after(self.updates - int(schedule.explored), self.expert)
        self.freeze()

    def begin(self) -> None:
        task, steps = self.expert.env.example.mdp, self.expert.training.imitate_steps
        if task and steps and not self.schedule.headstart:
            imitate(self.network, task, self.goal, steps)

    def gradient_to_noise(self) -> float | None:
        """The floor is at least the temperature's: a safe expert's reward may never vary."""
        floor = REPLAY_FLOOR if self.expert.replays else FLOOR
        return self.polish.gradient_to_noise(
            floor * max(self.typical_reward, self.goal.temperature)
        )

    def describe(self, sample: Any) -> dict[str, float]:
        """Of a batch that the best policy played."""
        episodes = self._episodes(sample[DEFAULT_MODULE_ID])
        policy = self.best_policy()
        return self._describe(
            episodes, policy.score(policy.outputs(episodes.observations), episodes.actions)[0]
        )

    def best_policy(self) -> Policy:
        policy = self.network.policy()
        if self.expert.training.step == "adam" or not self.polish.heads:
            return policy
        return replace(policy, head=self.polish.best().astype("f4").reshape(policy.head.shape))

    def arrays(self) -> Arrays:
        """All that training would go on from."""
        adam = self.expert.training.step == "adam"
        moments = self.get_optimizer().state_dict()["state"] if adam else {}
        tensors = {f"torch/{index}/": values for index, values in moments.items()}
        tensors["torch/network/"] = self.network.state_dict()
        return to_arrays(self, KEPT) | {
            part + name: value.numpy().copy()
            for part, values in tensors.items()
            for name, value in values.items()
        }

    def restore(self, arrays: Arrays) -> None:
        tensors: dict[str, dict[str, torch.Tensor]] = {}
        for key, value in arrays.items():
            if key.startswith("torch/"):
                _, part, name = key.split("/")
                tensors.setdefault(part, {})[name] = torch.tensor(value)
        self.network.load_state_dict(tensors.pop("network"))
        if moments := {int(k): v for k, v in tensors.items()}:
            optimiser = self.get_optimizer()
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        from_arrays(self, arrays, KEPT)
        self.freeze()

    def get_state(self, components: Any = None, **kwargs: Any) -> dict[str, Any]:
        state = super().get_state(components, **kwargs)
        if components is None:
            state["ascent"] = to_arrays(self, KEPT)
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if "ascent" in state:
            from_arrays(self, state["ascent"], KEPT)
            self.freeze()

    def _episodes(self, batch: Any) -> Episodes:
        siblings = min(self.schedule.batch(self.updates)[1], self.paired)
        return from_batch(batch, self.expert.env.example, siblings)

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng((self.root_seed, LEARNING_STREAM, self.updates))

    def _moving(self) -> list[torch.Tensor]:
        return [p for p in self.network.parameters() if p.requires_grad]

    def freeze(self) -> None:
        if self.expert.training.step != "adam" and not self.exploring:
            self.network.first.requires_grad_(False)
            self.network.second.requires_grad_(False)

    def _describe(self, episodes: Episodes, log_probs: np.ndarray) -> dict[str, float]:
        return self.goal.describe(episodes) | {"entropy": -float(log_probs.mean())}


def _pooled(slopes: np.ndarray, episodes: Episodes) -> np.ndarray:
    """Of siblings that see the same, the first takes all their slopes: one backward pass serves."""
    firsts, places = episodes.distinct_views()
    pooled = np.zeros_like(slopes)
    pooled[:, firsts] = [np.bincount(places, output) for output in slopes]
    return pooled
