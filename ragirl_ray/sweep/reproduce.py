"""Ng and Russell's four experiments, as concurrent Ray tasks."""

from collections.abc import Callable, Generator, Mapping
from functools import partial

import ray
from ray.exceptions import RayError

from ragirl_ray.classic.experiments import continuous_grid, grid, mountain_car
from ragirl_ray.classic.experiments.outcome import Outcome
from ragirl_ray.errors import WorkError
from ragirl_ray.sweep.cluster import connect


def experiments(seed: int) -> dict[str, Callable[[], Outcome]]:
    """The paper's settings, in the paper's order."""
    return {
        "grid": grid.run,
        "mountain-car": partial(mountain_car.racing, seed),
        "parking": partial(mountain_car.parking, seed),
        "continuous-grid": partial(continuous_grid.run, seed),
    }


def _run(experiment: Callable[[], Outcome]) -> Outcome:
    return experiment()


def reproduce(
    chosen: Mapping[str, Callable[[], Outcome]], address: str | None = None
) -> Generator[tuple[str, Outcome], None, None]:
    """Each experiment's name and outcome as it finishes. Failures are raised after the rest."""
    task, failures = ray.remote(_run), []
    with connect(address):
        # The later experiments are the longer ones, so they start first.
        running = {task.options(name=n).remote(chosen[n]): n for n in reversed(list(chosen))}
        while running:
            (done,), _ = ray.wait(list(running))
            name = running.pop(done)
            try:
                yield name, ray.get(done)
            except RayError as error:
                failures.append(f"The experiment {name} failed: {getattr(error, 'cause', error)}")
    if failures:
        raise WorkError("\n".join(failures))
