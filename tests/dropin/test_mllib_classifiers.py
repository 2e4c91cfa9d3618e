"""`shoal.mllib.classification` and `shoal.mllib.tree` beside the real MLlib."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp

theirs = pytest.importorskip("pyspark.mllib.classification")
their_trees = pytest.importorskip("pyspark.mllib.tree")
ours = pytest.importorskip("shoal.mllib.classification")
our_trees = pytest.importorskip("shoal.mllib.tree")
LabeledPoint = pytest.importorskip("pyspark.mllib.regression").LabeledPoint
Vectors = pytest.importorskip("pyspark.mllib.linalg").Vectors

pytestmark = pytest.mark.filterwarnings("ignore:Deprecated in 2.0.0")

RNG = np.random.default_rng(0)
X = RNG.integers(0, 6, (200, 3)) * [1.0, 0.5, 2.0]
SCORES = (X - X.mean(axis=0)) @ RNG.normal(size=(3, 3)) + RNG.gumbel(size=(200, 3))
THREE, TWO = SCORES.argmax(axis=1), SCORES[:, :2].argmax(axis=1)


@pytest.fixture(scope="module")
def sc(spark):
    return spark.sparkContext


def labeled(sc, labels, rows=X):
    return sc.parallelize(list(map(LabeledPoint, labels, rows)), 1)


def coefficients(model):
    return np.append(model.weights.toArray(), model.intercept)


@pytest.mark.parametrize(
    "settings",
    [
        {"regParam": 0.1, "intercept": True},
        {"regParam": 0.05, "regType": "l1"},
        {"regParam": 0.3, "intercept": True, "numClasses": 3},
    ],
    ids=str,
)
def test_lbfgs_finds_mllibs_optimum(sc, settings):
    data = labeled(sc, THREE if "numClasses" in settings else TWO)
    mine, real = (
        each.LogisticRegressionWithLBFGS.train(data, tolerance=1e-9, **settings) for each in (ours, theirs)
    )
    assert_allclose(coefficients(mine), coefficients(real), atol=2e-4)
    assert (mine.numFeatures, mine.numClasses) == (real.numFeatures, real.numClasses)


def test_a_penalised_intercept_on_the_executors(sc, request):
    settings = {"data": labeled(sc, THREE), "regParam": 0.3, "intercept": True, "numClasses": 3}
    on_driver = coefficients(ours.LogisticRegressionWithLBFGS.train(**settings))
    request.getfixturevalue("on_executors")
    assert_allclose(coefficients(ours.LogisticRegressionWithLBFGS.train(**settings)), on_driver, atol=1e-6)


def test_a_class_may_have_no_rows(sc):
    def objective(weights):
        margins = np.column_stack([np.zeros(len(X)), X @ weights.reshape(2, 3).T])
        penalty = 0.1 / 2 * np.square(weights.reshape(2, 3) * X.std(axis=0, ddof=1)).sum()
        return np.mean(logsumexp(margins, axis=1) - margins[np.arange(len(X)), 2 * TWO]) + penalty

    model = ours.LogisticRegressionWithLBFGS.train(labeled(sc, 2 * TWO), regParam=0.1, numClasses=3)
    assert_allclose(model.weights.toArray(), minimize(objective, np.zeros(6)).x, atol=1e-3)


@pytest.mark.parametrize(
    ("trainer", "regType", "loss"),
    [
        ("SVMWithSGD", "l2", lambda margins: np.maximum(1 - margins, 0)),
        ("LogisticRegressionWithSGD", "l1", lambda margins: np.logaddexp(0, -margins)),
    ],
)
def test_sgd_trainers_reach_the_optimum_of_mllibs_objective(sc, trainer, regType, loss):
    def objective(weights):
        penalty = weights @ weights / 2 if regType == "l2" else np.abs(weights).sum()
        return loss((2 * TWO - 1) * (X @ weights[:-1] + weights[-1])).mean() + 0.02 * penalty

    data = labeled(sc, TWO, [Vectors.sparse(3, {j: v for j, v in enumerate(row) if v}) for row in X])
    settings = {"iterations": 10, "step": 0.5, "regParam": 0.02, "regType": regType, "intercept": True}
    mine, real = (coefficients(getattr(each, trainer).train(data, **settings)) for each in (ours, theirs))
    assert objective(mine) < objective(real)
    assert objective(mine) < minimize(objective, mine, method="Nelder-Mead").fun * (1 + 1e-6)


def test_naive_bayes_is_mllibs(sc):
    mine, real = (each.NaiveBayes.train(labeled(sc, 3 * THREE - 1), 2.5) for each in (ours, theirs))
    for name in "labels", "pi", "theta":
        assert_allclose(getattr(mine, name), getattr(real, name))


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (lambda sc: ours.SVMWithSGD.train(labeled(sc, 2 * TWO - 1)), "from 0 to 1, but one is -1.0"),
        (lambda sc: ours.SVMWithSGD.train(labeled(sc, TWO), regType="l3"), "regType='l3' is unknown"),
        (lambda sc: our_trees.DecisionTree.trainClassifier(labeled(sc, THREE), 2, {}), "but one is 2.0"),
        (
            lambda sc: our_trees.DecisionTree.trainClassifier(labeled(sc, TWO), 2, {0: 5}),
            "0 to 4, but holds 5",
        ),
        (lambda sc: ours.NaiveBayes.train(sc.parallelize([[1.0], [2.0]], 1)), "target"),
    ],
)
def test_bad_input(sc, train, message):
    with pytest.raises(ValueError, match=message):
        train(sc)


def test_a_tree_is_mllibs(sc):
    settings = {"impurity": "entropy", "maxDepth": 3, "minInstancesPerNode": 5, "minInfoGain": 0.02}
    data = labeled(sc, 2 * TWO)
    mine, real = (
        each.DecisionTree.trainClassifier(data, 3, {}, **settings) for each in (our_trees, their_trees)
    )
    assert mine.toDebugString() == real.toDebugString()
    expected = real.predict(data.map(lambda point: point.features)).collect()
    assert data.map(lambda point: mine.predict(point.features)).collect() == expected
    with pytest.raises(ValueError, match="a row has 1 features"):
        mine.predict([1.0])


@pytest.mark.parametrize(
    ("name", "more"), [("DecisionTree", {}), ("RandomForest", {"numTrees": 5, "seed": 1})]
)
def test_trees_move_both_ways(sc, tmp_path, name, more):
    data = labeled(sc, (X[:, 0] % 2 + TWO) % 2)
    # The last rows have a category that the fit has not seen.
    rows = sc.parallelize([*X, *(X[:20] * [0, 1, 1] + [6, 0, 0])], 1)
    for fitter, loader in (our_trees, their_trees), (their_trees, our_trees):
        model = getattr(fitter, name).trainClassifier(data, 2, {0: 7}, maxDepth=3, **more)
        model.save(sc, path := f"{tmp_path}/{fitter.__name__}")
        loaded = getattr(loader, f"{name}Model").load(sc, path)
        assert loaded.predict(rows).collect() == model.predict(rows).collect()
        assert "in {" in model.toDebugString()
        assert loaded.toDebugString() == model.toDebugString() or fitter is their_trees
        assert repr(loaded) == repr(model)


def test_regression_stays_with_pyspark(sc, tmp_path):
    our_trees.DecisionTree.trainRegressor(labeled(sc, X[:, 1]), {}, maxDepth=1).save(sc, f"{tmp_path}/model")
    assert type(our_trees.DecisionTreeModel.load(sc, f"{tmp_path}/model")) is their_trees.DecisionTreeModel
