"""Populations: their intervals' coverage, their speed beside NumPyro, and a large study.

python -m benchmarks.population coverage [--people 16] [--choices 140] [--studies 300]
python -m benchmarks.population nuts     # also on the real data, if RAGIRL_DATA names them
python -m benchmarks.population large
"""

import argparse
import os
import resource
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks import studies, tables
from ragirl_ray.inference.analysis import analyse

EFFECTS = ["loss-aversion ~ second + group", "temperature ~ second"]
NULL = {"within": "effect:temperature:second", "between": "effect:loss-aversion:group"}


def judge(seed: int, people: int, choices: int) -> dict[tuple[str, str], float]:
    """Whether each interval of one simulated study holds the truth."""
    study = studies.study([people, seed], people, choices)
    fit = analyse(study.log, effect=EFFECTS, **studies.OPTIONS)[0].fits[0]
    found = {("Null effect found", kind): fit[row].p_value < 0.05 for kind, row in NULL.items()}
    for index, name in enumerate(studies.OWN):
        scale = np.exp if index < 3 else np.asarray
        row, spread = fit[name], fit[f"spread:{name}"]
        found["Centre or effect", name] = row.low <= scale(studies.CENTRES[index]) <= row.high
        found["Spread", name] = spread.low <= studies.SPREADS[index] <= spread.high
        found["People", name] = np.mean(
            [
                own.low <= scale(study.people[int(person.person), index]) <= own.high
                for person in fit.people
                for own in person.estimates
                if own.parameter == name
            ]
        )
    return found | {
        ("Withheld", "any cause but width"): any(
            f.verdict and not f.parameters for f in fit.findings
        )
    }


def coverage(people: int, choices: int, seeds: range) -> None:
    results, start = defaultdict(list), time.process_time()
    for seed in seeds:
        for key, value in judge(seed, people, choices).items():
            results[key].append(value)
    tables.heading("Of", "Parameter", f"{people} people")
    for key in sorted(results, key=lambda key: key[0]):
        tables.row(*key, f"{np.mean(results[key]):.1%}")
    print(f"{(time.process_time() - start) / len(seeds):.2f} CPU seconds a study")


def beside_nuts(log: dict, model: str, **options: object) -> dict[str, float]:
    """CPU seconds of each, and the least correlation of people's estimates of a parameter."""
    # One thread, so that NumPyro is not charged for threads that wait.
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    from benchmarks import nuts

    options["free"] = "none"  # the model that NumPyro is given
    analyse(log, **options)  # so that neither is charged for imports
    start = time.process_time()
    fit = analyse(log, **options)[0].fits[0]
    ours = time.process_time() - start
    theirs, draws = nuts.sample(model, log, [person.person for person in fit.people])
    means = np.array([[row.estimate for row in person.estimates] for person in fit.people]).T
    names, correlations = [row.parameter for row in fit.people[0].estimates], []
    tables.heading("Parameter", "Correlation", "Centre", "NumPyro's", "Spread", "NumPyro's")
    for index, (name, own) in enumerate(zip(names, means, strict=True)):
        logged = name in ("loss-aversion", "curvature", "temperature")
        other = draws["own"][..., index].mean(0)
        correlations.append(np.corrcoef(np.log(own) if logged else own, other)[0, 1])
        centre, spread = (np.median(draws[key][:, index]) for key in ("centres", "spreads"))
        numbers = fit[name].estimate, np.exp(centre) if logged else centre
        numbers += fit[f"spread:{name}"].estimate, spread
        tables.row(name, f"{correlations[-1]:.4f}", *(f"{number:.3f}" for number in numbers))
    print(f"ragirl {ours:.2f} s, NumPyro {theirs:.1f} s: {theirs / ours:.0f} times\n", flush=True)
    return {"ours": ours, "theirs": theirs, "correlation": min(correlations)}


def population_vs_nuts() -> float:
    """One chain's CPU time over ours, on a simulated study of Sokol-Hessner's size and model."""
    spreads = studies.SPREADS * [1, 1, 1, 1, 0]
    log = studies.study(0, people=30, choices=280, spreads=spreads).log
    found = beside_nuts(log, "gambles", effect="loss-aversion ~ second", **studies.OPTIONS)
    return found["theirs"] / found["ours"]


def real_data(folder: Path) -> None:
    import pandas as pd

    def columns(frame: pd.DataFrame) -> dict[str, np.ndarray]:
        return {name: frame[name].to_numpy() for name in frame}

    files = sorted(folder.glob("gambles/tom2007/*/func/*.tsv"))
    tom = pd.concat(pd.read_csv(file, sep="\t").assign(person=file.name[:6]) for file in files)
    tom = tom[tom.respcat >= 0].assign(cert=0, gamble=lambda frame: frame.respcat)
    print("Tom et al.")
    beside_nuts(columns(tom), "gambles", **studies.OPTIONS)
    sokol = pd.concat(
        pd.read_csv(folder / f"gambles/sokol_{name}.txt", sep="\t").assign(second=second)
        for second, name in enumerate(("attend", "regulate"))
    ).rename(columns={"subjID": "person"})
    print("Sokol-Hessner et al.")
    beside_nuts(columns(sokol), "gambles", effect="loss-aversion ~ second", **studies.OPTIONS)
    pumps = pd.read_csv(folder / "bart/pumps.csv").rename(columns={"subject": "person"})
    print("Balloons")
    options = {"task": "balloons", "action": "pump", "person": "person", "risk": "entropic"}
    beside_nuts(columns(pumps), "balloons", effect="aversion ~ diagnosis", **options)


def large(people: int = 1_500, choices: int = 1_000) -> None:
    log, start = (
        studies.study(0, people, choices, spreads=studies.SPREADS * [1, 1, 1, 1, 0]).log,
        time.process_time(),
    )
    fit = analyse(log, effect="loss-aversion ~ second", **studies.OPTIONS)[0].fits[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{time.process_time() - start:.0f} CPU seconds, {peak:.2f} GB")
    for row in fit.estimates:
        print(
            f"{row.parameter}: {row.estimate:.3f} ({row.low:.3f} to {row.high:.3f}), {row.verdict}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["coverage", "nuts", "large"])
    parser.add_argument("--people", type=int, default=16)
    parser.add_argument("--choices", type=int, default=140)
    parser.add_argument("--studies", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    asked = parser.parse_args()
    if asked.what == "coverage":
        coverage(
            asked.people, asked.choices, range(asked.first_seed, asked.first_seed + asked.studies)
        )
    elif asked.what == "large":
        large()
    else:
        population_vs_nuts()
        if folder := os.environ.get("RAGIRL_DATA"):
            real_data(Path(folder))


if __name__ == "__main__":
    main()
