"""A fitted or planned chooser: the chance of each option, for anybody's parameters."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Fit
from ragirl_ray.inference.estimators.population import Population
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.model import Agent, Problem
from ragirl_ray.model.agent import Valuer
from ragirl_ray.tasks.rows import firsts, numbered

MOST_NUMBERS = 2_000_000  # in the outcomes that are valued at once
MOST_DRAWS = 1000  # of new people, over whom a stranger's chances are averaged
DRAWN_ROWS = 2_000_000  # at most, unless that leaves under 50 draws
COLDEST = 1e-9  # as a share of the fitted temperature

Values = Mapping[str, np.ndarray]  # each parameter, [row]
# From some of a batch's rows, and their states and steps, to log-chances [row, action].
LogChances = Callable[[np.ndarray, np.ndarray, np.ndarray | int], np.ndarray]


def log_chances(
    agent: Agent, mdp: FiniteMDP, values: Values, states: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """[row, action]"""
    found = np.empty((len(states), mdp.actions))
    for rows, chosen in batches(agent, mdp, values):
        found[rows] = chosen(rows, states[rows], steps[rows])
    return found


def batches(
    agent: Agent, mdp: FiniteMDP, values: Values
) -> Iterator[tuple[np.ndarray, LogChances]]:
    """The rows, a part at a time. The task is solved once for each distinct set of values."""

    def picked(rows: np.ndarray) -> Values:
        return {name: value[rows] for name, value in values.items()}

    def one_shot(rows: np.ndarray, states: np.ndarray, _: object) -> np.ndarray:
        return _defined(agent, agent.one_shot(mdp, picked(rows[:, None]), states)[..., 0])

    members = numbered(values.values())
    if agent.scope == "decision" and (mdp.successors == mdp.states).all():
        parts = -(-len(members) * mdp.successors[0].size // MOST_NUMBERS)
        yield from ((rows, one_shot) for rows in np.array_split(np.arange(len(members)), parts))
        return
    size = max(MOST_NUMBERS // (mdp.successors.size * (mdp.horizon or 1)), 1)
    examples = firsts(members)
    for first in range(0, len(examples), size):
        logs = agent.log_policy(mdp, picked(examples[first : first + size]))
        rows = np.flatnonzero((members >= first) & (members < first + size))
        yield rows, partial(_looked_up, agent, logs, members - first)


def _looked_up(
    agent: Agent,
    logs: np.ndarray,
    members: np.ndarray,
    rows: np.ndarray,
    states: np.ndarray,
    steps: np.ndarray | int,
) -> np.ndarray:
    return _defined(agent, logs[steps % len(logs), states, :, members[rows] % logs.shape[-1]])


def _defined(agent: Agent, logs: np.ndarray) -> np.ndarray:
    if np.isnan(logs).any():
        raise InputError(
            f"{agent.preference.label} has no chooser in this task at these parameters. "
            f"It needs {agent.preference.requires}."
        )
    return logs


def agent_of(fit: Fit, problem: Problem, changes: Mapping[str, float]) -> Agent:
    """With any departure that the changes set."""
    return Agent.of(fit, problem).setting(changes)


def population_of(fit: Fit, problem: Problem, changes: Mapping[str, float]) -> Population:
    """The people of a fit, with some values changed. Those of a pooled fit are all alike."""
    if population := Population.of(fit):
        return population.having(changes)
    parameters = agent_of(fit, problem, changes).parameters
    values = {e.parameter: e.estimate for e in fit.estimates if e.estimate is not None}
    if missing := [name for name in parameters if name not in {*values, *changes}]:
        raise InputError(
            f"The fit of {fit.risk} has no estimate of {missing[0]}. "
            f"Give one with --set {missing[0]}=VALUE, or fit again with --fix."
        )
    return Population.planned(
        parameters, {n: values[n] for n in parameters if n in values} | dict(changes)
    )


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of a log, in a fit's own terms."""

    states: np.ndarray
    steps: np.ndarray
    people: np.ndarray  # their labels; "" where the log does not say
    covariates: pa.Table


def chances_of(
    fit: Fit,
    problem: Problem,
    changes: Mapping[str, float],
    mdp: FiniteMDP,
    rows: Rows,
    offsets: np.ndarray | None = None,
    worths: bool = False,
) -> np.ndarray:
    """[row, action]: by each person's own estimates, or for a stranger by everybody's average.

    `offsets` [row, action] add to what each action is worth. With `worths`, it gives those.
    """

    def chances(values: Values, picked: np.ndarray | slice) -> np.ndarray:
        logs = log_chances(agent, mdp, values, rows.states[picked], rows.steps[picked])
        if offsets is not None:
            logs += offsets[picked] / values["temperature"][:, None]
        return np.where(logs > -np.inf, logs, np.nan) if worths else softmax(logs, 1)

    agent, population = agent_of(fit, problem, changes), population_of(fit, problem, changes)
    agent = Valuer(agent.problem, agent.preference) if worths else agent
    people = [] if changes else fit.people
    values = population.known(people, rows.people.tolist(), rows.covariates)
    found = chances(values, slice(None))
    strangers = np.flatnonzero(~np.isin(rows.people, [each.person for each in people]))
    if not len(strangers) or not differ(population):
        return found
    keys = [rows.states, rows.steps, *map(np.asarray, rows.covariates.columns)]
    cells = numbered(column[strangers] for column in keys)
    examples = strangers[firsts(cells)]
    draws = int(np.clip(DRAWN_ROWS // len(examples), 50, MOST_DRAWS))
    each = np.tile(examples, draws)
    covariates = rows.covariates.take(each) if rows.covariates.num_columns else None
    drawn = np.arange(draws).repeat(len(examples))
    values = population.drawn(drawn, covariates, np.random.default_rng(0))
    found[strangers] = chances(values, each).reshape(draws, len(examples), -1).mean(0)[cells]
    return found


def chances_with_offsets(
    fit: Fit,
    problem: Problem,
    changes: Mapping[str, float],
    mdp: FiniteMDP,
    rows: Rows,
    fitted: np.ndarray,
) -> np.ndarray:
    """[row, action], from the `fitted` log-policy [step, state, action] of counted odds.

    That policy includes an offset to each action's value, which corrects for noise in the odds.
    The offsets are kept when `changes` set other parameters.
    """
    logs = fitted[rows.steps % len(fitted), rows.states]
    if not changes:
        return np.exp(logs)
    lacking = [row.parameter for row in fit.estimates if row.estimate is None]
    before = population_of(fit, problem, {n: changes[n] for n in lacking if n in changes})
    values, unit = before.known([], rows.people.tolist()), before.values["temperature"]
    plain = log_chances(Agent.of(fit, problem), mdp, values, rows.states, rows.steps)
    offsets = np.subtract(logs, plain, out=np.zeros(logs.shape), where=np.isfinite(plain))
    if changes.get("temperature") == 0:  # whose log-chances no longer tell what actions are worth
        changes = {**changes, "temperature": COLDEST * unit}
    return chances_of(fit, problem, changes, mdp, rows, unit * offsets)


def differ(population: Population) -> bool:
    """Whether people with the same covariates may have different parameters."""
    return any(x and name.startswith(("spread:", "type:")) for name, x in population.values.items())
