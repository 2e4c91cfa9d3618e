"""The pieces that a graph falls into, and what is near what when no edge says so."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from shoal.cluster.spectral.neighbors import Index
from shoal.data.rows import Rows

#: An edge of the normalised graph below this holds nothing together that the eigensolver could tell.
_NEGLIGIBLE = 1e-7
#: The most pieces, and the most further points, between all of which distances are taken.
MOST_COMPARED = 2000


def find_pieces(normalized: csr_array) -> np.ndarray:
    """Each vertex's connected component."""
    if normalized.nnz and normalized.data.min() < _NEGLIGIBLE:
        normalized = normalized.copy()
        normalized.data[normalized.data < _NEGLIGIBLE] = 0
        normalized.eliminate_zeros()
    # Edges go both ways already, so strong components are the same, and need no transpose.
    return connected_components(normalized, connection="strong")[1]


class Nearness(Protocol):
    def hosts(self, strays: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of `strays`, the nearest of `kept` (as a place in it), and how far that is."""

    def merged(self, vertices: np.ndarray, pieces: np.ndarray, masses: np.ndarray, k: int) -> np.ndarray:
        """A group below k for each piece, given the piece of each of `vertices` and each piece's mass."""


@dataclass(frozen=True)
class ByDistance:
    points: Rows

    def hosts(self, strays: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = Index(self.points.take(kept)).nearest(self.points.take(strays), 1)
        return found.indices[:, 0], found.squared[:, 0]

    def merged(self, vertices: np.ndarray, pieces: np.ndarray, masses: np.ndarray, k: int) -> np.ndarray:
        """Single linkage, on a sample that has a point of every piece."""
        sample = np.union1d(
            np.unique(pieces, return_index=True)[1],
            np.arange(0, len(pieces), -(-len(pieces) // MOST_COMPARED)),
        )
        sample = sample[np.argsort(pieces[sample], kind="stable")]
        rows, starts = (
            self.points.take(vertices[sample]),
            np.searchsorted(pieces[sample], np.arange(len(masses))),
        )
        gaps = np.minimum.reduceat(np.minimum.reduceat(Index(rows).all_squared(rows), starts), starts, axis=1)
        tree = minimum_spanning_tree(csr_array(gaps / (gaps.max() or 1) + 1e-300))
        tree.data[np.argsort(-tree.data, kind="stable")[: k - 1]] = 0
        tree.eliminate_zeros()
        return connected_components(tree, directed=False)[1]


@dataclass(frozen=True)
class ByAffinity:
    matrix: Any

    def hosts(self, strays: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        links = self.matrix[strays][:, kept]
        return links.argmax(axis=1), -links.max(axis=1).toarray().ravel()

    def merged(self, vertices: np.ndarray, pieces: np.ndarray, masses: np.ndarray, k: int) -> np.ndarray:
        """No piece is nearer than another, so the heaviest stay apart and the rest share a group."""
        return np.minimum(np.argsort(np.argsort(-masses, kind="stable")), k - 1)
