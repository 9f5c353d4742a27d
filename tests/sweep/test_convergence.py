from pathlib import Path

import pytest

from ragirl_ray import envs
from ragirl_ray.estimates import Estimate, Fit, Progress
from ragirl_ray.experts.settings import Expert
from ragirl_ray.sweep.convergence import own_error, with_doubts

ROWS = [
    Estimate(parameter=name, estimate=1, low=0.9, high=1.1, verdict="ok")
    for name in ("aversion", "temperature")
]
FIT = Fit(risk="entropic", method="gmm", estimates=ROWS)


def history(entropies, left):
    still = dict.fromkeys(("steps", "mean", "variance", "volatility", "gradient_norm"), 0)
    return [Progress(entropy=entropy, gradient_to_noise=left, **still) for entropy in entropies]


@pytest.mark.parametrize(
    ("entropies", "left", "verdicts"),
    [
        ([0.9, 0.5, 0.3], 0.8, ["ok", "ok"]),
        ([0.9, 0.5, 0.5], 2, ["ok", "ok"]),
        ([0.1, -1.0, -1.0], 2, ["ok", "ok"]),
        ([0.9, 0.5, 0.3], 2, ["ok", "not identified"]),
        ([0.1, -1.0, -1.5], 2, ["ok", "not identified"]),
        ([0.9, 0.5, 0.5], 6, ["not identified"] * 2),
        ([0.9, 0.5, 0.3], 6, ["not identified"] * 2),
    ],
)
def test_unfinished_training_withholds_what_it_biases(entropies, left, verdicts):
    fit = with_doubts(FIT, history(entropies, left))
    assert [row.verdict for row in fit.estimates] == verdicts
    assert (fit["temperature"].low == 0) == (left > 1 and entropies[2] < entropies[1])


@pytest.mark.parametrize(("env", "expected"), [("portfolio", 2.0), ("gridworld", 0.0)])
def test_an_expert_is_as_noisy_as_the_episodes_that_it_averaged(env, expected):
    """Sixty batches of polish, of which the last forty count: 32,000 episodes, or exact steps."""
    expert = Expert.create(envs.resolve(env, {}, Path()), "entropic", 1, seed=0)
    assert own_error(expert, history([0.5] * 10, left=0), 64_000) == expected
