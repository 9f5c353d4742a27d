"""The policy that was fitted to a log."""

import json
from dataclasses import asdict, dataclass
from typing import ClassVar, Self

import numpy as np
import safetensors.numpy
from pydantic_core import to_json

from ragirl_ray.episodes import Episodes
from ragirl_ray.inference.evidence.cloning.design import Design, with_history
from ragirl_ray.inference.evidence.cloning.fitting import movable
from ragirl_ray.inference.evidence.observed import Transformed
from ragirl_ray.policies import Policy


@dataclass(frozen=True, eq=False)
class Clone(Transformed):
    design: Design
    gamma: float
    labels: tuple[str, ...] = ()  # of its discrete actions

    fitted: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return self.design.name

    @property
    def is_network(self) -> bool:
        return self.design.family == "mlp"

    @property
    def reads_gains(self) -> bool:
        return self.design.memory == "gathered features"

    @property
    def movable(self) -> np.ndarray:
        return movable(self.policy, self.design.family)

    def extended(self, episodes: Episodes) -> Episodes:
        return with_history(episodes, self.gamma)

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        return self.design(rows)

    def on_grid(self, grid: np.ndarray) -> np.ndarray:
        steps, states, observed = grid.shape
        rows = np.zeros((steps * states, len(self.design.centre)))
        rows[:, :observed], rows[:, observed] = (
            super().on_grid(grid),
            np.arange(steps).repeat(states),
        )
        return self.design(rows)

    def probabilities(self, episodes: Episodes) -> np.ndarray:
        """[row, action], in the order of `labels`."""
        return np.vstack([self.policy.probabilities(b.observations) for b in self.shown(episodes)])

    def to_bytes(self) -> bytes:
        """A safetensors file that holds the policy's own, and JSON for the rest."""
        rest = {"design": asdict(self.design), "gamma": self.gamma, "labels": self.labels}
        parts = {
            "policy": self.policy.to_bytes(),
            "rest": to_json(rest, fallback=np.ndarray.tolist),
        }
        return safetensors.numpy.save({k: np.frombuffer(v, np.uint8) for k, v in parts.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        parts = safetensors.numpy.load(data)
        rest = json.loads(parts["rest"].tobytes())
        fields: dict = {
            k: np.array(v) if isinstance(v, list) else v for k, v in rest["design"].items()
        }
        fields["levels"] = {int(k): np.array(codes) for k, codes in fields["levels"].items()}
        policy = Policy.from_bytes(parts["policy"].tobytes())
        return cls(policy, Design(**fields), rest["gamma"], tuple(rest["labels"]))
