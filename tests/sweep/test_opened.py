"""Grids, callbacks, registered names and `objective`, as far as the plans. None starts Ray."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from ray import tune

from ragirl_ray import InputError
from ragirl_ray.estimates import Estimate, Fit, Progress, Result, Returns, to_table
from ragirl_ray.report import training
from ragirl_ray.report.summary import describe
from ragirl_ray.store.folder import Folder
from ragirl_ray.store.record import RunRecord
from ragirl_ray.store.results import write_results
from ragirl_ray.sweep.callbacks import make_callbacks
from ragirl_ray.sweep.job import Job
from ragirl_ray.sweep.pipeline import _sampling
from ragirl_ray.sweep.plan import make_plans
from ragirl_ray.sweep.rivals import _again, marked
from tests.sweep.test_job import GOOD, plans


def test_grids_multiply_wherever_they_are_and_give_the_experts_of_plain_values(tmp_path):
    lake = GOOD | {"env": "FrozenLake-v1", "horizon": 5}
    grids = {
        "env_options": {"reward_schedule": [8, {"grid_search": [-6, -3]}, 0]},
        "training": {"grid_search": [{}, {"width": tune.grid_search(np.array([8, 16]))}]},
    }
    made = plans(tmp_path, GOOD, lake | grids, seeds={"grid_search": [0, 1]})[::2]
    assert made[0].settings == {}
    chosen = [
        (plan.settings["env_options.reward_schedule.1"], plan.settings.get("training.width"))
        for plan in made[1:]
    ]
    assert chosen == [(hole, width) for hole in (-6, -3) for width in (None, 8, 16)]
    plain = {"env_options": {"reward_schedule": [8, -3, 0]}, "training": {"width": 16}}
    assert plans(tmp_path, lake | plain)[0].key == made[-1].key
    with pytest.raises(InputError, match=r"experiments\[1\].gama"):
        plans(tmp_path, lake | grids, GOOD | {"gama": 1})


def fit(risk="mean-variance", doubted=(), method="gmm", explains="best", scope=None, **values):
    values = {"weight:income": 1, "weight:spending": 0.8, "temperature": 0.03} | values
    estimates = [
        Estimate(parameter=name, estimate=x, verdict="not identified" if name in doubted else "ok")
        for name, x in ({"aversion": 0.4} | values).items()
    ]
    return Fit(risk=risk, method=method, estimates=estimates, explains=explains, scope=scope)


def test_each_grid_is_a_column_of_its_own_type():
    chosen = [{"gamma": 1, "map": ["SG"], "on": True}, {"gamma": 0.9, "map": "wide"}, {}]
    results = [Result(expert="", fits=[fit()], policy="", settings=each) for each in chosen]
    table = to_table(results).to_pydict()
    assert table["setting:gamma"][::4] == [1, 0.9, None]
    assert table["setting:map"][::4] == ['["SG"]', "wide", None]
    assert table["setting:on"][::4] == [True, None, None]


def test_a_beaten_experts_estimates_are_not_ok_in_words_either():
    sound = Result(expert="a", fits=[fit()], policy="known", env="e", risk="mean-variance")
    beaten = marked(sound.model_copy(update={"converged": True}), "b")
    table = to_table([beaten]).to_pydict()
    assert (set(table["verdict"]), set(table["reason"])) == ({"not identified"}, {"outdone"})
    assert "risk averse" not in describe(beaten) and "b does clearly better" in describe(beaten)


def work(plan, converged=True):
    return SimpleNamespace(plan=plan, trained=SimpleNamespace(policy=plan.id, converged=converged))


def test_an_expert_that_converged_on_a_history_keeps_its_policy_and_its_verdicts(tmp_path):
    beaten, winner = plans(tmp_path, GOOD | {"env": "trading", "aversion": [1, 2]})
    assert _again(work(beaten), [work(winner)]) is None
    assert _again(work(beaten, converged=False), [work(winner)]).starts
    sound = Result(expert="a", fits=[fit()], policy="known", env="e", converged=True)
    stands = marked(sound, "b", stands=True)
    assert (stands.fits, stands.converged, stands.beaten_by) == (sound.fits, True, "b")
    assert "local optimum" in stands.warnings[0]


def test_a_second_start_only_polishes_and_a_winner_trained_otherwise_gives_none(tmp_path):
    narrow = GOOD | {"training": {"width": 8}}
    beaten, winner, other = map(work, plans(tmp_path, GOOD | {"aversion": [1, 2]}, narrow))
    assert _again(beaten, [other]) is None
    first = _again(beaten, [other, winner])
    second = _again(work(first), [winner])
    assert first.trainee == beaten.plan.expert and second.trainee.training.explore_batches == 0
    assert len({beaten.plan.id, first.id, second.id}) == 3
    assert _again(work(second), [winner]) is None


def test_the_frontier_shows_the_saved_policy_and_not_the_last_batches():
    last = Progress(steps=9, mean=0.24, variance=5, volatility=6, entropy=0, gradient_norm=1)
    saved = Returns(mean=0.16, variance=2, volatility=3)
    result = Result(expert="", fits=[], policy="", env="e", training=[last], returns=saved)
    learning, frontiers = training.charts([result])
    drawn = [ax.lines[-1].get_xydata().tolist() for ax in frontiers.figure.axes[:2]]
    assert drawn == [[[2, 0.16]], [[3, 0.16]]]
    assert learning.figure.axes[0].lines[-1].get_ydata().tolist() == [0.16]


def test_callbacks_are_built_with_their_arguments_and_stay_out_of_the_record(tmp_path):
    (tmp_path / "notes.py").write_text(
        "from ray import tune\n\nclass Notes(tune.Callback):\n"
        "    def __init__(self, key=None):\n        self.key = key\n"
    )
    entries = ["notes:Notes", {"notes:Notes": {"key": "secret"}}]
    job = Job.checked({"experiments": [GOOD], "callbacks": entries}).with_options([1], {})
    assert [each.key for each in make_callbacks(job.callbacks, tmp_path)] == [None, "secret"]
    assert "secret" not in json.dumps(job.settings)
    faults = {"absent:Notes": "No module", "os:getcwd": "subclass", 3: "subclass"}
    for entry, words in [*faults.items(), ({"notes:Notes": {"kee": 1}}, "kee")]:
        with pytest.raises(InputError, match=rf"callbacks\[0\].*{words}"):
            make_callbacks([entry], tmp_path)


SCRIPT = """
import gymnasium as gym
from pathlib import Path
from ray import tune
from ragirl_ray.sweep.job import Job
from ragirl_ray.sweep.pipeline import _sampling
from ragirl_ray.sweep.plan import make_plans

class Still(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 0, PRIZE * ("a" in {"a", "b", "c"}), False, False, {}

job = {"experiments": [{"env": "trading", "horizon": 1, "risk": "entropic", "aversion": 1}]}
for PRIZE in 1.0, 1.01:
    tune.register_env("trading", lambda config: Still())
    print(make_plans(Job.checked(job), Path())[0].id)
"""


def test_a_scripts_registered_environment_keeps_its_id_until_it_changes(tmp_path):
    ids = []
    for name, above in ("one.py", ""), ("moved.py", "# a comment\n"):
        (tmp_path / name).write_text(above + SCRIPT)
        ids += subprocess.check_output([sys.executable, tmp_path / name], text=True).split()
    assert ids[:2] == ids[2:] and ids[0] != ids[1]


def recovered(home, *fits, groups=("all",), **keys):
    """The expert that is planned from a folder with these fits."""
    folder = Folder(home / "fit")
    record = RunRecord(command="infer", title="log", settings={"gamma": 0.9})
    folder.write("run.json", record.model_dump_json().encode())
    write_results(folder, [Result(expert=g, fits=list(fits), policy="table") for g in groups])
    job = Job.checked({"experiments": [{"env": "portfolio", "objective": "fit"} | keys]})
    return make_plans(job, home)[0].expert


def test_an_objective_is_the_best_fit_and_the_job_may_change_any_of_it(tmp_path, caplog):
    fits = fit("entropic", explains="worse", aversion=2), fit(), fit(method="girl", aversion=9)
    plain = {"aversion": 0.4, "temperature": 0.03, "gamma": 0.9, "weights": {"spending": 0.8}}
    changed = {"env_options": {"p_risk": 0.1}}
    expert = recovered(tmp_path, *fits, **changed)
    assert expert == plans(tmp_path, GOOD | plain | changed)[0].expert
    assert expert.objective.weights.tolist() == [1, 0.8]
    other = recovered(tmp_path, *fits, risk="entropic", gamma=1, weights={"spending": 2}).objective
    assert (other.aversion, other.gamma, other.weights.tolist()) == (2, 1, [1, 2])
    assert recovered(tmp_path, fit(doubted=["aversion"]), aversion=0.1).aversion == 0.1
    assert recovered(tmp_path, fit(doubted=["temperature"])).temperature == 0.03
    assert recovered(tmp_path, fit(lapse=0.1), **changed) == expert and "lapse" in caplog.text
    chosen = {"folder": "fit", "group": "b"}
    assert recovered(tmp_path, fit(discount=0.5), groups="ab", objective=chosen).gamma == 0.5


@pytest.mark.parametrize(
    ("fitted", "keys", "message"),
    [
        (fit(doubted=["aversion"]), {}, "aversion of 0.4 .* 'not identified'.* `aversion`"),
        (fit(doubted=["weight:spending"]), {}, "weights: {spending: VALUE}"),
        (fit(), {"groups": "ab"}, "group: a"),
        (fit(), {"risk": "entropic"}, "Unknown fit 'entropic'"),
        (fit(), {"env": "gridworld"}, "Unknown feature of gridworld"),
        (fit(), {"objective": "absent"}, "objective: .*absent does not exist"),
        (fit("prospect"), {}, "judges single decisions"),
        (fit("entropic", scope="decision"), {}, r"entropic\(scope=episode\)"),
        (fit("tripwire:Wary"), {}, "add `risk: tripwire:Wary`"),
    ],
)
def test_an_objective_that_cannot_be_trained_on_is_refused(tmp_path, fitted, keys, message):
    (tmp_path / "tripwire.py").write_text("raise SystemExit")
    with pytest.raises(InputError, match=message):
        recovered(tmp_path, fitted, **keys)


@pytest.mark.parametrize(("cpus", "tasks"), [(0, 3), (2, 5), (800, 15)])
def test_every_shard_is_sampled_once_in_fewer_tasks_on_fewer_cores(tmp_path, cpus, tasks):
    works = [SimpleNamespace(plan=p) for p in plans(tmp_path, GOOD | {"aversion": [1, 2, 3]})]
    steps = list(_sampling(works, cpus))
    assert len(steps) == tasks
    for work in works:
        assert [n for own, shards in steps if own is work for n in shards] == [0, 1, 2, 3, 4]
