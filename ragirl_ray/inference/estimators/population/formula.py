"""An effect's formula, as products of columns. It is parsed by formulaic and never executed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ragirl_ray.errors import InputError, Uninformative, unknown
from ragirl_ray.estimates import Record

MOST_TERMS = 30  # in one formula, counting each level of a category
EXAMPLE = '--effect "aversion ~ condition + age"'
CALL = re.compile(
    r"""(?P<function>C|factor|log|center|scale) \( (?P<column>`[^`]+`|[\w.]+)
    (,\s*(?P<treatment>(contr\.treatment|Treatment)\()? ((ref|reference|base|center)=)?
    (?P<quote>['"]?)(?P<argument>.+?)(?P=quote) (?(treatment)\)))? \)""",
    re.VERBOSE,
)
CATEGORY = ("C", "factor")


class Factor(Record):
    """A number, or whether a category has one level."""

    name: str
    column: str
    levels: tuple[str, ...] = ()  # of a category, its reference first
    level: str | None = None
    log: bool = False
    origin: float = 0.0
    scale: float = 1.0

    @property
    def reference(self) -> str:
        """The column's value at which this is 0."""
        number = np.exp(self.origin) if self.log else self.origin
        return self.levels[0] if self.levels else f"{number:.4g}"

    def values(self, covariates: pa.Table) -> np.ndarray:
        cells = _column(covariates, self.column)
        if not self.levels:
            return (_numbers(cells, self.column, self.log) - self.origin) / self.scale
        codes, labels = _labelled(cells)
        if strange := [label for label in labels if label not in self.levels]:
            raise unknown(f"level of {self.column}:", strange[0], self.levels)
        return np.array([label == self.level for label in labels], float)[codes]


Term = tuple[Factor, ...]  # their product; with none, the constant 1


def name_of(term: Term) -> str:
    return ":".join(factor.name for factor in term)


def values_of(term: Term, covariates: pa.Table | None) -> np.ndarray:
    """[row]"""
    assert covariates is not None
    return np.prod([np.ones(len(covariates)), *(f.values(covariates) for f in term)], axis=0)


def effect_columns(effects: Sequence[str]) -> list[str]:
    """The columns that the effects read, as they were typed."""
    calls = (call for _, products in _parsed(effects) for each in products for call in each)
    return list({column.casefold(): column for _, column, _ in calls}.values())


def effect_terms(
    effects: Sequence[str], covariates: pa.Table | None, parameters: Iterable[str]
) -> dict[str, list[Term]]:
    """Each parameter's terms, with a category's levels contrasted against its reference."""
    if effects and covariates is None:
        raise InputError(f"--effect needs a table with {', '.join(effect_columns(effects))}.")
    names = list(parameters)
    found: dict[str, list[tuple[Call, ...]]] = defaultdict(list)
    for typed, products in _parsed(effects):
        found[_spelled(typed, names, "parameter")] += products
    return {name: _terms(products, covariates) for name, products in found.items()}


Call = tuple[str, str, str | None]  # a function or "", its column, and its argument


def _parsed(effects: Sequence[str]) -> Iterable[tuple[str, list[tuple[Call, ...]]]]:
    """Each effect's parameter, and the products that its formula sums."""
    for effect in effects:
        parameter, _, formula = (part.strip() for part in effect.partition("~"))
        products = list(_products(formula, effect)) if parameter and formula else []
        if not products:
            raise InputError(f"--effect {effect!r} needs a parameter and a column: {EXAMPLE}.")
        yield parameter, products


def _products(formula: str, effect: str) -> Iterable[tuple[Call, ...]]:
    # Imported here, since it brings pandas: half a second that other fits need not pay.
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    hint = "Join columns with +, : or *, and put `backticks` round a name with spaces."
    if re.search(r"\||\*\*|\^", re.sub(r"`.*?`|'.*?'|\".*?\"", "", formula)):
        raise InputError(
            f"--effect {effect!r}: {hint} People's own effects are fitted without being asked for."
        )
    try:
        parsed = Formula(formula)
    except (FormulaicError, SyntaxError):
        parsed = None
    if not isinstance(parsed, SimpleFormula):
        raise InputError(f"--effect {effect!r} is not a formula. {hint}")
    if len(parsed) and "1" not in map(str, parsed):
        raise InputError(
            f"--effect {effect!r} drops the constant, which is the parameter's own value. Leave "
            "out the 0 or -1: each level's value is in the rows median:PARAMETER:COLUMN[LEVEL]."
        )
    for term in parsed:
        if str(term) != "1":
            yield tuple(_call(f.expr, f.eval_method.value == "lookup") for f in term.factors)


def _call(text: str, bare: bool) -> Call:
    if bare:
        return "", text, None
    if not (call := CALL.fullmatch(text)) or not _takes(call["function"], call["argument"]):
        raise InputError(
            f"--effect cannot use {text!r}. It takes a column, log(COLUMN), log(COLUMN, BASE), "
            "center(COLUMN), center(COLUMN, VALUE), scale(COLUMN), C(COLUMN) for a category, and "
            "C(COLUMN, 'REFERENCE')."
        )
    return call["function"], call["column"].strip("`"), call["argument"]


def _takes(function: str, argument: str | None) -> bool:
    if argument is None or function in CATEGORY:
        return True
    try:
        number = float(argument)
    except ValueError:
        return False
    return np.isfinite(number) and (function == "center" or (function == "log" and number > 1))


def _terms(products: list[tuple[Call, ...]], covariates: pa.Table) -> list[Term]:
    """formulaic chooses the contrasts. It sees only made-up names, and levels by number."""
    import pandas as pd
    from formulaic import Formula

    fitted = {call: _factor(call, covariates) for each in products for call in each}
    factors = list(dict.fromkeys(fitted.values()))
    if max(np.prod([len(fitted[c].levels[1:]) or 1 for c in e]) for e in products) > MOST_TERMS:
        most = max(factors, key=lambda factor: len(factor.levels))
        raise InputError(
            f"--effect: {most.column} has {len(most.levels)} levels, and a formula may have "
            f"{MOST_TERMS} terms."
        )
    text = "+".join(":".join(f"x{factors.index(fitted[c])}" for c in each) for each in products)
    frame = {
        f"x{i}": pd.Categorical([0], range(len(factor.levels))) if factor.levels else [1.0]
        for i, factor in enumerate(factors)
    }
    names = Formula(text).get_model_matrix(pd.DataFrame(frame), context={}).columns[1:]
    if len(names) > MOST_TERMS:
        raise InputError(f"--effect: a formula has {len(names)} terms; the limit is {MOST_TERMS}.")
    parts = (re.findall(r"x(\d+)(?:\[(T\.)?(\d+)\])?", name) for name in names)
    return [tuple(_at(factors[int(i)], mark, level) for i, mark, level in each) for each in parts]


def _at(factor: Factor, mark: str, number: str) -> Factor:
    if not number:
        return factor
    level = factor.levels[int(number)]
    return factor.model_copy(update={"name": f"{factor.name}[{mark}{level}]", "level": level})


def _factor(call: Call, covariates: pa.Table) -> Factor:
    function, typed, argument = call
    column, cells = _spelled(typed, covariates.column_names), _column(covariates, typed)
    if pc.count_distinct(cells).as_py() < 2:
        raise Uninformative(f"--effect: {column} is the same in every row.")
    if function in CATEGORY or not (function or _numeric(cells)):
        levels = _labelled(cells)[1]
        levels.sort(key=float if _numeric(cells) else str.casefold)
        if argument is not None:
            levels.insert(0, levels.pop(levels.index(_spelled(argument, levels, "level"))))
        return Factor(name=column, column=column, levels=tuple(levels))
    numbers = _numbers(cells, column, function == "log")
    # Nobody is aged 0, so the parameter's own row would be an extrapolation.
    centred = function in ("center", "scale") or not numbers.min() <= 0 <= numbers.max()
    origin = numbers.mean() if centred else 0.0
    scale = numbers.std(ddof=1) if function == "scale" else 1.0
    if argument and function == "center":
        origin = float(argument)
    elif argument:
        scale = np.log(float(argument))
    inside = ", ".join(filter(None, (column, argument)))
    name = f"{function}({inside})" if function else column
    return Factor(name=name, column=column, log=function == "log", origin=origin, scale=scale)


def _spelled(typed: str, names: list[str], kind: str = "column") -> str:
    """The name itself, or the only one that differs from it by letter case."""
    alike = [name for name in names if name.casefold() == typed.casefold()]
    if typed not in names and len(alike) != 1:
        raise unknown(f"{kind} in --effect:", typed, names)
    return typed if typed in names else alike[0]


def _column(covariates: pa.Table, typed: str) -> pa.Array:
    cells = covariates[_spelled(typed, covariates.column_names)].combine_chunks()
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    if missing := pc.sum(pc.is_null(cells, nan_is_null=True)).as_py():
        raise InputError(
            f"--effect: {typed} is missing in {missing:,} rows. "
            f'To leave them out, add --where "{typed} is not null".'
        )
    return cells.cast(pa.int8()) if pa.types.is_boolean(cells.type) else cells


def _numeric(cells: pa.Array) -> bool:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return any(is_kind(cells.type) for is_kind in kinds)


def _numbers(cells: pa.Array, column: str, log: bool) -> np.ndarray:
    if not _numeric(cells):
        raise InputError(f"--effect: {column} must hold numbers, not {cells[0].as_py()!r}.")
    numbers = cells.cast(pa.float64(), safe=False).to_numpy()
    if not np.isfinite(numbers).all() or (log and numbers.min() <= 0):
        raise InputError(f"--effect: {column} must be finite{' and above 0' * log} in every row.")
    return np.log(numbers) if log else numbers


def _labelled(cells: pa.Array) -> tuple[np.ndarray, list[str]]:
    """Each row's number among the distinct labels, and those labels."""
    encoded = cells.cast(pa.string()).dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
