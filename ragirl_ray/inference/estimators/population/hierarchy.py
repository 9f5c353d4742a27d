"""One agent's population, fitted roughly or in full."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ragirl_ray.estimates import Estimate, Finding, Fit
from ragirl_ray.inference.estimators.likelihood import diagnostics as pooled
from ragirl_ray.inference.estimators.likelihood.candidates import Candidate
from ragirl_ray.inference.estimators.likelihood.identification import Held
from ragirl_ray.inference.estimators.likelihood.space import space_of
from ragirl_ray.inference.estimators.likelihood.study import Study
from ragirl_ray.inference.estimators.population import diagnostics
from ragirl_ray.inference.estimators.population.coefficients import Coefficients
from ragirl_ray.inference.estimators.population.crowd import Crowd, noise_of
from ragirl_ray.inference.estimators.population.gibbs import Posterior
from ragirl_ray.inference.estimators.population.held_out import LeftOut
from ragirl_ray.inference.estimators.population.integration import Integral, Integration, Start
from ragirl_ray.inference.estimators.population.layout import Layout
from ragirl_ray.inference.estimators.population.model import row_name
from ragirl_ray.inference.estimators.population.odds import OddsError, odds_error
from ragirl_ray.inference.estimators.population.panel import Panel
from ragirl_ray.inference.estimators.population.sites import Sites
from ragirl_ray.inference.estimators.population.summary import Summary
from ragirl_ray.inference.estimators.rows import either_sign, opposite
from ragirl_ray.inference.estimators.solution import Solution
from ragirl_ray.stats.comparison import HeldOut, calibration
from ragirl_ray.stats.criterion import Peak
from ragirl_ray.stats.levels import LEAST_LEAD
from ragirl_ray.stats.search import climb
from ragirl_ray.stats.space import Space


@dataclass(frozen=True, eq=False)
class Hierarchy:
    crowd: Crowd
    candidate: Candidate  # the pooled fit, with the population's agent
    origin: dict[str, float]  # where the people start
    left_out: list[Finding]  # notes on other preferences
    narrower: "Hierarchy | None" = None  # whose people it starts from

    @classmethod
    def of(cls, crowd: Crowd, candidate: Candidate, left_out: list[Finding]) -> Self:
        return cls(crowd, candidate, _tempered(candidate).values, left_out)

    def freeing(self, name: str) -> Self:
        wide = replace(self.candidate, agent=self.candidate.agent.freeing(name))
        origin = self.origin | {name: wide.agent.parameters[name].neutral}
        return replace(self, candidate=wide, origin=origin, narrower=self)

    @cached_property
    def panel(self) -> Panel:
        crowd = self.crowd
        layout = Layout.of(_space(crowd.study, self.candidate)[0], self.origin, crowd.covariates)
        return Panel(crowd.study, self.candidate.agent, layout, crowd.cells)

    @cached_property
    def rough(self) -> list[Estimate]:
        """The centres and effects, at a part of the cost of the solution, which goes on from it."""
        return self._summary(*self._integration.rough[:2])[0].means

    @cached_property
    def held_out(self) -> LeftOut:
        return LeftOut.of(self.crowd.cells, self._integral.left_out, self.crowd.study.task)

    @cached_property
    def _integration(self) -> Integration:
        panel, start = self.panel, None
        if other := self.narrower:
            shared = [panel.layout.dimensions.index(each) for each in other.panel.layout.dimensions]
            start = Start(other._integral.posterior, shared)
        return Integration(panel.blocks, panel.layout.design(), panel.cells.counts.sum(), start)

    @cached_property
    def _integral(self) -> Integral:
        return self._integration.finished(len(self.panel.layout.links), self.crowd.people.types)

    def _summary(self, sites: Sites, posterior: Posterior) -> tuple[Summary, OddsError]:
        panel, people = self.panel, posterior.people.mean
        odds = odds_error(panel, people, self.crowd.odds_errors)
        coefficients = Coefficients(sites, posterior, odds.slopes)
        noiseless = panel.flawless(people)
        return Summary(panel.layout, coefficients, panel.agent.parameters, noiseless), odds

    @cached_property
    def solution(self) -> Solution:
        study, candidate, integral = self.crowd.study, self.candidate, self._integral
        summary, odds = self._summary(integral.sites, integral.posterior)
        agent, held_out = candidate.agent, self.held_out
        (fitted, flexible), scores = held_out.yardstick(study.task), held_out.by_person()
        people = zip(
            summary.people(self.crowd.labels), scores <= held_out.by_chance(study.task), strict=True
        )
        fit = agent.described(
            "likelihood",
            estimates=summary.estimates,
            gradients=study.source,
            log_likelihood=integral.log_likelihood,
            held_out=scores.sum() / held_out.counts.sum(),
            calibration=calibration(held_out.chances, held_out.counts),
            unexplained=pooled.unexplained(fitted, flexible),
            people=[each.model_copy(update={"unpredicted": bool(worse)}) for each, worse in people],
            population=summary.population.model_dump(mode="json"),
        )
        # Rough odds would make even the true preference a misfit.
        misfit = diagnostics.rough_odds(odds.blur) or pooled.misfit(fitted, flexible, study.stated)
        fit = fit.plus(misfit, *self._findings(fit), *self.left_out)
        if opposite(agent, candidate.peaks[0], candidate.peaks):
            fit = either_sign(fit, agent.scale_setter)
        return Solution(agent, fit, HeldOut(scores), unknowns=len(summary.layout.dimensions))

    def _findings(self, fit: Fit) -> list[Finding | None]:
        crowd, agent, integral = self.crowd, self.candidate.agent, self._integral
        layout, types = self.panel.layout, len(integral.posterior.design)
        names = (row_name(*entry) for entry in layout.dimensions)
        unsettled = diagnostics.unsettled(dict(zip(names, integral.drifts.tolist(), strict=True)))
        doubts = *_space(crowd.study, self.candidate)[1], unsettled
        fitted = *layout.links, *noise_of(agent.problem)
        origins = {factor.column: factor.reference for _, term in layout.effects for factor in term}
        return [
            pooled.SEPARATED if integral.log_likelihood > -LEAST_LEAD else None,
            diagnostics.strayed(agent.preference.label) if integral.strayed else None,
            pooled.stationary(agent),
            *(diagnostics.with_dependants(each, fit) for each in doubts if each),
            diagnostics.effects_unfitted([n for n in crowd.covariates.terms if n not in fitted]),
            diagnostics.reference(origins),
            diagnostics.types_found(types) if crowd.people.types == "auto" else None,
            diagnostics.absent(crowd.absent),
            crowd.sharing,
        ]


def _tempered(candidate: Candidate) -> Peak:
    """The pooled fit; but with an attitude at neutral, if that fits as well and is far from it.

    It may have run along a ridge. People's differences would then be measured in its own size,
    and an interval as wide as the prior would seem narrow.
    """
    top, agent = candidate.peaks[0], candidate.agent
    own, surface = agent.problem.own(agent.preference), top.criterion
    neutral = top.space.point(top.values | {name: agent.parameters[name].neutral for name in own})
    linear = top.space.among(*(axis.name for axis in top.space.axes if not axis.positive))
    far = linear & (np.abs(top.point - neutral) > 1)
    if not far.any():
        return top
    at = surface.slopes(np.where(far, neutral, top.point)[None])
    near = Peak(surface, climb(surface, at, far)[0])
    return near if 2 * (top.height - near.height) < top.cutoffs[far].max() else top


def _space(study: Study, candidate: Candidate) -> tuple[Space, list[Finding]]:
    """The pooled fit's, but with a curvature that only shapes the noise left free, and withheld.

    The other intervals then allow for it. Where it would also rescale the noise, it stays held.
    """
    space, agent = candidate.surface.space, candidate.agent
    loose = [name for name, why in candidate.held.items() if why is Held.MIXED]
    moved = candidate.peaks[0].values | dict.fromkeys(loose, 0.5)
    if not loose or agent.preference.temperature_unit(2.0, 0.0, moved) != 2.0:
        return space_of(agent, study.sizes, space.held), candidate.notes
    held = {name: value for name, value in space.held.items() if name not in loose}
    notes = [each for each in candidate.notes if each.parameters[0] not in loose]
    return space_of(agent, study.sizes, held), [*notes, *map(diagnostics.noise_shape, loose)]
