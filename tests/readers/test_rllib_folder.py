"""Rows are made by RLlib's own code, and laid out in files as its recorder lays them out."""

from types import SimpleNamespace

import msgpack
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.offline.offline_env_runner import OfflineSingleAgentEnvRunner

from ragirl_ray.errors import InputError
from ragirl_ray.readers.logs import Columns, read_log

SEEN = np.random.default_rng(0).random((3, 5, 2), np.float32)  # [episode, step, observed]
ACTIONS = np.int32([[0, 1, 2, 0], [1, 1, 0, 2], [2, 0, 1, 1]])


def samples():
    """Two samples from three environments. The last episode is left unfinished."""
    pieces = [[], []]
    for number, seen in enumerate(SEEN):
        episode = SingleAgentEpisode(f"e{number}")
        episode.add_env_reset(seen[0])
        for t, action in enumerate(ACTIONS[number]):
            if t == 2:
                pieces[0].append(episode)
                episode = episode.cut(len_lookback_buffer=1)
            outputs = {"action_dist_inputs": np.log(np.float32([1, 1, 2]))}
            ended, info = t == 3 and number < 2, {"fee": np.float64(t)} if t else {}
            episode.add_env_step(
                seen[t + 1],
                action,
                10.0 * number + t,
                info,
                terminated=ended,
                extra_model_outputs=outputs,
            )
        pieces[1].append(episode)
    return pieces


def by_step(episodes, compressed=()):
    recorder = SimpleNamespace(_samples=[], output_compress_columns=compressed)
    OfflineSingleAgentEnvRunner._map_episodes_to_data(recorder, episodes)
    return recorder._samples


def by_episode(episodes):
    def numpy_form(value):  # msgpack-numpy's
        shape = {b"kind": b"", b"shape": value.shape} if value.ndim else {}
        return {b"nd": bool(shape), b"type": value.dtype.str, b"data": value.tobytes()} | shape

    return [{"item": msgpack.packb(each.get_state(), default=numpy_form)} for each in episodes]


def write(root, *writes):
    for count, rows in enumerate(writes, 1):
        (folder := root / f"shop/run-000001-{count:05}").mkdir(parents=True)
        for part, first in enumerate(range(0, len(rows), 2)):
            table = pa.Table.from_pylist(rows[first : first + 2])
            pq.write_table(table, folder / f"job_{part:06}-0.parquet")
    return root


@pytest.mark.parametrize("repeating", [False, True])
@pytest.mark.parametrize("form", [by_step, by_episode])
def test_each_step_is_read_once_and_in_order(form, repeating, tmp_path):
    first, second = map(form, samples())
    log = read_log(write(tmp_path, first, first * repeating + second), Columns(carry="chances"))
    episodes = log.groups["all"]
    np.testing.assert_allclose(episodes.observations, SEEN[:, :4].reshape(-1, 2), 1e-6)
    assert (episodes.actions == ACTIONS.ravel()).all()
    assert episodes.features[:, 0].tolist() == [10 * e + t for e in range(3) for t in range(4)]
    assert episodes.cut_off.tolist() == [False, False, True]
    np.testing.assert_allclose(log.carried["all"].to_pandas(), [[0.25, 0.25, 0.5]] * 12, 1e-6)


def test_episodes_keep_the_numbers_in_their_infos(tmp_path):
    log = read_log(write(tmp_path, *map(by_episode, samples())), Columns(feature="infos_fee"))
    assert log.groups["all"].features[:, 0].tolist() == [0, 1, 2, 3] * 3


def test_pickles_are_refused_with_the_setting_that_avoids_them(tmp_path):
    with pytest.raises(InputError, match=r"output_compress_columns=\[\]"):
        read_log(write(tmp_path, by_step(samples()[0], ["obs"])))


def test_steps_that_were_lost_are_refused(tmp_path):
    first, second = samples()
    for name, rows in {"a": by_step(first)[:-1] + by_step(second), "b": by_episode(second)}.items():
        with pytest.raises(InputError, match="output_max_rows_per_file"):
            read_log(write(tmp_path / name, rows))
