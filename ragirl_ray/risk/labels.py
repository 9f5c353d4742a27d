"""From a label, such as `mean-cvar(alpha=0.05)` or `package.module:Class`, to its preference."""

import pkgutil
import re
from functools import cache
from importlib import import_module
from pathlib import Path

from pydantic import ValidationError

from ragirl_ray.errors import InputError, invalid, unknown
from ragirl_ray.paths import importing_here
from ragirl_ray.risk.audit import audit
from ragirl_ray.risk.base import Measure
from ragirl_ray.risk.interface import Preference

_OWN: dict[str, type[Preference]] = {}  # given as objects, in case they cannot be imported
_TRUSTED: set[tuple[type, str]] = set()


def preference_names() -> list[str]:
    return sorted(_built_in())


def measure_names() -> list[str]:
    return sorted(name for name, kind in _built_in().items() if issubclass(kind, Measure))


def preference(label: str | Preference) -> Preference:
    """The preference that a label names, or the one given. A user's own is checked first."""
    found = _read(label) if isinstance(label, str) else label
    if not isinstance(found, Preference):
        raise InputError(f"A preference is a label or an instance of Preference, not {label!r}.")
    if type(found) not in _built_in().values() and (type(found), found.label) not in _TRUSTED:
        audit(found)
        if found is label:
            _OWN[found.label.partition("(")[0]] = type(found)
        if _read(found.label).model_dump() != found.model_dump():
            raise InputError(f"The options of {found.label} must be numbers, booleans or words.")
        _TRUSTED.add((type(found), found.label))
    return found


def measure(label: str | Preference) -> Measure:
    """Likewise, where whole episodes are to be judged."""
    found = preference(label)
    if not isinstance(found, Measure) or found.scope == "decision":
        raise InputError(
            f"{found.label} judges single decisions, so it needs a finite task and the likelihood. "
            f"Whole episodes are judged by {', '.join(measure_names())}."
        )
    return found


@cache
def _built_in() -> dict[str, type[Preference]]:
    files = pkgutil.iter_modules([str(Path(__file__).parent)])
    modules = [import_module(f"{__package__}.{file.name}") for file in files]
    classes = [item for m in modules for item in vars(m).values() if isinstance(item, type)]
    return {c.name: c for c in classes if issubclass(c, Preference) and hasattr(c, "name")}


def _read(label: str) -> Preference:
    name, listed = re.fullmatch(r"([^(]*)\(?(.*?)\)?", label.strip(), re.DOTALL).groups()  # type: ignore[union-attr]
    name = name.strip()
    kind = _imported(name) if ":" in name else _built_in().get(name.lower().replace("_", "-"))
    if kind is None:
        raise unknown("risk measure", name, preference_names())
    pairs = (option.partition("=") for option in listed.split(",") if option.strip())
    try:
        return kind.model_validate({key.strip(): value.strip() for key, _, value in pairs})
    except ValidationError as error:
        raise invalid(error, f"{label}: option ") from None


def _imported(path: str) -> type[Preference]:
    try:
        with importing_here():
            kind = pkgutil.resolve_name(path)
    except Exception as error:  # the user's own code may raise anything
        if path in _OWN:
            return _OWN[path]
        raise InputError(f"{path} cannot be loaded: {type(error).__name__}: {error}") from error
    if not (isinstance(kind, type) and issubclass(kind, Preference)):
        raise InputError(f"{path} is not a subclass of ragirl_ray.risk.Preference.")
    if missing := sorted(kind.__abstractmethods__):
        raise InputError(f"{path} must define {' and '.join(missing)}.")
    return kind
