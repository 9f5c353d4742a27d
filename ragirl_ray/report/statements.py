"""One estimate in words."""

import math
import re
from contextlib import suppress

from ragirl_ray.errors import InputError
from ragirl_ray.estimates import Estimate, Fit
from ragirl_ray.report.findings import bounds_hold, held, of_kind, settled
from ragirl_ray.report.levels import where
from ragirl_ray.report.names import parameter_name, parsed
from ragirl_ray.report.text import figures, number
from ragirl_ray.risk import Preference, preference
from ragirl_ray.risk.mean_cvar import MeanCVaR


def stated(estimate: Estimate) -> str:
    """What follows "the parameter is"."""
    value, low, high = figures(estimate)
    if held(estimate):
        return f"held at {value}"
    if settled(estimate):
        return f"{value} (95% interval {low} to {high})"
    if estimate.verdict is None:
        return f"not judged (a point estimate of {value}, with no interval)" if value else "missing"
    if not bounds_hold(estimate):
        return "not identified"
    limit = {
        (True, True): f"the data allow {low} to {high}",
        (True, False): f"it is at least {low}",
        (False, True): f"it is at most {high}",
        (False, False): "the data do not bound it",
    }[math.isfinite(estimate.ends[0]), math.isfinite(estimate.ends[1])]
    return f"not identified ({limit})"


def readable(fit: Fit, note: str) -> str:
    """A note with the tables' names for parameters, unless it says what to type."""
    names = sorted((e.parameter for e in fit.estimates), key=len, reverse=True)
    if "--" in note or not names:
        return note
    return re.sub("|".join(map(re.escape, names)), lambda name: parameter_name(name[0]), note)


def clause(fit: Fit, estimate: Estimate) -> str:
    """Such as "aversion is 0.5 (95% interval 0.4 to 0.6) where arm = control"."""
    kind, of, _ = parsed(estimate.parameter)
    name = parameter_name(of if kind == "median" else estimate.parameter)
    said = f"{name} is {stated(estimate)}"
    if of == "aversion" and kind in ("preference", "median") and settled(estimate):
        per = getattr(_built_in(fit), "unit_power", 0) == 1
        said += f" per unit of {unit(fit)}" if per else f" on {tail(fit)}" * bool(tail(fit))
    return said + where(fit, estimate.parameter)


def unit(fit: Fit) -> str:
    """Of the reward: the feature whose weight is held at 1 or -1."""
    scales = [w for w in of_kind(fit, "weight") if w.fixed and w.estimate in (1, -1)]
    return scales[0].parameter.partition(":")[2] if scales else "reward"


def tail(fit: Fit) -> str:
    """Which outcomes a mean-CVaR weighs more; nothing for another preference."""
    if not isinstance(chosen := _built_in(fit), MeanCVaR):
        return ""
    what = "a decision's outcomes" if fit.scope == "decision" else "returns"
    return f"the worst {number(100 * chosen.alpha, 6)}% of {what}"


def _built_in(fit: Fit) -> Preference | None:
    """A report never imports a user's preference."""
    with suppress(InputError):
        return None if ":" in fit.risk else preference(fit.risk)
    return None


def sentence(fit: Fit, estimate: Estimate) -> str:
    return f"The {clause(fit, estimate)}."
