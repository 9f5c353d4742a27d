"""The population, given the sites: a linear mixed model, sampled by many Gibbs chains at once.

It never evaluates a likelihood. The spreads have half-t priors, and correlations lean gently to 0
(Huang and Wand 2013). Working arrays end in [chain, person], so that NumPy's loops are long.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ragirl_ray.inference.estimators.population.sites import Normal, Sites, times

WIDEST = 5.0  # the prior's standard deviation for a centre or an effect, in standard units
# Of the spreads' prior, whose scale is one standard unit. With 2, each correlation would be
# uniform, but together they would expect any dimension to be all but fixed by the others.
FREEDOM = 4


@dataclass(frozen=True, eq=False)
class Chains:
    coefficients: np.ndarray  # [chain, coefficient]: each type's centres, then the effects
    covariance: np.ndarray  # [chain, dimension, dimension], between people
    shares: np.ndarray  # [chain, type]

    @classmethod
    def starting(cls, design: np.ndarray, count: int) -> Self:
        types, _, size, coefficients = design.shape
        covariance = np.tile(np.eye(size) / 4, (count, 1, 1))
        return cls(np.zeros((count, coefficients)), covariance, np.full((count, types), 1 / types))

    def __getitem__(self, index: np.ndarray | slice) -> Self:
        return replace(self, **{name: array[index] for name, array in vars(self).items()})

    @property
    def spreads(self) -> np.ndarray:
        """[chain, dimension]"""
        return np.sqrt(self.covariance.diagonal(0, 1, 2))


@dataclass(frozen=True, eq=False)
class Posterior:
    design: np.ndarray  # [type, person, dimension, coefficient]: gives each person's prior mean
    draws: Chains  # sweep after sweep
    last: Chains
    people: Normal  # allowing for the doubt about the population
    chances: np.ndarray  # [person, type]
    held_out: np.ndarray  # [person]: their log-likelihood under the others' population

    @property
    def covariance(self) -> np.ndarray:
        """The median spreads, with the mean correlations."""
        spreads = self.draws.spreads
        correlation = (self.draws.covariance / spreads[:, None] / spreads[..., None]).mean(0)
        return correlation * np.outer(*[np.median(spreads, 0)] * 2)

    @property
    def prior(self) -> Normal:
        """What is known of each person before their choices, doubt about the centres and all.

        For somebody of doubtful type, it spans those types.
        """
        coefficients = self.draws.coefficients
        means = self.design @ coefficients.mean(0)
        mean = np.einsum("nt,tnk->nk", self.chances, means)
        doubt = self.design @ np.atleast_2d(np.cov(coefficients.T)) @ self.design.mT
        doubt += (means - mean)[..., None] * (means - mean)[..., None, :]
        return Normal(mean, self.covariance + np.einsum("nt,tnkl->nkl", self.chances, doubt))


def sample(
    sites: Sites, design: np.ndarray, chains: Chains, sweeps: int, rng: np.random.Generator
) -> Posterior:
    """Runs the chains on, and sums up all but the first quarter of the sweeps."""
    model, kept, logs = _Model(sites, design), [], []
    sums: list[np.ndarray] = []
    for sweep in range(sweeps):
        chains, marginals, moments = model.sweep(chains, rng)
        if sweep >= sweeps // 4:
            kept.append(chains)
            logs.append(np.logaddexp.reduce(-marginals))
            sums = [a + b for a, b in zip(sums, moments, strict=True)] if sums else list(moments)
    draws = Chains(*map(np.concatenate, zip(*(vars(each).values() for each in kept), strict=True)))
    count = len(draws.shares)
    mean, square, chances = (total / count for total in sums)
    people = Normal(mean, square - mean[:, None] * mean[..., None])
    # The harmonic mean over the posterior is the mean over that of everybody else.
    return Posterior(
        design, draws, chains, people, chances, np.log(count) - np.logaddexp.reduce(logs)
    )


def marginals(sites: Sites, design: np.ndarray, chains: Chains) -> np.ndarray:
    """[chain, person]: the log-likelihood under each chain's population."""
    model = _Model(sites, design)
    return np.logaddexp.reduce(model.by_type(chains, model.roots(chains)))


class _Model:
    def __init__(self, sites: Sites, design: np.ndarray) -> None:
        self.height = sites.height
        self.slope = np.ascontiguousarray(sites.slope.T)[:, None]
        self.precision = np.ascontiguousarray(sites.precision.transpose(1, 2, 0))
        self.design = np.ascontiguousarray(design.transpose(0, 2, 3, 1))  # [type, k, p, person]
        self.pulled = np.einsum("kln,tlpn->tkpn", self.precision, self.design)
        self.information = np.einsum("tkpn,tkqn->tnpq", self.design, self.pulled)
        self.score = np.einsum("tkpn,kn->tnp", self.design, self.slope[:, 0])

    def roots(self, chains: Chains) -> np.ndarray:
        """R [dimension, dimension, chain, person], where R'R is a person's posterior covariance."""
        prior = np.linalg.inv(chains.covariance).transpose(1, 2, 0)
        return _inverse_cholesky(self.precision[:, :, None] + prior[..., None])

    def by_type(self, chains: Chains, roots: np.ndarray) -> np.ndarray:
        """[type, chain, person]: the log of the type's share times the person's likelihood."""
        means = np.einsum("tkpn,cp->tkcn", self.design, chains.coefficients)
        scores = self.slope - np.einsum("tkpn,cp->tkcn", self.pulled, chains.coefficients)
        gains = np.einsum("klcn,tlcn->tkcn", roots, scores)
        volume = np.log(roots.diagonal().prod(-1))
        volume -= np.linalg.slogdet(chains.covariance)[1][:, None] / 2
        values = (means * (self.slope + scores) + gains**2).sum(1) / 2
        return self.height + values + volume + np.log(chains.shares.T)[..., None]

    def sweep(
        self, chains: Chains, rng: np.random.Generator
    ) -> tuple[Chains, np.ndarray, tuple[np.ndarray, ...]]:
        """The next state, the last one's `marginals`, and sums over chains for each person."""
        roots = self.roots(chains)
        logs = self.by_type(chains, roots)
        marginal = np.logaddexp.reduce(logs)
        chances = np.exp(logs - marginal)
        types = (rng.random(marginal.shape) > chances.cumsum(0)[:-1]).sum(0)
        members = types == np.arange(len(logs))[:, None, None]  # [type, chain, person]
        shares = rng.gamma(1 + members.sum(2).T)
        coefficients = self._coefficients(roots, members, rng)
        means = np.einsum("tkpn,cp->tkcn", self.design, coefficients)
        means = np.einsum("tkcn,tcn->kcn", means, members)
        scores = self.slope - np.einsum("kln,lcn->kcn", self.precision, means)
        pulls = np.einsum("klcn,lcn->kcn", roots, scores)
        noise = rng.standard_normal(pulls.shape)
        covariance = self._covariance(
            chains.covariance, np.einsum("lkcn,lcn->kcn", roots, pulls + noise), scores, rng
        )
        means += np.einsum("lkcn,lcn->kcn", roots, pulls)
        squares = np.einsum("jkcn,jlcn->nkl", roots, roots) + np.einsum(
            "kcn,lcn->nkl", means, means
        )
        state = Chains(coefficients, covariance, shares / shares.sum(1, keepdims=True))
        return state, marginal, (means.sum(1).T, squares, chances.sum(1).T)

    def _coefficients(
        self, roots: np.ndarray, members: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Drawn with the people integrated out, so they move freely however small the spreads."""
        (types, count, people), size = members.shape, self.design.shape[2]
        pulled = self.pulled[0][:, :, None]
        for kind in range(1, types):
            pulled = np.where(members[kind], self.pulled[kind][:, :, None], pulled)
        lost = np.einsum("klcn,lpcn->cpkn", roots, pulled).reshape(count, size, -1)
        slope = np.einsum("klcn,lcn->ckn", roots, self.slope).reshape(count, -1)
        members = members.transpose(1, 0, 2).reshape(count, -1).astype(float)
        precision = (members @ self.information.reshape(types * people, -1)).reshape(-1, size, size)
        precision += np.eye(size) / WIDEST**2 - lost @ lost.mT
        return _normal(members @ self.score.reshape(-1, size) - times(lost, slope), precision, rng)

    def _covariance(
        self, old: np.ndarray, offsets: np.ndarray, scores: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """From people's offsets, after stretching those as a whole: the step that leaves zero."""
        size, _, people = offsets.shape
        rates = FREEDOM * np.linalg.inv(old).diagonal(0, 1, 2) + 1
        scales = np.sqrt(rng.standard_gamma((FREEDOM + size) / 2, rates.shape) / rates)
        offsets = offsets / scales.T[..., None]
        precision = np.einsum("kcn,lcn,kln->ckl", offsets, offsets, self.precision)
        scales = _normal(
            np.einsum("kcn,kcn->ck", offsets, scores), precision + 2 * np.eye(size), rng
        )
        scatter = np.einsum("kcn,lcn->ckl", offsets, offsets) + 2 * FREEDOM * np.eye(size)
        unscaled = _inverse_wishart(FREEDOM + size - 1 + people, scatter, rng)
        return unscaled * scales[:, None] * scales[..., None]


def _normal(slope: np.ndarray, precision: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    noise = times(np.linalg.cholesky(precision), rng.standard_normal(slope.shape))
    return np.linalg.solve(precision, (slope + noise)[..., None])[..., 0]


def _inverse_wishart(freedom: int, scatter: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One draw for each scatter matrix, by Bartlett's decomposition."""
    count, size, _ = scatter.shape
    lower = np.tril(rng.standard_normal(scatter.shape), -1)
    lower += np.eye(size) * np.sqrt(rng.chisquare(freedom - np.arange(size), (count, 1, size)))
    root = np.linalg.solve(lower, np.linalg.cholesky(scatter).mT)
    return root.mT @ root


def _inverse_cholesky(matrices: np.ndarray) -> np.ndarray:
    """For [row, column, ...]. On thousands of tiny matrices this is ten times LAPACK's speed."""
    roots = np.zeros(matrices.shape)
    for j in range(len(matrices)):
        row = np.einsum("kl...,l...->k...", roots[:j, :j], matrices[j, :j])
        roots[j, j] = 1 / np.sqrt(matrices[j, j] - (row**2).sum(0))
        roots[j, :j] = -np.einsum("k...,kl...->l...", row, roots[:j, :j]) * roots[j, j]
    return roots
