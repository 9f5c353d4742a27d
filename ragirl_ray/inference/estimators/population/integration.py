"""Fits the population and the people's sites in turn, until the sites stop moving it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
import scipy

from ragirl_ray.inference.estimators.population.gibbs import Chains, Posterior, marginals, sample
from ragirl_ray.inference.estimators.population.held_out import left_out
from ragirl_ray.inference.estimators.population.mixture import mixture
from ragirl_ray.inference.estimators.population.model import MOST_TYPES
from ragirl_ray.inference.estimators.population.sites import Block, Normal, Sites, at_modes, refined
from ragirl_ray.stats.comparison import clearly

EFFORTS = 1, 1, 1, 2, 2, 2, 2, 4, 4, 4, 4  # each later round's draws, as a multiple of the first's
NEAR, SETTLED = 0.3, 0.1  # moves that end the climbs, and the rounds: see `_Rounds._next`
SWEEPS, KEPT = 8, 2048  # of the chains in a round; and draws behind the intervals
SPARED = 8  # one block in so many is enough to tell that the centre has strayed
FEWEST = 3  # people for each type, on average, for the data to choose that many types

Blocks = Callable[[int], Iterable[Block]]  # everybody's choices, given the number of draws


class State(NamedTuple):
    sites: Sites
    posterior: Posterior
    move: float = np.inf
    strayed: bool = False  # in some round, to a centre at which most choices have no chooser


@dataclass(frozen=True, eq=False)
class Integral:
    sites: Sites
    posterior: Posterior
    left_out: np.ndarray  # see `held_out.left_out`
    drifts: np.ndarray  # [dimension]: the last round's moves in standard errors; 0 once settled
    strayed: bool

    @property
    def log_likelihood(self) -> float:
        """At the estimates, with each person's parameters integrated out."""
        draws, covariance = self.posterior.draws, self.posterior.covariance
        at = Chains(draws.coefficients.mean(0)[None], covariance[None], draws.shares.mean(0)[None])
        return float(marginals(self.sites, self.posterior.design, at).sum())


class Start(NamedTuple):
    """What a fit with fewer dimensions found."""

    posterior: Posterior
    shared: list[int]  # the places of its dimensions among these

    def widened(self, size: int) -> tuple[Normal, np.ndarray]:
        """People's prior, and their likeliest points. New dimensions begin as the chains do."""
        old, place = self.posterior.prior, np.eye(size)[self.shared]
        covariance = place.T @ old.covariance @ place + np.diag(1 - place.sum(0)) / 4
        return Normal(old.mean @ place, covariance), self.posterior.people.mean @ place


class Integration:
    """`design` is [person, dimension, coefficient], and everybody together made so many choices."""

    def __init__(
        self, blocks: Blocks, design: np.ndarray, choices: float, start: Start | None = None
    ) -> None:
        people, size, _ = design.shape
        wide = Normal(np.zeros((people, size)), np.tile(np.eye(size), (people, 1, 1)))
        self.first = start.widened(size) if start else (wide, wide.mean)  # of each person's climb
        # More choices make a posterior more nearly Gaussian, so it needs fewer draws; and narrower,
        # so draws cannot travel far, and its mode must be climbed to.
        needed = 2 ** round(np.log2(np.clip(32_768 * people / choices, 32, 256)))
        fewest = max(32, 2 ** round(np.log2(8 * size)))
        self.design, self.draws = design[None], max(needed, fewest)
        self.chains, climbs = int(np.clip(3_200 // people, 16, 64)), 6 if needed < 256 else 1
        climbs -= start is not None  # since the first then has a prior that was fitted
        self.rounds = _Rounds(
            blocks, climbs, max(self.draws // 4, fewest), np.random.default_rng(0)
        )

    @cached_property
    def rough(self) -> State:
        """Settled on a quarter of the draws. Sooner, the intervals of effects are too narrow."""
        size, rounds = self.design.shape[2], self.rounds
        sites = at_modes(rounds.blocks(size + 1), *self.first)
        chains = Chains.starting(self.design, self.chains)
        posterior = sample(sites, self.design, chains, SWEEPS, rounds.rng)
        return rounds.settled(rounds.begun(sites, posterior))

    def finished(self, centres: int, types: int | Literal["auto"]) -> Integral:
        rounds, draws, rng = self.rounds, self.draws, self.rounds.rng
        state = single = self.rough
        if types == "auto":
            state = rounds.with_more_types(state, centres)
        elif types > 1:
            mixed = mixture(*state[:2], centres, types, rng)
            state = rounds.settled(rounds.begun(state.sites, mixed))
        (sites, before, move, strayed), chances = state, []
        sites = refined(
            rounds.blocks(draws),
            sites,
            before.prior,
            draws,
            lambda *seen: chances.append(left_out(*seen)),
        )
        after = sample(sites, before.design, before.last, KEPT * 4 // (3 * self.chains), rng)
        drifts = _drifts(before, after) * (move > SETTLED)
        return Integral(sites, after, np.concatenate(chances), drifts, strayed or single.strayed)


def _drifts(before: Posterior, after: Posterior) -> np.ndarray:
    """[dimension]: the largest move of its coefficients and its spread, in standard errors."""
    coefficients, spreads = (
        np.abs(new.mean(0) - old.mean(0)) / new.std(0)
        for old, new in (
            (before.draws.coefficients, after.draws.coefficients),
            (before.draws.spreads, after.draws.spreads),
        )
    )
    return np.maximum((after.design.any((0, 1)) * coefficients).max(1), spreads)


@dataclass(frozen=True, eq=False)
class _Rounds:
    blocks: Blocks
    climbs: int  # at most
    draws: int  # in the first rounds
    rng: np.random.Generator

    def begun(self, sites: Sites, posterior: Posterior) -> State:
        """Rounds of Laplace's sites, which can travel far, and the first of exact, sampled ones."""
        state, size = State(sites, posterior), sites.slope.shape[1]
        for _ in range(self.climbs):
            prior, starts = state.posterior.prior, state.posterior.people.mean
            state = self._next(state, at_modes(self.blocks(size + 1), prior, starts))
            if state.move < NEAR:
                break
        return self._sampled(state, 1)

    def settled(self, state: State) -> State:
        for effort in EFFORTS:
            if state.move < SETTLED:
                break
            state = self._sampled(state, effort)
        return state

    def _sampled(self, state: State, effort: int) -> State:
        draws = effort * self.draws
        sites = refined(self.blocks(draws), state.sites, state.posterior.prior, draws)
        # What has not settled by then is likely to be swinging to and fro.
        return self._next(state, sites.halfway_to(state.sites) if effort > 1 else sites)

    def with_more_types(self, best: State, centres: int) -> State:
        """One more, for as long as that clearly helps to predict a held-out person.

        Sites hold only near where they were fitted, so a lead is believed once they are refitted.
        """
        single, to_beat = best.posterior, self._held_out(best)
        for types in range(2, min(MOST_TYPES, len(to_beat) // FEWEST) + 1):
            proposed = mixture(best.sites, single, centres, types, self.rng)
            if not clearly(proposed.held_out - to_beat):
                break
            tried = self.settled(self.begun(best.sites, proposed))
            if not clearly((scores := self._held_out(tried)) - to_beat):
                break
            best, to_beat = tried, scores
        return best

    def _held_out(self, state: State) -> np.ndarray:
        design, chains = state.posterior.design, state.posterior.last
        return sample(state.sites, design, chains, 4 * SWEEPS, self.rng).held_out

    def _next(self, state: State, sites: Sites) -> State:
        """New sites reweight the population's draws. The spread of those log weights tells how
        far a typical one of its numbers moves, in standard errors.
        """
        design, chains = state.posterior.design, state.posterior.last
        before, after = (marginals(each, design, chains).sum(1) for each in (state.sites, sites))
        size, coefficients = design.shape[2:]
        spread = scipy.stats.median_abs_deviation(after - before, scale="normal")
        move = spread / np.sqrt(coefficients + size * (size + 1) / 2)
        posterior = sample(sites, design, chains, SWEEPS, self.rng)
        centres, some = posterior.prior.mean, islice(self.blocks(SPARED), None, None, SPARED)
        undefined = [block.undefined(centres[block.people]) for block in some]
        strayed = state.strayed or np.concatenate(undefined).mean() > 0.5
        return State(sites, posterior, float(move), bool(strayed))
