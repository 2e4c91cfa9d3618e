"""One HTML page that says how well a classifier does on rows that it has not seen."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_MOST_CLASSES, _MOST_COLUMNS, _MOST_MISTAKES = 26, 20, 5
_METHODS = {
    "forest": "a random forest",
    "tree": "a decision tree",
    "logistic": "logistic regression",
    "svm": "a linear support vector machine",
    "bayes": "naive Bayes",
}


def training_report(
    path: str | os.PathLike[str],
    *,
    target: str,
    method: str,
    classes: Sequence[Any],
    confusion: Any,
    baseline: float,
    importances: Mapping[str, float],
    importance_note: str,
    n_rows: int,
    title: str | None = None,
    notes: Sequence[str] = (),
    command: str | None = None,
) -> None:
    """Write the page. `confusion[i, j]` counts the held-out rows of class i that were given class j.

    `baseline` is the accuracy of always guessing the commonest class, and `importances` gives each column's
    share of what the model leans on. `n_rows` counts all the rows that have a class.
    """
    from shoal.explain.page import (
        write_page,
    )  # Matplotlib is slow to load, and the terminal's figures need none.

    counts = np.asarray(confusion)
    n_held_out, actual, given = counts.sum(), counts.sum(axis=1), counts.sum(axis=0)
    accuracy = np.trace(counts) / n_held_out
    low, high = interval(accuracy, n_held_out)
    shown = np.sort(np.argsort(-actual, kind="stable")[:_MOST_CLASSES])
    with np.errstate(invalid="ignore"):
        recall, precision = np.diag(counts) / actual, np.diag(counts) / given
    ranked = sorted(importances.items(), key=lambda item: -item[1])
    write_page(
        path,
        "training.html",
        title=title,
        notes=notes,
        command=command,
        target=target,
        method=_METHODS[method],
        n_rows=n_rows,
        n_held_out=n_held_out,
        score={"accuracy": accuracy, "low": low, "high": high, "baseline": baseline},
        by_class=by_class(recall, actual),
        classes=classes,
        shown=shown.tolist(),
        counts=counts,
        actual=actual,
        recall=recall,
        precision=precision,
        missed=[classes[i] for i in np.argsort(-actual, kind="stable") if actual[i] >= 5 and recall[i] < 0.5],
        mistakes=_commonest_mistakes(counts) if len(classes) > 2 else [],
        importances=[(name, share) for name, share in ranked[:_MOST_COLUMNS] if share >= ranked[0][1] / 100],
        importance_note=importance_note,
    )


def interval(share: float, n: int) -> tuple[float, float]:
    """Wilson's 95% interval, which stays sound for few rows and near 100%."""
    pull = 1.96**2 / n
    middle, reach = share + pull / 2, (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    return max((middle - reach) / (1 + pull), 0.0), min((middle + reach) / (1 + pull), 1.0)


def by_class(recall: np.ndarray, sizes: np.ndarray) -> dict[str, Any]:
    """The balanced accuracy, which a model can raise by finding a rare class at the cost of accuracy."""
    recall, sizes = recall[sizes > 0], sizes[sizes > 0]
    mean, guess = recall.mean(), 1 / len(recall)
    luck = 1.96 * np.sqrt(np.sum(0.25 / sizes)) / len(sizes)
    return {"accuracy": mean, "baseline": guess, "beats_guessing": mean - luck > guess}


def _commonest_mistakes(counts: np.ndarray) -> list[tuple[int, int]]:
    pairs = [(i, j) for i, j in np.argwhere(counts).tolist() if i != j]
    return sorted(pairs, key=lambda pair: -counts[pair])[:_MOST_MISTAKES]
