"""Default fits and predictions on Spark: MLlib, and the same program with its import changed."""

from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.harness import Table, benchmark, race, seconds
from benchmarks.spark import SETTING, cached, session
from benchmarks.survey import K, groups, quality

STAGES = {
    "clustering": ["KMeans", "BisectingKMeans", "GaussianMixture"],
    "classification": [
        "LogisticRegression",
        "NaiveBayes",
        "DecisionTreeClassifier",
        "RandomForestClassifier",
    ],
}


def count_labels(model, frame):
    return model.transform(frame).groupBy("prediction").count().collect()


@benchmark("survey-spark")
def on_spark(quick):
    X, y = groups(20_000 if quick else 300_000, 17)
    table = Table(
        "Survey: Spark, through `shoal.ml`",
        f"{SETTING}{len(X):,} × 17 rows, which shoal fits on the driver. `predict` is the job that counts "
        "each label's rows. In brackets, the adjusted Rand index or the accuracy, on 5,000 of the rows.",
    )
    y = y.astype(np.float64)
    with (
        session() as spark,
        cached(spark, X, label=y) as frame,
        cached(spark, X[:5000], label=y[:5000]) as some,
    ):
        for module, names in STAGES.items():
            for name in names:
                options = {"k": K, "seed": 0} if module == "clustering" else {}
                stages = {
                    who: getattr(import_module(f"{package}.ml.{module}"), name)(**options)
                    for who, package in {"shoal": "shoal", "MLlib": "pyspark"}.items()
                }
                stages["MLlib"].fit(some)
                fits = race({who: partial(stage.fit, frame) for who, stage in stages.items()}, 2, 2)
                counts = race({who: partial(count_labels, fit.result, frame) for who, fit in fits.items()}, 2)
                row = {"stage": name}
                for who, fit in fits.items():
                    labels = [each[0] for each in fit.result.transform(some).select("prediction").collect()]
                    row[who] = f"{seconds(fit.seconds)} ({quality(name, y[:5000], np.array(labels))})"
                ours, theirs = (timing.seconds for timing in counts.values())
                row["fit"] = f"{fits['MLlib'].seconds / fits['shoal'].seconds:.1f}×"
                table.rows.append(row | {"predict": f"{theirs / ours:.1f}× ({seconds(ours)})"})
    return table
