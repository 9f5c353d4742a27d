"""Single steps of exploring and polishing, against their definitions."""

import numpy as np
import pytest
import torch

from ragirl_ray.experts.adam import Adam, flat
from ragirl_ray.experts.explore import DAMPING, natural_step
from ragirl_ray.experts.polish import LARGEST_SHIFT, PATIENCE, Polish, QuasiNewton
from ragirl_ray.policies import Policy, log_softmax


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_natural_step_solves_the_fisher_matrix_of_finite_differences(outputs):
    rng = np.random.default_rng(0)
    layers = [rng.normal(0, 0.5, shape) for shape in [(3, 3), (2, 4), (outputs, 3)]]
    policy, x = Policy(tuple(layers[:2]), layers[2]), rng.normal(size=(40, 2))
    gradient, chances = [rng.normal(size=m.shape) for m in layers], policy.probabilities(x)
    scores = []
    for layer in layers:
        for entry in np.ndindex(layer.shape):
            layer[entry] += 1e-7
            scores.append(np.log(policy.probabilities(x) / chances) / 1e-7)
            layer[entry] -= 1e-7
    fisher = np.einsum("ira,jra,ra->ij", scores, scores, chances) / len(x)
    direction = np.linalg.solve(fisher + DAMPING * np.eye(len(fisher)), flat(gradient))
    step = natural_step(policy, x, np.full(40, 1 / 40), 0, gradient, iterations=200)
    expected = direction * np.sqrt(2 * 0.01 / (direction @ flat(gradient)))
    assert flat(step) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("first", [0, -30, -1_000])
def test_one_polishing_step_cannot_overturn_a_choice_however_unlikely_action_0_is(first):
    policy, basis = Policy((), np.array([[12.0], [2.0]]) - first), np.ones((1, 1))
    polish = Polish(most_directions=2)
    polish.observe(policy.head.ravel(), np.array([-1.0, 1.0]), policy.fisher(basis))
    _, likeliest, rare = log_softmax(polish.next_head(policy, basis, np.inf))
    assert 10 - (LARGEST_SHIFT + 10 / 2) <= likeliest - rare < 10


def test_polishing_converges_a_direction_with_a_ten_millionth_of_the_information():
    """Two states that one unit barely tells apart. At temperature 1 the best logits are values."""
    basis, values = np.array([[3e-4, -3e-4], [1, 1]]), np.array([1.0, -0.5])
    policy, polish = Policy((), np.zeros((1, 2))), Polish(most_directions=2)
    for _ in range(60):
        logits = (policy.head @ basis)[0]
        gradient = basis @ ((values - logits) / (2 + 2 * np.cosh(logits))) / 2
        polish.observe(policy.head.ravel(), gradient, policy.fisher(basis, 0.5))
        policy = Policy((), polish.next_head(policy, basis, 0.3)[None])
    assert (policy.head @ basis)[0] == pytest.approx(values, abs=0.01)


def test_adam_is_torchs():
    rng, adam = np.random.default_rng(0), Adam()
    layers = [rng.normal(size=(2, 3)), rng.normal(size=(1, 3))]
    tensors = [torch.tensor(layer) for layer in layers]
    optimiser = torch.optim.Adam(tensors, 0.1, maximize=True)
    for _ in range(5):
        adam.ascend(layers, gradient := [rng.normal(size=m.shape) for m in layers], 0.1)
        for tensor, slopes in zip(tensors, gradient, strict=True):
            tensor.grad = torch.tensor(slopes)
        optimiser.step()
    assert flat(layers) == pytest.approx(flat([tensor.numpy() for tensor in tensors]), abs=1e-5)


def test_newtons_steps_find_the_summit_that_a_stray_climb_left_behind():
    def gradient(head):
        return np.array([[-3, 1], [1, -1]]) @ np.tanh(head - [0.2, -0.1])

    polish = QuasiNewton(most_directions=2)
    for head in [np.zeros(2), *[np.array([5.0, -5.0])] * PATIENCE]:
        assert not polish.heads or not polish.strayed
        polish.observe(head, gradient(head), np.diag([1.0, 0.25]))
    assert polish.strayed and polish.summit(gradient) == pytest.approx([0.2, -0.1], abs=1e-4)
