"""Converging the last layer, on sampled or exact gradients, and the test of when to stop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import approx_fprime, least_squares

from ragirl_ray.experts.settings import Expert
from ragirl_ray.policies import Policy

# The Fisher matrix counts so many of a batch's actions as slips. Otherwise it has next to nothing
# on a rare action, and the luck of one taking stamps that out or makes it the rule.
SLIPS = 100
FISHER_ROWS = 2_500
FLOOR = 1e-4  # a gradient under this share of a typical reward is converged, whatever its noise
COLD_DIRECTIONS = 8  # at temperature 0; with more, parts of the policy sharpen on their own
LARGEST_KL = 0.005  # of one step, per decision
LARGEST_SHIFT = 2.0  # of an output, beyond half its size: KL alone lets a certain policy leap
# Successive gradients point against each other when the step overshoots. Holding their cosine
# here keeps the step a tenth of Newton's, where the iterates' jitter does not bias their mean.
TARGET_COSINE = -0.05
PATIENCE = 10  # exact steps with no shorter gradient, before Newton's are tried
MOST_DIFFERENCED = 40  # entries of a head; each costs a gradient in each of Newton's steps


@dataclass
class Polish:
    """Natural steps with Polyak averaging, for sampled gradients.

    Vectors are flat heads. Gradients and the Fisher matrix are means per decision.
    """

    # As a share of the first Fisher matrix's trace. Steps crawl in any direction with less
    # information, where the gradient then never vanishes. The matrix needs double precision.
    least_share: ClassVar[float] = 1e-8

    most_directions: int
    hold_sharpness: bool = False  # leaves out the direction that only makes choices more certain
    moves: np.ndarray | None = None  # [head entry, direction]: the first Fisher matrix's largest
    fisher: np.ndarray | None = None
    damping: float = 0.0
    rate: float | None = None
    previous: np.ndarray | None = None  # the last natural direction
    heads: list[np.ndarray] = field(default_factory=list)
    gradients: list[np.ndarray] = field(default_factory=list)

    def observe(self, head: np.ndarray, gradient: np.ndarray, fisher: np.ndarray) -> None:
        if self.moves is None:
            leading = np.linalg.eigh(fisher).eigenvectors[:, ::-1][:, : self.most_directions]
            sharpening = (head @ fisher @ leading)[None]
            self.moves = leading @ null_space(sharpening) if self.hold_sharpness else leading.copy()
            self.damping = self.least_share * np.trace(fisher) + 1e-12
        damped = fisher + self.damping * np.eye(len(fisher))
        self.fisher = damped if self.fisher is None else 0.8 * self.fisher + 0.2 * damped
        self.heads.append(head)
        self.gradients.append(gradient)

    def after(self, batches: int, expert: Expert) -> "Polish":
        """What goes on after so many batches. At temperature 0 a policy would sharpen for ever."""
        if expert.temperature or batches != expert.training.polish_batches // 6:
            return self
        return Polish(COLD_DIRECTIONS, hold_sharpness=True)

    def next_head(self, policy: Policy, basis: np.ndarray, fastest: float) -> np.ndarray:
        """Where the latest gradient leads, given the head's inputs [unit, row]."""
        direction = self._solve(self.fisher, self.gradients[-1])
        longest = self._longest(direction, policy, basis)
        # A gradient changes only later step sizes, or the mean gradient would settle off zero.
        rate = self.rate = min(self.rate or longest / 2, fastest)
        if self.previous is not None:
            lengths = self._length(self.previous) * self._length(direction)
            cosine = self.previous @ self.gradients[-1] / lengths
            self.rate *= np.exp(0.3 * (cosine - TARGET_COSINE)) if rate < longest else 0.9
        self.previous = direction
        return self.heads[-1] + min(rate, longest) * direction

    def gradient_to_noise(self, floor: float) -> float | None:
        """At most 1 once converged; None until there are gradients to judge."""
        return self._ratio(floor) if len(self.gradients) >= 6 else None

    def _ratio(self, floor: float) -> float:
        """The whole head's mean gradient around `best()`, over its standard error or `floor`."""
        assert self.fisher is not None
        recent = np.array(self.gradients[len(self.gradients) // 3 :])
        whitened = np.linalg.solve(np.linalg.cholesky(self.fisher), recent.T)
        count = whitened.shape[1]
        # Differences measure the noise without counting a steady drift as part of it.
        noise = (np.diff(whitened) ** 2).sum() / (2 * max(count - 1, 1) * count)
        return float(np.linalg.norm(whitened.mean(1)) / np.sqrt(noise + floor**2 + 1e-60))

    def best(self) -> np.ndarray:
        """The mean of the last two thirds of the iterates."""
        return np.mean(self.heads[len(self.heads) // 3 :], axis=0)

    def _solve(self, matrix: np.ndarray | None, gradient: np.ndarray) -> np.ndarray:
        assert self.moves is not None
        moves = self.moves
        if moves.shape[1] == len(moves):
            return np.linalg.solve(matrix, gradient)  # type: ignore[arg-type]
        return moves @ np.linalg.solve(moves.T @ matrix @ moves, gradient @ moves)

    def _length(self, move: np.ndarray) -> float:
        return np.sqrt(move @ self.fisher @ move) + 1e-30

    def _longest(self, move: np.ndarray, policy: Policy, basis: np.ndarray) -> float:
        """The largest multiple of a move that one step may take."""
        heads = np.stack([move, self.heads[-1]]).reshape(2, -1, len(basis))
        both = heads.astype(basis.dtype) @ basis
        if not policy.gaussian:
            # Against the likeliest action. Where action 0 is rare or masked, every output is large.
            both = np.pad(both, [(0, 0), (1, 0), (0, 0)])
            both -= np.take_along_axis(both, both[1:].argmax(1, keepdims=True), 1)
        shifts, outputs = np.abs(both)
        by_shift = 1 / (float((shifts / (LARGEST_SHIFT + outputs / 2)).max()) + 1e-30)
        return min(np.sqrt(2 * LARGEST_KL) / self._length(move), by_shift)


@dataclass
class QuasiNewton(Polish):
    """Damped BFGS from the Fisher matrix, for exact gradients. A step that fell is taken back."""

    least_share: ClassVar[float] = 1e-6  # these gradients have single precision

    curvature: np.ndarray | None = None  # minus the Hessian, as far as it is known
    reach: float = 1.0  # the share of the longest step that is trusted
    shortest: float = np.inf  # of the gradients so far
    flattest: np.ndarray | None = None  # the head that had it
    metric: np.ndarray | None = None  # and its Fisher matrix
    waited: int = 0  # steps since then

    def observe(self, head: np.ndarray, gradient: np.ndarray, fisher: np.ndarray) -> None:
        super().observe(head, gradient, fisher)
        # The present matrix, since a sharpening policy has far less information than its past.
        own = fisher + self.damping * np.eye(len(fisher))
        length = float(np.sqrt(abs(gradient @ np.linalg.solve(own, gradient))))
        self.waited += 1
        if length < self.shortest:
            self.shortest, self.flattest, self.metric, self.waited = length, head, own, 0

    @property
    def strayed(self) -> bool:
        """BFGS can step over a shallow summit, onto a ridge that rises for ever."""
        return self.waited == PATIENCE and len(self.best()) <= MOST_DIFFERENCED

    def summit(self, gradient: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The head near `best()` with the shortest gradient, by trust-region Newton steps."""
        assert self.metric is not None
        sizes, axes = np.linalg.eigh(self.metric)
        start, whitening = self.best(), axes / np.sqrt(np.maximum(sizes, self.damping))

        def slopes(move: np.ndarray) -> np.ndarray:
            return gradient(start + whitening @ move) @ whitening / self.shortest

        def hessian(move: np.ndarray) -> np.ndarray:
            return approx_fprime(move, slopes, 1e-3)  # the gradient has float32's digits

        found = least_squares(slopes, np.zeros(len(start)), hessian, x_scale=0.1, max_nfev=6)
        return start + whitening @ found.x

    def next_head(self, policy: Policy, basis: np.ndarray, fastest: float) -> np.ndarray:
        assert self.fisher is not None
        if self.curvature is None:
            natural = self._solve(self.fisher, self.gradients[-1])
            self.curvature = self.fisher / self._longest(natural, policy, basis)
        else:
            self._learn(self.heads[-1] - self.heads[-2], *self.gradients[-2:])
        direction = self._solve(self.curvature, self.gradients[-1])
        longest = self._longest(direction, policy, basis)
        return self.heads[-1] + min(1, self.reach * longest) * direction

    def _ratio(self, floor: float) -> float:
        return self.shortest / (floor + 1e-30)

    def best(self) -> np.ndarray:
        assert self.flattest is not None
        return self.flattest

    def _learn(self, step: np.ndarray, before: np.ndarray, after: np.ndarray) -> None:
        expected, found = self.curvature @ step, before - after
        if (bend := step @ expected) <= 0:
            return
        # Powell's damping keeps the curvature positive where the objective is not concave.
        if step @ found < 0.2 * bend:
            share = 0.8 * bend / (bend - step @ found)
            found = share * found + (1 - share) * expected
        self.curvature += np.outer(found, found) / (step @ found)
        self.curvature -= np.outer(expected, expected) / bend
        rose = (before + after) @ step > 0  # by the trapezium rule; values would lack the digits
        self.reach = min(2 * self.reach, 1) if rose else self.reach / 2
        if not rose:
            del self.heads[-1], self.gradients[-1]


def fisher_rows(slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows to take the Fisher matrix from, and their masses.

    A nearly certain policy has its information in the few rows where it hesitates, so rows are
    drawn, at even spacing, in proportion to the size of their slopes.
    """
    sizes = np.abs(slopes).sum(0).astype(float)
    sizes += sizes.mean() / 4 + 1e-30
    total = np.cumsum(sizes)
    drawn = np.searchsorted(total, (np.arange(FISHER_ROWS) + 0.5) * (total[-1] / FISHER_ROWS))
    rows, times = np.unique(drawn, return_counts=True)
    return rows, (sizes.mean() / sizes[rows] * times / FISHER_ROWS).astype(np.float32)


def share_of_slips(actions: int) -> float:
    return min(SLIPS / actions, 0.5)


def fastest_rate(multipliers: np.ndarray) -> float:
    """Where an action is rare, one taking of it must not be able to stamp it out."""
    return 3 / (float(multipliers.std()) + 1e-30)
