"""A population as plain data: what a fit stores, and what new people are drawn from."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from ragirl_ray.errors import InputError, unknown
from ragirl_ray.estimates import Fit, Person, Record
from ragirl_ray.inference.estimators.population.formula import (
    Term,
    effect_terms,
    name_of,
    values_of,
)
from ragirl_ray.risk import Parameter
from ragirl_ray.risk.gamble import Number
from ragirl_ray.stats.space import Axis

MOST_TYPES = 8


class Link(Record):
    """The scale on which people are normal: a log from a single limit, or a logit between two."""

    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, parameter: Parameter | Axis) -> Self:
        low, high = (limit if np.isfinite(limit) else None for limit in parameter.limits)
        return cls(low=max(low or 0.0, 0.0) if parameter.positive else low, high=high)

    @property
    def linear(self) -> bool:
        return self.low is None and self.high is None

    def __call__(self, value: Number) -> Number:
        with np.errstate(divide="ignore"):
            if self.low is None:
                return value if self.high is None else -np.log(self.high - value)
            above = value - self.low
            return np.log(above) if self.high is None else logit(above / (self.high - self.low))

    def inverse(self, place: Number) -> Number:
        with np.errstate(over="ignore"):
            if self.low is None:
                return place if self.high is None else self.high - np.exp(-place)
            if self.high is None:
                return self.low + np.exp(place)
        return self.low + (self.high - self.low) * expit(place)


def row_name(parameter: str, term: Term) -> str:
    return f"effect:{parameter}:{name_of(term)}" if term else parameter


def level_rows(parameter: str, terms: Sequence[Term]) -> dict[str, Term]:
    """The median person at each level of a category, and the term that leads there."""
    rows: dict[str, Term] = {}
    for factor in (term[0] for term in terms if len(term) == 1 and term[0].levels):
        rows[f"median:{parameter}:{factor.column}[{factor.levels[0]}]"] = ()
        rows[f"median:{parameter}:{factor.column}[{factor.level}]"] = (factor,)
    return rows


class Population(Record):
    links: dict[str, Link]  # every parameter, the fixed ones too
    values: dict[str, float]  # by the name of a fit's row; a spread or effect left out is 0
    terms: dict[str, list[Term]] = {}  # of each parameter's effects
    slopes: dict[str, list[Term]] = {}  # those in which people may differ

    @classmethod
    def of(cls, fit: Fit) -> Self | None:
        return cls.model_validate(fit.population) if fit.population else None

    @classmethod
    def planned(
        cls,
        parameters: Mapping[str, Parameter],
        values: Mapping[str, float],
        effects: Sequence[str] = (),
        covariates: pa.Table | None = None,
    ) -> Self:
        """With no fit. A parameter that `values` leaves out is neutral."""
        terms = effect_terms(effects, covariates, parameters)
        links = {name: Link.of(parameter) for name, parameter in parameters.items()}
        neutral = {name: parameter.neutral for name, parameter in parameters.items()}
        return cls(links=links, values=neutral, terms=terms, slopes=terms).having(values)

    @property
    def types(self) -> int:
        return max((int(n.split(":")[1]) for n in self.values if n.startswith("type:")), default=1)

    @property
    def dimensions(self) -> list[tuple[str, Term]]:
        """What people may differ in: each parameter, and each slope."""
        return [(name, ()) for name in self.links] + _flat(self.slopes)

    def having(self, values: Mapping[str, float]) -> Self:
        """With some values changed. A parameter's own name sets it for every type."""
        known = self._settable()
        for name, value in values.items():
            if name not in known:
                raise unknown("value to set:", name, (n for n in known if "type:" not in n))
            low, high = known[name]
            if not (np.isfinite(value) and low <= value <= high):
                raise InputError(f"set: {name} must lie from {low:g} to {high:g}, not at {value}.")
        kept = {n: values.get(re.sub(r"^type:\d+:", "", n), x) for n, x in self.values.items()}
        changed = self.model_copy(update={"values": kept | dict(values)})
        if abs(changed._shares().sum() - 1) > 1e-6:
            raise InputError("set: the types' shares must sum to 1.")
        if np.linalg.eigvalsh(changed._correlations()).min() < -1e-9:
            raise InputError("set: no population has all of these correlations.")
        return changed

    def truth(self) -> dict[str, float]:
        """The value of each row that a fit to this population could have."""
        rows = {f"spread:{row_name(*each)}": 0.0 for each in self.dimensions}
        rows |= {row_name(*each): 0.0 for each in _flat(self.terms)} | self.values
        if len(shares := self._shares()) > 1:
            for number, share in enumerate(shares.tolist(), 1):
                own = {name: self._centre(name, number) for name in self.links} | {"share": share}
                rows |= {f"type:{number}:{name}": value for name, value in own.items()}
            return rows
        for name, terms in self.terms.items():
            link = self.links[name]
            for row, term in level_rows(name, terms).items():
                effect = rows[row_name(name, term)] if term else 0.0
                rows[row] = float(link.inverse(link(rows[name]) + effect))
        return rows

    def known(
        self, people: Sequence[Person], labels: Sequence[str], covariates: pa.Table | None = None
    ) -> dict[str, np.ndarray]:
        """Each row's parameters. A stranger is the median person of the commonest type."""
        names, who = np.unique(np.asarray(labels, str), return_inverse=True)
        places = self._means(np.full(len(who), self._shares().argmax()), covariates)
        rows = {p.person: {row.parameter: row.estimate for row in p.estimates} for p in people}

        def own(name: str, term: Term) -> np.ndarray:
            found = [rows.get(label, {}).get(row_name(name, term), np.nan) for label in names]
            return np.array(found, float)[who]

        for name, link in self.links.items():
            place = link(own(name, ()))
            for term in self.slopes.get(name, []):
                place = place + own(name, term) * values_of(term, covariates)
            places[name] = np.where(np.isnan(place), places[name], place)
        return self._natural(places)

    def drawn(
        self, people: np.ndarray, covariates: pa.Table | None, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """Each row's parameters, for new people. `people` [row] numbers them from 0."""
        count, shares, dimensions = people.max() + 1, self._shares(), self.dimensions
        places = self._means(
            rng.choice(len(shares), count, p=shares / shares.sum())[people], covariates
        )
        offsets = rng.multivariate_normal(np.zeros(len(dimensions)), self._correlations(), count)
        for (name, term), offset in zip(dimensions, offsets.T, strict=True):
            spread = self.values.get(f"spread:{row_name(name, term)}", 0.0)
            places[name] += spread * offset[people] * (values_of(term, covariates) if term else 1)
        return self._natural(places)

    def _means(self, types: np.ndarray, covariates: pa.Table | None) -> dict[str, np.ndarray]:
        """[row], on each link's scale."""
        numbers = range(1, self.types + 1)
        places = {
            name: link(np.array([self._centre(name, number) for number in numbers], float))[types]
            for name, link in self.links.items()
        }
        for name, term in _flat(self.terms):
            places[name] += self.values.get(row_name(name, term), 0.0) * values_of(term, covariates)
        return places

    def _natural(self, places: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: self.links[name].inverse(place) for name, place in places.items()}

    def _centre(self, name: str, number: int) -> float:
        return self.values[typed if (typed := f"type:{number}:{name}") in self.values else name]

    def _shares(self) -> np.ndarray:
        """[type]. Types that have none share the rest equally."""
        names = (f"type:{number + 1}:share" for number in range(self.types))
        shares = np.array([self.values.get(name, np.nan) for name in names])
        rest = max(1 - np.nansum(shares), 0) / max(np.isnan(shares).sum(), 1)
        return np.nan_to_num(shares, nan=rest)

    def _correlations(self) -> np.ndarray:
        names = [row_name(*each) for each in self.dimensions]
        matrix = np.eye(len(names))
        for (i, a), (j, b) in combinations(enumerate(names), 2):
            given = self.values.get(f"correlation:{a}:{b}", 0.0)
            matrix[i, j] = matrix[j, i] = self.values.get(f"correlation:{b}:{a}", given)
        return matrix

    def _settable(self) -> dict[str, tuple[float, float]]:
        """Each name that `having` takes, and its limits."""
        limits = {
            n: tuple(link.inverse(np.array([-np.inf, np.inf]))) for n, link in self.links.items()
        }
        typed = limits | {"share": (0.0, 1.0)}
        names = [row_name(*each) for each in self.dimensions]
        return (
            limits
            | {f"spread:{name}": (0.0, np.inf) for name in names}
            | {row_name(*each): (-np.inf, np.inf) for each in _flat(self.terms)}
            | {f"correlation:{a}:{b}": (-1.0, 1.0) for a in names for b in names if a != b}
            | {f"type:{n + 1}:{name}": typed[name] for n in range(MOST_TYPES) for name in typed}
        )


def _flat(terms: Mapping[str, list[Term]]) -> list[tuple[str, Term]]:
    return [(name, term) for name, own in terms.items() for term in own]
