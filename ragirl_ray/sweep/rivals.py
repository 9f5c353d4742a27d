"""Sets each expert against its neighbours: those of the same environment and features.

Training finds a stationary point, which may be a poor one. An expert that a neighbour clearly beats
on its own objective is replaced by one that starts from the winner, or else is marked. Each round
is decided from all the scores at once, so neither the order nor the number of cores matters.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ragirl_ray.estimates import Result
from ragirl_ray.experts.settings import Expert
from ragirl_ray.reasons import Reason
from ragirl_ray.store.experts import retrained_id
from ragirl_ray.store.record import digest
from ragirl_ray.sweep import tasks
from ragirl_ray.sweep.pipeline import keep_up
from ragirl_ray.sweep.plan import Plan
from ragirl_ray.sweep.progress import Display
from ragirl_ray.sweep.scores import Goal, Score, winners
from ragirl_ray.sweep.source import Source
from ragirl_ray.sweep.truth import withheld
from ragirl_ray.sweep.work import Work

ROUNDS = 3  # an expert that is trained again may then beat another
REACH = 16  # a sample is scored under this many objectives on either side of its own
BEATEN = (
    "{} does clearly better on this expert's own objective, so this one is not optimal for the "
    "truth that it was given."
)
LOCAL = (
    "{} earns more on this expert's own objective. This one's exact gradient is zero, so it is a "
    "local optimum, which is all that the inverse needs."
)

Scores = dict[str, dict[Goal, Score]]  # by expert


def settle(works: list[Work], advance: Callable[[list[Work]], None], display: Display) -> None:
    """Replaces beaten experts in `works`, and marks any that stay so.

    `advance` takes new experts through the run's stages.
    """
    families, scores = _families(works), Scores()
    for rounds_left in range(ROUNDS, -1, -1):
        _score(works, families, scores, display)
        beaten = {i: better for family in families for i, better in _beaten(works, family, scores)}
        new = {i: plan for i in beaten if rounds_left and (plan := _again(works[i], beaten[i]))}
        if not new:
            break
        for i, plan in new.items():
            display.event(
                f"beaten    {works[i].plan.id}: it starts again from {plan.starts[-1][0]}"
            )
            works[i] = Work.found(works[i].files.folder, plan)
            display.experts[i] = works[i].status
        advance([works[i] for i in new])
    for i, (best, *_) in beaten.items():
        display.event(f"beaten    {works[i].plan.id} by {best.plan.id}: marked")
        works[i].status.converged = stands = _stands(works[i])
        if result := works[i].result:
            works[i].set_result(marked(result, best.plan.id, stands))


def _stands(work: Work) -> bool:
    """Whether it has converged on a replayed history.

    A rival that beats it has only learnt more days by heart, and so would a copy of that rival.
    """
    return bool(work.trained and work.trained.converged and work.plan.expert.replays)


def marked(result: Result, winner: str, stands: bool = False) -> Result:
    if stands:
        warnings = [*result.warnings, LOCAL.format(winner)]
        return result.model_copy(update={"warnings": warnings, "beaten_by": winner})
    finding = Reason.OUTDONE.found(BEATEN.format(winner))
    fits = [withheld(fit, finding) for fit in result.fits]
    warnings = [*result.warnings, finding.sentence]
    told = {"fits": fits, "warnings": warnings, "converged": False, "beaten_by": winner}
    return result.model_copy(update=told)


def _families(works: list[Work]) -> list[list[int]]:
    """The places of experts that can be compared: their environments differ only in weights."""
    names: dict[int, str] = {}
    families: dict[str, list[int]] = {}
    for place, work in enumerate(works):
        if id(env := work.plan.expert.env) not in names:
            names[id(env)] = digest(env.model_dump(exclude={"weights"}), env.example.feature_names)
        families.setdefault(names[id(env)], []).append(place)
    return [family for family in families.values() if len(family) > 1]


def _score(works: list[Work], families: list[list[int]], scores: Scores, display: Display) -> None:
    """Adds to `scores` each sampled expert that it lacks."""
    waiting: deque[tuple[Work, dict[Goal, Plan]]] = deque()
    for family in families:
        holders = {Goal.of(works[i].plan.expert): works[i].plan for i in family}
        ordered = sorted(holders)
        ranks = {goal: rank for rank, goal in enumerate(ordered)}
        for work in (works[i] for i in family):
            if work.plan.id not in scores and work.status.stage in ("sampled", "done"):
                rank = ranks[Goal.of(work.plan.expert)]
                goals = ordered[max(rank - REACH, 0) : rank + REACH + 1]
                waiting.append((work, {goal: holders[goal] for goal in goals}))
    beat = partial(keep_up, works, display)
    with tasks.completed(waiting, lambda piece: _submit(*piece), beat=beat) as ended:
        for (work, neighbours), outcome in ended:
            if isinstance(outcome, tasks.Failure):
                work.result = None
                display.event(work.fail("scoring", outcome))
            else:
                scores[work.plan.id] = dict(zip(neighbours, outcome, strict=True))


def _submit(work: Work, neighbours: dict[Goal, Plan]) -> Any:
    """The task needs the source of the neighbours' preferences too."""
    assert work.trained
    plan = work.plan
    source = sum(dict.fromkeys(each.source for each in [plan, *neighbours.values()]), Source())
    arguments = work.files, plan, work.trained.policy, list(neighbours)
    where: dict[str, Any] = {"bundle": plan.resources.task.bundle, "source": source}
    return tasks.submit(f"score {plan.id}", tasks.score, *arguments, **where)


def _beaten(
    works: list[Work], family: list[int], scores: Scores
) -> Iterator[tuple[int, list[Work]]]:
    """Each beaten expert's place, and those that beat it, best first."""
    scored = {works[i].plan.id: i for i in family if works[i].plan.id in scores}
    tables: dict[Goal, dict[str, Score]] = {}
    for name in scored:
        for goal, score in scores[name].items():
            tables.setdefault(goal, {})[name] = score
    for name, place in scored.items():
        rivals = dict(tables[Goal.of(works[place].plan.expert)])
        if better := winners(rivals.pop(name), rivals):
            yield place, [works[scored[each]] for each in better]


def _again(work: Work, better: list[Work]) -> Plan | None:
    """From the best winner: once with exploring, and if that was not enough, once without.

    Only one that was trained in the same way serves, or a grid over `training` would be undone.
    The thesis's own first-order training is left as it is, for comparison.
    """
    plan, training = work.plan, work.plan.expert.training
    explores = training.explore_batches and type(plan.expert) is Expert  # PPO's only polish
    for winner in better if training.step != "adam" and not _stands(work) else ():
        assert winner.trained
        start = winner.plan.id, winner.trained.policy
        untried = plan.starts.count(start) < (2 if explores else 1)
        if untried and _recipe(winner.plan.expert) == _recipe(plan.expert):
            plan = replace(plan, starts=(*plan.starts, start))
            return replace(plan, id=retrained_id(plan.id, plan.course))
    return None


def _recipe(expert: Expert) -> dict[str, Any]:
    """How it is trained, without what follows from its objective."""
    objective = {"env", "risk", "aversion", "temperature", "gamma", "seed"}
    return expert.model_dump(exclude=dict.fromkeys(objective, True) | {"training": {"estimator"}})
