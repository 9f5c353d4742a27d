"""Sample and invert trained experts, as Ray tasks."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from ragirl_ray.sweep import tasks
from ragirl_ray.sweep.progress import Display
from ragirl_ray.sweep.tasks import Failure
from ragirl_ray.sweep.work import Work

Step = tuple[Work, range | None]  # some shards' numbers, or None for the inversion


def sample_and_invert(works: list[Work], stages: Sequence[str], display: Display) -> None:
    """Stored shards get a task too, which checks them and makes a damaged one again."""
    due = [
        work
        for work in works
        if work.trained and ("sample" in stages or ("invert" in stages and work.status.shards_done))
    ]
    waiting = deque(_sampling(due, display.size.cpus))

    def room() -> float:
        """So few that an inversion follows its shards, yet a queue for an autoscaler to see."""
        return 2 * display.size.cpus + 2

    with tasks.completed(waiting, _submit, room, partial(keep_up, works, display)) as ended:
        for (work, part), outcome in ended:
            if _landed(work, part, outcome, display) and "invert" in stages:
                waiting.appendleft((work, None))


def keep_up(works: list[Work], display: Display) -> None:
    """While tasks run: stops if the folder is no longer this driver's, and shows progress."""
    works[0].files.folder.guard()
    display.update()


def _sampling(works: list[Work], cpus: float) -> Iterator[Step]:
    """A task takes one core's share of the shards that are left, within its expert.

    One shard of a user's environment may take minutes, so each of those has a task of its own.
    """
    left = sum(work.plan.shards for work in works)
    for work in works:
        shards = range(work.plan.shards)
        span = 1 if work.plan.expert.env.users_code else int(left // max(cpus, 1)) or 1
        yield from ((work, shards[first : first + span]) for first in shards[::span])
        left -= len(shards)


def _submit(step: Step) -> Any:
    work, shards = step
    if work.status.stage == "failed":
        return None
    plan, trained = work.plan, work.trained
    assert trained
    where: dict[str, Any] = {"bundle": plan.resources.task.bundle, "source": plan.source}
    if shards is None:
        work.status.stage = "inverting"
        return tasks.submit(f"invert {plan.id}", tasks.invert, work.files, plan, trained, **where)
    if shards[0] == 0:
        work.files.begin_sample(plan.sample_key(trained.policy))
        work.status.stage, work.status.shards_done = "sampling", 0
    numbers = f"{shards.start + 1}" + f"-{shards.stop}" * (len(shards) > 1)
    name = f"sample {plan.id} {numbers}/{plan.shards}"
    return tasks.submit(name, tasks.sample, work.files, plan, trained.policy, shards, **where)


def _landed(work: Work, shards: range | None, outcome: Any, display: Display) -> bool:
    """Takes in what a task returned. True if the expert is now ready to be inverted."""
    plan, status = work.plan, work.status
    if status.stage == "failed":
        return False
    if isinstance(outcome, Failure):
        display.event(work.fail(status.stage, outcome))
    elif shards is None:
        work.set_result(outcome)
        aversion = status.estimate and status.estimate.estimate
        text = "" if aversion is None else f": aversion {aversion:.4g}"
        display.event(f"inverted  {plan.id}{text}")
    else:
        status.shards_done += len(shards)
        if status.shards_done == plan.shards and work.result:
            work.set_result(work.result)
        elif status.shards_done == plan.shards:
            status.stage = "sampled"
            display.event(f"sampled   {plan.id}: {plan.episodes:,} episodes")
    return status.stage == "sampled"
