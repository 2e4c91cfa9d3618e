"""From one graph to clusters: set strays aside, embed the rest by eigenvectors, and run k-means there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from shoal.cluster.metric import unit_length
from shoal.cluster.spectral.eigen import Spectrum, leading_eigenvectors
from shoal.cluster.spectral.graphs import normalized, weighted_median
from shoal.cluster.spectral.groups import embedded_centers, in_order_of_appearance
from shoal.cluster.spectral.pieces import MOST_COMPARED, Nearness, find_pieces
from shoal.kernels.draws import subseed

#: A piece is a stray if it weighs less than this share of a cluster's due.
_STRAY_SHARE = 0.02
#: By how much the gap must be clearer without them for strays to be given clusters.
_STRAY_HANDICAP = 0.5
#: No eigenvalue says how clear a single cluster is, so it counts as a middling gap.
_GAP_OF_ONE = 1.0
#: The Laplacian's eigenvalues are not told apart below this.
_RESOLUTION = 1e-8
#: An eigenvector past the k-th counts by λₖ/λ to this power.
_FADING = 0.7
#: In choosing k, eigenvalues below this share of the last one in play count as zero.
_AS_GOOD_AS_APART = 5e-4
#: Vertices that hold less of an eigenvector than this get no cluster from it.
_LEAST_HOLD = 0.25
_MOST_SOLVES = 3


@dataclass(frozen=True)
class Task:
    """What all the graphs over one set of vertices share."""

    #: The fewest and the most clusters; the same unless the gap is to choose.
    least: int
    most: int
    masses: np.ndarray
    nearness: Nearness
    seed: int
    n_jobs: int | None


@dataclass(frozen=True)
class Partition:
    """Its centres and labels are worked out when first read, so a graph that loses costs no k-means."""

    #: (n, at least k): the leading k eigenvectors, then fading ones; each row has unit length.
    vectors: np.ndarray
    find_centers: Callable[[], np.ndarray]
    eigenvalues: np.ndarray
    #: log(λₖ₊₁/λₖ) of the Laplacian, for each k from `least` to `most`.
    gaps: np.ndarray
    #: Components that are not strays.
    n_pieces: int
    converged: bool = True

    @property
    def gap(self) -> float:
        return float(self.gaps.max())

    @property
    def centers(self) -> np.ndarray:
        return self._groups[0]

    @property
    def labels(self) -> np.ndarray:
        return self._groups[1]

    @cached_property
    def _groups(self) -> tuple[np.ndarray, np.ndarray]:
        return in_order_of_appearance(self.vectors, self.find_centers())


def partition(graph: csr_array, task: Task) -> Partition:
    whole = normalized(graph)
    pieces = find_pieces(whole[0])
    piece_masses = np.bincount(pieces, task.masses)
    # Where the whole graph is in crumbs, none of them is a stray.
    typical = weighted_median(piece_masses, piece_masses)
    least_mass = _STRAY_SHARE * min(task.masses.sum() / task.most, typical)
    stray = piece_masses[pieces] < least_mass
    if np.count_nonzero(~stray) <= task.most:
        stray[:] = False
    if (n_pieces := len(np.unique(pieces[~stray]))) > task.most:
        return _by_pieces(pieces, stray, task)
    for solves in range(1, _MOST_SOLVES + 1):
        kept = np.flatnonzero(~stray)
        spectrum = _solve(*normalized(graph[kept][:, kept]) if stray.any() else whole, pieces[kept], task)
        result = _by_spectrum(spectrum, pieces, stray, n_pieces, task)
        if _most_held(spectrum, task.masses[kept], task.most) * least_mass < _LEAST_HOLD:
            break
        # A clump that hangs by a thread is no component, but takes a cluster just the same.
        clumps = ~stray & (np.bincount(result.labels, task.masses)[result.labels] < least_mass)
        if not clumps.any() or solves == _MOST_SOLVES or np.count_nonzero(~(stray | clumps)) <= task.most:
            break
        pieces, stray = np.where(clumps, pieces.max() + 1 + result.labels, pieces), stray | clumps
    return result


def _most_held(spectrum: Spectrum, masses: np.ndarray, k: int) -> float:
    """The most that any vertex holds of the leading eigenvectors, for each unit of its mass."""
    vectors = spectrum.vectors[:, : k + 1]
    return float((np.einsum("ij,ij->i", vectors, vectors) / masses).max())


def _solve(matrix: csr_array, root_degrees: np.ndarray, pieces: np.ndarray, task: Task) -> Spectrum:
    # Each component has an eigenvector that is known beforehand.
    known = (pieces[:, None] == np.unique(pieces)) * root_degrees[:, None]
    # With a component for each cluster, the other eigenvectors have no say, and are not worth finding.
    settled = known.shape[1] == task.least == task.most
    count = task.most if settled else max(task.most + 1, _with_spares(task.least))
    return leading_eigenvectors(matrix, count, known, subseed(task.seed, "eigenvectors"), task.n_jobs)


def _with_spares(k: int) -> int:
    return k + max(2, k // 2) + 1


def _by_spectrum(
    spectrum: Spectrum, pieces: np.ndarray, stray: np.ndarray, n_pieces: int, task: Task
) -> Partition:
    slopes = np.maximum(1 - spectrum.values, _RESOLUTION)
    # In choosing k, groups that barely touch count as apart, or a true component's gap would outshine theirs.
    levels = np.log(slopes + (task.least < task.most) * _AS_GOOD_AS_APART * slopes[: task.most + 1][-1])
    gaps = np.zeros(max(len(slopes), task.most + 1))  # gaps[k] is for k clusters.
    gaps[1], gaps[2 : len(slopes)] = _GAP_OF_ONE * (n_pieces == 1), np.diff(levels)[1:]
    offered = gaps[task.least : task.most + 1].copy()
    k = task.least + int(np.argmax(offered))
    promoted = np.empty(0, int)
    if task.least == task.most and stray.any():
        # Strays get clusters only where the rest clearly has fewer groups than were asked for.
        masses = np.bincount(pieces[stray], task.masses[stray])
        fewer = gaps[k : max(k - np.count_nonzero(masses) - 1, 0) : -1] - _STRAY_HANDICAP
        fewer[0] += _STRAY_HANDICAP
        promoted = np.argsort(-masses, kind="stable")[: np.argmax(fewer)]
        offered[0] = fewer.max()
    own = k - len(promoted)
    count = min(_with_spares(own), len(slopes))
    # Where the gap is small, the next eigenvectors say nearly as much as the k-th, and their order is chance.
    fading = np.minimum(slopes[own - 1] / slopes[:count], 1) ** _FADING
    points = unit_length(spectrum.vectors[:, :count] * fading)
    vectors = np.zeros((len(pieces), len(promoted) + count))
    vectors[~stray, len(promoted) :] = points
    vectors[:, : len(promoted)] = (pieces[:, None] == promoted) & stray[:, None]
    _adopt(vectors, pieces, stray & ~np.isin(pieces, promoted), task)
    eigenvalues = np.r_[np.ones(len(promoted)), np.minimum(spectrum.values[:own], 1)]

    def find_centers() -> np.ndarray:
        centers = np.eye(k, len(promoted) + count)
        centers[-own:, -count:] = embedded_centers(points, task.masses[~stray], own, task.seed, task.n_jobs)
        return centers

    return Partition(vectors, find_centers, eigenvalues, offered, n_pieces, spectrum.converged)


def _by_pieces(pieces: np.ndarray, stray: np.ndarray, task: Task) -> Partition:
    """With more components than clusters the eigenvectors are any mixture of them, so merge whole ones."""
    k, n_pieces = task.most, len(np.unique(pieces[~stray]))
    heaviest = np.argsort(-np.bincount(pieces, task.masses), kind="stable")[: max(MOST_COMPARED, k)]
    stray = stray | ~np.isin(pieces, heaviest)
    kept = np.flatnonzero(~stray)
    numbers = np.unique(pieces[kept], return_inverse=True)[1]
    groups = task.nearness.merged(kept, numbers, np.bincount(numbers, task.masses[kept]), k)
    vectors = np.zeros((len(pieces), k))
    vectors[kept, groups[numbers]] = 1
    _adopt(vectors, pieces, stray, task)
    return Partition(vectors, lambda: np.eye(k), np.ones(k), np.zeros(k - task.least + 1), n_pieces)


def _adopt(vectors: np.ndarray, pieces: np.ndarray, orphan: np.ndarray, task: Task) -> None:
    """Give each piece of orphans, whole, the vector of the vertex that is nearest to it."""
    if not orphan.any():
        return
    orphans, kept = np.flatnonzero(orphan), np.flatnonzero(~orphan)
    hosts, distances = task.nearness.hosts(orphans, kept)
    order = np.argsort(distances, kind="stable")
    _, closest, places = np.unique(pieces[orphans[order]], return_index=True, return_inverse=True)
    vectors[orphans[order]] = vectors[kept[hosts[order[closest]]]][places]
