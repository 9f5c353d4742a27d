"""`ragirl_ray.load`: a finished folder, from Python."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Result, people_table, to_table
from ragirl_ray.fitted import simulation
from ragirl_ray.fitted.prediction import predict
from ragirl_ray.fitted.saved import Saved
from ragirl_ray.fitted.study import study_of
from ragirl_ray.report.summary import describe
from ragirl_ray.store.earlier import RESULTS
from ragirl_ray.store.experts import ExpertFiles, planned_id
from ragirl_ray.store.folder import Folder, Location
from ragirl_ray.store.record import RunRecord, read_record
from ragirl_ray.store.results import read_results

if TYPE_CHECKING:
    from ragirl_ray.envs import Agent

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Run:
    """A folder that `infer` or `sweep` wrote, in this release or an earlier one."""

    folder: Folder
    record: RunRecord

    def __repr__(self) -> str:
        return f"<ragirl {self.record.command} in {self.folder.shown()}>"

    @cached_property
    def results(self) -> list[Result]:
        return read_results(self.folder)

    @property
    def table(self) -> pa.Table:
        """estimates.csv"""
        return to_table(self.results)

    @property
    def people(self) -> pa.Table:
        """people.csv, with no rows unless a population was fitted."""
        return people_table(self.results)

    def summary(self) -> str:
        """The findings in words."""
        named = len(self.results) > 1
        return "\n\n".join(f"{r.expert}\n" * named + describe(r) for r in self.results)

    def predict(self, log: Any, **options: Any) -> pa.Table:
        """The log with a column p_LABEL for each option. The options are `ragirl predict`'s."""
        table, notes = predict(Saved.open(self.folder), log, **options)
        _warn(notes)
        return table

    def simulate(self, **options: Any) -> pa.Table:
        """A new log. The options are `ragirl simulate`'s."""
        return simulate(self.folder, **options)

    def expert(self, name: str, seed: int | None = None, env: Any = None) -> "Agent":
        """One of a sweep's experts, by its id or the start of it. `seed` is for its actions.

        `env` is the expert's environment or its name, for a folder that does not describe it.
        """
        from ragirl_ray import envs  # only sweeps need Gymnasium

        if self.record.command != "sweep":
            raise InputError(f"{self.folder.shown()} holds no sweep. Use predict() or simulate().")
        experts = self.record.resolved["experts"]
        if self.folder.exists(RESULTS):  # some may have been replaced
            final = {planned_id(result.expert): result.expert for result in self.results}
            experts = {final.get(each, each): settings for each, settings in experts.items()}
        found = [each for each in experts if name in (each, planned_id(each))]
        found = found or [each for each in experts if each.startswith(name)]
        if len(found) != 1:
            raise InputError(f"{name!r} must begin one id of {', '.join(found or experts)}.")
        if not (trained := (files := ExpertFiles(self.folder, found[0])).trained()):
            raise InputError(f"{found[0]} has no policy yet. Run the sweep again.")
        stored = self.record.resolved["environments"][experts[found[0]]["env"]]
        policy = files.policy(trained.policy)
        return envs.Agent(envs.reopen(stored, env), policy, np.random.default_rng(seed))


def load(folder: Location) -> Run:
    if (record := read_record(folder)).command == "recover":
        raise InputError(f"{Folder(folder).shown()} holds no fit. Read its recovery.csv.")
    return Run(Folder(folder), record)


def simulate(folder: Location | None = None, **options: Any) -> pa.Table:
    """What `ragirl simulate` does, returning the log."""
    log, notes = simulated(folder, **options)
    _warn(notes)
    return log


def simulated(
    folder: Location | None,
    *,
    people: int | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    **options: Any,
) -> tuple[pa.Table, list[str]]:
    """The log, and notes on it."""
    size = simulation.Size(people, episodes, steps)
    simulation.check_whole("seed", seed, least=0)
    study = study_of(folder, **options)
    return simulation.simulate(study, size, np.random.default_rng(seed)).log, study.notes


def _warn(notes: list[str]) -> None:
    for note in notes:
        _log.warning("%s", note)
