from ragirl_ray.estimates import Result
from ragirl_ray.report.variants import told_apart

ENVS = {
    name: {"options": {"slip": 0.1, "map": rows}, "weights": None, "horizon": None}
    for name, rows in {"a": ["....", "SXXG"], "b": ["..X.", "SXXG"]}.items()
}


def envs_of(*experts):
    shared = {"gamma": 1.0, "episodes": 100, "training": {"step": "natural"}}
    shared |= {"fit": None, "methods": ["gmm"], "fix": {}}
    results, settings = [], {}
    for number, (aversion, temperature, env) in enumerate(experts):
        known = {"env": "grid", "risk": "entropic", "seed": 0, "aversion": aversion}
        results.append(Result(expert=str(number), fits=[], policy="known", **known))
        settings[str(number)] = shared | {"temperature": temperature, "env": env}
    return [r.env for r in told_apart(results, {"experts": settings, "environments": ENVS})]


def test_experts_that_would_overlap_are_named_by_what_differs():
    assert envs_of((1, 0.05, "a"), (1, 0.0, "a"), (2, 0.0, "b")) == [
        "grid (map 1, temperature 0.05)",
        "grid (map 1, temperature 0)",
        "grid (map 2, temperature 0)",
    ]


def test_a_temperature_that_follows_aversion_keeps_one_panel():
    assert envs_of((1, 0.05, "a"), (2, 0.1, "a")) == ["grid", "grid"]
