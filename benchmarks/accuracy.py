"""Markdown tables of accuracy, from finished runs of the thesis job.

    python -m benchmarks.accuracy summary DIR...    # the headline figures, for gmm and girl
    python -m benchmarks.accuracy rows DIR...       # each expert's estimates
    python -m benchmarks.accuracy walkers DIR...    # gridworld experts against the exact optimum
    python -m benchmarks.accuracy first DIR... --episodes 1000   # from fresh, independent episodes
    python -m benchmarks.accuracy unknown DIR... --episodes 20000   # and without their policy
    python -m benchmarks.accuracy remaining DIR... --episodes 20000   # experts off their optimum

A missing estimate counts as an infinite error. Errors leave out the risk-neutral expert.
"""

import argparse
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import threadpool_limits

from benchmarks import tables
from ragirl_ray import mdp
from ragirl_ray.envs.finite import all_observations
from ragirl_ray.envs.spec import SIBLINGS
from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Result
from ragirl_ray.experts.settings import Expert
from ragirl_ray.inference import analyse
from ragirl_ray.inference.estimators.gmm import passes
from ragirl_ray.inference.estimators.gmm.moments import Setting, leading
from ragirl_ray.inference.estimators.gmm.parameters import Parameters
from ragirl_ray.inference.evidence import Sample
from ragirl_ray.inference.evidence.observed import Observed
from ragirl_ray.policies import Policy
from ragirl_ray.rollout import rollout
from ragirl_ray.store.experts import planned_id
from ragirl_ray.store.results import read_results
from ragirl_ray.sweep.inversion import Inversion, invert_expert

STREAM = 8  # of an expert's seeds, which neither its training nor its stored episodes use
DIVERGENCES = 0, 1e-4, 1e-3, 1e-2, 1e-1


def experts(folders: list[Path]) -> Iterator[tuple[Path, Result, Expert, Policy]]:
    for folder in folders:
        resolved = json.loads((folder / "run.json").read_text())["resolved"]
        for result in read_results(folder):
            settings = resolved["experts"][planned_id(result.expert)]
            env = resolved["environments"][settings["env"]]
            settings = settings | {"env": {k: v for k, v in env.items() if k != "source"}}
            expert = Expert.model_validate({name: settings[name] for name in Expert.model_fields})
            data = (folder / "policies" / f"{result.expert}.safetensors").read_bytes()
            yield folder, result, expert, Policy.from_bytes(data)


def first_episodes(folder: Path, result: Result, count: int) -> Episodes:
    tables = []
    for path in sorted((folder / "episodes" / f"expert={result.expert}").iterdir()):
        tables.append(pq.ParquetFile(path).read())
        if tables[-1]["episode"][-1].as_py() >= count - 1:
            break
    return Episodes.from_arrow(pa.concat_tables(tables)).select(slice(0, count))


def drawn(expert: Expert, policy: Policy, count: int, sample: int, siblings: int = 1) -> Episodes:
    """Fresh episodes, by default independent ones such as an observer has."""
    return rollout(expert.env.build(count, siblings), policy, (expert.root_seed, STREAM, sample))


def refitted(options: argparse.Namespace) -> Iterator[Result]:
    for _, result, expert, policy in experts(options.folders):
        if not re.search(options.only, result.expert):
            continue
        name, weight = expert.env.example.feature_names[0], expert.objective.weights[0]
        fix = {f"weight:{name}": float(weight)} if options.first_weight else {}
        for sample in options.samples:
            episodes = drawn(expert, policy, options.episodes, sample)
            if options.table == "first":
                fits = invert_expert(expert, Inversion(fix=fix), policy, Sample.of(episodes))
            else:
                fits = analyse(episodes, risk=expert.risk, gamma=expert.gamma, fix=fix)[0].fits
            print(result.expert, fits[0]["aversion"], file=sys.stderr, flush=True)
            yield result.model_copy(update={"fits": fits})


def unsettled(expert: Expert, policy: Policy, divergence: float, count: int, sample: int):
    """Moves an expert's last layer at random, by this KL divergence a decision, and inverts it.

    Gives the gradient that is then left at the true parameters, over that of the mean return.
    """
    basis = policy.basis(drawn(expert, policy, 200, sample).observations)
    vectors = leading(policy.fisher(basis) / basis.shape[1], passes.FEW_DIRECTIONS).vectors
    step = np.random.default_rng([expert.root_seed, sample]).normal(size=vectors.shape[1])
    step = vectors @ step * np.sqrt(2 * divergence / (step @ step))
    moved, goal = policy.moved(step.astype(policy.head.dtype)), expert.objective
    episodes = Sample.of(drawn(expert, moved, count, sample, SIBLINGS))
    problem = Inversion().problem(expert)
    moments = passes.sampled(Observed(moved), episodes, [goal.measure], problem, Setting())[0][-1]
    points = Parameters(goal.weights, goal.aversion, goal.temperature), Parameters(goal.weights)
    noises = [np.sum(moments.noise(at) ** 2) for at in points]
    left, plain = np.sum(moments.gradients(points) ** 2, 0) - noises
    row = invert_expert(expert, Inversion(methods=["gmm"]), moved, episodes)[0]["aversion"]
    return np.sqrt(max(left, 0) / plain), row


def remaining(options: argparse.Namespace) -> None:
    chosen = [
        (expert, policy)
        for _, result, expert, policy in experts(options.folders)
        if expert.aversion and re.search(options.only, result.expert)
    ]
    spread = "Median error", "Truth in interval", "Median half-width", "`ok`", "`ok` but missed"
    tables.heading("KL a decision", "Fits", "Median gradient left", *spread)
    for divergence in DIVERGENCES:
        found = []
        for (expert, policy), sample in product(chosen, options.samples):
            left, row = unsettled(expert, policy, divergence, options.episodes, sample)
            truth, ok = expert.aversion, row.verdict == "ok"
            held, width = row.low <= truth <= row.high, (row.high - row.low) / 2 / truth
            found.append((left, error(row.estimate, truth), width, held, ok, ok and not held))
        left, middle, width = (f"{x:.1%}" for x in np.median(found, 0)[:3])
        held, ok, missed = np.sum(np.array(found)[:, 3:], 0).astype(int)
        tables.row(f"{divergence:g}", len(found), left, middle, held, width, ok, missed)


def fit_of(result: Result, method: str):
    """`gmm` stands for the fit that speaks, which from episodes alone may be the likelihood."""
    own = (fit for fit in result.fits if fit.risk == result.risk)
    return next(fit for fit in own if method in (fit.method, "gmm"))


def error(estimate: float | None, truth: float) -> float:
    return np.inf if estimate is None else abs(estimate / truth - 1)


def errors(results: list[Result], method: str) -> np.ndarray:
    found = [(fit_of(r, method)["aversion"], r.aversion) for r in results if r.aversion]
    return np.array(
        [error(row.estimate, truth) for row, truth in found if not row.fixed] or [np.nan]
    )


def summary(results: list[Result]) -> None:
    groups = defaultdict(list)
    for result in results:
        groups[f"{result.env}, {result.risk}"].append(result)
    spread = "Median error", "Within 20%", "Truth in interval", "Median half-width"
    counts = "Finite", "Finite and holds", "`ok`", "`ok` but missed", "Converged"
    tables.heading("Experts", "Number", *spread, *counts, "`girl`")
    for name, group in (groups | {"All": results}).items():
        rows = [(fit_of(r, "gmm")["aversion"], r.aversion) for r in group]
        held = np.array([row.low <= truth <= row.high for row, truth in rows])
        ok = np.array([row.verdict == "ok" for row, _ in rows])
        finite = np.isfinite([row.high - row.low for row, _ in rows])
        widths = [(row.high - row.low) / 2 / truth for row, truth in rows if truth]
        cells = (
            len(group),
            f"{np.median(errors(group, 'gmm')):.1%}",
            f"{np.mean(errors(group, 'gmm') <= 0.2):.0%}",
            f"{held.mean():.0%}",
            f"{np.median(widths):.1%}",
            finite.sum(),
            (finite & held).sum(),
            ok.sum(),
            (ok & ~held).sum(),
            sum(bool(r.converged) for r in group),
            f"{np.median(errors(group, 'girl')):.1%}",
        )
        tables.row(name, *cells)
    print(
        "\nRisk-neutral:",
        [fit_of(r, "gmm")["aversion"].estimate for r in results if not r.aversion],
    )
    for name, group in groups.items():
        for index, label in (1, "second weight"), (-1, "temperature"):
            rows = [row for r in group if (row := fit_of(r, "gmm").estimates[index]).truth]
            if rows:
                middle = np.median([error(row.estimate, row.truth) for row in rows])
                held = np.mean([row.low <= row.truth <= row.high for row in rows])
                print(f"{name}, {label}: median error {middle:.1%}, truth in interval {held:.0%}")


def rows(results: list[Result]) -> None:
    def shown(value: float | None) -> str:
        return "none" if value is None else f"{value:.3g}"

    tables.heading("Expert", "Truth", "Seed", "`gmm`", "95% interval", "Verdict", "`girl`")
    for r in sorted(results, key=lambda r: (r.env, r.risk, r.aversion, r.seed)):
        gmm, girl = (fit_of(r, method)["aversion"] for method in ("gmm", "girl"))
        interval, verdict = (
            f"{gmm.low:.3g} to {gmm.high:.3g}",
            (gmm.reason or gmm.verdict) + " *" * (not r.converged),
        )
        cells = (
            f"{r.env}, {r.risk}",
            f"{r.aversion:g}",
            r.seed,
            shown(gmm.estimate),
            interval,
            verdict,
            shown(girl.estimate),
        )
        tables.row(*cells)


def walkers(folders: list[Path]) -> None:
    tables.heading("Aversion", "Seed", "Objective", "Exact optimum", "Gap", "Path (row, column)")
    for _, result, expert, policy in experts(folders):
        if task := expert.env.example.mdp:
            choices = policy.probabilities(all_observations(task.states, task.horizon))
            both = choices, mdp.solve(task, expert.objective)
            own, best = (mdp.value(task, each, expert.objective) for each in both)
            path = " ".join(f"{row}{column}" for row, column in result.route.path)
            values = f"{own:.4f}", f"{best:.4f}", f"{own / best - 1:.2%}"
            tables.row(f"{expert.aversion:g}", expert.seed, *values, path)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "table", choices=["summary", "rows", "walkers", "first", "unknown", "remaining"]
    )
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--episodes", type=int, default=1_000)
    parser.add_argument("--samples", type=int, nargs="+", default=[0], help="their seeds")
    parser.add_argument("--first-weight", action="store_true", help="give it, and so the sign")
    parser.add_argument("--only", default="", help="a pattern for the ids to invert again")
    options = parser.parse_args()
    results = [result for folder in options.folders for result in read_results(folder)]
    if options.table == "walkers":
        walkers(options.folders)
    elif options.table == "remaining":
        remaining(options)
    elif options.table in ("summary", "rows"):
        (summary if options.table == "summary" else rows)(results)
    else:
        results = list(refitted(options))
        rows(results)
        summary(results)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
