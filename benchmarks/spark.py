"""shoal and MLlib on `local[2]`, from a cached DataFrame to the fitted model."""

import os
import secrets
import sys
import tempfile
import warnings
from contextlib import contextmanager

import numpy as np

from benchmarks import workloads
from benchmarks.harness import Table, benchmark, race, seconds, timed

SETTING = (
    "Spark `local[2]` with a 6 GB driver, from a cached `Vector` column in two partitions to the model. "
)
TWO_PLACES = (
    "Rows under `spark.shoal.collectLimit` (128 MB), as these are, are fitted on the driver; "
    '"on executors" is the time with that turned off, so that every pass is a job. '
)


@contextmanager
def session(**more):
    from pyspark.sql import SparkSession

    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.driver.memory": "6g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": "2",
    }
    spark = SparkSession.builder.master("local[2]").config(map=settings | more).getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()


@contextmanager
def cached(spark, X=None, **columns):
    """X as the `Vector` column "features", beside the other columns, in two partitions."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    from pyspark.ml.functions import array_to_vector

    if X is not None:
        columns["features"] = pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])
    rows = pa.table(columns)
    with tempfile.TemporaryDirectory() as folder:
        halves = []
        for number, half in enumerate([rows[: len(rows) // 2], rows[len(rows) // 2 :]]):
            pq.write_table(half, f"{folder}/{number}.parquet", use_dictionary=False, compression="none")
            halves.append(spark.read.parquet(f"{folder}/{number}.parquet").coalesce(1))
        frame = halves[0].union(halves[1])
        frame = (frame if X is None else frame.withColumn("features", array_to_vector("features"))).cache()
        frame.count()
        yield frame
        frame.unpersist()


@contextmanager
def on_executors(spark):
    spark.conf.set("spark.shoal.collectLimit", "0")
    try:
        yield
    finally:
        spark.conf.unset("spark.shoal.collectLimit")


def counting_jobs(spark, fit, counts):
    """`fit`, which now adds its number of Spark jobs to `counts`."""
    context = spark.sparkContext

    def run():
        context.setJobGroup(group := secrets.token_hex(8), "fit")
        model = fit()
        context._jsc.sc().listenerBus().waitUntilEmpty()
        counts.append(len(context.statusTracker().getJobIdsForGroup(group)))
        return model

    return run


def compare(table, job, frame, ours, theirs, quality, two_places=True):
    """Race a function of a DataFrame against an MLlib estimator, whose code is first warmed on a few rows."""
    spark, our_jobs, their_jobs = frame.sparkSession, [], []
    brief = {theirs.maxIter: 2} if theirs.hasParam("maxIter") else {}
    theirs.fit(frame.limit(2000), brief)
    fit = counting_jobs(spark, lambda: ours(frame), our_jobs)
    timings = race({"shoal": fit, "MLlib": counting_jobs(spark, lambda: theirs.fit(frame), their_jobs)}, 2, 3)
    table.add_race(job, timings, quality)
    if two_places:
        with on_executors(spark):
            best = min(timed(fit).seconds for _ in range(2))
        table.rows[-1]["on executors"] = f"{seconds(best)}, {timings['MLlib'].seconds / best:.1f}×"
    place = " on executors" * two_places
    table.rows[-1] |= {f"shoal's jobs{place}": our_jobs[-1], "MLlib's jobs": their_jobs[-1]}


def cost(X, model):
    """Each row's squared distance to its nearest centre, summed, for either library's model."""
    from sklearn.metrics import pairwise_distances_argmin_min

    centers = (
        model.cluster_centers_ if hasattr(model, "cluster_centers_") else np.array(model.clusterCenters())
    )
    return f"cost {np.square(pairwise_distances_argmin_min(X, centers)[1]).sum():,.0f}"


@benchmark("spark-kmeans")
def kmeans(quick):
    from pyspark.ml.clustering import KMeans

    import shoal

    X, k = workloads.patches(50_000 if quick else 2_000_000).astype(np.float64), 100
    table = Table(
        "k-means on Spark",
        f"{SETTING}Patches, {len(X):,} × 27, k = {k}. Every pass is a job on the executors.",
    )
    with session() as spark, cached(spark, X) as frame, on_executors(spark):
        twenty = KMeans(k=k, initMode="random", maxIter=20, tol=0, seed=0)
        start = np.array(twenty.fit(frame, {twenty.maxIter: 0}).clusterCenters())
        jobs = {
            "20 iterations from the same rows": (shoal.KMeans(k, init=start, max_iter=20, tol=0), twenty),
            "default fit": (shoal.KMeans(k, random_state=0), KMeans(k=k, seed=0)),
        }
        for job, (ours, theirs) in jobs.items():
            compare(table, job, frame, ours.fit, theirs, lambda model: cost(X, model), two_places=False)
    return table


@benchmark("spark-clustering")
def clustering(quick):
    from pyspark.ml.clustering import BisectingKMeans, GaussianMixture

    import shoal

    X = workloads.patches(10_000 if quick else 200_000).astype(np.float64)
    table = Table(
        "Mixtures and bisecting k-means on Spark",
        f"{SETTING}Patches, {len(X):,} × 27. {TWO_PLACES}Each library makes its own start.",
    )

    def likelihood(model):
        mean = model.score(X) if hasattr(model, "score") else model.summary.logLikelihood / len(X)
        return f"mean log-likelihood {mean:.1f}"

    with session() as spark, cached(spark, X) as frame:
        warnings.filterwarnings("ignore", ".*converge")
        ours = shoal.GaussianMixture(16, max_iter=10, tol=0, random_state=0)
        theirs = GaussianMixture(k=16, maxIter=10, tol=0, seed=0)
        compare(table, "mixture, k = 16, 10 iterations", frame, ours.fit, theirs, likelihood)
        ours, theirs = shoal.BisectingKMeans(64, random_state=0), BisectingKMeans(k=64, seed=0)
        compare(table, "bisecting, k = 64", frame, ours.fit, theirs, lambda model: cost(X, model))
    return table


def classifier_pairs(X):
    """Each form of the rows, with shoal's and MLlib's estimators for it. MLlib's need a running session."""
    from pyspark.ml import classification as ml

    import shoal

    return [
        (
            X,
            {
                "logistic regression": (shoal.LogisticRegression(), ml.LogisticRegression()),
                "linear SVM": (shoal.LinearSVC(), ml.LinearSVC()),
                "tree, depth 5": (
                    shoal.DecisionTreeClassifier(max_depth=5),
                    ml.DecisionTreeClassifier(seed=0),
                ),
                "20 trees, depth 5": (
                    shoal.RandomForestClassifier(20, max_depth=5, random_state=0),
                    ml.RandomForestClassifier(seed=0),
                ),
                "Gaussian Bayes": (shoal.GaussianNB(), ml.NaiveBayes(modelType="gaussian")),
            },
        ),
        (np.abs(X), {"multinomial Bayes": (shoal.MultinomialNB(), ml.NaiveBayes())}),
        (np.float32(X > 0), {"Bernoulli Bayes": (shoal.BernoulliNB(), ml.NaiveBayes(modelType="bernoulli"))}),
    ]


@benchmark("spark-classifiers")
def classifiers(quick):
    from pyspark.sql import functions as F

    X, y = workloads.table(11_111 if quick else 555_555)
    held_out = len(y) // 10
    table = Table(
        "Classifiers on Spark",
        f"{SETTING}The table workload, {len(y) - held_out:,} × 28. {TWO_PLACES}Both libraries keep their "
        "defaults, but shoal's trees take MLlib's depth and number. Multinomial Bayes gets the values' "
        f"magnitudes, and Bernoulli Bayes their signs. In brackets: the accuracy on held-out rows.",
    )
    y = y.astype(np.float64)
    with session() as spark:
        for rows, jobs in classifier_pairs(X):
            with (
                cached(spark, rows[:-held_out], label=y[:-held_out]) as frame,
                cached(spark, rows[-held_out:], label=y[-held_out:]) as test,
            ):

                def accuracy(model, test=test):
                    labelled = model.predict(test) if hasattr(model, "score") else model.transform(test)
                    hits = (F.col("prediction") == F.col("label")).cast("int")
                    return f"{labelled.agg(F.avg(hits)).collect()[0][0]:.3f}"

                for job, (ours, theirs) in jobs.items():
                    compare(
                        table, job, frame, lambda frame, ours=ours: ours.fit(frame, "label"), theirs, accuracy
                    )
    return table
