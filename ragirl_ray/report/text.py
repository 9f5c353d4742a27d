"""Numbers and users' names as short, printable text."""

import math
import textwrap
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from ragirl_ray.estimates import Estimate


def plain(name: object, limit: int | None = None) -> str:
    """One line without control characters, which break XML and drive terminals.

    A name over the limit loses its middle, since related names differ at their ends.
    """
    if not (text := str(name)).isprintable():
        text = "".join(" " if _unprintable(c) else c for c in text)
    if limit is None or len(text) <= limit:
        return text
    return f"{text[: limit // 2]}…{text[limit // 2 + 1 - limit :]}"


def wrapped(name: object, width: int) -> str:
    """On two lines at most."""
    first, *others = textwrap.wrap(plain(name), width, break_on_hyphens=False) or [""]
    return f"{first}\n{plain(' '.join(others), width)}" if others else first


def _unprintable(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cs") or character in "\ufffe\uffff"


def number(value: float, digits: int = 3, zeros: bool = False, exponent: bool = False) -> str:
    """To `digits` significant figures, with an exponent only for the very small or large.

    `zeros` keeps trailing zeros, which show how precise an estimate is. `exponent` forces one.
    """
    if value == 0 or not math.isfinite(value):
        return str(value) if value else "0"
    rounded = Decimal(f"{value:.{digits - 1}e}")
    rounded = rounded if zeros else rounded.normalize()
    exponent = exponent or not -4 <= rounded.adjusted() < 6
    return format(rounded, "e" if exponent else "f").replace("e+", "e")


def percent(share: float) -> str:
    return f"{100 * share:,.{1 if share < 1 else 0}f}%" if math.isfinite(share) else "unbounded"


def digits_between(low: float | None, high: float | None) -> int:
    """Enough significant figures to tell two numbers apart."""
    if low is None or high is None or not 0 < abs(high - low) < math.inf:
        return 3
    return min(max(3, math.ceil(math.log10(max(abs(low), abs(high)) / abs(high - low))) + 1), 8)


def figures(estimate: Estimate) -> tuple[str, str, str]:
    """The estimate and its bounds, rounded so that a narrow interval keeps its width."""
    digits = 6 if estimate.fixed else digits_between(estimate.low, estimate.high)
    value, low, high = (
        "" if x is None else number(x, digits, zeros=not estimate.fixed)
        for x in (estimate.estimate, estimate.low, estimate.high)
    )
    return value, low, high


def chance(p_value: float, name: str = "") -> str:
    """As a table's cell, or with its `name` in a sentence."""
    sign, value = ("<", "0.001") if p_value < 0.001 else ("=", f"{p_value:.3f}")
    return f"{name} {sign} {value}" if name else sign.strip("=") + value


def listing(words: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
