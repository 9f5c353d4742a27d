"""Weighting functions against their published forms."""

import numpy as np
import pytest

from ragirl_ray import risk
from ragirl_ray.model.weighting import RankDependent
from ragirl_ray.risk.gamble import Gamble


@pytest.mark.parametrize("name", ["crra", "mean-variance", "mean-cvar", "shortfall", "envelope"])
def test_any_preference_takes_the_weights_of_ranked_outcomes_for_their_chances(name):
    inner, payoffs, named = risk.preference(name), np.array([4.0, 10, 1]), np.array([0, -1, 1])
    values = {p.name: p.typical[1] for p in inner.parameters(("a", "b"))}
    best, better = np.exp(-((-np.log([0.2, 0.7])) ** 0.6))
    gamble, weighted = (
        Gamble(payoffs, np.array(chances), 0.0, named, ("a", "b"))
        for chances in ([0.5, 0.2, 0.3], [better - best, best, 1 - better])
    )
    found = RankDependent(inner=inner).index(gamble, values | {"probability-weighting": 0.6})
    assert found == pytest.approx(inner.index(weighted, values))


@pytest.mark.parametrize(
    ("family", "weight"),
    [
        ("prelec", lambda p, g, e: np.exp(-((-np.log(p)) ** g) / e)),
        ("goldstein-einhorn", lambda p, g, e: e * p**g / (e * p**g + (1 - p) ** g)),
        ("tversky-kahneman", lambda p, g, _: p**g / (p**g + (1 - p) ** g) ** (1 / g)),
    ],
)
def test_each_weighting_function_is_the_published_one(family, weight):
    values = {"loss-aversion": 2, "curvature": 0.8, "weighting": 0.6, "elevation": 0.7}
    values |= {"loss-curvature": 0.9, "loss-weighting": 0.7, "loss-elevation": 1.2}
    gamble = Gamble(np.array([10.0, -5, 4]), np.array([0.2, 0.3, 0.5]), 0.0)
    top, gains = weight(0.2, 0.6, 0.7), weight(0.7, 0.6, 0.7)
    expected = top * 10**0.8 + (gains - top) * 4**0.8 - 2 * weight(0.3, 0.7, 1.2) * 5**0.9
    chosen = risk.preference(f"prospect(noise=utility, weights={family})")
    assert chosen.index(gamble, values) == pytest.approx(expected)
