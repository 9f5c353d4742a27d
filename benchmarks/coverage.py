"""How often 95% intervals for aversion hold the truth, on exact experts in random small MDPs.

    python -m benchmarks.coverage [--replications 400] [--episodes 5000] [--gradients counted]
    python -m benchmarks.coverage --gradients sampled --cut-off some|all

Aversion, two weights, the temperature and the reward's sign are unknown. Each world, with its own
weights, aversion and temperature, is sampled twenty times. The policy is known.

With `--cut-off some`, the observer leaves a fifth of the episodes early, each at a random step.
With `all`, the task goes on for ever at a discount of 0.85, and its first five steps are logged.
"""

import argparse
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import tables, worlds
from ragirl_ray import mdp
from ragirl_ray.errors import InputError
from ragirl_ray.inference.estimation import estimate

PER_WORLD, STEPS = 20, 5
MEASURES = (*worlds.MEASURES, "mean-cvar")


def replicate(
    risk: str, world: int, episodes: int, gradients: str, cut_off: str = "none"
) -> list[tuple[bool, bool, float]]:
    """Whether each sample's interval holds and is `ok`, and its error. A refusal is a miss."""
    rng = np.random.default_rng([MEASURES.index(risk), world])
    if risk == "mean-cvar":
        task, goal, expert = worlds.tail_world(rng)
    else:
        task, goal = worlds.random_mdp(rng, steps=STEPS), worlds.random_objective(rng, risk)
        if cut_off == "all":
            task, goal = replace(task, horizon=None), replace(goal, gamma=0.85)
        expert = mdp.solve(task, goal, stationary=True)
    rows = []
    for _ in range(PER_WORLD):
        sample = replace(task, horizon=task.horizon or STEPS + 1).sample(expert, episodes, rng)
        if cut_off == "some":
            early = rng.integers(1, task.horizon, episodes)
            sample = worlds.cut(sample, np.where(rng.random(episodes) < 0.2, early, STEPS))
        elif cut_off == "all":
            sample = worlds.cut(sample, STEPS)
        evidence = worlds.known(sample, expert, goal.gamma, gridded=gradients == "counted")
        try:
            found = estimate(evidence, [goal.measure], ["gmm"]).result.fits[0]["aversion"]
        except InputError:
            rows.append((False, False, np.inf))
            continue
        error = np.inf if found.estimate is None else abs(found.estimate / goal.aversion - 1)
        rows.append((found.low <= goal.aversion <= found.high, found.verdict == "ok", error))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=400)
    parser.add_argument("--episodes", type=int, default=5_000)
    parser.add_argument("--gradients", choices=["counted", "sampled"], default="counted")
    parser.add_argument("--cut-off", choices=["none", "some", "all"], default="none")
    parser.add_argument("--risk", nargs="+", choices=MEASURES, default=MEASURES)
    options = parser.parse_args()
    settings = options.episodes, options.gradients, options.cut_off
    tables.heading("Measure", "Covered", "`ok`", "Covered if `ok`", "Median error")
    for risk in options.risk:
        if risk == "mean-cvar" and (options.gradients == "counted" or options.cut_off == "all"):
            continue  # it has no exact gradient, and its expert needs every path listed
        count = options.replications // PER_WORLD
        rows = [replicate(risk, world, *settings) for world in range(count)]
        covered, ok, errors = np.concatenate(rows).T
        shares = covered.mean(), ok.mean(), covered @ ok / ok.sum(), np.median(errors)
        tables.row(risk, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
