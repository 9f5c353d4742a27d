"""Which columns of a log play which part."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ragirl_ray.errors import InputError, unknown
from ragirl_ray.readers.table import DateOrder, Decimal, loose

CHOICES = {
    "action_type": ("discrete", "continuous"),
    "decimal": ("point", "comma"),
    "date_order": ("day-first", "month-first"),
}


@dataclass(frozen=True)
class Columns:
    """Each part is a column's name or `NAME=EXPRESSION`; docs/input.md is the reference."""

    episode: tuple[str, ...] = ()
    observe: tuple[str, ...] = ()
    action: tuple[str, ...] = ()
    feature: tuple[str, ...] = ()
    step: str | None = None
    cluster: str | None = None
    by: str | None = None
    cut_off: str | None = None  # an expression, without a name
    action_type: Literal["discrete", "continuous"] | None = None
    decimal: Decimal | None = None
    date_order: DateOrder | None = None
    known: tuple[str, ...] = ()  # observed columns that the user vouches were seen before acting
    where: str | None = None  # a condition: the rows that are decisions
    encoding: str | None = None
    episode_start: str | None = None  # a condition: the rows that open an episode
    episode_length: int | None = None
    exogenous: tuple[str, ...] = ()  # outcomes that the action does not move
    carry: tuple[str, ...] = ()  # terms that the caller wants beside the episodes, row by row

    def __post_init__(self) -> None:
        for name in ("episode", "observe", "action", "feature", "known", "exogenous", "carry"):
            value = getattr(self, name) or ()
            specs = (value,) if isinstance(value, str) or not isinstance(value, Iterable) else value
            object.__setattr__(self, name, tuple(_text(name, spec) for spec in specs))
        if isinstance(self.cut_off, bool):
            object.__setattr__(self, "cut_off", str(self.cut_off))
        for name in ("step", "cluster", "by", "cut_off", "where", "encoding", "episode_start"):
            _text(name, getattr(self, name) or "")
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise unknown(name, str(value), choices)
        length = self.episode_length
        if length is not None and (not str(length).isdigit() or not int(length)):
            raise InputError(f"--episode-length is a whole number from 1, not {length!r}.")
        object.__setattr__(self, "episode_length", length and int(length))

    @property
    def words(self) -> set[str]:
        """Whatever may be a column's name in the options, spelt loosely."""
        specs = [*self.episode, *self.observe, *self.action, *self.feature, *self.carry]
        specs += self.exogenous
        single = (self.step, self.cluster, self.by, self.cut_off, self.where, self.episode_start)
        specs += filter(None, single)
        found = (re.findall(r'[^\W\d]\w*|(?<=")[^"]+', re.sub("'.*?'", "", s)) for s in specs)
        return {loose(word) for words in (specs, *found) for word in words}


def _text(option: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"{option} takes text, such as a column's name, not {value!r}.")
    return value
