"""Products of a graph's matrix with a few vectors at once, which stand side by side in (n, p) float64."""

import numpy as np

from shoal.kernels.dense import DOUBLES
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import fma, load, prefetch, splat, store

#: `add_along_edges` takes vectors in multiples of this.
EDGE_LANES = 4
_AHEAD = 12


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
