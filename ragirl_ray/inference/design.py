"""A study's design: a table with a row for each episode, of what was set before anyone chose."""

import numpy as np
import pyarrow as pa

from ragirl_ray.episodes import Episodes
from ragirl_ray.readers.table import select
from ragirl_ray.tasks.choices import Choices

# Beside the first state's columns and the covariates. No column of a user's starts with a space.
PERSON = " person"  # numbered from 0, where the log has clusters
LIMIT = " limit"  # the steps after which the observer stopped watching, or 0
GROUP = " group"


def of_choices(choices: Choices, covariates: pa.Table) -> pa.Table:
    """`covariates` has a row for each of the choices, or no columns."""
    firsts, unrolled = np.flatnonzero(choices.opens), choices.unrolled
    lengths = np.diff(firsts, append=len(choices.rows))
    limits = lengths * ~choices.can_end[firsts + lengths - 1] * unrolled.loops
    people = None if choices.clusters is None else choices.clusters[firsts]
    states = {name: unrolled.states[name].take(choices.states[firsts]) for name in unrolled.columns}
    return _table(states, covariates, firsts, limits, people)


def of_episodes(episodes: Episodes, covariates: pa.Table, clustered: bool) -> pa.Table:
    people = episodes.clusters if clustered else None
    return _table({}, covariates, episodes.starts, episodes.lengths * episodes.cut_off, people)


def varying(covariates: pa.Table, opens: np.ndarray) -> list[str]:
    """The covariates that change within an episode, which a design cannot hold."""
    firsts = np.flatnonzero(opens)[np.cumsum(opens) - 1]
    return [n for n in covariates.column_names if covariates[n] != covariates[n].take(firsts)]


def own_columns(design: pa.Table) -> pa.Table:
    return design.select([name for name in design.column_names if not name.startswith(" ")])


def unlinked(design: pa.Table) -> pa.Table:
    """With its people in the order of a hash of their rows, which says nothing of their names."""
    if PERSON not in design.column_names:
        return design
    design = design.sort_by(PERSON)
    people = np.asarray(design[PERSON])
    starts, sizes = np.unique(people, return_index=True, return_counts=True)[1:]
    cells = {f"c{i}": column for i, column in enumerate(design.drop_columns(PERSON).columns)}
    cells["place"] = pa.array(np.arange(len(people)) - starts.repeat(sizes))
    text = ", ".join(f"{name}::VARCHAR" for name in cells)
    hashes = np.asarray(select(f"md5_number_lower(concat_ws(',', {text}))", **cells))
    numbers = np.add.reduceat(hashes, starts).argsort().argsort().repeat(sizes)
    place = design.column_names.index(PERSON)
    return design.set_column(place, PERSON, pa.array(numbers)).sort_by(PERSON)


def _table(
    states: dict[str, pa.ChunkedArray],
    covariates: pa.Table,
    firsts: np.ndarray,
    limits: np.ndarray,
    people: np.ndarray | None,
) -> pa.Table:
    taken = set(map(str.casefold, states))
    names = [name for name in covariates.column_names if name.casefold() not in taken]
    columns = states | {name: covariates[name].take(firsts) for name in names} | {LIMIT: limits}
    return pa.table(columns if people is None else columns | {PERSON: people})
