"""`infer`'s options, and what it records of them."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from scipy.special import expit
from threadpoolctl import threadpool_info, threadpool_limits

import ragirl_ray
from ragirl_ray import InputError, tasks
from ragirl_ray.inference import analysis
from ragirl_ray.inference.options import Options
from ragirl_ray.inference.reading import read_evidence

rng = np.random.default_rng(0)
GAIN, LOSS = rng.integers(10, 14, (2, 400))
CHANCE = expit(GAIN - LOSS - 1)
TOOK = np.where(rng.random(400) < CHANCE, 1, 0)
LOG = {"gain": GAIN, "loss": LOSS, "took": TOOK, "p0": 1 - CHANCE, "p1": CHANCE}
LOG["won"] = TOOK * np.where(rng.random(400) < 0.5, GAIN, -LOSS)
STATED = {"task": "coin-flips", "action": "took", "risk": "entropic"}
LOGGED = {"episode": "row", "observe": ["gain", "loss"], "action": "took", "feature": "won"}


def evidence(log=LOG, **options):
    return read_evidence(log, Options.of(**options)).groups["all"]


def test_a_known_policy_is_the_same_from_columns_and_from_a_function():
    def policy(seen):
        return expit((seen[:, :1] - seen[:, 1:] - 1) * [-1, 1])

    logged = evidence(probability=["p0", "p1"], **LOGGED).policy.values
    assert logged == pytest.approx(evidence(policy=policy, **LOGGED).policy.values)


def test_people_may_number_their_episodes_alike_and_carry_their_covariates():
    log = {"who": ["b", "a", "a", "b"], "age": [30, 20, 20, 30], "ep": [1, 1, 1, 1]}
    log |= {"took": [0, 1, 0, 1], "won": [0, 1, 0, 2]}
    parts = {"episode": "ep", "step": "t=(row > 1) + 0", "action": "took", "feature": "won"}
    found = evidence(log, person="who", effect="aversion ~ AGE", **parts)
    assert found.people.labels == ("a", "b") and found.episodes.clusters.tolist() == [0, 1]
    assert found.people.covariates.column(0).to_pylist() == [20, 20, 30, 30]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (STATED | {"feature": "won"}, "Leave out --feature"),
        (STATED | {"effect": "aversion ~ gain"}, "Give --person"),
        (STATED | {"person": "gain", "cluster": "loss"}, "Leave out --cluster"),
        (STATED | {"person": "gain", "types": "two"}, "whole number from 1, or auto"),
        (STATED | {"persn": "gain"}, "Did you mean 'person'"),
        (STATED | {"method": "mle"}, "Unknown method"),
        (STATED | {"fix": "aversion=0"}, "dict of numbers"),
        ({"task": "coin-flips"}, "Give --action"),
        (LOGGED | {"probability": "p1"}, "--probability 2 times.*0, 1"),
        (LOGGED | {"probability": ["p0", "p1"], "policy": "mlp"}, "Leave out --policy"),
    ],
)
def test_options_that_disagree_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        ragirl_ray.infer(LOG, **options)


def test_an_unusable_folder_is_refused_before_the_log_is_read(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="file/out"):
        ragirl_ray.infer(tmp_path / "no log.csv", out=tmp_path / "file/out", **STATED)


def test_the_fit_has_one_thread(monkeypatch):
    seen, estimate = [], analysis.estimate

    def counting(*arguments):
        seen.extend(pool["num_threads"] for pool in threadpool_info())
        return estimate(*arguments)

    monkeypatch.setattr(analysis, "estimate", counting)
    with threadpool_limits(2):
        ragirl_ray.infer(LOG, **STATED)
    assert set(seen) == {1}


def doubled(mdp):
    return replace(mdp, features=2 * mdp.features)


BALLOON = tasks.started("balloons").mdp
PUMPS = {"step": [0, 1, 0], "pump": [1, 0, 0], "payoff": [5, 0, 0], "ep": [0, 0, 1]}
PUMPED = {"episode": "ep", "observe": "step", "action": "pump", "feature": "payoff"}
SURE = {"options": {1: {"pays": "gain"}, 0: {"pays": "loss"}}}


@pytest.mark.parametrize(
    ("log", "options", "name", "values"),
    [
        (LOG, STATED, "task", [SURE, SURE | {"wealth": 1}]),
        (PUMPS, PUMPED, "dynamics", [BALLOON, doubled(BALLOON)]),
        (LOG, LOGGED, "policy", [lambda seen: seen, lambda seen: -seen]),
    ],
    ids=["task", "dynamics", "policy"],
)
def test_another_input_never_replaces_a_result(log, options, name, values, tmp_path, monkeypatch):
    """Not even where the estimates are the same, as they are when nothing can be fitted."""
    why = analysis.Reason.UNFITTED.found("Nothing.")
    monkeypatch.setattr(analysis, "estimate", lambda *given: analysis.unfitted(*given, why))
    monkeypatch.setattr(analysis, "write_report", lambda *_: None)
    for value, shelves in zip([values[0], *values], [0, 0, 1], strict=True):
        ragirl_ray.infer(log, out=tmp_path, **options | {name: value})
        assert len(list(tmp_path.glob("earlier/*/model/model.json"))) == shelves


def test_the_command_records_itself_and_needs_neither_ray_nor_torch(tmp_path):
    pyarrow.csv.write_csv(pa.table(LOG), tmp_path / "log.csv")
    program = (
        "import sys\nfrom ragirl_ray.cli import main\n"
        "try: main()\nfinally: assert not {'ray', 'torch'} & set(sys.modules)"
    )
    words = ["infer", "log.csv", "--task", "coin-flips", "--action", "took", "--out", "run"]
    words += ["--risk", "entropic", "--method", "likelihood"]
    subprocess.run([sys.executable, "-c", program, *words], cwd=tmp_path, check=True)
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert record["typed"] == ["ragirl", *words] and record["rows"] == 400
    assert record["settings"]["method"] == ["likelihood"]
    assert set(record["inputs"]) == {"log.csv", "task"}


def test_a_step_that_would_order_nothing_is_refused():
    moves = {"go": {"pays": "x", "next": {"x": "least(x + 1, 2)"}}, "stop": {"pays": 0}}
    log = {"x": [1, 0], "t": [1, 0], "did": ["stop", "go"]}
    with pytest.raises(InputError, match="Give --episode too"):
        evidence(log, task={"options": moves}, action="did", step="t")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (STATED | {"policy": "linear"}, "--policy needs --method gmm"),
        (STATED | {"known": "gain"}, "Leave out --known"),
        (STATED | {"action_type": "continuous"}, "Leave out --action-type"),
        (LOGGED | {"person": "gain", "probability": ["p0", "p1"]}, "Leave out --probability"),
    ],
)
def test_an_option_that_the_fit_would_not_use_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        evidence(**options)
