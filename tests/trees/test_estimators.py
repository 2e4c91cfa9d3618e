"""The tree and the forest as users meet them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import rng
from sklearn import ensemble
from sklearn import tree as reference
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

from shoal import DecisionTreeClassifier, RandomForestClassifier

X_IRIS, Y_IRIS = load_iris(return_X_y=True)
L = rng(1).normal(size=(1000, 3))
Y_L = (L @ [2, -1, 0.5] + rng(2).logistic(size=1000) > 0).astype(int)

both = pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), RandomForestClassifier(10, random_state=0)], ids=["tree", "forest"]
)


def expected_failures(model):
    reason = "a weight acts as copies of a row in distribution, but the draws themselves differ"
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names if getattr(model, "bootstrap", False) else [], reason)


@parametrize_with_checks(
    [DecisionTreeClassifier(), RandomForestClassifier(5)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def labelled(name, request):
    if name == "digits":
        return load_digits(return_X_y=True)
    if name == "table":
        return make_classification(10_000, 28, n_informative=14, n_clusters_per_class=4, random_state=0)
    import pyarrow.parquet as pq

    frame = pq.read_table(request.getfixturevalue("public_data") / "real" / f"{name}.parquet").to_pandas()
    return frame.drop(columns="label").to_numpy(), frame["label"].to_numpy()


@pytest.mark.parametrize(("name", "seeds"), [("digits", 30), ("pendigits", 5), ("letters", 4), ("table", 6)])
def test_held_out_accuracy_is_scikit_learns(name, seeds, request):
    X, y = labelled(name, request)
    pairs = [
        (DecisionTreeClassifier(), reference.DecisionTreeClassifier()),
        (RandomForestClassifier(15), ensemble.RandomForestClassifier(15)),
    ]
    scores = np.zeros((2, 2))
    for seed in range(seeds):
        train, test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=seed)
        for at, model in np.ndenumerate(np.fromiter(sum(pairs, ()), object).reshape(2, 2)):
            scores[at] += model.set_params(random_state=seed).fit(train, y_train).score(test, y_test) / seeds
    assert (scores[:, 0] > scores[:, 1] - 0.005).all(), scores


@both
@pytest.mark.parametrize(
    "change", [lambda X: X + 1e9, lambda X: X * [2.0**-70, 2.0**60, 1], lambda X: X * 1e-5]
)
def test_shifting_or_rescaling_columns_changes_no_answer(model, change):
    X = np.round(L * 1024) / 1024
    moved = clone(model).fit(change(X[:800]), Y_L[:800])
    expected = clone(model).fit(X[:800], Y_L[:800])
    assert_array_equal(moved.trees_.weights, expected.trees_.weights)
    assert np.mean(moved.predict(change(X)) == expected.predict(X)) > 0.995  # Rows on a threshold may tip.


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(criterion="entropy", min_weight_fraction_leaf=0.01, class_weight="balanced"),
        RandomForestClassifier(5, bootstrap=False, random_state=0),
    ],
)
def test_a_weight_is_that_many_copies_and_zero_is_none(model):
    w, new = rng(10).integers(0, 4, 1000), rng(3).normal(size=(500, 3))
    weighted = clone(model).fit(np.where(w[:, None] > 0, L, 1e30), Y_L, w)
    repeated = clone(model).fit(L.repeat(w, axis=0), Y_L.repeat(w))
    assert_allclose(weighted.predict_proba(new), repeated.predict_proba(new), atol=1e-9)


def test_a_forest_on_counted_rows_is_the_forest_on_their_copies_in_distribution():
    X, y, counts = np.array([[0], [0], [1], [1]]), np.array([0, 1, 0, 1]), np.array([30, 10, 200, 800])
    forests = [
        RandomForestClassifier(400, random_state=0).fit(X, y, counts),
        RandomForestClassifier(400, random_state=0).fit(X.repeat(counts, axis=0), y.repeat(counts)),
    ]
    for forest in forests:
        totals = np.array([tree.class_weights()[1:].ravel() for tree in forest.trees_])
        assert_allclose(totals.mean(axis=0), counts, rtol=0.05)
        assert_allclose(totals.var(axis=0), counts, rtol=0.25)


@both
@pytest.mark.parametrize("scale", [1e-200, 1e-3])
def test_the_unit_of_small_weights_does_not_matter(model, scale):
    expected = clone(model).fit(L, Y_L).predict_proba(L)
    assert_allclose(clone(model).fit(L, Y_L, np.full(1000, scale)).predict_proba(L), expected, atol=1e-9)


@both
def test_an_outlier_constant_columns_and_conflicting_duplicates_do_no_harm(model):
    X = np.c_[np.zeros((1000, 30)), L[:, 0]]
    X[0, -1] = 1e30
    y = X[:, -1] > 0.3
    assert clone(model).fit(X, y).score(X, y) > 0.998
    shares = clone(model).fit(np.ones((400, 2)), np.arange(400) % 4 == 0).predict_proba([[1, 1]])
    assert_allclose(shares, [[0.75, 0.25]], atol=0.02)


def test_a_sharp_boundary_gets_a_bin_edge_of_its_own():
    x = np.arange(5000.0)
    model = DecisionTreeClassifier().fit(x[:, None], x >= 2503)
    assert model.to_text() == "x0 <= 2502.5: False (2503)\nx0 > 2502.5: True (2497)"


def test_rare_things_survive_the_sample_that_bins_come_from():
    r = rng(0)
    X = np.c_[r.normal(size=400_000), np.zeros(400_000)]
    assert DecisionTreeClassifier().fit(X, X[:, 0] > 3.8).score(X, X[:, 0] > 3.8) > 1 - 2e-5
    y = r.integers(2, size=400_000)
    X[:, 0], X[1234, 1], X[4321, 1] = 0, 1, -1
    assert DecisionTreeClassifier().fit(X, y).get_n_leaves() == 3


def finely_patterned(name, n=15_000):
    r = rng(0)
    x, noise = r.random(n), r.normal(size=(n, 2))
    if name == "stripes":
        return np.c_[x, noise], np.floor(x * 300) % 2
    if name == "time of day":
        return np.c_[1.7e9 + x * 86_400 * 200, noise], (x * 200 % 1 > 0.5) & (noise[:, 0] > -1)
    if name == "codes":
        return np.c_[np.floor(x * 900), noise], r.integers(2, size=900)[(x * 900).astype(int)]
    if name == "long tails":
        return (X := r.standard_cauchy((4 * n, 2))), np.floor(X[:, 0] / 3) % 2
    X = r.random((6 * n, 2))
    return X, np.floor(X * 23).sum(axis=1) % 2


@pytest.mark.parametrize("name", ["stripes", "time of day", "codes", "long tails", "chessboard"])
def test_default_bins_cost_no_accuracy_where_255_would(name):
    train, test, y_train, y_test = train_test_split(*finely_patterned(name), random_state=0)
    ours, coarse, exact = (
        model.fit(train, y_train).score(test, y_test)
        for model in (
            DecisionTreeClassifier(),
            DecisionTreeClassifier(max_bins=255),
            reference.DecisionTreeClassifier(random_state=0),
        )
    )
    assert coarse < exact - 0.005 < ours


def test_a_narrow_class_among_mixed_ones_is_found():
    r = rng(0)
    X = r.random((90_000, 2))
    y = np.where(abs(X[:, 0] - 0.37) < 0.001, 2, r.integers(2, size=90_000))
    found = DecisionTreeClassifier(max_depth=8).fit(X[:45_000], y[:45_000]).predict(X[45_000:]) == 2
    assert np.count_nonzero(found != (y[45_000:] == 2)) <= 5


def test_a_tree_with_no_limit_learns_every_row_of_two_noisy_columns():
    X, y = rng(0).normal(size=(30_000, 2)), rng(1).integers(3, size=30_000)
    assert DecisionTreeClassifier().fit(X, y).score(X, y) == 1


def test_a_common_value_has_a_bin_of_its_own():
    r = rng(0)
    x = np.where(r.random(9000) < 0.5, 0, r.normal(size=9000))
    model = DecisionTreeClassifier(max_depth=2, max_bins=32).fit(
        x[:, None], (x == 0) ^ (r.random(9000) < 0.2)
    )
    assert_array_equal(model.predict(x[:, None]), x == 0)


def test_of_equal_splits_the_one_in_the_widest_gap_wins():
    X = np.array([[0, 1, 0], [0, 2, 9], [1, 0, 4], [1, 3, 5], [1, 1, 5], [1, 2, 4]])
    assert "|   x2 <= 4.5: 0 (1)" in DecisionTreeClassifier().fit(X, [0, 1, 2, 2, 2, 2]).to_text()


def test_more_than_255_bins():
    X, y = rng(0).permutation(9000)[:, None], rng(1).integers(2, size=9000)
    assert DecisionTreeClassifier(max_bins=9000).fit(X, y).score(X, y) == 1
    assert DecisionTreeClassifier(max_bins=4).fit(X, y).get_n_leaves() == 4


def test_a_split_that_gains_nothing_is_made_unless_a_least_gain_is_set():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert DecisionTreeClassifier().fit(X, y).score(X, y) == 1
    assert DecisionTreeClassifier(min_gain=1e-300).fit(X, y).to_text() == "always: 0 (2 of 4)"


def test_min_gain_is_not_weighted_by_the_nodes_share():
    tree = DecisionTreeClassifier(min_gain=0.05).fit(X_IRIS, Y_IRIS).tree_
    splits = tree.nodes["feature"] >= 0
    assert (tree.nodes["gain"] * 150 / tree.class_weights().sum(axis=1))[splits].min() >= 0.05
    assert tree.nodes["gain"][splits].min() < 0.05


def test_equal_columns_go_to_the_first_in_a_tree_and_share_a_forests_importance():
    X = np.c_[L[:, 0], L[:, 0]]
    assert_array_equal(DecisionTreeClassifier().fit(X, Y_L).feature_importances_, [1, 0])
    assert_allclose(RandomForestClassifier(random_state=0).fit(X, Y_L).feature_importances_, 0.5, atol=0.1)


def test_a_forest_is_the_mean_of_its_trees():
    labels = np.array(["a", "b", "c"])[Y_IRIS]
    forest = RandomForestClassifier(7, max_depth=2, random_state=0).fit(X_IRIS, labels)
    trees = forest.estimators_
    assert_allclose(
        forest.predict_proba(X_IRIS), np.mean([tree.predict_proba(X_IRIS) for tree in trees], axis=0)
    )
    assert_allclose(
        forest.feature_importances_, np.mean([tree.feature_importances_ for tree in trees], axis=0)
    )
    assert_array_equal(forest.apply(X_IRIS), np.transpose([tree.apply(X_IRIS) for tree in trees]))
    assert trees[0].predict(X_IRIS[:1]) == ["a"]


@pytest.mark.parametrize(("n_trees", "max_depth"), [(4, None), (20, None), (21, 4)])
def test_predictions_are_the_likeliest_classes_ties_included(n_trees, max_depth):
    forest = RandomForestClassifier(n_trees, max_depth=max_depth, random_state=0).fit(L, Y_L + (L[:, 2] > 1))
    new = rng(4).normal(size=(5000, 3))
    assert_array_equal(forest.predict(new), forest.predict_proba(new).argmax(axis=1))


@pytest.mark.parametrize(("bootstrap", "size"), [(True, 0.3), (True, 300), (False, 0.3), (False, 300)])
def test_max_samples(bootstrap, size):
    forest = RandomForestClassifier(50, max_depth=0, bootstrap=bootstrap, max_samples=size, random_state=0)
    assert forest.fit(L, Y_L).trees_.weights.sum() / 50 == pytest.approx(300, rel=0.03)


def test_balanced_subsample_gives_the_classes_equal_weight_in_each_tree():
    y = np.where(np.arange(1000) < 2, 2, L[:, 0] > 1)
    model = RandomForestClassifier(20, class_weight="balanced_subsample", oob_score=True, random_state=0)
    roots = np.array([tree.class_weights()[0] for tree in model.fit(L, y).trees_])
    drawn = roots > 0
    assert not drawn.all()
    assert_allclose(roots, drawn * 1000 / drawn.sum(axis=1, keepdims=True))
    assert model.oob_score_ > 0.98


def test_a_tree_that_draws_no_row_gives_the_classes_shares():
    forest = RandomForestClassifier(20, max_samples=1e-9, random_state=0).fit(
        [[0], [1], [2], [3]], [0, 0, 0, 1]
    )
    assert_allclose(forest.predict_proba([[0]]), [[0.75, 0.25]])


def test_the_out_of_bag_score_foretells_the_held_out_one():
    X, y = make_classification(8000, 8, n_informative=4, flip_y=0.2, random_state=0)
    w = np.where(np.arange(8000) < 4000, rng(0).random(8000), 0)
    forest = RandomForestClassifier(60, oob_score=True, class_weight={0: 1.5, 1: 1}, random_state=0).fit(
        X, y, w
    )
    assert forest.oob_score_ == pytest.approx(forest.score(X[4000:], y[4000:]), abs=0.035)
    right = forest.oob_decision_function_.argmax(axis=1) == y
    assert forest.oob_score_ == pytest.approx(np.average(right, weights=w))
    assert_allclose(forest.oob_decision_function_[4000:], forest.predict_proba(X[4000:]))


def test_rows_that_every_tree_drew_are_counted_and_left_out():
    with pytest.warns(UserWarning, match=r"every tree drew \d+ of the rows"):
        forest = RandomForestClassifier(2, oob_score=True, random_state=0).fit(X_IRIS, Y_IRIS)
    assert np.isnan(forest.oob_decision_function_).any()
    assert forest.oob_score_ > 0.85


def test_rules_can_be_cut_short():
    model = DecisionTreeClassifier().fit(X_IRIS, load_iris().target_names[Y_IRIS])
    assert model.to_text(["a", "b", "length", "width"], max_depth=2).splitlines() == [
        "length <= 2.45: setosa (50)",
        "length > 2.45",
        "|   width <= 1.75: versicolor (49 of 54)",
        "|   width > 1.75: virginica (45 of 46)",
    ]


@pytest.mark.parametrize(
    "parameters",
    [
        {"criterion": "mse"},
        {"max_depth": -1},
        {"max_depth": 2.5},
        {"max_leaf_nodes": 1},
        {"min_samples_split": 1},
        {"min_samples_leaf": 0},
        {"min_samples_leaf": 1.5},
        {"min_weight_fraction_leaf": 0.6},
        {"max_features": "half"},
        {"max_features": 0},
        {"max_bins": 1},
        {"max_bins": 70_000},
        {"ccp_alpha": -1},
        {"n_estimators": 0},
        {"bootstrap": "no"},
        {"max_samples": 1.5},
        {"oob_score": True, "bootstrap": False},
        {"categorical_features": [4]},
        {"categorical_features": ["colour"]},
        {"categorical_features": [True, False]},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        RandomForestClassifier(**parameters).fit(X_IRIS, Y_IRIS)
