"""`shoal predict`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

import shoal
from shoal.cli.options import COLUMNS, OUTPUT, Added, Files, Json, Reading, check_places, names_in, option
from shoal.cli.terminal import Status, aligned, say, say_json

if TYPE_CHECKING:
    from shoal.io.tables import Table

_MOST_LINES = 25


def predict(
    model_file: Annotated[str, Argument(metavar="MODEL", help="A file that --model or model.save wrote.")],
    files: Files,
    *,
    output: Annotated[
        str, option(OUTPUT, "-o", "--output", metavar="FILE", help="Write the rows here; DIR/ gets parts.")
    ],
    as_json: Json = False,
    added: Added,
    columns: Annotated[
        list[str] | None,
        option(COLUMNS, metavar="A,B", help="For a model that knows no names: its columns, in its order."),
    ] = None,
    reading: Reading,
) -> None:
    """Give new rows their cluster or class, by a saved model.

    Example: shoal predict segments.shoal new.csv -o labelled.csv
    """
    from shoal.cli.labels import Labeller, check_added, write_labels, wrote
    from shoal.data.prepare.encoding import unknown_categories
    from shoal.data.prepare.prepared import for_model
    from shoal.io.output import check_output

    with Status() as status:
        model = shoal.load(model_file)
        if not hasattr(model, "predict"):
            raise ValueError(f"{model_file} holds a {type(model).__name__}, which cannot label new rows")
        check_added(model, added)
        table = reading.table(files, same_columns=added.keep is None, model=model)
        check_places(table, output=output, reads=model_file)
        check_output(table, output, added.kept(table))
        scan = reading.scan(table, names_in(columns, table))
        if model.preparation_ is not None and model.preparation_.skips_hollow_rows:
            # Whether the output has a `filled` column depends on every row, so they are read first.
            with for_model(scan, model, status.reading) as rows:
                labeller, notes = Labeller.of(model, added, rows.findings.filled > 0), rows.notes
                written, counts = write_labels(
                    table, output, rows.stream(labeller), added, status, rows.raw.n_rows
                )
        else:
            batches, notes = scan.annotate(model._fitted_request(), Labeller.of(model, added)).batches(), []
            written, counts = write_labels(table, output, batches, added, status, None)
    notes = [*table.notes, *notes, *unknown_categories(table, model), *written.notes]
    notes += _new_percents(table, model)
    counts.pop(None, None)
    if as_json:
        sizes = {str(label): count for label, count in sorted(counts.items())}
        say_json(
            {"rows": written.rows, "counts": sizes, "added": list(written.names.values()), "notes": notes}
        )
    else:
        say(*notes, *_count_lines(next(iter(written.names)), counts), wrote(written, output))


def _new_percents(table: "Table", model: Any) -> list[str]:
    """Only the user knows whether the model's own table wrote 6.5% as 6.5 or as 0.065."""
    from shoal.io.table_file import folded

    names = model._fitted_request().columns if table.named else None
    found, known = table.notation(names or ()), table.options.notation
    seen = {folded(name) for name in known.percents} if known else set()
    return [
        f"{name} has % signs, unlike the model's own table; 5% was read as 0.05, not as 5."
        for name in (found.percents if found else ())
        if folded(name) not in seen
    ]


def _count_lines(name: str, counts: Counter[Any]) -> list[str]:
    from shoal.explain.wording import percent, shortened

    shown, total = sorted(counts.most_common(_MOST_LINES)), counts.total()
    table = [[shortened(label), f"{count:,}", percent(count / total)] for label, count in shown]
    more = [f"... and {len(counts) - len(shown):,} more"] * (len(counts) > len(shown))
    return [*aligned([[name, "rows", "share"], *table]), *more]
