"""Two signs that a feature's bins are too wide: a pattern inside them, and a tree that runs out of them."""

import math
from typing import Any

import numpy as np

from shoal.kernels.draws import hash_at
from shoal.kernels.jit import inline, kernel
from shoal.kernels.tree_bins import Bins, as_int, first_not_below
from shoal.kernels.tree_nodes import LEAF, TreeArrays

#: How many standard deviations make a pattern. Every bin is tested, so chance gets many tries.
_SIGNIFICANT = 6


@kernel
def hash_rows(values: np.ndarray, indices: Any, offsets: np.ndarray, hashes: np.ndarray) -> None:
    """Add a hash of each row to `hashes` (n,). The rows are CSR arrays; dense ones have no `indices`."""
    for row in range(len(hashes)):
        stored, total = values[offsets[row] : offsets[row + 1]], np.uint64(0)
        for i in range(len(stored)):
            feature = i if indices is None else as_int(indices[offsets[row] + i])
            pattern = as_int(np.float64(stored[i]).view(np.int64))
            total += hash_at(pattern, feature) * np.uint64(stored[i] != 0)
        hashes[row] += total


@kernel
def find_patterns(
    values: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    codes: np.ndarray,
    edges: np.ndarray,
    sizes: np.ndarray,
    counts: np.ndarray,
    patterned: np.ndarray,
) -> None:
    """Flag the columns in which neighbours share a class more often than any two rows of a bin do.

    This is a runs test (Wald and Wolfowitz 1940), in each bin and over all. The arrays are `choose_bins`'s,
    with equal values in no order of class. `counts` (k,) is working space.
    """
    place = 0
    for feature in range(len(sizes)):
        at, all_excess, all_variance = offsets[feature], 0.0, 0.0
        for edge in edges[place : place + sizes[feature]]:
            n_rows = alike_pairs = alike_neighbours = 0
            first, previous = at, np.uintp(len(counts))
            while at < offsets[feature + 1] and values[np.uintp(at)] <= edge:
                if values[np.uintp(at)] != 0:  # Sparse rows do not list their zeros.
                    code = np.uintp(codes[np.uintp(rows[np.uintp(at)])])
                    alike_pairs, alike_neighbours = (
                        alike_pairs + counts[code],
                        alike_neighbours + (code == previous),
                    )
                    counts[code] += 1
                    n_rows, previous = n_rows + 1, code
                at += 1
            for row in rows[first:at]:
                counts[np.uintp(codes[row])] = 0
            if n_rows > 1 and values[first] < values[at - 1]:
                expected = 2 * alike_pairs / n_rows
                excess, variance = alike_neighbours - expected, expected * (1 - expected / n_rows)
                patterned[feature] |= _beyond_chance(excess, variance)
                all_excess, all_variance = all_excess + excess, all_variance + variance
        patterned[feature] |= _beyond_chance(all_excess, all_variance)
        place += sizes[feature]


@inline
def _beyond_chance(excess: float, variance: float) -> bool:
    # Small counts have a longer tail than the normal distribution.
    return excess > _SIGNIFICANT * math.sqrt(variance + 2)


@kernel
def weigh_cornered(
    tree: TreeArrays,
    bins: Bins,
    least_weight: float,
    parents: np.ndarray,
    sums: np.ndarray,
    cornered: np.ndarray,
) -> None:
    """Add to `cornered` (d,) the impurity of each node that splits confine to one wide bin of a feature.

    Impurity is a share of the tree's weight, and nodes under `least_weight` do not count. `parents` (nodes,)
    and `sums` (2, nodes) are working space.
    """
    nodes, weights, impurities, total = tree.nodes, sums[0], sums[1], 0.0
    for weight in tree.weights:
        total += weight
    for number in range(len(nodes) - 1, -1, -1):
        node = nodes[number]
        if node.feature == LEAF:
            share = squares = 0.0
            for weight in tree.weights[node.start : node.start + node.count]:
                share, squares = share + weight / total, squares + (weight / total) ** 2
            weights[number], impurities[number] = share * total, share - squares / share
        else:
            parents[node.left] = parents[node.left + 1] = number
            weights[number] = weights[node.left] + weights[node.left + 1]
            impurities[number] = impurities[node.left] + impurities[node.left + 1] + node.gain
    for number in range(1, len(nodes)):
        feature = nodes[parents[number]].feature
        if weights[number] >= least_weight and not bins.categorical[feature]:
            first, last = _bins_within_reach(nodes, parents, number, bins)
            if first == last and bins.lows[first] < bins.highs[first]:
                cornered[feature] += impurities[number]


@inline
def _bins_within_reach(nodes: np.ndarray, parents: np.ndarray, number: int, bins: Bins) -> tuple[int, int]:
    """The places of the first and the last bin that lead to a node, in the feature that its parent tests."""
    feature, low, high = nodes[parents[number]].feature, -np.inf, np.inf
    while number:
        above = nodes[parents[number]]
        if above.feature == feature and number == above.left:
            high = above.threshold if above.threshold < high else high
        elif above.feature == feature:
            low = above.threshold if above.threshold > low else low
        number = parents[number]
    start, stop = bins.starts[feature], bins.starts[feature + 1]
    first = first_not_below(bins.edges, start, stop, low) + (low > -np.inf)
    return first, first_not_below(bins.edges, start, stop, high)
