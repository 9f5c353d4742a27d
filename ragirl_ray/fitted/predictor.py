"""Sets a log's rows in a fit's own terms, and asks its chooser or its cloned policy."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Fit, Result
from ragirl_ray.fitted.chooser import Rows, agent_of, chances_of, chances_with_offsets
from ragirl_ray.fitted.saved import Saved
from ragirl_ray.inference import design, stored
from ragirl_ray.inference.estimators.population import effect_columns
from ragirl_ray.inference.evidence.odds.counts import distinct
from ragirl_ray.inference.reading import check_discount
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.readers.arrays import from_arrow
from ragirl_ray.readers.expressions import Scope
from ragirl_ray.readers.logs import Columns, Log, read_log
from ragirl_ray.readers.order import group_key
from ragirl_ray.readers.table import Table
from ragirl_ray.tasks import Task
from ragirl_ray.tasks.choices import read_choices


@dataclass(frozen=True, eq=False)
class Predictor:
    saved: Saved
    task: Task | None
    fits: list[tuple[int, Result, Fit]]  # as `Saved.fits` gives them
    changes: dict[str, float]
    strangers: set[str] = field(default_factory=set)  # the people met who were not fitted
    worths: bool = False  # it gives each option's certainty equivalent in place of its chance

    @property
    def labels(self) -> tuple[str, ...]:
        return self.task.labels if self.task else self.saved.model.labels

    @property
    def covariates(self) -> tuple[str, ...]:
        return tuple(effect_columns(self.saved.model.options.get("effect", ())))

    def chances(self, log: Any, table: Table, columns: Columns) -> np.ndarray:
        """[row, label], for the rows of `log` that `columns` keep, which `table` holds."""
        found = np.full((len(table), len(self.labels)), np.nan)
        if self.task:
            by = group_key(Scope(table), columns.by)
            labels = by.labels.to_pylist() if by else ["all"]
            for number, result, fit in self.fits:
                if result.expert in labels:
                    own = by.codes == labels.index(result.expert) if by else table.kept
                    scope = Scope(table.take(np.flatnonzero(own)))
                    found[own] = self._stated(self.task, number, fit, scope, columns)
            return found
        read = read_log(log, self._needed(columns))
        for number, result, fit in self.fits:
            if (rows := read.rows.get(result.expert)) is not None:
                chances = self._logged(number, fit, read, result.expert)
                found[rows[rows >= 0]] = chances[rows >= 0]
        return found

    def _stated(
        self, task: Task, group: int, fit: Fit, scope: Scope, columns: Columns
    ) -> np.ndarray:
        if not task.horizon:  # a choice depends on its state alone
            columns = Columns(cluster=columns.cluster)
        starts = None
        if fit.scope == "episode" and self.saved.model.task:
            # The chooser planned for the first states that it met, which need not be this log's.
            plan = design.own_columns(stored.read_design(self.saved.folder, group))
            starts = from_arrow("the fitted log", plan)
        ((_, choices),) = read_choices(scope, task, replace(columns, action=(), by=None), starts)
        check_discount(choices.unrolled, self.saved.model.options.get("gamma"))
        mdp = choices.unrolled.mdp if starts else choices.started
        people = np.full(len(choices.rows), "")
        if choices.clusters is not None:
            people = np.array(choices.cluster_labels)[choices.clusters]
        covariates = {name: scope.term(name).values.take(choices.rows) for name in self.covariates}
        rows = Rows(choices.states, choices.steps, people, pa.table(covariates))
        return self._chosen(group, fit, mdp, rows)[np.argsort(choices.rows)]

    def _needed(self, columns: Columns) -> Columns:
        """A log to predict need not hold the choices or their outcomes."""
        clones = (
            stored.read_clone(self.saved.folder, n)
            for n, _, f in self.fits
            if f.method != "likelihood"
        )
        features = columns.feature if any(c and c.reads_gains for c in clones) else ("none=0",)
        return replace(
            columns,
            action=("none=0",),
            action_type="discrete",
            feature=features,
            cut_off=None,
            known=columns.observe,
            carry=self.covariates,
        )

    def _logged(self, group: int, fit: Fit, log: Log, name: str) -> np.ndarray:
        model, episodes = self.saved.model, log.groups[name]
        seen = _recoded(episodes, log.categories, model.categories)
        if fit.method != "likelihood":
            return self._cloned(group, replace(episodes, observations=seen))
        mdp, grid = self.saved.odds(group, agent_of(fit, self.saved.problem(group), self.changes))
        steps = episodes.steps if mdp.horizon else 0 * episodes.steps
        states = _states(grid, steps, seen)
        people = np.array(log.cluster_labels.get(name) or [""] * len(episodes))[episodes.clusters]
        known, covariates = np.flatnonzero(states >= 0), log.carried[name]
        covariates = covariates.take(known) if covariates.num_columns else covariates
        found = np.full((len(states), mdp.actions), np.nan)
        if len(known):
            rows = Rows(
                states[known], steps[known], people.repeat(episodes.lengths)[known], covariates
            )
            fitted = stored.read_log_policy(self.saved.folder, group, fit.risk)
            found[known] = self._chosen(group, fit, mdp, rows, fitted)
        return self._by_label(found, model.actions[group])

    def _cloned(self, group: int, episodes: Episodes) -> np.ndarray:
        clone = stored.read_clone(self.saved.folder, group)
        if self.changes:
            raise InputError("--set needs a fit by the likelihood. A cloned policy has no weights.")
        if clone is None or not self.labels:
            why = "was given its policy" if clone is None else "has continuous actions"
            raise InputError(f"There are no options' chances to predict: the fit {why}.")
        if not clone.reads_gains:
            names = self.saved.model.features
            features = np.zeros((len(episodes.actions), len(names)))
            episodes = replace(episodes, features=features, feature_names=names)
        found, shape = clone.probabilities(episodes), clone.design
        for column, codes in shape.levels.items():
            found[~np.isin(episodes.observations[:, column], codes)] = np.nan
        if shape.family == "table" and shape.states is not None:
            found[shape.state_numbers(episodes.observations) >= len(shape.states)] = np.nan
        if shape.memory:
            found[episodes.steps >= shape.steps] = np.nan
        return self._by_label(found, self.saved.model.actions[group])

    def _by_label(self, chances: np.ndarray, own: tuple[str, ...]) -> np.ndarray:
        """An action that a group never took has no chance in it."""
        return chances @ (np.array(own)[:, None] == np.array(self.labels))

    def _chosen(
        self, group: int, fit: Fit, mdp: FiniteMDP, rows: Rows, fitted: np.ndarray | None = None
    ) -> np.ndarray:
        problem = self.saved.problem(group, self.task)
        if fitted is not None:
            return chances_with_offsets(fit, problem, self.changes, mdp, rows, fitted)
        if fit.people:
            self.strangers.update(set(np.unique(rows.people)) - {p.person for p in fit.people})
        return chances_of(fit, problem, self.changes, mdp, rows, worths=self.worths)


def _recoded(
    episodes: Episodes, labels: dict[str, list[str]], fitted: dict[str, list[str]]
) -> np.ndarray:
    """The observations, with each category's codes as they were in the fitted log, or -1."""
    seen = episodes.observations.copy()
    for column, name in zip(seen.T, episodes.observation_names, strict=True):
        if (name in labels) != (name in fitted):
            raise InputError(f"{name!r} holds labels in one log and numbers in the other.")
        if name in labels:
            codes = {label.casefold(): code for code, label in enumerate(fitted[name])}
            own = [codes.get(label.casefold(), -1) for label in labels[name]]
            column[:] = np.array(own)[column.astype(int)]
    return seen


def _states(grid: np.ndarray, steps: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """[row]: the state that shows this at this step, or -1."""
    count = grid.shape[1]
    shown = np.column_stack([np.arange(len(grid)).repeat(count), np.concatenate(grid)])
    numbers, firsts = distinct(np.vstack([shown, np.column_stack([steps, seen])]))
    places = firsts[numbers[len(shown) :]]
    return np.where(places < len(shown), places % count, -1)
