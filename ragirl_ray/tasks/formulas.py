"""A task's expressions as SQL over states, which are rows of the columns that it reads."""

from contextlib import suppress
from dataclasses import dataclass

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from ragirl_ray.errors import InputError
from ragirl_ray.readers.expressions import Scope, check_labels
from ragirl_ray.readers.numbers import is_text
from ragirl_ray.readers.table import database, select
from ragirl_ray.readers.values import is_number
from ragirl_ray.tasks.spec import Outcome, Task, as_number

MOST_REACHED = 250_000  # states beyond the log's own
DECIMALS = 9  # of a column that changes, so that 0.1 + 0.2 is the log's 0.3


@dataclass(frozen=True)
class Formula:
    place: str  # in the task, for messages
    sql: str  # NULL where it has no value
    needs: frozenset[str] = frozenset()  # the columns that must have a value


@dataclass(frozen=True)
class Branch:
    """One outcome of one option."""

    action: int
    slot: int  # among the option's outcomes
    outcome: Outcome
    chance: Formula
    pays: dict[str, Formula]
    next: dict[str, Formula]  # by column


class Formulas:
    """A task, bound to the columns of a table."""

    def __init__(self, task: Task, scope: Scope) -> None:
        self._labels: list[tuple[str, str, tuple[str, ...]]] = []  # each place, column and labels
        self._unchecked: dict[str, str] = {}  # each expression's SQL, and its first place
        self.task, self._scope, self._read = task, scope, set[str]()
        self.wealth = self._formula("wealth", task.wealth or "0")
        conditions = {task.number(label): text for label, text in task.available.items()}
        self.available = [
            self._formula(f"available, option {label}", conditions.get(action, "1"))
            for action, label in enumerate(task.labels)
        ]
        self.branches = [branch for label in task.labels for branch in self._branches(label)]
        self.changing = {column for branch in self.branches for column in branch.next}
        self.columns = sorted(self._read | self.changing)
        self._check_types()

    def states(self, scope: Scope) -> pa.Table:
        """Each row's state. The first column is constant, for a task that reads none."""
        columns = {"": pa.repeat(0, len(scope.table))}
        for column in self.columns:
            values = scope.values(scope.table.require(column), missing_ok=True)
            values = values.cast(pa.int64()) if values.type == pa.bool_() else values
            if column in self.changing and is_number(values):
                values = pc.round(values.cast(pa.float64(), safe=False), DECIMALS)
            if pa.types.is_floating(values.type):
                values = pc.add(values, 0.0)  # minus zero is zero
            if is_text(values):
                values = values.cast(pa.string())
                values = pc.utf8_lower(values) if column in self.changing else values
            columns[column] = values
        return pa.table(columns)

    def check_labels(self, states: pa.Table) -> None:
        """A label that no state has would make a condition that is quietly never true."""
        for place, column, labels in self._labels:
            try:
                check_labels(states[column].combine_chunks(), labels)
            except InputError as error:
                raise InputError(f"In the task's {place}: {error}") from None

    def evaluate(self, formulas: list[Formula], states: pa.Table) -> list[pa.ChunkedArray]:
        listed = ", ".join(f"{formula.sql} AS v{i}" for i, formula in enumerate(formulas))
        return self._run(f"SELECT {listed} FROM states", states).columns

    def reachable(self, states: pa.Table) -> pa.Table:
        """These distinct states, and all that follow them with a chance above 0."""
        moves = [
            f"if({self.available[b.action].sql} <> 0 AND {b.chance.sql} BETWEEN 1e-300 AND 2, "
            f"{{{', '.join(self._after(b, column) for column in self.columns)}}}, NULL)"
            for b in self.branches
            if b.next
        ]
        if not moves:
            return states
        most = len(states) + MOST_REACHED
        found = self._run(
            "WITH RECURSIVE found AS (SELECT * FROM states UNION SELECT 0::BIGINT, unnest(move) "
            f"FROM (SELECT unnest([{', '.join(moves)}]) AS move FROM found) "
            f"WHERE move IS NOT NULL) SELECT * FROM found LIMIT {most + 1}",
            states,
        ).rename_columns(states.column_names)
        if len(found) > most:
            column = max(sorted(self.changing), key=lambda c: len(found[c].unique()))
            raise InputError(
                f"The task's states seem endless: it reaches over {MOST_REACHED:,}, as `next` "
                f"keeps changing {column!r} in option {self._changers(column)}. Bound it with "
                "least(), greatest() or `available`."
            )
        return found.cast(states.schema)

    def _changers(self, column: str) -> str:
        labels = (self.task.labels[b.action] for b in self.branches if column in b.next)
        return " and ".join(dict.fromkeys(labels))

    def _after(self, branch: Branch, column: str) -> str:
        alias = self._alias(column)
        return f"{alias}: {branch.next[column].sql if column in branch.next else alias}"

    def _alias(self, column: str) -> str:
        return f"c{self._scope.table.names.index(column)}"

    def _run(self, sql: str, states: pa.Table) -> pa.Table:
        with database() as connection:
            named = states.rename_columns(["one", *map(self._alias, self.columns)])
            connection.register("states", named)
            try:
                return connection.sql(sql).to_arrow_table()
            except duckdb.Error as error:
                raise InputError(str(error).splitlines()[0]) from None

    def _branches(self, label: str) -> list[Branch]:
        outcomes = self.task.options[label]
        places = [f"option {label}, outcome {slot + 1}" for slot in range(len(outcomes))]
        chances = {
            place: self._formula(f"{place}, chance", outcome.chance)
            for place, outcome in zip(places, outcomes, strict=True)
            if outcome.chance
        }
        stated = ", ".join(["0::DOUBLE", *(chance.sql for chance in chances.values())])
        rest = f"round(1 - list_aggregate([{stated}], 'fsum'), 14)"
        return [
            Branch(
                self.task.number(label),
                slot,
                outcome,
                chances.get(place) or Formula(f"{place}, the remaining chance", rest),
                {name: self._formula(f"{place}, pays", x) for name, x in outcome.pays.items()},
                dict(self._move(f"{place}, next", *pair) for pair in (outcome.next or {}).items()),
            )
            for slot, (place, outcome) in enumerate(zip(places, outcomes, strict=True))
        ]

    def _move(self, place: str, name: str, text: str) -> tuple[str, Formula]:
        try:
            values = self._scope.values(column := self._scope.table.require(name), missing_ok=True)
        except InputError as error:
            raise InputError(f"In the task's {place}: {error}") from None
        if is_text(values):
            return column, self._formula(place, text, "lower(({})::VARCHAR)")
        if not is_number(values) and values.type != pa.bool_():
            raise InputError(f"In the task's {place}: only numbers and labels can change.")
        return column, self._formula(place, text, f"round(({{}})::DOUBLE, {DECIMALS}) + 0")

    def _formula(self, place: str, text: str, form: str = "({})::DOUBLE") -> Formula:
        place = f"{place} ({text[:60]})"
        if (number := as_number(text)) is not None:
            return Formula(place, f"({form.format(repr(f'{number:.17g}'))})")
        try:
            checked = self._scope.sql(text)
            sql = f"try({form.format(checked.text)})"
            for column in checked.reads:
                self._scope.values(column, missing_ok=True)
        except InputError as error:
            raise InputError(f"In the task's {place}: {error}") from None
        self._read |= checked.reads
        self._unchecked.setdefault(sql, place)
        self._labels += [(place, *pair) for pair in checked.labels.items()]
        missing = " OR ".join(["false", *(f"{self._alias(c)} IS NULL" for c in checked.needs)])
        return Formula(place, f"if({missing}, NULL, {sql})", checked.needs)

    def _check_types(self) -> None:
        """Run on no rows; and if that fails, one by one, to lay the fault at its own place."""
        columns = {"one": pa.array([], pa.int64())}
        for column in self._read:
            values = self._scope.values(column, missing_ok=True)[:0]
            is_truth = values.type == pa.bool_()
            columns[self._alias(column)] = values.cast(pa.int64()) if is_truth else values
        with suppress(duckdb.Error):
            select(", ".join(["one", *self._unchecked]), **columns)
            return
        for sql, place in self._unchecked.items():
            try:
                select(sql, **columns)
            except duckdb.Error as error:
                problem = str(error).splitlines()[0]
                raise InputError(f"In the task's {place}: Cannot compute it: {problem}") from None
