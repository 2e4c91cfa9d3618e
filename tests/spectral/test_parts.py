"""The neighbour search and the eigensolver, against plain NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import rng
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

from shoal.cluster.spectral.eigen import leading_eigenvectors
from shoal.cluster.spectral.graphs import Connectivity, distinct, normalized, without_self
from shoal.cluster.spectral.groups import embedded_centers, in_order_of_appearance
from shoal.cluster.spectral.neighbors import Index
from shoal.data.block import Block
from shoal.data.dense import DenseRows
from shoal.data.sparse import SparseRows

HARDSHIPS = {
    "plain": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "far from the origin": lambda X: X + 1e9,
    "tiny": lambda X: X * 1e-120,
    "huge": lambda X: X * 1e120,
    "two distant halves": lambda X: X + 1e7 * (np.arange(len(X)) % 2)[:, None],
    "a distant point": lambda X: np.vstack([X[:1] + 1e30, X[1:]]),
    "a distant row": lambda X: np.vstack([X[:-1], X[-1:] + 1e30]),
    "ties": np.round,
}


@pytest.mark.parametrize("hardship", HARDSHIPS)
@given(st.integers(1, 300), st.integers(1, 40), st.sampled_from([1, 3, 9, 31, 200]))
def test_neighbours_are_exact(hardship, n_points, n_columns, count):
    X = HARDSHIPS[hardship](rng(n_points).normal(size=(n_points + 20, n_columns)))
    points, rows = X[:n_points], X[-30:]
    squared = cdist(rows, points, "sqeuclidean")
    found = Index(DenseRows(points)).nearest(DenseRows(rows), count)
    assert_allclose(found.squared, np.sort(squared)[:, :count], rtol=1e-12)
    assert_allclose(np.take_along_axis(squared, found.indices, axis=1), found.squared, rtol=1e-12)


def test_the_tree_finds_the_same_neighbours():
    X = rng(0).random((5000, 2))
    found = Index(DenseRows(X)).nearest(DenseRows(X[:50]), 7)
    assert_array_equal(found.indices, np.argsort(cdist(X[:50], X))[:, :7])


def test_sparse_neighbours_match_dense_ones():
    X = sparse.random_array((200, 500), density=0.05, format="csr", rng=0)
    rows = SparseRows.from_scipy(X)
    found = Index(rows).nearest(rows, 5)
    assert_allclose(found.squared, np.sort(cdist(X.toarray(), X.toarray(), "sqeuclidean"))[:, :5], rtol=1e-6)


def test_copies_become_one_point_with_their_weight():
    rows = DenseRows(np.array([[2.0, 0.0], [1, 1], [2, -0.0], [1, 1], [-3, 5]]))
    points, masses, places = distinct(Block(rows, weight=np.array([1.0, 2, 3, 4, 5])))
    assert points.values.tolist() == [[-3, 5], [1, 1], [2, 0]]
    assert (masses.tolist(), places.tolist()) == ([5, 6, 4], [2, 1, 2, 1, 0])


@given(st.integers(2, 60), st.integers(1, 20))
def test_one_sided_edges_count_half(n, count):
    X, count = rng(n).normal(size=(n, 3)), min(count, n - 1)
    found = without_self(Index(DenseRows(X)).nearest(DenseRows(X), count + 1))
    directed = kneighbors_graph(X, count).toarray()
    assert_array_equal(Connectivity(count + 1).affinities(found).toarray(), (directed + directed.T) / 2)


@pytest.mark.parametrize("seed", range(3))
def test_k_means_on_an_embedding_finds_groups_of_very_different_sizes(seed):
    groups = np.repeat(np.arange(30), 5 + np.arange(30) ** 2)
    points = np.eye(30)[groups] + 0.03 * rng(seed).normal(size=(len(groups), 30))
    assert_array_equal(in_order_of_appearance(points, embedded_centers(points, None, 30, seed, 1))[1], groups)


@pytest.mark.parametrize("copies", [1, 4])
def test_eigenvalues_match_a_dense_solver_even_when_repeated(copies):
    piece = sparse.random_array((150, 150), density=0.04, rng=0)
    matrix, _ = normalized(sparse.block_diag([piece + piece.T] * copies, format="csr"))
    spectrum = leading_eigenvectors(matrix, 6, np.empty((150 * copies, 0)), seed=0)
    assert spectrum.converged
    assert_allclose(spectrum.values[:6], np.linalg.eigvalsh(matrix.toarray())[::-1][:6], atol=1e-3)
