"""`shoal graph`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument

import shoal
from shoal.cli.options import (
    COLUMNS,
    METHOD,
    OUTPUT,
    Json,
    MaxIter,
    Reading,
    Report,
    Seed,
    check_places,
    names_in,
    option,
    typed_command,
)
from shoal.cli.terminal import Status, aligned, say, say_json

if TYPE_CHECKING:
    import numpy as np

    from shoal.io.tables import Table

_MOST_LINES = 25


def graph(
    files: Annotated[
        list[str],
        Argument(metavar="EDGES", help="Rows of source, target and, if there is one, similarity."),
    ],
    *,
    k: Annotated[int, option(METHOD, "-k", "--clusters", metavar="N", min=1, help="How many communities.")],
    max_iter: MaxIter = None,
    seed: Seed = 0,
    output: Annotated[
        str | None, option(OUTPUT, "-o", "--output", metavar="FILE", help="Write each id and its cluster.")
    ] = None,
    report: Report = None,
    as_json: Json = False,
    columns: Annotated[
        list[str] | None,
        option(COLUMNS, metavar="A,B[,W]", help="The columns of the source, the target and the similarity."),
    ] = None,
    reading: Reading,
) -> None:
    """Find the communities in a list of edges, by power iteration.

    Example: shoal graph edges.tsv -k 2 -o communities.csv
    """
    import numpy as np
    import pyarrow as pa

    from shoal.cli.watch import Watch
    from shoal.cluster.power.inputs import choose_columns
    from shoal.explain.history import History
    from shoal.explain.wording import counted, percent
    from shoal.io.matrix_market import heading_lines
    from shoal.io.output import write_table

    with Status() as status:
        if reading.skip is None and (n_lines := heading_lines(files)):
            reading = replace(reading, skip=n_lines, header=False)
        table = reading.table(files, same_columns=not columns)
        check_places(table, communities=output, report=report)
        names = choose_columns([column.name for column in table.columns], names_in(columns, table) or None)
        table, spelling = _with_ids_as_typed(table, names[:2])
        history = History()
        model = shoal.PowerIterationClustering(k, random_state=seed, callback=Watch(status, history=history))
        status("Reading")
        model.set_params(max_iter=max_iter or model.max_iter)
        model.fit(reading.scan(table, list(names)), columns=names)
        guessed = len(table.columns) > 2 and not columns
        notes = [*table.notes, *[_roles(names)] * guessed, *spelling, *_look_alikes(model.ids_)]
        order = np.argsort(-model.cluster_sizes_, kind="stable")
        numbers = np.append(np.argsort(order), -1).astype(np.int32)  # The label -1 picks the last, and stays.
        model.labels_, model.cluster_sizes_ = numbers[model.labels_], model.cluster_sizes_[order]
        if output is not None:
            write_table(pa.table({"id": model.ids_, "cluster": model.labels_}), output)
        if report is not None:
            command = typed_command()
            shoal.report(model, None, report, history=history, title=table.name, notes=notes, command=command)
    sizes, n_vertices = model.cluster_sizes_.astype(int).tolist(), len(model.ids_)
    if as_json:
        counts = {
            "k": k,
            "vertices": n_vertices,
            "edges": model.n_edges_,
            "unlabelled": n_vertices - sum(sizes),
        }
        fit = {"sizes": sizes, "iterations": model.n_iter_, "converged": model.converged_}
        say_json(counts | fit | {"notes": notes})
        return
    lines = [[str(number), f"{size:,}", percent(size / n_vertices)] for number, size in enumerate(sizes)]
    say(f"{table.name}: {counted(model.n_edges_, 'edge')} among {n_vertices:,} vertices", *notes, "")
    say(*aligned([["cluster", "vertices", "share"], *lines[:_MOST_LINES]]))
    say(*[f"... and {k - _MOST_LINES:,} more; --json lists them all."] * (k > _MOST_LINES), "")
    say(
        *[f"Wrote {path}." for path in (output, report) if path]
        or ["Add -o FILE to write each vertex's cluster."]
    )


def _roles(names: tuple[str, ...]) -> str:
    similarity = f"the similarity {names[2]!r}" if names[2:] else "no similarity"
    return f"Edges run from {names[0]!r} to {names[1]!r}, with {similarity}; --columns names others."


def _with_ids_as_typed(table: "Table", ends: tuple[str, ...]) -> tuple["Table", list[str]]:
    """Read ids with a decimal point as text, since as numbers 9912.1 and 9912.10 would be one vertex."""
    has_point = any(c.name in ends and c.kind == "number" and not c.whole for c in table.columns)
    if not (has_point and table.first.parsed):
        return table, []
    table = table.reopened()
    table.columns = [replace(c, kind="text") if c.name in ends else c for c in table.columns]
    return table, [f"The ids in {ends[0]!r} and {ends[1]!r} have decimals, so they count as typed."]


def _look_alikes(ids: "np.ndarray") -> list[str]:
    """Ids count as typed, since case may be all that tells two apart. But it may also be a slip."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if not isinstance(ids[0], str):
        return []
    folded = pc.utf8_trim(pc.utf8_lower(pc.utf8_normalize(pa.array(ids, pa.large_string()), "NFKC")), " .")
    repeats = pc.value_counts(folded)
    repeats = repeats.field("values").filter(pc.greater(repeats.field("counts"), 1))
    if not len(repeats):
        return []
    first, second = ids[pc.equal(folded, repeats[0]).to_numpy(zero_copy_only=False)][:2]
    return [f"Ids that look alike, such as {first!a} and {second!a}, count as different vertices."]
