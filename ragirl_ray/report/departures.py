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
    "stake-power": ("noise that changes with the stakes", "more gambles of one size"),
    "probability-weighting": ("probability weighting", "gambles at more varied chances"),
    "skew": ("a skewed population", "more people"),
    "weight:holding": ("a cost of holding", "periods of very different volatility"),
    "weight:limit": ("a hidden limit on positions", "--where on the rows far from any limit"),
    "weight:lasting-noise": ("lasting noise in the positions", "more of the signals, in --observe"),
    "weight": ("a weight on {}", "choices in which it varies while the risk does not"),
}
SHAPE = "another {}", "gambles with more varied chances and stakes"
LAPSES = (
    "Lapses take over part of the noise, so the weights grow beside the temperature, and only "
    "their ratios compare with another fit's. People who differ pass for lapses too: if the log "
    "holds several, give --person. "
)


def details(fit: Fit) -> list[str]:
    lines = [_freed(fit, each) for each in fit.departures if each.freed]
    if lines:
        lapses = any(each.freed and each.parameter == "lapse" for each in fit.departures)
        lines.append(LAPSES * lapses + "--free none fits the model as named, as papers do.")
    lines += [_explained_away(fit, row) for row in foremost(fit)]
    tested = (each for each in fit.departures if each.p_value is not None)
    if unfreed := [_meaning(each)[0] for each in tested if not each.freed]:
        lines.append(f"The data do not clearly call for {listing(unfreed, 'or')}.")
    return [*lines, _reach(fit)]


def _reach(fit: Fit) -> str:
    """The robust ranges that pass an end of their interval by more than a quarter of its width."""
    said = []
    for row in (row for row in _compared(fit) if settled(row) and row.robust_low is not None):
        wide = row.model_copy(update={"low": row.robust_low, "high": row.robust_high})
        (low, high), (least, most) = row.ends, wide.ends
        if max(low - least, most - high) > (high - low) / 4:
            ends = " to ".join(figures(wide)[1:])
            said.append(f"the robust range of the {parameter_name(row.parameter)} is {ends}")
    return f"With each departure allowed in turn, {listing(said)}." if said else ""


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


def rivals(fit: Fit, row: Estimate) -> list[Departure]:
    """Those that would take a row to its neutral value, from which it is otherwise clear."""
    none = neutral(row.parameter)
    if none is None or side(row) or not settled(row) or not (own := _plain_side(fit, row, none)):
        return []
    unfreed = (each for each in fit.departures if not each.freed)
    return [each for each in unfreed if (other := _other(each, row)) and side(other, none) != own]


def _plain_side(fit: Fit, row: Estimate, none: float) -> int:
    """An interval that allows for a departure was stretched at one end, so the other tells."""
    if row.estimate is None or not any(each.code == "allowance" for each in fit.findings):
        return side(row, none)
    reach = min(abs(end - row.estimate) for end in row.ends)
    return (row.estimate - reach > none) - (row.estimate + reach < none)


def _explained_away(fit: Fit, row: Estimate) -> str:
    if not (meanings := [_meaning(each) for each in rivals(fit, row)]):
        return ""
    what, data = (listing([*dict.fromkeys(each)], "or") for each in zip(*meanings, strict=True))
    return (
        f"The {parameter_name(row.parameter)} could also be {neutral(row.parameter):g}, given "
        f"{what}. To tell them apart, use {data}."
    )
