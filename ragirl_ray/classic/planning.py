"""Risk-neutral planning on sparse matrices: the forward problem that the classic methods invert."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError, WorkError
from ragirl_ray.mdp import FiniteMDP

SWEEPS = 100_000  # of value iteration, before it is given up


class Planner:
    """An MDP and a discount. Rewards are [state, action]; policies are [step, state, action].

    Without a horizon a policy has one step, which stands for all of them.
    """

    def __init__(self, mdp: FiniteMDP, gamma: float) -> None:
        if not 0 < gamma <= 1:
            raise InputError(f"gamma must be above 0 and at most 1, not {gamma}.")
        self.mdp, self.gamma = mdp, gamma
        pairs, outcomes = mdp.states * mdp.actions, mdp.successors.shape[2]
        chances = mdp.probabilities.astype(float)
        chances /= chances.sum(-1, keepdims=True)  # rounding must not pass for a chance of ending
        entries = chances.ravel(), (np.repeat(np.arange(pairs), outcomes), mdp.successors.ravel())
        self.moves = sparse.csr_array(entries, (pairs, mdp.states + 1))[:, :-1]  # [pair, next]
        self.moves.eliminate_zeros()
        self.features = np.einsum("sak,sakf->saf", chances, mdp.features)

    def ahead(self, values: np.ndarray) -> np.ndarray:
        """Values [state, ...] to each action's expected next value [state, action, ...]."""
        return (self.moves @ values).reshape(self.mdp.states, self.mdp.actions, *values.shape[1:])

    def chain(self, choices: np.ndarray) -> sparse.csr_array:
        """[state, next]: the transition matrix of the choices [state, action]."""
        mixing = sparse.kron(sparse.eye_array(self.mdp.states), np.ones((1, self.mdp.actions)))
        chain = sparse.csr_array(mixing @ sparse.diags_array(choices.ravel()) @ self.moves)
        chain.eliminate_zeros()
        return chain

    def values(self, choices: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        """[state, ...]: the value of keeping to the choices, for rewards [state, action, ...]."""
        system = sparse.eye_array(self.mdp.states) - self.gamma * self.chain(choices)
        try:
            factors = splu(system.tocsc())
            lifetimes = factors.solve(np.ones(self.mdp.states))
        except RuntimeError:
            lifetimes = np.array([np.inf])
        if not np.abs(lifetimes).max() < 1e12:
            raise InputError("From some state the policy never ends, so gamma must be below 1.")
        return factors.solve(np.einsum("sa,sa...->s...", choices, rewards))

    def totals(self, policy: np.ndarray) -> np.ndarray:
        """[feature]: the discounted features that a policy expects from the start."""
        if self.mdp.horizon is None:
            return self.mdp.start @ self.values(policy[0], self.features)
        visits, totals = self.mdp.start, np.zeros(self.features.shape[-1])
        arrivals = self.moves.T
        for choices in np.broadcast_to(policy, (self.mdp.horizon, *policy.shape[1:])):
            taken = (visits[:, None] * choices).ravel()
            totals += taken @ self.features.reshape(len(taken), -1)
            visits = self.gamma * (arrivals @ taken)
        return totals

    def best(self, rewards: np.ndarray) -> np.ndarray:
        """The optimal actions [step, state], by value iteration."""
        values, steps = np.zeros(self.mdp.states), []
        for _ in range(self.mdp.horizon or SWEEPS):
            worth = rewards + self.gamma * self.ahead(values)
            before, values = values, worth.max(1)
            if self.mdp.horizon:
                steps.append(worth.argmax(1))
            elif np.abs(values - before).max() <= 1e-12 * np.abs(values).max():
                return worth.argmax(1)[None]
        if not steps:
            raise WorkError(f"Values had not settled after {SWEEPS} sweeps. Lower gamma.")
        return np.array(steps[::-1])

    def soft_best(self, rewards: np.ndarray) -> tuple[np.ndarray, float]:
        """The policy that maximises reward plus causal entropy, and that maximum."""
        values, steps = np.zeros(self.mdp.states), []
        if self.mdp.horizon:
            for _ in range(self.mdp.horizon):
                logs, values = self._soft_step(rewards, values)
                steps.append(logs)
            return np.exp(steps[::-1]), float(self.mdp.start @ values)
        if self.gamma == 1:
            raise InputError("Entropy can be gathered for ever: give a horizon, or gamma below 1.")
        for _ in range(SWEEPS):  # policy iteration, which needs a few rounds at any discount
            logs, improved = self._soft_step(rewards, values)
            if np.abs(improved - values).max() <= 1e-12 * (1 + np.abs(values).max()):
                return np.exp(logs)[None], float(self.mdp.start @ improved)
            values = self.values(np.exp(logs), rewards - logs)
        raise WorkError("Soft policy iteration did not settle. Lower gamma.")

    def _soft_step(self, rewards: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        worth = rewards + self.gamma * self.ahead(values)
        top = worth.max(1)
        excess = worth - top[:, None]
        spread = np.log(np.exp(excess).sum(1))
        return excess - spread[:, None], top + spread


def as_choices(mdp: FiniteMDP, actions: np.ndarray) -> np.ndarray:
    """A user's policy, one action for each state, checked and as probabilities [state, action]."""
    actions = np.asarray(actions)
    if actions.shape != (mdp.states,):
        raise InputError(
            f"The policy must give one action for each of the {mdp.states} states, "
            f"but its shape is {actions.shape}."
        )
    choices = actions[:, None] == np.arange(mdp.actions)
    if len(wrong := np.flatnonzero(~choices.any(1))):
        raise InputError(
            f"The policy takes action {actions[wrong[0]]} in state {wrong[0]}, "
            f"but actions are whole numbers from 0 to {mdp.actions - 1}."
        )
    return choices.astype(float)


def observed_totals(mdp: FiniteMDP, episodes: Episodes, gamma: float) -> np.ndarray:
    """[feature]: the mean discounted features of whole episodes in this MDP."""
    if sorted(episodes.feature_names) != sorted(mdp.feature_names):
        raise InputError(
            f"The episodes' features are {episodes.feature_names}, "
            f"but the MDP's are {mdp.feature_names}."
        )
    if mdp.horizon and episodes.lengths.max() > mdp.horizon:
        raise InputError(
            f"An episode has {episodes.lengths.max()} steps, past the horizon of {mdp.horizon}."
        )
    early = episodes.cut_off & (episodes.lengths != mdp.horizon)
    if np.mean(early * gamma**episodes.lengths) > 1e-3:
        raise InputError(
            f"{early.sum()} episodes were cut off, so their features fall short of the expert's. "
            "This method needs finished episodes."
        )
    order = [episodes.feature_names.index(name) for name in mdp.feature_names]
    return (float(gamma) ** episodes.steps @ episodes.features)[order] / len(episodes)
