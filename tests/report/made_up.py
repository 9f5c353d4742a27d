"""Results shaped like a sweep's and a log's, with made-up numbers."""

import math

import numpy as np

from ragirl_ray.estimates import Estimate, Finding, Fit, Person, Prediction, Progress, Result, Route
from ragirl_ray.inference.checks.verdict import judged

INF = math.inf
MEASURES = ("mean-variance", "entropic", "mean-volatility", "mean-cvar")
THESIS = {
    ("portfolio", "mean-variance"): [0, 0.1, 0.3, 0.5, 0.7, 1],
    ("trading", "mean-variance"): [1, 4, 6, 20, 100],
    ("trading", "mean-volatility"): [10, 20, 27, 30, 50, 130],
    ("gridworld", "entropic"): [0.3, 0.5, 0.7, 1, 2],
}
AWKWARD = r"[*] 50% R&D #1 $a_b^c$ ~\end{x} <|> --`"
MAP = [".....", ".....", ".....", "SXXXG"]


def estimate(value, low=None, high=None, verdict="ok", parameter="aversion", **more):
    return Estimate(
        parameter=parameter, estimate=value, low=low, high=high, verdict=verdict, **more
    )


def held(parameter, value):
    return Estimate(parameter=parameter, estimate=value, low=value, high=value, fixed=True)


def fit(aversion, *others, risk="mean-variance", method="gmm", **more):
    others = others or [held("weight:profit", 1)]
    return Fit(risk=risk, method=method, estimates=[aversion, *others], **more)


def group(*fits, name="all", policy="table", **more):
    return Result(expert=name, fits=list(fits), policy=policy, **more)


def doubted(fitted, code, sentence, *parameters, verdict="not identified"):
    """A fit as a check leaves it."""
    finding = Finding(code=code, sentence=sentence, parameters=parameters, verdict=verdict)
    return judged(fitted.plus(finding))


EFFECT = "effect:loss-aversion:mood[T.stress]"


def population(people=20, effect=(0.2, 0.1, 0.3), p_value=0.0004):
    rng, mood = np.random.default_rng(0), {"name": "mood[T.stress]", "column": "mood"}
    persons = [
        Person(
            person=f"S {i}",
            estimates=[
                estimate(x, x / 1.2, x * 1.2, None, name)
                for name, x in zip(("temperature", "loss-aversion"), own, strict=True)
            ],
        )
        for i, own in enumerate(rng.lognormal(0.6, 0.3, (people, 2)))
    ]
    return fit(
        estimate(1.8, 1.6, 2.0, parameter="loss-aversion", reliability=0.9),
        held("weight:payoff", 1),
        estimate(1.5, 1.3, 1.7, parameter="temperature"),
        estimate(*effect, parameter=EFFECT, p_value=p_value),
        estimate(0.3, 0.2, 0.4, parameter="spread:loss-aversion"),
        estimate(1.8, 1.6, 2.0, parameter="median:loss-aversion:mood[calm]"),
        estimate(2.2, 1.9, 2.5, parameter="median:loss-aversion:mood[stress]"),
        risk="prospect",
        method="likelihood",
        gradients="stated",
        people=persons,
        calibration=[(0.1, 0.3, 400), (0.5, 0.5, 100), (0.9, 0.7, 400)],
        population={
            "links": {"loss-aversion": {"low": 0.0, "high": None}},
            "terms": {
                "loss-aversion": [[mood | {"levels": ["calm", "stress"], "level": "stress"}]]
            },
        },
    )


def noisy(rng, centre, width, parameter="aversion", known=True):
    value = centre + width * rng.normal() / 2
    truth = centre if known else None
    return estimate(value, value - width, value + width, parameter=parameter, truth=truth)


def full_fit(rng, risk, centre, feature, known, explains):
    width = 0.1 * abs(centre) + 0.01
    aversion = noisy(rng, centre, width, known=known)
    if rng.random() < 0.15:
        aversion = aversion.model_copy(update={"high": INF, "verdict": "not identified"})
    if explains == "misfit":
        aversion = aversion.model_copy(update={"verdict": "misfit"})
    steps = np.linspace(-3, 3, 25)
    flat = aversion.high == INF
    return fit(
        aversion,
        held("weight:profit", 1),
        noisy(rng, -0.1, 0.01, f"weight:{feature}", known),
        noisy(rng, 5e-4, 5e-5, "temperature", known),
        risk=risk,
        curve=[
            (aversion.estimate + s * width, 3.84 * (0.1 if flat and s > 0 else 1) * s * s)
            for s in steps
        ],
        cutoff=3.84,
        criterion=rng.uniform(10, 30) * {"worse": 5, "misfit": 90}.get(explains, 1),
        freedom=14,
        unexplained=rng.uniform(0, 0.03) * {"worse": 3, "misfit": 20}.get(explains, 1),
        explains=explains,
        mean_return=2.0,
        certainty_equivalent=2.0 - centre / 10,
    )


def route(height):
    up = [(row, 0) for row in range(3, height, -1)]
    path = up + [(height, column) for column in range(5)] + [(row, 4) for row, _ in up[::-1]]
    obstacle = [[-float(cell == "X") for cell in row] for row in MAP]
    return Route(map=MAP, path=path, features={"obstacle": obstacle, "step": [[-1.0] * 5] * 4})


def expert(rng, env, risk, aversion, seed, boldness):
    training = [
        Progress(
            steps=500_000 * (i + 1),
            mean=(1 + boldness**0.5) * (1 - 0.85**i) + rng.normal() / 100,
            variance=0.1 + boldness * (1 - 0.9**i),
            volatility=0.01 + boldness / 20,
            entropy=0.9**i,
            gradient_norm=(0.85**i + 0.003) * rng.uniform(0.8, 1.2),
            gradient_to_noise=rng.uniform(0.8, 3),
        )
        for i in range(46)
    ]
    rough = estimate(aversion * (1 + 2 * rng.normal()), verdict=None, truth=aversion)
    return group(
        full_fit(rng, risk, aversion, "fee", True, "best"),
        fit(rough, risk=risk, method="girl"),
        name=f"{env}-{risk}-{aversion:g}-seed{seed}",
        policy="known",
        env=env,
        risk=risk,
        aversion=aversion,
        seed=seed,
        converged=bool(rng.random() > 0.1),
        training=training,
        settings={"episodes": 1000 * 10**seed, "training.step": ["natural", "clipped"][seed % 2]},
        route=route(int(2.9 * boldness)) if env == "gridworld" else None,
    )


def sweep(grid=THESIS, seeds=1):
    rng = np.random.default_rng(0)
    return [
        expert(rng, env, risk, aversion, seed, 1 - rank / len(aversions))
        for (env, risk), aversions in grid.items()
        for rank, aversion in enumerate(aversions)
        for seed in range(seeds)
    ]


def log(names, feature="fee"):
    rng = np.random.default_rng(0)
    results = []
    for name in names:
        centre = rng.normal(0.4, 0.3)
        fits = [
            full_fit(rng, risk, centre * (1 + i % 2), feature, False, explains)
            for i, (risk, explains) in enumerate(
                zip(MEASURES, ("best", "tie", "worse", "misfit"), strict=True)
            )
        ]
        predictions = [
            Prediction(
                family=family,
                log_likelihood=-0.5 - i / 20,
                accuracy=0.74,
                used=i == 0,
                calibration=[
                    (p, p + rng.normal() * (1 + i) / 80, int(rng.integers(50, 900)))
                    for p in np.linspace(0.05, 0.95, 10)
                ],
            )
            for i, family in enumerate(("table", "linear", "linear + gathered features"))
        ]
        results.append(group(*fits, name=name, episodes=2000, predictions=predictions))
    return results
