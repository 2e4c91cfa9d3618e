"""Gaussian mixtures and fuzzy c-means beside their peers."""

import warnings

import numpy as np

from benchmarks import workloads
from benchmarks.harness import Table, benchmark, optional, race


def _shapes(quick):
    """A name, rows and k: the main workload, then 2, 100 and 500 columns."""
    share = 10 if quick else 1
    yield "patches", workloads.patches(200_000 // share), 16
    yield "pixels", np.ascontiguousarray(workloads.pixels()[:: 5 * share, :2]), 8
    yield "patches", np.ascontiguousarray(workloads.patches(20_000 // share, side=6)[:, :100]), 8
    yield "fashion", np.ascontiguousarray(workloads.fashion(5000 // share)[:, 140:640]), 4


def _describe(name, X, k):
    return f"{name} {len(X):,} × {X.shape[1]}, k = {k}" + ", float64" * (X.dtype == np.float64)


def _mixtures(k, **options):
    import sklearn.mixture

    import shoal

    return {
        "shoal": shoal.GaussianMixture(k, **options),
        "scikit-learn": sklearn.mixture.GaussianMixture(k, **options),
    }


def _race_mixtures(table, job, models, X):
    timings = race({name: lambda model=model: model.fit(X) for name, model in models.items()}, rounds=2)
    some = X[::10].astype(np.float64)
    table.add_race(job, timings, lambda model: f"{model.score(some):.3f}")


@benchmark("mixture")
def mixture(quick):
    import shoal

    warnings.simplefilter("ignore")
    table = Table(
        "Gaussian mixtures",
        "Ten iterations from one start with one floor, unless the job says otherwise. "
        "In brackets: the mean log-likelihood of every tenth row.",
    )
    for number, (name, X, k) in enumerate(_shapes(quick)):
        d, precision = X.shape[1], 1 / X.var()
        start = {
            "weights_init": np.full(k, 1 / k),
            "means_init": shoal.KMeans(k, random_state=0).fit(X).cluster_centers_,
            "init_params": "random_from_data",  # Older scikit-learn runs k-means even when given a start.
        }
        precisions = {"full": np.tile(np.eye(d), (k, 1, 1)), "diag": np.ones((k, d)), "tied": np.eye(d)}
        jobs = [("full", X), ("diag", X)]
        if number == 0:
            jobs += [("tied", X), ("full", X.astype(np.float64)), ("diag", X.astype(np.float64))]
        for kind, rows in jobs:
            options = start | {"precisions_init": precisions[kind] * precision, "reg_covar": 1e-5}
            models = _mixtures(k, covariance_type=kind, max_iter=10, tol=0, **options)
            _race_mixtures(table, f"{kind}, {_describe(name, rows, k)}", models, rows)
            if number == 0 and rows is X and kind != "tied":
                calls = {
                    who: lambda model=model, X=X: model.predict_proba(X) for who, model in models.items()
                }
                table.add_race(f"{kind}, `predict_proba` on those rows", race(calls))
    for n, k in [(150, 3), (2000, 5), (5000 if quick else 30_000, 8)]:
        X = workloads.patches(n).astype(np.float64)
        _race_mixtures(table, f"default fit, {_describe('patches', X, k)}", _mixtures(k, random_state=0), X)
    return table


def _fuzzy_peers(X, k, m, iterations, error):
    """Each peer's fit, which gives its centres, from the random memberships that both start with."""
    fcmeans, skfuzzy, peers = optional("fcmeans"), optional("skfuzzy"), {}

    def with_fcmeans():
        model = fcmeans.FCM(n_clusters=k, m=m, max_iter=iterations, error=error, random_state=0)
        model.fit(X)
        return model.centers

    if fcmeans:
        peers["fuzzy-c-means"] = with_fcmeans
    if skfuzzy:
        peers["scikit-fuzzy"] = lambda: skfuzzy.cmeans(X.T, k, m, error, iterations, seed=0)[0]
    return peers


def _objective(X, centers, m):
    from scipy.spatial.distance import cdist

    squared = np.maximum(cdist(X, centers, "sqeuclidean"), 1e-30)
    return f"{np.mean((squared ** (1 / (1 - m))).sum(axis=1) ** (1 - m)):.4g}"


@benchmark("fuzzy")
def fuzzy(quick):
    from sklearn.datasets import load_digits
    from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

    import shoal

    warnings.simplefilter("ignore")
    table = Table(
        "Fuzzy c-means",
        "Twenty iterations, unless the job says otherwise. fuzzy-c-means takes no start, so each contestant "
        "makes its own, and that is timed too. In brackets: the objective, divided by the rows.",
    )
    names = ["fuzzy-c-means", "scikit-fuzzy"]
    for number, (name, X, k) in enumerate(_shapes(quick)):
        for m, rows in [(1.3, X)] if number else [(2, X), (1.3, X), (2, X.astype(np.float64))]:
            model = shoal.FuzzyCMeans(k, m=m, max_iter=20, tol=0, random_state=0)
            ours = {"shoal": lambda model=model, rows=rows: model.fit(rows).cluster_centers_}
            timings = race(ours | _fuzzy_peers(rows, k, m, 20, 1e-9), rounds=1)
            job = f"m = {m}, {_describe(name, rows, k)}"
            table.add_race(job, timings, lambda centers, X=X, m=m: _objective(X, centers, m), names)
        if number == 0 and (skfuzzy := optional("skfuzzy")):
            calls = {
                "shoal": lambda model=model, X=rows: model.predict_proba(X),
                "scikit-fuzzy": lambda model=model, X=rows: skfuzzy.cmeans_predict(
                    X.T, model.cluster_centers_, 2, 0, 1
                ),
            }
            table.add_race("memberships of those rows", race(calls))
    X, y = load_digits(return_X_y=True)
    ours = {"shoal": lambda: shoal.FuzzyCMeans(10, random_state=0).fit(X).cluster_centers_}
    table.add_race(
        "default fit, digits, k = 10",
        race(ours | _fuzzy_peers(X, 10, 2, 150, 1e-5)),
        lambda centers: f"ARI {adjusted_rand_score(y, pairwise_distances_argmin(X, centers)):.2f}",
        names,
    )
    return table
