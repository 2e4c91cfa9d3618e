"""One HTML page that explains a clustering."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shoal.data.dataset import Dataset, Source
from shoal.data.memory import MemoryDataset
from shoal.explain import figures, scene, tables
from shoal.explain.choose import STARTS, Choice, Comparison, compare_ks, has_groups, is_seeded
from shoal.explain.examples import FindExamples
from shoal.explain.history import History, recorded_fit
from shoal.explain.labels import cluster_count
from shoal.explain.methods import check_clusterer, kind_of, method_of
from shoal.explain.page import drawn, write_page
from shoal.explain.profiles import Profile, describe, with_clusters
from shoal.explain.wording import shortened
from shoal.io.output import check_place

_MOST_CARRIED = 40
#: Beyond this k, trying its neighbours would take far longer than the page is worth.
_MOST_COMPARED = 60
_MEMBERS_NAMED = 8


def report(
    model: Any,
    X: Any,
    path: str | os.PathLike[str],
    *,
    choice: Comparison | None = None,
    history: History | None = None,
    carry: Sequence[str] | None = None,
    sample_weight: Any = None,
    title: str | None = None,
    notes: Sequence[str] = (),
    command: str | None = None,
) -> Profile | None:
    """Write a page that shows what a fitted model's clusters are, and how far to trust them.

    The page is one file, with no scripts and nothing to fetch. It holds a few of the data's own rows.

    Parameters
    ----------
    model : a fitted shoal clusterer, or the result of `choose_k`
    X : array, sparse matrix, table, scan or Spark DataFrame, in its original units
        A model of a graph needs none, so pass None or its edges.
    path : where to write. An older file stays whole until the new one is.
    choice : the result of `choose_k`. Without it, nearby values of k are compared on a sample.
    history : the `shoal.plot.History` that was the fit's callback. Without it, the fit is rerun on a sample.
    carry : the columns that the model does not use, but the page should show. None takes a table's first 40.
    sample_weight : array of shape (n_rows,), a column's name, or None
    title, notes, command : the page's heading, sentences about the data, and the command that made it

    Returns
    -------
    The clusters' `Profile`, or None for a graph.

    Examples
    --------
    >>> import shoal
    >>> X = [[0, 0], [1, 1], [9, 8], [8, 9]]
    >>> report(shoal.KMeans(2).fit(X), X, "clusters.html")  # doctest: +SKIP
    """
    if isinstance(model, Choice):
        model, choice = model.best_estimator, choice or model
    check_clusterer(model, graphs=True)
    model._require_fit()
    check_place(path, _scanned(X))
    if history is None and isinstance(model.callback, History):
        history = model.callback
    page: dict[str, Any] = {
        "title": title,
        "notes": notes,
        "command": command,
        "model": model,
        "method": method_of(model),
        "settings": _settings(model),
    }
    if hasattr(model, "ids_"):
        write_page(path, "graph.html", **page, **_graph(model), **_convergence(model, history))
        return None
    carried = (
        _left_out(model, X, sample_weight) if carry is None else [carry] if isinstance(carry, str) else carry
    )
    with with_clusters(model, X, sample_weight, carried) as data:
        found = describe(data, cluster_count(model))
        page |= _clusters(model, data, found) | _choice(model, data, choice)
    page |= _pictures(model, found) | _convergence(model, history, found)
    write_page(path, "clusters.html", **page)
    return found


def _scanned(X: Any) -> Any:
    """The table of files behind a scan, or None."""
    return getattr(X, "table", None) if isinstance(X, Source) else None


def _left_out(model: Any, X: Any, sample_weight: Any) -> list[str]:
    """The columns of a table that the model does not read."""
    if model.input_columns_ is None or isinstance(X, Dataset):
        return []
    if (table := _scanned(X)) is not None:
        names = [column.name for column in table.columns if column.kind in ("text", "date", "number")]
    else:
        names = list(X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", ()))
    used = {*model.input_columns_, sample_weight if isinstance(sample_weight, str) else None}
    unused = [name for name in names if isinstance(name, str) and name not in used and names.count(name) == 1]
    return unused[:_MOST_CARRIED]


def _clusters(model: Any, data: Dataset, found: Profile) -> dict[str, Any]:
    shown = found.largest(figures.MOST_CLUSTERS)
    search = FindExamples.for_model(model, found, shown)
    examples = data.run(search)
    return {
        "found": found,
        "shown": [found.clusters[number] for number in shown],
        "weighted": sum(cluster.size for cluster in found.clusters) != found.n_rows - found.unlabelled,
        "lines": tables.profile_lines(found, shown, figures.MOST_COLUMNS),
        "spreads": tables.spreads(examples.categories, data.n_rows),
        "typical": tables.typical_rows(examples.typical, found),
        "unusual": tables.unusual_rows(examples.unusual, found, search),
    }


def _choice(model: Any, data: Dataset, choice: Comparison | None) -> dict[str, Any]:
    k, was_chosen = cluster_count(model), choice is not None
    nearby = {*range(k - 2, k + 3), *np.linspace(k / 2, 1.5 * k, 5).astype(int).tolist()}
    most = min(max(data.n_rows // 5, k), data.n_rows - 1)
    if choice is None and data.n_rows >= 3 and k <= _MOST_COMPARED:
        prepared = model.preparation_.apply(data) if model.preparation_ else data
        choice = compare_ks(_unstarted(model), prepared, also=[n for n in nearby if 2 <= n <= most])
        if (clear := has_groups(model, prepared)) is not None:  # The command prints this verdict.
            choice = replace(choice, clear=clear)
    curve = choice and drawn("The score of each number of clusters", figures.k_curve, choice, k)
    return {"choice": choice, "was_chosen": was_chosen, "k_curve": curve}


def _unstarted(model: Any) -> Any:
    """A like estimator, without any start that suits only one k, and with a seed so that the page repeats."""
    kept = {
        name: value
        for name, value in model.get_params().items()
        if name not in STARTS or isinstance(value, str)
    }
    return type(model)(**kept | {"random_state": model.random_state if is_seeded(model) else 0})


def _pictures(model: Any, found: Profile) -> dict[str, Any]:
    placed = scene.map_of(model, found)
    pictures = {"scene": placed, "map": drawn("A map of the rows", figures.scatter, placed, height=5.4)}
    if hasattr(model, "linkage") and cluster_count(model) > 1:
        pictures["dendrogram"] = drawn("The tree of splits", figures.dendrogram, model.linkage())
    if hasattr(model, "embed"):
        pictures["embedding"] = drawn(
            "The embedding", figures.scatter, scene.embedding_of(model, found), height=4.2
        )
    return pictures


def _convergence(model: Any, history: History | None, found: Profile | None = None) -> dict[str, Any]:
    runs, kept, rerun_rows = history.runs if history else [], None, 0
    # The default k-means does its work while it looks for a start, where no callback sees it.
    from_scratch = kind_of(model) == "KMeans" and (model.n_iter_ <= 2 or not _has_curve(runs))
    if found and (from_scratch or (history is None and model.n_iter_ > 1)) and _can_rerun(model, found):
        sample = model.preparation_(found.sample) if model.preparation_ else found.sample
        again = _unstarted(model).set_params(init="random", n_init=5) if from_scratch else model
        with MemoryDataset.of(sample, model.n_jobs) as rows, warnings.catch_warnings(action="ignore"):
            runs, rerun_rows = recorded_fit(again, rows)[1].runs, len(sample)
            kept = -model.score(rows) if from_scratch else None
    shown = [run[:5000] for run in runs[:20]], method_of(model).objective, kept
    curve = _has_curve(runs) and drawn("The fit, step by step", figures.convergence, *shown, height=2.8)
    return {
        "fit": {
            "curve": curve,
            "n_runs": len(runs),
            "rerun_rows": rerun_rows,
            "from_scratch": kept is not None,
        }
    }


def _has_curve(runs: list[list[float]]) -> bool:
    return any(len(run) > 1 for run in runs)


def _can_rerun(model: Any, found: Profile) -> bool:
    is_small = cluster_count(model) <= min(len(found.sample), _MOST_COMPARED)
    return is_small and getattr(model, "affinity", None) != "precomputed"


def _graph(model: Any) -> dict[str, Any]:
    sizes = model.cluster_sizes_
    shown = np.sort(np.argsort(-sizes, kind="stable")[: figures.MOST_CLUSTERS])
    members = {
        number: model.ids_[model.labels_ == number][:_MEMBERS_NAMED].tolist() for number in shown.tolist()
    }
    contents = {"sizes": sizes, "members": members, "n_alone": np.count_nonzero(model.labels_ < 0)}
    if hasattr(model, "embedding_"):
        contents["embedding"] = drawn(
            "The embedding", figures.scatter, scene.embedding_as_fitted(model), height=4.8
        )
    return contents


def _settings(model: Any) -> dict[str, Any]:
    """The call that makes the estimator, with every parameter that bears on the result."""
    given = {name: value for name, value in model.get_params().items() if name not in ("callback", "n_jobs")}
    plain = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in given.items()}
    lines = [
        f"    {name}={shortened(repr(value), 2000)},\n" for name, value in plain.items() if value is not None
    ]
    return {"call": f"shoal.{kind_of(model)}(\n{''.join(lines)})", "seeded": is_seeded(model)}
