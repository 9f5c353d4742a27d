"""A finished `infer` folder, opened for what may follow a fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ragirl_ray.errors import InputError, unknown
from ragirl_ray.estimates import Fit, Result
from ragirl_ray.inference.options import Options
from ragirl_ray.inference.stored import Model, read_odds
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.model import Agent, Problem
from ragirl_ray.model.observed import paying
from ragirl_ray.risk import preference
from ragirl_ray.store.folder import Folder, Location
from ragirl_ray.store.record import read_record
from ragirl_ray.store.results import read_results
from ragirl_ray.tasks import Task, read_task


@dataclass(frozen=True, eq=False)
class Saved:
    folder: Folder
    model: Model
    results: list[Result]  # of `model.groups`

    @classmethod
    def open(cls, location: Location) -> Self:
        record = read_record(folder := Folder(location))
        if record.command != "infer":
            advice = {"sweep": " To run its experts, use load(DIR).expert(id)."}
            raise InputError(
                f"{folder.shown()} holds a run of `ragirl {record.command}`, and this needs one "
                f"of `ragirl infer`.{advice.get(record.command, '')}"
            )
        results = read_results(folder)
        if (model := Model.read(folder)) is None:
            raise InputError(
                f"{folder.shown()} has estimates, from release {record.versions['ragirl-ray']}, "
                "but no model/ to predict or simulate from. Run `ragirl infer` again to add it."
            )
        if model.options.get("exogenous"):
            raise InputError("A fit with --exogenous has no policy to predict or simulate from.")
        return cls(folder, model, results)

    def fits(
        self, risk: Any = None, method: str | None = None
    ) -> Iterator[tuple[int, Result, Fit]]:
        """Each group's number, result and fit: by default the main method's best.

        A user's own preference is code, so its fit is given only to a caller who names it.
        """
        label = risk and preference(risk).label
        for number, result in enumerate(self.results):
            if result.error:
                continue
            fits = [fit for fit in result.fits if label in (None, fit.risk)]
            fits = fits or [fit for fit in result.fits if fit.risk.partition("(")[0] == label]
            if not fits:
                raise unknown("fit", label, dict.fromkeys(fit.risk for fit in result.fits))
            spoken = [fit for fit in fits if fit.method == (method or fits[0].method)]
            if not spoken:
                raise InputError(
                    f"This needs a fit by the {method}, which has the odds of each option. "
                    f"{self.folder.shown()} has only {fits[0].method}'s. Fit again with --task, "
                    "a finite --dynamics, or --method likelihood."
                )
            best = min(spoken, key=lambda fit: fit.explains != "best")
            if not label and ":" in (name := best.risk.partition("(")[0]):
                raise InputError(
                    f"The fit in {self.folder.shown()} uses the preference {name}, and loading it "
                    f"runs that module. If you trust it, give --risk {name}."
                )
            yield number, result, best
        if all(result.error for result in self.results):
            raise InputError(f"Nothing was fitted in {self.folder.shown()}: {result.error}")

    def task(self, other: Any = None) -> Task | None:
        """The task that was fitted; or another in its place, which must pay the same features."""
        if other is None:
            return self.model.task
        task = read_task(other)
        if strange := [name for name in task.features if name not in self.model.features]:
            raise InputError(
                f"The task pays {strange[0]!r}, for which the fit has no weight. "
                f"Its features are: {', '.join(self.model.features)}."
            )
        if not any(fit.method == "likelihood" for each in self.results for fit in each.fits):
            raise InputError("--task needs a fit by the likelihood. A cloned policy has no odds.")
        return task

    def problem(self, group: int, task: Task | None = None) -> Problem:
        """Of a group's fit, in its own task or in another."""
        model, task = self.model, task or self.model.task
        given = {name: model.options.get(name) for name in ("gamma", "fix")}
        labels = task.labels if task else model.actions[group]
        return Options.of(**given).problem(
            model.features, labels, model.disturbances, model.observed
        )

    def odds(self, group: int, agent: Agent) -> tuple[FiniteMDP, np.ndarray]:
        """The fitted task, which pays any observed column that the agent weighs; and its grid."""
        task, grid = read_odds(self.folder, self.model, group)
        columns = dict(zip(self.model.observed, grid[0].T, strict=False))
        return paying(task, agent.problem, columns), grid


def caveats(result: Result, fit: Fit) -> list[str]:
    """What whoever uses a fit should know of it."""
    where = "" if result.expert == "all" else f" for {result.expert}"
    notes = [f"Using the fit of {fit.risk}{where}."] * (len({f.risk for f in result.fits}) > 1)
    if fit.misfit:
        return [*notes, f"The fit{where} is a misfit: it does not explain the choices in its log."]
    doubted = [e.parameter for e in fit.estimates if e.verdict == "not identified" and not e.fixed]
    return notes + [f"Not identified in the fit{where}: {', '.join(doubted)}."] * bool(doubted)
