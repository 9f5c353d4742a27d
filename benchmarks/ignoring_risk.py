"""What ignoring risk costs: every method on a job's gridworld experts, judged on other maps.

python benchmarks/ignoring_risk.py --out DIR [--job thesis] [--seeds 0 1 2]

The sweep in DIR resumes, so a second run only prints the tables again.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits

from ragirl_ray import envs, mdp, run_sweep
from ragirl_ray.risk import measure
from ragirl_ray.risk.objective import Objective
from ragirl_ray.sweep.job import find_job, read_job

METHODS = ("gmm", "girl", "neutral-girl", "maxent", "trajectory-lp")
# A short way between obstacles, and longer ways round them.
OTHER_MAP = ["......", "......", ".XXXX.", "S....G", ".XXXX."]
RANDOM_MAPS = 30


def random_map(seed):
    """5 by 6, from corner to corner, with obstacles on about a quarter of the cells."""
    cells = np.random.default_rng(seed).choice([".", "X"], (5, 6), p=[0.75, 0.25])
    cells[-1, 0], cells[0, -1] = "S", "G"
    return ["".join(row) for row in cells]


def fits(job, out, seeds):
    """Each expert's rows of estimates.csv, as {expert: {method: {parameter: row}}}."""
    experiments = [
        each.model_dump(exclude_unset=True) | {"methods": list(METHODS), "fit": ["entropic"]}
        for each in read_job(find_job(job)).experiments
        if (each.env, each.risk) == ("gridworld", "entropic")
    ]
    sweep = {"name": "ignoring-risk", "seeds": seeds, "experiments": experiments}
    found = defaultdict(lambda: defaultdict(dict))
    for row in run_sweep(sweep, out, dashboard=False).to_pylist():
        found[row["expert"]][row["method"]][row["parameter"]] = row
    return found


def numbers(rows, column):
    """The obstacle's weight, the step's and the aversion. None if one has no estimate."""
    aversion = rows["aversion"][column] if "aversion" in rows else 0.0
    values = rows["weight:obstacle"][column], rows["weight:step"][column], aversion
    return None if None in values else values


def objective(values):
    """At temperature 0, since most of the methods give none."""
    return Objective(measure("entropic"), np.array(values[:2]), values[2])


def optimum(task, values):
    """The policy [step, state, action], by backward induction, which is exact for this measure."""
    rewards, aversion = task.features @ values[:2], values[2]
    later, steps = np.zeros(task.states + 1), []
    for _ in range(task.horizon):
        returns = rewards + later[task.successors]
        if aversion:
            worth = -logsumexp(-aversion * returns, -1, task.probabilities) / aversion
        else:
            worth = (task.probabilities * returns).sum(-1)
        later[:-1] = worth.max(1)
        steps.append(worth.argmax(1))
    return np.eye(task.actions)[np.array(steps[::-1])]


def regrets(tasks, true, recovered):
    """[method, map]: the certainty equivalent lost by acting on each recovered objective."""

    def worth(values):
        if values is None:
            return np.full(len(tasks), np.nan)
        policies = [optimum(task, values) for task in tasks]
        return [mdp.value(*pair, objective(true)) for pair in zip(tasks, policies, strict=True)]

    best, solved = worth(true), mdp.solve(tasks[0], objective(true))
    np.testing.assert_allclose(best[0], mdp.value(tasks[0], solved, objective(true)), rtol=1e-6)
    return np.subtract(best, [worth(values) for values in recovered])


def print_table(title, by_aversion, form, mean=True):
    """Each cell is the mean over seeds."""
    print(f"\n{title}\n\n| True aversion | " + " | ".join(f"`{m}`" for m in METHODS) + " |")
    print("|---" + "|--:" * len(METHODS) + "|")
    means = {f"{key:g}": np.mean(by_aversion[key], 0) for key in sorted(by_aversion)}
    if mean:
        means["Mean"] = np.mean(list(means.values()), 0)
    for label, row in means.items():
        print(f"| {label} | " + " | ".join(format(value, form) for value in row) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", required=True)
    parser.add_argument("--job", default="thesis")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    given = parser.parse_args()
    maps = [OTHER_MAP, *map(random_map, range(RANDOM_MAPS))]
    tasks = [envs.resolve("gridworld", {"map": rows}, Path()).build(1).mdp for rows in maps]
    aversions, errors, on_other, on_random = (defaultdict(list) for _ in range(4))
    for methods in fits(given.job, given.out, given.seeds).values():
        true = numbers(methods["gmm"], "truth")
        recovered = [numbers(methods[method], "estimate") for method in METHODS]
        aversions[true[2]].append([each[2] if each else np.nan for each in recovered])
        ratios = np.array([each[1] / each[0] if each else np.nan for each in recovered])
        errors[true[2]].append(np.abs(ratios / (true[1] / true[0]) - 1))
        with threadpool_limits(1):
            lost = regrets(tasks, true, recovered)
        on_other[true[2]].append(lost[:, 0])
        on_random[true[2]].append(lost[:, 1:].mean(1))
    print_table("Aversion, as estimated or assumed", aversions, ".3f", mean=False)
    print_table("Relative error of the step's weight, with the obstacle's at 1", errors, ".1%")
    print_table(f"Regret on the map `{'` `'.join(OTHER_MAP)}`", on_other, "z.4f")
    print_table(f"Mean regret on {RANDOM_MAPS} random maps", on_random, "z.4f")


if __name__ == "__main__":
    main()
