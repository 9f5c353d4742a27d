"""From PPO's network to a policy of plain arrays that acts the same, with a head to polish."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from ray.rllib.core.models.torch.encoder import TorchLSTMEncoder
from torch import nn

from ragirl_ray.errors import WorkError
from ragirl_ray.experts.ppo.environment import Scales
from ragirl_ray.experts.ppo.settings import PPOExpert
from ragirl_ray.policies import BARRIER
from ragirl_ray.policies.body import Body, Layer
from ragirl_ray.policies.encoded import Encoded
from ragirl_ray.rollout import rollout

PLAIN = {nn.Tanh: "tanh", nn.ReLU: "relu", nn.ELU: "elu", nn.SiLU: "silu", nn.Flatten: "flatten"}
EXPORT_STREAM = 4  # of the expert's seeds
ROWS = 5_000  # that principal components are taken from
FAINT = 1e-3  # of the strongest principal component: a weaker one would be mostly rounding


def exported(module: Any, expert: PPOExpert, scales: Scales) -> Encoded:
    """The body's units are the policy's own outputs, which the head passes on."""
    encoder = getattr(module.encoder, "actor_encoder", None) or module.encoder.encoder
    layers = [Layer("scale", {"centre": scales.centre, "spread": scales.spread})]
    layers += [Layer("image", {"shape": np.array(expert.image)})] if expert.image else []
    layers += [*_layers(encoder), *_layers(module.pi.net)]
    last, env = np.column_stack(tuple(layers[-1].arrays.values())), expert.env.example
    opening = env.opening_policy(expert.outputs)
    if not opening.gaussian:
        last = last[1:] - last[0]
    elif expert.rllib.model.free_log_std:
        last = np.vstack([last, 0 * last])
        last[len(last) // 2 :, -1] = _array(module.pi.log_std)
    body = Body((*layers[:-1], _dense(last)))
    head = _head(np.eye(len(last)), np.zeros(len(last)), env.masked)
    return Encoded((), head, opening.gaussian, env.box, env.masked, body=body, kept=expert.kept)


def widened(policy: Encoded, expert: PPOExpert) -> tuple[Encoded, int]:
    """The same policy with up to `training.width` units, and the steps that finding them took.

    The new units are the leading principal components of the last hidden layer, apart from what the
    outputs explain. So a head stays small enough to converge, however wide the network.
    """
    hidden, steps = _last_hidden(policy, expert)
    last, width = policy.body.layers[-1].arrays, expert.training.width
    weight, mean = last["weight"].astype(float), hidden.mean(0, float)
    centred = hidden - mean
    outputs = centred @ weight.T
    explained = np.linalg.lstsq(outputs, centred, FAINT)[0]
    _, sizes, axes = np.linalg.svd(centred - outputs @ explained, full_matrices=False)
    axes = axes[sizes > FAINT * np.linalg.norm(centred)][: max(width - len(weight), 0)]
    directions = np.vstack([weight, axes - axes @ explained.T @ weight])
    spread = (centred @ directions.T).std(0)
    spread = np.maximum(spread, FAINT * spread.max() or 1)
    units = np.column_stack([directions, -directions @ mean]) / spread[:, None]
    passing = np.eye(len(weight), len(units)) * spread
    head = _head(passing, last["bias"] + weight @ mean, policy.masked)
    return replace(policy, head=head, body=Body((*policy.body.layers[:-1], _dense(units)))), steps


def _last_hidden(policy: Encoded, expert: PPOExpert) -> tuple[np.ndarray, int]:
    """[row, unit], on some rows of a batch that the policy plays; and that batch's steps."""
    *below, (_, last) = policy.body.layers
    head = np.hstack(
        [last["weight"], policy.head[:, len(last["bias"]) : -1], last["bias"][:, None]]
    )
    exposed = replace(policy, head=head, body=Body(tuple(below)), kept=np.zeros(0, int))
    env = expert.env.build(expert.batch_episodes, 1)
    seen = rollout(env, exposed, (expert.root_seed, EXPORT_STREAM)).observations
    return seen[:: len(seen) // ROWS + 1, : last["weight"].shape[1]].astype(float), len(seen)


def _dense(matrix: np.ndarray) -> Layer:
    return Layer(
        "dense", {"weight": matrix[:, :-1].astype("f4"), "bias": matrix[:, -1].astype("f4")}
    )


def _head(weight: np.ndarray, bias: np.ndarray, masked: bool) -> np.ndarray:
    barriers = [np.full(len(bias), BARRIER), -BARRIER * np.eye(len(bias))] * masked
    return np.column_stack([weight, *barriers, bias]).astype("f4")


def _layers(part: nn.Module) -> Iterator[Layer]:
    if isinstance(part, TorchLSTMEncoder):
        yield from _layers(part.tokenizer)
        of_input, of_output, *biases = map(_array, part.lstm.all_weights[0])
        yield Layer("lstm", {"weight": np.hstack([of_input, of_output]), "bias": np.add(*biases)})
    elif isinstance(part, nn.Linear | nn.Conv2d | nn.LayerNorm):
        arrays = {"weight": _array(part.weight), "bias": _array(part.bias)}
        if isinstance(part, nn.Conv2d):
            yield Layer("conv", arrays | {"stride": np.array(part.stride)})
        elif isinstance(part, nn.LayerNorm):
            yield Layer("norm", arrays | {"eps": np.array([part.eps], "f4")})
        else:
            yield Layer("dense", arrays)
    elif isinstance(part, nn.ZeroPad2d):
        yield Layer("pad", {"widths": np.reshape(part.padding, (2, 2))[::-1]})
    elif type(part) in PLAIN:
        yield Layer(PLAIN[type(part)])
    elif children := list(part.children()):
        for child in children:
            yield from _layers(child)
    else:
        raise WorkError(f"A policy cannot hold the layer {part}.")


def _array(values: Any) -> np.ndarray:
    return values.detach().cpu().numpy().copy()
