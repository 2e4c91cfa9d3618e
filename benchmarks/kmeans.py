"""k-means beside scikit-learn, its Intel extension, faiss and SuperKMeans."""

import tracemalloc
import warnings
from functools import partial

import numpy as np

import shoal
from benchmarks import workloads
from benchmarks.harness import Table, Timing, benchmark, geometric_mean, optional, race, seconds, timed

ITERATIONS = 20


def five_workloads(quick):
    scale = 10 if quick else 1
    yield "pixels", workloads.pixels(1_000_000 // scale), 64
    yield "patches", workloads.patches(500_000 // scale), 100
    fashion = workloads.fashion(60_000 // scale)
    yield "fashion", fashion, 10
    yield "fashion", fashion, 256
    yield "patches", workloads.patches(200_000 // scale, side=6), 1024


def describe(name, X, k):
    return f"{name} {X.shape[0]:,} × {X.shape[1]:,}, k = {k:,}"


def distinct_rows(X, k):
    rng = np.random.default_rng(0)
    return rng.permutation(np.unique(X[rng.choice(len(X), min(4 * k, len(X)), replace=False)], axis=0))[:k]


def cost(X, centers):
    """In float64, by code that is not shoal's."""
    centers, total = np.asarray(centers, np.float64), 0.0
    for rows in np.array_split(X, len(X) // 2000 + 1):
        rows = rows.astype(np.float64)
        total += (rows**2).sum() + ((centers**2).sum(axis=1) - 2 * rows @ centers.T).min(axis=1).sum()
    return total


def fixed_iterations(X, start):
    """Each contestant, as a function that gives its centres."""
    from sklearn.cluster import KMeans

    def fit(kind, **more):
        return kind(len(start), init=start, max_iter=ITERATIONS, tol=0, **more).fit(X).cluster_centers_

    def with_faiss():
        model = faiss.Kmeans(X.shape[1], len(start), niter=ITERATIONS, max_points_per_centroid=len(X))
        model.train(X, init_centroids=start)
        return model.centroids

    def with_superkmeans():
        settings = {"hierarchical": False, "sampling_fraction": 1.0, "early_termination": False}
        return superkmeans.SuperKMeans(
            len(start), X.shape[1], iters=ITERATIONS, max_points_per_cluster=len(X), **settings
        ).train(X)

    contestants = {"shoal": partial(fit, shoal.KMeans), "Lloyd": partial(fit, KMeans)}
    contestants["Elkan"] = partial(fit, KMeans, algorithm="elkan")
    if intel := optional("sklearnex.cluster"):
        contestants["Intel"] = partial(fit, intel.KMeans)
    if X.dtype == np.float32 and (faiss := optional("faiss")):
        contestants["faiss"] = with_faiss
    if X.dtype == np.float32 and (superkmeans := optional("superkmeans")):
        contestants["SuperKMeans"] = with_superkmeans
    return contestants


def iterations_table(quick, dtype, peers, note):
    table = Table(
        f"k-means: {ITERATIONS} iterations from a given start, {np.dtype(dtype)}",
        f"In brackets, the cost over shoal's. Lloyd and Elkan are scikit-learn's. {note}",
    )
    ratios = []
    for name, X, k in five_workloads(quick):
        X = X.astype(dtype, copy=False)
        timings = race(fixed_iterations(X, distinct_rows(X, k)))
        for timing in timings.values():
            timing.result = cost(X, timing.result)
        ratios.append(table.add_race(describe(name, X, k), timings, over(timings["shoal"].result), peers))
    table.rows.append({"job": "geometric mean", "speed-up": f"**{geometric_mean(ratios):.1f}×**"})
    return table


def over(reference):
    return lambda value: f"{value / reference:.4f}"


@benchmark("kmeans-float32")
def iterations_float32(quick):
    note = "SuperKMeans takes no start, so it begins from rows of its own choice."
    return iterations_table(quick, np.float32, ["Intel", "faiss", "SuperKMeans"], note)


@benchmark("kmeans-float64")
def iterations_float64(quick):
    return iterations_table(quick, np.float64, ["Intel"], "faiss and SuperKMeans have no float64.")


@benchmark("kmeans-default")
def default_fit(quick):
    from sklearn.cluster import KMeans

    seeds = range(2 if quick else 5)
    table = Table(
        "k-means: the whole default fit",
        f"The mean of {len(seeds)} seeds, each run once. In brackets, the mean cost over shoal's.",
    )
    ratios, costs = [], []
    for name, X, k in five_workloads(quick):
        shoal.KMeans(k).fit(X[: 5 * k])
        means = {}
        for who, kind in {"shoal": shoal.KMeans, "scikit-learn": KMeans}.items():
            runs = [timed(partial(kind(k, random_state=seed).fit, X)) for seed in seeds]
            mean_cost = np.mean([cost(X, run.result.cluster_centers_) for run in runs])
            means[who] = Timing(np.mean([run.seconds for run in runs]), mean_cost)
        ratios.append(table.add_race(describe(name, X, k), means, over(means["shoal"].result)))
        costs.append(means["scikit-learn"].result / means["shoal"].result)
    summary = {
        "scikit-learn": f"({geometric_mean(costs):.4f})",
        "speed-up": f"**{geometric_mean(ratios):.1f}×**",
    }
    table.rows.append({"job": "geometric mean", **summary})
    return table


@benchmark("kmeans-predict")
def predict(quick):
    from sklearn.cluster import KMeans

    table = Table("k-means: predict", "In brackets, the rows labelled differently from shoal's exact answer.")
    for name, X, k in five_workloads(quick):
        ours = shoal.KMeans(k, random_state=0, max_iter=2).fit(X)
        ours.cluster_centers_ = (centers := ours.cluster_centers_.astype(np.float32)).astype(np.float64)
        theirs = KMeans(k, init=centers, max_iter=1).fit(X)
        theirs.cluster_centers_ = centers
        contestants = {"shoal": partial(ours.predict, X), "scikit-learn": partial(theirs.predict, X)}
        if faiss := optional("faiss"):
            contestants["faiss"] = lambda X=X, centers=centers: faiss.knn(X, centers, 1)[1].ravel()
        timings = race(contestants)
        differing = partial(lambda exact, labels: np.count_nonzero(labels != exact), timings["shoal"].result)
        table.add_race(describe(name, X, k), timings, differing, ["faiss"])
    return table


def add_fits(table, job, X, k, rounds=3, kinds=None, **settings):
    from sklearn.cluster import KMeans

    kinds = dict(zip(["shoal", "scikit-learn"], kinds or (shoal.KMeans, KMeans), strict=True))
    with warnings.catch_warnings(action="ignore"):
        timings = race(
            {who: partial(kind(k, random_state=0, **settings).fit, X) for who, kind in kinds.items()}, rounds
        )
    table.add_race(job, timings, lambda model: f"{model.inertia_ / timings['shoal'].result.inertia_:.4f}")
    return {who: timing.result for who, timing in timings.items()}


@benchmark("kmeans-shapes")
def other_shapes(quick):
    from sklearn.datasets import load_digits, load_iris

    table = Table(
        "k-means: sparse, small and odd shapes",
        "Default fits unless stated. Noise is Gaussian, with no groups. In brackets, the cost over shoal's.",
    )
    scale, rng = 10 if quick else 1, np.random.default_rng(0)
    text, _ = workloads.text(100_000 // scale)
    add_fits(table, describe("text", text, 50), text, 50)
    add_fits(
        table,
        "the same, 20 iterations from a given start",
        text,
        50,
        init=text[:50].toarray(),
        max_iter=20,
        tol=0,
    )
    for n, d, k in [
        (1_000_000, 2, 2),
        (50_000, 2, 10_000),
        (200_000, 10, 8),
        (100_000, 50, 50),
        (10_000, 2000, 20),
    ]:
        X = rng.normal(size=(n // scale, d))
        k = min(k, len(X) // 5)
        add_fits(table, describe("noise", X, k), X, k, rounds=1)
    for name, X, k in [
        ("noise", rng.normal(size=(2000, 8)), 8),
        ("digits", load_digits().data, 10),
        ("iris", load_iris().data, 3),
    ]:
        models = add_fits(table, describe(name, X, k), X, k, rounds=10)
    table.add_race(
        "iris, predict one row", race({who: partial(m.predict, X[:1]) for who, m in models.items()}, 10)
    )
    return table


@benchmark("bisecting")
def bisecting(quick):
    from sklearn.cluster import BisectingKMeans
    from sklearn.datasets import load_iris

    table = Table("Bisecting k-means", "Default fits. In brackets, the cost over shoal's.")
    scale, rng = 10 if quick else 1, np.random.default_rng(0)
    kinds = shoal.BisectingKMeans, BisectingKMeans
    for name, X, k in [
        ("patches", workloads.patches(200_000 // scale), 64),
        ("patches", workloads.patches(200_000 // scale).astype(np.float64), 64),
        ("noise", rng.normal(size=(1_000_000 // scale, 2)), 16),
        ("noise", rng.normal(size=(50_000 // scale, 100)), 200),
        ("noise", rng.normal(size=(20_000 // scale, 500)), 8),
        ("text", workloads.text(50_000 // scale)[0], 20),
        ("iris", load_iris().data, 3),
    ]:
        add_fits(table, f"{describe(name, X, k)}, {X.dtype}", X, k, kinds=kinds)
    return table


def centroid_index(found, true):
    """How many true clusters have no centre, or the reverse (Fränti et al. 2014)."""
    squared = ((found[:, None] - true) ** 2).sum(axis=2)
    return max(len(true) - len(set(squared.argmin(axis=1))), len(found) - len(set(squared.argmin(axis=0))))


@benchmark("kmeans-quality")
def quality(quick):
    from sklearn.cluster import KMeans

    seeds = range(5 if quick else 20)
    table = Table(
        "k-means: finding every true cluster",
        f"Fränti and Sieranoja's sets, with default settings. The median time of {len(seeds)} seeds and, in "
        "brackets, the seeds that found every cluster.",
    )
    for name in ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "birch1", "birch2"]:
        X, y = workloads.public(f"centroids/{name}")
        true = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])
        medians = {}
        for who, kind in {"shoal": shoal.KMeans, "scikit-learn": KMeans}.items():
            runs = [timed(partial(kind(len(true), random_state=seed).fit, X)) for seed in seeds]
            found = sum(centroid_index(run.result.cluster_centers_, true) == 0 for run in runs)
            medians[who] = Timing(np.median([run.seconds for run in runs]), found)
        table.add_race(describe(name, X, len(true)), medians, str)
    return table


@benchmark("kmeans-scaling")
def scaling(quick):
    table = Table(
        "k-means: threads, growth and memory",
        "Five iterations from a given start on patches of 27 columns, k = 100. Extra memory is the peak of a "
        "whole default fit.",
    )
    for n in (100_000, 1_000_000) if quick else (1_000_000, 10_000_000):
        X = workloads.patches(n)
        model = partial(shoal.KMeans, 100, init=distinct_rows(X, 100), max_iter=5, tol=0)
        timings = race({threads: partial(model(n_jobs=threads).fit, X) for threads in (1, 2)})
        tracemalloc.start()
        shoal.KMeans(100, random_state=0).fit(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        one, two = (timing.seconds for timing in timings.values())
        sizes = {"data": f"{X.nbytes / 1e6:,.0f} MB", "extra_memory": f"{peak / 1e6:,.0f} MB"}
        table.add(
            rows=f"{n:,}",
            one_thread=seconds(one),
            two_threads=seconds(two),
            gain=f"{one / two:.2f}×",
            **sizes,
        )
    return table
