"""An environment in a run's record: enough for its experts to act, with no code of the user's."""

from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces as kinds

from ragirl_ray.envs.making import make, step_limit
from ragirl_ray.envs.spaces import Spaces
from ragirl_ray.envs.spec import EnvSpec
from ragirl_ray.errors import InputError


class Reopened(EnvSpec):
    """It has a user's environment's `spaces`, and never builds that environment."""

    @cached_property
    def survey(self) -> Any:
        raise InputError(f"A folder never makes ragirl run {self.name}. Make it yourself.")

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"__dict__": self._fields | {"spaces": self.spaces}}


def stored(spec: EnvSpec) -> dict[str, Any]:
    """As JSON. A space of the user's own class cannot be described."""
    fields = spec.model_dump(mode="json")
    if not (spaces := spec.spaces):
        return fields
    try:
        both = _described(spaces.observations, bounds=False), _described(spaces.actions)
    except TypeError:
        return fields
    return fields | {
        "spaces": {"observations": both[0], "actions": both[1], "horizon": spaces.horizon}
    }


def reopen(fields: dict[str, Any], named: str | gym.Env | None = None) -> EnvSpec:
    """The inverse of `stored`. Where that has no spaces, they come from `named`."""
    spec = Reopened.model_validate({k: v for k, v in fields.items() if k in EnvSpec.model_fields})
    if not spec.users_code:
        return spec
    if kept := fields.get("spaces"):
        own = _space(**kept["observations"]), _space(**kept["actions"]), kept["horizon"]
    else:
        env = named if isinstance(named, gym.Env) else _made(spec, named)
        if not (horizon := spec.horizon or step_limit(env)):
            raise InputError(f"env: the expert's had a step limit, and {env} has none.")
        own = env.observation_space, env.action_space, horizon
    vars(spec)["spaces"] = Spaces(*own, "masked" in spec.traits, "whole" in spec.traits)
    return spec


def _made(spec: EnvSpec, named: str | None) -> gym.Env:
    entry = getattr(gym.registry.get(spec.name), "entry_point", None)
    stock = isinstance(entry, str) and entry.startswith("gymnasium.envs.")
    if not named and (not stock or "xml_file" in spec.options or "registered" in spec.traits):
        raise InputError(
            f"This folder does not describe {spec.name}, and a folder never makes ragirl import "
            f"code. If you trust it, name it: expert(ID, env={spec.name!r})."
        )
    try:
        return make(named or spec.name, spec.options)
    except (ImportError, gym.error.Error) as error:
        raise InputError(f"{named or spec.name} must be importable from here: {error}") from None


def _described(space: Any, bounds: bool = True) -> dict[str, Any]:
    if isinstance(space, kinds.Box):  # as text, since JSON has no infinity
        ends = np.stack([space.low, space.high]).astype(str).tolist() if bounds else None
        return {"kind": "Box", "shape": space.shape, "dtype": str(space.dtype), "bounds": ends}
    if isinstance(space, kinds.Discrete):
        return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, kinds.MultiDiscrete):
        sizes = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        return {"kind": "MultiDiscrete", "dtype": str(space.dtype), **sizes}
    if isinstance(space, kinds.MultiBinary):
        return {"kind": "MultiBinary", "n": space.n}
    if isinstance(space, kinds.Text):
        return {"kind": "Text", "n": space.max_length, "characters": space.character_list}
    if isinstance(space, kinds.Tuple | kinds.OneOf):
        kind = "Tuple" if isinstance(space, kinds.Tuple) else "OneOf"
        return {"kind": kind, "parts": [_described(part, bounds) for part in space.spaces]}
    if isinstance(space, kinds.Dict) and all(type(key) in (str, int) for key in space):
        parts = [_described(part, bounds) for part in space.values()]
        return {"kind": "Dict", "keys": list(space), "parts": parts}
    raise TypeError(space)


def _space(kind: str, **own: Any) -> gym.Space:
    parts = [_space(**part) for part in own.get("parts", ())]
    match kind:
        case "Box":
            ends = np.array(own["bounds"] or [0, 1], str)
            ends = ends == "True" if own["dtype"] == "bool" else ends.astype(own["dtype"])
            low, high = (np.full(own["shape"], end, own["dtype"]) for end in ends)
            return kinds.Box(low, high, dtype=own["dtype"])
        case "Discrete" | "MultiDiscrete" | "MultiBinary":
            return getattr(kinds, kind)(**own)
        case "Text":
            return kinds.Text(own["n"], charset="".join(own["characters"]))
        case "Tuple" | "OneOf":
            return getattr(kinds, kind)(parts)
        case "Dict":
            return kinds.Dict(list(zip(own["keys"], parts, strict=True)))
    raise InputError(f"run.json is damaged: there is no space {kind!r}.")
