"""When training explores, cools, polishes and stops, from what its batches have shown."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from ragirl_ray.envs.spec import SIBLINGS
from ragirl_ray.experts.settings import Expert

BATCHES_PER_ITERATION = 10  # a phase is ended only between iterations
LONGEST_PHASE = 5  # times `explore_batches`, where no budget is given
MOST_POLISH = 2  # times `polish_batches`, likewise
EXPLORING_SHARE = 4  # clipped steps take batches so many times smaller than polishing does
# A rise is too small to wait for under these shares of the return's deviation, and of its size.
OF_DEVIATION, OF_SIZE = 0.02, 0.002


@dataclass
class Schedule:
    """Natural steps explore for a set number of batches, and clipped steps in three phases.

    1. The opening, which a neutral expert skips. An averse one is bold: it seeks the mean until
       that stops rising. One that starts from a trained policy only lets its critic learn.
    2. It seeks its own objective at a steady learning rate, until that stops rising.
    3. The rate cools to zero, over as many batches as were steady.

    With long episodes, every opening begins myopic: it seeks a discounted mean, on small batches.
    That finds a goal fast. The later phases need full batches to see rare failures.
    """

    expert: Expert
    spent: list[int] = field(default_factory=list)  # steps so far, after each batch
    values: list[float] = field(default_factory=list)  # each batch's objective
    means: list[float] = field(default_factory=list)  # and its mean return
    deviation: float = 0.0  # of the latest returns
    headstart: bool = False  # training began from a trained policy
    sighted: int | None = None  # batches that were myopic, once those are over
    began: int = 0  # likewise, those of the whole opening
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
    def bold(self) -> bool:
        return bool(self.expert.training.bold_batches and self.expert.aversion)

    @property
    def opening(self) -> bool:
        needed = self.bold or self.headstart or self.expert.long
        return needed and self.explored == np.inf and not self.began

    @property
    def myopic(self) -> bool:
        return self.expert.long and self.opening and not (self.headstart or self.sighted)

    @property
    def cramped(self) -> bool:
        """Whether the myopic phase took its share of a budget. The rest is then spent sparingly."""
        return bool(
            self.expert.training.max_steps and self.sighted and self.overdue(0, self.sighted)
        )

    @property
    def since(self) -> int:
        """The batches before this phase, until cooling."""
        return self.began or self.sighted or 0

    @property
    def waiting(self) -> bool:
        """Whether only the critic learns, since the policy or the objective is new to it."""
        if self.headstart:
            return self.opening
        return bool(self.sighted) and self.updates < self.since + BATCHES_PER_ITERATION

    @property
    def caution(self) -> float:
        """The share of its aversion that the expert explores with."""
        training = self.expert.training
        if training.step == "clipped":
            return float(self.headstart or not self.opening)
        bold = min(training.bold_batches, training.explore_batches) * (not self.headstart)
        return min(max(2 * self.updates / bold - 1, 0), 1) if bold else 1

    def batch(self, done: int) -> tuple[int, int]:
        """The episodes after so many batches, and how many of them share their random draws.

        Clipped steps gain more from varied draws than from siblings.
        """
        episodes = self.expert.batch_episodes
        if self.expert.training.step != "clipped" or done >= self.explored:
            return episodes, SIBLINGS
        full = self.expert.long and not (self.myopic or self.cramped)
        return episodes if full else episodes // EXPLORING_SHARE, 1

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
        longest = self.batch(done)[0] * self.expert.env.example.horizon
        return not done or self.spent[done - 1] + longest <= training.max_steps

    def overdue(self, since: int, done: int) -> bool:
        """Whether a phase has had its third of the budget that was left, or a myopic one half."""
        training = self.expert.training
        if training.max_steps is None or done <= since:
            return done - since >= LONGEST_PHASE * training.explore_batches
        before = self.spent[since - 1] if since else 0
        parts = 2 if self.expert.long and not (since or self.headstart) else 3
        return parts * (self.spent[done - 1] - before) >= training.max_steps - before

    @property
    def levelled(self) -> bool:
        """Whether the opening or the steady phase has done its work."""
        training, done = self.expert.training, self.updates - self.since
        if not self.opening:
            return done >= training.explore_batches and not self.rising(self.since)
        if self.headstart:
            return done >= training.explore_batches // 4
        return done >= training.bold_batches and not self._rises(self.means[self.since :])

    def move_on(self, hurried: bool) -> None:
        if self.myopic:
            self.sighted = self.updates
            self.began = 0 if self.bold and not self.cramped else self.updates
        elif self.opening:
            self.began = self.updates
        else:
            self.steady, self.hurried = self.updates - self.began, hurried

    def settled(self, gradient_to_noise: float | None, since: float, over: bool) -> bool:
        """Whether polishing, begun after so many batches, leaves neither a gradient nor a rise.

        Noise falls as polishing goes on. When the budget is `over`, the bar is put back to the
        noise of `polish_batches`, since a quicker expert passes with a gradient of that size.
        """
        times = (len(self.values) - since) / max(self.expert.training.polish_batches, 1)
        if gradient_to_noise is None or (times < 1 and not over):
            return False
        bar = np.clip(times, 1, MOST_POLISH) ** 0.5 if over else 1
        return bool(gradient_to_noise <= bar and not self.rising(since))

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
        phases = list(pairwise(sorted({0, self.sighted or 0, self.began, ended})))
        if self.expert.training.step != "clipped" or not self.explored:
            phases = []
        cut = any(self.overdue(first, last - BATCHES_PER_ITERATION) for first, last in phases)
        return self.affords(self.updates - 1) and not (cut or self.cramped)
