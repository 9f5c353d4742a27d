"""Published logits beside other packages: EconIRL on Rust's buses, and xlogit on Swissmetro.

python -m benchmarks.peers [PYTHON]   # the data are in RAGIRL_DATA; PYTHON has the peers installed

Each fits the same model from the same file, in a process of its own on one thread, and gives
robust standard errors. ragirl's are its profile intervals' widths over 3.92.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import tables

ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
}
FITS = 3  # in each process


def ours(path: Path, **options) -> dict:
    from ragirl_ray.inference import analyse

    logit = {"risk": "mean-variance", "fix": {"aversion": 0, "temperature": 1}, "free": "none"}
    (fit,) = analyse(path, **logit, **options)[0].fits
    rows = {row.parameter.removeprefix("weight:"): row for row in fit.estimates if not row.fixed}
    return {name: (row.estimate, (row.high - row.low) / 3.92) for name, row in rows.items()}


def ragirl_buses(path: Path) -> dict:
    return ours(path, task="buses", action="replaced", gamma=0.9999, cluster="bus")


def econirl_buses(path: Path) -> dict:
    """By its Newton solver. Its default one takes minutes at this discount."""
    import jax
    import numpy as np
    import pandas as pd

    jax.config.update("jax_enable_x64", True)
    from econirl import RewardSpec
    from econirl.core.types import DDCProblem, TrajectoryPanel
    from econirl.estimation.nfxp import NFXPEstimator

    bins, features, moves = np.arange(90), np.zeros((90, 2, 2)), np.zeros((2, 90, 90))
    features[:, 1, 0], features[:, 0, 1] = -1, -0.001 * bins
    for gain, chance in enumerate((0.3489, 0.6394, 0.0117)):  # Rust's, as in the task `buses`
        moves[0, bins, np.minimum(bins + gain, 89)] += chance
        moves[1, :, gain] = chance
    names, columns = ["RC", "theta11"], {"state": "mileage_bin", "action": "replaced", "id": "bus"}
    found = NFXPEstimator("clustered", inner_solver="nk", inner_tol=1e-8).estimate(
        panel=TrajectoryPanel.from_dataframe(pd.read_csv(path), **columns),
        utility=RewardSpec(features, names=names).to_linear_utility(),
        problem=DDCProblem(num_states=90, num_actions=2, discount_factor=0.9999),
        transitions=moves,
    )
    pairs = zip(found.parameters.tolist(), found.standard_errors.tolist(), strict=True)
    return dict(zip(names, pairs, strict=True))


def ragirl_swissmetro(path: Path) -> dict:
    return ours(path, task="swissmetro", action="CHOICE", where="PURPOSE in (1, 3) and CHOICE <> 0")


def xlogit_swissmetro(path: Path) -> dict:
    import numpy as np
    import pandas as pd
    from xlogit import MultinomialLogit

    log = pd.read_csv(path, sep="\t").query("PURPOSE in (1, 3) and CHOICE != 0")
    minutes, cost, available = (
        log[[f"{mode}_{part}" for mode in ("TRAIN", "SM", "CAR")]].to_numpy(float, copy=True)
        for part in ("TT", "CO", "AV")
    )
    cost[log["GA"] == 1, :2] = 0
    ids, modes = np.divmod(np.arange(cost.size), 3)
    features = np.column_stack([minutes.ravel() / 100, cost.ravel() / 100, modes == 0, modes == 2])
    chosen, names = log["CHOICE"].to_numpy()[ids] == modes + 1, ["time", "cost", "train", "car"]
    model = MultinomialLogit()
    model.fit(features, chosen, names, modes, ids, avail=available.ravel(), robust=True, verbose=0)
    return dict(zip(model.coeff_names, zip(model.coeff_, model.stderr, strict=True), strict=True))


RUNS = {
    "rust/buses.csv": (ragirl_buses, econirl_buses),
    "travel/swissmetro.dat": (ragirl_swissmetro, xlogit_swissmetro),
}


def report(name: str, path: str) -> None:
    """Prints the estimates, and the process's CPU time after each fit."""
    found = [(globals()[name](Path(path)), time.process_time()) for _ in range(FITS)]
    print(json.dumps([found[0][0], [clock for _, clock in found]]))


def main(peers_python: str = sys.executable) -> None:
    tables.heading("Data", "Package", "Estimates (SE)", "CPU s, from launch", "Each further fit")
    for file, runs in RUNS.items():
        path = Path(os.environ["RAGIRL_DATA"]) / file
        for run, python in zip(runs, (sys.executable, peers_python), strict=True):
            code = f"from benchmarks.peers import report; report({run.__name__!r}, {str(path)!r})"
            printed = subprocess.check_output([python, "-c", code], env=os.environ | ONE_THREAD)
            estimates, clocks = json.loads(printed.splitlines()[-1])
            shown = ", ".join(f"{name} {x:.4g} ({se:.3g})" for name, (x, se) in estimates.items())
            further = (clocks[-1] - clocks[0]) / (FITS - 1)
            package = run.__name__.partition("_")[0]
            tables.row(path.stem, package, shown, f"{clocks[0]:.2f}", f"{further:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
