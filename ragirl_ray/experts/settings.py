"""Everything that decides what an expert learns."""

import hashlib
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ragirl_ray.envs import EnvSpec
from ragirl_ray.envs.spec import SIBLINGS, unhashed
from ragirl_ray.envs.users import Copies
from ragirl_ray.errors import InputError, invalid, unknown
from ragirl_ray.risk import measure
from ragirl_ray.risk.base import Quadratic
from ragirl_ray.risk.objective import Objective

FEWEST_EPISODES = 64  # in a batch: its risk statistics come from the batch itself
FROM_SOLUTION = {"imitate_steps": 600, "explore_batches": 0, "warmth": 0.0}
LEARNING_RATE = 1e-3
SIGHT = 100  # steps that a myopic expert looks ahead, by its discount


class Training(BaseModel):
    """The job file's `training` key. docs/jobs.md describes each setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    batch_steps: int = Field(40_000, ge=1, le=5_000_000)
    explore_batches: int = Field(40, ge=0)  # on all layers; clipped steps take at least these
    bold_batches: int = Field(0, ge=0)  # that are not yet averse; see `Schedule` for clipped steps
    polish_batches: int = Field(200, ge=0)  # on the last layer, before convergence is first judged
    directions: int = Field(1_000, ge=1)  # the most that the last layer is converged in
    max_steps: int | None = Field(None, ge=1)  # the budget; by default it allows twice the polish
    step: Literal["natural", "clipped", "adam"] = "natural"
    estimator: Literal["auto", "exact", "critic", "paired", "gpomdp", "reinforce"] = "auto"
    learning_rate: float = Field(LEARNING_RATE, gt=0)  # of clipped and Adam steps
    warmth: float = unhashed(0.1, ge=0)  # early exploring's least temperature, in typical rewards
    imitate_steps: int = unhashed(0, ge=0)  # of fitting a finite task's solution, before all else
    runners: int = Field(1, ge=1, le=256, exclude=True)  # any number gives the same expert
    width: int = unhashed(64, ge=1, le=256)  # of the last hidden layer

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.step == "clipped" and self.estimator == "exact":
            raise ValueError("step: clipped needs sampled gradients, and not estimator: exact")
        if self.step == "natural" and self.learning_rate != LEARNING_RATE:
            raise ValueError("learning_rate: natural steps have none, so remove it")
        return self


class Expert(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    env: EnvSpec
    risk: str
    aversion: float
    temperature: float = Field(ge=0)
    gamma: float = Field(gt=0, le=1)
    seed: int
    training: Training

    @classmethod
    def create(
        cls,
        env: EnvSpec,
        risk: str,
        aversion: float,
        seed: int,
        temperature: float | None = None,
        gamma: float = 1.0,
        training: dict[str, Any] | None = None,
    ) -> Self:
        """Fills in the environment's defaults, and checks the result."""
        chosen, asked = measure(risk), training or {}
        settings = env.defaults.training | asked
        for key in settings.keys() - Training.model_fields.keys():
            raise unknown("key in training:", key, Training.model_fields)
        if not chosen.limits[0] <= aversion <= chosen.limits[1]:
            raise InputError(f"aversion: {chosen.name} allows {chosen.limits}, not {aversion}.")
        can_be_exact = env.example.mdp is not None and chosen.has_exact
        if temperature is None:
            temperature = env.defaults.temperature
        # Exact steps at temperature 0 would only make a replayed expert certain of every day.
        if temperature and isinstance(chosen, Quadratic) and settings.get("step") != "adam":
            can_be_exact |= env.example.history() is not None
        if settings.get("estimator", "auto") == "auto":
            step = settings.get("step")
            learnt = step == "clipped" or ((env.users_code or env.task) and step != "adam")
            sampled = "critic" if learnt else "paired"
            settings["estimator"] = "exact" if can_be_exact and step != "clipped" else sampled
        if settings["estimator"] == "critic":
            settings.setdefault("step", "clipped")
        if settings["estimator"] == "exact" and not can_be_exact:
            raise InputError(f"training.estimator: {env.name} has no exact {chosen.name} gradient.")
        if settings["estimator"] == "exact" and env.defaults.solved:
            settings = FROM_SOLUTION | settings
        if settings.get("step") == "clipped":
            settings |= _clipped_defaults(env.example.horizon, asked)
        given = {"aversion": aversion, "temperature": temperature, "gamma": gamma, "seed": seed}
        try:
            return cls.model_validate(
                given | {"env": env, "risk": chosen.label, "training": settings}
            )
        except ValidationError as error:
            raise invalid(error) from None

    def __deepcopy__(self, memo: Any = None) -> Self:
        """It is frozen. RLlib copies its config often, which would copy every price."""
        return self

    @property
    def objective(self) -> Objective:
        weights = self.env.example.weights
        return Objective(measure(self.risk), weights, self.aversion, self.temperature, self.gamma)

    @property
    def replays(self) -> bool:
        """Whether its exact gradients come from a history, and not from a table of states."""
        return self.training.estimator == "exact" and self.env.example.mdp is None

    @property
    def root_seed(self) -> int:
        """All of the expert's randomness derives from its settings, through this."""
        return int.from_bytes(hashlib.sha256(self.course.encode()).digest()[:4])

    @property
    def course(self) -> str:
        """The settings without the budget, which says only where training stops."""
        training = self.training.model_copy(update={"max_steps": None})
        return self.model_copy(update={"training": training}).model_dump_json()

    @property
    def batch_episodes(self) -> int:
        episodes = max(self.training.batch_steps // self.env.example.horizon, FEWEST_EPISODES)
        return episodes - episodes % SIBLINGS

    @property
    def long(self) -> bool:
        """Whether clipped steps explore episodes that outlast a myopic expert's sight."""
        return self.training.step == "clipped" and self.env.example.horizon > SIGHT

    @property
    def runners(self) -> int:
        """Only separate copies of an environment gain from more than one."""
        shared = isinstance(self.env.example, Copies)
        return min(self.training.runners, self.batch_episodes // SIBLINGS) if shared else 1


def _clipped_defaults(horizon: int, asked: dict[str, Any]) -> dict[str, Any]:
    """An expert that is averse from its first step may learn to fail reliably, so it starts bold.

    Warmth keeps the safe actions in play meanwhile. One action matters less in a longer episode.
    """
    defaults = {
        "batch_steps": min(800 * horizon, 20_000),
        "explore_batches": 120,
        "warmth": 0.5 / horizon,
    }
    defaults["bold_batches"] = asked.get("explore_batches", defaults["explore_batches"])
    return {key: value for key, value in defaults.items() if key not in asked}
