"""The one place where findings become verdicts.

An estimate is `ok` if its interval is finite and nothing rejects the model or the log. Its size,
and its interval's width, do not matter.
"""

from ragirl_ray.estimates import Estimate, Finding, Fit
from ragirl_ray.reasons import Reason


def judged(fit: Fit) -> Fit:
    """Gives each estimate its verdict and reason, and the fit a note for each finding."""
    if all(row.low is None for row in fit.estimates):  # the method gives no intervals
        return fit.model_copy(update={"findings": []})
    if not fit.doubted:
        fit = fit.plus(
            *(_unbounded(row) for row in fit.estimates if not (row.fixed or row.bounded))
        )
    findings = list({(f.code, f.sentence): f for f in fit.findings}.values())
    estimates = [_verdict(_robust(row, fit), findings) for row in fit.estimates]
    notes = list(dict.fromkeys([*fit.notes, *(finding.sentence for finding in findings)]))
    return fit.model_copy(update={"estimates": estimates, "findings": findings, "notes": notes})


def _robust(row: Estimate, fit: Fit) -> Estimate:
    """With the reach of its interval when each departure that was held is freed in turn."""
    freeing = (other for each in fit.departures if not each.freed for other in each.estimates)
    rows = [row, *(other for other in freeing if other.parameter == row.parameter)]
    ends = [end for each in rows for end in each.ends]
    reach = {"robust_low": min(ends), "robust_high": max(ends)}
    return row if row.fixed or row.low is None else row.model_copy(update=reach)


def _unbounded(row: Estimate) -> Finding:
    sentence = f"The data do not bound {row.parameter} on both sides."
    return Reason.UNBOUNDED.found(sentence, of=[row.parameter])


def _verdict(estimate: Estimate, findings: list[Finding]) -> Estimate:
    """A misfit overrides all else, and then a doubt of the whole fit. Of equals, the first wins."""
    against = [f for f in findings if f.verdict and _concerns(f, estimate)]
    worst = max(against, key=lambda f: (f.verdict == "misfit", not f.parameters), default=None)
    verdict, reason = (worst.verdict, worst.code) if worst else ("ok", None)
    return estimate.model_copy(update={"verdict": verdict, "reason": reason})


def _concerns(finding: Finding, estimate: Estimate) -> bool:
    if finding.parameters:
        return estimate.parameter in finding.parameters
    return finding.verdict == "misfit" or not estimate.fixed
