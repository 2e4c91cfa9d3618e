"""A graph's matrix, and its products with a few vectors that stand side by side in (n, p) float64."""

import numpy as np

from shoal.kernels.dense import DOUBLES
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import fma, load, prefetch, splat, store

#: `add_along_edges` takes vectors in multiples of this.
EDGE_LANES = 4
_AHEAD = 12


@kernel
def join_directions(
    neighbors: np.ndarray,  # (n, m) int32
    weights: np.ndarray,  # (n, m)
    one_sided: float,  # The share of its weight that an edge keeps if it has no reverse.
    ends: np.ndarray,  # (n,) where each row's reverse edges may begin, with m free places before; used up
    places: np.ndarray,  # (n,) workspace, all -1
    values: np.ndarray,  # (2nm,) These three are filled with the symmetric matrix, as CSR.
    indices: np.ndarray,
    offsets: np.ndarray,
) -> None:
    n, m = neighbors.shape
    for i in range(n):
        for at in range(m):
            j = np.uint64(neighbors[i, at])
            values[np.uint64(ends[j])], indices[np.uint64(ends[j])] = weights[i, at], i
            ends[j] += 1
    filled = first = offsets[0] = 0
    for i in range(n):
        for at in range(m):
            values[filled + at], indices[filled + at] = one_sided * weights[i, at], neighbors[i, at]
            places[np.uint64(neighbors[i, at])] = filled + at
        filled += m
        for at in range(first + m, ends[i]):
            weight, j = values[np.uint64(at)], indices[np.uint64(at)]
            mutual = places[np.uint64(j)] >= offsets[i]
            place = np.uint64(places[np.uint64(j)] if mutual else filled)
            values[place], indices[place] = weight if mutual else one_sided * weight, j
            filled += not mutual
        first, offsets[i + 1] = ends[i], filled


@kernel
def add_along_edges(ends: np.ndarray, weights: np.ndarray, vectors: np.ndarray, sums: np.ndarray) -> None:
    """Add to `sums` at each end of the edges `ends` (m, 2) the weighted `vectors` of the other end."""
    m, p = len(ends), vectors.shape[1]
    for edge in range(m):
        soon = min(edge + _AHEAD, m - 1)
        for side in range(2):
            prefetch(vectors, ends[soon, side] * p)
            prefetch(sums, ends[soon, side] * p)
        for lane in range(0, p, EDGE_LANES):
            a, b = ends[edge, 0] * p + lane, ends[edge, 1] * p + lane
            store(sums, a, fma(load(vectors, b, EDGE_LANES), weights[edge], load(sums, a, EDGE_LANES)))
            store(sums, b, fma(load(vectors, a, EDGE_LANES), weights[edge], load(sums, b, EDGE_LANES)))


@inline
def _term(
    values: np.ndarray, indices: np.ndarray, at: int, vectors: np.ndarray, lane: int, sums: float
) -> float:
    place = np.uint64(at)
    return fma(load(vectors, indices[place] * vectors.shape[1] + lane, DOUBLES), values[place], sums)


@kernel
def recur(
    values: np.ndarray,  # The matrix M, as CSR with int32 indices and offsets.
    indices: np.ndarray,
    offsets: np.ndarray,
    current: np.ndarray,  # (n, p), with p a multiple of DOUBLES
    previous: np.ndarray,  # (n, p)
    gain: float,
    shift: float,
    steps: int,
) -> None:
    """Repeat `previous = gain * (M - shift) @ current - previous`, with the arrays trading places."""
    n, p = current.shape
    for _ in range(steps):
        for i in range(n):
            first, stop = offsets[i], offsets[i + 1]
            for lane in range(0, p, DOUBLES):
                even, odd = load(current, i * p + lane, DOUBLES) * -shift, splat(0.0, DOUBLES)
                for at in range(first, stop - 1, 2):
                    even = _term(values, indices, at, current, lane, even)
                    odd = _term(values, indices, at + 1, current, lane, odd)
                if (stop - first) & 1:
                    even = _term(values, indices, stop - 1, current, lane, even)
                store(previous, i * p + lane, (even + odd) * gain - load(previous, i * p + lane, DOUBLES))
        current, previous = previous, current
