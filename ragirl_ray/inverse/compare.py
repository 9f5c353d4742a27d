"""Which of several risk measures explain one expert."""

from ragirl_ray.estimates import Fit
from ragirl_ray.inverse.verdicts import rejected, withhold

MARGIN = 6.0  # of J, in units of its own scale: a likelihood ratio of about 20


def compare(fits: list[Fit]) -> list[Fit]:
    """Marks each measure's `gmm` fit. One that a rival clearly beats is a misfit."""
    judged = [fit for fit in fits if fit.criterion is not None]
    if len(judged) < 2:
        return fits
    failed = {fit.risk for fit in judged if any(e.verdict == "misfit" for e in fit.estimates)}
    beaten = {a.risk for a in judged if any(_beats(b, a) for b in judged if b.risk not in failed)}
    standing = "tie" if len(judged) - len(failed | beaten) > 1 else "best"

    def marked(fit: Fit) -> Fit:
        explains = "misfit" if fit.risk in failed else "worse" if fit.risk in beaten else standing
        verdict = "misfit" if explains == "worse" and rejected(fit.criterion, fit.freedom) else None
        estimates = [withhold(estimate, verdict) for estimate in fit.estimates]  # type: ignore[arg-type]
        return fit.model_copy(update={"explains": explains, "estimates": estimates})

    return [fit if fit.criterion is None else marked(fit) for fit in fits]


def _beats(winner: Fit, loser: Fit) -> bool:
    """Only on the same kind of gradient: a noisier one would win by seeing less."""
    if winner.gradients != loser.gradients or not rejected(loser.criterion, loser.freedom, 0.05):
        return False
    assert winner.criterion is not None and loser.criterion is not None
    scale = max(winner.criterion / max(winner.freedom or 0, 1), 1)
    # An expert's own error moves J by its square root, whichever measure is right.
    return loser.criterion - winner.criterion > MARGIN * scale * (1 + (scale - 1) / scale)
