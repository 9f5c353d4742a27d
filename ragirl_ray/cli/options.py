"""Options that several commands share."""

from typing import Annotated, Any

from typer import Argument, Option

from ragirl_ray.errors import InputError


def one(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text)


def many(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=f"{text} Repeatable.")


Many = list[str] | None
One = str | None

Log = Annotated[
    list[str],
    Argument(
        metavar="LOG", help="A table with a row for each decision, or a folder or glob of them."
    ),
]
Where = Annotated[One, one("CONDITION", "Keep only the rows where this holds.")]
Encoding = Annotated[One, one("NAME", "The text's encoding, such as cp1251.")]
Decimal = Annotated[One, one("point|comma", "Where the file is ambiguous.")]
Fix = Annotated[Many, many("PARAMETER=VALUE", "Hold it, as in aversion=0 or weight:profit=1.")]
Effect = Annotated[Many, many("'PARAMETER ~ COLUMN + ...'", "Let it depend on these columns.")]
Cpus = Annotated[int | None, one("N", "Cores for a local Ray. Default: all.")]
Address = Annotated[One, one("HOST:PORT", "A cluster to join. Default: RAY_ADDRESS, or local.")]


def paths(given: list[str]) -> Any:
    """A log's path; or several, where the shell has expanded a glob."""
    return given if given[1:] else given[0]


def assignments(option: str, texts: Many) -> dict[str, float]:
    values: dict[str, float] = {}
    for text in texts or []:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if name in values:
            raise InputError(f"{option} names {name} twice.")
        try:
            values[name] = float(value if name else "")
        except ValueError:
            raise InputError(
                f"{option} takes PARAMETER=VALUE, as in aversion=0, not {text!r}."
            ) from None
    return values
