"""When training explores, cools, polishes and stops, from what its batches have shown."""

from dataclasses import dataclass, field

import numpy as np

from ragirl_ray.experts.settings import Expert

BATCHES_PER_ITERATION = 10  # a phase is ended only between iterations
LONGEST_STEADY = 5  # times `explore_batches`, where no budget is given
MOST_POLISH = 2  # times `polish_batches`, likewise
# A rise is too small to wait for under these shares of the return's deviation, and of its size.
OF_DEVIATION, OF_SIZE = 0.02, 0.002


@dataclass
class Schedule:
    """Natural steps explore for a set number of batches. Clipped steps keep a steady learning rate
    until the objective stops rising, and then cool it to zero over as many batches again.
    """

    expert: Expert
    spent: list[int] = field(default_factory=list)  # steps so far, after each batch
    values: list[float] = field(default_factory=list)  # each batch's objective
    deviation: float = 0.0  # of the latest returns
    steady: int | None = None  # batches before cooling, once it has begun
    hurried: bool = False  # the budget began it, while the objective was rising

    @property
    def updates(self) -> int:
        return len(self.spent)

    @property
    def steps(self) -> int:
        return self.spent[-1] if self.spent else 0

    @property
    def explored(self) -> float:
        """The batches before polishing; infinite until that is known."""
        training = self.expert.training
        if training.step != "clipped" or not training.explore_batches:
            return training.explore_batches
        return np.inf if self.steady is None else 2 * self.steady

    @property
    def exploring(self) -> bool:
        return self.updates < self.explored

    @property
    def effort(self) -> float:
        """The share of the full learning rate."""
        return 1.0 if self.steady is None else max(2 - self.updates / self.steady, 0.0) ** 2

    @property
    def over(self) -> bool:
        return bool(self.updates) and not self.affords(self.updates)

    def affords(self, done: int) -> bool:
        """Whether the budget holds another batch after so many, however long its episodes run."""
        training = self.expert.training
        if training.max_steps is None:
            return done < self.explored + MOST_POLISH * training.polish_batches
        longest = self.expert.episodes(done < self.explored) * self.expert.env.example.horizon
        return not done or self.spent[done - 1] + longest <= training.max_steps

    def must_cool(self, done: int) -> bool:
        """Cooling and polishing each need about as many steps as went before."""
        training = self.expert.training
        if training.max_steps is None:
            return done >= LONGEST_STEADY * training.explore_batches
        return 3 * self.spent[done - 1] >= training.max_steps

    @property
    def levelled(self) -> bool:
        return self.updates >= self.expert.training.explore_batches and not self.rising(0)

    def rising(self, since: float) -> bool:
        """Whether the last third of the batches since then beat the middle third."""
        values = np.array(self.values[int(since) :])
        if (third := len(values) // 3) < 2:
            return True
        recent = values[-2 * third :]
        # Differences measure the noise without counting a steady drift as part of it.
        error = np.sqrt(np.mean(np.diff(recent) ** 2) / third)
        slight = max(OF_DEVIATION * self.deviation, OF_SIZE * abs(recent.mean()))
        return recent[third:].mean() - recent[:third].mean() > max(error, slight)

    def is_on_course(self) -> bool:
        """Whether this budget would have come the same way, which another one took."""
        free = (self.steady or self.updates) - BATCHES_PER_ITERATION
        cooled = self.expert.training.step == "clipped" and self.explored and free > 0
        return self.affords(self.updates - 1) and not (cooled and self.must_cool(free))
