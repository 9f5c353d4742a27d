"""Everything that decides what an expert learns."""

import hashlib
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ragirl_ray.envs import EnvSpec
from ragirl_ray.envs.spec import SIBLINGS, unhashed
from ragirl_ray.envs.users import Copies
from ragirl_ray.errors import InputError, invalid, unknown
from ragirl_ray.risk import measure
from ragirl_ray.risk.base import Quadratic
from ragirl_ray.risk.objective import Objective

BATCHES_PER_ITERATION = 10
FEWEST_EPISODES = 64  # in a batch: its risk statistics come from the batch itself
FROM_SOLUTION = {"imitate_steps": 600, "explore_batches": 0, "warmth": 0.0}


class Training(BaseModel):
    """The job file's `training` key. docs/jobs.md describes each setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    batch_steps: int = Field(40_000, ge=1, le=5_000_000)
    explore_batches: int = Field(40, ge=0)  # on all layers
    bold_batches: int = Field(0, ge=0)  # of those, over which aversion rises from 0
    polish_batches: int = Field(200, ge=0)  # on the last layer, before convergence is first judged
    directions: int = Field(1_000, ge=1)  # the most that the last layer is converged in
    max_steps: int | None = Field(None, ge=1)  # the budget; by default it allows twice the polish
    step: Literal["natural", "adam"] = "natural"
    estimator: Literal["auto", "exact", "paired", "gpomdp", "reinforce"] = "auto"
    learning_rate: float = Field(1e-3, gt=0)  # Adam's
    warmth: float = unhashed(0.1, ge=0)  # early exploring's least temperature, in typical rewards
    imitate_steps: int = unhashed(0, ge=0)  # of fitting a finite task's solution, before all else
    runners: int = Field(1, ge=1, le=256, exclude=True)  # any number gives the same expert
    width: int = unhashed(64, ge=1, le=256)  # of the last hidden layer

    @property
    def most_batches(self) -> int:
        if self.max_steps is None:
            return max(self.explore_batches + 2 * self.polish_batches, 1)
        return max(self.max_steps // self.batch_steps, 1)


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
        chosen, settings = measure(risk), env.defaults.training | (training or {})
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
            settings["estimator"] = "exact" if can_be_exact else "paired"
        if settings["estimator"] == "exact" and not can_be_exact:
            raise InputError(f"training.estimator: {env.name} has no exact {chosen.name} gradient.")
        if settings["estimator"] == "exact" and env.defaults.solved:
            settings = FROM_SOLUTION | settings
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
    def sketch_batches(self) -> int:
        """The first of exploring, which have the fewest episodes."""
        sketched = self.env.example.sketched and self.training.step == "natural"
        return self.training.explore_batches // 4 * sketched

    @property
    def runners(self) -> int:
        """Only separate copies of an environment gain from more than one."""
        shared = isinstance(self.env.example, Copies)
        return min(self.training.runners, self.batch_episodes // SIBLINGS) if shared else 1

    @property
    def holds_sharpness_from(self) -> int | None:
        """The batch at which polishing starts again, with the policy's sharpness held.

        At temperature 0 it would sharpen for ever, and never be stationary.
        """
        training = self.training
        if self.temperature or training.step != "natural" or training.estimator == "exact":
            return None
        return training.explore_batches + training.polish_batches // 6
