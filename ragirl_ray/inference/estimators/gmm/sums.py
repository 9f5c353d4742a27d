"""One streaming pass from episodes to the sums that sampled gradients are made of."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ragirl_ray.episodes import Episodes
from ragirl_ray.inference.estimators.gmm.curves import Curves
from ragirl_ray.inference.estimators.gmm.echoes import Echoes
from ragirl_ray.inference.estimators.gmm.moments import CACHED, Directions
from ragirl_ray.inference.evidence.observed import BATCH_ROWS
from ragirl_ray.inference.evidence.odds.counts import BLOCKS
from ragirl_ray.policies import Policy
from ragirl_ray.risk import Measure
from ragirl_ray.risk.base import Quadratic
from ragirl_ray.risk.multipliers import Credit, Estimator

BATCH_MULTIPLIERS = 1_000_000  # in a batch, where many features make many columns
CURVATURES = 200_000  # numbers that are worked on at once, which then stay in cache
NUDGE = 1e-5  # of a policy, along a direction
FEW_FEATURES, FEWEST_BLOCKS = 8, BLOCKS // 4


# A layer's inputs [view, unit], each row's place among those views, and its slopes [output, row].
Layer = tuple[np.ndarray, np.ndarray, np.ndarray]
# Multipliers [column, step, episode], and a group's size, to sums [group, column, direction].
Weigh = Callable[[np.ndarray, int], np.ndarray]


def products(values: np.ndarray) -> np.ndarray:
    """[feature, ...] to the product of each pair of features, [pair, ...]."""
    return np.concatenate([values[i] * values[i:] for i in range(len(values))])


@dataclass(frozen=True, eq=False)
class Sums:
    """Sums over the episodes of each block.

    The columns are the gradients of each feature, the entropy and the duration. Those that some
    measure needs follow: the products of a step's features, `curves`, and the products of returns.
    """

    columns: np.ndarray  # [block, direction, column]
    scores: np.ndarray  # [block, direction]
    totals: np.ndarray  # [block, column]: the quantities themselves, not their gradients
    episodes: np.ndarray  # [block]
    decisions: int
    # Kept only for measures that are not polynomials: a few numbers for each episode.
    returns: np.ndarray  # [episode, feature]
    contrasts: np.ndarray  # [episode, direction]: its whole score, less its siblings' or peers'
    blocks: np.ndarray  # [episode]
    logged: int = 0  # where episodes were simulated: how many blocks are the log's, at the end
    curves: Curves | None = None
    approximate: bool = False  # they rest on a critic whose basis is not complete
    # [block, pair]: the part of the products of returns that the columns take to be 0 on average
    lagged: np.ndarray | None = None
    echoes: Echoes | None = None  # where a trace leaves later rewards out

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
    directions: Directions
    measures: tuple[Measure, ...]
    gamma: float
    estimator: Estimator = "paired"
    run: int = 1  # consecutive clusters that share a block, so that a batch adds to few blocks

    @property
    def kinds(self) -> set[bool]:
        """The outcomes that are judged: True for a step's reward, and False for the return."""
        return {measure.per_step for measure in self.measures}

    def __call__(self, shards: Iterable[Episodes]) -> Sums:
        keep = not all(isinstance(measure, Quadratic) for measure in self.measures)
        sums: list[np.ndarray] = []
        kept, decisions = [], 0
        for batch in self._batches(shards):
            log_probs, weigh = self._scores(batch)
            multipliers, totals = self._multipliers(batch, log_probs)
            size = self._blocks(len(batch.feature_names))
            blocks, group = batch.clusters // self.run % size, batch.siblings
            by_group = (
                totals if group == 1 else totals.reshape(-1, group, totals.shape[1]).sum(1, float)
            )
            parts = weigh(multipliers, group), by_group, np.full(len(by_group), group)
            sums = sums or [np.zeros((size, *part.shape[1:])) for part in parts]
            used, slots = np.unique(blocks[::group], return_inverse=True)
            adding = sparse.csr_array((np.ones(len(slots)), (slots, np.arange(len(slots)))))
            for total, part in zip(sums, parts, strict=True):
                total[used] += (adding @ part.reshape(len(slots), -1)).reshape(total[used].shape)
            decisions += len(batch.actions[batch.choices])
            if keep:
                whole = parts[0] if group == 1 else weigh(multipliers[-1:], 1)
                contrasts = self._contrasts(whole[:, -1].copy(), group)
                kept.append(
                    (totals[:, : len(batch.feature_names)].astype(float), contrasts, blocks)
                )
        filled = sums[2] > 0
        gradients, totals, episodes = (total[filled] for total in sums)
        returns, contrasts, blocks = (
            map(np.concatenate, zip(*kept, strict=True)) if keep else [np.empty(0, int)] * 3
        )
        return Sums(
            columns=np.ascontiguousarray(gradients[:, :-1].swapaxes(1, 2)),
            scores=gradients[:, -1],
            totals=totals,
            episodes=episodes,
            decisions=decisions,
            returns=returns,
            contrasts=contrasts,
            blocks=(np.cumsum(filled) - 1)[blocks],
        )

    def slopes(self, pilot: Episodes) -> np.ndarray:
        """[moved, direction, column]: how the mean columns of fixed episodes follow the policy."""
        return np.sum([self._slopes(batch) for batch in self._batches([pilot])], 0) / len(pilot)

    def _slopes(self, batch: Episodes) -> np.ndarray:
        """The scores follow the policy, and so do the multipliers of the entropy's column."""
        basis, outputs = self.policy.forward(batch.observations)
        made = np.ones(len(batch.actions)) if batch.decided is None else batch.decided
        log_probs, slopes = self.policy.score(outputs, batch.actions)
        multipliers = batch.by_row(self._multipliers(batch, log_probs * made)[0][:-1])
        count = len(self.directions.lengths)
        scores, total = np.empty((count, len(made))), np.zeros((len(multipliers), count**2))
        size = max(CURVATURES // (count * max(count, len(outputs)) + 1), 1)
        for rows in (slice(first, first + size) for first in range(0, len(made), size)):
            shifts = self.directions.shifts(basis[:, rows])
            scores[:, rows] = np.einsum("or,ord->dr", slopes[:, rows] * made[rows], shifts)
            moved = (outputs[:, rows, None] + NUDGE * shifts).reshape(len(outputs), -1)
            changes = self.policy.score(moved, batch.actions[rows].repeat(count, 0))[1]
            changes = changes.reshape(shifts.shape) - slopes[:, rows, None]
            curvatures = changes.transpose(1, 2, 0) @ shifts.swapaxes(0, 1)
            total += (multipliers[:, rows] * made[rows]) @ curvatures.reshape(len(curvatures), -1)
        found = total.T.reshape(count, count, len(total)) / NUDGE
        self._surprises(batch, scores, found)
        return found

    def _surprises(self, batch: Episodes, scores: np.ndarray, slopes: np.ndarray) -> None:
        """Adds to `slopes` those of the entropy's multipliers, given scores [direction, row]."""
        credit, entropy = Credit(batch, self.gamma, self.estimator), len(batch.feature_names)
        for direction, score in enumerate(scores):
            surprise = credit.of_sum(batch.by_step(-score[None]))
            slopes[direction, :, entropy] += scores @ batch.by_row(surprise)[0]

    def ladder(self, sums: Sums) -> list[Sums]:
        """The estimates that its sums hold, from the least noisy to the least biased."""
        return [sums]

    def _batches(self, shards: Iterable[Episodes]) -> Iterator[Episodes]:
        for shard in shards:
            columns = (len(shard.feature_names) + 2) ** 2 // 2
            yield from shard.batches(min(BATCH_ROWS, BATCH_MULTIPLIERS // columns))

    def _blocks(self, features: int) -> int:
        """A solver reads every block's columns at each of its steps."""
        return BLOCKS if features <= FEW_FEATURES else FEWEST_BLOCKS

    def _scores(self, batch: Episodes) -> tuple[np.ndarray, Weigh]:
        """The log-probabilities, and a function that sums scores times multipliers over groups."""
        inputs, places, outputs = _forward(self.policy, batch)
        log_probs, slopes = self.policy.score(outputs, batch.actions)
        if batch.decided is not None:
            log_probs, slopes = log_probs * batch.decided, slopes * batch.decided
        layers = [
            (inputs, batch.padded(places), batch.padded(slopes))
            for inputs, places, slopes in self._layers(batch, (inputs, places, slopes))
        ]

        def weigh(multipliers: np.ndarray, group: int) -> np.ndarray:
            by_row = np.ascontiguousarray(multipliers.swapaxes(1, 2), inputs.dtype)
            by_row = by_row.reshape(len(by_row), len(batch) // group, -1)
            flat = self._along([_summed(by_row, *layer) for layer in layers])
            return flat.reshape(by_row.shape[1], len(by_row), flat.shape[1])

        return log_probs, weigh

    def _layers(self, batch: Episodes, head: Layer) -> list[Layer]:
        """Those whose gradient is wanted."""
        return [head]

    def _along(self, gradients: list[np.ndarray]) -> np.ndarray:
        """Those layers' gradients [row, entry] to [row, direction]."""
        return gradients[0] @ self.directions.vectors.astype(gradients[0].dtype)

    def _multipliers(self, batch: Episodes, log_probs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[column + 1, step, episode], with ones last; and the totals [episode, column]."""
        credit = Credit(batch, self.gamma, self.estimator)
        live = batch.live[None].astype(credit.discounts.dtype)
        features, surprise = batch.by_step(batch.features.T), batch.by_step(-log_probs[None])
        linear, *squares = credit.of_return(features, products if False in self.kinds else None)
        # Episodes of one length have the same duration, whatever is done in them.
        even = batch.live.all() and self.estimator == "paired"
        duration = 0 * live if even else credit.of_sum(live)
        totals = [(x * credit.discounts).sum(1) for x in (features, surprise, live)]
        if True in self.kinds:
            squares.insert(0, credit.of_sum(each := products(features)))
            totals.append((each * credit.discounts).sum(1))
        if False in self.kinds:
            totals.append(products(totals[0].astype(float)))
        multipliers = [linear, credit.of_sum(surprise), duration, *squares, live]
        return np.concatenate(multipliers), np.concatenate(totals).T

    def _contrasts(self, scores: np.ndarray, siblings: int) -> np.ndarray:
        """Taking the baseline from the scores is the same as taking it from the utilities."""
        if siblings == 1 or self.estimator != "paired":
            return scores
        groups = scores.reshape(len(scores) // siblings, siblings, scores.shape[1])
        centred = (groups - groups.mean(1, keepdims=True)) * (siblings / (siblings - 1))
        return centred.reshape(scores.shape)


def _forward(policy: Policy, batch: Episodes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The head's inputs and places, and its outputs. Siblings that see the same share a view."""
    seen, places = batch.observations, np.arange(len(batch.actions))
    if batch.siblings > 1 and batch.markov and policy.hidden:
        first, places = batch.distinct_views()
        seen = seen.T.take(first, 1).T
    inputs = np.empty((len(seen), policy.head.shape[1]), policy.head.dtype)
    return inputs, places, policy.forward(seen, inputs.T)[1].take(places, 1, mode="clip")


def _summed(
    multipliers: np.ndarray, inputs: np.ndarray, places: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """Multipliers [column, group, row] times a padded layer's scores: [group * column, entry]."""
    columns, groups, rows = multipliers.shape
    places, slopes = places.reshape(groups, rows), slopes.reshape(-1, groups, rows)
    kind = np.result_type(multipliers, slopes)
    sums = np.empty((groups, columns * len(slopes), inputs.shape[1]), kind)
    size = max(2 * CACHED // (rows * inputs.shape[1]), 1)
    for part in (slice(first, first + size) for first in range(0, groups, size)):
        weighted = (multipliers[:, None, part] * slopes[:, part]).reshape(sums.shape[1], -1, rows)
        np.matmul(weighted.swapaxes(0, 1), inputs.take(places[part], 0, mode="clip"), sums[part])
    return sums.reshape(groups * columns, -1)
