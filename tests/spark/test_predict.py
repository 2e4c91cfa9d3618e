import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import B
from spark_fixtures import configured, spread, vectors

import shoal

pytest.importorskip("pyspark")
from pyspark.errors import PythonException
from pyspark.ml.linalg import Vectors


@pytest.fixture(scope="module")
def model():
    return shoal.KMeans(3, random_state=0).fit(B)


def test_predict_is_lazy_and_keeps_every_column(spark, model):
    frame = vectors(spark, B, 2, **{"a.b": ["=x"] * 600}).withMetadata("features", {"note": "kept"})
    tracker = spark.sparkContext.statusTracker()
    spark.sparkContext.setJobGroup("lazy", "predict")
    labelled = model.predict(frame, return_distance=True)
    assert tracker.getJobIdsForGroup("lazy") == []
    assert labelled.schema.fields[:2] == frame.schema.fields
    assert labelled.dtypes[2:] == [("prediction", "int"), ("distance", "double")]
    rows = labelled.collect()
    assert tracker.getJobIdsForGroup("lazy") != []
    labels, distances = model.predict(B, return_distance=True)
    assert [(row.prediction, row.distance) for row in rows] == list(zip(labels, distances, strict=True))


def test_several_values_for_a_row_come_as_a_vector(spark, model):
    frame = spark.createDataFrame([(Vectors.sparse(4, {0: 9}),), (Vectors.dense(B[0]),)], ["features"])
    found = [row.distances.toArray() for row in model.transform(frame).collect()]
    np.testing.assert_allclose(found, model.transform([[9, 0, 0, 0], B[0]]))


def test_columns_are_found_by_name(spark):
    model = shoal.KMeans(2, init=[[0, 9], [9, 0]]).fit(spread(spark, {"a": [0, 9], "b": [9, 0]}))
    labelled = model.predict(spread(spark, {"b": [1], "note": ["x"], "a": [8]}))
    assert labelled.collect()[0].prediction == 1
    with pytest.raises(ValueError, match="already has a column 'prediction'"):
        model.predict(labelled)
    with pytest.raises(ValueError, match="no column 'b'"):
        model.predict(labelled.select("a"))


def test_an_rdd_gives_an_rdd(spark, model):
    labels = model.predict(spark.sparkContext.parallelize(B.tolist(), 2)).collect()
    assert labels == model.labels_.tolist()


def test_a_bad_row_fails_the_job_that_reads_it(spark, model):
    labelled = model.predict(spread(spark, {"features": [[1.0, 2.0]]}))
    with pytest.raises(PythonException, match="a row, column 'features', has a vector of 2 values, not 4"):
        labelled.collect()


def test_spark_connect(connect, model):
    frame = vectors(connect, B, 3)
    for limit in ["0", "1MB"]:
        with configured(connect, collectLimit=limit):
            fitted = shoal.KMeans(3, random_state=0).fit(frame)
        np.testing.assert_allclose(fitted.cluster_centers_, model.cluster_centers_, atol=1e-9)
    assert [row.prediction for row in fitted.predict(frame).collect()] == model.labels_.tolist()


def test_a_classifier_under_connect_takes_words_gaps_and_new_categories(connect):
    x = np.where(np.arange(100) < 10, np.nan, np.arange(100.0))
    table = pa.table(
        {"x": pa.array(x, from_pandas=True), "town": ["a", "b"] * 50, "y": ["no"] * 50 + ["yes"] * 50}
    )
    new = pa.table({"x": [None, 70.0, 20.0], "town": ["a", "new", None]})
    with configured(connect, collectLimit="0"):
        tree = shoal.DecisionTreeClassifier(max_depth=1).fit(spread(connect, table, 2), "y")
    assert tree.score(table, "y") == 1
    assert [row.prediction for row in tree.predict(spread(connect, new)).collect()] == ["no", "yes", "no"]
    assert tree.predict_proba(spread(connect, new)).collect()[1].probability.toArray().tolist() == [0, 1]


def test_a_stream_is_labelled_but_not_fitted(spark, model, tmp_path):
    pq.write_table(pa.table({"features": list(B)}), tmp_path / "rows.parquet")
    stream = spark.readStream.schema("features array<double>").parquet(str(tmp_path))
    with pytest.raises(ValueError, match="a streaming DataFrame has no end"):
        shoal.KMeans(3).fit(stream)
    writer = model.predict(stream).writeStream.format("memory").queryName("labelled")
    writer.trigger(availableNow=True).start().awaitTermination()
    assert [row.prediction for row in spark.table("labelled").collect()] == model.labels_.tolist()
