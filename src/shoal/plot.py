"""The report's figures, for notebooks. Each draws on `ax`, or on a new figure, and returns the axes.

X is an array, a table, a scan or a Spark DataFrame. Figures of rows draw a sample of about 4,000.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from shoal.checks import check_count
from shoal.data.memory import MemoryDataset
from shoal.explain import figures, scene
from shoal.explain.choose import Comparison
from shoal.explain.history import History, recorded_fit
from shoal.explain.methods import check_clusterer, method_of
from shoal.explain.profiles import profile

__all__ = [
    "History",
    "cluster_map",
    "convergence",
    "dendrogram",
    "embedding",
    "heat_map",
    "iterations",
    "k_curve",
    "sizes",
]


def sizes(model: Any, X: Any = None, ax: Axes | None = None) -> Axes:
    """A bar for each cluster: its rows in X or, without X, in the data that the model was fitted to."""
    check_clusterer(model, graphs=True)
    model._require_fit()
    counts = (
        model.cluster_sizes_ if X is None else np.array([each.size for each in profile(model, X).clusters])
    )
    return figures.sizes(_axes(ax, down=len(counts)), counts)


def heat_map(model: Any, X: Any, ax: Axes | None = None) -> Axes:
    """Each cluster's typical values in the columns that differ most, shaded by how they stand out."""
    found = profile(model, X)
    return figures.heat_map(
        _axes(ax, len(found.clusters), min(len(found.columns), figures.MOST_COLUMNS)), found
    )


def cluster_map(model: Any, X: Any, ax: Axes | None = None) -> Axes:
    """The rows as dots. More than two columns are flattened onto their first two principal axes."""
    placed = scene.map_of(model, profile(model, X))
    return figures.scatter(_axes(ax), placed)


def k_curve(choice: Comparison, ax: Axes | None = None) -> Axes:
    """The score of each k, from the result of `shoal.choose_k`."""
    if not isinstance(choice, Comparison):
        raise ValueError(f"k_curve takes the result of shoal.choose_k, not a {type(choice).__name__}")
    return figures.k_curve(_axes(ax), choice)


def convergence(history: Any, ax: Axes | None = None) -> Axes:
    """The objective after each iteration, from a `History` or a model that had one as its `callback`."""
    record = getattr(history, "callback", history)
    if not isinstance(record, History):
        raise ValueError("convergence needs a fit that was recorded; fit with callback=shoal.plot.History()")
    objective = "objective" if record is history else method_of(history).objective
    return figures.convergence(_axes(ax), record.runs, objective)


def dendrogram(model: Any, ax: Axes | None = None) -> Axes:
    """The tree of a fitted `BisectingKMeans`. The lowest splits fold into counts if room runs out."""
    if not hasattr(model, "linkage"):
        raise ValueError(f"a {type(model).__name__} has no tree to draw; BisectingKMeans has")
    if not len(linkage := model.linkage()):
        raise ValueError("a tree of one cluster has no splits to draw")
    return figures.dendrogram(_axes(ax, across=len(linkage)), linkage)


def embedding(model: Any, X: Any = None, ax: Axes | None = None) -> Axes:
    """The rows as spectral clustering or power iteration placed them. A fit on files or Spark needs X."""
    if not hasattr(model, "embed" if X is not None else "embedding_"):
        raise ValueError(
            "embedding takes a SpectralClustering that was fitted in memory, or one with its rows X"
        )
    placed = scene.embedding_as_fitted(model) if X is None else scene.embedding_of(model, profile(model, X))
    return figures.scatter(_axes(ax), placed)


def iterations(estimator: Any, X: Any, axes: Any = None, *, most: int = 12) -> np.ndarray:
    """Fit a copy of `estimator`, and draw its clusters as they stood after each iteration, in a grid.

    A long fit shows its first iterations, and then ever fewer up to its last: `most` in all, or as many as
    there are `axes`. Returns the axes that were drawn on. The fit has one start, whatever `n_init` says.
    The default start of `KMeans` leaves little to watch, so try `init="random"`.

    >>> import shoal
    >>> X = np.random.default_rng(0).random((500, 2))
    >>> len(iterations(shoal.KMeans(4, init="random", random_state=0), X, most=3))
    3
    """
    check_clusterer(estimator, "estimator")
    most = check_count("most", most) if axes is None else check_count("the number of axes", np.size(axes))
    one_start = {"n_init": 1} if hasattr(estimator, "n_init") else {}
    model, history = recorded_fit(estimator, X, keep_models=True, **one_start)
    found = profile(model, X)
    block, placed = scene.dots(found), scene.map_of(model, found)
    steps = [step for step in history.steps if step.iteration < model.n_iter_]
    places = np.unique(
        np.geomspace(1, len(steps) + 1, most).astype(int).clip(min=np.arange(1, most + 1))[:-1] - 1
    )
    shown = [steps[place].model for place in places if place < len(steps)] + [model]
    grid = _grid(len(shown)) if axes is None else np.ravel(axes)
    method = method_of(model)
    with MemoryDataset.of(block) as rows:
        for ax, step in zip(grid, shown, strict=False):
            figures.scatter(ax, replace(placed, labels=step.predict(rows), axis_names=("", "")), small=True)
            title = f"iteration {step.n_iter_}\n{method.objective} {getattr(step, method.attribute):.5g}"
            ax.set(xticks=[], yticks=[])
            ax.set_title(title, size="medium")
    for ax in grid[len(shown) :]:
        ax.set_axis_off()
    return grid[: len(shown)]


def _axes(ax: Axes | None, across: int = 0, down: int = 0) -> Axes:
    """The given axes, or new ones with room for so many labels across and down."""
    inches = np.clip([2.5 + 0.45 * across, 0.8 + 0.22 * down], [6.4, 4.2], [13, 9.6])
    return _grid(1, (inches[0], inches[1]))[0] if ax is None else ax


def _grid(count: int, inches: tuple[float, float] = (2.8, 2.5)) -> np.ndarray:
    import matplotlib.pyplot as plt

    n_rows = math.ceil(count / 4)
    n_columns = math.ceil(count / n_rows)
    size = inches[0] * n_columns, inches[1] * n_rows
    return plt.subplots(n_rows, n_columns, figsize=size, squeeze=False, layout="constrained")[1].ravel()
