"""Reads the reward's features from what a user's environment returns at each step."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self

import numpy as np

from ragirl_ray.errors import InputError, unknown

SCALAR = "reward"  # the name of the environment's own reward, and the one feature by default
MISSPELT = 0.85  # a name that is this like a key of `info` was meant for it
_PLAIN = {float, int, np.float64, np.float32, np.ndarray}  # quicker to rule out than a `Mapping`


@dataclass(frozen=True)
class Features:
    names: tuple[str, ...]
    keyed: bool = False  # the names are keys of `info`; one that a step leaves out is 0 there

    @classmethod
    def among(cls, names: tuple[str, ...], steps: Iterable[tuple[Any, Mapping]]) -> Self:
        """Finds where these are, from some steps' rewards and infos."""
        wanted, size = [name for name in names if name != SCALAR], len(names)
        keys: dict[str, None] = {}
        for reward, info in steps if wanted else ():
            given = info.get("features", reward)
            size = np.size(given)
            if isinstance(given, Mapping):
                size = len(names) * all(name in given for name in names)
            if "features" in info and size == len(names):
                return cls(names)
            keys |= {key: None for key in info if isinstance(key, str)}
            if all(name in keys for name in wanted):
                return cls(names, keyed=True)
        missing = [name for name in wanted if name not in keys]
        if "features" not in keys and (
            any(get_close_matches(name, keys, cutoff=MISSPELT) for name in missing)
            or (keys and size != len(names) and (size == 1 or missing != wanted))
        ):
            raise unknown("key of info in weights:", missing[0], [*keys, SCALAR])
        return cls(names)

    def __call__(self, reward: Any, info: Mapping[str, Any], copies: int = 1) -> np.ndarray:
        """[feature]. For a vector environment it is [copy * feature]."""
        names, given = self.names, info.get("features", reward)
        try:
            if self.keyed:
                given = [reward if name == SCALAR else info.get(name, 0) for name in names]
            elif type(given) not in _PLAIN and isinstance(given, Mapping):
                given = np.transpose([given[name] for name in names])
            values = np.array(given, float).ravel()
        except KeyError as error:
            raise InputError(f"weights: the features are {list(given)}, with no {error}.") from None
        except (TypeError, ValueError):
            raise InputError(
                f"weights: each of {', '.join(names)} must be one number, and a step gave {given}."
            ) from None
        if len(values) != copies * len(names):
            named = "none" if names == (SCALAR,) else len(names)
            raise InputError(
                f"weights: {named} are named, but a step gives {len(values) // copies} in "
                'info["features"] or its reward. Name one weight for each, in order, or name keys '
                "of info."
            )
        return values
