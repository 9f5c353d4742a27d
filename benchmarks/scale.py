"""A sweep of many tiny experts: does memory stay flat, and what does each expert cost to manage?

    python benchmarks/scale.py [--experts 200] [--cpus 2]

Memory is the resident size of the largest process of each kind, as experts finish. The overhead
is an expert's cost in the sweep's steady state, less that of the same work in one plain process.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from ragirl_ray.store.experts import ExpertFiles
from ragirl_ray.store.folder import Folder
from ragirl_ray.sweep import tasks
from ragirl_ray.sweep.cluster import connect
from ragirl_ray.sweep.job import read_job
from ragirl_ray.sweep.plan import make_plans

MARKS = (0.1, 0.25, 0.5, 0.75, 0.95)  # shares of the experts
TINY = {
    "env": "portfolio",
    "horizon": 10,
    "risk": "mean-variance",
    "episodes": 400,
    "training": {"batch_steps": 1000, "explore_batches": 5, "polish_batches": 5},
}


def kind(process, driver):
    title = " ".join(process.cmdline())
    if process.pid == driver.pid:
        return "driver"
    if title.startswith("ray::TrainExpert"):
        return "trial"
    return "task" if title.startswith(("ray::IDLE", "ray::sample", "ray::invert")) else "ray"


def watch(job, out, experts, cpus):
    """One row at each mark, and the seconds that the whole command took."""
    words = "sweep", job, "--out", out, "--cpus", cpus
    begun, rows, spent = time.monotonic(), [], {}
    driver = psutil.Popen(
        [sys.executable, "-m", "ragirl_ray.cli", *map(str, words)], stdout=subprocess.DEVNULL
    )
    while driver.poll() is None:
        time.sleep(0.5)
        done, memory = len(list(out.glob("experts/*/result-*"))), {}
        if len(rows) == len(MARKS) or done < MARKS[len(rows)] * experts:
            continue
        for process in (driver, *driver.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                name, size = kind(process, driver), process.memory_info().rss / 2**20
                memory[name] = max(memory.get(name, 0), round(size))
                spent[process.pid] = name, sum(process.cpu_times()[:2])
        cpu = {name: sum(s for k, s in spent.values() if k == name) for name in memory}
        rows.append({"done": done, "wall": time.monotonic(), "cpu": cpu, "memory": memory})
        print(f"{done:5} done:", ", ".join(f"{k} {v} MB" for k, v in sorted(memory.items())))
    if driver.returncode:
        sys.exit("The sweep failed.")
    return rows, time.monotonic() - begun


def bare_seconds(job, out):
    """CPU seconds for one expert, with neither Tune nor tasks. The first only warms up."""
    from ragirl_ray.experts.algorithm import RiskAlgorithm

    plans, costs = make_plans(read_job(job), job.parent), []
    algorithm = RiskAlgorithm({"expert": plans[0].expert.model_dump()})
    for plan in plans[:: max(len(plans) // 20, 1)]:
        begun, files = time.process_time(), ExpertFiles(Folder(out), plan.id)
        algorithm.reset({"expert": plan.expert.model_dump()})
        while not algorithm.train()["done"]:
            pass
        files.save_policy(algorithm.policy(), algorithm.converged, algorithm.history)
        failure = tasks.guarded(tasks.invert, files.folder, plan, files.trained().policy)
        assert not failure, failure.details  # inverting samples the missing shard first
        costs.append(time.process_time() - begun)
    return sum(costs[1:]) / len(costs[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--experts", type=int, default=200)
    parser.add_argument("--cpus", type=int, default=2)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        aversions = [(number + 1) / asked.experts for number in range(asked.experts)]
        job = Path(home, "scale.yaml")
        job.write_text(json.dumps({"experiments": [TINY | {"aversion": aversions}]}))
        rows, total = watch(job, Path(home, "run"), asked.experts, asked.cpus)
        with connect("local", cpus=1):  # RLlib would start a Ray of its own
            bare = bare_seconds(job, Path(home, "bare"))
    first, last = rows[0], rows[-1]
    count = last["done"] - first["done"]
    cpu = {name: (last["cpu"][name] - first["cpu"][name]) / count for name in first["cpu"]}
    held = (last["wall"] - first["wall"]) * asked.cpus / count
    figures = {
        "experts": asked.experts,
        "total_seconds": total,
        "bare_cpu_seconds_per_expert": bare,
        **{f"{name}_cpu_seconds_per_expert": seconds for name, seconds in sorted(cpu.items())},
        "overhead_cpu_seconds_per_expert": sum(cpu.values()) - bare,
        "overhead_core_seconds_per_expert": held - bare,
        **{f"{k}_growth_mb": last["memory"][k] - v for k, v in sorted(first["memory"].items())},
    }
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
