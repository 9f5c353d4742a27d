"""What the estimators share: the evidence's states and policy, and what checks find in them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from ragirl_ray.episodes import Episodes
from ragirl_ray.estimates import Finding, Fit, Prediction
from ragirl_ray.inference.checks import log, odds, policy
from ragirl_ray.inference.cloning import Clone, cloned
from ragirl_ray.inference.cloning.choice import Choice
from ragirl_ray.inference.cloning.known import Given
from ragirl_ray.inference.evidence import Evidence
from ragirl_ray.inference.observed import Observed
from ragirl_ray.inference.odds.states import States, states_of
from ragirl_ray.inference.odds.supplied import Finite
from ragirl_ray.inference.preparation import prepared


@dataclass(frozen=True, eq=False)
class Case:
    """Each part is worked out when it is first needed, and once."""

    evidence: Evidence
    actions: int = 0  # how many there are; 0 for continuous ones, or where the policy says

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        return cls(evidence) if evidence.policy else cls(*prepared(evidence))

    @cached_property
    def states(self) -> States | None:
        return states_of(self.evidence)

    @property
    def odds(self) -> Finite | None:
        if self.states is None:
            return None
        mdp, supplied = self.states.task, self.states.supplied
        return Finite(
            mdp, supplied.places if supplied else self.states.grid[0], stated=self.evidence.stated
        )

    @cached_property
    def observed(self) -> Observed:
        if self.evidence.policy:
            return Observed(self.evidence.policy)
        if self.evidence.probabilities is not None:
            return Given.of(self.evidence.episodes, self.evidence.probabilities)
        return self._cloning[0]

    @property
    def clone(self) -> Clone | None:
        return self.observed if isinstance(self.observed, Clone) else None

    @property
    def predictions(self) -> list[Prediction]:
        if not self.clone:
            return []
        choice = self._cloning[1]
        return [c.prediction.model_copy(update={"used": c is choice.chosen}) for c in choice.tried]

    @cached_property
    def obstacle(self) -> Finding | None:
        """What makes any fit pointless."""
        if not self._logged_outcomes:
            return None
        episodes = self.evidence.episodes
        return log.constant_scale(episodes, self.evidence.problem) or log.padding(episodes)

    def findings(self, fit: Fit) -> list[Finding]:
        """All that the checks of the evidence have against a fit."""
        found = [*self.evidence.findings, *self._of_log]
        if fit.method == "gmm":
            found += self._of_policy
        if self.states and fit.gradients == "counted":
            found.append(odds.not_markov(self.states))
        if self._logged_outcomes:
            found.append(log.no_risk(self._luck, self.evidence.problem, fit))
        return list(filter(None, found))

    @property
    def _logged_outcomes(self) -> bool:
        return not (self.evidence.policy or self.evidence.dynamics)

    @cached_property
    def _luck(self) -> float:
        return log.luck(self.evidence.episodes)

    @cached_property
    def _cloning(self) -> tuple[Clone, Choice]:
        return cloned(self.evidence, self.actions)

    @cached_property
    def _seen(self) -> Episodes:
        return self.observed.pilot(self.evidence.episodes)

    @cached_property
    def _of_log(self) -> list[Finding | None]:
        evidence, found = self.evidence, []
        if evidence.policy or evidence.stated:
            return []
        if self._logged_outcomes:
            found.append(log.late_reward(evidence.episodes))
        elif self.states:
            found += [
                check(evidence.episodes, self.states)
                for check in (odds.impossible, odds.unlike_task)
            ]
        if not evidence.people and self.clone:  # people differ, so their past always predicts
            found.append(policy.hidden_state(self.clone.policy, self._seen))
        return found

    @cached_property
    def _of_policy(self) -> list[Finding | None]:
        seen = self.observed.policy, self._seen
        found = [policy.aimless(*seen)]
        if isinstance(self.observed, Given):
            found.append(policy.miscalibrated(*seen))
        if not self.evidence.policy:
            found.append(policy.not_gaussian(*seen))
        if self.clone:
            found += [check(self._cloning[1]) for check in (policy.overfitted, policy.outpredicted)]
        return found
