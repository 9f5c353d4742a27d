"""One expert's files in a run folder. Each reader returns None for missing or damaged work."""

import hashlib
import io
import re
import zlib
from dataclasses import dataclass
from typing import TypeVar
from zipfile import BadZipFile

import numpy as np
from pydantic import ValidationError

from ragirl_ray.errors import WorkError
from ragirl_ray.estimates import Progress, Record, Result
from ragirl_ray.policies import Policy
from ragirl_ray.store.earlier import replace, shelve
from ragirl_ray.store.folder import Folder

R = TypeVar("R", bound=Record)


def retrained_id(expert: str, key: str) -> str:
    """Of an expert that replaces this one, having started from a better policy."""
    return f"{planned_id(expert)}-r{key[:6]}"


def planned_id(expert: str) -> str:
    """The id under which run.json has this expert's settings."""
    return re.sub(r"-r[0-9a-f]{6}$", "", expert)


class Trained(Record):
    policy: str  # the SHA-256 of its file
    converged: bool
    history: list[Progress]


class Behaviour(Record):
    hashes: dict[str, str]


@dataclass(frozen=True)
class ExpertFiles:
    """A `key` is a hash of everything that decides a file, so stale work has another name."""

    folder: Folder
    expert: str

    def save_policy(self, policy: Policy, converged: bool, history: list[Progress]) -> Trained:
        replace(self.folder, self._policy, data := policy.to_bytes())
        digest = hashlib.sha256(data).hexdigest()
        trained = Trained(policy=digest, converged=converged, history=history)
        self._save("training.json", trained)
        return trained

    def trained(self) -> Trained | None:
        found = self._load("training.json", Trained)
        return found if found and self._policy_bytes(found.policy) else None

    def policy(self, digest: str) -> Policy:
        if (data := self._policy_bytes(digest)) is None:
            raise WorkError(f"{self.folder.shown(self._policy)} is missing or damaged.")
        return Policy.from_bytes(data)

    def save_state(self, course: str, arrays: dict[str, np.ndarray]) -> None:
        """Where training stopped. Experts that differ only in their budgets share a `course`."""
        np.savez(data := io.BytesIO(), allow_pickle=False, **arrays)
        self.folder.write(f"training/{course}.npz", data.getvalue())

    def state(self, course: str) -> dict[str, np.ndarray] | None:
        try:
            return dict(np.load(io.BytesIO(self.folder.read(f"training/{course}.npz") or b"")))
        except (BadZipFile, EOFError, ValueError):
            return None

    def behaviour(self) -> dict[str, str] | None:
        """How a user's environment behaved when this expert was begun. Format 1 does not say."""
        found = self._load("environment.json", Behaviour)
        return found.hashes if found else None

    def save_behaviour(self, hashes: dict[str, str]) -> None:
        self._save("environment.json", Behaviour(hashes=hashes))

    @property
    def names(self) -> list[str]:
        """All that is stored of this expert, with what vouches for the rest last."""
        return list(filter(self.folder.exists, [self._policy, self._episodes, self._own("")[:-1]]))

    def begin_sample(self, key: str) -> None:
        """Shelve any episodes of another sample, so that the dataset never mixes two."""
        if self.folder.read(self._own("sample.txt")) != key.encode():
            if others := self.folder.names(self._episodes, recursive=True):
                shelve(self.folder, others)
            self.folder.write(self._own("sample.txt"), key.encode())

    def save_shard(self, key: str, index: int, data: memoryview) -> None:
        replace(self.folder, self._shard(index), data)
        self.folder.write(self._checksum(key, index), _checksum(data))

    def shard(self, key: str, index: int) -> bytes | None:
        expected = self.folder.read(self._checksum(key, index))
        data = self.folder.read(self._shard(index)) if expected else None
        return data if data and _checksum(data) == expected else None

    def has_sample(self, key: str, shards: int) -> bool:
        """Whether every shard was once written. Some may have been damaged since."""
        written = set(self.folder.names(self._own(f"checksums-{key}")))
        return all(self._checksum(key, index) in written for index in range(shards))

    def save_result(self, key: str, result: Result) -> None:
        self._save(f"result-{key}.json", result)

    def result(self, key: str) -> Result | None:
        return self._load(f"result-{key}.json", Result)

    def save_error(self, text: str) -> str:
        self.folder.write(self._own("error.txt"), text.encode())
        return self.folder.shown(self._own("error.txt"))

    def clear_error(self) -> None:
        self.folder.delete(self._own("error.txt"))

    @property
    def _policy(self) -> str:
        return f"policies/{self.expert}.safetensors"

    @property
    def _episodes(self) -> str:
        return f"episodes/expert={self.expert}"

    def _shard(self, index: int) -> str:
        return f"{self._episodes}/part-{index:05}.parquet"

    def _checksum(self, key: str, index: int) -> str:
        return self._own(f"checksums-{key}/part-{index:05}.txt")

    def _own(self, name: str) -> str:
        return f"experts/{self.expert}/{name}"

    def _policy_bytes(self, digest: str) -> bytes | None:
        data = self.folder.read(self._policy)
        return data if data and hashlib.sha256(data).hexdigest() == digest else None

    def _save(self, name: str, record: Record) -> None:
        replace(self.folder, self._own(name), record.model_dump_json().encode())

    def _load(self, name: str, kind: type[R]) -> R | None:
        try:
            return kind.model_validate_json(self.folder.read(self._own(name)) or b"")
        except ValidationError:
            return None


def _checksum(data: bytes | memoryview) -> bytes:
    return f"{len(data)} {zlib.crc32(data):08x}".encode()
