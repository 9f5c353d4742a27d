"""Which states of a finite MDP lead to which, and smaller MDPs that offer the same choices."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ragirl_ray.mdp import FiniteMDP
from ragirl_ray.tasks.rows import firsts, numbered


def loops(mdp: FiniteMDP) -> bool:
    moves = _moves(mdp, np.zeros(0, int))
    parts = csgraph.connected_components(moves, connection="strong", return_labels=False)
    return bool(parts < moves.shape[0] or moves.diagonal().any())


def reduced(mdp: FiniteMDP, states: np.ndarray) -> tuple[FiniteMDP, np.ndarray]:
    """The MDP cut down to what these states and its start lead to, and their numbers in it.

    States whose options are equal become one.
    """
    seeds = np.flatnonzero(np.bincount(states, minlength=mdp.states) + mdp.start)
    found = csgraph.breadth_first_order(_moves(mdp, seeds), mdp.states, return_predecessors=False)
    kept = np.sort(found[1:])
    parts = mdp.features, mdp.probabilities, mdp.successors, mdp.allowed, mdp.wealth
    arrays = (part.reshape(mdp.states, -1) for part in parts if part is not None)
    alike = numbered(column[kept] for array in arrays for column in array.T)
    chosen = kept[firsts(alike)]
    numbers = np.full(mdp.states + 1, len(chosen))
    numbers[kept] = alike
    return mdp.among(chosen, numbers, np.bincount(alike, mdp.start[kept])), numbers[states]


def follows(mdp: FiniteMDP, states: np.ndarray, actions: np.ndarray | None) -> np.ndarray:
    """[row]: whether a state can come of the row before; by any action, where none is given."""
    move = states[:-1] if actions is None else (states[:-1], actions[:-1])
    ahead = mdp.successors[move].reshape(len(states) - 1, mdp.successors[move][:1].size or 1)
    return np.append(False, (ahead == states[1:, None]).any(1))


def _moves(mdp: FiniteMDP, seeds: np.ndarray) -> sparse.csr_array:
    """[state, state], with one more state that leads to the seeds."""
    onward = mdp.successors < mdp.states
    sources = np.append(np.nonzero(onward)[0], np.full(len(seeds), mdp.states))
    entries = np.ones(len(sources)), (sources, np.append(mdp.successors[onward], seeds))
    return sparse.csr_array(entries, (mdp.states + 1,) * 2)
