"""The few nearest of a fixed set of points, exactly."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from shoal.data.block import Block
from shoal.data.centers import Centers, round_up
from shoal.data.rows import Rows, read_only
from shoal.kernels.neighbors import LANES, keep_nearest

#: Beyond this many neighbours, sorting all distances beats inserting them.
_MOST_INSERTED = 128


@dataclass(frozen=True)
class Neighbors:
    """For each row (n, m), the nearest first."""

    indices: np.ndarray
    squared: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.indices.nbytes + self.squared.nbytes


class Index:
    """Points to search among. A product in float32 narrows them down, and differences in float64 decide."""

    def __init__(self, points: Rows) -> None:
        self.points = points

    def __len__(self) -> int:
        return len(self.points)

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.points,)

    def nearest(self, rows: Rows, count: int) -> Neighbors:
        count = min(count, len(self))
        if self._tree is not None and not rows.sparse:
            distances, indices = self._tree.query(rows.values, np.arange(1, count + 1))
            return Neighbors(indices.astype(np.int32), np.square(distances))
        found = Neighbors(np.empty((len(rows), count), np.int32), np.empty((len(rows), count)))
        # Estimates stay in the cache, unless the product is so long that it needs more rows to run at speed.
        step = max((1 << 17) // len(self), min(max(self.points.n_features, 8), 256))
        estimates = np.empty((min(step, len(rows)), round_up(len(self), LANES)), np.float32)
        least = np.empty(round_up(2 * count, LANES), np.float32)
        for first in range(0, len(rows), step):
            span = np.s_[first : first + step]
            piece = rows.slice(first, min(first + step, len(rows)))
            if count > _MOST_INSERTED:
                squared = self.all_squared(piece)
                found.indices[span] = np.argsort(squared, axis=1, kind="stable")[:, :count]
                found.squared[span] = np.take_along_axis(squared, found.indices[span], axis=1)
            else:
                screened = self._screen.estimate(piece, estimates[: len(piece)])
                keep_nearest(
                    estimates[: len(piece)], *screened, least, found.indices[span], found.squared[span]
                )
                found.squared[span] *= self._screen.unit
        return found

    def all_squared(self, rows: Rows) -> np.ndarray:
        """(n, k): the squared distance from every row to every point."""
        return self._screen.all_squared(rows)

    @cached_property
    def _tree(self) -> KDTree | None:
        """Among many points of few columns, a k-d tree looks at so few that it wins."""
        pays = not self.points.sparse and len(self) > 1000 << min(self.points.n_features, 10)
        return KDTree(self.points.values, balanced_tree=False) if pays else None

    @cached_property
    def _screen(self) -> "_DenseScreen | _SparseScreen":
        return _SparseScreen(self.points) if self.points.sparse else _DenseScreen(self.points)


class _DenseScreen:
    """Estimates |x|² - 2 x·c + |c|² about a median, lowered by as much as rounding could raise it."""

    unit = 1.0

    def __init__(self, points: Rows) -> None:
        self._centers = Centers(points.to_dense())
        k, d = self._centers.values.shape
        self._error = (d + 8) * 2.0**-23
        scaled = self._centers.scaled
        self._factors = np.zeros((d + 2, round_up(k, LANES)), np.float32)
        self._factors[:d, :k], self._factors[d], self._factors[d + 1] = -2 * scaled.T, 1, 2.0**126
        self._factors[d + 1, :k] = np.einsum("ij,ij->i", scaled, scaled) * (1 - self._error)

    def estimate(self, rows: Rows, estimates: np.ndarray) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
        X, frame = np.asarray(rows.to_dense(), np.float64), self._centers.frame
        terms = np.ones((len(X), X.shape[1] + 2), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (X - frame.origin) * frame.scale
            lengths = np.einsum("ij,ij->i", scaled, scaled)
            terms[:, :-2], terms[:, -2] = scaled, lengths * (1 - self._error)
            np.matmul(terms, self._factors, out=estimates)
        slack = np.where(lengths < 2.0**120, 8 * self._error * lengths + 2.0**-100, np.inf)
        return slack, 1 + 8 * self._error, read_only(X), read_only(self._centers.values)

    def all_squared(self, rows: Rows) -> np.ndarray:
        return rows.squared_distances(self._centers)


class _SparseScreen:
    """The same sum in float64, in time that follows the non-zeros. It is taken as exact."""

    def __init__(self, points: Any) -> None:
        matrix = points.to_scipy().astype(np.float64)
        # A column that most points fill may lie so far from zero that its squares swallow the rest.
        full = np.flatnonzero(2 * np.bincount(matrix.indices) > len(points))
        low, middle, high = np.quantile(matrix[:, full].toarray(), [0.25, 0.5, 0.75], axis=0).reshape(3, -1)
        far = np.abs(middle) > 1000 * (high - low)
        self._origin = csr_array((middle[far], full[far], [0, far.sum()]), shape=(1, points.n_features))
        self._columns = self._centered(matrix).T.tocsr()
        self._lengths = self._columns.power(2).sum(axis=0)
        self.unit = float(self._lengths.max()) or 1.0

    def estimate(self, rows: Rows, estimates: np.ndarray) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
        n, k = len(rows), len(self._lengths)
        estimates[:, :k], estimates[:, k:] = np.minimum(self.all_squared(rows) / self.unit, 1e38), np.inf
        return np.zeros(n), 1.0, read_only(np.empty((n, 0))), read_only(np.empty((k, 0)))

    def all_squared(self, rows: Any) -> np.ndarray:
        matrix = self._centered(
            (rows.to_scipy() if rows.sparse else csr_array(rows.values)).astype(np.float64)
        )
        lengths = matrix.power(2).sum(axis=1)[:, None] + self._lengths
        squared = lengths - 2 * (matrix @ self._columns).toarray()
        squared[squared <= 2.0**-46 * lengths] = 0  # What is left of a duplicate is rounding.
        return squared

    def _centered(self, matrix: Any) -> Any:
        return matrix - self._origin[np.zeros(matrix.shape[0], np.intp)] if self._origin.nnz else matrix


@dataclass(frozen=True)
class FindNearest:
    """Each row's neighbours, as output for each row."""

    index: Index
    count: int

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        return vars(self.index.nearest(block.rows, self.count))
