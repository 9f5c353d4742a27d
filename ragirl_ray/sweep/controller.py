"""Tune's loop, without the parts whose cost for each trial grows with the number of trials.

`tune.run` copies a whole grid for each point of it, stores every trial's state again every few
seconds, and ends by reading all their logs. The run folder is our state, so none of that is needed.
"""

from collections.abc import Iterator
from functools import cache
from types import SimpleNamespace
from typing import Any

import ray
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Experiment, Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import SearchAlgorithm
from ray.tune.utils.callback import _initialize_env_callbacks

WAIT_SECONDS = 1.0  # for news of any trial, before the callbacks get a turn anyway


def run_trials(
    experiment: Experiment, configs: list[dict[str, Any]], callbacks: list[Any], synced: bool
) -> None:
    """A trial for each config, named by its `expert`, on actors that are reused.

    If `synced`, what the callbacks write for a trial is copied to its folder in the storage.
    """
    controller = _Controller(
        search_alg=_Listed(_trial(experiment, config) for config in configs),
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


def _trial(experiment: Experiment, config: dict[str, Any]) -> Trial:
    shared = ("storage", "checkpoint_config", "max_failures")
    return Trial(
        experiment.run_identifier,
        config=config,
        evaluated_params=config,
        trial_name_creator=_expert,
        trial_dirname_creator=_expert,
        **{name: experiment.spec[name] for name in shared},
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
        # Tune's own gives actors a runtime environment, so each would need a new process.
        self._class_cache = SimpleNamespace(get=cache(ray.remote))
        wait = self._actor_manager.next
        self._actor_manager.next = lambda timeout: wait(WAIT_SECONDS)

    def checkpoint(self, force: bool = False, wait: bool = False) -> None:
        """Left to `run_trials`."""
