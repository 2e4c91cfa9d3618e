"""Both steps of expectation-maximisation in one sweep, a batch of rows at a time.

Arithmetic is in the type of X. Every row is first taken from a component's `pivot`, which is its mean rounded
to that type, so no offset spoils a square. `shares` (k + 2, batch or more) holds a batch's Mahalanobis
distances and then its responsibilities, followed by each row's best component and its log-density.
"""

import numpy as np

from shoal.kernels.batches import LANES, fetch_ahead, turn
from shoal.kernels.elementary import exp, log
from shoal.kernels.jit import inline, kernel
from shoal.kernels.simd import (
    TILE,
    add_products,
    bits,
    convert,
    fma,
    load,
    load_first,
    lowest_bit,
    minimum,
    new_tile,
    splat,
    store,
    where,
    width,
)

_NEIGHBOURS = tuple(range(TILE))
#: Keeps the logarithms finite in float64. In float32 it is infinity, which tells the caller to use float64.
_FARTHEST = 1e290


@inline
def _diagonal_distances(
    columns: np.ndarray,
    span: int,
    pivots: np.ndarray,
    scales: np.ndarray,
    shifts: np.ndarray,
    shares: np.ndarray,
) -> None:
    k, d = pivots.shape
    for b in range(0, span, LANES):
        for j in range(k):
            squared = splat(shares.dtype.type(0), LANES)
            for column in range(d):
                gap = load(columns, column * columns.shape[1] + b, LANES) - pivots[j, column]
                whitened = fma(gap, scales[j, column], shifts[j, column])
                squared = fma(whitened, whitened, squared)
            store(shares, j * shares.shape[1] + b, squared)


@inline
def _full_distances(
    columns: np.ndarray,
    span: int,
    pivots: np.ndarray,
    panels: np.ndarray,
    shifts: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Multiply by each triangular factor, `TILE` of its columns at a time. The short panel is first."""
    (k, d), n_panels, lanes = pivots.shape, panels.shape[1], width(shares)
    zero = splat(shares.dtype.type(0), lanes)
    for j in range(k):
        pivot = pivots[j]
        for panel in range(n_panels):
            factor = panels[min(j, len(panels) - 1), panel]
            for b in range(0, span, lanes):
                tile = add_products(shifts[j], _NEIGHBOURS, panel * TILE, zero + 1, new_tile(zero))
                for column in range(d - (n_panels - 1 - panel) * TILE):
                    gap = load(columns, column * columns.shape[1] + b, lanes) - pivot[column]
                    tile = add_products(factor, _NEIGHBOURS, column * TILE, gap, tile)
                squared = load(shares, j * shares.shape[1] + b, lanes) if panel else zero
                for r in range(TILE):
                    squared = fma(tile[r], tile[r], squared)
                store(shares, j * shares.shape[1] + b, squared)


@inline
def _responsibilities(shares: np.ndarray, span: int, peaks: np.ndarray, hard: bool) -> None:
    k, stride, lanes = len(peaks), shares.shape[1], width(shares)
    zero = splat(shares.dtype.type(0), lanes)
    for b in range(0, span, lanes):
        top, best, total = zero - np.inf, zero, zero
        for j in range(k):
            score = fma(minimum(load(shares, j * stride + b, lanes), _FARTHEST), -0.5, peaks[j])
            store(shares, j * stride + b, score)
            best, top = where(score > top, j, best), where(score > top, score, top)
        for j in range(k):
            density = where(best == j, 1, zero) if hard else exp(load(shares, j * stride + b, lanes) - top)
            store(shares, j * stride + b, density)
            total += density
        inverse = 1 / total
        for j in range(k):
            store(shares, j * stride + b, load(shares, j * stride + b, lanes) * inverse)
        store(shares, k * stride + b, best)
        store(shares, (k + 1) * stride + b, top + log(total))


@inline
def _add(totals: np.ndarray, at: int, sums: np.ndarray) -> None:
    store(totals, at, load(totals, at, width(sums)) + convert(sums, np.float64))


@inline
def _add_moments(
    X: np.ndarray,
    members: np.ndarray,
    amounts: np.ndarray,
    pivot: np.ndarray,
    moments: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Add the members' weighted gaps and squared gaps. Given room in `gaps`, keep them plain and weighted."""
    d, lanes, keep = X.shape[1], width(X), gaps.shape[1] > 0
    for column in range(0, d, lanes):
        origin = load_first(pivot, column, d - column, lanes)
        firsts = seconds = splat(X.dtype.type(0), lanes)
        for b in range(len(members)):
            gap = load_first(X, members[b] * d + column, d - column, lanes) - origin
            weighted = gap * amounts[b]
            firsts, seconds = firsts + weighted, fma(weighted, gap, seconds)
            if keep:
                store(gaps[0], b * gaps.shape[2] + column, gap)
                store(gaps[1], b * gaps.shape[2] + column, weighted)
        _add(moments[0], column, firsts)
        _add(moments[1], column, seconds)


@inline
def _add_scatter(gaps: np.ndarray, count: int, d: int, scatter: np.ndarray) -> None:
    """Add the gaps' weighted outer products to the upper triangle, and to a little below it."""
    plain, weighted, stride, lanes = gaps[0], gaps[1], gaps.shape[2], width(gaps)
    for row in range(0, d, TILE):
        for column in range(row & -lanes, d, lanes):
            tile = new_tile(splat(gaps.dtype.type(0), lanes))
            for b in range(count):
                gap = load(plain, b * stride + column, lanes)
                tile = add_products(weighted, _NEIGHBOURS, b * stride + row, gap, tile)
            for r in range(TILE):
                _add(scatter, (row + r) * scatter.shape[1] + column, tile[r])


@kernel
def sweep(
    X: np.ndarray,  # (n, d)
    weights: np.ndarray,  # (n,) float64
    unit: float,  # moments, scatters and the first masses count weight in this unit, which suits float32
    pivots: np.ndarray,  # (k, d)
    scales: np.ndarray,  # (k, d) inverse deviations of diagonal covariances, or empty
    panels: np.ndarray,  # (k or 1, d / TILE, d, TILE) Cholesky factors of full precisions, or empty
    shifts: np.ndarray,  # (k, d or d rounded up to TILE) each pivot less its mean, whitened
    peaks: np.ndarray,  # (k,) each component's weighted log-density at its mean
    cutoffs: np.ndarray,  # (k,) responsibilities up to these are left out of the moments
    hard: bool,  # give each row wholly to its best component
    labels: np.ndarray,  # (n,) filled
    log_densities: np.ndarray,  # (n,) float64, filled
    probabilities: np.ndarray,  # (n, k) filled, or empty
    masses: np.ndarray,  # (2, k) float64, added to: the weight by responsibility, and by label
    moments: np.ndarray,  # (k, 2, d rounded up to 16) float64, added to, or empty
    scatters: np.ndarray,  # (k or 1, d rounded up to TILE, d rounded up to 16) float64, added to, or empty
    columns: np.ndarray,  # workspace, like all below: (column_rows(d), batch or more)
    shares: np.ndarray,
    gaps: np.ndarray,  # (2, batch, d + TILE or more), or with no rows where there are no scatters
    members: np.ndarray,  # (batch,) int64
    amounts: np.ndarray,  # (batch,)
) -> float:
    """Return the rows' weighted log-likelihood."""
    (n, d), k = X.shape, len(pivots)
    likelihood, inverse_unit = 0.0, 1 / unit
    for first in range(0, n, len(members)):
        count = min(len(members), n - first)
        span = turn(X, first, count, columns)
        if len(panels):
            _full_distances(columns, span, pivots, panels, shifts, shares)
        else:
            _diagonal_distances(columns, span, pivots, scales, shifts, shares)
        _responsibilities(shares, span, peaks, hard)
        weight, label, log_density = weights[first:], labels[first:], log_densities[first:]
        for b in range(count):
            label[b], log_density[b] = shares[k, b], shares[k + 1, b]
            masses[1, np.uint32(label[b])] += weight[b]
            likelihood += weight[b] * log_density[b]
        for b in range(count if len(probabilities) else 0):
            probability = probabilities[first + b]
            for j in range(k):
                probability[j] = shares[j, b]
        for j in range(len(moments)):
            fetch_ahead(X, first + span, span, j, k)
            share, found, mass = shares[j], 0, 0.0
            for start in range(0, count, LANES):
                flags = bits(load(share, start, LANES) > cutoffs[j])
                if count - start < LANES:
                    flags &= (1 << (count - start)) - 1
                while flags:
                    place, slot = np.uint64(start + lowest_bit(flags)), np.uint64(found)
                    members[slot], amounts[slot] = place, share[place] * weight[place] * inverse_unit
                    mass, found, flags = mass + amounts[slot], found + 1, flags & (flags - 1)
            if found:
                masses[0, j] += mass
                _add_moments(X[first:], members[:found], amounts, pivots[j], moments[j], gaps)
                if len(scatters):
                    _add_scatter(gaps, found, d, scatters[min(j, len(scatters) - 1)])
    return likelihood
