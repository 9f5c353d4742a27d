"""A task unrolled over its states, as a finite MDP."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ragirl_ray.errors import InputError
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.readers.expressions import Scope
from ragirl_ray.readers.numbers import is_text
from ragirl_ray.readers.table import Table, loose
from ragirl_ray.readers.values import encode
from ragirl_ray.tasks.files import TaskSource, read_task
from ragirl_ray.tasks.formulas import Formulas
from ragirl_ray.tasks.graph import loops
from ragirl_ray.tasks.rows import distinct
from ragirl_ray.tasks.spec import Task, as_number
from ragirl_ray.tasks.tables import SLACK, Tables


@dataclass(frozen=True, eq=False)
class Unrolled:
    task: Task
    mdp: FiniteMDP
    states: pa.Table  # [state]: the columns that the task reads
    of_rows: np.ndarray  # [row]: the state in each row of the log, if there is one

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.states.column_names)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.task.labels

    @cached_property
    def loops(self) -> bool:
        return self.task.sequential and loops(self.mdp)

    @cached_property
    def places(self) -> np.ndarray:
        """[state, column]: labels are codes in sorted order, and a missing value is 0."""
        places = np.zeros((self.mdp.states, len(self.columns)))
        for place, column in zip(places.T, self.states.columns, strict=True):
            values = column.combine_chunks()
            place[:] = encode(values)[0] if is_text(values) else values.fill_null(0)
        return places

    @property
    def categories(self) -> dict[str, list[str]]:
        """The labels of those codes, by column."""
        texts = {
            n: self.states[n].combine_chunks() for n in self.columns if is_text(self.states[n])
        }
        return {name: encode(values)[1].to_pylist() for name, values in texts.items()}


def started(source: TaskSource) -> Unrolled:
    """A task by itself, from the states that it lists under `start`."""
    task = read_task(source)
    try:
        formulas = Formulas(task, Scope(start_table(task)))
    except InputError as error:
        if task.start:
            raise InputError(f"{error} With no log, the columns are those in `start`.") from None
        raise InputError(
            "With no log, a task needs its first states, as in `start: {step: 0}`."
        ) from None
    return _unroll(formulas, None)


def unroll(task: Task, scope: Scope, firsts: Table | None = None, whole: bool = False) -> Unrolled:
    """Over a log's states, the first ones, and all that they lead to.

    The first states are those under `start`, or else the rows of `firsts`. A `whole` log,
    unlike a part to predict, must show each label that the task names.
    """
    unrolled = _unroll(formulas := Formulas(task, scope), scope, firsts)
    if whole:
        formulas.check_labels(unrolled.states)
    return unrolled


def start_table(task: Task) -> Table:
    rows = task.first_states() or [{}]
    names = dict.fromkeys(name for row in rows for name in row)
    cells = pa.table({name: pa.array([row.get(name) for row in rows], "str") for name in names})
    return Table("`start`", cells, np.arange(len(rows)) + 1, decimal="point")


def _unroll(formulas: Formulas, log: Scope | None, firsts: Table | None = None) -> Unrolled:
    task, rows = formulas.task, len(log.table) if log else 0
    parts = [formulas.states(log)] if log else []
    firsts = start_table(task) if task.start or not log else firsts
    try:
        parts += [formulas.states(Scope(firsts))] if firsts else []
        states, numbers = distinct(pa.concat_tables(parts, promote_options="permissive"))
    except (InputError, pa.ArrowException) as error:
        raise InputError(f"`start` must give each column that the task reads: {error}") from None
    if formulas.changing:
        known = len(states)
        states, places = distinct(pa.concat_tables([states, formulas.reachable(states)]))
        numbers = places[:known][numbers]

    def where(bad: np.ndarray) -> tuple[int, str]:
        """The first bad state that the log shows, or else the first that the task reaches."""
        if log and (logged := bad[numbers[:rows]]).any():
            return numbers[logged.argmax()], f"in {log.table.place(int(logged.argmax()))}"
        state = int(bad.argmax())
        shown = (f"{name}={states[name][state].as_py()}" for name in formulas.columns)
        return state, f"in the state {', '.join(shown)}, which the task can reach"

    start: np.ndarray = np.ones(len(states))
    if len(numbers) > rows:
        chances = _start_chances(formulas) if task.start else None
        start = np.bincount(numbers[rows:], chances, len(states))
    mdp = Tables(formulas, states, where).mdp(start / start.sum(), numbers)
    return Unrolled(task, mdp, states.select(formulas.columns), numbers[:rows])


def _start_chances(formulas: Formulas) -> np.ndarray:
    """An entry's states share its `chance`, and those of the other entries share the rest."""
    entries = formulas.task.start
    sizes = np.array([np.prod([len(v) for v in entry.values()], dtype=int) for entry in entries])
    is_column = "chance" in map(loose, formulas.columns)
    given = [None if is_column else entry.get("chance") for entry in entries]
    stated = np.array([text is not None for text in given])
    chances = np.array([as_number(",".join(text)) if text else 0 for text in given], float)
    chances[~stated] = (1 - chances.sum()) * sizes[~stated] / max(sizes[~stated].sum(), 1)
    if not (chances.min() > -SLACK and abs(chances.sum() - 1) < SLACK):
        raise InputError("The chances under `start` must be numbers from 0 that sum to 1.")
    return np.repeat(chances.clip(0) / chances.clip(0).sum() / sizes, sizes)
