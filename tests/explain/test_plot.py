from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose
from samples import B, U, blobs
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

import shoal
from shoal import plot
from shoal.explain.figures import PALETTE

FRAME = pd.DataFrame(B[50:], columns=["$a^$", "b", "c", "d"])


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    return shoal.KMeans(3, init=B[[0, 200, 400]], callback=plot.History()).fit(FRAME)


def texts(ax):
    return [text.get_text() for text in ax.texts]


def overlap(labels):
    labels[0].figure.draw_without_rendering()
    boxes = [label.get_window_extent().shrunk(0.85, 0.85) for label in labels]
    return any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_each_figure_draws_on_the_given_axes(model):
    tree, spectral = shoal.BisectingKMeans(3).fit(B), shoal.SpectralClustering(3, random_state=0).fit(B)
    calls = [
        (plot.sizes, model),
        (plot.heat_map, model, FRAME),
        (plot.cluster_map, model, FRAME),
        (plot.k_curve, shoal.choose_k(shoal.KMeans(), B, [2, 3])),
        (plot.convergence, model),
        (plot.dendrogram, tree),
        (plot.embedding, spectral),
        (plot.embedding, spectral, B),
    ]
    figure, axes = plt.subplots(len(calls))
    for ax, (draw, *contents) in zip(axes, calls, strict=True):
        assert draw(*contents, ax=ax) is ax
        assert ax.has_data()
    figure.draw_without_rendering()  # This fails if a column's name is taken for a formula.
    assert plt.get_fignums() == [figure.number]


def test_sizes(model):
    assert [bar.get_width() for bar in plot.sizes(model).patches] == [150, 200, 200]
    assert texts(plot.sizes(model, FRAME[:200])) == ["150 (75%)", "50 (25%)", "0 (0%)"]


def test_the_heat_map_holds_medians(model):
    ax, medians = plot.heat_map(model, FRAME), FRAME.groupby(model.labels_).median()
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert_allclose(np.array(texts(ax), float).reshape(4, 4)[:, :3], medians[names].T, rtol=0.005)


@pytest.mark.parametrize("unit", [1, 1e-100])
def test_the_map_is_the_first_two_principal_axes(unit):
    ax = plot.cluster_map(shoal.KMeans(3).fit(B * unit), B * unit)
    ours, theirs = (
        np.sort(pdist(each)) for each in (ax.collections[0].get_offsets(), PCA(2).fit_transform(B))
    )
    assert_allclose(ours / ours[-1], theirs / theirs[-1], atol=1e-9)
    assert np.ptp(ax.get_xlim()) < 3 * ours[-1]


def test_two_columns_are_drawn_in_their_own_units():
    X = FRAME[["b", "c"]]
    ax = plot.cluster_map(shoal.KMeans(3).fit(X), X)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("b", "c")
    assert_allclose(np.sort(ax.collections[0].get_offsets(), axis=0), np.sort(X, axis=0))


def test_curves_hold_the_scores_and_the_costs(model):
    choice = shoal.choose_k(shoal.KMeans(random_state=0), B, [2, 3, 5])
    assert dict(plot.k_curve(choice).lines[0].get_xydata()) == choice.scores
    costs = plot.convergence(model).lines[0].get_ydata()
    assert (len(costs), costs[-1]) == (model.n_iter_, pytest.approx(model.inertia_))


def test_rounding_is_drawn_flat():
    history = plot.History()
    history.runs = [[-4.8, -4.8 - 1e-12]]
    assert np.ptp(plot.convergence(history).get_ylim()) > 1e-3


def test_many_clusters_stay_legible():
    X = blobs(36, 36, 20, 5, 0)
    tree = shoal.BisectingKMeans(36, random_state=0).fit(X)
    assert not overlap(plot.sizes(tree).texts)
    assert not overlap(plot.heat_map(tree, X).get_xticklabels())
    leaves = plot.dendrogram(tree)
    assert sorted(map(int, texts(leaves))) == list(range(36))
    assert not overlap(leaves.texts)


def test_iterations_follow_one_fit_from_first_to_last():
    estimator = shoal.KMeans(6, init="random", random_state=0)
    titles = [ax.get_title().split() for ax in plot.iterations(estimator, U[:, :2], most=5)]
    steps, costs = [int(title[1]) for title in titles], [float(title[3]) for title in titles]
    whole = estimator.set_params(n_init=1).fit(U[:, :2])
    assert (len(set(steps)), steps[0], steps[-1]) == (5, 1, whole.n_iter_)
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] == pytest.approx(whole.inertia_, rel=1e-4)


@pytest.mark.parametrize(
    "method", ["BisectingKMeans", "GaussianMixture", "FuzzyCMeans", "SpectralClustering"]
)
def test_iterations_of_other_methods_on_given_axes(method):
    axes = plt.subplots(1, 2)[1]
    drawn = plot.iterations(getattr(shoal, method)(4, random_state=0), U[:300, :2], axes)
    assert list(drawn) == [ax for ax in axes if ax.axison]
    assert sorted(texts(drawn[-1])) == list("0123")


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (plot.dendrogram, "no tree"),
        (plot.embedding, "SpectralClustering"),
        (plot.k_curve, "choose_k"),
        (plot.convergence, "History"),
    ],
)
def test_a_wrong_model_is_refused_and_leaves_no_figure(draw, message):
    with pytest.raises(ValueError, match=message):
        draw(shoal.KMeans(3).fit(B))
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    "sight",  # Machado, Oliveira and Fernandes (2009): full colour, and no red, green or blue cones.
    [
        np.eye(3),
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
        [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    ],
)
def test_colours_stay_apart_for_colour_blind_readers(sight):
    light = np.array([to_rgb(color) for color in PALETTE]) ** 2.2
    to_xyz = [[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]
    x, y, z = np.cbrt(to_xyz @ (sight @ light.T).clip(0, 1))
    assert pdist(np.c_[116 * y, 500 * (x - y), 200 * (y - z)]).min() > 13  # In CIELAB, 2 can just be seen.
