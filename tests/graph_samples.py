"""Shapes and graphs that the tests of spectral and power iteration clustering share."""

import numpy as np
from samples import rng
from sklearn.metrics import adjusted_rand_score


def rings(n):
    """Two rings of n rows each, one inside the other."""
    angles = np.tile(np.linspace(0, 2 * np.pi, n, endpoint=False), 2)
    circles = np.repeat([1, 3], n)[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    return circles + 0.05 * rng(2).normal(size=(2 * n, 2))


def same_groups(a, b):
    return adjusted_rand_score(a, b) == 1


def clique(first, stop):
    """Each pair of the vertices from `first` up to `stop` once, with similarity 1."""
    return [(i, j, 1.0) for i in range(first, stop) for j in range(i + 1, stop)]


def planted(sizes, degree, mixing, seed=0):
    """Random edges (m, 2), which stay in a group but for the share `mixing`; and the groups."""
    random, groups = rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    n, starts = len(groups), np.cumsum([0, *sizes])
    sources = random.integers(n, size=n * degree // 2)
    inside = random.integers(starts[groups[sources]], starts[groups[sources] + 1])
    anywhere = random.integers(n, size=len(sources))
    return np.c_[sources, np.where(random.random(len(sources)) < mixing, anywhere, inside)], groups


#: Two cliques of 20, joined by one light edge.
G = [*clique(0, 20), *clique(20, 40), (0, 20, 0.01)]
