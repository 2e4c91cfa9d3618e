"""Choosing k, and the scores of a clustering, beside scikit-learn."""

from functools import partial

import numpy as np

from benchmarks import workloads
from benchmarks.harness import Table, benchmark, race

CENTROID_SETS = ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance"]


def _scikit_learn_loop(X, ks):
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    def score(k):
        labels = KMeans(k, random_state=0).fit_predict(X)
        return silhouette_score(X, labels)

    return max(ks, key=score)


def _choose_k(X, ks):
    import shoal

    return shoal.choose_k(shoal.KMeans(random_state=0), X, ks).best_k


@benchmark("choose-k")
def choose_k(quick):
    ks = range(2, 61)
    table = Table(
        "Choosing k",
        "Every k from 2 to 60. The loop fits scikit-learn's default k-means and takes its silhouette. "
        "shoal's time includes its test for no groups, and the final fit. "
        "In brackets: the k chosen.",
    )
    for name in ["a1"] if quick else CENTROID_SETS:
        X, labels = workloads.public(f"centroids/{name}")
        job = f"{name}, {len(X):,} rows, true k = {len(np.unique(labels))}"
        contestants = {
            "shoal": partial(_choose_k, X, ks),
            "scikit-learn loop": partial(_scikit_learn_loop, X, ks),
        }
        table.add_race(job, race(contestants, rounds=1, slow_seconds=1), quality=str)
    return table


@benchmark("metrics")
def metrics(quick):
    import sklearn.metrics

    import shoal

    table = Table("Scores of a clustering", "The labels are those of k-means. In brackets: the score.")
    share = 5 if quick else 1
    patches, fashion = workloads.patches(1_000_000 // share), workloads.fashion(30_000 // share)
    text = workloads.text(5000 // share)[0]
    sampled = {"sample_size": 5000 // share, "random_state": 0}
    jobs = [
        ("silhouette", "patches", patches[:150], 3, {}),
        ("silhouette", "patches", patches[: 15_000 // share], 16, {}),
        ("silhouette", "patches", patches, 16, sampled),
        ("silhouette", "fashion", fashion[: 6000 // share], 10, {}),
        ("silhouette", "text", text, 50, {"metric": "cosine"}),
    ]
    for score in ("davies_bouldin", "calinski_harabasz"):
        jobs += [(score, "patches", patches[:150], 3, {}), (score, "patches", patches, 100, {})]
        jobs += [(score, "fashion", fashion, 10, {})]
    for score, name, X, k, options in jobs:
        labels = shoal.KMeans(k, random_state=0).fit(X[:5000]).predict(X)
        timings = race(
            {
                who: partial(getattr(module, f"{score}_score"), X, labels, **options)
                for who, module in {"shoal": shoal.metrics, "scikit-learn": sklearn.metrics}.items()
            },
            slow_seconds=1,
        )
        how = f" on {options['sample_size']:,}" if options is sampled else " by cosine" * bool(options)
        job = f"`{score}`{how}, {name} {X.shape[0]:,} × {X.shape[1]:,}, k = {k}"
        table.add_race(job, timings, lambda value: f"{value:.5g}")
    return table
