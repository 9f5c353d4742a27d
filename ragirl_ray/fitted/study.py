"""A study to simulate: a task, a design and a population, from a fit or from a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ragirl_ray import risk as preferences
from ragirl_ray.errors import InputError, unknown
from ragirl_ray.fitted.chooser import Rows, agent_of, chances_with_offsets, population_of
from ragirl_ray.fitted.saved import Saved, caveats
from ragirl_ray.inference import design as designs
from ragirl_ray.inference import stored
from ragirl_ray.inference.estimators.population import Population, effect_columns
from ragirl_ray.inference.options import Options, numbers
from ragirl_ray.inference.reading import check_discount
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.model import Agent, Problem
from ragirl_ray.readers.arrays import from_arrow
from ragirl_ray.readers.expressions import Scope
from ragirl_ray.report.names import column_name
from ragirl_ray.store.folder import Location
from ragirl_ray.tasks import Task, Unrolled, started
from ragirl_ray.tasks.choices import open_log, read_choices
from ragirl_ray.tasks.unrolled import unroll

FIRST = " first"  # a design's column: the number of each episode's first state, where it is set


@dataclass(frozen=True, eq=False)
class Stage:
    """What one group's episodes are drawn from."""

    name: str
    mdp: FiniteMDP
    shown: pa.Table  # [step * state] or [state]: what the log shows there
    labels: tuple[str, ...]  # of the actions
    design: pa.Table
    agent: Agent
    population: Population
    places: np.ndarray | None = None  # [state, observed], of odds that were supplied
    chances: np.ndarray | None = None  # [step, state, action], with the offsets of counted odds


@dataclass(frozen=True, eq=False)
class Study:
    stages: list[Stage]
    options: Options  # how its logs are fitted, by their own columns' names
    notes: list[str]


def study_of(
    folder: Location | None = None,
    *,
    task: Any = None,
    design: Any = None,
    risk: Any = None,
    set: Mapping[str, float] | None = None,
    **options: Any,
) -> Study:
    """From a fit's folder, where `task` and `design` replace its own; or else from those alone."""
    changes = numbers("set", set or {})
    options = {name: value for name, value in options.items() if value not in (None, {}, [], ())}
    for name in sorted(options.keys() & {"where", "encoding", "decimal"}) if design is None else ():
        raise InputError(f"--{name} says how to read a --design. Give one, or leave it out.")
    if folder is not None:
        return _fitted(Saved.open(folder), task, design, risk, changes, options)
    if task is None:
        raise InputError("Give the folder of a fit; or --task, --design and --set to plan a study.")
    if "effect" in options:
        options.setdefault("person", "person")
    return _planned(Options.of(task=task, risk=risk, **options), design, changes)


def _fitted(
    saved: Saved, other: Any, design: Any, risk: Any, changes: dict[str, float], given: dict
) -> Study:
    model, task, stages, notes = saved.model, saved.task(other), [], []
    _check_covariates(model.varying)
    if not model.task and (task is None) != (design is None):
        raise InputError("This fit had no task file, so give both --task and --design, or neither.")
    options = _inherited(model.options, task, changes, given)
    for number, result, fit in saved.fits(risk, "likelihood"):
        problem = saved.problem(number, task)
        parts = agent_of(fit, problem, changes), population_of(fit, problem, changes)
        for name in given.get("fix", {}).keys() - parts[1].links.keys():
            raise unknown("parameter to fix:", name, parts[1].links)
        notes += caveats(result, fit)
        if task and design is not None:
            stages.append(_stated(result.expert, *_read_design(design, task, options), *parts))
            continue
        plan = stored.read_design(saved.folder, number)
        if task:
            unrolled = unroll(task, Scope(from_arrow("the fitted log", designs.own_columns(plan))))
            stages.append(_stated(result.expert, unrolled, plan, *parts))
            continue
        mdp, grid = saved.odds(number, parts[0])
        shown, labels = _shown(grid, model), model.actions[number]
        places = grid[0] if model.supplied else None
        chances = None
        if (fitted := stored.read_log_policy(saved.folder, number, fit.risk)) is not None:
            steps, states = np.indices(fitted.shape[:2]).reshape(2, -1)
            rows = Rows(states, steps, np.full(len(steps), ""), pa.table({}))
            chances = chances_with_offsets(fit, problem, changes, mdp, rows, fitted)
            chances = chances.reshape(fitted.shape)
        stages.append(Stage(result.expert, mdp, shown, labels, plan, *parts, places, chances))
    return Study(stages, options, notes)


def _inherited(fitted: dict, task: Task | None, changes: dict[str, float], given: dict) -> Options:
    """The fit's options, for a simulated log. A fixed parameter takes any value from --set."""
    for name in sorted(given.keys() & {"effect", "gamma"}):
        raise InputError(f"--{name} is the fit's own. Leave it out, or plan without the folder.")
    kept = {name: fitted.get(name) for name in ("gamma", "effect", "free")}
    kept |= {name: name_of(fitted.get(name)) for name in ("by", "person")}
    kept["cluster"] = None if "person" in given else name_of(fitted.get("cluster"))
    kept["action"] = name_of(", ".join(fitted.get("action", ["action"])))
    held = {name: changes.get(name, value) for name, value in fitted.get("fix", {}).items()}
    fix = held | numbers("fix", given.get("fix", {}))
    return Options.of(task=task, **kept | given | {"fix": fix})


def _planned(options: Options, design: Any, changes: dict[str, float]) -> Study:
    task, values = options.task, dict(options.fix) | changes
    assert task
    problem = options.problem(task.features, task.labels, task.disturbances)
    chosen, *others = options.risk or [_likeliest(problem, values)]
    if others or options.columns.by:
        raise InputError("A plan takes one --risk, and no --by.")
    problem.check([chosen])
    values = {problem.weights[0]: 1.0} | values
    typed = {name.split(":", 2)[-1] for name in values if name.startswith("type:")}
    for name in (*problem.weights, "temperature"):
        if name not in {*values, *typed}:
            raise InputError(f"With no fit, give --set {name}=VALUE.")
    if design is None:
        if options.effect:
            raise InputError("--effect needs a --design that holds its columns.")
        unrolled, plan = started(task), pa.table({designs.LIMIT: [0]})
    else:
        unrolled, plan = _read_design(design, task, options)
    agent = Agent(problem, chosen, chosen.scope or "decision").setting(values)
    population = Population.planned(
        agent.parameters, values, options.effect, designs.own_columns(plan)
    )
    stage = _stated("all", unrolled, plan, agent, population)
    notes = [] if options.risk else [f"The preference is {chosen.label}; --risk gives another."]
    return Study([stage], options, notes)


def _likeliest(problem: Problem, values: Mapping[str, float]) -> preferences.Preference:
    """The first preference that has every parameter that is set."""
    names = dict.fromkeys(["mean-variance", "prospect", *preferences.preference_names()])
    every = list(map(preferences.preference, names))
    plain = {
        name for name in values if not name.startswith(("spread:", "effect:", "type:", "corr"))
    }
    return next(
        (each for each in every if plain <= Agent(problem, each).setting(plain).parameters.keys()),
        every[0],
    )


def _read_design(source: Any, task: Task, options: Options) -> tuple[Unrolled, pa.Table]:
    """A design that lacks the column of people is each person's."""
    covariates = effect_columns(options.effect)
    columns = replace(options.columns, action=(), by=None, carry=tuple(covariates))
    scope = open_log(source, task, columns)
    if columns.cluster and not scope.table.find(who := columns.cluster) and who == name_of(who):
        episode = tuple(each for each in columns.episode if each != columns.cluster)
        columns = replace(columns, cluster=None, episode=episode)
    ((_, choices),) = read_choices(scope, task, columns)
    carried = pa.table({name: scope.term(name).values.take(choices.rows) for name in covariates})
    _check_covariates(designs.varying(carried, choices.opens))
    firsts = choices.states[choices.opens]
    return replace(choices.unrolled, of_rows=firsts), designs.of_choices(choices, carried)


def _stated(
    name: str, unrolled: Unrolled, plan: pa.Table, agent: Agent, population: Population
) -> Stage:
    check_discount(unrolled, agent.problem.gamma)
    mdp, firsts = unrolled.mdp, unrolled.of_rows
    if len(firsts):
        plan = plan.append_column(FIRST, pa.array(firsts))
        if not unrolled.task.start:
            mdp = replace(mdp, start=np.bincount(firsts, minlength=mdp.states) / len(firsts))
    return Stage(name, mdp, unrolled.states, unrolled.labels, plan, agent, population)


def _shown(grid: np.ndarray, model: stored.Model) -> pa.Table:
    places = np.concatenate(grid)
    names = model.observed or map("obs_{}".format, range(places.shape[1]))
    columns = dict(zip(names, places.T, strict=True))
    for name, labels in model.categories.items():
        columns[name] = np.array(labels)[columns[name].astype(int)]
    return pa.table(columns)


def _check_covariates(varying: Sequence[str]) -> None:
    if varying:
        raise InputError(
            f"{varying[0]!r} changes within an episode, and only effects of columns that are "
            "set before an episode can be simulated."
        )


def name_of(spec: str | None) -> str | None:
    """What a simulated log calls a column or NAME=EXPRESSION."""
    return spec and column_name(spec)
