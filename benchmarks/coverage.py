"""How often 95% intervals for aversion hold the truth, on exact experts in random small MDPs.

    python -m benchmarks.coverage [--replications 400] [--episodes 5000] [--gradients counted]

Aversion, two weights, the temperature and the reward's sign are unknown. Each world, with its own
weights, aversion and temperature, is sampled twenty times. The policy is known.
"""

import argparse

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import tables, worlds
from ragirl_ray import mdp
from ragirl_ray.inference.estimation import estimate

PER_WORLD = 20
MEASURES = (*worlds.MEASURES, "mean-cvar")


def replicate(
    risk: str, world: int, episodes: int, gradients: str
) -> list[tuple[bool, bool, float]]:
    rng = np.random.default_rng([MEASURES.index(risk), world])
    if risk == "mean-cvar":
        task, goal, expert = worlds.tail_world(rng)
    else:
        task, goal = worlds.random_mdp(rng, steps=5), worlds.random_objective(rng, risk)
        expert = mdp.solve(task, goal, stationary=True)
    rows = []
    for _ in range(PER_WORLD):
        sample = task.sample(expert, episodes, rng)
        evidence = worlds.known(sample, expert, goal.gamma, gridded=gradients == "counted")
        found = estimate(evidence, [goal.measure], ["gmm"]).result.fits[0]["aversion"]
        error = np.inf if found.estimate is None else abs(found.estimate / goal.aversion - 1)
        rows.append((found.low <= goal.aversion <= found.high, found.verdict == "ok", error))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=400)
    parser.add_argument("--episodes", type=int, default=5_000)
    parser.add_argument("--gradients", choices=["counted", "sampled"], default="counted")
    parser.add_argument("--risk", nargs="+", choices=MEASURES, default=MEASURES)
    options = parser.parse_args()
    tables.heading("Measure", "Covered", "`ok`", "Covered if `ok`", "Median error")
    for risk in options.risk:
        if risk == "mean-cvar" and options.gradients == "counted":
            continue  # it has no exact gradient
        count = options.replications // PER_WORLD
        rows = [
            replicate(risk, world, options.episodes, options.gradients) for world in range(count)
        ]
        covered, ok, errors = np.concatenate(rows).T
        shares = covered.mean(), ok.mean(), covered @ ok / ok.sum(), np.median(errors)
        tables.row(risk, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
