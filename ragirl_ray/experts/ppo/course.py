"""When PPO hands over to polishing, when that stops, and whether the expert has converged."""

from dataclasses import dataclass, field

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.experts.ppo.settings import PPOExpert
from ragirl_ray.experts.schedule import MOST_POLISH, Schedule
from ragirl_ray.risk.objective import Objective

LONGEST = 10  # times `explore_batches` of PPO, where no budget is given


@dataclass
class Course:
    expert: PPOExpert
    steps: int = 0
    batches: int = 0  # of PPO
    values: list[float] = field(default_factory=list)  # of each batch in which an episode ended
    deviation: float = 0.0  # of the latest returns
    explored: int | None = None  # how many of the values are PPO's, once it has stopped
    hurried: bool = False  # it was stopped before the objective was seen to be level

    def noted(self, goal: Objective, episodes: Episodes, log_probs: np.ndarray) -> dict[str, float]:
        """Takes in a batch, and describes it."""
        row = goal.describe(episodes) | {"entropy": -float(log_probs.mean())}
        self.values.append(goal.value(episodes, log_probs))
        self.deviation = row["variance"] ** 0.5
        return row

    def affords_ppo(self) -> bool:
        """Half of a budget is kept for polishing."""
        training = self.expert.training
        if training.max_steps is None:
            return self.batches < LONGEST * training.explore_batches
        return 2 * (self.steps + self.expert.ppo_batch_steps) <= training.max_steps

    def ends_exploring(self) -> bool:
        """Its objective is the final one only after `explore_batches`, so it takes half again."""
        enough = self.batches >= 1.5 * self.expert.training.explore_batches
        level = enough and not self._schedule.rising(0)
        if level or not self.affords_ppo():
            self.explored, self.hurried = len(self.values), not level
        return self.explored is not None

    @property
    def polished(self) -> int:
        return len(self.values) - (self.explored or 0)

    def affords_polish(self) -> bool:
        training = self.expert.training
        if training.max_steps is None:
            return self.polished < MOST_POLISH * training.polish_batches
        return self.steps + self.expert.polish_batch_steps <= training.max_steps

    def verdict(self, gradient_to_noise: float | None) -> tuple[bool, bool]:
        """Whether polishing has finished, and whether the expert has converged."""
        over = not self.affords_polish()
        settled = self._schedule.settled(gradient_to_noise, self.explored or 0, over)
        return settled or over, settled and not self.hurried

    @property
    def _schedule(self) -> Schedule:
        return Schedule(self.expert, values=self.values, deviation=self.deviation)
