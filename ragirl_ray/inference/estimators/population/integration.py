"""Fits the population and the people's sites in turn, until the sites stop moving it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import scipy

from ragirl_ray.inference.estimators.population.gibbs import Chains, Posterior, marginals, sample
from ragirl_ray.inference.estimators.population.held_out import left_out
from ragirl_ray.inference.estimators.population.mixture import mixture
from ragirl_ray.inference.estimators.population.model import MOST_TYPES
from ragirl_ray.inference.estimators.population.sites import Block, Normal, Sites, at_modes, refined
from ragirl_ray.stats.comparison import clearly

EFFORTS = 1, 1, 1, 1, 2, 2, 2, 2, 4, 4, 4, 4  # each round's draws, as a multiple of the first's
NEAR, SETTLED = 0.3, 0.1  # moves that end the climbs, and the rounds: see `_Rounds._next`
SWEEPS, KEPT = 8, 2048  # of the chains in a round; and draws behind the intervals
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


def integrate(
    blocks: Blocks, design: np.ndarray, centres: int, types: int | Literal["auto"], choices: float
) -> Integral:
    """`design` is [person, dimension, coefficient], and everybody together made so many choices."""
    (people, size, _), rng = design.shape, np.random.default_rng(0)
    # More choices make a posterior more nearly Gaussian, so it needs fewer draws; and narrower,
    # so draws cannot travel far, and its mode must be climbed to.
    needed = 2 ** round(np.log2(np.clip(32_768 * people / choices, 32, 256)))
    fewest = max(32, 2 ** round(np.log2(8 * size)))
    draws, chains = max(needed, fewest), int(np.clip(3_200 // people, 16, 64))
    rounds = _Rounds(blocks, 6 if needed < 256 else 1, max(draws // 4, fewest), rng)
    wide = Normal(np.zeros((people, size)), np.tile(np.eye(size), (people, 1, 1)))
    sites = at_modes(blocks(size + 1), wide, wide.mean)
    first = sample(sites, design[None], Chains.starting(design[None], chains), SWEEPS, rng)
    state = single = rounds.settled(sites, first)
    if types == "auto":
        state = rounds.with_more_types(state, centres)
    elif types > 1:
        state = rounds.settled(state.sites, mixture(*state[:2], centres, types, rng))
    (sites, before, move, strayed), chances = state, []
    sites = refined(
        blocks(draws), sites, before.prior, draws, lambda *seen: chances.append(left_out(*seen))
    )
    after = sample(sites, before.design, before.last, KEPT * 4 // (3 * chains), rng)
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

    def settled(self, sites: Sites, posterior: Posterior) -> State:
        """Rounds of Laplace's sites, which can travel far, and then of exact, sampled ones."""
        state, size = State(sites, posterior), sites.slope.shape[1]
        for _ in range(self.climbs):
            prior, starts = state.posterior.prior, state.posterior.people.mean
            state = self._next(state, at_modes(self.blocks(size + 1), prior, starts))
            if state.move < NEAR:
                break
        for effort in EFFORTS:
            draws = effort * self.draws
            sites = refined(self.blocks(draws), state.sites, state.posterior.prior, draws)
            if effort > 1:  # what has not settled by now is likely to be swinging to and fro
                sites = sites.halfway_to(state.sites)
            state = self._next(state, sites)
            if state.move < SETTLED:
                break
        return state

    def with_more_types(self, best: State, centres: int) -> State:
        """One more, for as long as that clearly helps to predict a held-out person.

        Sites hold only near where they were fitted, so a lead is believed once they are refitted.
        """
        single, to_beat = best.posterior, self._held_out(best)
        for types in range(2, min(MOST_TYPES, len(to_beat) // FEWEST) + 1):
            proposed = mixture(best.sites, single, centres, types, self.rng)
            if not clearly(proposed.held_out - to_beat):
                break
            tried = self.settled(best.sites, proposed)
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
        undefined = [
            block.undefined(posterior.prior.mean[block.people]) for block in self.blocks(1)
        ]
        strayed = state.strayed or np.concatenate(undefined).mean() > 0.5
        return State(sites, posterior, float(move), bool(strayed))
