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


@pytest.mark.parametrize(
    ("batches", "ratio", "over", "slope", "settled"),
    [
        (50, 0.9, False, 0, False),  # too early to judge
        (100, 0.9, False, 0, True),
        (100, 1.2, True, 0, False),
        (200, 1.2, False, 0, False),  # it can still do better
        (200, 1.2, True, 0, True),  # the same gradient was 0.85 of the noise of 100 batches
        (200, 1.2, True, 0.01, False),
        (2000, 1.5, True, 0, False),
    ],
)
def test_a_slow_polish_meets_the_bar_of_a_quick_one(batches, ratio, over, slope, settled):
    expert = Expert.create(PORTFOLIO, "entropic", 1, 0, training={"polish_batches": 100})
    schedule = Schedule(expert, values=list(slope * np.arange(batches)), deviation=1)
    assert schedule.settled(ratio, 0, over) is settled


def see(schedule, levels):
    for level in levels + np.random.default_rng(0).normal(0, 0.01, len(levels)):
        schedule.spent.append(schedule.steps + 1)
        schedule.values.append(level)
        schedule.means.append(level)


def test_an_averse_expert_is_bold_until_level():
    training = {"step": "clipped", "explore_batches": 60}
    schedule = Schedule(Expert.create(PORTFOLIO, "entropic", 1, 0, training=training), deviation=1)
    see(schedule, np.linspace(0, 1, 60))
    assert schedule.caution == 0 and not schedule.levelled and not schedule.myopic
    see(schedule, np.ones(120))
    assert schedule.levelled
    schedule.move_on(hurried=False)
    assert schedule.caution == 1 and not schedule.waiting


@pytest.mark.parametrize(("aversion", "cautions"), [(0, [0, 1]), (1, [0, 0, 1])])
def test_long_episodes_begin_myopic_and_each_later_phase_waits_for_the_critic(aversion, cautions):
    cart = envs.resolve("CartPole-v1", {}, Path(), horizon=200)
    schedule, phases = Schedule(Expert.create(cart, "entropic", aversion, 0), deviation=1), []
    while schedule.steady is None:
        phases.append((schedule.caution, schedule.myopic, schedule.waiting, schedule.batch(0)))
        see(schedule, np.ones(119))
        assert not schedule.levelled and not schedule.waiting
        see(schedule, np.ones(1))
        assert schedule.levelled
        schedule.move_on(hurried=False)
    later = [(caution, False, True, (100, 1)) for caution in cautions[1:]]
    assert phases == [(0, True, False, (25, 1)), *later]


def test_after_a_budget_ends_the_myopic_phase_batches_stay_small_and_aversion_begins():
    cart = envs.resolve("CartPole-v1", {}, Path(), horizon=200)
    schedule = Schedule(Expert.create(cart, "entropic", 1, 0, training={"max_steps": 60}))
    see(schedule, np.arange(30))
    assert schedule.overdue(0, 30) and not schedule.overdue(0, 20)
    schedule.move_on(hurried=True)
    assert (schedule.caution, schedule.batch(30)) == (1, (25, 1))
