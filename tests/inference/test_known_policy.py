"""Somebody else's policy, given as columns, a function or a torch module."""

from functools import cache

import numpy as np
import pytest
import torch
from scipy.special import softmax

from ragirl_ray.errors import InputError
from ragirl_ray.inference import analyse

AVERSION, TEMPERATURE = 0.4, 0.2
OPTIONS = {"episode": "row", "observe": "signal", "action": "units", "feature": "profit"}
OPTIONS |= {"risk": "mean-variance", "fix": {"weight:profit": 1}}


def logits(signal, mean):
    """The exact chooser's, for returns of Normal(0.3 + 0.4 signal, 1) and this mean profit."""
    units, edge = np.arange(-1, 2), 0.3 + 0.4 * signal
    return (units * edge - AVERSION * (units**2 + (units * edge - mean) ** 2)) / TEMPERATURE


@cache
def recorded():
    rng, mean = np.random.default_rng(0), 0.0
    signal = rng.normal(size=(20_000, 1))
    for _ in range(30):
        chances = softmax(logits(signal, mean), 1)
        mean = np.mean(chances @ np.arange(-1, 2) * (0.3 + 0.4 * signal[:, 0]))
    units = (rng.random(signal.shape) > chances.cumsum(1)).sum(1) - 1
    log = {
        "signal": signal[:, 0],
        "units": units,
        "profit": units * rng.normal(0.3 + 0.4 * signal[:, 0]),
    }
    return log | dict(zip(("short", "flat", "long"), chances.T, strict=True)), mean


class Network(torch.nn.Module):
    def forward(self, signal):
        return torch.from_numpy(logits(signal.numpy(), recorded()[1]))


@pytest.mark.parametrize(
    "known",
    [
        {"probability": ["short", "flat", "long"]},
        {"policy": lambda signal: softmax(logits(signal, recorded()[1]), 1)},
        {"policy": Network()},
    ],
)
def test_every_way_of_giving_the_policy_recovers_the_aversion(known):
    (result,) = analyse(recorded()[0], **OPTIONS, **known)
    found = result.fits[0]["aversion"]
    assert result.policy == "known" and found.verdict == "ok"
    assert abs(found.estimate - AVERSION) < found.high - found.low


def test_a_gaussian_policy_gives_its_mean_and_deviation():
    rng = np.random.default_rng(0)
    stake = rng.normal(2, 0.5, 40_000)
    log = {
        "signal": rng.normal(size=40_000),
        "units": stake,
        "profit": stake * rng.normal(0.1, 0.2, 40_000),
    }
    (result,) = analyse(log, policy=lambda signal: (0 * signal + 2, 0.5), **OPTIONS)
    found = result.fits[0]["aversion"]
    assert found.verdict == "ok" and abs(found.estimate - 0.625) < found.high - found.low


def test_probabilities_in_another_order_are_never_ok():
    (result,) = analyse(recorded()[0], probability=["long", "flat", "short"], **OPTIONS)
    assert result.fits[0]["aversion"].reason == "unexplained"
    assert "order of the actions" in " ".join(result.fits[0].notes)


def test_columns_that_are_no_probabilities_are_refused():
    with pytest.raises(InputError, match="sum to 1"):
        analyse(recorded()[0], probability=["short", "flat", "twice=2 * long"], **OPTIONS)
