"""Risk-neutral planning: the forward problem that the classic methods invert."""

import numpy as np
from scipy import sparse

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError, WorkError
from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.mdp.bellman import Solution, backward
from ragirl_ray.mdp.layers import Layer
from ragirl_ray.mdp.linear import accumulate
from ragirl_ray.risk.mean_variance import MeanVariance
from ragirl_ray.risk.objective import Objective


class Planner:
    """An MDP and a discount. Rewards are [state, action]; policies are [step, state, action].

    Without a horizon a policy has one step, which stands for all of them. An unavailable action
    looks like an available one, so it is no rival to any.
    """

    def __init__(self, mdp: FiniteMDP, gamma: float) -> None:
        if not 0 < gamma <= 1:
            raise InputError(f"gamma must be above 0 and at most 1, not {gamma}.")
        self.mdp, self.gamma = mdp, gamma
        self.layer = Layer.of(mdp, np.arange(mdp.states))
        by_state = np.arange(mdp.states * mdp.actions).reshape(mdp.actions, -1).T.ravel()
        self.moves = self.layer.moves[by_state, :-1]  # [state and action, next]
        self.features = np.einsum("kas,kasf->saf", self.layer.chances[..., 0], self.layer.features)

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
        flow = self.gamma * choices[..., None, None] * self.layer.chances.transpose(2, 1, 0, 3)
        now = np.einsum("sa,sa...->s...", choices, rewards)
        found = accumulate(self.layer.targets, flow, np.c_[np.ones(len(now)), now])
        if not np.abs(found[:, 0]).max() < 1e12:  # the discounted length of an episode
            raise InputError("From some state the policy never ends, so gamma must be below 1.")
        return found[:, 1:].reshape(now.shape)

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
        """The optimal actions [step, state]."""
        return self._solved(rewards, 0.0).log_policy[..., 0].argmax(2)

    def soft_best(self, rewards: np.ndarray) -> tuple[np.ndarray, float]:
        """The policy that maximises reward plus causal entropy, and that maximum."""
        if self.gamma == 1 and not self.mdp.horizon:
            raise InputError("Entropy can be gathered for ever: give a horizon, or gamma below 1.")
        found = self._solved(rewards, 1.0)
        return np.exp(found.log_policy[..., 0]), float(self.mdp.start @ found.values[:, 0])

    def _solved(self, rewards: np.ndarray, temperature: float) -> Solution:
        objective = Objective(MeanVariance(), np.zeros(0), 0.0, temperature, self.gamma)
        self.mdp.refresh()
        found = backward(self.mdp, objective, rewards=rewards)
        if np.isnan(found.values).any():
            raise WorkError("The values of the best policy do not settle. Lower gamma.")
        return found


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
    if len(wrong := np.flatnonzero((choices & ~mdp.allowed).any(1))):
        raise InputError(f"The policy takes an unavailable action in state {wrong[0]}.")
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
