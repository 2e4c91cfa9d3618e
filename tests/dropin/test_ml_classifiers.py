"""`shoal.ml.classification` beside the real Spark ML."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from spark_fixtures import vectors

theirs = pytest.importorskip("pyspark.ml.classification")
ours = pytest.importorskip("shoal.ml.classification")
ml = pytest.importorskip("shoal.ml")

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.integers(0, 6, (200, 3)) * [1.0, 0.5, 2.0], np.ones(200)])
SCORES = (X - X.mean(axis=0)) @ RNG.normal(size=(4, 3)) + RNG.gumbel(size=(200, 3))
THREE, TWO = SCORES.argmax(axis=1), SCORES[:, :2].argmax(axis=1)
WEIGHTS = RNG.uniform(0.5, 2, 200)


@pytest.fixture(scope="module")
def frame(spark):
    frame = vectors(spark, X, label=1.0 * TWO, three=THREE, w=WEIGHTS).cache()
    yield frame
    frame.unpersist()


def outputs(model, frame):
    return np.array([np.hstack(row) for row in model.transform(frame).drop(*frame.columns).collect()])


def described(frame):
    return [(field.name, field.dataType, field.metadata) for field in frame.schema]


def fit_both(name, frame, **params):
    return [getattr(each, name)(weightCol="w", **params).fit(frame) for each in (ours, theirs)]


def assert_alike(mine, real, frame, atol=1e-9):
    assert described(mine.transform(frame)) == described(real.transform(frame))
    assert_allclose(outputs(mine, frame), outputs(real, frame), atol=atol)
    assert (mine.numClasses, mine.numFeatures) == (real.numClasses, real.numFeatures)
    row = ml.linalg.DenseVector(X[0])
    assert mine.predict(row) == real.predict(row)
    assert_allclose(mine.predictRaw(row), real.predictRaw(row), atol=atol)


@pytest.mark.parametrize(
    "params",
    [
        {"elasticNetParam": 0.5, "threshold": 0.7},
        {"family": "multinomial", "fitIntercept": False},
        {"labelCol": "three", "standardization": False, "thresholds": [0.6, 0.1, 0.3]},
    ],
    ids=str,
)
def test_logistic_regression_is_sparks(frame, params):
    mine, real = fit_both("LogisticRegression", frame, regParam=0.1, tol=1e-10, **params)
    assert_allclose(mine.coefficientMatrix.toArray(), real.coefficientMatrix.toArray(), atol=1e-4)
    assert_alike(mine, real, frame, atol=1e-3)
    assert mine.summary.objectiveHistory[-1] == pytest.approx(real.summary.objectiveHistory[-1], rel=1e-8)
    assert type(mine.summary) is type(real.summary)
    assert mine.evaluate(frame).accuracy == pytest.approx(real.summary.accuracy)


def test_the_svm_reaches_sparks_objective(frame):
    mine, real = fit_both("LinearSVC", frame, regParam=0.05, threshold=0.5, maxIter=25)
    margins = X @ mine.coefficients.toArray() + mine.intercept
    variances = np.cov(X.T, aweights=WEIGHTS).diagonal()
    losses = np.average(np.maximum(1 - (2 * TWO - 1) * margins, 0), weights=WEIGHTS)
    objective = losses + 0.05 / 2 * variances @ mine.coefficients.toArray() ** 2
    assert objective == pytest.approx(mine.summary().objectiveHistory[-1])
    assert 0.99 < objective / real.summary().objectiveHistory[-1] < 1 + 2e-7
    assert described(mine.transform(frame)) == described(real.transform(frame))
    assert_allclose(outputs(mine, frame), np.column_stack([-margins, margins, margins > 0.5]), atol=1e-9)


@pytest.mark.parametrize("kind", ["multinomial", "bernoulli", "gaussian"])
def test_naive_bayes_is_sparks(spark, kind):
    frame = vectors(spark, X[:, :3] > 1 if kind == "bernoulli" else X[:, :3], label=THREE, w=WEIGHTS)
    mine, real = fit_both("NaiveBayes", frame, modelType=kind, smoothing=2.0)
    assert_allclose(outputs(mine, frame), outputs(real, frame), atol=1e-5)
    for name in "pi", "theta", "sigma":
        assert_allclose(getattr(mine, name).toArray(), getattr(real, name).toArray(), atol=1e-6)


def test_naive_bayes_predicts_labels_when_a_class_is_absent(frame):
    model = ours.NaiveBayes().fit(frame.where("three != 1").selectExpr("features", "three as label"))
    assert {model.predict(row) for row in X} == {0.0, 2.0}


def test_decimal_labels_keep_their_metadata_and_outputs_can_be_summed(frame):
    decimals = frame.selectExpr("features", "cast(label as decimal(38, 10)) as label")
    decimals = decimals.withMetadata("label", {"ml_attr": {"type": "nominal", "num_vals": 3}})
    model = ours.DecisionTreeClassifier().fit(decimals)
    scored = model.transform(decimals).withColumn("shares", ml.functions.vector_to_array("probability"))
    ones, shares = scored.selectExpr("sum(prediction)", "sum(shares[1])").first()
    assert (model.numClasses, ones, shares) == (3, sum(map(model.predict, X)), pytest.approx(TWO.sum()))


def test_a_tree_is_sparks(frame):
    mine, real = fit_both("DecisionTreeClassifier", frame, labelCol="three", maxDepth=3, leafCol="leaf")
    assert mine.toDebugString.replace(mine.uid, real.uid) == real.toDebugString
    assert_alike(mine, real, frame)
    assert_allclose(mine.featureImportances.toArray(), real.featureImportances.toArray())


def test_a_forest_without_chance_is_sparks(frame):
    params = {
        "numTrees": 2,
        "bootstrap": False,
        "featureSubsetStrategy": "1.0",
        "maxDepth": 2,
        "leafCol": "leaf",
    }
    mine, real = fit_both("RandomForestClassifier", frame, **params)
    assert mine.toDebugString.replace(mine.uid, real.uid) == real.toDebugString
    assert_alike(mine, real, frame)
    assert (mine.getNumTrees, mine.trees[1].numNodes) == (2, real.trees[1].numNodes)
    assert mine.summary.areaUnderROC == pytest.approx(real.summary.areaUnderROC)


def test_trees_read_categories_and_classes_from_metadata(spark):
    frame = vectors(spark, X[:, :1], label=X[:, 0] % 2)
    frame = frame.withMetadata("features", {"ml_attr": {"attrs": {"nominal": [{"idx": 0, "num_vals": 6}]}}})
    frame = frame.withMetadata("label", {"ml_attr": {"type": "nominal", "vals": ["a", "b", "c"]}})
    model = ours.DecisionTreeClassifier().fit(frame)
    assert (model.depth, model.predictProbability([3.0]).tolist()) == (1, [0, 1, 0])


def test_a_pipeline_of_every_classifier_saves_and_loads(frame, tmp_path):
    def stage(number, kind):
        made = kind(predictionCol=f"p{number}", rawPredictionCol=f"raw{number}")
        return made.setProbabilityCol("") if made.hasParam("probabilityCol") else made

    kinds = (
        "LogisticRegression",
        "LinearSVC",
        "NaiveBayes",
        "DecisionTreeClassifier",
        "RandomForestClassifier",
    )
    model = ml.Pipeline(stages=[stage(n, getattr(ours, kind)) for n, kind in enumerate(kinds)]).fit(frame)
    model.save(f"{tmp_path}/model")
    assert_allclose(outputs(ml.PipelineModel.load(f"{tmp_path}/model"), frame), outputs(model, frame))
    with pytest.raises(ValueError, match=r"LogisticRegression_\w+ exists only in Python"):
        ml.save_for_spark(model, f"{tmp_path}/model", overwrite=True)
    assert (tmp_path / "model" / "stages").is_dir()


def test_what_spark_saved_still_loads(frame, tmp_path):
    stage = theirs.NaiveBayes(smoothing=3.0)
    stage.save(f"{tmp_path}/stage")
    stage.fit(frame).save(f"{tmp_path}/model")
    loaded = ours.NaiveBayes.load(f"{tmp_path}/stage")
    assert (type(loaded), loaded.getSmoothing()) == (ours.NaiveBayes, 3)
    assert type(ours.NaiveBayesModel.load(f"{tmp_path}/model")) is theirs.NaiveBayesModel


def test_sparks_tuning_and_one_vs_rest(frame, tmp_path):
    stage = ours.LogisticRegression(elasticNetParam=1.0)
    validator = ml.tuning.CrossValidator(
        estimator=stage,
        estimatorParamMaps=ml.tuning.ParamGridBuilder().addGrid(stage.regParam, [9.0, 0.01]).build(),
        evaluator=ml.evaluation.BinaryClassificationEvaluator(),
        numFolds=2,
        seed=0,
    )
    validator.fit(frame).save(f"{tmp_path}/model")
    tuned = ml.tuning.CrossValidatorModel.load(f"{tmp_path}/model")
    assert (tuned.avgMetrics[0], tuned.bestModel.getRegParam()) == (0.5, 0.01)
    each = ours.OneVsRest(classifier=ours.LinearSVC(regParam=0.01), labelCol="three").fit(frame)
    assert (
        ml.evaluation.MulticlassClassificationEvaluator(labelCol="three").evaluate(each.transform(frame))
        > 0.6
    )


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("LogisticRegression", {"lowerBoundsOnIntercepts": [0.0]}, "no lowerBoundsOnIntercepts"),
        ("LogisticRegression", {"family": "binomial", "labelCol": "three"}, "from 0 to 1, but one is 2"),
        ("NaiveBayes", {"modelType": "complement"}, "modelType='complement'"),
        ("NaiveBayes", {"thresholds": [0.5]}, "must be 2 positive numbers"),
        ("RandomForestClassifier", {"featureSubsetStrategy": "1.5"}, "featureSubsetStrategy='1.5'"),
        ("DecisionTreeClassifier", {"maxDepth": 31}, "maxDepth=31"),
    ],
)
def test_refusals(frame, name, params, message):
    with pytest.raises(ValueError, match=message):
        getattr(ours, name)(**params).fit(frame).transform(frame)
