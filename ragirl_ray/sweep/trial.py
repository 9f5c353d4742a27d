"""One Tune trial: it runs the RLlib algorithm for one expert, and exports the policy."""

import os
import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray import tune
from ray.util.metrics import Gauge
from threadpoolctl import threadpool_limits

from ragirl_ray.errors import WorkError
from ragirl_ray.estimates import Progress
from ragirl_ray.experts.ppo.settings import PPOExpert
from ragirl_ray.store.experts import ExpertFiles
from ragirl_ray.store.folder import Folder
from ragirl_ray.store.record import RECORD
from ragirl_ray.sweep.importing import uncollected
from ragirl_ray.sweep.logs import Logs
from ragirl_ray.sweep.plan import Plan
from ragirl_ray.sweep.tasks import Failure


class Pace(NamedTuple):
    """Seconds between a trial's results to the driver, and between its checkpoints."""

    report: float
    save: float


class TrainExpert(tune.Trainable):
    """Holds the algorithm rather than being one, so that the driver never imports RLlib.

    The last result's `outcome` is a `Trained` or a `Failure`. What Tune retries is a dead process.
    """

    def setup(
        self, config: dict[str, Any], folder: Folder, plans: dict[str, Plan], pace: Pace
    ) -> None:
        self.folder, self.plans, self.pace = folder, plans, pace
        os.environ.update(folder.variables)  # for Tune's checkpoints; the process is ours alone
        self.gauges = {
            name: Gauge(f"ragirl_{name}", f"An expert's {name} in training", ("run", "expert"))
            for name in Progress.model_fields
        }
        self.algorithm: Any = None
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.plan, self.begun = self.plans[new_config["expert"]], False
        self.run, self.runners = new_config["run"], new_config["resources"][1:]
        self.logs: Logs | None = None
        return True

    def train(self) -> dict[str, Any]:
        """Several iterations, of which the driver hears the last."""
        due = time.monotonic() + self.pace.report
        while True:
            result = super().train()
            if result["done"] or result["should_checkpoint"] or time.monotonic() >= due:
                return result

    def log_result(self, result: dict[str, Any]) -> None:
        if self.begun:  # so this node sees the run folder
            local = Path(self.logdir, "logs").as_posix()
            self.logs = self.logs or Logs(local, self._storage, self.config, self._restored)
            self.logs.add({name: result[name] for name in result if name != "outcome"})

    def step(self) -> dict[str, Any]:
        try:
            self._begin()
            finished = self.algorithm.finished or self.algorithm.train()["done"]
            result = self.algorithm.history[-1].model_dump(exclude_none=True)
            for name, value in result.items():
                self.gauges[name].set(value, {"run": self.run, "expert": self.plan.id})
            result["timesteps_total"] = result["steps"]  # TensorBoard's horizontal axis
            if not finished:
                return result | {"should_checkpoint": time.monotonic() > self.save_at}
            files = ExpertFiles(self.folder, self.plan.id)
            if arrays := self.algorithm.arrays():
                files.save_state(self.plan.course, arrays)
            trained = files.save_policy(
                self.algorithm.policy(), self.algorithm.converged, self.algorithm.history
            )
            return result | {"done": True, "outcome": trained}
        except Exception as error:
            self.algorithm = None
            return {"done": True, "outcome": Failure.of(error)}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        self.algorithm.save_checkpoint(checkpoint_dir)
        self.save_at = time.monotonic() + self.pace.save

    def load_checkpoint(self, checkpoint_dir: str) -> None:
        self._begin()
        self.algorithm.load_checkpoint(checkpoint_dir)

    def _begin(self) -> None:
        if self.begun:
            return
        if not self.folder.exists(RECORD):  # a node that joined after the nodes were checked
            raise WorkError(f"Node {ray.util.get_node_ip_address()} does not see the run folder.")
        print(f"Training {self.plan.id}", flush=True)  # to the actor's log, in Ray's dashboard
        self.plan.source.install()
        threadpool_limits(1)  # so that sums have one order on every machine
        self._build()
        for winner, policy in self.plan.starts[-1:]:
            self.algorithm.start_from(ExpertFiles(self.folder, winner).policy(policy))
        if stopped := ExpertFiles(self.folder, self.plan.id).state(self.plan.course):
            self.algorithm.go_on_from(stopped)
        self.begun, self.save_at = True, time.monotonic() + self.pace.save

    def _build(self) -> None:
        expert, prepare, runners = self.plan.trainee, self.plan.source.install, {}
        if self.runners:
            others = {k: v for k, v in self.runners[0].items() if k not in ("CPU", "memory")}
            runners = {
                "num_env_runners": len(self.runners),
                "num_cpus_per_env_runner": self.runners[0]["CPU"],
                "custom_resources_per_env_runner": others,
            }
        config = {"expert": expert, "prepare": prepare} | runners
        if isinstance(self.algorithm, _algorithm()) and not isinstance(expert, PPOExpert):
            self.algorithm.reset(config, storage=self._storage)
            return
        if self.algorithm:
            self.algorithm.stop()  # which frees its runners
        if isinstance(expert, PPOExpert):
            from ragirl_ray.experts.ppo.algorithm import PPOTraining

            gpus = self.plan.resources.trial.gpus
            self.algorithm = PPOTraining(expert, prepare, gpus, runners, self._storage)
        else:
            self.algorithm = _algorithm()(config, storage=self._storage)


@cache
def _algorithm() -> Any:
    with uncollected():
        from ragirl_ray.experts.algorithm import RiskAlgorithm
    return RiskAlgorithm
