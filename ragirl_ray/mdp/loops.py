"""The backup's fixed point among states that lead to each other."""

import numpy as np

from ragirl_ray.mdp.backup import COLDEST, Backup
from ragirl_ray.mdp.linear import accumulate

MOST_SWEEPS = 1000  # of value iteration, before Newton's method takes over
MOST_ROUNDS, BOLD_ROUNDS = 200, 25  # of Newton's method; and before its steps may be shortened
ALMOST_1 = 1 - 1e-9  # Newton's discount, so that a policy that never ends still has a value


def settle(
    backup: Backup, values: np.ndarray, start: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The layer's log-policy and values, or NaN. It may overwrite its own states' `values`.

    Newton's method, which with no aversion is policy iteration, needs few rounds at any discount.
    """
    if np.all(backup.temperature == COLDEST) and _swept(backup, values):
        return backup.chosen(backup.index(values))
    states, batch = backup.layer.states, values.shape[1]
    found = np.full((*backup.layer.successors.shape[1:], batch), np.nan), values[states] * np.nan
    rewards = np.broadcast_to(np.abs(backup.rewards).max((0, 1, 2)), batch)
    left, least, close = np.arange(batch), np.full(batch, np.inf), np.zeros(batch, bool)
    for turn in range(MOST_ROUNDS):
        gamble = backup.gamble(values)
        index = backup.index(values, gamble)
        logs, best = backup.choose(index)
        if start is not None and turn == 0:  # the first round values the earlier policy
            earlier = start[0, states].swapaxes(0, 1)
            logs = np.where(np.isnan(earlier).any((0, 1)), logs, earlier)
            worth = np.exp(logs) * (index - backup.temperature * logs)
            best = np.where(logs > -np.inf, worth, 0).sum(0)
        sure = backup.from_index(best)
        gap = sure - values[states]
        error, size = np.abs(gap).max(0), rewards[left] + np.abs(values).max(0)
        # Newton doubles its digits, so the step after a close one leaves only rounding.
        was_close, close = close, error <= 1e-11 * size
        settled = close & (was_close | (error <= 2e-15 * size)) & (turn > 0)
        # Values that grow for ever come to look settled.
        endless = (backup.gamma > ALMOST_1) & (size > 1e7 * (rewards[left] + backup.temperature))
        for whole, part in zip(found, (logs, sure), strict=True):
            whole[..., left[settled & ~endless]] = part[..., settled & ~endless]
        going = ~(settled | ~np.isfinite(error) | endless & (turn > BOLD_ROUNDS))
        if not going.any():
            break
        flow = backup.slopes(gamble) * (np.exp(logs) * backup.gain(best))
        # Far from the answer, a step is kept to that of a Markov chain, which cannot run away.
        astray = ~(error < least) & ~close | (turn == 0)
        if astray.any():
            flow[..., astray] = _stochastic(flow[..., astray])
        flow *= np.minimum(backup.gamma, ALMOST_1)
        length = np.where(astray & (turn > BOLD_ROUNDS), 0.3, 1)
        least = np.minimum(least, error) if turn else least
        if not going.all():  # the few members that are slow to settle go on alone
            backup, parts = backup.part(going), (left, least, close, length, values, flow, gap)
            left, least, close, length, values, flow, gap = (x.compress(going, -1) for x in parts)
        values[states] += length * accumulate(backup.layer.targets, flow.transpose(2, 1, 0, 3), gap)
    return found


def _swept(backup: Backup, values: np.ndarray) -> bool:
    """Value iteration, and whether it was enough. With no noise, a policy changes only as news
    arrives from state to state, and a sweep carries that far more cheaply than a solve does.
    """
    for _ in range(MOST_SWEEPS):
        before = values[backup.layer.states]
        values[backup.layer.states] = after = backup.from_index(backup.index(values).max(0))
        if (np.abs(after - before).max(0) <= 1e-13 * np.abs(after).max(0)).all():
            return True
    return False


def _stochastic(flow: np.ndarray) -> np.ndarray:
    flow = np.maximum(flow, 0)
    return flow / np.maximum(flow.sum((0, 1)), 1)
