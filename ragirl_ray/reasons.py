"""Why `ok` may be withheld. docs/assumptions.md says when each reason is found."""

from collections.abc import Iterable
from enum import StrEnum

from ragirl_ray.estimates import Finding


class Reason(StrEnum):
    # The model is rejected:
    UNEXPLAINED = "unexplained"
    BEATEN = "beaten"
    NOT_EXOGENOUS = "not-exogenous"
    # The data cannot tell:
    UNBOUNDED = "unbounded"
    BOUNDS = "bounds"
    SIGN = "sign"
    CONFOUNDED = "confounded"
    FEW_DATA = "few-data"
    OPTIMISER = "optimiser"
    DISAGREE = "disagree"
    # The log is not what the method takes it for:
    HIDDEN_STATE = "hidden-state"
    LATE_REWARD = "late-reward"
    PADDING = "padding"
    OUTCOME = "outcome"
    CUT_OFF = "cut-off"
    DYNAMICS = "dynamics"
    ROUGH_ODDS = "rough-odds"
    POLICY = "policy"
    UNFITTED = "unfitted"
    # A sweep's expert is not at the optimum whose parameters are called its truth:
    OUTDONE = "outdone"
    UNCONVERGED = "unconverged"

    def found(
        self, sentence: str, statistic: float | None = None, of: Iterable[str] = ()
    ) -> Finding:
        """`of` names the parameters that it concerns; by default all."""
        rejects = self in (Reason.UNEXPLAINED, Reason.BEATEN, Reason.NOT_EXOGENOUS)
        return Finding(
            code=self.value,
            sentence=sentence,
            statistic=statistic,
            verdict="misfit" if rejects else "not identified",
            parameters=list(of),
        )


def note(code: str, sentence: str, of: Iterable[str] = ()) -> Finding:
    """What a reader should know, which changes no verdict."""
    return Finding(code=code, sentence=sentence, verdict=None, parameters=list(of))
