"""Job files, good and bad. None of this starts Ray."""

import pickle
import re
import shutil
import sys

import pytest
import ray
import yaml

from ragirl_ray import InputError, run_sweep
from ragirl_ray.experts.settings import Training
from ragirl_ray.sweep.behaviour import REPLAY
from ragirl_ray.sweep.job import Experiment, Job, find_job, read_job
from ragirl_ray.sweep.plan import make_plans
from ragirl_ray.sweep.source import changes, forget_modules
from tests.sweep.support import ROOT

GOOD = {"env": "portfolio", "risk": "mean-variance", "aversion": [0.1]}
COINS = GOOD | {"env": "coins:Coins", "weights": {"gain": 1, "effort": 0.1}, "horizon": 4}


def plans(folder, *experiments, **keys):
    return make_plans(Job.checked({"experiments": list(experiments), **keys}), folder)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"aversions": [1]}, r"experiments\[0\].aversions: .*Did you mean 'aversion'"),
        ({"aversion": []}, r"experiments\[0\].aversion is empty"),
        ({"aversion": [1, 1.0]}, "aversion 1 with seed 0 is listed twice"),
        ({"aversion": ["high"]}, r"aversion\[0\]: .*number"),
        ({"aversion": True}, "aversion.*yes or no"),
        ({"aversion": float("nan")}, "aversion.*finite"),
        ({"aversion": list(range(10_001))}, "past the limit of 10000"),
        ({"risk": "mean-varience"}, "risk: .*Did you mean 'mean-variance'"),
        ({"risk": "mean-cvar", "risk_options": {"alpha": 7}}, "risk: .*alpha"),
        ({"env": "portfolo"}, "Did you mean 'portfolio'"),
        ({"env": "portfolo", "weights": {"income": 2}}, "Did you mean 'portfolio'"),
        ({"env_options": {"p_rsk": 0.1}}, "env_options.*Did you mean 'p_risk'"),
        ({"temperature": -1}, "temperature"),
        ({"gamma": 1.5}, "gamma"),
        ({"episodes": 0}, "episodes"),
        ({"episodes": 10**12}, "episodes"),
        ({"training": {"max_step": 5}}, "training.*Did you mean 'max_steps'"),
        ({"methods": ["gnm"]}, "methods.*Did you mean 'gmm'"),
        ({"methods": []}, "methods is empty"),
        ({"fit": ["entropy"]}, "fit: .*Did you mean 'entropic'"),
        ({"fix": {"weight:incme": 1}}, "Did you mean 'weight:income'"),
        ({"resources": {"cpus": 2}}, "resources.cpus: .*trial, task"),
        ({"resources": {"task": {"cpu": 2}}}, "resources.task.cpu: .*Did you mean 'cpus'"),
        ({"env": "trading", "env_options": {"prices": "no.csv"}}, "env_options.prices.*no.csv"),
        ({"env": "trading", "horizon": 500, "env_options": {"prices": "prices.csv"}}, "too few"),
        ({"horizon": 10**9}, "horizon: 1000000000 is past the limit of 2000"),
        ({"env": "gridworld", "env_options": {"horizon": 10**9}}, "horizon: .* past the limit"),
        ({"env": "buses", "horizon": 10**9}, "horizon: .* past the limit"),
        (COINS | {"horizon": 10**9}, "horizon: .* past the limit"),
        ({"siblings": 0}, "siblings"),
        ({"env": "gridworld", "siblings": 2}, "siblings: .* always independent"),
        ({"gamma": {"grid_search": []}}, r"\[0\]: gamma.grid_search needs a list"),
        ({"gamma": {"grid_search": [1], "step": 1}}, "no key beside it"),
        ({"gamma": {"grid_search": [1, "high"]}}, r"experiments\[0\].gamma: .*number"),
        ({"gamma": {"grid_search": [1, 2]}}, r"experiments\[0\] with gamma = 2: gamma"),
        ({"gamma": {"grid_search": [1, 1.0]}}, "listed twice"),
        ({"training": dict.fromkeys("abcdefgh", {"grid_search": range(99)})}, "past the limit"),
        ({"env_options": {"p_risk": object()}}, "and no object"),
        (COINS | {"env": "absent:Coins"}, "env: .*No module named 'absent'"),
        (COINS | {"weights": {"gain": 1, "cost": 1}}, "weights: .*'cost'"),
    ],
)
def test_a_bad_job_is_refused_by_key_before_ray_starts(job, monkeypatch, keys, message):
    monkeypatch.chdir(job.parent)
    with pytest.raises(InputError, match=message):
        run_sweep({"experiments": [GOOD | keys]}, "out")
    assert not ray.is_initialized()
    assert not job.with_name("out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs the key `experiments`"),
        ("experiments: []", "experiments is empty"),
        ("experiments: [{env: trading}]", r"experiments\[0\].risk is missing"),
        ("seeds: []\nexperiments: [{env: a, risk: b, aversion: 1}]", "seeds is empty"),
        ("experiment: []", "Did you mean 'experiments'"),
        ("seeds: 1\nname: a\nseeds: 2", "line 3: the key seeds is repeated"),
        ("name: a\nexperiments:\n\t- env: a", "line 3: .* not tabs"),
        ("name:\xc2\xa0a\nseeds: 1", "non-breaking spaces"),
        ("name: 2019-02-30", "day"),
        ("name: !!python/name:os.getcwd", "line 1: could not determine"),
        ("name: " + "[" * 5000, "nested too deeply"),
        ("name: caf\xe9", "not UTF-8"),
    ],
)
def test_a_malformed_file_is_explained(tmp_path, text, message):
    (path := tmp_path / "job.yaml").write_bytes(text.encode("latin-1"))
    with pytest.raises(InputError, match=message):
        read_job(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_people_type_it(tmp_path, encoding):
    text = "seeds: 3\r\nexperiments:\r\n- {env: x, risk: y, aversion: 2, episodes: 2e5,\r\n"
    text += "   env_options: {fee: 5e-4}, methods: gmm, training: }\r\n"
    (path := tmp_path / "études.yaml").write_bytes(text.encode(encoding))
    (only,) = (job := read_job(path)).experiments
    assert (job.name, job.seeds, only.aversion, only.methods) == ("études", [3], [2], ["gmm"])
    assert (only.episodes, only.env_options) == (200_000, {"fee": 0.0005})


@pytest.mark.parametrize(
    "typed",
    [
        "episodes: 20.000",
        "horizon: 1.000",
        "training: {max_steps: 500.000}",
        "env_options: {horizon: 1.000}",
    ],
)
def test_a_count_with_a_point_for_thousands_is_refused(tmp_path, typed):
    path = tmp_path / "job.yaml"
    path.write_text(f"experiments: [{{env: portfolio, risk: entropic, aversion: 1, {typed}}}]")
    with pytest.raises(InputError, match=r"\.000 is ambiguous. Write \d+000,"):
        run_sweep(path, tmp_path / "out")


def test_numbers_are_decimal(tmp_path):
    text = "seeds: [010, 08]\nexperiments: [{env: x, risk: y, aversion: 1.500, gamma: 1.000,\n"
    (path := tmp_path / "job.yaml").write_text(text + "  env_options: {a: -017, b: 09, c: 1:30}}]")
    (only,) = (job := read_job(path)).experiments
    assert (job.seeds, only.aversion, only.gamma) == ([10, 8], [1.5], 1)
    assert only.env_options == {"a": -17, "b": 9, "c": "1:30"}


@pytest.mark.parametrize("name", ["quickstart", "thesis", "thesis-original"])
def test_the_built_in_jobs_are_valid(name):
    path = find_job(name)
    assert len(make_plans(read_job(path), path.parent)) >= 6


def test_the_manual_lists_every_key_and_its_examples_are_valid(job):
    manual = (ROOT / "docs/jobs.md").read_text()
    keys = [key for section in (Job, Experiment, Training) for key in section.model_fields]
    assert [key for key in keys if f"| `{key}` |" not in manual] == []
    first, resources, grid, *_, own = map(
        yaml.safe_load, re.findall("```yaml\n(.*?)```", manual, re.DOTALL)
    )
    assert len(make_plans(Job.checked(first | resources), job.parent)) == 10
    assert len(make_plans(Job.checked(grid), job.parent)) == 12
    assert len(make_plans(Job.checked(own), job.parent)) == 2


def test_options_replace_the_seeds_and_the_prices(job):
    prices = {
        "prices": str(job.with_name("prices.csv")),
        "start": "2020-02-03",
        "end": "2020-06-30",
    }
    trading = Job.checked({"experiments": [GOOD, GOOD | {"env": "trading"}]})
    made = make_plans(trading.with_options([4, 5], prices), job.parents[1])
    assert [plan.expert.seed for plan in made] == [4, 5, 4, 5]
    assert len(made[-1].expert.env.options["closes"]) == 107  # weekdays
    with pytest.raises(InputError, match="--prices is for trading"):
        Job.checked({"experiments": [GOOD]}).with_options(None, prices)


def test_ids_are_readable_and_do_not_depend_on_the_rest_of_the_job(tmp_path):
    (alone,) = plans(tmp_path, GOOD)
    assert re.fullmatch(r"portfolio-mean-variance-0\.1-s0-[0-9a-f]{8}", alone.id)
    more = plans(tmp_path, GOOD | {"aversion": [-0.1, 0.1]}, seeds=[1, 0], name="other")
    assert (more[-1].id, more[-1].key) == (alone.id, alone.key)
    assert more[0].id.startswith("portfolio-mean-variance-minus0.1-s1-")


@pytest.mark.parametrize(
    ("keys", "same_policy", "same_episodes", "same_result"),
    [
        ({"env_options": {"p_risk": 0.05}}, False, False, False),
        ({"training": {"polish_batches": 7}}, False, False, False),
        ({"gamma": 0.9}, False, False, False),
        ({"aversion": 0.1000001}, False, False, False),
        ({"episodes": 40}, True, False, False),
        ({"weights": {"spending": 2}}, False, False, False),
        ({"siblings": 1}, True, False, False),
        (
            {"siblings": 4, "weights": {"income": 1}, "gamma": {"grid_search": [1]}},
            True,
            True,
            True,
        ),
        ({"fit": ["entropic"]}, True, True, False),
        ({"resources": {"trial": {"cpus": 2}}}, True, True, True),
        ({"gamma": 1, "risk": "Mean_Variance"}, True, True, True),
    ],
)
def test_a_setting_makes_stale_just_the_work_that_it_decides(
    tmp_path, keys, same_policy, same_episodes, same_result
):
    (a,), (b,) = plans(tmp_path, GOOD), plans(tmp_path, GOOD | keys)
    assert (a.id == b.id) == same_policy
    assert (a.sample_key(a.id) == b.sample_key(b.id)) == same_episodes
    assert (a.key == b.key) == same_result


def test_ids_are_those_of_release_0_2_0_so_that_its_policies_are_reused(tmp_path):
    source = 'import gymnasium as gym\n\n\ndef make():\n    return gym.make("FrozenLake-v1")\n'
    (tmp_path / "steps.py").write_text(source)
    own = {"env": "steps:make", "weights": {"goal": 1}, "risk": "mean-cvar(alpha=0.05)"}
    trading = dict(Training(directions=14, polish_batches=360, estimator="paired"))  # as then
    made = plans(
        tmp_path,
        {"env": "trading", "risk": "mean-volatility", "aversion": 30, "training": trading},
        {"env": "portfolio", "risk": "mean-variance", "aversion": 0.2},
        {"env": "gridworld", "risk": "entropic", "aversion": 0.3},
        own | {"aversion": 0.5, "training": {"max_steps": 100_000, "estimator": "paired"}},
    )
    assert [plan.id[-8:] for plan in made] == ["7c0a6299", "b064809e", "2e6a87dc", "601c21ba"]


def test_the_source_of_a_preference_counts_as_a_setting(job):
    def made():
        trained, fitted = GOOD | {"risk": "tastes:Wary"}, GOOD | {"fit": ["tastes:Wary"]}
        return plans(job.parent, trained, fitted)

    before = made()
    assert all([name for name, _ in plan.source.files] == ["tastes.py"] for plan in before)
    with job.with_name("tastes.py").open("a") as source:
        source.write("LIMIT = 3\n")
    same = [(a.id == b.id, a.key == b.key) for a, b in zip(before, made(), strict=True)]
    assert same == [(False, False), (True, False)]


def test_one_expert_can_be_sampled_at_two_sizes(tmp_path):
    few, many = plans(tmp_path, GOOD | {"episodes": 100}, GOOD | {"episodes": 1000})
    assert many.id == f"{few.id}-2"


def test_prices_and_source_count_as_settings_but_their_place_does_not(job, tmp_path):
    def ids(path):
        return [plan.id for plan in make_plans(read_job(path), path.parent)]

    before = ids(job)
    assert ids(shutil.copytree(job.parent, tmp_path / "elsewhere") / job.name) == before
    with job.with_name("prices.csv").open("a") as prices:
        prices.write("2021-02-24,100\n")
    assert [a == b for a, b in zip(ids(job), before, strict=True)] == [True, True, True, False]
    with job.with_name("traps.py").open("a") as imported:
        imported.write("LIMIT = 3\n")
    assert not set(ids(job)) & set(before)


@pytest.mark.parametrize(
    ("sure", "edited", "shown_by"),
    [
        ("sure_gain()", "0.7", ["sure.txt", REPLAY]),
        ("sure_gain()", "0.6\n\n", ["sure.txt"]),  # as a row that no short replay reaches
        ("float(os.environ['SURE'])", "0.7", [REPLAY]),
        ("sure_gain() + random.random()", "0.6\n", []),  # it ignores its seed, and has not changed
    ],
)
def test_a_change_in_an_environments_data_is_seen(job, monkeypatch, sure, edited, shown_by):
    source = job.with_name("coins.py")
    text = source.read_text().replace("sure or sure_gain()", "0")
    source.write_text("import os, random\n" + text.replace("else self.sure", f"else {sure}"))
    seen = []
    for text in ("0.6\n", edited):
        job.with_name("sure.txt").write_text(text)
        monkeypatch.setenv("SURE", text)
        seen.append(dict(plans(job.parent, COINS)[0].source.behaviour))
    assert changes(*seen) == shown_by


def test_a_change_in_a_file_that_only_a_compiled_library_could_have_read_is_seen(job):
    source, table, seen = job.with_name("coins.py"), job.with_name("rare.parquet"), []
    kept = f"self.table = Path(__file__).with_name({table.name!r})\n        self.fails_in,"
    source.write_text(source.read_text().replace("self.fails_in,", kept, 1))
    for text in ("before", "after"):
        table.write_text(text)
        seen.append(dict(plans(job.parent, COINS)[0].source.behaviour))
    assert changes(*seen) == [table.name]


def test_source_reaches_a_worker_that_lacks_the_folder(job):
    (package := job.with_name("lab") / "games").mkdir(parents=True)  # with no __init__.py
    (package / "rules.py").write_text("from coins import Coins\n")
    (package / "entry.py").write_text("import json\nfrom .rules import Coins\n")
    (package / "unused.py").write_text("")
    (plan,) = plans(
        job.parent, COINS | {"env": "lab.games.entry:Coins", "env_options": {"sure": 1}}
    )
    names = ["coins.py", "lab/games/entry.py", "lab/games/rules.py", "traps.py"]
    assert [name for name, _ in plan.source.files] == names
    sent = pickle.dumps(plan)
    shutil.rmtree(job.parent)
    forget_modules()
    for name in ("lab", "lab.games"):
        del sys.modules[name]
    (received := pickle.loads(sent)).source.install()
    assert received.expert.env.build(4).feature_names == ("gain", "effort")


def test_an_installed_environment_is_known_by_its_version(tmp_path):
    weights = {"treasure": 1, "time": 0.1}
    (plan,) = plans(tmp_path, GOOD | {"env": "deep-sea-treasure-v0", "weights": weights})
    assert not plan.source.files
    assert re.match(r"mo.gymnasium==\d", plan.source.installed)
