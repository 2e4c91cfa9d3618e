"""The pass that measures a linear model's loss and its derivatives, and the step that drops empty columns."""

from dataclasses import dataclass, replace

import numpy as np

from shoal.classify.classes import target_of
from shoal.classify.products import add_gradient, aligned_zeros, new_tile, scores_of
from shoal.data.block import Block, Sums
from shoal.data.centers import round_up
from shoal.data.dense import DenseRows
from shoal.data.rows import read_only
from shoal.data.sparse import SparseRows
from shoal.kernels import linear, losses
from shoal.kernels.dense import DOUBLES

_SCORES_AT_ONCE = 1 << 18


@dataclass
class Totals(Sums):
    #: (4, at least DOUBLES): see `shoal.kernels.losses`.
    sums: np.ndarray
    #: Shaped as the coefficients.
    gradient: np.ndarray
    #: (pairs, d + 1, padded): upper triangles.
    grams: np.ndarray | None


@dataclass(frozen=True)
class Grams:
    """The sums of outer products that Hessians are made of.

    A pair (k, k) asks for the Hessian of lane k. For the softmax, a pair (k, l) weighs each row by the
    product of two classes' probabilities. Rows are thinned to about `share` of them for each class. Those
    with high curvature or unusual values, by the columns' `inverse_scales`, are always kept.
    """

    pairs: np.ndarray
    inverse_scales: np.ndarray
    share: float
    #: Whether sparse rows are instead all taken as they are, to be centred afterwards.
    uncentered: bool

    def add(
        self, block: Block, center: np.ndarray, left: np.ndarray, chances: np.ndarray, to: np.ndarray
    ) -> None:
        """`left[k] * (1 - chances[k])` is class k's curvature in each row. Only the softmax has chances."""
        (ones, others), right = self.pairs.T, 1 - chances
        partner = right if ones[0] == others[0] else chances
        if self.uncentered and isinstance(block.rows, SparseRows):
            linear.sparse_grams(block.rows.arrays, left, partner, self.pairs, to)
            return
        tile = new_tile(block.rows.n_features, 96)
        for first, X in block.rows.dense_pieces():
            lengths, span = np.empty(len(X)), np.s_[:, first : first + len(X)]
            linear.scaled_lengths(X, center, self.inverse_scales, lengths)
            quanta = np.einsum("ki,ki,i->k", left[span], right[span], lengths) / (self.share * len(X))
            factors = np.ascontiguousarray(left[span]), np.ascontiguousarray(partner[span])
            quanta = np.minimum(quanta[ones], quanta[others])
            linear.add_grams(X, center, *factors, self.pairs, lengths, quanta, block.start + first, tile, to)


@dataclass(frozen=True)
class Measure:
    """The arrays are padded as `shoal.kernels.linear` and `shoal.kernels.losses` need them."""

    loss: int
    center: np.ndarray
    coefficients: np.ndarray
    classes: np.ndarray
    widths: np.ndarray
    grams: Grams | None

    def __call__(self, block: Block) -> Totals:
        d, (height, lanes) = block.rows.n_features, self.coefficients.shape
        totals = Totals(np.zeros((4, len(self.classes))), aligned_zeros(height, lanes), None)
        if self.grams:
            count = len(self.grams.pairs)
            totals.grams = aligned_zeros(count * (d + 1), round_up(d + 1, DOUBLES)).reshape(count, d + 1, -1)
        step = max(max(_SCORES_AT_ONCE, self.coefficients.size) // lanes, 64)
        for first in range(0, len(block), step):
            self._add(
                block if len(block) <= step else block.slice(first, min(first + step, len(block))), totals
            )
        return totals

    def _add(self, block: Block, totals: Totals) -> None:
        codes, weights = read_only(target_of(block)), block.weights
        scores = scores_of(block.rows, self.center, self.coefficients)
        second = np.empty_like(scores)
        if self.loss == losses.SOFTMAX:
            losses.softmax_losses(codes, weights, self.classes, scores, second, totals.sums)
        else:
            losses.margin_losses(
                self.loss, codes, weights, self.classes, self.widths, scores, second, totals.sums
            )
        add_gradient(block.rows, self.center, scores, totals.gradient)
        if self.grams and totals.grams is not None:
            left = np.ascontiguousarray(second.T[: self.grams.pairs[-1, 1] + 1])
            softmax = self.loss == losses.SOFTMAX
            left, chances = (left * weights, left) if softmax else (left, np.zeros(left.shape))
            self.grams.add(block, self.center, left, chances, totals.grams)


@dataclass(frozen=True)
class Narrow:
    """Moves sparse rows' columns to `places`. Only a row of weight zero can name a dropped column."""

    places: np.ndarray
    n_features: int

    def __call__(self, block: Block) -> Block:
        rows = block.rows
        assert isinstance(rows, SparseRows)
        return replace(
            block, rows=SparseRows(rows.values, self.places[rows.indices], rows.offsets, self.n_features)
        )


def densify(block: Block) -> Block:
    return replace(block, rows=DenseRows(block.rows.to_dense()))
