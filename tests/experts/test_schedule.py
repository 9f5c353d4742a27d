"""When an objective counts as still rising."""

from pathlib import Path

import numpy as np
import pytest

from ragirl_ray import envs
from ragirl_ray.errors import InputError
from ragirl_ray.experts.schedule import Schedule
from ragirl_ray.experts.settings import Expert

PORTFOLIO = envs.resolve("portfolio", {}, Path())


@pytest.mark.parametrize(("gain", "least", "most"), [(0, 0, 0.2), (0.3, 0.95, 1), (-0.3, 0, 0.01)])
def test_a_rise_of_a_third_of_the_returns_deviation_is_told_from_noise(gain, least, most):
    """In 100 batches of 64 episodes."""
    expert, rng = Expert.create(PORTFOLIO, "entropic", 1, 0), np.random.default_rng(0)
    curves = np.linspace(0, gain, 100) + rng.normal(0, 1 / 8, (200, 100))
    found = [Schedule(expert, values=list(c), deviation=1).rising(0) for c in curves]
    assert least <= np.mean(found) <= most


@pytest.mark.parametrize(
    ("training", "words"),
    [({"learning_rate": 0.1}, "have none"), ({"step": "clipped", "estimator": "exact"}, "sampled")],
)
def test_settings_that_cannot_both_hold_are_refused(training, words):
    with pytest.raises(InputError, match=words):
        Expert.create(envs.resolve("gridworld", {}, Path()), "entropic", 1, 0, training=training)


def test_an_averse_expert_is_bold_until_level_and_retreats_only_from_a_clear_fall():
    training = {"step": "clipped", "explore_batches": 60}
    schedule = Schedule(Expert.create(PORTFOLIO, "entropic", 1, 0, training=training), deviation=1)
    rng = np.random.default_rng(0)

    def see(levels):
        for level in levels + rng.normal(0, 0.01, len(levels)):
            schedule.spent.append(schedule.steps + 1)
            schedule.values.append(level)
            schedule.means.append(level)

    see(np.linspace(0, 1, 60))
    assert schedule.caution == 0 and not schedule.levelled
    see(np.ones(120))
    assert schedule.levelled
    schedule.move_on(hurried=False)
    see(np.ones(20))
    assert schedule.caution == 1 and not schedule.misled
    see(np.zeros(20))
    assert schedule.misled
    schedule.retreat()
    assert schedule.caution == 0.25 and not schedule.misled
