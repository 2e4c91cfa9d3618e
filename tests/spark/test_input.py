"""What a fit on Spark takes, and what it says of the rest."""

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
from samples import B, recovers, rng
from spark_fixtures import configured, spread, vectors

import shoal
from shoal.data.request import Request
from shoal.data.sampling import gather
from shoal.data.sources import as_source

pytest.importorskip("pyspark")
from pyspark.ml.linalg import Vectors
from pyspark.mllib import linalg as old_linalg
from pyspark.mllib.regression import LabeledPoint
from pyspark.sql import functions as F

SOME = B[::20]


@pytest.fixture(params=["driver", "executors"])
def either_place(request, spark):
    with configured(spark, collectLimit="0" if request.param == "executors" else "1MB"):
        yield


def read(X, **request):
    with as_source(X).open(Request(**request)) as data:
        return data.schema, gather(data)


def test_numeric_columns_under_awkward_names(spark):
    table = {"a.b": SOME[:, 0], "c `d`": np.arange(30), "partition": np.arange(30) > 4}
    frame = spread(spark, table, 2).withColumn("price", F.lit("1.25").cast("decimal(5,2)"))
    schema, block = read(frame)
    assert schema.columns == (*table, "price")
    assert np.array_equal(block.rows.to_dense(), np.c_[*table.values(), np.full(30, 1.25)])


def test_an_array_of_floats_stays_single_precision(spark):
    single = SOME.astype(np.float32)
    schema, block = read(spread(spark, {"id": ["x"] * 30, "embedding": list(single)}))
    assert schema.dtype == np.float32
    assert np.array_equal(block.rows.to_dense(), single)


@pytest.mark.parametrize(("width", "sparse"), [(5, False), (500, True)])
def test_dense_and_sparse_vectors_share_a_column(spark, either_place, width, sparse):
    X = scipy.sparse.random(12, width, density=2 / width, random_state=0).toarray()
    rows = [Vectors.sparse(width, {j: x[j] for j in np.flatnonzero(x)}) for x in X]
    rows[0] = Vectors.dense(X[0])
    schema, block = read(spark.createDataFrame([(row,) for row in rows], ["features"]))
    assert schema.sparse == block.rows.sparse == sparse
    assert np.array_equal(block.rows.to_dense(), X)


def test_weight_target_text_and_gaps_reach_the_blocks(spark, either_place):
    table = {"x": [1.0, None, 3.0], "town": ["a", None, "b"], "y": ["u", "v", "u"], "w": [1, 0, 2]}
    frame = spread(spark, table | {"id": [2**60 + 1, 5, 6]}, 2)
    schema, block = read(frame, weight="w", target="y", carry=("id",), allow_nan=True, allow_text=True)
    assert (schema.columns, schema.text) == (("x", "town"), ("town",))
    np.testing.assert_array_equal(block.rows.to_dense()[:, 0], [1, np.nan, 3])
    assert (block.weight.tolist(), block.target.tolist()) == (table["w"], table["y"])
    assert block.cells["town"].to_pylist() == table["town"]
    assert block.cells["id"].to_pylist() == [2**60 + 1, 5, 6]


def test_an_rdd_may_mix_every_kind_of_vector(spark):
    kinds = [[1, 2], np.array([3.0, 4]), Vectors.dense(5, 6), old_linalg.Vectors.sparse(2, {1: 8})]
    _, block = read(spark.sparkContext.parallelize([*kinds, scipy.sparse.csc_matrix([[9], [0]])], 2))
    assert block.rows.to_dense().tolist() == [[1, 2], [3, 4], [5, 6], [0, 8], [9, 0]]


def test_a_fit_on_an_rdd_with_an_empty_partition(spark, on_executors):
    rdd = spark.sparkContext.parallelize([[], list(B)], 2).flatMap(iter)
    model, expected = (shoal.KMeans(3, init=B[::200]).fit(X) for X in (rdd, B))
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-9)


def test_rdds_of_labelled_points_and_of_edges(spark):
    points = spark.sparkContext.parallelize([LabeledPoint(1, [2, 3]), LabeledPoint(0, [4, 5])], 1)
    assert read(points, target="label")[1].target.tolist() == [1, 0]
    _, edges = read(spark.sparkContext.parallelize([(2**60 + 1, 7, 1), (7, 8, 0.5)], 1), carry="all")
    assert pa.table(edges.cells).to_pydict() == {"src": [2**60 + 1, 7], "dst": [7, 8], "weight": [1, 0.5]}


def test_empty_and_skewed_partitions_after_a_shuffle(spark, on_executors):
    frame = vectors(spark, B, id=np.arange(600)).repartition(9, F.least(F.col("id"), F.lit(3)))
    model = shoal.KMeans(3, random_state=0).fit(frame)
    assert model.inertia_ == pytest.approx(2393.167)
    assert not hasattr(model, "labels_")
    assert recovers(model.predict(frame).toArrow().sort_by("id")["prediction"].to_numpy(), 3)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (None, r"row 2 \(counting from 0\), column 'features', has no vector"),
        (Vectors.dense(1, 2, 3), "row 2 .* has a vector of 3 values, not 2"),
        (Vectors.sparse(2, {1: np.nan}), "row 2 .* is empty or NaN"),
    ],
)
def test_a_bad_vector_is_named_by_its_position(spark, either_place, bad, message):
    rows = [(Vectors.dense(1, 2),)] * 2 + [(bad,), (Vectors.dense(3, 4),)]
    with pytest.raises(ValueError, match=message):
        shoal.KMeans(1).fit(spark.createDataFrame(rows, ["features"]))


@pytest.mark.parametrize(
    ("table", "weight", "message"),
    [
        ({"x": pa.array([], pa.float64())}, None, "has no rows"),
        ({"x": [1.0], "name": ["a"]}, None, "column 'name' holds string values"),
        ({"x": [1.0]}, "w", "no column 'w'; its columns are 'x'"),
        ({"x": [1.0], "w": ["a"]}, "w", "column 'w' holds string values"),
        ({"x": [1.0], "w": [-1]}, "w", "has the weight -1"),
        ({"x": [1.0]}, [1.0], "sample_weight must be the name of a column"),
    ],
)
def test_a_bad_table_is_refused(spark, table, weight, message):
    with pytest.raises(ValueError, match=message):
        shoal.KMeans(1).fit(spark.createDataFrame(pa.table(table)), sample_weight=weight)


def test_centres_too_large_for_the_driver_are_refused_before_the_fit(spark):
    rows = [
        (Vectors.sparse(2**22, np.sort(rng(i).choice(2**22, 10, replace=False)), [1] * 10),)
        for i in range(300)
    ]
    with pytest.raises(ValueError, match=r"3\.4 GB each.* 1\.1 GB of memory is allowed"):
        shoal.KMeans(100).fit(spark.createDataFrame(rows, ["features"]))
