"""What a user's environment depends on besides its source: the data that it reads."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from ragirl_ray.envs import EnvSpec
from ragirl_ray.envs.making import make
from ragirl_ray.store.record import file_digest

REPLAYED_STEPS = 500
MOST_NAMED = 200  # entries of one list that are tried as paths: it may be the data itself
REPLAY = "its seeded episodes"
_NOT_DATA = ("/proc", "/sys", "/dev", sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
_watching: list[dict[str, bool]] = []  # for each file opened, whether it was only read


def behaviour_of(env: EnvSpec, opened: dict[str, bool]) -> dict[str, str]:
    """Hashes of the files that it reads, and of a replay, which shows data from anywhere else."""
    with watching(opened):
        first, second = _replay(env, opened), _replay(env, opened)
    paths = (Path(name) for name, only_read in opened.items() if only_read)
    files: dict[str, str] = {}
    for path in filter(_is_data, paths):  # by name alone, since the job's folder may move
        files[path.name] = files.get(path.name, "") + file_digest(path)
    return files | ({REPLAY: first} if first == second else {})  # one may ignore its seed


@contextmanager
def watching(opened: dict[str, bool]) -> Iterator[None]:
    """Notes in `opened` each file that Python opens during the block."""
    _add_hook()
    _watching.append(opened)
    try:
        yield
    finally:
        _watching.pop()


@cache
def _add_hook() -> None:
    def note(event: str, arguments: tuple) -> None:
        if _watching and event == "open" and not isinstance(arguments[0], int | bytes):
            name, mode = str(Path(arguments[0]).absolute()), arguments[1]
            _watching[-1][name] = _watching[-1].get(name, True) and mode in ("r", "rb")

    sys.addaudithook(note)


def _is_data(path: Path) -> bool:
    installed = "site-packages" in path.parts or any(map(path.is_relative_to, _NOT_DATA))
    return path.suffix not in (".py", ".pyc") and not installed and path.is_file()


def _replay(spec: EnvSpec, opened: dict[str, bool]) -> str:
    """Random actions on the bare environment, so that no change to ragirl changes the hash."""
    env, seen, left = make(spec.name, spec.options), hashlib.sha256(), 0
    spaces = replace(spec.survey.spaces, actions=env.action_space)
    env.action_space.seed(0)
    for step in range(REPLAYED_STEPS):
        if not left:
            (observation, info), left = env.reset(seed=step), spec.example.horizon
        seen.update(_bytes(gym.spaces.flatten(env.observation_space, observation)))
        action = spaces.random_action(observation, info)
        observation, reward, ended, stopped, info = env.step(action)
        seen.update(_bytes(spec.survey.features(reward, info)))
        left = 0 if ended or stopped else left - 1
    for name in _named([spec.options, vars(env.unwrapped)]):
        opened.setdefault(name, True)
    return seen.hexdigest()


def _named(value: Any, depth: int = 4) -> Iterator[str]:
    """The files that these settings name. Python does not see a compiled library open one."""
    if isinstance(value, str | Path):
        if os.path.isfile(value):  # noqa: PTH113, since Path's raises on a long text
            yield str(Path(value).absolute())
    elif depth and isinstance(value, dict | list | tuple):
        for part in islice(value.values() if isinstance(value, dict) else value, MOST_NAMED):
            yield from _named(part, depth - 1)


def _bytes(numbers: Any) -> bytes:
    return np.asarray(numbers, np.float32).tobytes()  # processors differ in a double's last bits
