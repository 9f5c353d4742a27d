"""Ray tasks, a bounded number at a time, on free cores and on reservations that trials lend."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.placement_group import PlacementGroup, placement_group_table
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from ragirl_ray.sweep.capacity import copies, task_options
from ragirl_ray.sweep.job import Bundle
from ragirl_ray.sweep.tasks import Failure, guarded

RETRIES = 3  # of a trial or task whose process or node died
LOST = f"Its process died {RETRIES + 1} times. Is a node short of memory?"
_remote = ray.remote(max_retries=0)(guarded)  # a retry may need another lane, so it is done here


@dataclass(eq=False)
class Task:
    expert: str
    name: str
    bundle: Bundle
    arguments: tuple
    then: Callable[[Failure | None], None]
    losses: int = 0


@dataclass(eq=False)
class Lane:
    """Somewhere to run tasks: a trial's reservation, or with no `group` the rest of the cluster."""

    cpus: float
    bundle: Bundle | None = None
    group: Any = None
    flying: dict[Any, Task] = field(default_factory=dict)

    def takes(self, task: Task) -> bool:
        used = sum(other.bundle["CPU"] for other in self.flying.values())
        if self.bundle is None:
            return used < self.cpus
        return used + task.bundle["CPU"] <= self.cpus and copies(task.bundle, self.bundle) > 0


class Pool:
    """`post` must pass a call to the one thread that uses the pool."""

    def __init__(self, post: Callable[..., None]) -> None:
        self.post = post
        self.waiting: deque[Task] = deque()
        self.open = Lane(cpus=0)
        self.lent: dict[str, Lane] = {}

    @property
    def busy(self) -> bool:
        return bool(self.waiting or self.open.flying or self.lent)

    def lend(self, lender: str, reservation: str, bundle: Bundle) -> None:
        group = PlacementGroup(ray.PlacementGroupID.from_hex(reservation))
        self.lent[lender] = Lane(bundle["CPU"], bundle, group)

    def drop(self, expert: str) -> None:
        self.waiting = deque(task for task in self.waiting if task.expert != expert)

    def launch(self, spare_cpus: float) -> list[str]:
        """Start what there is room for. Returns the lenders whose reservations are not needed."""
        self.open.cpus = 2 * spare_cpus  # one running and one ready for each core
        for lane in (*self.lent.values(), self.open):
            while self.waiting and lane.takes(self.waiting[0]):
                self._submit(self.waiting.popleft(), lane)
        unused = [lender for lender, lane in self.lent.items() if not lane.flying]
        for lender in unused:
            del self.lent[lender]
        return unused

    def recall_stranded(self) -> None:
        """A task would wait for ever on a reservation whose node has gone."""
        for lane in self.lent.values():
            if placement_group_table(lane.group)["state"] != "CREATED":
                lane.cpus = 0
                self.waiting.extendleft(self._recall(lane))

    def cancel(self) -> None:
        for lane in (*self.lent.values(), self.open):
            self._recall(lane)

    def _recall(self, lane: Lane) -> list[Task]:
        flying, lane.flying = lane.flying, {}
        for reference in flying:
            ray.cancel(reference, force=True)
        return list(flying.values())

    def _submit(self, task: Task, lane: Lane) -> None:
        strategy = PlacementGroupSchedulingStrategy(lane.group, 0) if lane.group else "DEFAULT"
        options = task_options(task.bundle) | {"name": task.name, "scheduling_strategy": strategy}
        reference = _remote.options(**options).remote(*task.arguments)
        lane.flying[reference] = task
        reference.future().add_done_callback(lambda _: self.post(self._land, lane, reference))

    def _land(self, lane: Lane, reference: Any) -> None:
        if (task := lane.flying.pop(reference, None)) is None:
            return
        try:
            outcome = ray.get(reference)
        except RayError as error:
            task.losses += 1
            lane.cpus = 0  # it may be the lane that failed
            if task.losses <= RETRIES:
                self.waiting.appendleft(task)
                return
            outcome = Failure(LOST, str(error))
        task.then(outcome)
