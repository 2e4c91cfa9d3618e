"""Edges as a Spark DataFrame or RDD."""

import pytest
from graph_samples import G
from samples import recovers

from shoal import PowerIterationClustering
from shoal.cluster.power import edges as edges_module

pytestmark = pytest.mark.spark


def fit(edges):
    return PowerIterationClustering(2, max_iter=6, random_state=0).fit(edges)


def test_an_rdd_of_large_ids(spark):
    model = fit(spark.sparkContext.parallelize([(2**53 + 1 + a, 2**53 + 1 + b, w) for a, b, w in G], 2))
    assert model.ids_.tolist() == [2**53 + 1 + i for i in range(40)] and recovers(model.labels_, 2)


@pytest.mark.usefixtures("on_executors")
def test_text_ids_that_stay_on_the_executors(spark, monkeypatch):
    monkeypatch.setattr(edges_module, "_MOST_GATHERED_BYTES", 0)
    model = fit(spark.createDataFrame([(f"v{a:02}", f"v{b:02}") for a, b, _ in G], ["caller", "called"]))
    assert model.ids_.tolist() == [f"v{i:02}" for i in range(40)] and recovers(model.labels_, 2)
    with pytest.raises(ValueError, match=r"from 3 to 27, whose similarity \(-0.5\) is negative"):
        fit(spark.createDataFrame([*G, (3, 27, -0.5)]))
