"""model/ in a run folder: what predict and simulate need beside the estimates.

It holds text and plain arrays. Of a log it keeps the design, and no choice or person's name.
"""

from dataclasses import fields
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
from pydantic import ValidationError

from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Record
from ragirl_ray.inference import design
from ragirl_ray.inference.estimation import Fitted
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.evidence.cloning import Clone
from ragirl_ray.inference.evidence.sources import Unknown
from ragirl_ray.inference.reading import Reading
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.store.folder import Folder
from ragirl_ray.tasks import Task

MODEL, DESIGN = "model/model.json", "model/design.parquet"
ODDS, CLONE = "model/odds-{}.safetensors", "model/clone-{}.safetensors"  # by the group's number
POLICIES = "model/policies-{}.safetensors"


class Model(Record):
    """model.json"""

    options: dict[str, Any]  # that read the log, and fitted it
    task: Task | None = None
    features: tuple[str, ...]
    labels: tuple[str, ...]  # of the actions
    groups: tuple[str, ...] = ("all",)
    # Without a task:
    observed: tuple[str, ...] = ()
    actions: list[tuple[str, ...]] = []  # the labels that each group's fit numbers
    categories: dict[str, list[str]] = {}  # each observed category's labels, by code
    disturbances: tuple[str, ...] = ()
    supplied: bool = False  # the odds came from --dynamics
    varying: list[str] = []  # covariates that change within an episode

    @classmethod
    def read(cls, folder: Folder) -> Self | None:
        try:
            return (text := folder.read(MODEL)) and cls.model_validate_json(text) or None
        except ValidationError:
            raise _damaged(folder, MODEL) from None


def model_files(reading: Reading, fitted: list[Fitted]) -> dict[str, bytes]:
    files, designs, varying = {}, [], []
    options, first = reading.options, next(iter(reading.groups.values()))
    for number, ((name, evidence), found) in enumerate(
        zip(reading.groups.items(), fitted, strict=True)
    ):
        covariates = evidence.people.covariates if evidence.people else pa.table({})
        if found.clone:
            files[CLONE.format(number)] = found.clone.to_bytes()
        if policies := {risk: make() for risk, make in found.log_policies.items()}:
            files[POLICIES.format(number)] = _arrays_file(policies)
        if options.task:
            plan, opens = design.of_choices(own := reading.choices[name], covariates), own.opens
        elif found.states:
            files[ODDS.format(number)] = _odds_file(found.states.task, found.states.grid)
            episodes, clustered = evidence.episodes, bool(options.columns.cluster)
            plan, opens = design.of_episodes(episodes, covariates, clustered), episodes.steps == 0
        else:
            continue
        varying += design.varying(covariates, opens)
        plan = design.unlinked(plan)
        designs.append(plan.append_column(design.GROUP, pa.repeat(number, len(plan))))
    if designs:
        pq.write_table(pa.concat_tables(designs), sink := pa.BufferOutputStream())
        files[DESIGN] = sink.getvalue().to_pybytes()
    model = Model(
        options=options.settings,
        task=options.task,
        features=first.episodes.feature_names,
        labels=reading.labels,
        groups=tuple(reading.groups),
        observed=() if options.task else first.episodes.observation_names,
        actions=[] if options.task else [_actions(e, reading) for e in reading.groups.values()],
        categories=reading.categories,
        disturbances=first.problem.disturbances,
        supplied=options.dynamics is not None,
        varying=sorted(set(varying)),
    )
    return files | {MODEL: model.model_dump_json(indent=1, exclude_none=True).encode()}


def _actions(evidence: Evidence, reading: Reading) -> tuple[str, ...]:
    """Unless the odds or the policy are known, a fit has only the actions that its group took."""
    episodes = evidence.episodes
    if not (evidence.drawn and isinstance(evidence.policy, Unknown) and episodes.discrete):
        return reading.labels
    return tuple(reading.labels[action] for action in np.unique(episodes.actions[episodes.choices]))


def _odds_file(mdp: FiniteMDP, grid: np.ndarray) -> bytes:
    parts = {part.name: getattr(mdp, part.name) for part in fields(mdp)}
    return _arrays_file(parts | {"grid": grid, "horizon": np.array([mdp.horizon or 0])})


def _arrays_file(parts: dict[str, Any]) -> bytes:
    return safetensors.numpy.save(
        {n: np.ascontiguousarray(a) for n, a in parts.items() if isinstance(a, np.ndarray)}
    )


def read_odds(folder: Folder, model: Model, group: int) -> tuple[FiniteMDP, np.ndarray]:
    """A group's MDP, and what a log shows in each [step, state] of it."""
    try:
        arrays: dict[str, Any] = safetensors.numpy.load(folder.read(ODDS.format(group)) or b"")
        grid, horizon = arrays.pop("grid"), int(arrays.pop("horizon")[0]) or None
        names = {"feature_names": model.features, "disturbance_names": model.disturbances}
        return FiniteMDP(**arrays, **names, horizon=horizon), grid  # type: ignore[arg-type]
    except (safetensors.SafetensorError, KeyError, TypeError):
        raise _damaged(folder, ODDS.format(group)) from None


def read_log_policy(folder: Folder, group: int, risk: str) -> np.ndarray | None:
    """[step, state, action]: a likelihood's, with its offsets. Only counted odds have them."""
    try:
        data = folder.read(POLICIES.format(group))
        return None if data is None else safetensors.numpy.load(data).get(risk)
    except safetensors.SafetensorError:
        raise _damaged(folder, POLICIES.format(group)) from None


def read_clone(folder: Folder, group: int) -> Clone | None:
    try:
        return Clone.from_bytes(data) if (data := folder.read(CLONE.format(group))) else None
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise _damaged(folder, CLONE.format(group)) from None


def read_design(folder: Folder, group: int) -> pa.Table:
    try:
        table = pq.ParquetFile(pa.BufferReader(folder.read(DESIGN) or b"")).read()
        return table.filter(np.asarray(table[design.GROUP]) == group).drop_columns(design.GROUP)
    except (pa.ArrowException, OSError, KeyError):
        raise _damaged(folder, DESIGN) from None


def _damaged(folder: Folder, name: str) -> InputError:
    return InputError(f"{folder.shown(name)} is missing or damaged. Run `ragirl infer` again.")
