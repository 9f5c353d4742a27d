import sys

import numpy as np
import pytest
from scipy import stats

from ragirl_ray.policies import CHUNK, Policy
from ragirl_ray.policies.dense import outer, product


def network(gaussian):
    rng = np.random.default_rng(0)
    return Policy(
        (rng.normal(size=(4, 3)), rng.normal(size=(3, 5))), rng.normal(0, 0.4, (2, 4)), gaussian
    )


def test_outputs_are_those_of_a_plain_network_across_chunks():
    policy, x = network(False), np.random.default_rng(1).normal(size=(2 * CHUNK + 7, 2))
    values = x
    for layer in policy.hidden:
        values = np.tanh(values @ layer[:, :-1].T + layer[:, -1])
    assert np.allclose(policy.outputs(x).T, values @ policy.head[:, :-1].T + policy.head[:, -1])


def test_a_gaussian_density_is_scipys():
    policy, actions = network(True), np.array([[0.3], [-1.0]])
    mean, log_deviation = outputs = policy.outputs(np.eye(2))
    expected = stats.norm.logpdf(actions[:, 0], mean, np.exp(log_deviation))
    assert policy.score(outputs, actions)[0] == pytest.approx(expected)


@pytest.mark.parametrize("gaussian", [False, True])
def test_scores_are_slopes_in_every_layer(gaussian):
    policy, x = network(gaussian), np.array([[0.4, -0.7]])
    action = policy.act(x, np.random.default_rng(0))
    log_prob, _ = policy.score(policy.outputs(x), action)
    for layer, (below, above) in zip(
        (policy.head, *policy.hidden[::-1]), policy.layers(x, action), strict=True
    ):
        layer[1, 0] += 1e-7
        moved = policy.score(policy.outputs(x), action)[0]
        layer[1, 0] -= 1e-7
        assert (moved - log_prob) / 1e-7 == pytest.approx(above[1] * below[0], abs=1e-5)


@pytest.mark.parametrize("gaussian", [False, True])
def test_the_fisher_matrix_is_the_covariance_of_scores(gaussian):
    policy, rng = network(gaussian), np.random.default_rng(0)
    x = rng.normal(size=(100_000, 2))
    basis = policy.basis(x)
    _, slopes = policy.score(policy.head @ basis, policy.act(x, rng))
    scores = (slopes[:, None] * basis).reshape(policy.head.size, -1)
    assert np.allclose(policy.fisher(basis) / len(x), np.cov(scores), rtol=0.05, atol=0.02)


@pytest.mark.parametrize("gaussian", [False, True])
def test_bytes_lose_nothing(gaussian):
    policy = network(gaussian)
    again = Policy.from_bytes(policy.to_bytes())
    assert again.gaussian == gaussian
    assert np.array_equal(again.outputs(np.eye(2)), policy.outputs(np.eye(2)))


BOX = np.array([[-1, 0, -np.inf, -np.inf], [3, np.inf, 2, np.inf]])


def boxed(rng):
    return Policy((), rng.normal(0, 0.3, (14, 2)), gaussian=True, box=BOX)


def test_boxed_actions_stay_inside_and_their_fisher_matrix_is_the_covariance_of_scores():
    policy, x = boxed(rng := np.random.default_rng(0)), rng.uniform(-1, 1, (100_000, 1))
    policy = Policy.from_bytes(policy.to_bytes())
    actions, (basis, outputs) = policy.act(x, rng), policy.forward(x)
    assert (actions > BOX[0]).all() and (actions < BOX[1]).all()
    scores = (policy.score(outputs, actions)[1][:, None] * basis).reshape(policy.head.size, -1)
    assert np.allclose(policy.fisher(basis) / len(x), np.cov(scores), rtol=0.05, atol=0.05)


def test_the_boxed_density_is_that_of_the_draws_and_its_slopes_are_right():
    policy, x = boxed(rng := np.random.default_rng(0)), np.zeros((200_000, 1))
    actions, outputs = policy.act(x, rng), policy.outputs(x)
    log_density, slopes = policy.score(outputs, actions)
    inside = (actions > [0, 0.3, 0.8, -1]).all(1) & (actions < [2, 1.3, 1.6, 1]).all(1)
    assert np.mean(inside / np.exp(log_density)) == pytest.approx(2 * 1 * 0.8 * 2, rel=0.02)
    for output, step in enumerate(1e-6 * np.eye(14)):
        moved = policy.score(outputs[:, :9] + step[:, None], actions[:9])[0]
        assert (moved - log_density[:9]) / 1e-6 == pytest.approx(slopes[output, :9], abs=1e-3)


def test_the_compiled_tanh_is_right_to_rounding_and_keeps_to_its_part_of_an_array():
    sizes = np.geomspace(1e-30, 30, 9_001, dtype="f4")
    sums = np.hstack([np.array([np.inf, -np.inf, np.nan], "f4"), sizes, -sizes])[None]
    whole, expected = np.full((2, 3, sums.size + 2), 7.0)
    whole, expected[1, 1:-1] = whole.astype("f4"), np.tanh(sums.astype(float))
    product(np.ones((1, 1), "f4"), sums, whole[1:2, 1:-1], squash=True)
    assert "ragirl_ray.policies.compiled" in sys.modules
    np.testing.assert_allclose(whole, expected, rtol=5e-7)


@pytest.mark.parametrize("units", [1, 6, 64, 67, 130])
@pytest.mark.parametrize("rows", [3, 256, 333])
def test_compiled_products_are_numpys_in_any_size_and_layout(units, rows):
    rng = np.random.default_rng(0)
    matrix, inputs, slopes = (
        rng.standard_normal(shape, "f4") for shape in [(13, units), (13, rows), (units, rows)]
    )
    for laid in (np.array, np.asfortranarray, lambda x: np.repeat(x, 2, 0)[::2], np.float64):
        found = product(matrix.T, laid(inputs), laid(0 * slopes))
        np.testing.assert_allclose(found, matrix.T @ inputs.astype(float), atol=1e-5)
        found = outer(laid(slopes), laid(inputs))
        np.testing.assert_allclose(found, slopes @ inputs.astype(float).T, atol=1e-4)
    with pytest.raises(ValueError, match="mismatch"):
        product(matrix.T, inputs[1:])
