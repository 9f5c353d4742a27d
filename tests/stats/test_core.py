"""The search and the profile on criteria whose answers are known in closed form."""

import numpy as np
import pytest
from scipy.stats import chi2, t

from ragirl_ray.inference.estimators.rows import profile_of, with_intervals
from ragirl_ray.model import Agent, Problem
from ragirl_ray.risk import preference
from ragirl_ray.stats.criterion import Criterion, Effort, Slopes
from ragirl_ray.stats.differences import differences, stencil
from ragirl_ray.stats.profile import profiled
from ragirl_ray.stats.sandwich import squared_reach
from ragirl_ray.stats.search import summit
from ragirl_ray.stats.space import Axis, Space


class Ratio(Criterion):
    """Two unit normals, seen at `top` and `bottom`, with means aversion * temperature and it."""

    space = Space((Axis("aversion", 1.0), Axis("temperature", 1.0)), {"weight:x": 1.0})

    def __init__(self, top, bottom, rounds=100):
        self.seen, self.effort = np.array([top, bottom]), Effort(1e-9, rounds, 100)

    def slopes(self, points, starts=None):
        ratio, scale = np.moveaxis(np.sinh(stencil(points, 1e-7)), -1, 0)
        means, slopes = differences(np.stack([ratio * scale, scale], -1), 1e-7)
        gaps = self.seen - means
        return Slopes.of(
            points, -(gaps**2).sum(1) / 2, (slopes @ gaps[..., None])[..., 0], slopes @ slopes.mT
        )


@pytest.mark.parametrize("bottom", [30, 4, 2.3])
def test_the_profile_of_a_ratio_is_fiellers_interval(bottom):
    found, c = profiled(summit(Ratio(5, bottom), np.ones(2))), chi2.ppf(0.95, 1)
    ends = np.sort(np.roots([bottom**2 - c, -2 * 5 * bottom, 5**2 - c]))
    assert found.peak.values["aversion"] == pytest.approx(5 / bottom, rel=1e-4)
    assert found.spans["aversion"] == pytest.approx(ends, rel=0.02)


def test_a_ratio_whose_denominator_may_be_zero_has_an_open_end():
    assert profiled(summit(Ratio(5, 1.5), np.ones(2))).spans["aversion"][1] == np.inf


def test_a_search_that_stopped_short_is_a_reason():
    peak = summit(Ratio(500, 3, rounds=1), np.full(2, 0.1))
    agent = Agent(Problem(("x",)), preference("entropic"))
    fit = with_intervals(agent, agent.described("gmm"), profile_of([peak], True), [peak])
    assert [finding.code for finding in fit.findings] == ["optimiser"]


def test_with_equal_clusters_the_sandwich_is_students_interval():
    values = np.random.default_rng(0).normal(size=(7, 1))
    reach = t.ppf(0.975, 6) * values.std(ddof=1) / np.sqrt(7)
    assert squared_reach(values / 7, np.full((7, 1), 1 / 7)) == pytest.approx(reach**2)
