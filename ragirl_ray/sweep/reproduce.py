"""The published methods' experiments, as concurrent Ray tasks."""

from collections import deque
from collections.abc import Callable, Generator, Mapping
from functools import partial

import numpy as np

from ragirl_ray import risk
from ragirl_ray.classic.experiments import (
    Finished,
    continuous_grid,
    controller,
    grid,
    mountain_car,
    risky_grid,
)
from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import WorkError
from ragirl_ray.estimates import Fit
from ragirl_ray.inference.estimation import estimate
from ragirl_ray.inference.evidence import Evidence, Sample
from ragirl_ray.inference.evidence.odds.supplied import Finite
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.model import Problem
from ragirl_ray.sweep.cluster import connect
from ragirl_ray.sweep.tasks import Failure, completed, submit


def experiments(seed: int) -> dict[str, Callable[[], Finished]]:
    """Ng and Russell's four in their paper's order, and then the two that allow for risk."""
    return {
        "grid": grid.run,
        "mountain-car": partial(mountain_car.racing, seed),
        "parking": partial(mountain_car.parking, seed),
        "continuous-grid": partial(continuous_grid.run, seed),
        "envelope": partial(controller.run, seed),
        "shortfall": partial(risky_grid.run, fit_shortfall, seed),
    }


def fit_shortfall(task: FiniteMDP, episodes: Episodes) -> Fit:
    """By likelihood, with the rewards and the odds known, as Ratliff and Mazumdar have them."""
    problem = Problem(task.feature_names, risky_grid.GAMMA, {"weight:payoff": 1.0})
    odds = Finite(task, np.arange(task.states, dtype=float)[:, None], stated=True)
    evidence = Evidence(Sample.of(episodes), problem, odds=odds)
    return estimate(evidence, [risk.preference("shortfall")], ["likelihood"]).result.fits[0]


def reproduce(
    chosen: Mapping[str, Callable[[], Finished]], address: str | None = None
) -> Generator[tuple[str, Finished], None, None]:
    """Each experiment's name and outcome as it finishes. Failures are raised after the rest."""
    names, failures = deque(reversed(list(chosen))), []  # later ones tend to be longer
    with connect(address), completed(names, lambda name: submit(name, chosen[name])) as ended:
        for name, outcome in ended:
            if isinstance(outcome, Failure):
                failures.append(f"The experiment {name} failed: {outcome.message}")
            else:
                yield name, outcome
    if failures:
        raise WorkError("\n".join(failures))
