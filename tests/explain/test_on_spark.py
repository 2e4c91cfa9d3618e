"""Scores, the choice of k and the report, with every pass run as a Spark job."""

import pandas as pd
import pytest
import sklearn.metrics
from page_reader import Page
from samples import B
from spark_fixtures import spread, vectors

import shoal

pytestmark = pytest.mark.usefixtures("on_executors")
FRAME = pd.DataFrame(B, columns=list("abcd"))
REGIONS = ["north"] * 250 + ["south"] * 350


@pytest.mark.parametrize(
    ("name", "options"),
    [("silhouette_score", {}), ("silhouette_score", {"metric": "cosine"}), ("davies_bouldin_score", {})],
)
def test_scores(spark, name, options):
    score = getattr(shoal.metrics, name)(vectors(spark, B, 2, region=REGIONS), "region", **options)
    assert score == pytest.approx(getattr(sklearn.metrics, name)(B, REGIONS, **options))


def test_choosing_k_and_the_report_agree_with_memory(spark, tmp_path):
    table, estimator = FRAME.assign(region=REGIONS), shoal.KMeans(random_state=0)
    ours, theirs = (shoal.choose_k(estimator, X, [2, 3, 4]) for X in (spread(spark, FRAME, 2), FRAME))
    assert ours.scores == pytest.approx(theirs.scores)
    shoal.report(ours, spread(spark, table, 2), tmp_path / "ours.html")
    shoal.report(theirs, table, tmp_path / "theirs.html")
    assert Page(tmp_path / "ours.html").text == Page(tmp_path / "theirs.html").text
