"""Users' expressions to SQL, token by token, so that only listed words ever reach the database.

Arithmetic is grouped here, since SQL reads -x**2, a--b and -7 // 2 as no modeller means them.
"""

import re
from dataclasses import dataclass, replace
from typing import NoReturn, Protocol

from ragirl_ray.errors import InputError, unknown

MOST_LENGTH = 2000
TIMES = re.findall(
    r"\w+", "year month day hour minute dayofweek epoch date_part date_diff date_trunc"
)
TESTS = ("contains", "starts_with", "ends_with")
FUNCTIONS = re.findall(
    r"\w+",
    "abs sign sqrt exp ln log log2 log10 pow power round floor ceil trunc mod greatest least "
    "sin cos tan tanh atan2 pi if coalesce ifnull nullif lower upper trim length left right "
    "substr substring replace concat split_part to_timestamp strptime prev lag text cast try_cast "
    + " ".join([*TIMES, *TESTS]),
)
EQUALS = ("=", "==", "!=", "<>", "in")
ORDERS = ("<", "<=", ">", ">=", "between")
BREAKS = ("and", "or", "when", "then", "else")
CONNECTIVES = (*EQUALS, *ORDERS, *BREAKS, "not", "is", "like", "ilike", "distinct", "from")
CLOSERS = ("", ")", ",", "end", "as")
FLOORED = {"//": "fdiv", "%": "fmod"}
STRING = r"'(?:[^']|'')*'"
NUMBER = r"(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
NAME = r'"(?:[^"]|"")+"|[^\W\d][\w.]*'
TOKEN = re.compile(rf"{STRING}|{NUMBER}|{NAME}|\*\*|//|::|\|\||<>|[<>!=]=|\S")


@dataclass(frozen=True)
class Use:
    """What an expression does with a column, which decides how the column is read."""

    guarded: bool = False  # it says what to do where a value is missing
    earlier: bool = False  # inside prev()
    function: str = ""  # whose whole argument the column is
    ordered: bool = False  # compared by size
    labels: tuple[str, ...] = ()  # compared with these for equality


class Binder(Protocol):
    def column(self, name: str, use: Use) -> str:
        """SQL for a column."""

    def earlier(self, value: str, steps: int, first: str | None, use: Use) -> str:
        """SQL for a value some steps before, and `first` where there is no such step."""


def to_sql(text: str, binder: Binder, guarded: bool = False) -> str:
    if len(text) > MOST_LENGTH:
        raise InputError(f"An expression has {len(text):,} characters; the limit is 2,000.")
    parser = _Parser(text, binder)
    try:
        sql = parser.sequence(Use(guarded))
    except RecursionError:
        raise InputError(f"{text[:40]!r} is nested too deeply.") from None
    parser.expect("")
    return sql


def clauses(text: str) -> list[str]:
    """The conditions that AND joins at the outermost level."""
    found, depth, between = [""], 0, False
    for token in TOKEN.findall(text):
        word = token.lower()
        depth += (word in ("(", "case")) - (word in (")", "end"))
        if word == "and" and not depth and not between:
            found.append("")
        else:
            found[-1] += f" {token}"
        if not depth and word in ("between", "and"):
            between = word == "between"
    return found


class _Parser:
    def __init__(self, text: str, binder: Binder) -> None:
        self.text, self.binder = text, binder
        self.tokens, self.at = TOKEN.findall(text), 0
        self.conditions = {"true", "false"}  # SQL that gives truth values
        if {"select", "over", ";"} & {token.lower() for token in self.tokens}:
            raise InputError(f"{text!r} must be one expression, with no subquery or OVER clause.")

    def peek(self, offset: int = 0) -> str:
        at = self.at + offset
        return self.tokens[at].lower() if 0 <= at < len(self.tokens) else ""

    def take(self, *allowed: str) -> str:
        """The next token if it is one of these, or any."""
        if allowed and self.peek() not in allowed:
            return ""
        self.at += 1
        return "".join(self.tokens[self.at - 1 : self.at])

    def expect(self, token: str) -> None:
        if self.peek() != token:
            self.fail()
        self.at += 1

    def fail(self) -> NoReturn:
        place = f"at {self.tokens[self.at]!r}" if self.peek() else "to its end"
        raise InputError(
            f"Cannot read {self.text!r} as one expression {place}. Put labels in single quotes "
            "and names with spaces in double quotes, and join conditions with AND and OR."
        )

    def sequence(self, use: Use, case: bool = False) -> str:
        """Operands between comparisons and logical words, whose grouping is SQL's own."""
        parts: list[str] = []
        while self.peek() not in CLOSERS or not parts:
            if self.peek() in CONNECTIVES:
                parts.append(self.take().lower())
            elif parts and parts[-1] not in CONNECTIVES:
                self.fail()
            else:
                parts.append(self.sum(replace(use, guarded=use.guarded or self.is_tested())))
        if case:
            return f"(case {' '.join(parts)} end)"
        return parts[0] if len(parts) == 1 else self.condition(f"({' '.join(parts)})")

    def is_tested(self) -> bool:
        """Whether IS follows the operand that starts here."""
        depth = offset = 0
        while (token := self.peek(offset)) and (depth or token not in (*CONNECTIVES, *CLOSERS)):
            depth += (token in ("(", "case")) - (token in (")", "end"))
            offset += 1
        return token == "is"

    def condition(self, sql: str) -> str:
        self.conditions.add(sql)
        return sql

    def number(self, sql: str) -> str:
        return f"{sql}::BIGINT" if sql in self.conditions else sql

    def sum(self, use: Use) -> str:
        sql = self.product(use)
        while operator := self.take("+", "-", "||"):
            sql = f"({self.number(sql)} {operator} {self.number(self.product(use))})"
        return sql

    def product(self, use: Use) -> str:
        sql = self.power(use)
        while operator := self.take("*", "/", *FLOORED):
            a, b = self.number(sql), self.number(self.power(use))
            floored = FLOORED.get(operator)
            sql = f"{floored}({a}, {b})" if floored else f"({a} {operator} {b})"
        return sql

    def power(self, use: Use) -> str:
        if sign := self.take("-", "+"):
            return f"({sign} {self.number(self.power(use))})"
        sql = self.operand(use)
        while self.take("::"):
            sql = f"{sql}::{self.kind()}"
        if self.take("**", "^"):
            return f"pow({self.number(sql)}, {self.number(self.power(use))})"
        return sql

    def kind(self) -> str:
        kind = re.match(
            r"\w+( precision| \( \d+( , \d+)? \))?", " ".join(self.tokens[self.at :]), re.I
        )
        if not kind:
            self.fail()
        self.at += len(kind[0].split())
        return kind[0]

    def operand(self, use: Use) -> str:
        token = self.peek()
        if self.take("("):
            listed, items = self.peek(-2) == "in", self.arguments(use)
            return items[0] if len(items) == 1 and not listed else f"({', '.join(items)})"
        if self.take("case"):
            sql = self.sequence(use, case=True)
            self.expect("end")
            return sql
        if token in ("true", "false", "null"):
            return self.take().lower()
        if re.fullmatch(f"{STRING}|{NUMBER}", token):
            return self.take()
        if token in ("date", "time", "timestamp", "interval") and re.match(STRING, self.peek(1)):
            return f"{self.take()} {self.take()}"
        if not re.fullmatch(NAME, token) or token in CONNECTIVES:
            self.fail()
        return self.call(use) if self.peek(1) == "(" else self.column(use)

    def arguments(self, use: Use) -> list[str]:
        items = [] if self.peek() == ")" else [self.sequence(use)]
        while self.take(","):
            items.append(self.sequence(use))
        if self.take("as"):
            items[-1:] = [f"{item} AS {self.kind()}" for item in items[-1:]]
        self.expect(")")
        return items

    def call(self, use: Use) -> str:
        function, _ = self.take().lower(), self.take()
        if function not in FUNCTIONS:
            raise unknown("function", function, FUNCTIONS)
        if function in ("prev", "lag"):
            return self.earlier(function, use)
        guarded = use.guarded or function in ("coalesce", "ifnull")
        items = self.arguments(replace(use, guarded=guarded, function=function))
        if function == "text" and len(items) == 1:
            return f"{items[0]}::VARCHAR"
        sql = f"{function}({', '.join(map(self.number, items) if function == 'abs' else items)})"
        return self.condition(sql) if function in TESTS else sql

    def earlier(self, function: str, use: Use) -> str:
        value = self.sequence(replace(use, earlier=True))
        steps = self.take() if function == "lag" and self.take(",") else "1"
        if not steps.isdecimal() or not 1 <= int(steps) <= 1000:
            raise InputError(
                f"In {self.text!r}, lag(column, steps) looks back 1 to 1,000 steps. "
                "For a value at the first step, use prev(column, first_value)."
            )
        first = self.sequence(use) if self.take(",") else None
        self.expect(")")
        return self.binder.earlier(value, int(steps), first, use)

    def column(self, use: Use) -> str:
        before, token = self.peek(-1), self.take()
        skip = int(self.peek() == "not")
        after = self.peek(skip)
        ahead = " ".join(self.tokens[self.at + skip + 1 :]) if after in (*EQUALS, "when") else ""
        compared = re.match(rf"{STRING}(?! \|\|)|\( ({STRING}( , )?)+ \)", ahead)
        labels = re.findall(STRING, compared[0]) if compared and after in EQUALS else []
        if before in EQUALS and re.fullmatch(STRING, self.peek(-3)):
            labels = [self.tokens[self.at - 3]]
        if (before, after) == ("case", "when"):
            branches = re.split(r"(?i) (?:case|end)\b", f"when {ahead}")[0]
            labels = re.findall(rf"(?i)\bwhen ({STRING})", branches)
        use = replace(
            use,
            function=use.function if before in ("(", ",") and after in (")", ",") else "",
            ordered=before in ORDERS or after in ORDERS,
            labels=tuple(label[1:-1].replace("''", "'") for label in labels),
        )
        return self.binder.column(token[1:-1].replace('""', '"') if '"' in token else token, use)
