"""Joins the pieces of episodes that reach the learners, and keeps the latest whole ones."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ragirl_ray.errors import InputError

LONGEST = 100_000  # steps of an episode, while none has ended
UNENDING = (
    f"No episode has ended in {LONGEST:,} steps, and risk is measured on whole episodes. "
    "Give the environment a time limit."
)
PATIENCE = 100  # updates without news of an episode, after which its runner is taken to be lost


class Piece(NamedTuple):
    episode: str
    first: int  # the step that it starts at
    paid: np.ndarray  # [step, reward and surprise]; surprise is -log pi(action)
    ended: bool


@dataclass
class Ledger:
    """Every learner has one, and enters the pieces of all."""

    fewest: int  # of the whole episodes that it keeps
    batches: list[list[np.ndarray]] = field(default_factory=list)  # of those, by their last update
    begun: dict[str, tuple[int, np.ndarray]] = field(default_factory=dict)  # and when last seen
    updates: int = 0

    @property
    def whole(self) -> list[np.ndarray]:
        return [paid for batch in self.batches for paid in batch]

    def enter(self, pieces: list[Piece]) -> dict[str, np.ndarray]:
        """Each of their episodes, from its start to the latest step that follows on unbroken."""
        self.updates += 1
        known, ended = {}, []
        for name, first, paid, ends in sorted(pieces, key=lambda piece: piece.first):
            _, before = self.begun.get(name, (0, paid[:0]))
            if len(before) < first:  # a sample of it was lost
                continue
            known[name] = np.concatenate([before[:first], paid])
            self.begun[name] = self.updates, known[name]
            if ends:
                ended.append(self.begun.pop(name)[1])
        self.begun = {k: v for k, v in self.begun.items() if self.updates - v[0] < PATIENCE}
        self.batches += [ended] if ended else []
        while sum(map(len, self.batches[1:])) >= self.fewest:
            del self.batches[0]
        if not self.batches and max(map(len, known.values()), default=0) > LONGEST:
            raise InputError(UNENDING)
        return known
