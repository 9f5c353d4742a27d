"""Take each expert through its stages, starting each as soon as the one before has ended."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from ragirl_ray.estimates import Result
from ragirl_ray.store.experts import ExpertFiles
from ragirl_ray.store.folder import DiskFull, Folder
from ragirl_ray.store.status import ExpertStatus, aversion_found
from ragirl_ray.sweep import tasks
from ragirl_ray.sweep.capacity import copies, live_nodes, spare_cpus
from ragirl_ray.sweep.plan import Plan
from ragirl_ray.sweep.pool import Pool, Task
from ragirl_ray.sweep.progress import Display
from ragirl_ray.sweep.tasks import Failure

SURVEY_SECONDS = 2.0  # between looks at the cluster's nodes


@dataclass
class Work:
    """One expert, and how far the run folder says that it has got."""

    plan: Plan
    files: ExpertFiles
    status: ExpertStatus
    policy: str = ""  # its hash, once it is trained

    @classmethod
    def found(cls, folder: Folder, plan: Plan) -> "Work":
        status = ExpertStatus(expert=plan.id, shards=plan.shards)
        work = cls(plan, ExpertFiles(folder, plan.id), status)
        if work.read_policy() and work.files.has_sample(plan.sample_key(work.policy), plan.shards):
            status.stage, status.shards_done = "sampled", plan.shards
            work.read_result()
        return work

    def read_policy(self) -> bool:
        if trained := self.files.trained():
            self.policy, last = trained.policy, trained.history[-1]
            self.status.stage, self.status.converged = "trained", trained.converged
            self.status.steps, self.status.gradient_to_noise = last.steps, last.gradient_to_noise
        return trained is not None

    def result(self) -> Result | None:
        return self.files.result(self.plan.result_key(self.policy)) if self.policy else None

    def read_result(self) -> bool:
        if result := self.result():
            found = aversion_found(result) or aversion_found(result, "girl")
            self.status.stage, self.status.estimate = "done", found
        return result is not None


class Pipeline:
    """An event loop. Tune's thread and Ray's callbacks only post calls to it."""

    def __init__(self, works: list[Work], stages: Sequence[str], display: Display) -> None:
        self.works = {work.plan.id: work for work in works}
        self.stages, self.display = stages, display
        self.calls: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self.pool = Pool(self.post)
        self.trials = {w.plan.id: w.plan for w in works if not w.policy and "train" in stages}
        self.tuning = bool(self.trials)
        self.nodes, self.surveyed = live_nodes(), time.monotonic()

    def post(self, call: Callable[..., object], *arguments: Any) -> None:
        self.calls.put(partial(call, *arguments))

    def run(self, title: str, folder: Folder) -> None:
        statuses = [work.status for work in self.works.values()]
        for work in self.works.values():
            work.files.clear_error()
            if work.policy:
                self._sample(work)
        with ExitStack() as stack:
            if self.trials:
                from ragirl_ray.sweep.training import training  # Tune takes a second to import

                plans = list(self.trials.values())
                room = sum(copies(plans[0].resources.trial.bundle, node) for node in self.nodes)
                hand_back = stack.enter_context(training(title, plans, folder, room, self))
            stack.callback(self.pool.cancel)
            while self.tuning or self.pool.busy:
                for lender in self.pool.launch(self._spare_cpus()):
                    del self.trials[lender]
                    hand_back(lender)
                self.display.update(statuses)
                self._handle_events()
            self.display.update(statuses)

    def _handle_events(self) -> None:
        with suppress(Empty):
            self.calls.get(timeout=SURVEY_SECONDS)()
            while True:
                self.calls.get_nowait()()
        if time.monotonic() - self.surveyed > SURVEY_SECONDS:
            before, self.nodes, self.surveyed = self.nodes, live_nodes(), time.monotonic()
            self.pool.recall_stranded()
            if len(before) != len(self.nodes):
                self.display.event(f"The cluster now has {size(self.nodes)}.")

    def _spare_cpus(self) -> float:
        spare = spare_cpus(self.nodes, (p.resources.trial.bundle for p in self.trials.values()))
        return spare if self.trials else max(spare, 1)  # a waiting task wakes an autoscaler

    # What Tune's thread calls.

    def progressed(self, expert: str, result: dict[str, Any]) -> None:
        self.post(self._progressed, self.works[expert].status, result)

    def trained(self, expert: str, reservation: str) -> None:
        self.post(self._trained, self.works[expert], reservation)

    def failed(self, expert: str, failure: Failure) -> None:
        self.post(self.trials.pop, expert, None)
        self.post(self._fail, self.works[expert], "training", failure)

    def training_ended(self, error: Exception | None) -> None:
        self.post(self._training_ended, error)

    # The stages, in order.

    def _progressed(self, status: ExpertStatus, result: dict[str, Any]) -> None:
        status.stage, status.steps = "training", result["steps"]
        status.gradient_to_noise = result.get("gradient_to_noise")

    def _trained(self, work: Work, reservation: str) -> None:
        self.pool.lend(work.plan.id, reservation, work.plan.resources.trial.bundle)
        if not work.read_policy():
            self._fail(work, "training", Failure("Its policy did not reach the run folder."))
            return
        verdict = "converged" if work.status.converged else "not converged"
        self.display.event(f"trained   {work.plan.id}: {work.status.steps:,} steps, {verdict}")
        self._sample(work)

    def _training_ended(self, error: Exception | None) -> None:
        if error:
            raise error
        self.tuning = False

    def _sample(self, work: Work) -> None:
        """Stored shards get a task too, which checks them and makes a damaged one again."""
        sampled = work.status.stage in ("sampled", "done")
        if "sample" not in self.stages and not ("invert" in self.stages and sampled):
            return
        work.files.begin_sample(work.plan.sample_key(work.policy))
        work.status.stage, work.status.shards_done = "sampling", 0
        for index in range(work.plan.shards):
            name = f"sample {work.plan.id} {index + 1}/{work.plan.shards}"
            self.pool.waiting.append(self._task(work, name, self._sampled, tasks.sample, index))

    def _sampled(self, work: Work) -> None:
        work.status.shards_done += 1
        if work.status.shards_done < work.plan.shards or work.read_result():
            return
        work.status.stage = "sampled"
        self.display.event(f"sampled   {work.plan.id}: {work.plan.episodes:,} episodes")
        if "invert" in self.stages:
            work.status.stage, name = "inverting", f"invert {work.plan.id}"
            self.pool.waiting.appendleft(self._task(work, name, self._inverted, tasks.invert))

    def _inverted(self, work: Work) -> None:
        if not work.read_result():
            self._fail(work, "inverting", Failure("Its result did not reach the run folder."))
            return
        found, text = work.status.estimate, ""
        if found and found.estimate is not None:
            text = f": aversion {found.estimate:.4g}"
        self.display.event(f"inverted  {work.plan.id}{text}")

    def _task(
        self, work: Work, name: str, then: Callable[[Work], None], function: Callable, *more: Any
    ) -> Task:
        stage = work.status.stage

        def landed(failure: Failure | None) -> None:
            if work.status.stage != "failed":
                self._fail(work, stage, failure) if failure else then(work)

        arguments = (function, work.files.folder, work.plan, work.policy, *more)
        return Task(work.plan.id, name, work.plan.resources.task.bundle, arguments, landed)

    def _fail(self, work: Work, stage: str, failure: Failure) -> None:
        if failure.unwritten:
            raise DiskFull(failure.unwritten)
        self.pool.drop(work.plan.id)
        where = work.files.save_error(f"{failure.message}\n\n{failure.details}")
        work.status.stage = "failed"
        work.status.error = f"failed in {stage}: {failure.message} (details: {where})"
        self.display.event(f"FAILED    {work.plan.id} in {stage}: {failure.message}")


def size(nodes: list[dict[str, float]]) -> str:
    cpus = sum(node.get("CPU", 0) for node in nodes)
    return f"{cpus:g} CPU{'s' * (cpus != 1)} on {len(nodes)} node{'s' * (len(nodes) != 1)}"
