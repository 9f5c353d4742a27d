import numpy as np
import pytest

from ragirl_ray import InputError, risk
from ragirl_ray.rllib.ledger import LONGEST, Ledger, Piece
from ragirl_ray.rllib.premium import Premium
from tests.rllib import wagers
from tests.rllib.trained import label


def leaning(amount):
    """Even odds, but for a lean that depends on the offer, the round and the gains."""

    def policy(rewards, offer):
        bets = 0.5 + amount * np.sin(1 + 2 * offer + len(rewards) + 3 * sum(rewards))
        return 1 - bets, bets

    return policy


@pytest.mark.parametrize("name", wagers.AVERSIONS)
def test_the_pay_has_the_gradient_of_the_objective(name):
    aversion, measure = wagers.AVERSIONS[name], risk.measure(label(name))
    listed = wagers.episodes(leaning(0))  # each chance is a whole number of 12,800ths
    batch = [np.array(rewards) for p, rewards, _ in listed for _ in range(round(12_800 * p))]
    premium = Premium(measure, aversion, wagers.GAMMA, batch)

    def paid(policy):
        total = 0
        for chance, rewards, surprises in wagers.episodes(policy):
            rewards = np.array(rewards)
            last = len(rewards) - 1  # the episode comes in two pieces
            pieces = premium.of(rewards[:last], 0, False), premium.of(rewards, last, True)
            steps = rewards + np.concatenate(pieces) + wagers.TEMPERATURE * np.array(surprises)
            total += chance * wagers.discounted(steps)
        return total

    up, down = leaning(1e-5), leaning(-1e-5)
    slope = wagers.objective(up, name, aversion) - wagers.objective(down, name, aversion)
    assert paid(up) - paid(down) == pytest.approx(slope, rel=1e-5) and abs(slope) > 1e-7
    entropy = wagers.objective(leaning(0), "mean-variance", 0) - premium.returns.mean()
    assert premium.value + entropy == pytest.approx(wagers.objective(leaning(0), name, aversion))


@pytest.mark.parametrize("name", wagers.AVERSIONS)
def test_no_aversion_pays_nothing_and_a_vanished_discount_stays_finite(name):
    batch = list(np.random.default_rng(0).normal(1, 1, (20, 2_000)))
    neutral, averse = (Premium(risk.measure(name), each, 0.5, batch) for each in (0, 0.5))
    assert np.abs(neutral.of(batch[0], 0, True)).max() < 1e-6
    assert np.abs(averse.of(batch[0], 0, True)).max() < 100


def piece(name, first, rewards, ended):
    return Piece(name, first, np.column_stack([rewards, np.zeros(len(rewards))]), ended)


def test_the_ledger_joins_pieces_and_keeps_enough_whole_batches():
    ledger = Ledger(2)
    ledger.enter(
        [piece("a", 2, [3], False), piece("a", 0, [1, 2], False), piece("b", 0, [7], True)]
    )
    known = ledger.enter([piece("a", 3, [4], True), piece("gap", 5, [1], True)])
    assert list(known) == ["a"]
    assert [list(paid[:, 0]) for paid in ledger.whole] == [[7], [1, 2, 3, 4]]
    ledger.enter([piece(name, 0, [0], True) for name in "cde"])
    assert len(ledger.whole) == 3 and not ledger.begun
    with pytest.raises(InputError, match="time limit"):
        Ledger(2).enter([piece("endless", 0, np.zeros(LONGEST + 1), False)])
