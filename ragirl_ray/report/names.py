"""What a row of estimates stands for, read from its name."""

import re
from functools import lru_cache
from typing import NamedTuple

_OWN = r"(?P<of>(?:weight|lower|upper|bias):[^:]+|[^:]+)"
_PATTERNS = {
    "spread": r"spread:(?P<of>.+)(?P<where>)",
    "effect": rf"effect:{_OWN}:(?P<where>.+)",
    "median": rf"median:{_OWN}:(?P<where>.+)",
    "type": r"type:(?P<where>\d+):(?P<of>.+)",
}
RULES = "lapse", "bias", "discount", "stake-power", "stake-unit", "probability-weighting"
# The values at which the built-in preferences take a gamble at its mean.
NEUTRAL = {"aversion": 0} | dict.fromkeys(
    ("loss-aversion", "curvature", "loss-curvature", "weighting", "elevation", "lower", "upper"), 1
)


class Name(NamedTuple):
    kind: str  # preference, weight, temperature, rule; or spread, effect, median, type, share
    of: str  # the parameter that it describes
    where: str = ""  # an effect's term, a median's level, or a type's number


@lru_cache(4_096)
def parsed(parameter: str) -> Name:
    for kind, pattern in _PATTERNS.items():
        if match := re.fullmatch(pattern, parameter, re.DOTALL):
            return Name(kind, match["of"], match["where"])
    kind = parameter.partition(":")[0]
    if kind in RULES:
        return Name("rule", parameter)
    return Name(kind if kind in ("weight", "temperature", "share") else "preference", parameter)


def subject(parameter: str) -> str:
    """The parameter that a population's row is about."""
    of = parsed(parameter).of
    return of if of == parameter else subject(of)


def parameter_name(parameter: str) -> str:
    kind, of, where = parsed(parameter)
    if kind == "spread":
        return f"spread of {parameter_name(of)}"
    if kind == "effect":
        return f"effect of {term_name(where)} on {parameter_name(of)}"
    if kind == "median":
        return f"{parameter_name(of)} where {term_name(where)}"
    if kind == "type":
        return f"{parameter_name(of)} of type {where}"
    if of.startswith("bias:"):
        return f"bias towards {of.partition(':')[2]}"
    return f"weight of {of.partition(':')[2]}" if kind == "weight" else of


def term_name(term: str) -> str:
    """`mood[T.stress]:age` is `mood = stress × age`."""
    factors = re.split(r":(?![^\[]*\])", term)
    return " × ".join(re.sub(r"\[(?:T\.)?(.*)\]$", r" = \1", factor) for factor in factors)


def neutral(parameter: str) -> float | None:
    """The value that means no attitude or no effect, where there is one."""
    kind, of, _ = parsed(parameter)
    if kind in ("effect", "weight"):
        return 0
    return None if kind == "spread" else NEUTRAL.get(of.partition(":")[0])


def column_name(option: str) -> str:
    """Of an option that takes COLUMN or NAME=EXPRESSION."""
    named = re.match(r"""\s*([^=<>!()'"]+?)\s*=(?!=)""", option)
    return named[1] if named else option.strip()
