import duckdb
import numpy as np
import pytest

from ragirl_ray.errors import InputError
from ragirl_ray.readers.logs import Columns, read_log
from ragirl_ray.readers.table import database

# Two episodes, with their rows out of order.
ORDER = [4, 1, 0, 3, 2]
LOG = {
    "episode": [1, 1, 1, 2, 2],
    "step": [0, 1, 2, 0, 1],
    "side": ["Buy", "Buy", "Sell", "Sell", "Buy"],
    "held": [1, 1, -1, 0, 2],
    "Unit Price": [10.0, 12.0, 11.0, 20.0, 25.0],
    "won": [True, False, True, True, False],
    "gap": [None, 1, 2, None, 3],
    'a"; --': [5, 6, 7, 8, 9],
}


def read(**options):
    shuffled = {name: [values[i] for i in ORDER] for name, values in LOG.items()}
    return read_log(shuffled, Columns(action="side", **{"feature": "held"} | options))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("-abs(held - prev(held))", [-1, 0, -2, 0, -2]),
        ("-abs(HELD - lag(held))", [-1, 0, -2, 0, -2]),
        ("prev(held, 7)", [7, 1, 1, 7, 0]),
        ("coalesce(lag(held), 7)", [7, 1, 1, 7, 0]),
        ("lag(held, 2, 7)", [7, 7, 1, 7, 7]),
        ("prev(prev(held, 7), 8)", [8, 7, 1, 8, 7]),
        ('"unit price" - prev(unit_price, unit_price)', [0, 2, -1, 0, 5]),
        ("-(side != prev(side))", [-1, 0, -1, -1, -1]),
        ("(side = 'buy') * held", [1, 1, 0, 0, 2]),
        ("won * 2 + (not won)", [2, 1, 2, 2, 1]),
        ("case when won then held else 0.5 end", [1, 0.5, -1, 0, 0.5]),
        ("coalesce(gap, 0) / 2", [0, 0.5, 1, 0, 1.5]),
        ("-held**2", [-1, -1, -1, 0, -4]),
        ("(-(held - 1) ^ 2)", [0, 0, -4, -1, -1]),
        ("(-held)**2", [1, 1, 1, 0, 4]),
        ("1 + -abs(held)**2 * 2", [-1, -1, -1, 1, -7]),
        ("-2**held", [-2, -2, -0.5, -1, -4]),
        ("held--1", [2, 2, 0, 1, 3]),
        ("7.5 // 2 + 0 * held", [3] * 5),
        ("-7 // 2", [-4] * 5),
        ("2 * held // 3 * 3 + 2 * held % 3", [2, 2, -2, 0, 4]),
        ("held!=-1", [1, 1, 0, 1, 1]),
        ("2**-held**2", [0.5, 0.5, 0.5, 1, 1 / 16]),
        ("((held > 0)) * 2 - contains(side, 'ell')", [2, 2, -1, -1, 2]),
        ("gap + held is null or held in (2)", [1, 0, 0, 1, 1]),
        ("cast(unit_price / 10 as int) + '2'::decimal(4, 1)", [3, 3, 3, 4, 4]),
        ("side not in ('sell') and held between -1 and 1 and side like 'B%'", [1, 1, 0, 0, 0]),
        ("-1", [-1] * 5),
        ('a"; --', [5, 6, 7, 8, 9]),
    ],
)
def test_values(expression, expected):
    episodes = read(feature=f"x={expression}").groups["all"]
    assert (episodes.feature_names, episodes.features[:, 0].tolist()) == (("x",), expected)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("hold * 2", "Did you mean 'held'"),
        ("abbs(held)", "Did you mean 'abs'"),
        ("prev(unit_price)", r"prev\(column, first_value\)"),
        ("lag(held, 0)", "looks back"),
        ("side = 'sel'", "Choose from: Buy, Sell"),
        ("side in ('buy', 'hold')", "Unknown label 'hold'"),
        ("case side when 'buy' then 1 when 'sold' then 2 else 0 end", "Unknown label 'sold'"),
        ("'один' = side", "--encoding"),
        ("(" * 900 + "1" + ")" * 900, "too deeply"),
        ("prev()", "Cannot read"),
        ("greatest(gap, 0)", "'gap' has no value in row 2"),
        ("case when won then 1 end", "comes to no value"),
        ("1 / held", "infinite|no value|Cannot compute"),
        ("side * 2", "Cannot compute"),
        ("held +", "Cannot read"),
        ("sum(held)", "Unknown function"),
        ("random()", "Unknown function"),
        ("lag(held) over ()", "OVER"),
        ("(select 1)", "subquery"),
        ("1; select 2", "one expression"),
        ("held from cells", "Unknown column"),
        ("held, held", "one expression"),
        ("1 union select 2", "one expression"),
        ("1+" * 2000 + "1", "limit"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(expression, message):
    with pytest.raises(InputError, match=message):
        read(feature=f"x={expression}")


def test_files_are_out_of_reach(tmp_path):
    (path := tmp_path / "other.csv").write_text("a\n1\n")
    with pytest.raises(InputError, match="subquery"):
        read(feature=f"x=(select a from '{path}')")
    with pytest.raises(duckdb.Error, match="disabled"), database() as connection:
        connection.execute(f"select a from read_csv('{path}')").fetchall()


def test_the_first_steps_value_is_noted():
    assert any("before an episode's first is 0" in n for n in read(feature="x=prev(held)").notes)


def test_observations_can_be_expressions_and_categories():
    episodes = read(observe=("last=prev(side)", "held=text(held)", "won")).groups["all"]
    assert episodes.observations.T.tolist() == [[0, 1, 1, 0, 2], [2, 2, 0, 1, 3], [1, 0, 1, 1, 0]]
    assert episodes.categories == (0, 1)


def test_a_books_shifts_give_together_what_they_give_apart():
    w, ret = np.random.default_rng(0).normal(size=(2, 30))
    features = "pnl=w*ret", "fee=-abs(w - prev(w))", "late=lag(w, 2, 1)*ret"
    columns = Columns(action="w", exogenous="ret", feature=features)
    book = read_log({"w": w, "ret": ret}, columns).books["all"]
    shifts = np.random.default_rng(1).normal(size=(3, 30, 1))
    for moved, found in zip(w + shifts[..., 0], book.features(shifts), strict=True):
        expected = moved * ret, -abs(np.diff(moved, prepend=0)), np.r_[1, 1, moved[:-2]] * ret
        assert pytest.approx(np.array(expected)) == found.T
