"""`shoal.ml.clustering` beside the real Spark ML."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from spark_fixtures import spread, vectors

theirs = pytest.importorskip("pyspark.ml.clustering")
ours = pytest.importorskip("shoal.ml.clustering")
ml = pytest.importorskip("shoal.ml")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3)) + np.repeat([[5, 0, 0], [0, 5, 1], [5, 5, 2]], 100, axis=0)
WEIGHTS = RNG.integers(1, 4, len(X)).astype(float)


@pytest.fixture(scope="module")
def frame(spark):
    frame = vectors(spark, X, w=WEIGHTS).cache()
    yield frame
    frame.unpersist()


def outputs(model, frame):
    table = model.transform(frame).drop(*frame.columns)
    return np.array([np.hstack(row) for row in table.collect()])


def described(frame):
    return [(field.name, field.dataType, field.metadata) for field in frame.schema]


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("KMeans", {"distanceMeasure": "cosine"}),
        ("BisectingKMeans", {"k": 5}),
        ("BisectingKMeans", {"distanceMeasure": "cosine"}),
        ("GaussianMixture", {}),
    ],
    ids=str,
)
def test_models_move_both_ways(frame, tmp_path, name, params):
    for fitter, loader in (ours, theirs), (theirs, ours):
        path = f"{tmp_path}/{fitter.__name__}/bestModel"  # A validator's name for a part, outside one.
        model = getattr(fitter, name)(**{"k": 3, "maxIter": 2, "seed": 1, "predictionCol": "p"} | params).fit(
            frame
        )
        model.save(path)
        loaded = getattr(loader, f"{name}Model").load(path)
        assert (loaded.uid, loaded.getMaxIter(), loaded.hasSummary) == (model.uid, 2, False)
        assert described(loaded.transform(frame)) == described(model.transform(frame))
        assert_allclose(outputs(loaded, frame), outputs(model, frame), atol=1e-6)
        assert loaded.predict(ml.linalg.DenseVector(X[0])) == model.predict(ml.linalg.DenseVector(X[0]))


@pytest.mark.filterwarnings("ignore:Deprecated in 3.0.0")
def test_bisecting_cost_is_sparks(frame, tmp_path):
    model = ours.BisectingKMeans(distanceMeasure="cosine").fit(frame)
    model.save(f"{tmp_path}/model")
    real = theirs.BisectingKMeansModel.load(f"{tmp_path}/model").computeCost(frame)
    assert model.computeCost(frame) == pytest.approx(real) == model.summary.trainingCost


def test_weights_and_summary_are_sparks(frame):
    mine, real = (each.KMeans(k=3, weightCol="w", seed=1, tol=0).fit(frame) for each in (ours, theirs))
    assert_allclose(*(sorted(map(tuple, model.clusterCenters())) for model in (mine, real)), atol=1e-9)
    summary = mine.setPredictionCol("later").summary
    assert summary.trainingCost == pytest.approx(real.summary.trainingCost)
    assert sorted(summary.clusterSizes) == sorted(real.summary.clusterSizes)
    assert (summary.k, summary.cluster.columns) == (3, ["prediction"])


def test_mixture_summary(frame):
    from scipy.stats import multivariate_normal

    model = ours.GaussianMixture(k=3, weightCol="w", probabilityCol="").fit(frame)
    densities = [
        multivariate_normal(each.mean.toArray(), each.cov.toArray()).pdf(X) for each in model.gaussians
    ]
    assert model.summary.logLikelihood == pytest.approx(WEIGHTS @ np.log(np.array(model.weights) @ densities))
    assert model.transform(frame).columns == ["features", "w", "prediction"]
    assert_allclose(model.summary.probability.first()[0], model.predictProbability(X[0]))
    assert model.gaussiansDF.first().mean.asML() == model.gaussians[0].mean


def test_initial_model_keeps_the_cluster_numbers(frame, tmp_path, on_executors):
    yesterday = np.array([[0, 5, 1], [5, 5, 2], [5, 0, 0]])
    ours.KMeans(initialModel=yesterday).save(f"{tmp_path}/job")
    today = ours.KMeans.load(f"{tmp_path}/job").fit(frame)
    assert today.getK() == 3
    assert_allclose(today.clusterCenters(), yesterday, atol=0.3)
    with pytest.raises(ValueError, match="initialModel has 3 clusters, but k is 4"):
        ours.KMeans(k=4).setInitialModel(today).fit(frame)


def test_pipelines_are_tuned_saved_and_scored_by_a_jvm(spark, frame, tmp_path):
    from pyspark.sql import DataFrame

    kmeans = ours.KMeans(featuresCol="scaled")
    pipeline = ml.Pipeline(stages=[ml.feature.Normalizer(inputCol="features", outputCol="scaled"), kmeans])
    grid = ml.tuning.ParamGridBuilder().addGrid(kmeans.k, [9, 3]).build()
    evaluator = ml.evaluation.ClusteringEvaluator()
    validator = ml.tuning.CrossValidator(
        estimator=pipeline, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2, parallelism=2, seed=0
    )
    best = validator.fit(frame).bestModel
    assert best.stages[1].getK() == 3
    expected = outputs(best, frame)

    best.save(f"{tmp_path}/python")
    loaded = ml.PipelineModel.load(f"{tmp_path}/python")
    assert type(loaded.stages[1]) is ours.KMeansModel
    assert_allclose(outputs(loaded, frame), expected)

    ml.save_for_spark(best, f"{tmp_path}/python", overwrite=True)
    scorer = spark._jvm.org.apache.spark.ml.PipelineModel.load(f"{tmp_path}/python")
    scored = DataFrame(scorer.transform(frame._jdf), spark)
    assert [row.prediction for row in scored.collect()] == expected[:, -1].tolist()


def test_a_validators_parts_come_back_as_shoals(frame, tmp_path):
    stage = ours.KMeans()
    model = stage.fit(frame)
    tuned = ml.tuning.CrossValidatorModel(model, [0.0], [[model]])
    tuned._set(estimator=stage, estimatorParamMaps=[{}], numFolds=1)
    tuned._set(evaluator=ml.evaluation.ClusteringEvaluator()).save(f"{tmp_path}/tuned")
    loaded = ml.tuning.CrossValidatorModel.load(f"{tmp_path}/tuned")
    assert type(loaded.bestModel) is type(loaded.subModels[0][0]) is ours.KMeansModel


def test_a_damaged_folder_is_refused(spark, frame, tmp_path):
    ours.BisectingKMeans().fit(frame).save(f"{tmp_path}/model")
    nodes = f"{tmp_path}/model/data/data"
    looped = spark.read.parquet(nodes).selectExpr("* except (children)", "array(-1, -1) as children")
    looped.write.parquet(f"{tmp_path}/looped")
    shutil.rmtree(nodes)
    with pytest.raises(ValueError, match="cannot load"):
        ours.BisectingKMeansModel.load(f"{tmp_path}/model")
    shutil.move(f"{tmp_path}/looped", nodes)
    with pytest.raises(ValueError, match="damaged"):
        ours.BisectingKMeansModel.load(f"{tmp_path}/model")


def test_bad_columns_are_named(frame):
    with pytest.raises(ValueError, match="featuresCol is 'x', but the DataFrame's columns are features, w"):
        ours.KMeans(featuresCol="x").fit(frame)
    with pytest.raises(ValueError, match="minDivisibleClusterSize counts rows"):
        ours.BisectingKMeans(weightCol="w", minDivisibleClusterSize=5).fit(frame)
    with pytest.raises(ValueError, match="already has a column 'w'"):
        ours.KMeans(featuresCol="FEATURES", predictionCol="w").fit(frame).transform(frame)


def test_power_iteration(spark):
    ring = {"a": np.arange(8, dtype=np.int32), "b": (np.arange(8) + 1) % 8, "s": [9, 9, 9, 0.1] * 2}
    stage = ours.PowerIterationClustering(srcCol="a", dstCol="b").setWeightCol("s")
    found = stage.assignClusters(spread(spark, ring))
    assert found.dtypes == [("id", "bigint"), ("cluster", "int")]
    assert [tuple(row) for row in found.collect()] == [(vertex, vertex // 4) for vertex in range(8)]


def test_under_spark_connect(connect, tmp_path, monkeypatch):
    monkeypatch.setattr(connect._active_session, "session", connect, raising=False)
    frame = vectors(connect, X)
    mixture = ours.GaussianMixture(k=3).fit(frame)
    for _ in range(2):
        mixture.write().overwrite().save(f"{tmp_path}/model")
    assert ours.GaussianMixtureModel.load(f"{tmp_path}/model").weights == mixture.weights
    model = ml.Pipeline(stages=[ours.BisectingKMeans()]).fit(frame)
    model.save(f"{tmp_path}/pipeline")
    assert_allclose(outputs(ml.PipelineModel.load(f"{tmp_path}/pipeline"), frame), outputs(model, frame))
