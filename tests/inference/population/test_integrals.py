"""The pieces of a population's fit, against quadrature and the classical tests."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_expit, softmax

from ragirl_ray.inference.estimators.population.coefficients import Coefficients
from ragirl_ray.inference.estimators.population.gibbs import Chains, marginals, sample
from ragirl_ray.inference.estimators.population.held_out import left_out
from ragirl_ray.inference.estimators.population.integration import Integration
from ragirl_ray.inference.estimators.population.sites import Block, Normal, Sites, at_modes, refined
from ragirl_ray.inference.estimators.population.summary import shortest

OFFERS = np.linspace(-2, 2, 6)
GRID = np.stack(np.meshgrid(*[np.arange(-6, 6, 0.05)] * 2), -1).reshape(-1, 2)


def logs(points):
    """A logit with a threshold and a log slope: [..., offer, action] at points [..., 2]."""
    lead = (OFFERS - points[..., :1]) * np.exp(points[..., 1:])
    return log_expit(np.stack([-lead, lead], -1))


def measured(values, error):
    """People whose likelihoods are Gaussian, about values [person, dimension]."""
    people, size = values.shape
    precision = np.tile(np.eye(size) / error**2, (people, 1, 1))
    height = np.full(people, size * stats.norm.logpdf(0, 0, error))
    return Sites.around(values, height, 0 * values, precision)


def posterior_of(sites, design, sweeps=40):
    chains = Chains.starting(design[None], 64)
    return sample(sites, design[None], chains, sweeps, np.random.default_rng(0))


@pytest.mark.parametrize("taken", [[0, 1, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1], [1] * 6])
def test_a_site_gives_the_exact_evidence_mean_and_held_out_chances(taken):
    counts = np.eye(2)[taken]
    block = Block(slice(0, 1), np.zeros(1, int), counts, lambda x: np.moveaxis(logs(x[0]), 0, -1))
    prior, seen = Normal(np.zeros((1, 2)), np.array([[[1.0, 0.2], [0.2, 0.3]]])), []
    sites = at_modes([block], prior, prior.mean)
    for _ in range(3):
        sites = refined([block], sites, prior, 256, lambda *shown: seen.append(left_out(*shown)))

    each = np.exp((logs(GRID) * counts).sum(2)) + 1e-200
    mass = each.prod(1) * stats.multivariate_normal(cov=prior.covariance[0]).pdf(GRID) * 0.05**2
    assert sites.marginal(prior)[0] == pytest.approx(np.log(mass.sum()), abs=0.02)
    assert sites.posterior(prior).mean[0] == pytest.approx(mass @ GRID / mass.sum(), abs=0.02)
    assert (seen[-1] * counts).sum(1) == pytest.approx(mass.sum() / (mass @ (1 / each)), abs=0.02)


def test_a_person_is_found_when_the_population_strays_to_where_no_chooser_exists():
    def solve(x):
        return np.where(x[0, :, 0] < -1, np.nan, np.moveaxis(logs(x[0]), 0, -1))

    counts = 50 * np.exp(logs(np.array([0.5, 0.2])))
    prior = Normal(np.array([[-3.0, 0.0]]), 100 * np.eye(2)[None])
    sites = at_modes([Block(slice(0, 1), np.zeros(1, int), counts, solve)], prior, prior.mean)
    assert sites.posterior(prior).mean[0] == pytest.approx([0.5, 0.2], abs=0.05)


@pytest.mark.parametrize(("edge", "strayed"), [(-9.0, False), (-0.2, True)])
def test_a_population_whose_centre_has_no_chooser_is_known_to_have_strayed(edge, strayed):
    """Each likelihood peaks at -1, which may lie past the edge."""

    def solve(x):
        return np.where(x[..., 0] < edge, np.nan, log_expit([x[..., 0], -x[..., 0]])).swapaxes(0, 1)

    counts = np.tile(40 * softmax([-1.0, 0]), (8, 1))
    block = Block(slice(0, 8), np.arange(8), counts, solve)
    assert Integration(lambda _: [block], np.ones((8, 1, 1)), 320).finished(1, 1).strayed == strayed


def test_nobody_is_thrown_along_a_curved_ridge():
    """A hundred people with one likelihood, which ties two of their five dimensions."""

    def ridge(x):
        return -(((x[..., 1] - 0.15 * x[..., 0] ** 2) / 0.2) ** 2) / 2

    block = Block(slice(0, 100), np.arange(100), np.ones((100, 1)), lambda x: ridge(x)[:, None])
    prior = Normal(np.zeros((100, 5)), np.tile(np.eye(5), (100, 1, 1)))
    sites = at_modes([block], prior, prior.mean)
    for draws in 64, 64, 256:
        sites = refined([block], sites, prior, draws)
    found = sites.posterior(prior)

    mass = softmax(ridge(GRID) - (GRID**2).sum(1) / 2)
    mean, variance = mass @ GRID, mass @ (GRID - mass @ GRID) ** 2
    assert (abs(found.mean[:, :2] - mean) < 0.5 * np.sqrt(variance)).all()
    assert found.covariance.mean(0).diagonal() == pytest.approx([*variance, 1, 1, 1], rel=0.05)


@pytest.mark.parametrize("spread", [0.0, 0.3, 2.0])
def test_the_chains_find_the_posterior_of_a_spread(spread):
    values = np.random.default_rng(1).normal(0.5, np.hypot(spread, 0.3), (12, 1))
    sites, design = measured(values, 0.3), np.ones((12, 1, 1))
    found = posterior_of(sites, design, sweeps=160)

    grid = np.arange(0.0025, 8, 0.005)
    covariances = (grid**2 + 0.3**2)[:, None, None] * np.eye(12) + 5**2
    precisions = np.linalg.inv(covariances)
    exponents = np.linalg.slogdet(precisions)[1] - values[:, 0] @ precisions @ values[:, 0]
    mass = np.exp(exponents / 2) * stats.t.pdf(grid, 4)
    shares = np.interp(np.quantile(found.draws.spreads, [0.1, 0.5, 0.9]), grid, mass.cumsum())
    assert shares / mass.sum() == pytest.approx([0.1, 0.5, 0.9], abs=0.03)

    last = found.last[:1]
    exact = stats.norm.logpdf(values[:, 0], last.coefficients[0], np.hypot(last.spreads[0], 0.3))
    assert marginals(sites, design[None], last)[0] == pytest.approx(exact)


def test_a_spreads_interval_is_the_shortest_and_can_reach_zero():
    """The shortest has the same density at both ends."""
    even, leaning = (np.arange(2_000) + 0.5) / 2_000, stats.lognorm(0.3)
    low, high = shortest(leaning.ppf(even))
    assert leaning.cdf(high) - leaning.cdf(low) == pytest.approx(0.95, abs=0.001)
    assert leaning.pdf(low) == pytest.approx(leaning.pdf(high), rel=0.3)
    assert shortest(stats.halfnorm.ppf(even)) == pytest.approx([0, 1.96], abs=0.01)


def test_for_well_measured_people_an_effect_has_students_test():
    """Even where the groups also differ in a correlated parameter, on which no effect is asked."""
    group = np.arange(16) % 2
    values = np.random.default_rng(2).multivariate_normal([0, 0], [[0.2, 0.1], [0.1, 0.1]], 16)
    values += np.outer(group, [0.3, 1.0])
    design = np.zeros((16, 2, 3))
    design[:, 0, 0], design[:, 1, 1], design[:, 0, 2] = 1, 1, group
    sites = measured(values, 0.01)
    found = Coefficients(sites, posterior_of(sites, design), np.zeros((0, 16, 2)))
    effect = found.contrast(np.array([0.0, 0.0, 1.0]))
    student = stats.ttest_ind(values[group == 1, 0], values[group == 0, 0])
    assert effect.freedom == pytest.approx(14, abs=0.1)
    assert effect.ends[1:] == pytest.approx(student.confidence_interval(), abs=0.01)
    assert effect.p_value == pytest.approx(student.pvalue, abs=0.01)
