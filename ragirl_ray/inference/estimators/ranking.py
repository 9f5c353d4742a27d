"""One estimator's solutions, compared: a fit for each preference, with the best first."""

from collections import defaultdict
from collections.abc import Sequence

from ragirl_ray.estimates import Estimate, Fit
from ragirl_ray.inference.estimators.rows import spanning, united
from ragirl_ray.inference.estimators.solution import Solution
from ragirl_ray.reasons import Reason, note
from ragirl_ray.steps import counted

Ranked = list[tuple[Fit, Solution]]


def ranked(solutions: Sequence[Solution], named: bool) -> Ranked:
    """Unless the user `named` the preferences, a tie between them widens their weights."""
    groups = defaultdict(list)
    for solution in solutions:
        groups[solution.fit.risk].append(solution)
    found = [_spoken(groups[risk], solutions) for risk in counted(groups, "intervals of {}".format)]
    if sum(solution.score is not None for _, solution in found) > 1:
        standing = sum(bool(solution.score and not fit.misfit) for fit, solution in found)
        found = [(_marked(fit, solution, standing), solution) for fit, solution in found]
    if not named:
        usable = [fit for fit, _ in found if fit.explains == "tie" and fit.identified]
        found = [(_with_ties(fit, solution, usable), solution) for fit, solution in found]
    return sorted(
        found, key=lambda each: (each[1].fit.misfit, each[0].misfit, not each[0].identified)
    )


def _spoken(group: list[Solution], every: Sequence[Solution]) -> tuple[Fit, Solution]:
    """One preference's fit: the first of its agents that stands, united with the rest that do."""
    standing = [each for each in group if not (each.fit.misfit or _winner(each, every))]
    if not standing:
        lost = next((each for each in group if not _winner(each, group)), group[0])
        fit = lost.finish(lost.fit, True)
        if winner := _winner(lost, every):
            sentence = f"{winner.fit.risk} explains the behaviour clearly better."
            fit = fit.plus(Reason.BEATEN.found(sentence))
        return fit, lost
    first, *rivals = standing
    fit = first.finish(first.fit, False)
    for rival in rivals:
        fit = united(first.agent, fit, rival.finish(rival.fit, True))
    if any(rival.agent.scope != first.agent.scope for rival in rivals):
        sentence = (
            "Judging each decision and judging whole episodes both fit, so the intervals hold "
            f"either answer. The estimates are for the scope {first.agent.scope}."
        )
        fit = fit.plus(note("scope", sentence))
    return fit, first


def _winner(loser: Solution, rivals: Sequence[Solution]) -> Solution | None:
    """One that clearly beats it. A fit that bounds nothing can win only by predicting better."""
    for rival in rivals:
        if rival.fit.misfit or not (rival.score and loser.score and rival.score.beats(loser.score)):
            continue
        if rival.score.predictive or rival.finish(rival.fit, True).identified:
            return rival
    return None


def _marked(fit: Fit, solution: Solution, standing: int) -> Fit:
    explains = "worse" if fit.misfit else "tie" if standing > 1 else "best"
    explains = "misfit" if solution.fit.misfit else explains
    return fit.model_copy(update={"explains": explains}) if solution.score else fit


def _with_ties(fit: Fit, solution: Solution, rivals: list[Fit]) -> Fit:
    """A weight means the same under every preference, so its interval allows for each of them."""
    setter, weights = solution.agent.scale_setter, solution.agent.problem.weights
    if fit.explains != "tie" or setter not in (*weights, "temperature"):
        return fit
    rows = fit.estimates
    for rival in (rival for rival in rivals if rival[setter] == fit[setter]):
        weights = [row.parameter for row in rival.estimates if row.parameter in weights]
        rows = [_allowing(r, rival[r.parameter]) if r.parameter in weights else r for r in rows]
    return fit.model_copy(update={"estimates": rows})


def _allowing(row: Estimate, rival: Estimate) -> Estimate:
    """A rival that is less sure on both sides disputes nothing, and adds only its estimate."""
    if rival.ends[0] < row.ends[0] and row.ends[1] < rival.ends[1]:
        rival = rival.model_copy(update={"low": rival.estimate, "high": rival.estimate})
    return spanning(row, rival)
