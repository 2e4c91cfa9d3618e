"""Each drop-in beside the estimator that it calls, with the same settings, on Spark."""

import numpy as np

from benchmarks import workloads
from benchmarks.harness import Table, benchmark, race, seconds
from benchmarks.spark import cached, on_executors, session


def add(table, job, native, drop_in, quality):
    """`quality` takes a fitted model's function from rows to their predictions."""
    timings = race({"shoal": native, "drop-in": drop_in}, rounds=2, slow_seconds=np.inf)
    own, through = timings.values()
    one_by_one = np.vectorize(through.result.predict, signature="(d)->()")
    table.rows.append(
        {
            "job": job,
            "native": f"{seconds(own.seconds)} ({quality(own.result.predict)})",
            "drop-in": f"{seconds(through.seconds)} ({quality(one_by_one)})",
            "drop-in / native": f"**{through.seconds / own.seconds:.2f}**",
        }
    )


def clustering(table, spark, n):
    import shoal
    from shoal.ml import clustering as ml
    from shoal.mllib import clustering as mllib

    X = workloads.patches(n).astype(np.float64)
    some, start, shape = X[:5000], X[:100], f"{n:,} × 27"

    def cost(predict):
        labels = predict(some)
        clusters = [some[labels == label] for label in set(labels)]
        return f"cost {sum(len(rows) * rows.var(axis=0).sum() for rows in clusters):.1f}"

    kmeans = shoal.KMeans(100, init=start, max_iter=10, tol=0)
    with cached(spark, X) as frame:

        def both(job, native, drop_in):
            add(table, f"`ml` {job}, {shape}", lambda: native.fit(frame), lambda: drop_in.fit(frame), cost)

        with on_executors(spark):
            both(
                "k-means on executors, k = 100, 10 iterations",
                kmeans,
                ml.KMeans(initialModel=start, maxIter=10, tol=0),
            )
        both("default k-means, k = 100", shoal.KMeans(100, random_state=0), ml.KMeans(k=100))
        by_level = shoal.BisectingKMeans(
            64, bisecting_strategy="by_level", n_init=1, max_iter=20, random_state=0
        )
        both("bisecting, k = 64", by_level, ml.BisectingKMeans(k=64))
        mixture = shoal.GaussianMixture(16, max_iter=10, tol=0, random_state=0)
        both("mixture, k = 16, 10 iterations", mixture, ml.GaussianMixture(k=16, maxIter=10, tol=0))
    points = spark.sparkContext.parallelize(list(X[: n // 2]), 2).cache()
    add(
        table,
        f"`mllib` k-means on an RDD, k = 100, 10 iterations, {points.count():,} × 27",
        lambda: kmeans.fit(points),
        lambda: mllib.KMeans.train(points, 100, 10, epsilon=0, initialModel=mllib.KMeansModel(start)),
        cost,
    )


def classification(table, spark, n):
    import shoal
    from shoal.ml import classification as ml

    X, y = workloads.table(n + 5000)
    X, y = X.astype(np.float64), y.astype(np.float64)
    trees = {"max_depth": 5, "max_bins": 32, "random_state": 0}
    jobs = {
        "logistic regression": (shoal.LogisticRegression(None), ml.LogisticRegression()),
        "linear SVM": (
            shoal.LinearSVC(loss="hinge", C=100 / n, tol=1e-7),
            ml.LinearSVC(regParam=0.01, standardization=False),
        ),
        "Gaussian Bayes": (shoal.GaussianNB(), ml.NaiveBayes(modelType="gaussian")),
        "tree, depth 5": (shoal.DecisionTreeClassifier(**trees), ml.DecisionTreeClassifier()),
        "20 trees, depth 5": (
            shoal.RandomForestClassifier(20, max_features=6, **trees),
            ml.RandomForestClassifier(),
        ),
    }
    with cached(spark, X[:n], label=y[:n]) as frame:
        for job, (native, drop_in) in jobs.items():
            add(
                table,
                f"`ml` {job}, {n:,} × 28",
                lambda native=native: native.fit(frame, "label"),
                lambda drop_in=drop_in: drop_in.fit(frame),
                lambda predict: f"accuracy {np.mean(predict(X[n:]) == y[n:]):.3f}",
            )


@benchmark("spark-dropins")
def dropins(quick):
    table = Table(
        "The MLlib drop-ins",
        "Spark `local[2]`, from cached rows to the model: patches for clustering and the table workload for "
        "classifiers. The rows are fitted on the driver unless the job says otherwise. In brackets: the cost "
        "within clusters or the held-out accuracy, on 5,000 rows.",
    )
    with session() as spark:
        for jobs in clustering, classification:
            jobs(table, spark, 5_000 if quick else 100_000)
    return table
