"""What a task says, checked as far as it can be without a log."""

import math
import unicodedata
from collections.abc import Mapping
from functools import cached_property
from itertools import product
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ragirl_ray.errors import InputError, unknown

PAYOFF = "payoff"
MOST_VALUES = 1_000_000
MOST_OUTCOMES = 2000
MOST_STARTS = 250_000
MOST_STEPS = 10_000


def _text(value: Any) -> Any:
    """A dict from Python may hold numbers and truth values where a file holds their text."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    return str(value) if isinstance(value, int | float | np.number) else value


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]


def _by_feature(pays: Any) -> Any:
    """A plain 0 names no feature, so that it suits a task of any features."""
    if isinstance(pays, Mapping):
        return pays
    return {} if pays is None or as_number(str(pays)) == 0 else {PAYOFF: pays}


def as_number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


def plain_label(label: str) -> float | str:
    """What 1, 1.0 and True share, or Left and left."""
    text = unicodedata.normalize("NFKC", label).strip().casefold().removesuffix(",0")
    number = as_number({"true": "1", "false": "0"}.get(text, text))
    return text if number is None else number


Text = Annotated[str, BeforeValidator(_text), Field(min_length=1)]
Starts = dict[Text, Annotated[list[Text], BeforeValidator(_listed), Field(min_length=1)]]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, fields: Any) -> Any:
        if not isinstance(fields, Mapping):
            raise ValueError(f"It must be a mapping, with the keys {', '.join(cls.model_fields)}.")
        spelt = {str(key).strip().lower(): value for key, value in fields.items()}
        if len(spelt) < len(fields):
            raise ValueError("It repeats a key.")
        for key in spelt.keys() - cls.model_fields.keys():
            raise unknown("key", key, cls.model_fields)
        return {key: value for key, value in spelt.items() if value is not None}


class Outcome(Section):
    chance: Text | None = None  # None: what the others leave
    pays: Annotated[dict[Text, Text], BeforeValidator(_by_feature)] = {}
    next: dict[Text, Text] | None = None  # None: the episode ends
    name: Text | None = None


class Task(Section):
    options: dict[Text, Annotated[list[Outcome], BeforeValidator(_listed), Field(min_length=1)]]
    wealth: Text | None = None
    available: dict[Text, Text] = {}
    start: Annotated[list[Starts], BeforeValidator(_listed)] = []
    horizon: Annotated[int, Field(ge=1)] | None = None

    @classmethod
    def checked(cls, fields: Any) -> Self:
        if _too_large(fields):
            raise InputError(f"A task holds at most {MOST_VALUES:,} values.")
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            fault = error.errors()[0]
            problem = fault["msg"].removeprefix("Value error, ").rstrip(".")
            raise InputError(f"{_place(fault['loc'])}{problem}.".replace("?.", "?")) from None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if len(self.options) < 2:
            raise ValueError("A task needs at least two options")
        if len(self.outcomes) > MOST_OUTCOMES:
            raise ValueError(f"A task has at most {MOST_OUTCOMES:,} outcomes in all")
        if (self.horizon or 0) > MOST_STEPS:
            raise ValueError(
                f"horizon: It is at most {MOST_STEPS:,}. For a task with no last step, leave it "
                "out and give a gamma below 1"
            )
        if len(set(map(plain_label, self.options))) < len(self.options):
            raise ValueError(f"Two of the options {', '.join(self.options)} are the same label")
        for label, outcomes in self.options.items():
            if sum(outcome.chance is None for outcome in outcomes) > 1:
                raise ValueError(f"option {label}: Only one outcome may leave out its chance")
        for label in self.available:
            if self.number(label) < 0:
                raise ValueError(f"available: {unknown('option', label, self.labels)}")
        if not self.features:
            raise ValueError("No outcome pays anything")
        if sum(math.prod(map(len, entry.values())) for entry in self.start) > MOST_STARTS:
            raise ValueError(f"start: It lists more than {MOST_STARTS:,} states")
        return self

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The options in sorted order, which numbers the actions."""
        plain = {label: plain_label(label) for label in self.options}
        numbered = not any(isinstance(each, str) for each in plain.values())
        return tuple(sorted(plain, key=plain.__getitem__ if numbered else str.casefold))

    def number(self, label: str) -> int:
        """The action that a label means, or -1."""
        return self._numbers.get(plain_label(label), -1)

    @cached_property
    def _numbers(self) -> dict[float | str, int]:
        return {plain_label(label): number for number, label in enumerate(self.labels)}

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for outcomes in self.options.values() for outcome in outcomes]

    @cached_property
    def features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for outcome in self.outcomes for name in outcome.pays))

    @cached_property
    def disturbances(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(outcome.name for outcome in self.outcomes if outcome.name))

    @property
    def sequential(self) -> bool:
        return any(outcome.next is not None for outcome in self.outcomes)

    @property
    def expressions(self) -> list[str]:
        found = [self.wealth, *self.available.values()]
        for each in self.outcomes:
            moves = each.next or {}
            found += [each.chance, *each.pays.values(), *moves, *moves.values()]
        return [text for text in dict.fromkeys(found) if text and as_number(text) is None]

    def first_states(self) -> list[dict[str, str]]:
        """`start`, where an entry with lists stands for every combination of their values."""
        return [
            dict(zip(entry, values, strict=True))
            for entry in self.start
            for values in product(*entry.values())
        ]


def _too_large(fields: Any) -> bool:
    """Counted before anything is copied: YAML's aliases let a small file stand for a vast one."""
    parts = [fields]
    for part in parts:
        if isinstance(part, Mapping | list | tuple):
            parts += part.values() if isinstance(part, Mapping) else part
        if len(parts) > MOST_VALUES:
            return True
    return False


def _place(keys: tuple[Any, ...]) -> str:
    words = [str(key) for key in keys]
    if keys[:1] == ("options",) and keys[1:]:
        outcome = [f"outcome {key + 1}" for key in keys[2:3] if isinstance(key, int)]
        words = [f"option {keys[1]}", *outcome, *words[3:]]
    return f"{', '.join(words)}: " if words else ""
