"""Which columns of a log play which part."""

from dataclasses import dataclass
from typing import Literal

from ragirl_ray.errors import unknown
from ragirl_ray.readers.table import DateOrder, Decimal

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

    def __post_init__(self) -> None:
        for name in ("episode", "observe", "action", "feature", "known"):
            value = getattr(self, name) or ()
            object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        if isinstance(self.cut_off, bool):
            object.__setattr__(self, "cut_off", str(self.cut_off))
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise unknown(name, str(value), choices)

    @property
    def mentioned(self) -> list[str]:
        """Every name and expression given."""
        single = filter(None, (self.step, self.cluster, self.by, self.cut_off))
        return [*self.episode, *self.observe, *self.action, *self.feature, *single]
