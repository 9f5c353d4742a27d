import numpy as np
import pytest

from ragirl_ray import risk
from ragirl_ray.errors import InputError
from ragirl_ray.risk.audit import audit
from tests.risk import definitions
from tests.risk.definitions import CASES, NAMES


def valued(label, values, payoffs, chances, wealth=0.0):
    named = (np.arange(len(payoffs)) % 3 - 1).reshape(-1, *[1] * (np.ndim(payoffs) - 1))
    gamble = risk.Gamble(np.array(payoffs, float), np.array(chances), wealth, named, NAMES)
    return risk.preference(label).certainty_equivalent(gamble, values)


def test_every_preference_has_a_definition():
    assert {label.partition("(")[0] for label in CASES} == set(risk.preference_names())
    assert len(risk.measure_names()) == 4


@pytest.mark.parametrize("count", [1, 2, 3, 4, 12, 40])
@pytest.mark.parametrize("label", CASES)
def test_a_certainty_equivalent_is_its_definition(label, count):
    rng = np.random.default_rng(count)
    payoffs = rng.integers(-4, 5, (count, 6))  # so some are tied, and some are 0
    chances = rng.dirichlet(np.ones(count), 6).T
    names = [(None, *NAMES)[k % 3] for k in range(count)]
    expected = [
        definitions.certainty_equivalent(
            label, CASES[label], list(zip(p, x, names, strict=True)), 5
        )
        for p, x in zip(chances.T.tolist(), payoffs.T.tolist(), strict=True)
    ]
    assert valued(label, CASES[label], payoffs, chances, 5.0) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
@pytest.mark.parametrize("label", CASES)
def test_neutral_is_the_mean_and_no_size_overflows(label, size):
    parameters = risk.preference(label).parameters(NAMES)
    payoffs, chances = (
        np.array([[size], [1e-6], [1e6], [-size]]),
        np.array([[0.6], [0.1], [0.2], [0.1]]),
    )
    neutral = valued(label, {p.name: p.neutral for p in parameters}, payoffs, chances, size)
    assert neutral == pytest.approx((chances * payoffs).sum(), rel=1e-10)
    far = {p.name: np.clip([0.05, 8] if p.positive else [-30, 30], *p.limits) for p in parameters}
    assert np.isfinite(valued(label, far, payoffs, chances, size)).all()


@pytest.mark.parametrize("label", [label for label in CASES if "split" not in label])
def test_units_are_as_declared(label):
    powers = {p.name: p.unit_power for p in risk.preference(label).parameters(NAMES)}
    payoffs, chances = np.array([2.0, -1, 0.5]), [0.2, 0.3, 0.5]
    for unit in 1e-6, 1e6:
        values = {name: value / unit ** powers[name] for name, value in CASES[label].items()}
        found = valued(label, values, unit * payoffs, chances, 2 * unit) / unit
        assert found == pytest.approx(valued(label, CASES[label], payoffs, chances, 2.0))


def test_crra_is_continuous_through_the_logarithm_and_allows_ruin():
    near = {"aversion": 1 + np.array([-1e-9, 0, 1e-9])}
    assert valued("crra", near, [[2], [8]], [[0.5], [0.5]]) == pytest.approx([4] * 3)
    ruin = valued(
        "crra", {"aversion": np.array([0.5, 1, 3])}, [[-0.1 - 0.2], [0.7]], [[0.5]] * 2, 0.3
    )
    assert ruin == pytest.approx([0.25 - 0.3, -0.3, -0.3])


def test_entropic_feels_a_very_rare_disaster():
    assert valued("entropic", {"aversion": 1.0}, [-100, 0], [1e-20, 1]) == pytest.approx(
        -100 + 20 * np.log(10)
    )


@pytest.mark.parametrize("label", CASES)
def test_built_in_preferences_pass_the_audit_and_labels_lead_back(label):
    audit(risk.preference(label))
    assert risk.preference(label).label == label


@pytest.mark.parametrize("label", ["prospect", "entropic(scope=decision)"])
def test_only_measures_judge_episodes(label):
    with pytest.raises(InputError, match="judges single decisions"):
        risk.measure(label)
    with pytest.raises(InputError, match="only the scope decision"):
        risk.preference("prospect(scope=episode)")
