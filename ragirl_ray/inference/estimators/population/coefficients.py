"""The centres and effects, with errors that come from how people's own results scatter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import null_space, orth
from scipy.special import stdtr

from ragirl_ray.inference.estimators.population.gibbs import WIDEST, Posterior
from ragirl_ray.inference.estimators.population.sites import Sites, times
from ragirl_ray.stats.sandwich import quantile

VAGUE = 1.0  # a standard error, in standard units, beyond which the prior shapes the interval
REFITS = 64  # at draws of the spreads and correlations


@dataclass(frozen=True)
class Contrast:
    """A sum of coefficients, in standard units."""

    estimate: float
    error: float  # infinite where the data do not bound it
    freedom: float

    @property
    def ends(self) -> np.ndarray:
        """The estimate, and its 95% interval."""
        reach = quantile(self.freedom) * self.error
        return self.estimate + np.array([0, -reach, reach])

    @property
    def p_value(self) -> float | None:
        tail = float(stdtr(self.freedom, -abs(self.estimate) / self.error))
        return 2 * tail if np.isfinite(self.error) else None


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Generalised least squares on the sites, at the estimated spreads."""

    sites: Sites
    posterior: Posterior
    odds: np.ndarray  # [direction, person, dimension]: how errors in counted odds move the slopes

    def contrast(self, weights: np.ndarray) -> Contrast:
        """A mixture's comes from the posterior, which allows for the doubt about people's types."""
        types, people = self.posterior.design.shape[:2]
        if types > 1:
            draws = self.posterior.draws.coefficients @ weights
            estimate, modelled = draws.mean(), draws.var()
            variance, freedom, doubt = modelled, max(people - types, 1.0), 0.0
        else:
            weights = np.pad(weights, (0, len(self._estimates) - len(weights)))
            estimate, modelled = self._estimates @ weights, weights @ self._covariance @ weights
            excess, freedom = self._scatter(self._covariance @ weights)
            # People who all chose alike show no scatter, yet their choices were still noisy.
            variance = max(excess * modelled, weights @ self._least_covariance @ weights / 2)
            # Doubt about how to weigh people counts twice: it moves the estimate, and it hides as
            # much again of their scatter (Kackar and Harville 1984; Kenward and Roger 1997).
            doubt = 2 * (self._refitted @ weights).var()
        total = variance + doubt + ((self._moved @ weights) ** 2).sum()
        error = np.sqrt(total) if modelled < VAGUE**2 else np.inf
        return Contrast(float(estimate), float(error), min(freedom * (total / variance) ** 2, 1e6))

    @property
    def people_variances(self) -> np.ndarray:
        """[person, dimension]: each one's posterior variance, and that due to counted odds."""
        means = np.einsum("nt,tnkp,rp->rnk", self.posterior.chances, self._design, self._moved)
        moved = times(self._kept.mT, means + self.odds @ self.posterior.covariance)
        return self.posterior.people.covariance.diagonal(0, 1, 2) + (moved**2).sum(0)

    def _scatter(self, direction: np.ndarray) -> tuple[float, float]:
        """People's squared influences over what the model expects, and its degrees of freedom.

        The ratio is Hartung and Knapp's correction in sandwich form, and the count Satterthwaite's.
        """
        influences = (
            self._scores(self.sites.slope) - self._information @ self._estimates
        ) @ direction
        pulls = self._information @ direction
        own, spent = pulls @ direction, np.vecdot(pulls @ self._covariance, pulls)
        shared = self._covariance @ pulls.T @ pulls
        expected = (own - spent).sum()
        if expected <= 1e-9 * own.sum():
            return 1.0, 1.0
        squares = (own * (own - 2 * spent)).sum() + (shared * shared.T).sum()
        return float(influences @ influences / expected), float(max(expected**2 / squares, 1))

    @cached_property
    def _design(self) -> np.ndarray:
        """For one type, it lets every dimension depend on all that differs between people.

        Otherwise a group's difference in one parameter would leak, through the correlations,
        into its effect on another; and the errors would not show the doubt in those correlations.
        """
        if len(self.posterior.design) > 1:
            return self.posterior.design
        design = self.posterior.design[0]
        every, added = orth(design.sum(1)), []
        for own, place in zip(design.swapaxes(0, 1), np.eye(design.shape[1]), strict=True):
            others = every @ null_space(own.T @ every, rcond=1e-9) * np.sqrt(len(every))
            added.append(others[:, None] * place[:, None])
        return np.concatenate([design, *added], -1)[None]

    @cached_property
    def _kept(self) -> np.ndarray:
        return self._keeping(self.posterior.covariance)

    def _keeping(self, covariance: np.ndarray) -> np.ndarray:
        """[person, dimension, dimension]: turns a site into one for the population's mean."""
        return np.linalg.inv(np.eye(len(covariance)) + self.sites.precision @ covariance)

    def _scores(self, slopes: np.ndarray) -> np.ndarray:
        """[..., person, coefficient]"""
        design = np.einsum("nt,tnkp->npk", self.posterior.chances, self._design)
        return times(design @ self._kept, slopes)

    def _projected(self, precisions: np.ndarray) -> np.ndarray:
        """[person, coefficient, coefficient]"""
        design = self._design
        return np.einsum("nt,tnpq->npq", self.posterior.chances, design.mT @ precisions @ design)

    @cached_property
    def _information(self) -> np.ndarray:
        return self._projected(self._kept @ self.sites.precision)

    @cached_property
    def _covariance(self) -> np.ndarray:
        return _inverse(self._information)

    @cached_property
    def _least_covariance(self) -> np.ndarray:
        """If people did not differ at all."""
        return _inverse(self._projected(self.sites.precision))

    @cached_property
    def _estimates(self) -> np.ndarray:
        return self._fitted(self.posterior.covariance)

    @cached_property
    def _refitted(self) -> np.ndarray:
        """[draw, coefficient]: the estimates at other likely spreads and correlations."""
        draws = self.posterior.draws
        picks = np.linspace(0, len(draws.shares) - 1, REFITS).astype(int)
        return np.array([self._fitted(each) for each in draws.covariance[picks]])

    def _fitted(self, covariance: np.ndarray) -> np.ndarray:
        """[coefficient]: the estimates for one type, whose people differ with this covariance."""
        design, kept = self._design[0], self._keeping(covariance)
        flat = design.reshape(-1, design.shape[2]).T
        information = flat @ (kept @ self.sites.precision @ design).reshape(flat.T.shape)
        return _inverse(information[None]) @ (flat @ times(kept, self.sites.slope).ravel())

    @cached_property
    def _moved(self) -> np.ndarray:
        """[direction, coefficient]"""
        return self._scores(self.odds).sum(1) @ self._covariance


def _inverse(information: np.ndarray) -> np.ndarray:
    return np.linalg.inv(information.sum(0) + np.eye(information.shape[1]) / WIDEST**2)
