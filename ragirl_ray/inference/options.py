"""The options of `ragirl infer`, checked as far as they can be before the log is read."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Real
from typing import Any, Literal, Self, get_args

from ragirl_ray.errors import InputError, unknown
from ragirl_ray.inference.evidence.agent.players import player_of
from ragirl_ray.inference.evidence.sources import Family
from ragirl_ray.model import Problem
from ragirl_ray.readers.logs import Columns
from ragirl_ray.risk import Preference, preference
from ragirl_ray.tasks import Task, is_task, read_task


@dataclass(frozen=True, eq=False)
class Options:
    columns: Columns = Columns()
    risk: tuple[Preference, ...] = ()  # none: the evidence decides
    method: tuple[str, ...] = ()
    gamma: float | None = None  # None: 1, unless the data call for another
    fix: Mapping[str, float] = field(default_factory=dict)
    free: tuple[str, ...] = ("auto",)
    candidate: tuple[str, ...] = ()  # the last of `columns.feature`
    policy: Any = None  # a family's name, a `Player`, or the `Outputs` of one
    probability: tuple[str, ...] = ()
    dynamics: Any = None  # a FiniteMDP, a Task, a file or an environment's name
    task: Task | None = None
    person: str | None = None
    effect: tuple[str, ...] = ()
    types: int | Literal["auto"] = 1

    @classmethod
    def of(cls, **given: Any) -> Self:
        """From the command's options, by their Python names. None is an option left out."""
        parts = [part.name for part in fields(Columns) if part.name != "carry"]
        own = [option.name for option in fields(cls) if option.name != "columns"]
        for name in given.keys() - {*parts, *own}:
            raise unknown("option", name, [*parts, *own, "out"])
        columns = Columns(**{name: given[name] for name in parts if name in given})
        readers = {name: _READERS.get(name, lambda value: value) for name in own}
        read = {n: readers[n](given[n]) for n in own if given.get(n) is not None}
        if candidates := read.get("candidate"):
            columns = replace(columns, feature=(*columns.feature, *candidates))
        return cls(columns, **read)._consistent()

    def _consistent(self) -> Self:
        columns = self.columns
        if "none" in self.free and len(self.free) > 1:
            raise InputError("--free none fits the model as named. Leave out the other --free.")
        if self.candidate and len(self.candidate) == len(columns.feature) and not self.task:
            raise InputError("--candidate needs a --feature beside it, to set the reward's scale.")
        replaced = {
            "candidate": self.candidate,
            "observe": columns.observe,
            "known": columns.known,
            "feature": columns.feature,
            "action-type": columns.action_type == "continuous",
        }
        for name, value in (replaced | {"dynamics": self.dynamics}).items() if self.task else ():
            if value:
                raise InputError(f"--task states the options and their odds. Leave out --{name}.")
        for name in ("task", "dynamics", "policy", "probability", "person"):
            if columns.exogenous and getattr(self, name) not in (None, ()):
                raise InputError(f"--exogenous and --{name} do not go together. Leave one out.")
        if self.probability and self.policy is not None:
            raise InputError("--probability makes the policy known. Leave out --policy.")
        if not self.person and (self.effect or self.types != 1):
            name = "effect" if self.effect else "types"
            raise InputError(f"--{name} describes people. Give --person, the column of who chose.")
        if not self.person:
            return self
        if columns.cluster not in (None, self.person):
            raise InputError("With --person, people are the clusters. Leave out --cluster.")
        # Each person's episodes may well be numbered from 1.
        is_cut = columns.episode or columns.episode_start or columns.episode_length
        episode = dict.fromkeys((self.person, *columns.episode)) if is_cut else ()
        return replace(self, columns=replace(columns, cluster=self.person, episode=tuple(episode)))

    def problem(
        self,
        features: tuple[str, ...],
        labels: tuple[str, ...],
        disturbances: tuple[str, ...] = (),
        extras: Iterable[str] = (),
    ) -> Problem:
        """`labels` name the actions, and `extras` what else could be a feature."""
        candidates = features[len(features) - len(self.candidate) :]
        problem = Problem(
            features,
            1.0 if self.gamma is None else self.gamma,
            dict(self.fix),
            disturbances,
            labels=labels,
            candidates=tuple(f"weight:{name}" for name in candidates),
            extras=tuple(f"weight:{name}" for name in extras if name not in features),
            auto="auto" in self.free,
            discounts=self.gamma is None,
        )
        return problem.freeing(*(name for name in self.free if name not in ("auto", "none")))

    @property
    def family(self) -> Family | None:
        return self.policy if isinstance(self.policy, str) else None  # type: ignore[return-value]

    @property
    def settings(self) -> dict[str, Any]:
        """Those that are text or numbers, which `of` takes back."""
        plain = asdict(self.columns) | {
            "risk": [each.label for each in self.risk],
            "method": self.method,
            "feature": self.columns.feature[: len(self.columns.feature) - len(self.candidate)],
            "candidate": self.candidate,
            "gamma": self.gamma,
            "free": () if self.free == ("auto",) else self.free,
            "fix": dict(self.fix),
            "policy": self.family,
            "probability": self.probability,
            "person": self.person,
            "effect": self.effect,
            "types": None if self.types == 1 else self.types,
        }
        return {name: value for name, value in plain.items() if value}


def _several(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple | set) else (value,)


def numbers(option: str, values: Any) -> dict[str, float]:
    """Values of parameters, by name."""
    if not isinstance(values, Mapping) or not all(isinstance(x, Real) for x in values.values()):
        raise InputError(f"{option} takes a dict of numbers, such as {{'aversion': 0}}.")
    return {name: float(value) for name, value in values.items()}


def _gamma(value: Any) -> float:
    if not isinstance(value, Real):
        raise InputError(f"gamma is a number above 0 and at most 1, not {value!r}.")
    return float(value)


def _texts(option: str, value: Any) -> tuple[str, ...]:
    if not all(isinstance(each, str) for each in _several(value)):
        raise InputError(f"{option} takes text, or a list of texts, not {value!r}.")
    return _several(value)


def _policy(value: Any) -> Any:
    if player := player_of(value):
        return player
    if (value := str(value).lower()) not in get_args(Family):
        raise unknown("policy", value, get_args(Family))
    return value


def _types(value: Any) -> int | str:
    if (text := str(value).strip().lower()) != "auto" and not (text.isdecimal() and int(text)):
        raise InputError(f"--types takes a whole number from 1, or auto, not {value!r}.")
    return text if text == "auto" else int(text)


_READERS: dict[str, Any] = {
    "risk": lambda labels: tuple(dict.fromkeys(map(preference, _several(labels)))),
    "method": lambda names: tuple(dict.fromkeys(str(n).strip().lower() for n in _several(names))),
    "fix": lambda values: numbers("fix", values),
    "gamma": _gamma,
    "free": lambda value: tuple(map(str.strip, _texts("free", value))) or ("auto",),
    "candidate": lambda value: _texts("candidate", value),
    "policy": _policy,
    "probability": lambda value: _texts("probability", value),
    "dynamics": lambda source: read_task(source) if is_task(source) else source,
    "task": read_task,
    "effect": lambda value: _texts("effect", value),
    "types": _types,
}
