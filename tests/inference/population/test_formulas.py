"""Effects' formulas, and populations that are drawn from rather than fitted."""

import numpy as np
import pyarrow as pa
import pytest

from ragirl_ray.errors import InputError
from ragirl_ray.inference.estimators.population import Population, effect_columns
from ragirl_ray.inference.estimators.population.formula import effect_terms, name_of, values_of
from ragirl_ray.model.problem import Problem
from ragirl_ray.risk import preference

TABLE = pa.table(
    {
        "Mood state": ["calm", "tense", "calm", "a:b[1]"],
        "dose": [0, 10, 2, 10],
        "age": [20.0, 30.0, 40.0, 50.0],
        "ill": [True, False, False, True],
        "gap": [1.0, None, 2.0, 3.0],
    }
)
PARAMETERS = Problem(("payoff",)).parameters(preference("entropic"))
BASE = {"weight:payoff": 1, "temperature": 2.0}


def design(formula):
    terms = effect_terms([f"Aversion ~ {formula}"], TABLE, PARAMETERS)["aversion"]
    return {name_of(term): values_of(term, TABLE).tolist() for term in terms}


def test_columns_are_found_with_spaces_and_in_any_letter_case():
    assert effect_columns(["a ~ `mood STATE` * log(Age)", "b~age"]) == ["mood STATE", "age"]
    assert design("C(`mood STATE`, 'Calm')") == {
        "Mood state[T.a:b[1]]": [0, 0, 0, 1],
        "Mood state[T.tense]": [0, 1, 0, 0],
    }


def test_numbers_are_slopes_from_zero_or_else_from_their_mean():
    assert design("dose * age + ill") == {
        "dose": [0, 10, 2, 10],
        "age": [-15, -5, 5, 15],
        "ill": [1, 0, 0, 1],
        "dose:age": [0, -50, 10, 150],
    }
    assert list(design("C(dose)")) == ["dose[T.2]", "dose[T.10]"]
    assert list(design("C(dose, contr.treatment(10))")) == ["dose[T.0]", "dose[T.2]"]
    assert np.std(design("scale(age)")["scale(age)"], ddof=1) == pytest.approx(1)


def test_a_base_and_a_centre_are_honoured():
    assert design("center(age, 25)") == {"center(age, 25)": [-5, 5, 15, 25]}
    logs = np.log10(TABLE["age"])
    for typed in ("log(age, 10)", "log(age, base=10)"):
        assert design(typed) == {"log(age, 10)": pytest.approx(logs - logs.mean())}


@pytest.mark.parametrize("form", ["{}", "{{{}}}", "I({})", "C(dose, {})", "log({})", "`{}`"])
def test_a_formula_runs_no_code(form, tmp_path):
    with pytest.raises(InputError):
        design(form.format(f"open('{tmp_path}/ran', 'w')"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("", "needs a parameter and a column"),
        ("1", "needs a parameter and a column"),
        ("Mood state", "backticks"),
        ("dose + (1 | person)", "without being asked"),
        ("dose ~ age", "not a formula"),
        ("agee", "Did you mean 'age'"),
        ("gap", "missing in 1 rows"),
        ("log(dose)", "above 0"),
        ("scale(`Mood state`)", "must hold numbers"),
        ("C(dose, 7)", "Unknown level"),
        ("C(dose, levels=2)", "Unknown level"),
        ("0 + C(dose)", "drops the constant"),
        ("age - 1", "drops the constant"),
        ("scale(age, 25)", "cannot use"),
        ("log(age, dose)", "cannot use"),
        ("log(age, 1)", "cannot use"),
        ("center(age, scale=2)", "cannot use"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(formula, cause):
    with pytest.raises(InputError, match=cause):
        design(formula)


def test_drawn_people_have_the_centres_spreads_and_effects_that_were_set():
    people, table = np.arange(20_000).repeat(2), pa.table({"late": [0, 1] * 20_000})
    values = BASE | {"aversion": -0.1, "spread:aversion": 0.3, "spread:temperature": 0.5}
    values |= {"effect:temperature:late": 0.4, "spread:effect:temperature:late": 0.2}
    values |= {"correlation:temperature:aversion": 0.6}
    planned = Population.planned(PARAMETERS, values, ["temperature ~ late"], table)
    stored = Population.model_validate_json(planned.model_dump_json())
    drawn = stored.drawn(people, table, np.random.default_rng(0))
    early, late = np.log(drawn["temperature"]).reshape(-1, 2).T
    own = np.array([drawn["aversion"][::2], early, late - early])
    assert own.mean(1) == pytest.approx([-0.1, np.log(2), 0.4], abs=0.015)
    assert own.std(1) == pytest.approx([0.3, 0.5, 0.2], rel=0.03)
    assert np.corrcoef(own)[0, 1:] == pytest.approx([0.6, 0], abs=0.03)
    assert (drawn["weight:payoff"] == 1).all()


def test_types_are_drawn_by_their_shares():
    values = BASE | {"type:1:aversion": 0.3, "type:2:aversion": 0.7, "type:1:share": 0.2}
    planned = Population.planned(PARAMETERS, values)
    drawn = planned.drawn(np.arange(10_000), None, np.random.default_rng(0))["aversion"]
    assert set(drawn) == {0.3, 0.7} and (drawn == 0.3).mean() == pytest.approx(0.2, abs=0.015)
    assert planned.truth()["type:2:share"] == 0.8
    assert planned.having({"aversion": 0.5}).truth()["type:2:aversion"] == 0.5


@pytest.mark.parametrize(
    "values",
    [
        {"spread:aversoin": 1},
        {"spread:aversion": -1},
        {"temperature": -1},
        {"effect:aversion:age": 1},
        {"type:1:share": 0.7, "type:2:share": 0.7},
    ],
)
def test_impossible_values_are_refused(values):
    with pytest.raises(InputError):
        Population.planned(PARAMETERS, BASE | values)
