"""Tune, on a thread of its own, telling the pipeline what its trials do.

Starting a trial's process costs as much as training a small expert, so Tune keeps its actors, and
they would hold every core until the last expert was trained. Instead, a finished trial waits with
its reservation lent to the tasks, and Tune moves on to the next when the pipeline hands it back.
"""

import logging
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from queue import SimpleQueue
from typing import Any, Protocol

from ray import tune
from ray.tune.schedulers import FIFOScheduler

from ragirl_ray.errors import WorkError
from ragirl_ray.store.folder import DiskFull, Folder, is_disk_full
from ragirl_ray.sweep.cluster import environment, uninterrupted
from ragirl_ray.sweep.plan import Plan
from ragirl_ray.sweep.pool import LOST, RETRIES
from ragirl_ray.sweep.tasks import Failure
from ragirl_ray.sweep.trial import TrainExpert

CHECKPOINT_SECONDS = 60.0  # the most training that a trial loses when its process dies
_SETTINGS = {
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",  # a stopped trial has nothing to save
    "TUNE_GLOBAL_CHECKPOINT_S": "10",  # how often TensorBoard's files reach the run folder
    "RAY_AIR_NEW_OUTPUT": "0",  # the new reporter prints a banner even when told to be silent
}


class Listener(Protocol):
    """Its methods are called from Tune's thread."""

    def progressed(self, expert: str, result: dict[str, Any]) -> None: ...
    def trained(self, expert: str, reservation: str) -> None: ...
    def failed(self, expert: str, failure: Failure) -> None: ...
    def training_ended(self, error: Exception | None) -> None: ...


class _Lender(FIFOScheduler):
    def __init__(self, listener: Listener, returned: SimpleQueue[str]) -> None:
        super().__init__()
        self.listener, self.returned = listener, returned
        self.lent: dict[str, Any] = {}
        self.ended: set[str] = set()  # trained or failed, and reported

    def __reduce__(self) -> tuple:
        return FIFOScheduler, ()  # Tune pickles its scheduler, for a restore that is never used

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        expert = trial.config["expert"]
        if "message" in result:
            self.fail(expert, Failure(*(result[name] for name in Failure._fields)))
            return self.STOP
        self.listener.progressed(expert, result)
        if "reservation" not in result:
            return self.CONTINUE
        self.lent[expert] = trial
        self.ended.add(expert)
        self.listener.trained(expert, result["reservation"])
        return self.NOOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        if not trial.should_recover():
            self.fail(trial.config["expert"], Failure(LOST, trial.get_error() or ""))

    def fail(self, expert: str, failure: Failure) -> None:
        self.ended.add(expert)
        self.listener.failed(expert, failure)

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        running = sum(trial.status == trial.RUNNING for trial in tune_controller.get_live_trials())
        if self.lent and running <= len(self.lent) and self.returned.empty():
            time.sleep(0.02)  # with no result to wait for, Tune's loop would spin on a whole core
        while not self.returned.empty():  # Tune calls this on every turn of its loop
            tune_controller.stop_trial(self.lent.pop(self.returned.get()))
        return super().choose_trial_to_run(tune_controller)


class _Halt(tune.Stopper):
    def __init__(self, event: threading.Event) -> None:
        self.event = event

    def __reduce__(self) -> tuple:
        return tune.stopper.NoopStopper, ()

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.event.is_set()


@contextmanager
def training(
    title: str, plans: list[Plan], folder: Folder, room: int, listener: Listener
) -> Iterator[Callable[[str], None]]:
    """Trains while the block runs. The block gets the function that hands a reservation back."""
    returned: SimpleQueue[str] = SimpleQueue()
    halt = threading.Event()

    def run() -> None:
        try:
            _train_all(title, plans, folder, _Lender(listener, returned), _Halt(halt))
        except Exception as error:
            cause = error.__cause__ or error
            full = is_disk_full(cause) or "No space left" in str(cause)
            failure = WorkError(f"Tune stopped: {cause}")
            listener.training_ended(DiskFull(folder.shown("tune")) if full else failure)
        else:
            listener.training_ended(None)

    # Waiting trials are what an autoscaler sees, so it can double the cluster at each turn.
    pending = {"TUNE_MAX_PENDING_TRIALS_PG": str(max(room, 2))}
    thread = threading.Thread(target=run, name="tune", daemon=True)
    with environment(_SETTINGS | pending), _quiet():
        thread.start()
        try:
            yield returned.put
        finally:
            halt.set()
            with uninterrupted():
                thread.join()


def _train_all(title: str, plans: list[Plan], folder: Folder, lender: _Lender, halt: _Halt) -> None:
    """Tune drops a trial, with no retry, if it is handed a reused actor that has died."""
    for _ in range(RETRIES + 1):
        _tuner(title, plans, folder, lender, halt).fit()
        plans = [plan for plan in plans if plan.id not in lender.ended]
        if not plans or halt.stop_all():
            return
    for plan in plans:
        lender.fail(plan.id, Failure(LOST))


@contextmanager
def _quiet() -> Iterator[None]:
    """The pipeline reports what matters of Tune's log, such as a trial that was lost."""
    logger = logging.getLogger("ray")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"ray\.")
            yield
    finally:
        logger.setLevel(level)


def _tuner(title: str, plans: list[Plan], folder: Folder, lender: _Lender, halt: _Halt) -> Any:
    trainable = tune.with_parameters(
        TrainExpert,
        folder=folder,
        plans={plan.id: plan for plan in plans},
        save_seconds=CHECKPOINT_SECONDS,
    )
    trainable.__qualname__ = TrainExpert.__name__  # Ray's dashboard would show "_Inner"
    bundles = {plan.id: plan.resources.trial.bundle for plan in plans}
    space = {
        "run": title,
        "expert": tune.grid_search(list(bundles)),
        "resources": tune.sample_from(lambda config: bundles[config["expert"]]),
    }

    def name(trial: Any) -> str:
        return trial.config["expert"]

    # The run folder, not Tune, remembers what is finished: Tune cannot restore a changed grid.
    return tune.Tuner(
        trainable,
        param_space=space,
        tune_config=tune.TuneConfig(
            scheduler=lender, reuse_actors=True, trial_name_creator=name, trial_dirname_creator=name
        ),
        run_config=tune.RunConfig(
            name=f"{datetime.now(UTC):%Y%m%d-%H%M%S}",
            storage_path=folder.path("tune"),
            storage_filesystem=folder.filesystem,
            stop=halt,
            verbose=0,
            failure_config=tune.FailureConfig(max_failures=RETRIES),
            checkpoint_config=tune.CheckpointConfig(num_to_keep=1, checkpoint_at_end=False),
        ),
    )
