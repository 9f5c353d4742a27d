from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError

LENGTHS = st.lists(st.integers(1, 6), min_size=1, max_size=8)


def episodes_of(lengths, continuous=False):
    rows, count = np.arange(sum(lengths)), len(lengths)
    return Episodes(
        observations=np.column_stack([rows, -rows]).astype(float),
        actions=rows[:, None] / 2 if continuous else rows % 3,
        features=rows[:, None] * 10.0,
        feature_names=("a, b",),
        lengths=np.array(lengths),
        cut_off=np.arange(count) % 2 == 0,
        clusters=np.arange(count) // 2,
        observation_names=("x", "y"),
    )


@given(LENGTHS, st.booleans())
def test_arrow_loses_nothing(lengths, continuous):
    episodes = episodes_of(lengths, continuous)
    again = Episodes.from_arrow(episodes.to_arrow())
    assert all(
        np.array_equal(getattr(again, f.name), getattr(episodes, f.name)) for f in fields(again)
    )


@given(LENGTHS, st.integers(1, 20))
def test_batches_and_padding_keep_every_row_in_order(lengths, rows):
    batches = list(episodes_of(lengths).batches(rows))
    kept = np.concatenate([b.by_row(b.by_step(b.observations[:, 0])) for b in batches])
    assert kept.tolist() == list(range(sum(lengths)))


def test_select_takes_whole_episodes():
    assert episodes_of([2, 1, 3]).select(np.array([2, 0])).observations[:, 0].tolist() == [
        3,
        4,
        5,
        0,
        1,
    ]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"lengths": np.array([2, 2])}, r"\(3, 2\), not \(4, 2\)"),
        ({"features": np.array([[0], [np.nan], [0]])}, "features is not finite in row 1"),
        ({"siblings": 4}, "groups of 4"),
    ],
)
def test_faults_are_named(change, words):
    with pytest.raises(InputError, match=words):
        replace(episodes_of([2, 1]), **change)


def test_distinct_views_are_the_first_of_each_groups_equal_observations_at_a_step():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 6, 40)
    seen, groups = rng.integers(2, size=(lengths.sum(), 2)) * 1.0, np.arange(40) // 4
    rest = np.zeros(len(seen), int), seen, ("a", "b"), lengths, np.zeros(40, bool), groups
    episodes = Episodes(seen, *rest, siblings=4)
    keys = np.column_stack([groups.repeat(lengths), episodes.steps, seen])
    _, earliest, kinds = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    first, places = episodes.distinct_views()
    assert np.array_equal(first[places], earliest[kinds]) and len(first) == len(earliest)
