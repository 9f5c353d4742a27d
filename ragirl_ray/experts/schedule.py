"""When training explores, cools, polishes and stops, from what its batches have shown."""

from dataclasses import dataclass, field

import numpy as np

from ragirl_ray.experts.settings import Expert

BATCHES_PER_ITERATION = 10  # a phase is ended only between iterations
LONGEST_PHASE = 5  # times `explore_batches`, where no budget is given
MOST_POLISH = 2  # times `polish_batches`, likewise
RETREAT = 0.25  # the share of its aversion that exploring keeps, each time it is misled
# A rise is too small to wait for under these shares of the return's deviation, and of its size.
OF_DEVIATION, OF_SIZE = 0.02, 0.002


@dataclass
class Schedule:
    """Natural steps explore for a set number of batches, and clipped steps in three phases.

    1. The opening, which a neutral expert skips. An averse one is bold: it seeks the mean until
       that stops rising. One that starts from a trained policy only lets its critic learn.
    2. It seeks its own objective at a steady learning rate, until that stops rising.
    3. The rate cools to zero, over as many batches as were steady.
    """

    expert: Expert
    spent: list[int] = field(default_factory=list)  # steps so far, after each batch
    values: list[float] = field(default_factory=list)  # each batch's objective
    means: list[float] = field(default_factory=list)  # and its mean return
    deviation: float = 0.0  # of the latest returns
    headstart: bool = False  # training began from a trained policy
    began: int = 0  # batches of the opening, once it is over
    tried: int = 0  # batches before the latest start from there
    retreats: int = 0
    steady: int | None = None  # likewise, those that were steady
    hurried: bool = False  # the budget ended those, while the objective was rising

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
        return np.inf if self.steady is None else self.began + 2 * self.steady

    @property
    def exploring(self) -> bool:
        return self.updates < self.explored

    @property
    def opening(self) -> bool:
        bold = self.expert.training.bold_batches and self.expert.aversion
        return bool(bold or self.headstart) and self.explored == np.inf and not self.began

    @property
    def caution(self) -> float:
        """The share of its aversion that the expert explores with."""
        training = self.expert.training
        if training.step == "clipped":
            return 0.0 if self.opening and not self.headstart else RETREAT**self.retreats
        bold = min(training.bold_batches, training.explore_batches) * (not self.headstart)
        return min(max(2 * self.updates / bold - 1, 0), 1) if bold else 1

    @property
    def effort(self) -> float:
        """The share of the full learning rate."""
        return max((self.explored - self.updates) / self.steady, 0.0) ** 2 if self.steady else 1.0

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

    def overdue(self, since: int, done: int) -> bool:
        """Whether a phase has had its third of the budget that was left when it began."""
        training = self.expert.training
        if training.max_steps is None or done <= since:
            return done - since >= LONGEST_PHASE * training.explore_batches
        before = self.spent[since - 1] if since else 0
        return 3 * (self.spent[done - 1] - before) >= training.max_steps - before

    @property
    def levelled(self) -> bool:
        """Whether the opening or the steady phase has done its work."""
        training = self.expert.training
        if not self.opening:
            enough = self.updates - self.tried >= training.explore_batches
            return enough and not self.rising(self.tried)
        if self.headstart:
            return self.updates >= training.explore_batches // 4
        return self.updates >= training.bold_batches and not self._rises(self.means)

    @property
    def misled(self) -> bool:
        """Whether the expert does clearly worse than as the opening ended, by its own objective.

        Over long episodes a critic sees a risk that is near, and misses what it costs to put it
        off. Then a very averse expert learns to dither.
        """
        window = 2 * BATCHES_PER_ITERATION
        if not (self.began and self.exploring and self.updates - self.tried >= window):
            return False
        before = np.array(self.values[: self.began][-max(self.began // 3, window) :])
        now = np.array(self.values[-window:])
        error = np.sqrt(before.var() / len(before) + now.var() / len(now))
        fall = before.mean() - now.mean()
        return bool(self.expert.aversion) and fall > max(3 * error, self.deviation / 10)

    def move_on(self, hurried: bool) -> None:
        if self.opening:
            self.began = self.tried = self.updates
        else:
            self.steady, self.hurried = self.updates - self.began, hurried

    def retreat(self) -> None:
        self.retreats, self.tried = self.retreats + 1, self.updates

    def rising(self, since: float) -> bool:
        return self._rises(self.values[int(since) :])

    def _rises(self, values: list[float]) -> bool:
        """Whether the last third of these batches beat the middle third."""
        if (third := len(values) // 3) < 2:
            return True
        recent = np.array(values[-2 * third :])
        # Differences measure the noise without counting a steady drift as part of it.
        error = np.sqrt(np.mean(np.diff(recent) ** 2) / third)
        slight = max(OF_DEVIATION * self.deviation, OF_SIZE * abs(recent.mean()))
        return recent[third:].mean() - recent[:third].mean() > max(error, slight)

    def is_on_course(self) -> bool:
        """Whether this budget would have come the same way, which another one took."""
        ended = self.began + self.steady if self.steady else self.updates
        phases = [(0, self.began), (self.began, ended)]
        if self.expert.training.step != "clipped" or not self.explored:
            phases = []
        cut = any(self.overdue(first, last - BATCHES_PER_ITERATION) for first, last in phases)
        return self.affords(self.updates - 1) and not cut
