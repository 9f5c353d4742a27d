"""A fitted population as rows of estimates, as people, and as plain data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from ragirl_ray.estimates import Estimate, Person
from ragirl_ray.inference.estimators.population.coefficients import Coefficients, Contrast
from ragirl_ray.inference.estimators.population.gibbs import Posterior
from ragirl_ray.inference.estimators.population.layout import Entry, Layout
from ragirl_ray.inference.estimators.population.model import Link, Population, level_rows, row_name
from ragirl_ray.inference.estimators.rows import held_at
from ragirl_ray.model.problem import TEMPERATURE
from ragirl_ray.risk import Parameter

NORMAL_ENDS = ndtri([0.5, 0.025, 0.975])


@dataclass(frozen=True, eq=False)
class Summary:
    layout: Layout
    coefficients: Coefficients
    parameters: dict[str, Parameter]  # all of them, in the order of their rows
    noiseless: bool  # nobody made a mistake, so the temperature has no lower bound

    @cached_property
    def estimates(self) -> list[Estimate]:
        return [*self.means, *self._spreads()]

    @cached_property
    def means(self) -> list[Estimate]:
        """The centres and effects."""
        held, types = self.layout.held, len(self._order)
        rows = [
            held_at(name, held[name]) if name in held else self._centre(name, name)
            for name in self.parameters
            if name in held or types == 1
        ]
        rows += self._types() if types > 1 else self._levels()
        return [*rows, *map(self._effect, self.layout.effects)]

    def people(self, labels: Sequence[str]) -> list[Person]:
        posterior, dimensions = self._posterior, self.layout.dimensions
        deviations = np.sqrt(self.coefficients.people_variances)
        ends = posterior.people.mean[..., None] + deviations[..., None] * NORMAL_ENDS
        columns = [self.layout.natural(entry, ends[:, k]) for k, entry in enumerate(dimensions)]
        names = [row_name(*entry) for entry in dimensions]
        chances = posterior.chances[:, self._order if len(self._order) > 1 else []]
        return [
            Person(person=label, estimates=list(map(_row, names, own)), chances=chance.tolist())
            for label, chance, *own in zip(labels, chances, *columns, strict=True)
        ]

    @property
    def population(self) -> Population:
        known, covariance = self.layout.covariates, self._posterior.covariance
        derived = {row.parameter for row in self._levels()}
        values = {
            row.parameter: row.estimate
            for row in self.estimates
            if row.estimate is not None and row.parameter not in derived
        }
        names, spreads = (
            [row_name(*e) for e in self.layout.dimensions],
            covariance.diagonal() ** 0.5,
        )
        for (i, a), (j, b) in combinations(enumerate(names), 2):
            values[f"correlation:{a}:{b}"] = covariance[i, j] / (spreads[i] * spreads[j])
        if len(self._order) > 1:  # for a type that `--set` adds
            values |= {name: values[f"type:1:{name}"] for name in self.layout.links}
        links = {name: Link.of(each) for name, each in self.parameters.items()}
        terms = {name: own for name, own in known.terms.items() if name in self.layout.links}
        slopes = {name: known.slopes(name) for name in terms}
        return Population(links=links, values=values, terms=terms, slopes=slopes)

    @property
    def _posterior(self) -> Posterior:
        return self.coefficients.posterior

    @cached_property
    def _order(self) -> list[int]:
        """The types, from the lowest value of the first free parameter that is not a weight."""
        leader = min(self.layout.links, key=lambda name: name.startswith("weight:"))
        types = range(len(self._posterior.design))
        return sorted(types, key=lambda kind: self._contrast([(leader, ())], kind).estimate)

    def _contrast(self, entries: list[Entry], kind: int = 0) -> Contrast:
        """The sum of a type's centres and of effects."""
        types = len(self._posterior.design)
        centres = [
            t == kind and (name, ()) in entries for t in range(types) for name in self.layout.links
        ]
        effects = [entry in entries for entry in self.layout.effects]
        found = self.coefficients.contrast(np.array(centres + effects, float))
        unbounded = self.noiseless and entries[0][0] == TEMPERATURE.name
        return replace(found, error=np.inf) if unbounded else found

    def _centre(self, row: str, name: str, kind: int = 0, effect: Entry | None = None) -> Estimate:
        ends = self._contrast([(name, ()), *filter(None, [effect])], kind).ends
        return _row(
            row,
            self.layout.natural((name, ()), ends),
            reliability=self._reliability((name, ())) if row == name else None,
        )

    def _levels(self) -> Iterator[Estimate]:
        for name in self.layout.links:
            for row, term in level_rows(name, self.layout.covariates.terms.get(name, [])).items():
                yield self._centre(row, name, effect=(name, term))

    def _types(self) -> Iterator[Estimate]:
        for number, kind in enumerate(self._order, 1):
            for name in self.layout.links:
                yield self._centre(f"type:{number}:{name}", name, kind)
            shares = self._posterior.draws.shares[:, kind]
            yield _row(
                f"type:{number}:share", [shares.mean(), *np.quantile(shares, [0.025, 0.975])]
            )

    def _effect(self, entry: Entry) -> Estimate:
        contrast = self._contrast([entry])
        return _row(
            row_name(*entry),
            self.layout.natural(entry, contrast.ends),
            p_value=contrast.p_value,
            reliability=self._reliability(entry) if entry in self.layout.dimensions else None,
        )

    def _spreads(self) -> Iterator[Estimate]:
        for entry, draws in zip(
            self.layout.dimensions, self._posterior.draws.spreads.T, strict=True
        ):
            ends = [np.median(draws), *shortest(draws)]
            if np.isinf(self._contrast([entry]).error):
                ends = [ends[0], 0, np.inf]
            yield _row(f"spread:{row_name(*entry)}", self.layout.unit(entry) * np.array(ends))

    def _reliability(self, entry: Entry) -> float:
        people, index = self._posterior.people, self.layout.dimensions.index(entry)
        real = people.mean[:, index].var(ddof=1)
        return float(real / (real + people.covariance[:, index, index].mean()))


def shortest(spreads: np.ndarray) -> tuple[float, float]:
    """The shortest interval that holds 95% of these draws. It may reach down to 0.

    A spread's posterior leans to the right, so equal tails would mostly miss by being too high.
    """
    below = np.linspace(0, 0.05, 10, endpoint=False)
    lows, highs = np.quantile(spreads, [below, below + 0.95])
    lows[0] = 0
    best = (highs - lows).argmin()
    return lows[best], highs[best]


def _row(name: str, ends: Sequence[float] | np.ndarray, **more: float | None) -> Estimate:
    estimate, low, high = map(float, ends)
    fields = {"parameter": name, "estimate": estimate, "low": low, "high": high}
    return Estimate.model_validate(fields | more)
