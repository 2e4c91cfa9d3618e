"""From one graph to clusters: set strays aside, embed the rest by eigenvectors, and run k-means there."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array

from shoal.cluster.kmeans.fit import fit_kmeans
from shoal.cluster.metric import unit_length
from shoal.cluster.spectral.eigen import Spectrum, leading_eigenvectors
from shoal.cluster.spectral.graphs import normalized, weighted_median
from shoal.cluster.spectral.pieces import Nearness, find_pieces
from shoal.data.block import Block
from shoal.data.centers import Centers
from shoal.data.dense import DenseRows
from shoal.data.memory import MemoryDataset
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
_FADING = 0.75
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
    #: (n, at least k): the leading k eigenvectors, then fading ones; each row has unit length.
    vectors: np.ndarray
    centers: np.ndarray
    labels: np.ndarray
    eigenvalues: np.ndarray
    #: log(λₖ₊₁/λₖ) of the Laplacian, for each k from `least` to `most`.
    gaps: np.ndarray
    #: Components that are not strays.
    n_pieces: int
    converged: bool = True

    @property
    def gap(self) -> float:
        return float(self.gaps.max())


def partition(graph: csr_array, task: Task) -> Partition:
    pieces = find_pieces(normalized(graph))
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
        spectrum = _solve(graph[kept][:, kept] if stray.any() else graph, pieces[kept], task)
        result = _by_spectrum(spectrum, pieces, stray, n_pieces, task)
        # A clump that hangs by a thread is no component, but takes a cluster just the same.
        clumps = ~stray & (np.bincount(result.labels, task.masses)[result.labels] < least_mass)
        if not clumps.any() or solves == _MOST_SOLVES or np.count_nonzero(~(stray | clumps)) <= task.most:
            break
        pieces, stray = np.where(clumps, pieces.max() + 1 + result.labels, pieces), stray | clumps
    return result


def _solve(graph: csr_array, pieces: np.ndarray, task: Task) -> Spectrum:
    degrees = graph.sum(axis=1)
    if not degrees.all():  # A loop gives a vertex with no edge the eigenvalue 1, like any other component.
        graph, degrees = graph + diags_array((degrees == 0) * 1.0), np.where(degrees == 0, 1, degrees)
    # Each component has an eigenvector that is known beforehand.
    known = (pieces[:, None] == np.unique(pieces)) * np.sqrt(degrees)[:, None]
    count = max(task.most + 1, _with_spares(task.least))
    return leading_eigenvectors(normalized(graph), count, known, subseed(task.seed, "eigenvectors"))


def _with_spares(k: int) -> int:
    return k + max(2, k // 2) + 1


def _by_spectrum(
    spectrum: Spectrum, pieces: np.ndarray, stray: np.ndarray, n_pieces: int, task: Task
) -> Partition:
    slopes = np.maximum(1 - spectrum.values, _RESOLUTION)
    gaps = np.zeros(max(len(slopes), task.most + 1))  # gaps[k] is for k clusters.
    gaps[1], gaps[2 : len(slopes)] = _GAP_OF_ONE * (n_pieces == 1), np.diff(np.log(slopes))[1:]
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
    centers = _k_means(points, task.masses[~stray], own, task)
    vectors, all_centers = np.zeros((len(pieces), len(promoted) + count)), np.eye(k, len(promoted) + count)
    vectors[~stray, len(promoted) :] = points
    vectors[:, : len(promoted)] = (pieces[:, None] == promoted) & stray[:, None]
    all_centers[len(promoted) :, len(promoted) :] = centers
    _adopt(vectors, pieces, stray & ~np.isin(pieces, promoted), task)
    eigenvalues = np.r_[np.ones(len(promoted)), np.minimum(spectrum.values[:own], 1)]
    labels = DenseRows(vectors).nearest(Centers(all_centers))
    return Partition(vectors, all_centers, labels, eigenvalues, offered, n_pieces, spectrum.converged)


def _by_pieces(pieces: np.ndarray, stray: np.ndarray, task: Task) -> Partition:
    """With more components than clusters the eigenvectors are any mixture of them, so merge whole ones."""
    k, kept = task.most, np.flatnonzero(~stray)
    numbers = np.unique(pieces[kept], return_inverse=True)[1]
    groups = task.nearness.merged(kept, numbers, np.bincount(numbers, task.masses[kept]), k)
    vectors = np.zeros((len(pieces), k))
    vectors[kept, groups[numbers]] = 1
    _adopt(vectors, pieces, stray, task)
    labels = vectors.argmax(axis=1).astype(np.int32)
    return Partition(vectors, np.eye(k), labels, np.ones(k), np.zeros(k - task.least + 1), len(groups))


def _adopt(vectors: np.ndarray, pieces: np.ndarray, orphan: np.ndarray, task: Task) -> None:
    """Give each piece of orphans, whole, the vector of the vertex that is nearest to it."""
    if not orphan.any():
        return
    orphans, kept = np.flatnonzero(orphan), np.flatnonzero(~orphan)
    hosts, distances = task.nearness.hosts(orphans, kept)
    order = np.argsort(distances, kind="stable")
    _, closest, places = np.unique(pieces[orphans[order]], return_index=True, return_inverse=True)
    vectors[orphans[order]] = vectors[kept[hosts[order[closest]]]][places]


def _k_means(points: np.ndarray, masses: np.ndarray, k: int, task: Task) -> np.ndarray:
    with MemoryDataset.of(Block(DenseRows(points), weight=masses), task.n_jobs) as data:
        return fit_kmeans(data, k, subseed(task.seed, "groups"), n_init=1 if k < 4 else 4).centers.values
