"""Train experts with Tune: one trial each, on actors that it reuses."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from ray import tune

from ragirl_ray.errors import WorkError
from ragirl_ray.store.folder import DiskFull, Folder, is_disk_full
from ragirl_ray.sweep.capacity import live_nodes
from ragirl_ray.sweep.cluster import environment, uninterrupted
from ragirl_ray.sweep.controller import run_trials
from ragirl_ray.sweep.plan import Plan
from ragirl_ray.sweep.progress import Display
from ragirl_ray.sweep.tasks import LOST, RETRIES, Failure
from ragirl_ray.sweep.trial import Pace, TrainExpert
from ragirl_ray.sweep.work import Work

CHECKPOINT_SECONDS = 60.0  # the most training that a trial loses when its process dies
REPORT_SECONDS = 10.0  # between a trial's results, unless a user's callback wants every iteration
_SETTINGS = {"TUNE_FORCE_TRIAL_CLEANUP_S": "1"}  # a stopped trial has nothing to save


def train(
    title: str, works: list[Work], folder: Folder, display: Display, callbacks: list[Any]
) -> None:
    """The run folder, not Tune, remembers what is finished: Tune cannot restore a changed grid."""
    plans = {work.plan.id: work.plan for work in works}
    nodes = [node["Resources"] for node in live_nodes()]
    configs = [
        {"run": title, "expert": name, "resources": plan.trial_bundles(nodes)}
        | {"settings": _told(plan)}
        for name, plan in plans.items()
    ]
    pace = Pace(report=0.0 if callbacks else REPORT_SECONDS, save=CHECKPOINT_SECONDS)
    trainable = tune.with_parameters(TrainExpert, folder=folder, plans=plans, pace=pace)
    trainable.__qualname__ = TrainExpert.__name__  # Ray's dashboard would show "_Inner"
    with environment(_SETTINGS | folder.variables), _quiet(), uninterrupted() as pressed:
        try:
            experiment = tune.Experiment(
                f"{datetime.now(UTC):%Y%m%d-%H%M%S}",
                trainable,
                storage_path=folder.path("tune"),
                storage_filesystem=folder.open(with_key=False)[0],  # Tune may pickle this
                checkpoint_config=tune.CheckpointConfig(num_to_keep=1, checkpoint_at_end=False),
                max_failures=RETRIES,
            )
            watcher = _Watcher(works, folder, display, pressed)
            run_trials(experiment, configs, [watcher, *callbacks], synced=bool(callbacks))
        except Exception as error:  # a user's callback may raise anything
            if isinstance(error, WorkError):
                raise
            if is_disk_full(error) or "No space left" in str(error):
                raise DiskFull(folder.shown("tune")) from None
            raise WorkError(f"Tune stopped: {Failure.of(error).message}") from error


def _told(plan: Plan) -> dict[str, Any]:
    """What loggers record as a trial's parameters."""
    own = plan.expert.model_dump(include={"risk", "aversion", "temperature", "gamma", "seed"})
    return {"env": plan.expert.env.name} | own | plan.settings


class _Watcher(tune.Callback):
    """Only `on_step_end` raises: from there an error stops the trials, and arrives as it is."""

    def __init__(self, works: list[Work], folder: Folder, display: Display, pressed: list) -> None:
        self.works = {work.plan.id: work for work in works}
        self.folder, self.display, self.pressed = folder, display, pressed
        self.ended: list[tuple[Work, Any]] = []

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
        work = self.works[trial.config["expert"]]
        if outcome := result.pop("outcome", None):  # before other callbacks see it
            self.ended.append((work, outcome))
        else:
            work.status.stage, work.status.steps = "training", result["steps"]
            work.status.gradient_to_noise = result.get("gradient_to_noise")

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        self.ended.append(
            (self.works[trial.config["expert"]], Failure(LOST, trial.get_error() or ""))
        )

    def on_step_end(self, **_: Any) -> None:
        while self.ended:
            work, outcome = self.ended.pop(0)
            if isinstance(outcome, Failure):
                self.display.event(work.fail("training", outcome))
                continue
            work.set_trained(outcome)
            verdict = "converged" if outcome.converged else "not converged"
            self.display.event(f"trained   {work.plan.id}: {work.status.steps:,} steps, {verdict}")
        if self.pressed:
            raise WorkError("Training was interrupted.")
        self.folder.guard()
        self.display.update()


@contextmanager
def _quiet() -> Iterator[None]:
    """The watcher reports what matters of Tune's log, such as a trial that was lost."""
    logger = logging.getLogger("ray")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"ray\.")
            yield
    finally:
        logger.setLevel(level)
