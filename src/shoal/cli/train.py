"""`shoal train`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import shoal
from shoal.cli.options import (
    COLUMNS,
    METHOD,
    Columns,
    Exclude,
    Files,
    Json,
    MaxIter,
    ModelFile,
    Reading,
    Report,
    Seed,
    check_places,
    names_in,
    option,
    typed_command,
    with_flags,
)
from shoal.cli.terminal import Status, say, say_json

_ESTIMATORS = {
    "forest": "RandomForestClassifier",
    "tree": "DecisionTreeClassifier",
    "logistic": "LogisticRegression",
    "svm": "LinearSVC",
}


@dataclass(frozen=True)
class Learner:
    method: Annotated[
        Literal["forest", "tree", "logistic", "svm", "bayes"],
        option(METHOD, metavar="NAME", help="forest (the default), tree, logistic, svm or bayes."),
    ] = "forest"
    trees: Annotated[int | None, option(METHOD, metavar="N", min=1, help="The trees in a forest.")] = None
    max_depth: Annotated[
        int | None, option(METHOD, metavar="N", min=1, help="The deepest a tree may grow.")
    ] = None
    min_samples_leaf: Annotated[
        int | None, option(METHOD, metavar="N", min=1, help="The fewest rows in a tree's leaf.")
    ] = None
    c: Annotated[
        float | None,
        option(METHOD, "-C", metavar="C", help="For logistic and svm: lower gives a simpler model."),
    ] = None
    max_iter: MaxIter = None
    balanced: Annotated[
        bool, option(METHOD, "--balanced", help="Let every class count the same, however rare.")
    ] = False
    seed: Seed = 0

    def estimator(self, counts: bool = False) -> Any:
        """Bayes takes the features for `counts`, or else for draws from bell curves."""
        estimator = getattr(
            shoal, _ESTIMATORS.get(self.method, "MultinomialNB" if counts else "GaussianNB")
        )()
        if "random_state" in estimator.get_params():
            estimator.set_params(random_state=self.seed)
        flags = {
            "--trees": ("n_estimators", self.trees),
            "--max-depth": ("max_depth", self.max_depth),
            "--min-samples-leaf": ("min_samples_leaf", self.min_samples_leaf),
            "-C": ("C", self.c),
            "--max-iter": ("max_iter", self.max_iter),
            "--balanced": ("class_weight", "balanced" if self.balanced else None),
        }
        return with_flags(estimator, self.method, flags)


def train(
    files: Files,
    *,
    target: Annotated[
        str | None, option(COLUMNS, metavar="COLUMN", help="The column of classes to learn; required.")
    ] = None,
    columns: Columns = None,
    exclude: Exclude = None,
    learner: Learner,
    model_file: ModelFile = None,
    report: Report = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Learn to predict a column, and test that on rows held out.

    Example: shoal train churn.csv --target left --model churn.shoal
    """
    from shoal.cli import scorecard
    from shoal.cli.summary import read_line
    from shoal.data.prepare.choice import choose_by_kind, some_of
    from shoal.data.prepare.encoding import for_training, gives_counts
    from shoal.explain.holdout import evaluate
    from shoal.explain.targets import examine_target, likely_targets

    with Status() as status:
        table = reading.table(files, same_columns=not columns)
        if target is None:
            likely = some_of(likely_targets(table), 10)
            raise ValueError("name the column to learn with --target" + f", such as {likely}" * bool(likely))
        target = table.column(target).name
        check_places(table, model=model_file, report=report)
        learner.estimator()  # Refuses flags that do not apply, before the file is read.
        choice = choose_by_kind(table, names_in(columns, table), names_in(exclude, table), target)
        form: Any = {"forest": "raw", "tree": "raw", "bayes": "bayes"}.get(learner.method, "linear")
        with for_training(reading.scan(table), choice, target, form, status.reading) as rows:
            known = examine_target(table, target, rows.raw)
            data, model = known.cleaning.apply(rows.data), learner.estimator(gives_counts(rows))
            if form == "raw" and rows.categories:
                model.set_params(categorical_features=rows.categories)
            n_rows, notes = known.n_rows, [*table.notes, *rows.notes, *known.notes]
            scores = evaluate(
                model,
                data,
                known.cleaning.apply(rows.original),
                rows.preparation.step_for(rows.original) if rows.preparation else None,
                known.classes,
                learner.seed,
                lambda fold, count: status("Training, with some rows held out", fold / (count + 1)),
            )
            if scores.n_copies:
                notes.append(
                    f"Rows that repeat an earlier one ({scores.n_copies:,}) were held out together with it."
                )
            if model_file is not None:
                status("Training on all the rows")
                model.fit(data).preparation_ = rows.preparation
                model.save(model_file)
        if report is not None:
            scorecard.write_report(
                report, scores, target, learner.method, n_rows, table.name, notes, typed_command()
            )
    if as_json:
        facts = {
            "method": learner.method,
            "target": target,
            "rows": n_rows,
            "no_target": data.n_rows - n_rows,
        }
        used = {"columns": list(rows.columns), "left_out": rows.left_out, "notes": notes}
        say_json(facts | scorecard.as_json(scores) | used)
        return
    saved = f"Wrote {model_file}, trained on all {n_rows:,} rows; `shoal predict` applies it to new ones."
    can_balance = model.get_params().get("class_weight", "unknown") is None
    say(read_line(rows), *notes, "", *scorecard.as_lines(scores, target, learner.method, can_balance), "")
    say(saved if model_file else "Add --model FILE to keep the model.", *[f"Wrote {report}."] * bool(report))
