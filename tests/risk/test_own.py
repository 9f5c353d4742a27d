"""A user's own preferences, sound and faulty."""

import sys

import numpy as np
import pytest

from ragirl_ray import risk
from ragirl_ray.errors import InputError
from ragirl_ray.inference import analyse
from ragirl_ray.risk.entropic import Entropic
from ragirl_ray.risk.mean_variance import MeanVariance
from ragirl_ray.risk.prospect import Prospect

SOURCE = """
from ragirl_ray.risk import Measure

class Downside(Measure):
    name = "downside"
    target: float = 0.0

    def utility(self, outcomes, anchor, aversion):
        short = self.target - outcomes
        return outcomes - aversion * short**2 * (short.real > 0)
"""


def test_a_class_in_the_current_folder_is_found(tmp_path, monkeypatch):
    (tmp_path / "my_risks.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    before = list(sys.path)
    found = risk.measure("my_risks:Downside(target=1.5)")
    assert (found.label, found.target, sys.path) == ("my_risks:Downside(target=1.5)", 1.5, before)
    gamble = risk.Gamble(np.array([0.5, 3.5]), np.array([0.5, 0.5]))
    assert found.certainty_equivalent(gamble, {"aversion": 2}) == pytest.approx(1)


def test_an_objects_label_leads_back_to_it():
    class Mine(Prospect):
        pass

    given = Mine(noise="utility")
    assert risk.preference(risk.preference(given).label) == given


class Semivariance(risk.Measure):
    name = "semivariance"

    def utility(self, outcomes, anchor, aversion):
        return outcomes - aversion * (outcomes - anchor) ** 2 * ((outcomes - anchor).real < 0)


class Halved(MeanVariance):
    def exact(self, chain, rewards, aversion):
        return super().exact(chain, rewards, aversion / 2)


class WrongSlope(Entropic):
    def exact(self, chain, rewards, aversion):
        return super().exact(chain, rewards, aversion)[0], super().exact(chain, rewards, 0.0)[1]


class Offset(Prospect):
    def certainty_equivalent(self, gamble, values):
        return super().certainty_equivalent(gamble, values) - 0.01


class Scalar(Prospect):
    def index(self, gamble, values):
        return super().index(gamble, {name: float(value) for name, value in values.items()})


@pytest.mark.parametrize(
    "kind, fault",
    [
        (Semivariance, "not stationary"),
        (Halved, "value from `exact` disagrees"),
        (WrongSlope, "slopes from `exact` disagree"),
        (Offset, "not the mean"),
        (Scalar, "batched: TypeError"),
    ],
)
def test_a_faulty_preference_is_refused(kind, fault):
    with pytest.raises(InputError, match=fault):
        risk.preference(kind())


@pytest.mark.parametrize(
    "label, fault",
    [
        ("no_such_module:Risk", "cannot be loaded"),
        ("math:pi", "not a subclass"),
        ("ragirl_ray.risk:Measure", "must define utility"),
    ],
)
def test_a_wrong_path_is_explained(label, fault):
    with pytest.raises(InputError, match=fault):
        risk.preference(label)


class Downside(risk.Measure):
    """Fears the variance, and losses besides. Neither `abs` nor `maximum` takes complex steps."""

    name = "downside"
    dread: float = 0.0

    def parameters(self, disturbances=()):
        return *super().parameters(), risk.Parameter("dread", typical=(0, 1))

    def utility(self, outcomes, anchor, aversion):
        losses = np.abs(np.minimum(outcomes, 0))
        return outcomes - aversion * (outcomes - anchor) ** 2 - self.dread * losses


@pytest.mark.parametrize(("scope", "method"), [("episode", "gmm"), ("decision", "likelihood")])
def test_a_measure_with_two_parameters_is_recovered(scope, method):
    rng, count = np.random.default_rng(0), 60_000
    prizes = np.array([[-1, -2, 0.5, -0.5, 0, -1.5], [3, 3, 3, 1, 1, 4.0]]) / 2
    centre, chances = prizes.mean(0), np.full(6, 0.5)
    for _ in range(50):
        anchor = centre if scope == "decision" else np.mean(chances * centre)
        worth = (prizes - 0.3 * (prizes - anchor) ** 2 - 0.6 * np.maximum(-prizes, 0)).mean(0)
        chances = 1 / (1 + np.exp(-(worth + 0.3 * anchor**2 * (scope == "episode")) / 0.3))
    offer = rng.integers(6, size=count)
    bet = 1 * (rng.random(count) < chances[offer])
    log = {"offer": offer, "bet": bet, "won": bet * prizes[rng.integers(2, size=count), offer]}
    options = {"episode": "row", "observe": "offer", "action": "bet", "feature": "won"}
    fit = analyse(log, risk=Downside(scope=scope), method=method, **options)[0].fits[0]
    for name, truth in {"aversion": 0.3, "dread": 0.6, "temperature": 0.3}.items():
        row = fit[name]
        assert row.verdict == "ok" and abs(row.estimate - truth) < row.high - row.low < 2 * truth
