"""Chooses the policy's family, and whether it needs the history, by held-out likelihood."""

from dataclasses import dataclass, replace

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.errors import InputError
from ragirl_ray.inference.evidence.cloning.design import CLOCKS, MOST_LEVELS, Design, Memory
from ragirl_ray.inference.evidence.cloning.held_out import Candidate, held_out
from ragirl_ray.inference.evidence.odds.states import MOST_STATES, ROWS_PER_PAIR, clocks
from ragirl_ray.inference.evidence.sources import Family
from ragirl_ray.steps import counted

MOST_ROWS = 300_000  # to choose on; the chosen policy is then fitted to all
MOST_PARAMETERS = 1_500
TIE = 2.0  # standard errors of the difference in held-out likelihood
SMALL_TABLE = 30  # states, up to which a network can add nothing to a table
ROWS_PER_PARAMETER = 10  # with fewer, a policy learns its own decisions by heart
FEWEST_FOR_MLP = 2_000  # rows


@dataclass(frozen=True)
class Choice:
    chosen: Candidate
    tried: list[Candidate]
    barred: list[Candidate]  # that predict clearly better, but may not be used
    learnable: bool  # whether there are rows enough for the chosen one


def choose(
    episodes: Episodes,
    design: Design,
    choices: int,
    family: Family | None,
    allowed: tuple[Memory, ...],
) -> Choice:
    """The simplest policy that predicts as well as any. `allowed` is the history it may read."""
    sample = episodes.spaced(MOST_ROWS)
    outputs = choices - 1 if choices else episodes.actions.shape[1]

    def learnable(design: Design) -> bool:
        return ROWS_PER_PARAMETER * design.width * outputs <= len(episodes.actions)

    def small(design: Design) -> bool:
        return design.family == "mlp" or design.width * outputs <= MOST_PARAMETERS

    def tried(designs: list[Design]) -> list[Candidate]:
        named = counted(list(filter(small, designs)), lambda d: f"cloning a policy: {d.name}")
        return [held_out(d, sample, choices) for d in named]

    families = _families(design, len(sample.actions), family)
    designs = [d for d in (replace(design, family=f) for f in families) if small(d)]
    possible = any(family in (None, each.family) for each in designs)
    if not possible or sum(map(len, design.levels.values())) > MOST_LEVELS:
        raise InputError(
            f"The policy would be too large: the limits are {MOST_STATES} states for a table, "
            f"{MOST_LEVELS} categories and {MOST_PARAMETERS} parameters. Observe less, or choose "
            "another --policy."
        )
    plain = tried(designs)
    named = [c for c in plain if family in (None, c.design.family)]
    named = [c for c in named if learnable(c.design)] or named
    base = _simplest(named)
    remembering = tried([replace(base.design, memory=m) for m in _memories(base.design, sample)])
    better = [c for c in remembering if c.lead(base) > 0 and learnable(c.design)]
    if (
        not family
        and _simplest([base, *better]).design.memory == "gathered features"
        and base.design.family != "mlp"
    ):
        remembering += tried([replace(design, family="mlp", memory="gathered features")])
        better += remembering[-1:]
    usable = [c for c in better if c.design.memory in allowed]
    chosen = _simplest([base, *usable])
    passed_over = [c for c in plain if family and c not in named]
    passed_over += [c for c in better if c not in usable]
    barred = [c for c in passed_over if c.lead(chosen) > TIE]
    return Choice(chosen, plain + remembering, barred, learnable(chosen.design))


def _families(design: Design, rows: int, wanted: Family | None) -> list[Family]:
    """Simplest first. A family that would only repeat the table is left out unless wanted."""
    states = np.inf if design.states is None else len(design.states)
    one_category = design.observed == len(design.levels) == 1
    linear = design.states is None or (states > 2 and not one_category)
    # Where states hardly recur, a table is slow to fit and has nothing to predict from.
    recurring = rows >= ROWS_PER_PAIR * states or not linear or wanted == "table"
    sensible: dict[Family, bool] = {
        "linear": linear,
        "table": design.states is not None and recurring,
        "mlp": states > SMALL_TABLE and rows >= FEWEST_FOR_MLP and not wanted,
    }
    return [f for f, worth in sensible.items() if worth or (f == wanted and f != "table")]


def _memories(design: Design, episodes: Episodes) -> list[Memory]:
    if design.steps == 1:
        return []
    if design.family == "mlp" and clocks(episodes)[0][: design.observed].any():
        return ["gathered features"]  # it is told the step already
    finer = [clock for clock in CLOCKS[1:] if design.steps > 8 or clock == "every step"]
    return ["step", *finer * (design.family == "table"), "gathered features"]


def _simplest(candidates: list[Candidate]) -> Candidate:
    unbeaten = (c for c in candidates if all(other.lead(c) <= TIE for other in candidates))
    return next(unbeaten, candidates[-1])
