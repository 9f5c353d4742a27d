"""What else would explain the behaviour, in words and as a table."""

from ragirl_ray.estimates import Departure, Estimate, Fit
from ragirl_ray.report.findings import bounds_hold, foremost, held, settled, side
from ragirl_ray.report.names import neutral, parameter_name
from ragirl_ray.report.statements import stated
from ragirl_ray.report.text import figures, listing, number

# By a departure's name or its kind: what it is, and the data that would tell it from an attitude.
MEANINGS = {
    "lapse": ("choices made at random", "choices in which one option is plainly better"),
    "bias": ("a leaning for or against {}", "the same gambles with the options' names swapped"),
    "discount": ("a discount", "choices between sure amounts at different times, or --gamma"),
    "skew": ("a skewed population", "more people"),
    "weight:holding": ("a cost of holding", "periods of very different volatility"),
    "weight:limit": ("a hidden limit on positions", "--where on the rows far from any limit"),
    "weight:lasting-noise": ("lasting noise in the positions", "more of the signals, in --observe"),
    "weight": ("a weight on {}", "choices in which it varies while the risk does not"),
}
SHAPE = "another {}", "gambles with more varied chances and stakes"


def details(fit: Fit) -> list[str]:
    lines = [_freed(fit, each) for each in fit.departures if each.freed]
    lines += [_explained_away(fit, row) for row in foremost(fit) if settled(row)]
    if unfreed := [_meaning(each)[0] for each in fit.departures if not each.freed]:
        lines.append(f"The data do not clearly call for {listing(unfreed, 'or')}.")
    return lines


def table(fit: Fit) -> list[list[str]]:
    """The heads, and then a row for each departure."""
    rows = _compared(fit)[:3]
    heads = ["Departure", "p", "In the fit", *(parameter_name(row.parameter) for row in rows)]
    return [heads] * bool(fit.departures) + [
        [
            parameter_name(each.parameter),
            "" if each.p_value is None else number(each.p_value, 2),
            "freed" if each.freed else "held",
            *(_figures(_other(each, row)) for row in rows),
        ]
        for each in fit.departures
    ]


def _compared(fit: Fit) -> list[Estimate]:
    """A row that a check doubts gets no number from another fit either."""
    return [row for row in foremost(fit) if not held(row) and bounds_hold(row)]


def _meaning(departure: Departure) -> tuple[str, str]:
    kind, _, name = departure.parameter.partition(":")
    what, data = MEANINGS.get(departure.parameter) or MEANINGS.get(kind, SHAPE)
    return what.format(f"option {name}" if kind == "bias" else name or kind), data


def _other(departure: Departure, row: Estimate) -> Estimate | None:
    return next((each for each in departure.estimates if each.parameter == row.parameter), None)


def _figures(row: Estimate | None) -> str:
    value, low, high = figures(row) if row else ("", "", "")
    return f"{value or '?'} ({low} to {high})" if low else value


def _freed(fit: Fit, departure: Departure) -> str:
    own = next((row for row in fit.estimates if row.parameter == departure.parameter), None)
    said = f"The data call for {_meaning(departure)[0]}"
    if own:
        size = _figures(own) if settled(own) else stated(own)
        said += f", so {parameter_name(own.parameter)} was freed: {size}"
    before = [other for row in _compared(fit) if (other := _other(departure, row))]
    changes = [f"the {parameter_name(row.parameter)} would be {_figures(row)}" for row in before]
    return f"{said}. Without it, {listing(changes)}." if changes else f"{said}."


def _explained_away(fit: Fit, row: Estimate) -> str:
    """Where the interval lies to one side of neutral, but not once some departure is freed."""
    none = neutral(row.parameter)
    if none is None or side(row) or not (own := side(row, none)):
        return ""
    rivals = [
        _meaning(each)
        for each in fit.departures
        if not each.freed and (other := _other(each, row)) and side(other, none) != own
    ]
    what, data = (listing([*dict.fromkeys(each)], "or") for each in zip(*rivals, strict=True))
    return (
        f"The {parameter_name(row.parameter)} could also be {none:g}, given {what}. "
        f"To tell them apart, use {data}."
    )
