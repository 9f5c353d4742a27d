"""Draw a new log from a study."""

import re
from dataclasses import dataclass
from itertools import count
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ragirl_ray.errors import InputError
from ragirl_ray.fitted.chooser import Values, batches, differ
from ragirl_ray.fitted.study import FIRST, Stage, Study, name_of
from ragirl_ray.inference.design import LIMIT, PERSON, own_columns
from ragirl_ray.mdp.model import draw
from ragirl_ray.readers.table import loose

MOST_ROWS = 20_000_000
MOST_STEPS = 100_000  # of an episode that nothing else ends
DRAWN_EPISODES = 100  # by default, where there is no design


@dataclass(frozen=True)
class Size:
    """None is as many as the design has."""

    people: int | None = None
    episodes: int | None = None  # of each person
    steps: int | None = None  # at most, in an episode

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_whole(name, 1 if value is None else value, least=1)


@dataclass(frozen=True, eq=False)
class Cast:
    """Who plays each of a group's episodes."""

    people: np.ndarray  # [episode], from 0
    covariates: pa.Table
    values: Values  # their parameters there


@dataclass(frozen=True, eq=False)
class Simulated:
    casts: list[Cast]  # of each group
    log: pa.Table
    columns: dict[str, Any]  # the options of `infer` that read it


def check_whole(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"--{name} takes a whole number from {least}, not {value!r}.")


def simulate(study: Study, size: Size, rng: np.random.Generator) -> Simulated:
    logs, casts, names, done = [], [], _Names(study, size), 0
    for stage in study.stages:
        people, episodes = _allotted(stage.design, size, rng)
        plan = stage.design.take(episodes)
        values = stage.population.drawn(people, own_columns(plan), rng)
        moves = _played(stage, plan, values, size.steps, rng)
        logs.append(names.log(stage, plan, people, moves, done))
        casts.append(Cast(people, own_columns(plan), values))
        done += len(people)
    log = _with_integers(pa.concat_tables(logs, promote_options="permissive"))
    return Simulated(casts, log, names.options)


def _allotted(
    design: pa.Table, size: Size, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each new episode's person, and its row of the design.

    New people take the design's people in turn. Each goes through that one's episodes, again and
    again if need be, and then through a random part of them.
    """
    names = design.column_names
    owners = np.asarray(design[PERSON]) if PERSON in names else np.zeros(len(design), int)
    starts, held = np.flatnonzero(np.diff(owners, prepend=-1)), np.bincount(owners)
    wanted = size.episodes or (None if FIRST in names or len(design) > 1 else DRAWN_EPISODES)
    if (size.people or len(held)) * (wanted or int(held.mean())) > MOST_ROWS:
        raise InputError(f"A simulated log has at most {MOST_ROWS:,} rows. Ask for fewer.")
    models = np.arange(len(held))
    if size.people:
        # Evenly spaced among people sorted by their covariates, which keeps groups in proportion.
        traits = own_columns(design).take(starts)
        keys = [(name, "ascending") for name in traits.column_names[::-1]]
        order = np.asarray(pc.sort_indices(traits, keys)) if keys else models
        spaced = (np.arange(size.people) + rng.random()) * len(held) / size.people
        models = np.sort(order[spaced.astype(int)])
    episodes = []
    for start, length in zip(starts[models], held[models], strict=True):
        rounds, rest = divmod(wanted or length, length)
        part = np.sort(rng.choice(length, rest, replace=False))
        episodes.append(start + np.append(np.tile(np.arange(length), rounds), part))
    return np.arange(len(models)).repeat(list(map(len, episodes))), np.concatenate(episodes)


def _played(
    stage: Stage, plan: pa.Table, values: Values, steps: int | None, rng: np.random.Generator
) -> np.ndarray:
    """[6, row]: the episode, step, state, action and outcome, and whether it was cut off there."""
    mdp, moves, rows = stage.mdp, [], 0
    limits = np.full(len(plan), steps) if steps else np.asarray(plan[LIMIT])
    endless = not mdp.horizon and (mdp.successors < mdp.states)[mdp.probabilities > 0].all()
    if endless and not limits.all():
        raise InputError("No outcome ends an episode of this task. Give --steps.")
    if FIRST in plan.column_names:
        firsts = np.asarray(plan[FIRST])
    else:
        firsts = rng.choice(mdp.states, len(plan), p=mdp.start)
    for live, log_chances in batches(stage.agent, mdp, values):
        states = firsts[live]
        for step in count():
            if stage.chances is None:
                actions = draw(np.exp(log_chances(live, states, step)), rng)
            else:
                actions = draw(stage.chances[step % len(stage.chances), states], rng)
            outcomes = draw(mdp.probabilities[states, actions], rng)
            after = mdp.successors[states, actions, outcomes]
            goes_on = (after < mdp.states) & (step + 1 != mdp.horizon)
            cut = goes_on & (limits[live] == step + 1)
            moves.append(np.stack([live, np.full(len(live), step), states, actions, outcomes, cut]))
            rows, live, states = rows + len(live), live[goes_on & ~cut], after[goes_on & ~cut]
            if not len(live):
                break
            if rows > MOST_ROWS or step > MOST_STEPS:
                raise InputError("The simulated episodes run too long. Give a smaller --steps.")
    joined = np.hstack(moves)
    return joined[:, np.argsort(joined[0], kind="stable")]


class _Names:
    """The columns of a study's logs. The user's own names stay, and ours make way for them."""

    def __init__(self, study: Study, size: Size) -> None:
        stage, given = study.stages[0], study.options.columns
        own = [*stage.shown.column_names, *own_columns(stage.design).column_names]
        self.taken, self.stated = set(map(loose, own)), study.options.task is not None
        self.by = given.by
        self.taken |= {loose(given.by)} if given.by else set()
        self.action = self._free(name_of(next(iter(given.action), "action")))
        has_people = given.cluster or size.people or differ(stage.population)
        self.person = self._free(name_of(given.cluster) or "person") if has_people else None
        self.episode = self._free("episode")
        weighed = stage.agent.problem.extras  # observed columns, which the log shows anyway
        paid = [name for name in stage.mdp.feature_names if f"weight:{name}" not in weighed]
        self.features = {name: self._free(name) for name in paid}
        self.cut_off = self._free("cut_off")
        self.options: dict[str, Any] = {
            "action": self.action,
            "by": self.by,
            "cluster": self.person,
        }
        if not self.stated or stage.mdp.horizon:
            self.options["episode"] = self.episode
        if not self.stated:
            features = [n if n == own else f'{n}="{own}"' for n, own in self.features.items()]
            observed = stage.shown.column_names
            self.options |= {"feature": features, "observe": observed, "known": observed}
            self.options |= {"cut_off": self.cut_off, "action_type": "discrete"}

    def _free(self, name: Any) -> str:
        while loose(name) in self.taken:
            name = f"simulated_{name}"
        self.taken.add(loose(name))
        return name

    def log(
        self, stage: Stage, plan: pa.Table, people: np.ndarray, moves: np.ndarray, before: int
    ) -> pa.Table:
        episodes, steps, states, actions, outcomes, cut = moves
        mdp, shown, traits = stage.mdp, stage.shown, own_columns(plan)
        places = (steps * mdp.states + states) % max(len(shown), 1)
        columns: dict[str, Any] = {self.by: pa.repeat(stage.name, len(steps))} if self.by else {}
        columns |= {self.person: people[episodes] + 1} if self.person else {}
        columns[self.episode] = before + episodes + 1
        columns |= {name: traits[name].take(episodes) for name in traits.column_names}
        columns |= {name: shown[name].take(places) for name in shown.column_names}
        columns[self.action] = _labelled(stage.labels).take(actions)
        paid = mdp.features[states, actions, outcomes].T
        columns |= dict(zip(self.features.values(), paid, strict=False))
        return pa.table(columns | ({} if self.stated else {self.cut_off: cut}))


def _with_integers(table: pa.Table) -> pa.Table:
    """With whole numbers as integers, as a log would have them."""
    for place, column in enumerate(table.columns):
        if pa.types.is_floating(column.type) and not column.null_count:
            values = np.asarray(column)
            if ((values == values.round()) & (abs(values) < 2**53)).all():
                table = table.set_column(place, table.column_names[place], column.cast(pa.int64()))
    return table


def _labelled(labels: tuple[str, ...]) -> pa.Array:
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels)
    return pa.array(list(map(int, labels)) if whole else labels)
