"""What `shoal train` says of a classifier."""

from itertools import islice
from typing import Any

import numpy as np

from shoal.cli.terminal import aligned
from shoal.data.prepare.choice import some_of
from shoal.explain.holdout import Evaluation
from shoal.explain.training import by_class, training_report
from shoal.explain.wording import counted, percent, shortened

_MOST_IN_A_MATRIX = 12
_MOST_LINES = 10
_BAR = 20
_UNEVEN = 3


def as_json(scores: Evaluation) -> dict[str, Any]:
    return {
        "accuracy": scores.accuracy,
        "baseline": scores.baseline,
        "balanced_accuracy": by_class(scores.found, scores.confusion.sum(axis=1))["accuracy"],
        "held_out": scores.confusion.sum(),
        "classes": scores.classes,
        "confusion": scores.confusion,
        "importances": scores.importances,
        "giveaways": scores.giveaways,
    }


def as_lines(scores: Evaluation, target: str, method: str, can_balance: bool) -> list[str]:
    names, n_held = [shortened(label, 24) for label in scores.classes], int(scores.confusion.sum())
    how = "held out" if scores.n_folds == 1 else f"each held out once in {scores.n_folds} fits"
    lines = [
        f"Accuracy for {target}: {scores.accuracy:.1%} ({method}), on {counted(n_held, 'row')} {how}.",
        f"Always guessing the commonest class, {names[scores.commonest]}, scores {scores.baseline:.1%}.",
    ]
    lines += _cautions(scores, names, target, can_balance)
    lines += ["", *(_matrix(scores, names) if len(names) <= _MOST_IN_A_MATRIX else _mistakes(scores, names))]
    if scores.importances:
        top = dict(islice(scores.importances.items(), _MOST_LINES))
        table = [
            [shortened(name), percent(share), "#" * round(_BAR * share / max(top.values()))]
            for name, share in top.items()
        ]
        lines += ["", f"Columns that matter most, {scores.importance_note}:", *aligned(table, left=[0, 2])]
    return lines


def _cautions(scores: Evaluation, names: list[str], target: str, can_balance: bool) -> list[str]:
    """Where the accuracy alone would mislead."""
    sizes, found = scores.confusion.sum(axis=1), scores.found
    even = by_class(found, sizes)
    is_useful = scores.beats_guessing or even["beats_guessing"]
    lines = ["The model is not clearly better than that guess."] * (not is_useful)
    is_uneven = sizes.max() > _UNEVEN * sizes[sizes > 0].min() and scores.baseline > 0.5
    if is_uneven or is_useful != scores.beats_guessing:
        lines.append(
            f"With every class counting the same, it scores {even['accuracy']:.1%}, "
            f"and guessing {even['baseline']:.1%}."
        )
        missed = [names[i] for i in np.flatnonzero((found < 0.5) & (sizes >= 5))]
        if missed and can_balance:
            lines.append(
                f"It misses most rows of {some_of(missed, 5)}; --balanced finds more of a rare class."
            )
    if untested := [names[i] for i in np.flatnonzero(sizes == 0)]:
        lines.append(f"Too rare to be tested: {some_of(untested, 5)}.")
    for name in scores.giveaways[:3]:
        lines.append(f"{name} alone gives {target} away; if it is known only afterwards, give --exclude.")
    return lines


def _matrix(scores: Evaluation, names: list[str]) -> list[str]:
    table = [["true \\ predicted", *names, "right"]]
    for name, counts, found in zip(names, scores.confusion, scores.found, strict=True):
        table.append([name, *(f"{count:,}" for count in counts), percent(found)])
    return ["Confusion matrix:", *aligned(table, left=[0])]


def _mistakes(scores: Evaluation, names: list[str]) -> list[str]:
    wrong = scores.confusion - np.diag(scores.confusion.diagonal())
    worst = zip(
        *np.unravel_index(np.argsort(-wrong, None, kind="stable")[:_MOST_LINES], wrong.shape), strict=True
    )
    table = [
        [names[true], names[guess], f"{wrong[true, guess]:,}"] for true, guess in worst if wrong[true, guess]
    ]
    title = f"The commonest confusions among {len(names):,} classes; --json has the whole matrix:"
    return (
        [title, *aligned([["true", "predicted", "rows"], *table], left=[0, 1])] if table else ["No mistakes."]
    )


def write_report(
    path: str,
    scores: Evaluation,
    target: str,
    method: str,
    n_rows: int,
    title: str,
    notes: list[str],
    command: str,
) -> None:
    training_report(
        path,
        target=target,
        method=method,
        classes=scores.classes.tolist(),
        confusion=scores.confusion,
        baseline=scores.baseline,
        importances=scores.importances,
        importance_note=f"Each column's share of the whole, measured {scores.importance_note}.",
        n_rows=n_rows,
        title=title,
        notes=notes,
        command=command,
    )
