"""The pass from episodes to `Sums`, with a critic's advantages. It gives one for each trace."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from ragirl_ray.episodes import Episodes
from ragirl_ray.inference.estimators.gmm.basis import Basis
from ragirl_ray.inference.estimators.gmm.critic import Batch, Critic, Judged, Pulls, corrections
from ragirl_ray.inference.estimators.gmm.echoes import Echoes
from ragirl_ray.inference.estimators.gmm.lstd import Steps
from ragirl_ray.inference.estimators.gmm.sums import Reducer, Sums, Weigh, products
from ragirl_ray.inference.evidence.odds.states import horizon_of

TRACES = 0.3, 0.8, 0.95  # between 0 and 1. Each looks about three times as far ahead as the last
CURVES_TRACE = 0.6  # the least for their next step, since their forecasts are never exact
FITTED_NUMBERS = 600_000  # rows that the critic is fitted to, times the features and two more
BATCH_ROWS, BASIS_ROWS = 12_000, 10_000
ROWS_PER_COEFFICIENT, MOST_COEFFICIENTS = 50, 360
# Numbers in the critic's equations: over all blocks, for memory, and all episodes, for time.
MOST_KEPT, MOST_SUMMED = 16_000_000, 300_000_000


def evenly_cut(episodes: Episodes) -> Episodes:
    """A cut hides where its step led, so a critic leaves that step out. An episode that finished
    just then shows no cut. The same share of those is marked, or endings would seem too likely.
    """
    lengths = episodes.lengths
    cut = np.bincount(lengths, episodes.cut_off)
    longer = len(lengths) - np.bincount(lengths).cumsum()
    shares = (cut / np.maximum(cut + longer, 1))[lengths]
    marked = np.random.default_rng(0).random(len(lengths)) < shares
    return replace(episodes, cut_off=episodes.cut_off | marked)


@dataclass(frozen=True, eq=False, kw_only=True)
class Criticised(Reducer):
    """Its columns are those of each trace in turn. Its totals are the returns, their `lagged`
    products, the columns' own totals and the critic's equations.
    """

    basis: Basis
    critic: Critic
    pulls: dict[float, Pulls]  # by trace
    scores: list[np.ndarray]  # [direction, step, episode], of the critic's own batches

    @classmethod
    def of(
        cls, plain: Reducer, shard: Episodes, shown: Iterable[Episodes], pilot: Episodes
    ) -> Self:
        """Fits the critic to a fair part of a shard, whose batches are `shown` to the policy."""
        features, longest = len(shard.feature_names), shard.lengths.max()
        share = min(FITTED_NUMBERS / (features + 2) / len(shard.actions), 1)
        columns = features + 2 + len(plain.kinds) * features * (features + 1) // 2
        columns += features * (False in plain.kinds)
        most = min(
            int(share * len(shard.actions)) // ROWS_PER_COEFFICIENT,
            MOST_KEPT // (plain._blocks(features) * columns),
            MOST_SUMMED // (len(shard) * columns),
            MOST_COEFFICIENTS,
        )
        basis = Basis.of(
            plain.policy, pilot.spaced(BASIS_ROWS), horizon_of(shard), plain.gamma, most
        )
        batches, scores = [], []
        for each in shown:
            part = each.spaced(round(share * len(each.actions)))
            # Episodes of like lengths need little padding.
            part = replace(part, siblings=1).select(np.argsort(part.lengths, kind="stable"))
            for batch in part.batches(BATCH_ROWS):
                log_probs, own = _row_scores(plain, batch)
                batches.append(_batch(plain, basis, batch, log_probs))
                scores.append(batch.by_step(own))
        critic = Critic(batches, plain.gamma, features * (False in plain.kinds))
        pulls = {trace: critic.pulls(scores, trace) for trace in _traces(int(longest))}
        return cls(**vars(plain), basis=basis, critic=critic, pulls=pulls, scores=scores)

    def ladder(self, sums: Sums) -> list[Sums]:
        """Each trace's own sums, with the critic's error in every block's."""
        columns = np.split(sums.columns, len(self.pulls), 2)
        width, blocks = columns[0].shape[2], len(sums.totals)
        features = self.critic.features
        edges = features + np.cumsum([0, features * (features + 1) // 2, width])
        _, lagged, totals, equations = np.hsplit(sums.totals, edges)
        equations = equations.reshape(blocks, *self.basis.shape, -1)
        pairs = zip(columns, self.pulls.values(), strict=True)
        columns = [own + corrections(pulls, equations) for own, pulls in pairs]
        curves, rungs = self.critic.curves, list(zip(self.pulls, columns, strict=True))[1:]
        # Above trace 0, the next temporal difference counts in full, and only later ones fade.
        for trace, own in rungs:
            own += (1 / trace - 1) * (own - columns[0])
        if rungs and curves:
            last = self.critic.of_means.shape[-1]
            theirs = np.s_[..., last - len(curves.mixing) : last]
            columns[0][theirs] += CURVES_TRACE * (columns[1] - columns[0])[theirs]
        sums = replace(sums, totals=totals, curves=curves, approximate=not self.basis.complete)
        errors = cache(self._errors)
        return [
            replace(
                sums,
                columns=each,
                lagged=lagged if self.critic.forgets(trace) else None,
                echoes=Echoes(self.scores, errors, trace) if trace < 1 else None,
            )
            for trace, each in zip(self.pulls, columns, strict=True)
        ]

    def _errors(self) -> list[np.ndarray]:
        judged = (replace(each, critic=self.critic) for each in self.critic.fitted)
        return [np.concatenate(each.multipliers(0)) for each in judged]

    def _batches(self, shards: Iterable[Episodes]) -> Iterator[Episodes]:
        for batch in super()._batches(shards):
            yield from batch.batches(BATCH_ROWS)

    def _scores(self, batch: Episodes) -> tuple[np.ndarray, Weigh]:
        """With every trace's columns, it is quicker to project the scores before weighing them."""
        log_probs, scores = _row_scores(self, batch)
        scores = np.ascontiguousarray(batch.by_step(scores).T)

        def weigh(multipliers: np.ndarray, group: int) -> np.ndarray:
            sums = np.ascontiguousarray(multipliers.transpose(2, 0, 1), scores.dtype) @ scores
            groups = sums.reshape(len(sums) // group, group, *sums.shape[1:])
            return sums if group == 1 else groups.sum(1)

        return log_probs, weigh

    def _multipliers(self, batch: Episodes, log_probs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        judged = Judged(self.critic, *_batch(self, self.basis, batch, log_probs))
        multipliers = [each for trace in self.pulls for each in judged.multipliers(trace)]
        totals = [*judged.totals(), judged.equations().reshape(len(batch), -1).T]
        if self.critic.features:
            totals[:0] = judged.returns(np.random.default_rng(batch.clusters[:1])), judged.lagged
        return np.concatenate([*multipliers, batch.live[None]]), np.hstack([t.T for t in totals])

    def _surprises(self, batch: Episodes, scores: np.ndarray, slopes: np.ndarray) -> None:
        """A score is uncorrelated with those before it, so only its own step's surprise counts."""
        steps = _batch(self, self.basis, batch, np.zeros(len(batch.actions)))
        visits = batch.by_row(Judged(self.critic, *steps).visits)
        entropies = np.s_[len(batch.feature_names) :: slopes.shape[2] // len(self.pulls)]
        slopes[..., entropies] -= ((scores * visits) @ scores.T)[..., None]


def _traces(longest: int) -> list[float]:
    """0, those that look well short of an episode's end, and 1."""
    ahead = max(0.6 * longest, min(longest, 3))
    return [0.0] * (longest > 1) + [t for t in TRACES if 1 + 1 / (1 - t) < ahead] + [1.0]


def _batch(plain: Reducer, basis: Basis, batch: Episodes, log_probs: np.ndarray) -> Batch:
    cut = (np.arange(len(batch.live))[:, None] == batch.lengths - 1) & batch.cut_off
    steps = Steps(basis.states(batch), basis.times(batch), batch.live & ~cut, cut)
    features = batch.by_step(batch.features.T).astype(float)
    rewards = [features, batch.by_step(-log_probs[None]), batch.live[None]]
    return Batch(steps, np.concatenate(rewards + [products(features)] * (True in plain.kinds)))


def _row_scores(plain: Reducer, batch: Episodes) -> tuple[np.ndarray, np.ndarray]:
    """The log-probabilities [row], and the scores [direction, row]."""
    inputs, outputs = plain.policy.forward(batch.observations)
    made = 1 if batch.decided is None else batch.decided
    log_probs, slopes = plain.policy.score(outputs, batch.actions)
    vectors = plain.directions.vectors.astype(inputs.dtype)
    pairs = zip(np.split(vectors, len(slopes)), slopes * made, strict=True)
    return log_probs * made, np.asarray(sum((v.T @ inputs) * slope for v, slope in pairs))
