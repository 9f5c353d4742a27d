"""A policy fitted to a log: behavioural cloning."""

from dataclasses import dataclass

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Prediction
from ragirl_ray.inference.evidence.cloning.choice import Choice, choose
from ragirl_ray.inference.evidence.cloning.clone import Clone
from ragirl_ray.inference.evidence.cloning.design import CLOCKS, Design, with_history
from ragirl_ray.inference.evidence.cloning.fitting import Decisions, fit_policy
from ragirl_ray.inference.evidence.odds.states import horizon_of
from ragirl_ray.inference.evidence.sources import Family

__all__ = ["Clone", "Cloning", "cloned"]


@dataclass(frozen=True, eq=False)
class Cloning:
    clone: Clone
    choice: Choice  # among the families that were tried

    @property
    def predictions(self) -> list[Prediction]:
        tried, chosen = self.choice.tried, self.choice.chosen
        return [each.prediction.model_copy(update={"used": each is chosen}) for each in tried]


def cloned(
    episodes: Episodes, gamma: float, actions: int, family: Family | None, can_sample: bool
) -> Cloning:
    """The simplest policy that predicts as well as any. Continuous actions are counted as 0.

    It may read its gains so far only where its gradient can be sampled.
    """
    history, allowed = with_history(episodes, gamma), CLOCKS if horizon_of(episodes) else ()
    allowed = (*CLOCKS, "gathered features") if can_sample else allowed
    choice = choose(history, Design.of(history), actions, family, allowed)
    design = choice.chosen.design
    policy = fit_policy(Decisions.of(design, history, actions)[0], choice.chosen.start)
    return Cloning(Clone(policy, design, gamma, episodes.action_labels), choice)
