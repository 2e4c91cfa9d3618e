"""How well a classifier does on rows that it has not seen, and which columns it leans on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from shoal.classify.classes import Classes, codes_of, target_of
from shoal.classify.scoring import Scorer
from shoal.data.block import Block, Step, Sums
from shoal.data.categories import as_text
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.data.sampling import draw_exactly
from shoal.explain.folds import FOLDS, SMALL, Held, choose_folds
from shoal.explain.training import interval
from shoal.kernels.draws import subseed

_ROWS_TO_SHUFFLE = 2000
_MOST_SHUFFLED_COLUMNS = 200
_TOO_GOOD = 0.99


@dataclass(frozen=True)
class Evaluation:
    classes: np.ndarray
    #: Counts of held-out rows, by true class down and predicted class across.
    confusion: np.ndarray
    #: The class with the most rows, as a place among `classes`.
    commonest: int
    #: Each column's share of the whole, largest first, and how that was measured.
    importances: dict[str, float]
    importance_note: str
    n_folds: int
    #: Columns whose value alone settles the class.
    giveaways: list[str]
    #: Rows that repeat an earlier one, and were held out with it.
    n_copies: int

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def baseline(self) -> float:
        """The accuracy of always guessing the commonest class."""
        return float(self.confusion[self.commonest].sum() / self.confusion.sum())

    @property
    def beats_guessing(self) -> bool:
        return interval(self.accuracy, self.confusion.sum())[0] > self.baseline

    @property
    def found(self) -> np.ndarray:
        """The share of each class's held-out rows that were given that class; NaN where it has none."""
        with np.errstate(invalid="ignore"):
            return self.confusion.diagonal() / self.confusion.sum(axis=1)


def evaluate(
    estimator: Any,
    data: Dataset,
    original: Dataset,
    prepare: Step | None,
    classes: Classes,
    seed: int,
    on_fold: Callable[[int, int], None] = lambda *_: None,
) -> Evaluation:
    """Fit copies of `estimator` on most of `data`, and test each on the rest.

    `original` holds the same rows before `prepare`, and its columns are those whose importance is measured.
    """
    data.require_memory(32 * len(classes) ** 2, f"a table of {len(classes):,} classes", "group the rare ones")
    folds, n_copies = choose_folds(original, classes, seed)
    names = [*(original.schema.feature_names or (f"x{j}" for j in range(original.n_features)))]
    by_shuffling = not original.schema.sparse and len(names) <= _MOST_SHUFFLED_COLUMNS
    confusion, importances = np.zeros((len(classes), len(classes)), np.int64), np.zeros(len(names))
    n_folds = FOLDS if data.n_rows <= SMALL else 1
    for fold in range(n_folds):
        on_fold(fold, n_folds)
        held = Held(folds, fold)
        model = clone(estimator).fit(data.derive(held.without, weighted=True))
        scorer = model._fitted_scorer()
        with model._threads():
            counts = data.run(
                _Confuse(scorer, codes_of(model.classes_, classes.labels), classes.labels, held)
            )
        confusion += counts.table
        if not by_shuffling:
            importances += _own_importances(model, len(names))
        elif counts.table.any():
            rows = draw_exactly(original, _ROWS_TO_SHUFFLE, subseed(seed, "shuffled"), held)
            importances += _losses(rows, names, prepare, scorer, model.classes_, seed)
    shares = np.maximum(importances, 0) / (np.maximum(importances, 0).sum() or 1)
    ranked = {names[j]: float(shares[j]) for j in np.argsort(-shares, kind="stable") if shares[j] > 0}
    note = (
        "by what is lost when one is shuffled in held-out rows"
        if by_shuffling
        else "by the model's own weights"
    )
    is_too_good = by_shuffling and confusion.trace() >= _TOO_GOOD * confusion.sum()
    giveaways = _giveaways(original, names, classes, seed) if is_too_good else []
    return Evaluation(
        classes.labels, confusion, int(classes.counts.argmax()), ranked, note, n_folds, giveaways, n_copies
    )


def _giveaways(original: Dataset, names: Sequence[str], classes: Classes, seed: int) -> list[str]:
    """Such as a leaving date's year beside who left: a column of few values, each in only one class."""
    rows = draw_exactly(
        original, _ROWS_TO_SHUFFLE, subseed(seed, "giveaways"), lambda block: block.weights > 0
    )
    codes, values, found = codes_of(target_of(rows), classes.labels), rows.rows.to_dense(), []
    for j, name in enumerate(names):
        cells = as_text(rows.cells.get(name, values[:, j])).fill_null("")
        levels = cells.dictionary_encode().indices.to_numpy().astype(np.int64)
        n_levels, n_pairs = levels.max() + 1, len(np.unique(levels * len(classes) + codes))
        if 1 < len(np.unique(codes)) <= n_levels == n_pairs <= len(rows) / 10:
            found.append(name)
    return found


@dataclass
class _Confusion(Sums):
    table: np.ndarray


@dataclass(frozen=True)
class _Confuse:
    scorer: Scorer
    #: The place among `labels` of each of the model's own classes.
    places: np.ndarray
    labels: np.ndarray
    held: Held

    def __call__(self, block: Block) -> _Confusion:
        table = np.zeros((len(self.labels), len(self.labels)), np.int64)
        if len(rows := block.take(np.flatnonzero(self.held(block)))):
            np.add.at(table, (codes_of(target_of(rows), self.labels), self.places[self.scorer.best(rows)]), 1)
        return _Confusion(table)


def _losses(
    rows: Block, names: Sequence[str], prepare: Step | None, scorer: Scorer, labels: np.ndarray, seed: int
) -> np.ndarray:
    """For each column, how much probability the true classes lose when it is shuffled (Breiman 2001)."""
    truth = codes_of(target_of(rows), labels)[:, None] == np.arange(len(labels))

    def belief(block: Block) -> float:
        return float(scorer.probabilities(prepare(block) if prepare else block)[truth].sum())

    order = np.random.default_rng(seed).permutation(len(rows))
    losses = np.full(len(names), belief(rows))
    for j, name in enumerate(names):
        values = rows.rows.to_dense().copy()
        values[:, j] = values[order, j]
        cells = {key: each.take(order) if key == name else each for key, each in rows.cells.items()}
        losses[j] -= belief(replace(rows, rows=DenseRows(values), cells=cells))
    return losses


def _own_importances(model: Any, n_columns: int) -> np.ndarray:
    if hasattr(model, "feature_importances_"):
        sizes = model.feature_importances_
    elif hasattr(model, "coef_"):
        sizes = np.abs(model.coef_).mean(axis=0)
    elif hasattr(model, "theta_"):
        sizes = model.theta_.std(axis=0) / np.sqrt(model.var_.mean(axis=0))
    else:
        sizes = np.exp(model.feature_log_prob_).std(axis=0)
    # Where categories or gaps were encoded, the model's features are not the table's columns.
    return sizes if len(sizes) == n_columns else np.zeros(n_columns)
