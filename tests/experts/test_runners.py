"""One masked environment of a user's, through whole sweeps."""

import json
from pathlib import Path

import numpy as np

import ragirl_ray
from ragirl_ray import envs
from ragirl_ray.experts.algorithm import RiskAlgorithm
from ragirl_ray.experts.settings import Expert
from ragirl_ray.sweep.cluster import connect

DESK = {"env": "tests.envs.gambles:Desk", "horizon": 2, "risk": "mean-variance", "aversion": 0.5}
SMALL = {"batch_steps": 200, "explore_batches": 12, "width": 8}


def sweep(out, **training):
    job = {"experiments": [DESK | {"training": SMALL | training}]}
    ragirl_ray.run_sweep(job, out, stages=["train"], quiet=True)
    return ragirl_ray.load(out).expert("desk")


def test_two_runners_go_on_from_a_smaller_budget_to_the_expert_of_one_process(tmp_path):
    spec = envs.resolve(DESK["env"], {}, Path(), horizon=2)
    expert = Expert.create(spec, "mean-variance", 0.5, 0, training=SMALL | {"max_steps": 4_000})
    with connect(cpus=2, dashboard=False):
        sweep(tmp_path, max_steps=2_000)
        continued = sweep(tmp_path, max_steps=4_000, runners=2)
        whole = RiskAlgorithm(config={"expert": expert})
        while not whole.train()["done"]:
            pass
    assert continued.policy.to_bytes() == whole.policy().to_bytes()
    results = max(tmp_path.glob("tune/*/*/result.json")).read_text().splitlines()
    first, *_, last = map(json.loads, results)
    assert first["steps"] > whole.history[0].steps and 3_800 < last["steps"] <= 4_000
    assert len(last["config"]["resources"]) == 3
    ban = {"action_mask": (np.int8([0, 1, 1]), np.ones(3, np.int8))}
    assert continued.probabilities(1, 0, ban)[:3].sum() == 0
