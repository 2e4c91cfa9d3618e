"""`shoal.mllib.clustering` beside the real MLlib."""

import pickle
from array import array

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

theirs = pytest.importorskip("pyspark.mllib.clustering")
ours = pytest.importorskip("shoal.mllib.clustering")
Vectors = pytest.importorskip("pyspark.mllib.linalg").Vectors

RNG = np.random.default_rng(0)
#: The groups overlap, so that every iteration moves the centres.
X = RNG.normal(size=(300, 3)) + np.repeat([[3, 0, 0], [0, 3, 1], [3, 3, 2]], 100, axis=0)
START = theirs.KMeansModel(list(X[:3]))


@pytest.fixture(scope="module")
def sc(spark):
    return spark.sparkContext


@pytest.fixture(scope="module")
def points(sc):
    return sc.parallelize(list(X), 1)


@pytest.mark.parametrize(
    "settings",
    [
        {"maxIterations": 0},
        {"maxIterations": 3},
        {"epsilon": 0.2},
        {"epsilon": 1e-3, "distanceMeasure": "cosine"},
    ],
    ids=str,
)
def test_kmeans_takes_mllibs_steps(points, settings):
    mine, real = (each.KMeans.train(points, 3, initialModel=START, **settings) for each in (ours, theirs))
    assert_allclose(mine.clusterCenters, real.clusterCenters, atol=1e-9)


def test_kmeans_model_answers_as_mllibs(points):
    model = ours.KMeansModel(START.clusterCenters)
    expected = [START.predict(row) for row in X]
    assert model.predict(points).collect() == expected
    assert points.map(model.predict).collect() == expected
    assert model.predict(Vectors.sparse(3, {1: 4.0})) == START.predict([0, 4, 0]) == model.predict((0, 4, 0))
    assert type(model.predict(X[0])) is int
    assert model.computeCost(points) == pytest.approx(START.computeCost(points))
    with pytest.raises(ValueError, match=r"2 features.*expecting 3"):
        model.predict([1, 2])
    with pytest.raises(ValueError, match="NaN"):
        model.predict([1, 2, np.nan])


def test_runs_by_name_or_in_fourth_place(points):
    named = ours.KMeans.train(points, 9, 10, runs=6, initializationMode="random", seed=-1)
    placed = ours.KMeans.train(points, 9, 10, 6, "random", -1)
    once = ours.KMeans.train(points, 9, 10, "random", -1)
    assert_allclose(named.centers, placed.centers)
    assert sum(map(placed.computeCost, X)) < sum(map(once.computeCost, X))


@pytest.mark.filterwarnings("ignore:only 2 of")
def test_few_distinct_rows_give_fewer_centres(sc):
    model = ours.KMeans.train(sc.parallelize([[1.0], [1.0], [5.0]], 1), 4)
    assert (model.k, sorted(map(tuple, model.centers))) == (2, [(1,), (5,)])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"k": 0}, "k=0"),
        ({"k": 2, "initialModel": START}, "initialModel has 3 clusters, but k is 2"),
        ({"k": 2, "initializationMode": "best"}, "'best' is unknown"),
        ({"k": 2, "distanceMeasure": "manhattan"}, "distanceMeasure='manhattan'"),
    ],
)
def test_bad_arguments(points, settings, message):
    with pytest.raises(ValueError, match=message):
        ours.KMeans.train(points, **settings)


def test_kmeans_folders_move_both_ways_and_keep_the_measure(sc, tmp_path):
    ours.KMeansModel([[1, 0], [0.6, 0.8]], "cosine").save(sc, f"{tmp_path}/ours")
    assert_allclose(theirs.KMeansModel.load(sc, f"{tmp_path}/ours").centers[1], [0.6, 0.8])
    assert ours.KMeansModel.load(sc, f"{tmp_path}/ours").computeCost([0, 50]) == pytest.approx(0.2)
    START.save(sc, f"{tmp_path}/theirs")
    assert_allclose(ours.KMeansModel.load(sc, f"{tmp_path}/theirs").centers, START.centers)
    with pytest.raises(ValueError, match=r"theirs as .*GaussianMixtureModel: it holds .*KMeansModel"):
        ours.GaussianMixtureModel.load(sc, f"{tmp_path}/theirs")


def test_bisecting_splits_centred_data_and_heeds_the_least_size(sc, tmp_path):
    points = sc.parallelize([[x] for x in (-22.0, -21, -11, -10, -9, -8, 40, 41)], 1)
    model = ours.BisectingKMeans.train(points, 4, minDivisibleClusterSize=0.7)
    assert sorted(map(tuple, model.centers)) == [(-21.5,), (-9.5,), (40.5,)]
    assert model.computeCost([42]) == pytest.approx(2.25)
    model.save(sc, f"{tmp_path}/model")
    assert_allclose(ours.BisectingKMeansModel.load(sc, f"{tmp_path}/model").centers, model.centers)


@pytest.fixture(scope="module")
def first_mixture(points):
    return theirs.GaussianMixture.train(points, 3, maxIterations=1, seed=1)


def parameters(model):
    return np.concatenate(
        [model.weights, *(part.toArray().ravel() for each in model.gaussians for part in each)]
    )


@pytest.mark.parametrize("settings", [{"maxIterations": 6}, {"convergenceTol": 5.0}], ids=str)
def test_mixture_takes_mllibs_steps(points, first_mixture, settings):
    mine, real = (
        each.GaussianMixture.train(points, 3, initialModel=first_mixture, **settings)
        for each in (ours, theirs)
    )
    assert_allclose(parameters(mine), parameters(real), atol=1e-7)


def test_mixture_folders_move_both_ways(sc, points, first_mixture, tmp_path):
    first_mixture.save(sc, f"{tmp_path}/theirs")
    model = pickle.loads(pickle.dumps(ours.GaussianMixtureModel.load(sc, f"{tmp_path}/theirs")))
    shares = model.predictSoft(points).collect()
    assert type(shares[0]) is array
    assert_allclose(shares, first_mixture.predictSoft(points).collect(), atol=1e-6)
    assert_allclose(model.predictSoft(X[0]), shares[0])
    assert model.predict(points).collect() == np.argmax(shares, axis=1).tolist()
    model.save(sc, f"{tmp_path}/ours")
    assert_allclose(parameters(theirs.GaussianMixtureModel.load(sc, f"{tmp_path}/ours")), parameters(model))


def test_singular_mixtures_of_sparks_predict_and_go_on(sc, tmp_path):
    rows = np.column_stack([X[:, :2], np.zeros(len(X))])
    points = sc.parallelize(list(rows), 1)
    real = theirs.GaussianMixture.train(points, 2, maxIterations=2, seed=1)
    real.save(sc, f"{tmp_path}/model")
    model = ours.GaussianMixtureModel.load(sc, f"{tmp_path}/model")
    assert_allclose(
        [model.predictSoft(x) for x in X[::60]], [real.predictSoft(x) for x in X[::60]], atol=1e-9
    )
    mine, real = (
        each.GaussianMixture.train(points, 2, maxIterations=1, initialModel=model) for each in (ours, theirs)
    )
    assert_allclose(parameters(mine), parameters(real), atol=1e-6)


def test_a_saved_mixture_keeps_a_column_that_spark_would_ignore(sc, tmp_path):
    rows = np.column_stack([1e9 * X[:, 2], X[:, 0] + 50 * (np.arange(len(X)) % 2)])
    model = ours.GaussianMixture.train(sc.parallelize(list(rows), 1), 2, seed=0)
    model.save(sc, f"{tmp_path}/model")
    labels = list(map(ours.GaussianMixtureModel.load(sc, f"{tmp_path}/model").predict, rows))
    assert adjusted_rand_score(np.arange(len(X)) % 2, labels) == 1


def test_mixture_is_sound_in_many_columns(sc):
    truth = np.arange(1000) % 2
    points = sc.parallelize(list(np.random.default_rng(1).normal(size=(1000, 40)) + 8 * truth[:, None]), 1)
    labels = ours.GaussianMixture.train(points, 2, seed=0).predict(points).collect()
    assert adjusted_rand_score(truth, labels) == 1


def test_power_iteration_takes_float_ids_and_moves_both_ways(sc, tmp_path):
    pairs = [(0, 1), (1, 2), (2, 0), (2, 70), (70, 80), (80, 2**40), (2**40, 70)]
    model = ours.PowerIterationClustering.train(
        sc.parallelize([(1.0 * i, 1.0 * j, 1.0) for i, j in pairs], 1), 2
    )
    found = sorted(model.assignments().collect())
    assert [(each.id, each.cluster == found[0].cluster) for each in found] == [
        (vertex, vertex < 3) for vertex in (0, 1, 2, 70, 80, 2**40)
    ]
    model.save(sc, f"{tmp_path}/ours")
    theirs.PowerIterationClusteringModel.load(sc, f"{tmp_path}/ours").save(sc, f"{tmp_path}/theirs")
    loaded = ours.PowerIterationClusteringModel.load(sc, f"{tmp_path}/theirs")
    assert (loaded.k, sorted(loaded.assignments().collect())) == (2, found)
