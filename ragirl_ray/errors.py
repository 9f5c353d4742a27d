"""The two ways that a command fails, and the commonest faults in words."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """The user's input cannot be used. Commands exit with status 2."""


class Uninformative(InputError):
    """The input is valid, but too poor to fit: the answer is "not identified"."""


class WorkError(RuntimeError):
    """Work failed on valid input. Commands exit with status 1."""


def told(error: BaseException) -> str:
    """Our own errors explain themselves, and others need their type."""
    ours = isinstance(error, InputError | WorkError)
    return str(error) if ours else f"{type(error).__name__}: {error}"


@contextmanager
def users_code(fault: str) -> Iterator[None]:
    """The block runs the user's own code, which may raise anything. `fault` starts the message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{fault}: {type(error).__name__}: {error}") from error


def invalid(error: "ValidationError", prefix: str = "") -> InputError:
    """The first of pydantic's complaints, under the key that it is about."""
    fault = error.errors()[0]
    return InputError(f"{prefix}{'.'.join(map(str, fault['loc']))}: {fault['msg']}")


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    names = list(known)
    near = get_close_matches(name, names, n=1)
    hint = f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(names)}."
    return InputError(f"Unknown {kind} {name!r}. {hint}")
