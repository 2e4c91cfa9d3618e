"""Products of dense or sparse rows with coefficients, and the scorer of every model that is linear."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoal.classify.scoring import Scorer
from shoal.data.block import Block
from shoal.data.centers import round_up
from shoal.data.rows import Rows
from shoal.data.sparse import SparseRows
from shoal.kernels import linear
from shoal.kernels.dense import DOUBLES
from shoal.kernels.scores import sigmoid


def padded_vector(values: np.ndarray, last: float) -> np.ndarray:
    """A value for each column and `last` for the intercept, as the kernels take them."""
    vector = aligned_zeros(1, round_up(len(values) + 1, 16))[0]
    vector[: len(values)], vector[len(values)] = values, last
    return vector


def blank_matrix(n_features: int, m: int) -> np.ndarray:
    """Zeros with room for m columns of coefficients, each followed by its intercept."""
    return aligned_zeros(round_up(n_features + 1, 16), 1 if m == 1 else round_up(m, DOUBLES))


def aligned_zeros(height: int, width: int) -> np.ndarray:
    """A vector that straddles two cache lines takes twice as long to load or store."""
    spare = np.zeros(height * width + DOUBLES)
    first = -spare.__array_interface__["data"][0] // 8 % DOUBLES
    return spare[first : first + height * width].reshape(height, width)


def new_tile(n_features: int, height: int = 48) -> np.ndarray:
    # An odd number of cache lines a row spreads a column over the whole cache.
    return aligned_zeros(height + 1, round_up(n_features + 1, DOUBLES) | DOUBLES)


def scores_of(rows: Rows, center: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """(n, lanes): the rows less `center`, times `coefficients`. Sparse rows are not centred."""
    d, lanes = rows.n_features, coefficients.shape[1]
    scores = aligned_zeros(len(rows), lanes)
    if isinstance(rows, SparseRows):
        scores += coefficients[d]
        linear.sparse_scores(rows.arrays, coefficients, scores)
    else:
        linear.dense_scores(rows.values, center, coefficients, new_tile(d * (lanes > 1)), scores)
    return scores


def add_gradient(rows: Rows, center: np.ndarray, residuals: np.ndarray, gradient: np.ndarray) -> None:
    """The transpose of `scores_of`."""
    d, lanes = rows.n_features, residuals.shape[1]
    if isinstance(rows, SparseRows):
        linear.sparse_gradient(rows.arrays, residuals, gradient)
        gradient[d] += np.einsum("ij->j", residuals)
    else:
        linear.dense_gradient(rows.values, center, residuals, new_tile(d * (lanes > 1)), gradient)


@dataclass(frozen=True)
class LinearScorer(Scorer):
    """`coef` is (m, d) and `intercept` (m,). With m = 1 there are two classes, and the first scores zero."""

    coef: np.ndarray
    intercept: np.ndarray

    def __call__(self, block: Block) -> np.ndarray:
        margins, m = self._padded(block)
        return (
            np.hstack([np.zeros_like(margins), margins]) if m == 1 else np.ascontiguousarray(margins[:, :m])
        )

    def best(self, block: Block) -> np.ndarray:
        return super().best(block) if len(self.coef) > 1 else (self._padded(block)[0][:, 0] > 0).view(np.int8)

    def probabilities(self, block: Block) -> np.ndarray:
        if len(self.coef) > 1:
            return super().probabilities(block)
        both = np.empty((len(block), 2))
        sigmoid(self._padded(block)[0], both)
        return both

    def _padded(self, block: Block) -> tuple[np.ndarray, int]:
        rows, scorer = block.rows, self
        if isinstance(rows, SparseRows) and 8 * len(rows.values) < rows.n_features:
            # A few rows need only their own columns, not a copy of the whole model.
            scorer = LinearScorer(self.coef[:, rows.indices], self.intercept)
            rows = SparseRows(rows.values, np.arange(len(rows.values)), rows.offsets, len(rows.values))
        return scores_of(rows, padded_vector(np.zeros(rows.n_features), -1), scorer._matrix), len(self.coef)

    @cached_property
    def _matrix(self) -> np.ndarray:
        m, d = self.coef.shape
        matrix = blank_matrix(d, m)
        matrix[:d, :m], matrix[d, :m] = self.coef.T, self.intercept
        return matrix
