"""Tune's loop, without the parts whose cost for each trial grows with the number of trials.

`tune.run` copies a whole grid for each point of it, stores every trial's state again every few
seconds, and ends by reading all their logs. The run folder is our state, so none of that is needed.
"""

from collections.abc import Iterator
from functools import cache
from types import SimpleNamespace
from typing import Any

import ray
from ray.tune import PlacementGroupFactory
from ray.tune.execution.tune_controller import TuneController, _get_max_pending_trials
from ray.tune.experiment import Experiment, Trial
from ray.tune.registry import get_trainable_cls
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import BasicVariantGenerator, SearchAlgorithm
from ray.tune.utils.callback import _initialize_env_callbacks

WAIT_SECONDS = 2.0  # for news of any trial, before the callbacks get a turn anyway


def run_trials(
    experiment: Experiment, configs: list[dict[str, Any]], callbacks: list[Any], synced: bool
) -> None:
    """A trial for each config, named by its `expert`, on actors that are reused.

    If `synced`, what the callbacks write for a trial is copied to its folder in the storage.
    """
    controller = _Controller(
        search_alg=_Listed(_trials(experiment, configs)),
        scheduler=_InOrder(),
        callbacks=[*callbacks, *_initialize_env_callbacks()],
        storage=experiment.storage,
        reuse_actors=True,
    )
    try:
        controller.setup_experiments([experiment], len(configs))
        while not controller.is_finished():
            controller.step()
            if synced:
                TuneController.checkpoint(controller)
        if synced:
            TuneController.checkpoint(controller, force=True, wait=True)
    finally:
        controller.cleanup()


def _trials(experiment: Experiment, configs: list[dict[str, Any]]) -> Iterator[Trial]:
    """Those with equal `resources` share one request, since Tune is slow to compare two."""
    trainable, run = get_trainable_cls(experiment.run_identifier), Trial.generate_id()
    shared = {key: experiment.spec[key] for key in ("storage", "checkpoint_config", "max_failures")}
    requests: dict[str, PlacementGroupFactory] = {}

    class Known(Trial):
        def get_trainable_cls(self) -> Any:
            return trainable  # Tune would fetch it from the cluster each time

    for number, config in enumerate(configs):
        if (key := str(config["resources"])) not in requests:
            requests[key] = PlacementGroupFactory(config["resources"])
        yield Known(
            experiment.run_identifier,
            config=config,
            trial_id=f"{run}_{number:05}",
            evaluated_params=config,
            placement_group_factory=requests[key],
            trial_name_creator=_expert,
            trial_dirname_creator=_expert,
            **shared,
        )


def _expert(trial: Trial) -> str:
    return trial.config["expert"]


class _Listed(SearchAlgorithm):
    def __init__(self, trials: Iterator[Trial]) -> None:
        self.trials = trials

    def next_trial(self) -> Trial | None:
        if (trial := next(self.trials, None)) is None:
            self.set_finished()
        return trial


class _InOrder(FIFOScheduler):
    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """The controller then takes pending trials in order, without a search through all."""


class _Controller(TuneController):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # As for a grid. An autoscaler sizes the cluster by the pending trials.
        self.update_max_pending_trials(_get_max_pending_trials(BasicVariantGenerator()))
        # Tune's own gives actors a runtime environment, so each would need a new process.
        self._class_cache = SimpleNamespace(get=cache(ray.remote))
        wait = self._actor_manager.next
        self._actor_manager.next = lambda timeout: wait(WAIT_SECONDS)

    def _maybe_add_actors(self) -> None:
        """A free actor goes to the first trial that has none starting.

        Tune would take any, and kill its actor. Among short trials, none would ever get to work.
        """
        if self._actor_cache.num_cached_objects:
            waiting = self._staged_trials & self._pending_trials - self._resetting_trials
            for trial in sorted(waiting, key=lambda trial: (self._starts(trial), trial.trial_id)):
                if self._actor_cache.num_cached_objects:
                    self._maybe_reuse_cached_actor(trial)
        super()._maybe_add_actors()

    def _starts(self, trial: Trial) -> bool:
        return self._actor_manager.is_actor_started(self._trial_to_actor.get(trial))

    def checkpoint(self, force: bool = False, wait: bool = False) -> None:
        """Left to `run_trials`."""
