"""One streaming pass from episodes to the sums that sampled gradients are made of."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ragirl_ray.episodes import Episodes
from ragirl_ray.inverse.moments import BLOCKS, Directions
from ragirl_ray.policies import Policy
from ragirl_ray.risk import Measure
from ragirl_ray.risk.base import Quadratic
from ragirl_ray.risk.multipliers import Credit, Estimator

BATCH_ROWS = 20_000  # a hidden layer of this many rows stays in the processor's cache


def products(values: np.ndarray) -> np.ndarray:
    """[feature, ...] to the product of each pair of features, [pair, ...]."""
    return np.concatenate([values[i] * values[i:] for i in range(len(values))])


@dataclass(frozen=True, eq=False)
class Sums:
    """Sums over the episodes of each block. `kinds` says whose products the columns hold.

    The columns are the gradients of each feature, the entropy, the duration, and then the
    products of features for each kind of outcome: False for the return, True for the step.
    """

    kinds: tuple[bool, ...]
    columns: np.ndarray  # [block, direction, column]
    scores: np.ndarray  # [block, direction]
    totals: np.ndarray  # [block, column]: the quantities themselves, not their gradients
    episodes: np.ndarray  # [block]
    decisions: int
    # Kept only for measures that are not polynomials: a few numbers for each episode.
    returns: np.ndarray  # [episode, feature]
    contrasts: np.ndarray  # [episode, direction]: its whole score, less its siblings' or peers'
    blocks: np.ndarray  # [episode]

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Sums [block, ...], each less its share of the whole."""
        return values - np.multiply.outer(self.episodes / self.episodes.sum(), values.sum(0))

    @property
    def pulls(self) -> np.ndarray:
        """[block, direction]: how far each block moved a policy that was fitted to them all."""
        return self.centred(self.scores) / self.decisions


@dataclass(frozen=True, eq=False)
class Reducer:
    policy: Policy
    directions: Directions | None  # None: every parameter of every layer, in a single block
    measures: tuple[Measure, ...]
    gamma: float
    estimator: Estimator = "paired"

    @property
    def kinds(self) -> tuple[bool, ...]:
        return tuple(sorted({measure.per_step for measure in self.measures}))

    def __call__(self, shards: Iterable[Episodes]) -> Sums:
        keep = not all(isinstance(measure, Quadratic) for measure in self.measures)
        size = 1 if self.directions is None else BLOCKS
        sums: list[np.ndarray] = []
        kept, decisions = [], 0
        for batch in _batches(shards):
            gradients, totals = self._per_episode(batch)
            blocks = batch.clusters % size
            used, slots = np.unique(blocks, return_inverse=True)
            adding = sparse.csr_array(
                (np.ones(len(batch), gradients.dtype), (slots, range(len(batch))))
            )
            parts = gradients, totals, np.ones(len(batch))
            sums = sums or [np.zeros((size, *part.shape[1:])) for part in parts]
            for total, part in zip(sums, parts, strict=True):
                total[used] += (adding @ part.reshape(len(batch), -1)).reshape(-1, *part.shape[1:])
            decisions += len(batch.actions)
            if keep:
                contrasts = self._contrasts(gradients[:, -1], batch.siblings)
                kept.append((totals[:, : len(batch.feature_names)], contrasts, blocks))
        filled = sums[2] > 0
        gradients, totals, episodes = (total[filled] for total in sums)
        returns, contrasts, blocks = (
            map(np.concatenate, zip(*kept, strict=True)) if keep else [np.empty(0, int)] * 3
        )
        columns = np.ascontiguousarray(gradients[:, :-1].swapaxes(1, 2))
        renumbered = (np.cumsum(filled) - 1)[blocks]
        return Sums(
            self.kinds, columns, gradients[:, -1], totals, episodes, decisions,
            returns.astype(float), contrasts, renumbered,
        )  # fmt: skip

    def slopes(self, pilot: Episodes) -> np.ndarray:
        """[moved, direction, column]: how the mean columns of fixed episodes follow the policy."""
        assert self.directions is not None

        def mean(policy: Policy) -> np.ndarray:
            parts = [replace(self, policy=policy)._per_episode(b)[0] for b in _batches([pilot])]
            return np.concatenate(parts)[:, :-1].mean(0).T

        base, step = mean(self.policy), 1e-5
        moved = [mean(self.policy.moved(step * v)) for v in self.directions.vectors.T]
        return (np.array(moved).reshape(-1, *base.shape) - base) / step

    def _per_episode(self, batch: Episodes) -> tuple[np.ndarray, np.ndarray]:
        """Gradients [episode, column + 1, direction], the plain score last; and the totals."""
        basis = self.policy.basis(batch.observations)
        log_probs, slopes = self.policy.score(self.policy.head @ basis, batch.actions)
        multipliers, totals = self._multipliers(batch, log_probs)
        by_episode = np.ascontiguousarray(multipliers.transpose(2, 0, 1), basis.dtype)

        def gradients(inputs: np.ndarray, slopes: np.ndarray) -> np.ndarray:
            weighted = by_episode[:, :, None] * batch.padded(slopes).swapaxes(0, 1)[:, None]
            weighted = weighted.reshape(len(batch), -1, len(batch.live))
            summed = weighted @ batch.padded(inputs).transpose(1, 2, 0)
            return summed.reshape(len(batch) * len(multipliers), -1)

        if self.directions is None:
            flat = np.hstack(
                [gradients(*x) for x in self.policy.layers(batch.observations, slopes)]
            )
        else:
            flat = gradients(basis, slopes) @ self.directions.vectors.astype(basis.dtype)
        return flat.reshape(len(batch), len(multipliers), -1), totals

    def _multipliers(self, batch: Episodes, log_probs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[column + 1, step, episode], and each column's own total [episode, column]."""
        credit, count = Credit(batch, self.gamma, self.estimator), len(batch.feature_names)
        live = batch.live[None].astype(credit.discounts.dtype)
        linear = np.concatenate(
            [batch.by_step(batch.features.T), batch.by_step(-log_probs[None]), live]
        )
        multipliers, totals = [credit.of_sum(linear)], [(linear * credit.discounts).sum(1)]
        for per_step in self.kinds:
            if per_step:
                multipliers.append(credit.of_sum(squares := products(linear[:count])))
                totals.append((squares * credit.discounts).sum(1))
            else:
                multipliers.append(credit.of_return(linear[:count], products))
                totals.append(products(totals[0][:count].astype(float)))
        return np.concatenate([*multipliers, live]), np.concatenate(totals).T

    def _contrasts(self, scores: np.ndarray, siblings: int) -> np.ndarray:
        """Taking the baseline from the scores is the same as taking it from the utilities."""
        if siblings == 1 or self.estimator != "paired":
            return scores.copy()
        groups = scores.reshape(-1, siblings, scores.shape[1])
        centred = (groups - groups.mean(1, keepdims=True)) * (siblings / (siblings - 1))
        return centred.reshape(scores.shape)


def _batches(shards: Iterable[Episodes]) -> Iterator[Episodes]:
    for shard in shards:
        yield from shard.batches(BATCH_ROWS)
