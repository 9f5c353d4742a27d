"""The job file: find it, read it and check its keys. docs/jobs.md describes each one."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import to_jsonable_python

from ragirl_ray.errors import InputError, unknown
from ragirl_ray.paths import expanded
from ragirl_ray.readers.yaml_file import Loader, not_yes_or_no, read_yaml
from ragirl_ray.sweep.grid import GRID, points

MOST_EXPERTS = 10_000
MOST_EPISODES = 20_000_000  # of one expert
MOST_SIBLINGS = 32

Bundle = dict[str, float]  # amounts of resources, by Ray's names for them


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


class Grouped(float):
    """A number typed as 20.000, which is twenty in some countries and twenty thousand in others."""

    @property
    def doubt(self) -> str:
        return f"{self:.3f} is ambiguous. Write {self * 1000:.0f}, or leave out the decimals."


def _not_grouped(value: Any) -> Any:
    if isinstance(value, Grouped):
        raise ValueError(value.doubt)
    return not_yes_or_no(value)


def refuse_grouped(key: str, given: Mapping[str, Any], read: Mapping[str, Any]) -> None:
    """The same check as a `Whole`'s, for a section that is validated elsewhere."""
    for name, value in given.items():
        if isinstance(value, Grouped) and isinstance(read.get(name), int):
            raise InputError(f"{key}.{name}: {value.doubt}")


Number = Annotated[float, BeforeValidator(not_yes_or_no)]
Whole = Annotated[int, BeforeValidator(_not_grouped)]
Seed = Annotated[Whole, Field(ge=0, lt=2**63)]
Names = Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, fields: Any) -> Any:
        if not isinstance(fields, Mapping):
            return fields
        return {k: v for k, v in fields.items() if v is not None or k not in cls.model_fields}


class Need(Section):
    """What one trial or one task reserves."""

    cpus: Annotated[Whole, Field(ge=1)] = 1
    memory_gb: Annotated[Number, Field(ge=0)] = 0
    custom: dict[str, Annotated[Number, Field(gt=0)]] = {}  # from `ray start --resources`

    @property
    def bundle(self) -> Bundle:
        memory = {"memory": round(self.memory_gb * 2**30)} if self.memory_gb else {}
        return {**self.custom, "CPU": self.cpus, **memory}


class TrialNeed(Need):
    gpus: Annotated[Number, Field(ge=0, le=1)] = 0  # an expert has one learner

    @property
    def bundle(self) -> Bundle:
        return super().bundle | ({"GPU": self.gpus} if self.gpus else {})


class Resources(Section):
    trial: TrialNeed = TrialNeed()
    task: Need = Need()


class Recovered(Section):
    """A folder of `infer`, and which of its groups."""

    folder: str
    group: str | None = None


def _folder(value: Any) -> Any:
    return value if isinstance(value, Mapping | Recovered) else {"folder": str(value)}


class Experiment(Section):
    """One point of its grid."""

    env: str
    env_options: dict[str, Any] = {}
    weights: dict[str, Number] | None = None
    horizon: Annotated[Whole, Field(ge=1)] | None = None
    objective: Annotated[Recovered, BeforeValidator(_folder)] | None = None
    risk: str = ""  # only `objective` may leave this and `aversion` empty
    risk_options: dict[str, Number] = {}
    aversion: Annotated[list[Number], BeforeValidator(_listed), Field(min_length=1)] = []
    temperature: Number | None = None
    gamma: Number = 1.0
    episodes: Annotated[Whole, Field(ge=1, le=MOST_EPISODES)] | None = None
    siblings: Annotated[Whole, Field(ge=1, le=MOST_SIBLINGS)] | None = None
    algorithm: Literal["natural", "ppo"] = "natural"
    rllib: dict[str, Any] = {}
    training: dict[str, Any] = {}
    methods: Names | None = None
    fit: Names | None = None
    fix: dict[str, Number] | None = None
    resources: Resources | None = None

    @property
    def label(self) -> str:
        """`risk`, with its options."""
        options = ", ".join(f"{key}={value}" for key, value in self.risk_options.items())
        return f"{self.risk}({options})" if options else self.risk


class Job(Section):
    name: str = "sweep"
    seeds: Annotated[list[Seed], BeforeValidator(_listed), Field(min_length=1)] = [0]
    resources: Resources = Resources()
    callbacks: Annotated[list[Any], BeforeValidator(_listed), Field(exclude=True)] = []
    experiments: Annotated[list[Experiment], Field(min_length=1)]  # each point of each grid

    _written: list[Any] = []  # the experiments, with their grids
    _origins: list[tuple[int, dict[str, Any]]] = []

    @property
    def origins(self) -> list[tuple[int, dict[str, Any]]]:
        """For each of `experiments`, its place in the file and what its grids chose."""
        return self._origins

    @property
    def settings(self) -> dict[str, Any]:
        """For the record. It has no callback, since those decide no result and may hold keys."""
        fields = self.model_dump(mode="json", exclude_unset=True)
        if len(self._written) < len(self._origins) or any(chosen for _, chosen in self._origins):
            fields["experiments"] = self._written
        return fields

    @classmethod
    def checked(cls, fields: Any) -> Self:
        if not isinstance(fields, Mapping):
            raise InputError("A job needs the key `experiments`, with a list under it.")
        fields, written = dict(fields), fields.get("experiments")
        if isinstance(seeds := fields.get("seeds"), Mapping) and GRID in seeds:
            fields["seeds"] = [point.value for point in points(seeds, MOST_EXPERTS + 1, ("seeds",))]
        origins: list[Any] = []
        if isinstance(written, list | tuple):
            origins, fields["experiments"] = _points_of(written)
        return cls._validated(fields, origins, _plain(written))

    @classmethod
    def _validated(cls, fields: dict[str, Any], origins: list[Any], written: Any) -> Self:
        places = [place for place, _ in origins]
        try:
            job = cls.model_validate(fields)
        except ValidationError as error:
            raise described(error, places) from None
        for place, experiment in zip(places, job.experiments, strict=True):
            needed = ["risk"] * bool(experiment.risk_options or not experiment.objective)
            for key in needed + ["aversion"] * (not experiment.objective):
                if not getattr(experiment, key):
                    raise InputError(f"experiments[{place}].{key} is missing.")
        count = len(job.seeds) * sum(len(e.aversion) or 1 for e in job.experiments)
        if count > MOST_EXPERTS:
            raise InputError(f"experiments: {count} experts are past the limit of {MOST_EXPERTS}.")
        job._origins, job._written = origins, written
        return job

    def with_options(self, seeds: list[int] | None, prices: Mapping[str, Any]) -> Self:
        """This job with other seeds, and with `prices` among each trading experiment's options."""
        fields = self.model_dump(exclude_unset=True) | {"callbacks": self.callbacks}
        if seeds is not None:
            fields["seeds"] = seeds
        trading = [e for e in fields["experiments"] if e["env"].lower() == "trading"]
        if prices and not trading:
            raise InputError(f"--{next(iter(prices))} is for trading, and this job has none.")
        for experiment in trading if prices else []:
            experiment["env_options"] = {**experiment.get("env_options", {}), **prices}
        return self._validated(fields, self._origins, self._written)


def _points_of(written: Sequence[Any]) -> tuple[list[tuple[int, dict[str, Any]]], list[Any]]:
    """Each point's origin, and its keys."""
    origins: list[tuple[int, dict[str, Any]]] = []
    experiments = []
    for place, experiment in enumerate(written):
        try:
            for keys, chosen in points(experiment, MOST_EXPERTS + 1):
                origins.append((place, _plain(chosen)))
                experiments.append(keys)
        except InputError as error:
            raise InputError(f"experiments[{place}]: {error}") from None
        except RecursionError:
            raise InputError(f"experiments[{place}] contains itself.") from None
        if len(origins) > MOST_EXPERTS:
            raise InputError(f"experiments: the grid is past the limit of {MOST_EXPERTS} experts.")
    return origins, experiments


def _plain(value: Any) -> Any:
    """As JSON holds it."""

    def listed(other: Any) -> Any:
        if isinstance(other, range) or hasattr(other, "tolist"):
            return list(other) if isinstance(other, range) else other.tolist()
        raise InputError(
            f"A job holds numbers, text, lists and mappings, and no {type(other).__name__}. To try "
            f"several values, write {{{GRID}: [...]}}."
        )

    return to_jsonable_python(value, fallback=listed, bytes_mode="hex")


def described(error: ValidationError, places: Sequence[int] = ()) -> InputError:
    """The first fault, by its key. A misspelt key comes before the missing key that it causes.

    `places` has each experiment's place in the file.
    """
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path: list[Any] = list(fault["loc"])
    if places and path[0] == "experiments" and path[1:]:
        path[1] = places[path[1]]
    *above, last = path or ("",)
    key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).lstrip(".")
    if fault["type"] == "extra_forbidden":
        sections: dict[str, type[Section]] = {
            "": Job,
            "experiments": Experiment,
            "resources": Resources,
            "trial": TrialNeed,
            "objective": Recovered,
        }
        section = sections.get(next((p for p in above[::-1] if isinstance(p, str)), ""), Need)
        return InputError(f"{key}: {unknown('key', str(last), section.model_fields)}")
    if fault["type"] in ("missing", "too_short"):
        return InputError(f"{key} is {'missing' if fault['type'] == 'missing' else 'empty'}.")
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    return InputError(f"{key}: {message}." if key else f"{message}.")


class _Loader(Loader):
    """Reads numbers by `_number`."""


def _number(loader: _Loader, node: yaml.ScalarNode) -> float | str:
    """As people mean it. To YAML 1.1, 010 is eight and 1:30 is ninety."""
    if ":" in (text := node.value.replace("_", "")):
        return node.value
    if re.fullmatch(r"[-+]?\d+", text):
        return int(text)
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", text):
        return Grouped(text)
    return yaml.SafeLoader.yaml_constructors[node.tag](loader, node)


for _kind, _pattern in {"int": r"\d+", "float": r"\d+\.?\d*[eE][-+]?\d+"}.items():
    _tag = f"tag:yaml.org,2002:{_kind}"  # PyYAML would read 08 and 5e-4 as text
    _Loader.add_implicit_resolver(_tag, re.compile(f"[-+]?{_pattern}$"), list("-+0123456789"))
    _Loader.add_constructor(_tag, _number)


def find_job(name: str | Path) -> Path:
    """A file, or else one of the jobs that come with the package."""
    if (path := expanded(name)).is_file():
        return path.absolute()
    package = Path(__file__).parents[1]
    home = package / "jobs" if (package / "jobs").is_dir() else package.parent / "jobs"
    carried = {file.stem: file for file in sorted(home.glob("*.yaml"))}
    if str(name) not in carried:
        raise InputError(f"There is no job file {name}. Built-in jobs: {', '.join(carried)}.")
    return carried[str(name)]


def read_job(path: Path) -> Job:
    fields = read_yaml(path, _Loader)
    return Job.checked({"name": path.stem} | fields if isinstance(fields, dict) else fields)
