"""What a sweep costs to manage. The last line is JSON.

    python -m benchmarks.scale fixed                    # two tiny experts, by the clock
    python -m benchmarks.scale many [--experts 2000]    # do memory and time for each stay flat?
    python -m benchmarks.scale driver                   # how many cores can one driver keep busy?

Memory is the resident size of the largest process of each kind.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from ragirl_ray import run_sweep
from ragirl_ray.sweep.cluster import connect
from ragirl_ray.sweep.importing import uncollected

THESIS = yaml.safe_load((Path(__file__).parents[1] / "jobs/thesis.yaml").read_text())
BRIEF = {"batch_steps": 200, "explore_batches": 2, "polish_batches": 1, "width": 4}
TINY = {"env": "portfolio", "horizon": 3, "risk": "mean-variance", "episodes": 200}
TINY |= {"methods": ["gmm"], "fix": {"weight:spending": 1}}
IDLE_SECONDS = 5
MARKS = 4  # in each of training and inverting


class Family:
    """The CPU seconds and memory of a driver and its descendants, by kind."""

    def __init__(self, driver: psutil.Process) -> None:
        self.driver, self.spent = driver, {}

    def look(self) -> tuple[Counter, dict[str, int]]:
        memory, seconds = {}, Counter()
        with suppress(psutil.NoSuchProcess):
            for process in (self.driver, *self.driver.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    if title := " ".join(process.cmdline()):  # one that has ended has lost it
                        kind = "driver" if process == self.driver else kind_of(title)
                        self.spent[process.pid] = kind, sum(process.cpu_times()[:2])
                        memory[kind] = max(memory.get(kind, 0), process.memory_info().rss >> 20)
        for kind, spent in self.spent.values():
            seconds[kind] += spent
        return seconds, memory


def kind_of(title: str) -> str:
    if title.startswith("ray::TrainExpert"):
        return "trial"
    return "task" if title.startswith("ray::") and "Agent" not in title else "ray"


def many(experts: int, home: Path) -> dict[str, float]:
    """Runs the command, and prints what each expert cost since the last mark."""
    aversions = [(number + 1) / experts for number in range(experts)]
    experiment = TINY | {"aversion": aversions, "training": BRIEF}
    (job := home / "scale.yaml").write_text(json.dumps({"experiments": [experiment]}))
    words = sys.executable, "-m", "ragirl_ray.cli", "sweep", job, "--out", home / "run"
    begun, driver = time.perf_counter(), psutil.Popen(words, stdout=subprocess.PIPE, text=True)
    family, before, done, step = Family(driver), Counter(), Counter(), -(-experts // MARKS)
    for line in driver.stdout:
        stage = line.partition("] ")[2].partition(" ")[0]
        done[stage] += 1
        if stage in ("trained", "inverted") and not done[stage] % step:
            seconds, memory = family.look()
            each = {kind: 1000 * (seconds[kind] - before[kind]) / step for kind in memory}
            cells = (f"{kind} {memory[kind]} MB, {each[kind]:.1f} ms" for kind in sorted(memory))
            print(f"{done[stage]:5} {stage:9}", "; ".join(cells), flush=True)
            before = seconds
        elif line.startswith("Report:"):
            total = sum(driver.cpu_times()[:2])
    if driver.wait():
        sys.exit("The sweep failed.")
    return {
        "seconds": time.perf_counter() - begun,
        "driver_cpu_seconds": total,
        "of_which_after_inverting": total - before["driver"],
        "largest_process_megabytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10,
    }


def cpu_seconds(job: dict, out: Path) -> tuple[float, float, float]:
    """The workers', this process's as their driver, and the clock's, for one sweep."""
    family, over = Family(psutil.Process()), threading.Event()

    def watch() -> tuple[float, float]:
        first, _ = family.look()
        while not over.wait(0.25):
            family.look()
        spent = family.look()[0] - first
        return spent["trial"] + spent["task"], time.thread_time()

    with ThreadPoolExecutor() as threads:
        begun, clock, watcher = time.process_time(), time.perf_counter(), threads.submit(watch)
        try:
            run_sweep(job, out, quiet=True)
        finally:
            over.set()
        workers, watching = watcher.result()
        return workers, time.process_time() - begun - watching, time.perf_counter() - clock


def cores_per_driver(home: Path) -> float:
    """From two parts of the thesis job: of 4 experts, and of those and 8 more."""

    def part(aversions: slice, **changes: object) -> dict:
        each = (e | {"aversion": e["aversion"][aversions]} | changes for e in THESIS["experiments"])
        return {"experiments": list(each)}

    with connect(dashboard=False):
        with uncollected():  # as in the command
            run_sweep(part(slice(1), episodes=400, training=BRIEF), home / "imports", quiet=True)
        begun = time.process_time()
        time.sleep(IDLE_SECONDS)
        idle = (time.process_time() - begun) / IDLE_SECONDS
        few, more = (cpu_seconds(part(slice(1, n)), home / f"part-{n}") for n in (2, 4))
    workers, driver, clock = ((b - a) / 8 for a, b in zip(few, more, strict=True))
    print(f"A further expert: workers {workers:.2f} s, driver {driver:.4f} s, clock {clock:.1f} s")
    print(
        f"Of the driver's, {idle * clock:.4f} s is what Ray's threads use with no work, which more "
        f"cores would share. Without it the ratio is {workers / (driver - idle * clock):.0f}."
    )
    return workers / driver


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["fixed", "many", "driver"])
    parser.add_argument("--experts", type=int, default=2_000)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        if asked.what == "driver":
            figures = {"cores_per_driver": cores_per_driver(Path(home))}
        else:
            figures = many(2 if asked.what == "fixed" else asked.experts, Path(home))
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
