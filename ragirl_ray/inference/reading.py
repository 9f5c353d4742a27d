"""A user's log and options, as evidence: one `Evidence` for each group."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Finding
from ragirl_ray.inference.checks.odds import MOST_IMPOSSIBLE
from ragirl_ray.inference.estimators.euler.costs import COSTS
from ragirl_ray.inference.estimators.population import effect_columns
from ragirl_ray.inference.evidence import Evidence, Odds, People, Sample
from ragirl_ray.inference.evidence.agent.players import Player
from ragirl_ray.inference.evidence.cloning.known import outputs_of
from ragirl_ray.inference.evidence.odds.supplied import Finite, read_dynamics
from ragirl_ray.inference.evidence.sources import Drawn, Exogenous, Outputs, Unknown
from ragirl_ray.inference.options import Options
from ragirl_ray.readers.logs import Columns, Log, read_log
from ragirl_ray.readers.values import is_number
from ragirl_ray.reasons import Reason, note
from ragirl_ray.tasks import Task, Unrolled
from ragirl_ray.tasks.choices import Choices, open_log, read_choices
from ragirl_ray.tasks.dynamics import as_dynamics


@dataclass(frozen=True, eq=False)
class Reading:
    options: Options
    groups: dict[str, Evidence]
    sha256: str
    choices: dict[str, Choices] = field(default_factory=dict)  # of each group, under a task
    categories: dict[str, list[str]] = field(default_factory=dict)  # labels, by observed name
    labels: tuple[str, ...] = ()  # of the actions
    sizes: dict[str, int] = field(default_factory=dict)  # of a folder: the rows of each file


def read_evidence(source: Any, options: Options) -> Reading:
    _refuse_unused_policy(options)
    covariates = effect_columns(options.effect)
    columns = replace(options.columns, carry=(*covariates, *options.probability))
    if options.task:
        return _under_task(source, options.task, options, columns, covariates)
    log = read_log(source, columns)
    first = next(iter(log.groups.values()))
    disturbances: tuple[str, ...] = ()
    labels = first.action_labels
    if first.discrete and not labels:
        labels = tuple(map(str, range(max(each.actions.max() for each in log.groups.values()) + 1)))
    dynamics: Odds = Drawn()
    if isinstance(options.dynamics, Task):
        log, dynamics, unrolled = _with_task_odds(source, log, options)
        labels = unrolled.labels
        options = replace(options, columns=replace(options.columns, observe=unrolled.columns))
    elif isinstance(options.dynamics, Finite):
        dynamics = options.dynamics
    elif options.dynamics is not None:
        dynamics = read_dynamics(options.dynamics, first.feature_names)
    if isinstance(dynamics, Finite):
        disturbances = dynamics.mdp.disturbance_names
        if all(label.isdecimal() and int(label) < dynamics.mdp.actions for label in labels):
            labels = tuple(map(str, range(dynamics.mdp.actions)))  # some may never be taken
    extras = COSTS if log.books else next(iter(log.groups.values())).observation_names
    problem = options.problem(first.feature_names, labels, disturbances, extras)
    shared = Evidence(Sample.of(first), problem, odds=dynamics)
    groups = {}
    for name, episodes in log.groups.items():
        shared = replace(shared, findings=_findings(log.own_notes.get(name, ()), log.doubts))
        people = log.cluster_labels.get(name, [])
        carried = log.carried[name]
        if name in log.books:
            shared = replace(shared, odds=Exogenous(log.books[name]))
        groups[name] = _joined(shared, episodes, options, people, carried, covariates, labels)
    return Reading(options, groups, log.sha256, {}, log.categories, labels, log.sizes)


def _refuse_unused_policy(options: Options) -> None:
    """Only the gradient methods read a policy, and a task runs them only on request."""
    if options.policy is None and not options.probability:
        return
    name = "probability" if options.probability else "policy"
    if options.person:
        raise InputError(f"--person fits by the likelihood, with no policy. Leave out --{name}.")
    if options.task and set(options.method) <= {"likelihood"}:
        raise InputError(f"With --task, --{name} needs --method gmm. Add that, or leave it out.")


def _under_task(
    source: Any, task: Task, options: Options, columns: Columns, covariates: list[str]
) -> Reading:
    if isinstance(source, Episodes):
        raise InputError("A task reads a log's columns. Pass the episodes' to_arrow().")
    problem = options.problem(task.features, task.labels, task.disturbances)
    scope = open_log(source, task, columns)
    if not options.columns.action:
        names = ", ".join(scope.table.names)[:300]
        raise InputError(f"Give --action: the column of the option chosen. The log has: {names}.")
    terms = [scope.term(spec) for spec in scope.table.expand(columns.carry)]
    carried = pa.table({term.name: term.values for term in terms})
    groups, every = {}, dict(read_choices(scope, task, options.columns))
    for name, choices in every.items():
        check_discount(choices.unrolled, options.gamma)
        episodes, mdp = choices.with_own_mdp()
        doubt = f"{choices.impossible:.0%} of the logged moves are impossible in the task."
        doubts = [doubt] * (choices.impossible > MOST_IMPOSSIBLE)
        findings = _findings(scope.table.notes_on(name), doubts)
        odds = Finite(mdp, np.arange(mdp.states, dtype=float)[:, None], stated=True)
        shared = Evidence(Sample.of(episodes), problem, odds=odds, findings=findings)
        own, people = carried.take(choices.rows) if terms else carried, choices.cluster_labels
        groups[name] = _joined(shared, episodes, options, people, own, covariates, task.labels)
    return Reading(options, groups, scope.table.sha256, every, {}, task.labels, scope.table.sizes)


def check_discount(unrolled: Unrolled, gamma: float | None) -> None:
    if gamma in (None, 1) and unrolled.loops and not unrolled.task.horizon:
        raise InputError(
            "The task loops: a state can come back, so its value has no bound. "
            "Give --gamma below 1, such as 0.99, or give the task a `horizon`."
        )


def _with_task_odds(source: Any, log: Log, options: Options) -> tuple[Log, Finite, Unrolled]:
    """A task as --dynamics: the log's own features, with the task's states and actions."""
    scope = open_log(source, options.dynamics, options.columns)
    unrolled, groups = as_dynamics(options.dynamics, scope, log)
    check_discount(unrolled, options.gamma)
    supplied = read_dynamics(unrolled.mdp, next(iter(groups.values())).feature_names)
    assert isinstance(supplied, Finite)
    odds = replace(supplied, places=unrolled.places, has_start=bool(unrolled.task.start))
    return replace(log, groups=groups, categories=unrolled.categories), odds, unrolled


def _joined(
    shared: Evidence,
    episodes: Episodes,
    options: Options,
    people: list[str],
    carried: pa.Table,
    covariates: list[str],
    labels: tuple[str, ...],
) -> Evidence:
    """One group's evidence. `carried` holds the covariates, and then the probabilities."""
    evidence = replace(shared, sample=Sample.of(episodes), policy=Unknown(options.family))
    if options.person:
        known = People(tuple(people), carried.select(covariates), options.effect, options.types)
        evidence = replace(evidence, people=known)
    if options.probability:
        logged = _logged_probabilities(carried.drop_columns(covariates), episodes, labels)
        return replace(evidence, policy=Outputs(logged))
    if isinstance(options.policy, Player):
        return replace(evidence, policy=outputs_of(options.policy, episodes))
    if isinstance(options.policy, Outputs):
        return replace(evidence, policy=options.policy)
    return evidence


def _logged_probabilities(columns: pa.Table, episodes: Episodes, labels: tuple) -> np.ndarray:
    if not episodes.discrete:
        raise InputError("--probability is for discrete actions. Give --action-type discrete.")
    if columns.num_columns != len(labels) or not all(map(is_number, columns.columns)):
        raise InputError(
            f"Give --probability {len(labels)} times: a column of numbers for each of the "
            f"actions {', '.join(labels)[:200]}, in that order."
        )
    return np.column_stack([np.asarray(column, float) for column in columns.columns])


def _findings(notes: Iterable[str], doubts: Iterable[str]) -> tuple[Finding, ...]:
    return *map(Reason.OUTCOME.found, doubts), *(note("read", each) for each in notes)
