"""Where each parameter and effect sits among a person's dimensions, and in which units."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from ragirl_ray.errors import InputError, Uninformative
from ragirl_ray.inference.estimators.population.formula import Term, name_of
from ragirl_ray.inference.estimators.population.model import Link
from ragirl_ray.inference.evidence.odds.counts import distinct
from ragirl_ray.risk.gamble import Number
from ragirl_ray.stats.space import Space

MOST_DIMENSIONS, MOST_COEFFICIENTS = 32, 128
FURTHEST_START = 4.0  # along an axis; a pooled fit may have run off to its edge
MARGIN = 0.1  # of a parameter's natural size: how far inside its limits the start lies

Entry = tuple[str, Term]  # a parameter, with a term or with none


@dataclass(frozen=True, eq=False)
class Covariates:
    """Each term as a part that differs between people, times a part that differs within them.

    Every part is divided by its size: a number's standard deviation, or 1 for a category.
    """

    terms: dict[str, list[Term]]
    within: dict[Term, Term]  # each term's part
    between: dict[Term, np.ndarray]  # [person]
    sizes: dict[Term, float]  # of the terms, and of their parts within people
    conditions: np.ndarray  # [row]: rows share one where a person has the same parameters
    owners: np.ndarray  # [condition]: the person, in order
    levels: dict[Term, np.ndarray]  # [condition]: the parts within people

    @classmethod
    def of(cls, terms: dict[str, list[Term]], table: pa.Table, people: np.ndarray) -> Self:
        """`people` [row] numbers them from 0."""
        every, firsts = [t for own in terms.values() for t in own], np.unique(people, True)[1]
        values = {factor: factor.values(table) for term in every for factor in term}
        size = {f: 1.0 if f.levels else float(x.std()) for f, x in values.items()}
        varying = {f.column for f, x in values.items() if (x != x[firsts][people]).any()}
        within = {t: tuple(f for f in t if f.column in varying) for t in [(), *every]}
        sizes = {t: float(np.prod([size[f] for f in t])) for t in (*within, *within.values())}

        def part(term: Term, rows: np.ndarray) -> np.ndarray:
            return np.prod([np.ones(len(rows)), *(values[f][rows] / size[f] for f in term)], 0)

        columns = [x for factor, x in values.items() if factor.column in varying]
        numbers, rows = distinct(np.column_stack([people, *columns]))
        order = np.argsort(people[rows], kind="stable")
        levels = {term: part(term, rows[order]) for term in within.values()}
        between = {t: part(tuple(f for f in t if f not in within[t]), firsts) for t in within}
        conditions, owners = np.argsort(order)[numbers], people[rows[order]]
        found = cls(terms, within, between, sizes, conditions, owners, levels)
        for name in terms:
            found._check(name)
        return found

    def slopes(self, parameter: str) -> list[Term]:
        """The parts within people, in which each person has their own effect."""
        parts = (self.within[term] for term in self.terms.get(parameter, []))
        return [part for part in dict.fromkeys(parts) if part]

    def _check(self, parameter: str) -> None:
        """A term needs variation that those before it lack, and people to spare for its error."""
        terms, people = [(), *self.terms[parameter]], self.owners[-1] + 1
        columns = np.array(
            [self.between[t][self.owners] * self.levels[self.within[t]] for t in terms]
        )
        products = columns @ columns.T
        for count, term in enumerate(terms, 1):
            if np.linalg.matrix_rank(products[:count, :count], rtol=1e-10) < count:
                raise Uninformative(
                    f"--effect: {name_of(term)} cannot be told apart from the other terms of "
                    f"{parameter}. Leave one out."
                )
        needed = 1 + sum(not self.within[term] for term in terms)
        if people < needed:
            raise Uninformative(
                f"--effect: the terms of {parameter} need {needed} people, and there are {people}."
            )


@dataclass(frozen=True, eq=False)
class Layout:
    """Standard units: on each link's scale, 0 is the pooled fit and 1 is a large difference."""

    covariates: Covariates
    held: dict[str, float]
    links: dict[str, Link]  # of the free parameters
    origins: dict[str, float]
    units: dict[str, float]

    @classmethod
    def of(cls, space: Space, pooled: Mapping[str, float], covariates: Covariates) -> Self:
        links, origins, units = {}, {}, {}
        for axis in space.axes:
            link = links[axis.name] = Link.of(axis)
            value = axis.value(
                np.clip(axis.place(pooled[axis.name]), -FURTHEST_START, FURTHEST_START)
            )
            if not axis.positive:
                value = np.clip(value, *(axis.limits + MARGIN * axis.unit * np.array([1, -1])))
            origins[axis.name] = float(link(value))
            units[axis.name] = float(np.hypot(axis.unit, value)) if link.linear else 1.0
        found = cls(covariates, space.held, links, origins, units)
        if not 0 < len(found.dimensions) <= MOST_DIMENSIONS:
            raise InputError(
                f"--person lets people differ in 1 to {MOST_DIMENSIONS} free parameters and "
                f"effects within people. This model has {len(found.dimensions)}."
            )
        most = MOST_COEFFICIENTS // len(found.dimensions) - 1
        if (count := np.linalg.matrix_rank(found.design().sum(1)) - 1) > most:
            raise InputError(f"--effect: {count} terms differ between people; the limit is {most}.")
        return found

    @property
    def dimensions(self) -> list[Entry]:
        """A person's own: the parameters, then their slopes."""
        slopes = [(name, part) for name in self.links for part in self.covariates.slopes(name)]
        return [(name, ()) for name in self.links] + slopes

    @property
    def effects(self) -> list[Entry]:
        return [(name, term) for name in self.links for term in self.covariates.terms.get(name, [])]

    def unit(self, entry: Entry) -> float:
        return self.units[entry[0]] / self.covariates.sizes[entry[1]]

    def natural(self, entry: Entry, standard: Number) -> Number:
        """A parameter in its own units, or an effect on its link's scale."""
        name, term = entry
        change = self.unit(entry) * standard
        return change if term else self.links[name].inverse(self.origins[name] + change)

    def values(self, points: np.ndarray, conditions: slice) -> dict[str, Number]:
        """The free parameters [condition, draw], at points [condition, draw, dimension]."""
        places = dict.fromkeys(self.links, 0.0)
        for index, (name, part) in enumerate(self.dimensions):
            places[name] += points[..., index] * self.covariates.levels[part][conditions, None]
        return {name: self.natural((name, ()), place) for name, place in places.items()}

    def design(self) -> np.ndarray:
        """[person, dimension, coefficient]: the coefficients are the centres, then the effects."""
        known, dimensions = self.covariates, self.dimensions
        entries = [(name, ()) for name in self.links] + self.effects
        design = np.zeros((len(known.between[()]), len(dimensions), len(entries)))
        for index, (name, term) in enumerate(entries):
            design[:, dimensions.index((name, known.within[term])), index] = known.between[term]
        return design
