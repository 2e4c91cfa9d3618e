"""The primitives that every kind of rows offers. Passes call these and never test the kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from shoal.data.centers import Centers
from shoal.kernels.dense import first_outside

#: Beyond this, sums of squares overflow float64.
_LARGEST: dict[np.dtype, Any] = {
    np.dtype(np.float32): np.finfo(np.float32).max,
    np.dtype(np.float64): np.float64(1e140),
}


class Assignment(Protocol):
    """The rows' nearest centres, with whatever makes the next search quicker. It is scratch."""

    centers: Centers
    labels: np.ndarray

    @property
    def nbytes(self) -> int: ...


class Rows(ABC):
    """n rows of d features in float32 or float64. Their arrays are read-only, and results are float64."""

    sparse: ClassVar[bool]
    n_features: int
    #: (n, d) for dense rows; the stored entries for sparse ones.
    values: np.ndarray

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def take(self, chosen: np.ndarray) -> Self: ...

    @abstractmethod
    def slice(self, first: int, stop: int) -> Self: ...

    @classmethod
    @abstractmethod
    def join(cls, parts: Sequence[Any]) -> Self: ...

    @abstractmethod
    def to_dense(self) -> np.ndarray:
        """All the rows as a read-only (n, d) array. For sparse rows, `dense_pieces` is kinder to memory."""

    def dense_pieces(self) -> Iterator[tuple[int, np.ndarray]]:
        """The rows as read-only arrays, each with its first row's index. Sparse rows come 4 MB at a time."""
        step = max((4 << 20) // (self.n_features * self.dtype.itemsize), 1) if self.sparse else len(self)
        for first in range(0, len(self), step):
            yield first, self.slice(first, min(first + step, len(self))).to_dense()

    def first_unusable(self, allow_nan: bool) -> tuple[int, int, float] | None:
        """The row, column and value of the first entry that is NaN, infinite or too large to square."""
        flat = self.values.reshape(-1)
        place = first_outside(flat, _LARGEST[self.dtype], allow_nan)
        return None if place < 0 else (*self._locate(place), float(flat[place]))

    @abstractmethod
    def _locate(self, place: int) -> tuple[int, int]: ...

    @abstractmethod
    def to_unit_length(self) -> tuple[Self, np.ndarray]:
        """The rows at length 1, and a flag for each that has a direction. Rows of zeros stay so."""

    @abstractmethod
    def nearest(self, centers: Centers) -> np.ndarray:
        """Each row's nearest centre by float64 differences, in int32. Ties go to the lowest index."""

    @abstractmethod
    def assign(self, centers: Centers, weights: np.ndarray, previous: Any) -> tuple[Assignment, np.ndarray]:
        """`nearest`, and (k, d + 3) each cluster's weighted sum of rows, count, weight and cost.

        `previous` is None, or an assignment of these rows with these weights, which is used up.
        """

    @abstractmethod
    def totals(self, centers: Centers, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The (k, d + 3) totals of `assign`, for labels that are given."""

    @abstractmethod
    def descend(self, centers: np.ndarray, first_child: np.ndarray) -> np.ndarray:
        """Each row's leaf, in int32: from node 0 to the nearer of `first_child[node]` and the next.

        `centers` is (m, d). `first_child` (m,) holds odd int64s above their own node, and 0 for a leaf.
        """

    @abstractmethod
    def squared_distances(self, centers: Centers) -> np.ndarray:
        """(n, k): from every row to every centre."""

    @abstractmethod
    def squared_distances_by_label(self, centers: Centers, labels: np.ndarray) -> np.ndarray:
        """(n,): from row i to centre `labels[i]`."""

    @abstractmethod
    def halve(
        self, weights: np.ndarray, labels: np.ndarray, axes: np.ndarray, thresholds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Cut each cluster by its plane: each row's half and the halves' sums, as in `kernels/halves.py`."""

    @abstractmethod
    def sums_by_label(self, weights: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
        """(k, d): the weighted sum of the rows with each label."""


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that protects the user's data, and gives kernels one array type to compile for."""
    if array.flags.writeable:
        array = array.view()
        array.flags.writeable = False
    return array
