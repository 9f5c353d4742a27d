"""Sample and invert trained experts, as Ray tasks."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import ray

from ragirl_ray.sweep import tasks
from ragirl_ray.sweep.progress import Display
from ragirl_ray.sweep.tasks import Failure
from ragirl_ray.sweep.work import Work

Step = tuple[Work, int | None]  # a shard's number, or None for the inversion


def sample_and_invert(works: list[Work], stages: Sequence[str], display: Display) -> None:
    """Stored shards get a task too, which checks them and makes a damaged one again."""
    waiting: deque[Step] = deque()
    for work in works:
        stored = "invert" in stages and work.status.shards_done
        if work.trained and ("sample" in stages or stored):
            waiting.extend((work, index) for index in range(work.plan.shards))

    def room() -> float:
        """So few that an inversion follows its shards, yet a queue for an autoscaler to see."""
        return 2 * ray.cluster_resources().get("CPU", 0) + 2

    def beat() -> None:
        works[0].files.folder.guard()
        display.update()

    with tasks.completed(waiting, _submit, room, beat) as ended:
        for (work, index), outcome in ended:
            if _landed(work, index, outcome, display) and "invert" in stages:
                waiting.appendleft((work, None))


def _submit(step: Step) -> Any:
    work, index = step
    if work.status.stage == "failed":
        return None
    plan, trained = work.plan, work.trained
    assert trained
    where: dict[str, Any] = {"bundle": plan.resources.task.bundle, "source": plan.source}
    if index is None:
        work.status.stage = "inverting"
        return tasks.submit(f"invert {plan.id}", tasks.invert, work.files, plan, trained, **where)
    if index == 0:
        work.files.begin_sample(plan.sample_key(trained.policy))
        work.status.stage, work.status.shards_done = "sampling", 0
    name = f"sample {plan.id} {index + 1}/{plan.shards}"
    return tasks.submit(name, tasks.sample, work.files, plan, trained.policy, index, **where)


def _landed(work: Work, index: int | None, outcome: Any, display: Display) -> bool:
    """Takes in what a task returned. True if the expert is now ready to be inverted."""
    plan, status = work.plan, work.status
    assert work.trained
    if status.stage == "failed":
        return False
    if isinstance(outcome, Failure):
        display.event(work.fail(status.stage, outcome))
    elif index is None:
        work.files.save_result(plan.result_key(work.trained.policy), outcome)
        work.set_result(outcome)
        aversion = status.estimate and status.estimate.estimate
        text = "" if aversion is None else f": aversion {aversion:.4g}"
        display.event(f"inverted  {plan.id}{text}")
    else:
        status.shards_done += 1
        if status.shards_done == plan.shards and work.result:
            work.set_result(work.result)
        elif status.shards_done == plan.shards:
            status.stage = "sampled"
            display.event(f"sampled   {plan.id}: {plan.episodes:,} episodes")
    return status.stage == "sampled"
