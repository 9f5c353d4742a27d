"""Progress for people: bars on a terminal, and plain lines in a log."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from ragirl_ray.store.status import ExpertStatus
from ragirl_ray.sweep.capacity import Size
from ragirl_ray.terminal import Terminal

LINE_SECONDS = 20  # between summaries in a log
COUNT_SECONDS, SURVEY_SECONDS = 1, 5  # between looks at the experts, and at the cluster's nodes


def counts(experts: Sequence[ExpertStatus]) -> dict[str, tuple[int, int]]:
    """Each stage's finished and total work."""
    return {
        "train": (sum(e.converged is not None for e in experts), len(experts)),
        "sample": (sum(e.shards_done for e in experts), sum(e.shards for e in experts)),
        "invert": (sum(e.stage == "done" for e in experts), len(experts)),
    }


class Display:
    def __init__(self, experts: list[ExpertStatus], stages: Sequence[str], quiet: bool) -> None:
        self.experts, self.console, self.size = experts, Terminal(quiet), Size.now()
        self.bars = Progress(
            "{task.description}",
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=self.console,
            refresh_per_second=2,
        )
        self.rows = {stage: self.bars.add_task(stage, total=None) for stage in stages}
        self.started = self.counted = self.surveyed = time.monotonic()

    def say(self, text: str) -> None:
        self.console.print(text, soft_wrap=True)

    def event(self, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        self.say(f"[{minutes:3}:{seconds:02}] {text}")

    def update(self) -> None:
        """It is called for every piece of work, so it seldom looks at all the experts and nodes."""
        if (now := time.monotonic()) - self.surveyed > SURVEY_SECONDS:
            before, self.size, self.surveyed = self.size, Size.now(), now
            if before != self.size:
                self.event(f"The cluster now has {self.size}.")
        if now - self.counted > (COUNT_SECONDS if self.console.is_terminal else LINE_SECONDS):
            self._count()

    def _count(self) -> None:
        now = {stage: pair for stage, pair in counts(self.experts).items() if stage in self.rows}
        for stage, (done, total) in now.items():
            self.bars.update(self.rows[stage], completed=done, total=total)
        self.counted = time.monotonic()
        if not self.console.is_terminal:
            self.event(", ".join(f"{stage} {a}/{b}" for stage, (a, b) in now.items()))

    @contextmanager
    def showing(self) -> Iterator[None]:
        if not self.console.is_terminal:
            yield
            return
        with self.bars:
            self._count()
            yield
            self._count()
