"""What a second run reuses, and what it must not. These share one Ray session."""

import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pyarrow.dataset as ds
import pytest
import yaml
from ray import tune

from ragirl_ray import InputError, WorkError, load, run_sweep
from ragirl_ray.store.experts import ExpertFiles
from ragirl_ray.store.folder import Folder
from ragirl_ray.store.record import FORMAT, read_record
from ragirl_ray.store.results import read_results
from ragirl_ray.store.status import read_status
from ragirl_ray.sweep import driver, rivals, training
from ragirl_ray.sweep.cluster import connect, environment
from tests.store.bucket import OFFLINE, bucket
from tests.sweep.support import ROOT, Traps, change, estimates, stamps

POLICIES, SHARDS, FITS = "policies/*", "episodes/*/*", "experts/*/result-*"


@pytest.fixture(scope="module", autouse=True)
def traps(tmp_path_factory, reference):
    traps = Traps(tmp_path_factory.mktemp("traps"))
    with environment(traps.variables | OFFLINE), connect(cpus=2):
        yield traps


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    """Drawing them would take longer than these runs do."""
    monkeypatch.setattr(driver, "write_report", lambda *_: None)


def test_a_moved_run_resumes_with_nothing_to_do(job, moved, reference):
    before = stamps(moved, POLICIES, SHARDS, FITS)
    table = run_sweep(job, moved)
    assert stamps(moved, POLICIES, SHARDS, FITS) == before
    assert estimates(moved) == estimates(reference.out)
    assert len(table) == len(estimates(moved).splitlines()) - 1
    assert not (moved / "earlier").exists()


def test_inverting_a_strangers_run_imports_only_what_the_job_names(job, foreign, reference):
    min(foreign.glob(FITS)).unlink()
    run_sweep(job, foreign, stages=["invert"])
    assert estimates(foreign) == estimates(reference.out)


def test_a_format_1_run_resumes_with_its_policy_and_episodes(tmp_path):
    old = ROOT / "tests/store/format-1"
    out = shutil.copytree(old, tmp_path / "out")
    for path in list(out.glob("*/*6122e2ed*")):  # from release 0.1.0's id to 0.2.0's
        path.rename(path.with_name(path.name.replace("6122e2ed", "975a0019")))
    before = stamps(out, POLICIES, SHARDS)
    run_sweep(read_record(out).settings, out)
    assert stamps(out, POLICIES, SHARDS) == before
    assert read_results(out)[0].training == read_results(old)[0].training
    assert estimates(out / "earlier/001") == estimates(old)
    assert [read_record(place).format for place in (out / "earlier/001", out)] == [1, FORMAT]


def test_damaged_files_are_kept_and_made_again_and_a_new_aversion_is_added(job, moved, reference):
    flipped, cut, gone, *_ = shards = sorted(moved.glob(SHARDS))
    whole = [shard.read_bytes() for shard in shards]
    flipped.write_bytes(whole[0][:500] + bytes([whole[0][500] ^ 1]) + whole[0][501:])
    cut.write_bytes(whole[1][:-100])
    gone.unlink()
    min(moved.glob(FITS)).write_text("{")
    max(moved.glob(POLICIES)).write_bytes(b"my own policy")
    sound = stamps(moved, "policies/coins*", "episodes/*trading*/*", "experts/*-0.[36]-*/result-*")
    change(job, aversion=[0.05, 0.1, 0.3])
    run_sweep(job, moved)
    assert [shard.read_bytes() for shard in shards] == whole
    assert read_results(moved)[1:] == read_results(reference.out)
    assert stamps(moved, POLICIES, SHARDS, FITS).items() > sound.items()
    kept = [file.read_bytes() for file in moved.glob("earlier/**/*") if file.is_file()]
    assert len(kept) == 4 and {b"{", b"my own policy", whole[1][:-100]} < set(kept)


def test_new_inversion_settings_reuse_episodes_and_keep_the_earlier_results(job, moved, reference):
    before = stamps(moved, POLICIES, SHARDS)
    change(job, fix={"temperature": 0.05})
    run_sweep(job, moved)
    assert stamps(moved, POLICIES, SHARDS) == before
    assert read_results(moved)[0].fits[0]["temperature"].fixed
    assert estimates(moved / "earlier/001") == estimates(reference.out)
    assert (moved / "earlier/001/report.html").exists()


def test_fewer_episodes_reuse_the_policy_and_leave_no_old_shard_in_the_dataset(job, moved):
    before, shards = stamps(moved, POLICIES), stamps(moved, "episodes/*trading*/*")
    job.write_text(job.read_text().replace("20400", "1000"))
    run_sweep(job, moved)
    assert stamps(moved, POLICIES) == before
    (trading,) = moved.glob("episodes/*trading*")
    assert ds.dataset(trading).count_rows() == 1000 * 50
    assert read_results(moved)[-1].episodes == 1000
    assert stamps(moved / "earlier/002", SHARDS) == shards


def test_changed_data_edited_source_and_a_users_preference_reach_running_workers(
    job, moved, reference, capsys
):
    def gains_after_sweep():
        run_sweep(job, moved)
        (result,) = read_results(moved)
        episodes = ds.dataset(moved / f"episodes/expert={result.expert}").to_table()
        return result.expert, set(episodes["feature_gain"].to_pylist())

    first = read_results(reference.out)[0].expert
    change(job, only=True, aversion=0.1)
    job.with_name("sure.txt").write_text("0.75")
    expert, gains = gains_after_sweep()
    assert expert == first and 0.75 in gains
    assert "coins:Coins has changed, as shown by sure.txt" in capsys.readouterr().out
    for name in ("estimates.csv", "run.json", f"policies/{first}.safetensors"):
        assert (moved / "earlier/001" / name).read_bytes() == (reference.out / name).read_bytes()

    source = job.with_name("coins.py")
    source.write_text(source.read_text().replace("else self.sure", "else self.sure / 2"))
    change(job, risk="tastes:Wary", fit=["tastes:Wary", "mean-variance"], methods="gmm")
    expert, gains = gains_after_sweep()
    assert expert.startswith("coins-wary-") and 0.375 in gains
    own, built_in = read_results(moved)[0].fits
    assert own.risk == "tastes:Wary"
    assert own["aversion"].estimate == pytest.approx(built_in["aversion"].estimate, abs=0.02)
    assert len(list(moved.glob(POLICIES))) == 5


def test_a_grid_over_a_registered_environment_reaches_callbacks_and_the_table(tmp_path):
    class Toss(gym.Env):  # no worker can import it
        observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

        def __init__(self, config):
            self.prize = config["prize"] + config.worker_index

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {}

        def step(self, action):
            return (
                0,
                action * self.prize * self.np_random.integers(2),
                False,
                False,
                {"fee": action},
            )

    class Notes(tune.Callback):
        seen, waiting, heard = [], [], []

        def on_step_end(self, trials, **_):
            self.waiting.append(len(trials))

        def on_trial_result(self, result, **_):
            self.heard.append(result["steps"])

        def on_trial_complete(self, trial, **_):
            self.seen.append((trial.config["settings"]["env_options.prize"], trial.last_result))

    tune.register_env("toss", Toss)
    keys = yaml.safe_load("""{env: toss, env_options: {prize: {grid_search: [2, 3]}}, horizon: 2,
        weights: {reward: 1, fee: -0.5}, risk: entropic, aversion: 0.5, temperature: 0.3,
        episodes: 301, siblings: 1,
        training: {batch_steps: 200, explore_batches: 3, polish_batches: 2}}""")
    run_sweep({"experiments": [keys], "callbacks": [Notes()]}, tmp_path)
    assert sorted(prize for prize, last in Notes.seen if last["steps"]) == [2, 3]
    assert Notes.waiting[0] == 2, "both should ask for a core at once"
    steps = [progress.steps for result in read_results(tmp_path) for progress in result.training]
    assert sorted(Notes.heard) == sorted(steps)
    assert read_record(tmp_path).settings == {"experiments": [keys]}
    rows = csv.DictReader(estimates(tmp_path).splitlines())
    prizes = {row["expert"]: int(row["setting:env_options.prize"]) for row in rows}
    assert list(prizes.values()) == [2, 3]
    for result in read_results(tmp_path):
        stored = ds.dataset(tmp_path / f"episodes/expert={result.expert}").to_table().to_pydict()
        assert set(stored["feature_reward"]) == {0, prizes[result.expert]}
        assert stored["cluster"] == stored["episode"] and stored["episode"][-1] == 300
        paid = np.array(stored["feature_reward"]) - 0.5 * np.array(stored["feature_fee"])
        assert result.returns.mean == pytest.approx(paid.sum() / 301)
        (fit,) = (fit for fit in result.fits if fit.method == "gmm")
        assert not result.converged and "unconverged" in {found.code for found in fit.findings}
        assert "ok" not in {row.verdict for row in fit.estimates if not row.fixed}


def test_a_beaten_expert_is_marked_or_trained_again_in_any_order(
    job, moved, tmp_path, monkeypatch, capsys
):
    poor, better, *_ = (result.expert for result in read_results(moved))
    files = ExpertFiles(Folder(moved), poor)
    policy = files.policy((trained := files.trained()).policy)
    timid = replace(policy, head=0 * policy.head - 2 * np.eye(policy.head.size)[-1:].astype("f"))
    files.save_policy(timid, True, trained.history)
    change(job, only=True, aversion=[0.1, 0.3], episodes=2_400)
    other = shutil.copytree(moved, tmp_path / "other")

    with monkeypatch.context() as patch:
        patch.setattr(rivals, "ROUNDS", 0)
        rows = [row for row in run_sweep(job, moved).to_pylist() if row["expert"] == poor]
    assert {(row["beaten_by"], row["converged"]) for row in rows} == {(better, False)}
    assert read_status(moved).experts[0].converged is False
    assert f"{poor} by {better}: marked" in capsys.readouterr().out
    before = read_results(moved)[0].returns

    run_sweep(job, moved)
    again, kept = read_results(moved)
    assert (again.expert[:-6], again.started_from, again.beaten_by) == (f"{poor}-r", better, None)
    assert again.returns.mean > before.mean + 0.5
    assert load(moved).expert(poor).probabilities(2, 0)[1] > 0.5
    done = stamps(moved, POLICIES, SHARDS, FITS)
    run_sweep(job, moved)
    assert stamps(moved, POLICIES, SHARDS, FITS) == done

    change(job, aversion=[0.3, 0.1])
    run_sweep(job, other)
    assert read_results(other) == [kept, again]


def test_the_stages_one_by_one_give_the_same_results(job, tmp_path, reference):
    out = tmp_path / "out"
    change(job, only=True, aversion=0.1, resources={"task": {"cpus": 2}})
    with pytest.raises(InputError, match="ragirl train"):
        run_sweep(job, out, stages=["sample"])
    assert not out.exists()
    run_sweep(job, out, stages=["train"])
    assert not stamps(out, SHARDS)
    with pytest.raises(InputError, match="ragirl sample"):
        run_sweep(job, out, stages=["invert"])
    run_sweep(job, out, stages=["sample"])
    assert {expert.stage for expert in read_status(out).experts} == {"sampled"}
    run_sweep(job, out, stages=["invert"])
    assert read_results(out) == read_results(reference.out)[:1]


def test_failed_experts_are_named_and_the_others_are_kept(job, moved, reference):
    fields = yaml.safe_load(job.read_text())
    for stage in ("train", "sample", "invert"):
        broken = {"aversion": 1, "env_options": {"fails_in": stage}}
        fields["experiments"].append(fields["experiments"][0] | broken)
    job.write_text(yaml.safe_dump(fields, sort_keys=False))
    with pytest.raises(WorkError, match="3 of 7 experts") as raised:
        run_sweep(job, moved)
    status = read_status(moved)
    assert status.state == "failed"
    for expert, stage in zip(status.experts[4:], ("train", "sampl", "invert"), strict=True):
        assert f"{expert.expert} failed in {stage}ing: ZeroDivisionError" in str(raised.value)
        assert "coins.py" in (moved / "experts" / expert.expert / "error.txt").read_text()
    assert estimates(moved) == estimates(reference.out)


@pytest.fixture
def cached_misses(monkeypatch):
    """As on NFS: to the driver, a file that it has missed stays missing, unless it writes it."""
    read, write, missed = Folder.read, Folder.write, set()

    def reading(folder, name):
        data = None if folder.path(name) in missed else read(folder, name)
        missed.update([folder.path(name)] * (data is None))
        return data

    def writing(folder, name, data):
        write(folder, name, data)
        missed.discard(folder.path(name))

    monkeypatch.setattr(Folder, "read", reading)
    monkeypatch.setattr(Folder, "write", writing)


def test_a_killed_trial_killed_tasks_and_a_drivers_stale_view_change_nothing(
    job, tmp_path, traps, reference, monkeypatch, cached_misses
):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0.0)
    stages = ("train", "ppo", "sample", "invert")
    for stage in stages:
        traps.set(stage)
    with ThreadPoolExecutor() as threads:
        sweep = threads.submit(run_sweep, job, tmp_path / "out")
        for killing in [
            threads.submit(lambda s=s: traps.caught(s, lambda: not sweep.done()).kill())
            for s in stages
        ]:
            killing.result()
        sweep.result()
    assert estimates(tmp_path / "out") == estimates(reference.out)
    logs = [log.read_text().splitlines() for log in tmp_path.glob("out/tune/*/*/result.json")]
    restored = [
        row for log in logs for row in map(json.loads, log)
        if row["iterations_since_restore"] < row["training_iteration"]
    ]  # fmt: skip
    experts = {row["config"]["expert"] for row in restored}
    assert len(experts) == 2, "both trials should have gone on from their checkpoints"


@pytest.mark.parametrize("need", [{"cpus": 3}, {"memory_gb": 1e6}, {"custom": {"licence": 1}}])
@pytest.mark.parametrize("kind", ["trial", "task"])
def test_work_that_no_node_can_take_is_refused_and_the_folder_is_untouched(job, moved, kind, need):
    before = stamps(moved, "[!.]*")
    change(job, episodes=800, resources={kind: need})
    with pytest.raises(InputError, match=f"resources.{kind}: no node can ever give"):
        run_sweep(job, moved)
    assert stamps(moved, "[!.]*") == before


@pytest.fixture
def s3():
    with bucket() as made:
        yield made


def test_the_run_folder_can_be_on_s3_and_its_key_never_reaches_it(job, reference, s3, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0.0)
    change(job, only=True, aversion=0.1)
    with pytest.raises(InputError, match="s3://absent/small"):
        run_sweep(job, s3.uri("absent/small"))
    run_sweep(job, uri := s3.uri("runs/me@lab/run#2"))
    assert read_results(uri) == read_results(reference.out)[:1]
    assert read_status(uri).state == "finished"
    stored = s3.objects()
    assert all(name.startswith("me@lab/") for name in stored)
    assert all(any(part in name for name in stored) for part in ("tfevents", "checkpoint_0"))
    secrets = [word.encode() for word in (s3.key, s3.secret)]
    secrets += [word.hex().encode() for word in secrets]  # Tune's JSON holds pickles in hex
    assert [name for name, data in stored.items() if any(s in data for s in secrets)] == []

    change(job, episodes=200)
    run_sweep(job, uri)
    assert read_results(uri)[0].episodes == 200
    assert (
        s3.objects()["me@lab/run#2/earlier/001/estimates.csv"]
        == stored["me@lab/run#2/estimates.csv"]
    )
