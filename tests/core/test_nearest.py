"""Every label is the nearest centre by plain float64 differences, with or without bounds."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from shoal.data.centers import Centers
from shoal.data.dense import DenseRows
from shoal.data.sparse import SparseRows


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([1, 7, 65, 300, 1500]))
    d = draw(st.sampled_from([1, 2, 3, 8, 9, 15, 16, 17, 33, 70, 130]))
    k = draw(st.sampled_from([1, 2, 5, 16, 17, 50, 150, 400]))
    shape = draw(st.sampled_from(["noise", "grid", "two scales", "outliers", "mostly zero"]))
    points = rng.integers(0, 4, (n + k, d)).astype(float) if shape == "grid" else rng.normal(size=(n + k, d))
    if shape == "two scales":
        points += 1e5 * rng.choice([-1, 1], (n + k, 1))
    elif shape == "outliers":
        points *= np.where(rng.random((n + k, 1)) < 0.03, 1e12, 1)
    elif shape == "mostly zero":
        points *= rng.random(points.shape) < 0.2
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    unit = draw(st.sampled_from([2.0**-70, 1, 1, 2.0**70]))
    points = ((points + draw(st.sampled_from([0, 0, 1e4, 1e10]))) * unit).astype(dtype)
    X = points[:n]
    rows = SparseRows.from_scipy(scipy.sparse.csr_array(X)) if draw(st.integers(0, 3)) == 0 else DenseRows(X)
    return rows, X.astype(np.float64), points[n:].astype(np.float64), rng


def squared_distances(X, centers):
    return np.stack([((X - center) ** 2).sum(axis=1) for center in centers], axis=1)


def assert_nearest(labels, squared, exact):
    if exact:
        assert_array_equal(labels, squared.argmin(axis=1))
    # The order of a sum's terms can change its last digit.
    assert_allclose(squared[np.arange(len(labels)), labels], squared.min(axis=1), rtol=1e-14)


def whole_numbers(*arrays):
    return all((array == array.round()).all() and np.abs(array).max() < 1e6 for array in arrays)


@settings(max_examples=250)
@given(problems())
def test_labels_are_the_nearest_centres_and_ties_go_to_the_lowest(problem):
    rows, X, centers, _ = problem
    assert_nearest(rows.nearest(Centers(centers)), squared_distances(X, centers), whole_numbers(X, centers))


@settings(max_examples=150)
@given(problems())
def test_bounds_and_sums_stay_true_while_centres_move(problem):
    rows, X, values, rng = problem
    weights = rng.choice([0, 1, 2.5], len(X))
    centers, assignment = Centers.moving(values, rows.sparse), None
    for step in range(7):
        assignment, totals = rows.assign(centers, weights, assignment)
        labels, squared = assignment.labels, squared_distances(X, centers.values)
        assert_nearest(labels, squared, whole_numbers(X, centers.values))
        members = np.eye(len(values))[labels].T * weights
        costs = members @ squared[np.arange(len(X)), labels]
        assert_array_equal(totals[:, -3], np.count_nonzero(members, axis=1))
        assert_allclose(totals[:, -2], members.sum(axis=1))
        assert_allclose(totals[:, -1], costs, rtol=1e-9)
        reach = members @ np.abs(X) + np.abs(centers.values) * totals[:, -2:-1]
        assert (np.abs(totals[:, :-3] - members @ X) <= 1e-10 * reach.max(axis=1, keepdims=True)).all()
        values = np.divide(members @ X, totals[:, -2:-1], out=values.copy(), where=totals[:, -2:-1] > 0)
        if step == 3:
            values[rng.integers(len(values))] = X[rng.integers(len(X))]
        centers = centers.moved(values)


@given(problems())
def test_distances_halves_and_sums_match_numpy(problem):
    rows, X, centers, rng = problem
    labels, weights = rng.integers(len(centers), size=len(X), dtype=np.int32), rng.random(len(X))
    squared, members = squared_distances(X, centers), np.eye(len(centers))[labels].T * weights
    assert_allclose(rows.squared_distances(Centers(centers)), squared, rtol=1e-10)
    assert_allclose(
        rows.squared_distances_by_label(Centers(centers), labels), squared[np.arange(len(X)), labels]
    )
    products, thresholds = X * centers[labels], (X[0] * centers).sum(axis=1)
    sides, halves = rows.halve(weights, labels, centers, thresholds)
    beyond = products.sum(axis=1) - thresholds[labels]
    clear = abs(beyond) > 1e-13 * abs(products).sum(axis=1)
    assert_array_equal(sides[clear], (2 * labels + (beyond > 0))[clear])
    in_half = np.eye(len(halves))[sides].T * weights
    assert_allclose(halves[:, -1], in_half.sum(axis=1))
    assert (abs(halves[:, : X.shape[1]] - in_half @ X) <= 1e-12 * in_half @ abs(X)).all()
    assert_allclose(
        rows.totals(Centers(centers), weights, labels)[:, -1], members @ squared[np.arange(len(X)), labels]
    )
    assert (
        abs(rows.sums_by_label(weights, labels, len(centers)) - members @ X) <= 1e-12 * members @ abs(X)
    ).all()


@pytest.mark.parametrize("d", [2, 20, 50])
def test_rows_that_overflow_the_screen_are_still_exact(d):
    rng = np.random.default_rng(0)
    centers, X = rng.normal(size=(40, d)), rng.normal(size=(100, d)) * np.logspace(0, 13, 100)[:, None]
    assert_nearest(DenseRows(X).nearest(Centers(centers)), squared_distances(X, centers), exact=False)
