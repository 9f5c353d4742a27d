import numpy as np
import pytest

from ragirl_ray import tasks
from ragirl_ray.errors import InputError
from ragirl_ray.inference.options import Options
from ragirl_ray.inference.reading import read_evidence
from ragirl_ray.tasks import formulas

FLIPS = {"gain": [10, 20, 10, 30], "loss": [5, 5, 5, 8], "take": [1, 0, 0, 1]}
PUMPS = {"step": [0, 1, 2, 0, 0, 1], "take": [1, 1, 0, 1, 1, 0]}
LEAVE = [{"pays": 0}]


def evidence(log, task, **options):
    return read_evidence(log, Options.of(task=task, action="take", **options)).groups["all"]


def offered(found):
    """[row, action]: each row's (chance, *features) for the outcomes that can happen."""
    mdp = found.odds.mdp
    return [
        [
            sorted((p, *x) for p, x in zip(chances, features, strict=True) if p)
            for chances, features in zip(mdp.probabilities[s], mdp.features[s], strict=True)
        ]
        for s in found.episodes.observations[:, 0].astype(int)
    ]


def taking(*outcomes, **more):
    return {"options": {1: list(outcomes), 0: LEAVE}, **more}


def test_each_row_is_offered_what_the_task_says():
    found = evidence(FLIPS, "coin-flips")
    assert offered(found) == [
        [[(1, 0)], [(0.5, -loss), (0.5, gain)]]
        for gain, loss in zip(FLIPS["gain"], FLIPS["loss"], strict=True)
    ]
    assert found.stated and found.episodes.actions.tolist() == FLIPS["take"]
    assert sorted(found.odds.mdp.start) == [0.25, 0.25, 0.5]


def test_a_plain_zero_names_no_feature_and_the_first_named_comes_first():
    task = {"options": {0: LEAVE, 1: [{"chance": 0.5, "pays": {"z": "gain"}}, {"pays": {"a": 1}}]}}
    assert evidence(FLIPS, task).problem.feature_names == ("z", "a")


def test_rows_whose_options_are_equal_share_a_state():
    log = {"a": [1, 2, 3, 0], "b": [2, 1, 0, 1], "take": [0, 1, 0, 1]}
    assert evidence(log, taking({"pays": "a + b"})).odds.mdp.states == 2


def test_a_balloon_bursts_on_any_pump_as_likely():
    mdp = tasks.started("balloons").mdp
    survives = np.cumprod(mdp.probabilities[:, 1, 1])
    assert survives == pytest.approx(1 - np.arange(1, 13) / 12)
    assert mdp.successors[:, 1, 1].tolist() == list(range(1, 13))
    assert mdp.features[:, 1, 0, 0].tolist() == (-mdp.wealth).tolist() == list(range(0, -60, -5))
    assert mdp.disturbance_names == ("burst",) and mdp.start[0] == 1


def test_without_start_the_first_states_are_those_that_no_row_leads_to():
    task = tasks.read_task("balloons").model_dump(exclude={"start"})
    log = {"step": [0, 1, 2, 4, 0, 1], "take": [1, 1, 0, 1, 1, 0]}
    assert evidence(log, task).odds.mdp.start[[0, 4]] == pytest.approx([2 / 3, 1 / 3])


def test_moves_that_the_task_forbids_are_a_finding():
    log = PUMPS | {"balloon": [0, 0, 0, 1, 2, 2]}
    assert not evidence(log, "balloons", episode="balloon").findings
    wrong = evidence(log | {"step": [0, 2, 4, 0, 0, 2]}, "balloons", episode="balloon")
    assert "100% of the logged moves are impossible" in wrong.findings[0].sentence


def test_tenths_add_up_and_a_state_with_no_option_is_an_end():
    move = {"pays": "x", "next": {"x": "x + 0.1"}}
    task = {"options": {0: move, 1: move}, "available": dict.fromkeys((0, 1), "x < 0.8")}
    mdp = evidence({"x": [0, 0.3, 0.7], "take": [0, 1, 0]}, task).odds.mdp
    assert mdp.successors[:, 0, 0].tolist() == list(range(1, 9)) and mdp.states == 8


def test_labels_can_change_and_columns_that_differ_in_case_stay_apart():
    log = {"phase": ["Open", "open"], "t": [1, 1], "T": [5, 5], "take": [1, 0]}
    move = {"pays": "T - t + 10 * (phase = 'bonus')", "next": {"phase": "'Bonus'"}}
    mdp = evidence(log, taking(move), gamma=0.9).odds.mdp
    assert sorted(mdp.features[:, 1, 0, 0]) == [4, 14]


def test_a_value_is_needed_only_where_its_option_is_available():
    log = {"fare": [3.0, None], "runs": [1, 0], "take": [1, 0]}
    found = evidence(log, taking({"pays": "-ln(fare)"}, available={1: "runs"}))
    assert offered(found) == [[[(1, 0)], [(1, -np.log(3))]], [[(1, 0)], []]]


@pytest.mark.parametrize(
    ("keys", "chosen"),
    [("yes no", ["Yes", "NO"]), ("1 0", [True, False]), ("10 9", [10.0, 9.0]), ("x none", "")],
)
def test_options_match_labels_however_they_are_spelt(tmp_path, keys, chosen):
    take, leave = keys.split()
    (path := tmp_path / "task.yaml").write_text(
        f"options:\n  {take}: [{{pays: 010}}]\n  {leave}:\n    pays: 0"
    )
    found = evidence({"take": chosen or [take, leave]}, path)
    assert found.episodes.actions.tolist() == [1, 0] and offered(found)[0][1] == [(1, 10)]


def test_start_lists_combinations_and_chances():
    start = [{"gain": [1, 2], "loss": [3, 4]}, {"gain": 9, "loss": 9, "chance": 0.6}]
    found = tasks.started(tasks.read_task("coin-flips").model_dump() | {"start": start})
    assert found.places.tolist() == [[1, 3], [1, 4], [2, 3], [2, 4], [9, 9]]
    assert found.mdp.start == pytest.approx([0.1, 0.1, 0.1, 0.1, 0.6])


def test_each_group_holds_only_its_own_states():
    options = Options.of(task="coin-flips", action="take", by="loss", person="who=gain > 15")
    groups = read_evidence(FLIPS, options).groups
    assert {name: each.odds.mdp.states for name, each in groups.items()} == {"5": 2, "8": 1}
    assert groups["5"].people.labels == ("false", "true")
    assert offered(groups["8"]) == [[[(1, 0)], [(0.5, -8), (0.5, 30)]]]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (taking({"chance": "gain / 20", "pays": 1}, {}), r"option 1, outcome 1.* 1\.5 in row 3"),
        (taking({"chance": 0.5, "pays": 1}, {"chance": 0.4}), r"option 1 sum to 0\.9 in row 0"),
        (taking({"chance": 0.7, "pays": 1}, {"chance": 0.7}, {}), r"option 1 sum to 1\.4"),
        (taking({"pays": 1}, {"pays": 2}), "option 1: Only one outcome"),
        (taking({"pays": "gian"}), "option 1, outcome 1, pays.*Did you mean 'gain'"),
        (taking({"pay": "gain"}), "option 1, outcome 1: Unknown key 'pay'. Did you mean 'pays'"),
        (taking({"pays": "1 / (gain - 20)"}), "option 1.*no finite number in row 1"),
        (taking({"pays": "greatest(late, 0)"}), "'late' has no value in row 2"),
        (taking({"pays": 1}, available={1: "gain < 30"}), "option 1, which is not avail.* row 3"),
        (taking({"pays": 1}, available={2: "gain"}), "available: Unknown option '2'"),
        ({"options": {1: {"pays": 1}, 2: LEAVE}}, r"none of the task's options \(1, 2\) in row 1"),
        (taking({"pays": 1, "next": {"gian": 1}}), "next.*Did you mean 'gain'"),
        (taking({"pays": 1, "next": {"gain": "gain + 1"}}), "endless.*'gain' in option 1"),
        (taking({"pays": 1, "next": {}}), "loops.*--gamma"),
        (
            taking({"pays": "ln(loss)", "next": {"loss": "loss - 1"}}, available={1: "loss >= 0"}),
            "in the state loss=0.0, which the task can reach",
        ),
        (taking({"pays": "gain"}, start={"loss": 1}), "`start` must give.*'gain'"),
        (taking({"pays": "frame = 'gian'"}), "option 1.*Unknown label 'gian'"),
        (taking({"pays": "(SELECT 1)"}), "option 1"),
        (taking({"pays": "read_text('x')"}), "Unknown function"),
        ("coin-flip", "no task file coin-flip. Built in: .*coin-flips"),
    ],
)
def test_a_bad_task_is_refused_by_its_place_and_the_row(task, message, monkeypatch):
    monkeypatch.setattr(formulas, "MOST_REACHED", 100)
    with pytest.raises(InputError, match=message):
        evidence(FLIPS | {"late": [1, 1, None, 1], "frame": ["gain"] * 4}, task)


ALIASES = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 30}]\n" for i in range(9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("options:\n  1: [{pays: least(gain, 9)}]", "line 2.*quotes around an expression"),
        ("options:\n  1: [{chance: 0,5, pays: 1}]", "line 2.*quotes"),
        ("options:\n  1: [{pays: 1}]\n  1: [{pays: 2}]", "line 3: the key 1 is repeated"),
        ("options: !!python/object/apply:os.getcwd []", "line 1: could not determine"),
        ("", "must be a mapping"),
        (ALIASES, "at most 1,000,000 values"),
    ],
    ids=range(6),
)
def test_a_file_is_only_data(tmp_path, text, message):
    (path := tmp_path / "task.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        tasks.read_task(path)


def test_as_dynamics_a_task_gives_the_log_its_states_and_action_numbers():
    log = {"step": [0, 1, 0], "take": [1, 1, 1], "ep": [0, 0, 1], "points": [5, -5, 0]}
    options = Options.of(dynamics="balloons", action="take", episode="ep", feature="points")
    found = read_evidence(log, options).groups["all"]
    assert not found.stated and found.odds.mdp.feature_names == ("points",)
    assert found.odds.numbers(found.episodes.observations).tolist() == [0, 1, 0]
    assert found.episodes.actions.tolist() == [1, 1, 1]


def test_a_vast_horizon_is_refused():
    with pytest.raises(InputError, match="horizon: It is at most 10,000"):
        tasks.read_task({"options": {1: {"pays": 1}, 0: LEAVE}, "horizon": 1_000_000_000})


def test_the_most_outcomes_and_the_longest_expression_are_computed():
    many = [{"chance": 1 / 4000, "pays": 1} for _ in range(1998)] + [{"pays": "+".join("x" * 1000)}]
    mdp = tasks.started({"options": {1: many, 0: LEAVE}, "start": {"x": 3}}).mdp
    assert mdp.probabilities[0, 1, -1] == pytest.approx(1 - 1998 / 4000)
    assert mdp.features[0, 1, -1] == 3000
