"""Risk measures. Each file here that defines a `Measure` adds one; nothing else lists them."""

import pkgutil
import re
from importlib import import_module

from pydantic import ValidationError

from ragirl_ray.errors import invalid, unknown
from ragirl_ray.risk.base import Measure

__all__ = ["Measure", "measure", "measure_names"]


def _built_in() -> dict[str, type[Measure]]:
    modules = [import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)]
    classes = [item for m in modules for item in vars(m).values() if isinstance(item, type)]
    return {c.name: c for c in classes if issubclass(c, Measure) and hasattr(c, "name")}


def measure_names() -> list[str]:
    return sorted(_built_in())


def measure(label: str) -> Measure:
    """The measure that a label such as `entropic` or `mean-cvar(alpha=0.05)` names."""
    name, listed = re.fullmatch(r"([^(]*)\(?(.*?)\)?", label.strip(), re.DOTALL).groups()  # type: ignore[union-attr]
    if (kind := _built_in().get(name.strip().lower().replace("_", "-"))) is None:
        raise unknown("risk measure", name, measure_names())
    pairs = (option.partition("=") for option in listed.split(",") if option.strip())
    try:
        return kind.model_validate({key.strip(): value.strip() for key, _, value in pairs})
    except ValidationError as error:
        raise invalid(error, f"{label}: option ") from None
