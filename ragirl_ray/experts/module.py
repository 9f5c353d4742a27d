"""The expert's network, as an RLlib module: two tanh layers under a linear head."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule

from ragirl_ray.errors import InputError
from ragirl_ray.policies import Policy

WIDTH = 64
PULLED_ROWS = 1_000  # at once, so that their layers and slopes stay in the processor's cache
OUTPUTS = "outputs"  # the head's, as `policies.Policy` defines them
SLOTS = "slots"  # each row's place among the embeddings or outputs that the runner kept


class PolicyModule(TorchRLModule):
    """`model_config` holds the seed, the observations' scaling, the `opening` head, and `gains`
    on the hidden layers' first weights.
    """

    def setup(self) -> None:
        self.opening: Policy = self.model_config["opening"]
        outputs, inputs = self.opening.head[:, :-1].shape
        self.masks = self.opening.masked * (outputs + 1)
        observed = self.observation_space.shape[0]
        for key in ("centre", "spread"):
            self.register_buffer(
                key, torch.ones(observed) * torch.tensor(self.model_config[key]).float()
            )
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.manual_seed(self.model_config["seed"])
            self.first = torch.nn.Linear(observed, WIDTH)
            self.second = torch.nn.Linear(WIDTH, inputs - self.masks)
            self.head = torch.nn.Linear(inputs, outputs)
            for layer, gain in zip(
                (self.first, self.second), self.model_config["gains"], strict=True
            ):
                layer.weight.mul_(gain)
                layer.bias.mul_(gain)
            self.head.weight *= 0.01
            self.head.weight += torch.tensor(self.opening.head[:, :-1])
            self.head.bias[:] = 0

    @property
    def arrays(self) -> list[torch.Tensor]:
        """As `parameters`, whose walk through the modules is slow."""
        return [
            p for part in (self.first, self.second, self.head) for p in (part.weight, part.bias)
        ]

    def outputs(self, observations: torch.Tensor) -> torch.Tensor:
        return self._forward({Columns.OBS: observations})[OUTPUTS]

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        outputs = _Network.apply(self, batch, *self.arrays)
        inputs = outputs if self.opening.gaussian else torch.nn.functional.pad(outputs, (1, 0))
        return {OUTPUTS: outputs, Columns.ACTION_DIST_INPUTS: inputs}

    def matrices(self) -> list[np.ndarray]:
        """Each layer's weights beside its bias, head last. The first takes `scaled` rows."""
        return joined([parameter.detach() for parameter in self.arrays])

    def scaled(self, observations: np.ndarray) -> np.ndarray:
        return (observations - self.centre.numpy()) / self.spread.numpy()

    def scaled_policy(self) -> Policy:
        """The same function as plain arrays, of `scaled` observations."""
        *hidden, head = self.matrices()
        return replace(self.opening, hidden=tuple(hidden), head=head)

    def policy(self) -> Policy:
        """The same function as plain arrays."""
        first = (policy := self.scaled_policy()).hidden[0]
        first[:, :-1] /= self.spread.numpy()
        first[:, -1] -= first[:, :-1] @ self.centre.numpy()
        return policy

    def load(self, policy: Policy) -> None:
        """The inverse of `policy`."""
        found, own = ([m.shape for m in (*p.hidden, p.head)] for p in (policy, self.policy()))
        if found != own or policy.gaussian != self.opening.gaussian:
            raise InputError(f"A policy with layers {found} cannot start an expert with {own}.")
        first, *rest = (np.array(m, np.float32) for m in (*policy.hidden, policy.head))
        first[:, -1] += first[:, :-1] @ self.centre.numpy()
        first[:, :-1] *= self.spread.numpy()
        self.assign([first, *rest])

    def rescale(self, shift: np.ndarray, stretch: np.ndarray) -> None:
        """The same function, of `scaled` rows that are now (row - shift) / stretch."""
        policy = self.policy()
        self.centre.numpy()[:] += shift * self.spread.numpy()
        self.spread.numpy()[:] *= stretch
        self.load(policy)

    @torch.no_grad()
    def assign(self, matrices: list[np.ndarray]) -> None:
        """Sets the last layers, one for each matrix."""
        values = _parted(matrices)
        for parameter, value in zip(self.arrays[-len(values) :], values, strict=True):
            parameter.copy_(value)


class _Network(torch.autograd.Function):
    """The module's outputs [row, output] and their gradient, by `Policy`'s faster arithmetic."""

    @staticmethod
    def forward(ctx: Any, module: PolicyModule, batch: dict[str, Any], *_: Any) -> torch.Tensor:
        ctx.module, ctx.batch = module, batch
        if OUTPUTS in batch:  # every layer moves, so the batch is of these very weights
            return torch.from_numpy(batch[OUTPUTS].numpy().T.take(batch[SLOTS].numpy(), 1).T)
        policy = module.policy()
        if Columns.EMBEDDINGS in batch:  # the runner has been through the hidden layers
            ctx.basis, ctx.slots = batch[Columns.EMBEDDINGS].numpy().T, batch[SLOTS].numpy()
            return torch.from_numpy((policy.head @ ctx.basis).take(ctx.slots, 1).T)
        ctx.basis, outputs = policy.forward(batch[Columns.OBS].numpy())
        ctx.slots = slice(None)
        return torch.from_numpy(outputs.T)

    @staticmethod
    def backward(ctx: Any, *of_outputs: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        module, slopes = ctx.module, np.ascontiguousarray(of_outputs[0].numpy().T)
        if module.first.weight.requires_grad:
            policy, pulls = module.scaled_policy(), []
            seen = np.ascontiguousarray(ctx.batch[Columns.OBS].numpy().T)
            rows = np.flatnonzero(slopes.any(0))
            for part in np.array_split(rows, len(rows) // PULLED_ROWS + 1):
                tangent = policy.tangent(module.scaled(seen.take(part, 1).T))
                pulls.append(tangent.pull(slopes.take(part, 1)))
            found = _parted([sum(layer) for layer in zip(*pulls, strict=True)])
        else:
            placed = np.zeros((len(slopes), ctx.basis.shape[1]), slopes.dtype)
            placed[:, ctx.slots] = slopes
            found = _parted([placed @ ctx.basis.T])
        return *[None] * (len(ctx.needs_input_grad) - len(found)), *found


def joined(tensors: list[torch.Tensor]) -> list[np.ndarray]:
    """Weights and biases in turn, as a policy's matrices."""
    pairs = zip(tensors[::2], tensors[1::2], strict=True)
    return [np.column_stack([weight.numpy(), bias.numpy()]) for weight, bias in pairs]


def _parted(matrices: list[Any]) -> list[torch.Tensor]:
    return [
        torch.from_numpy(part) for matrix in matrices for part in (matrix[:, :-1], matrix[:, -1])
    ]
