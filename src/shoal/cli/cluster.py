"""`shoal cluster`."""

from typing import Annotated

from shoal.cli.methods import Method
from shoal.cli.options import (
    COLUMNS,
    OUTPUT,
    Added,
    Columns,
    Exclude,
    Files,
    Json,
    ModelFile,
    Reading,
    Report,
    option,
)


def cluster(
    files: Files,
    *,
    method: Method,
    output: Annotated[
        str | None,
        option(
            OUTPUT,
            "-o",
            "--output",
            metavar="FILE",
            help="Write the rows with their cluster; DIR/ gets parts.",
        ),
    ] = None,
    model_file: ModelFile = None,
    report: Report = None,
    as_json: Json = False,
    added: Added,
    columns: Columns = None,
    exclude: Exclude = None,
    scale: Annotated[
        bool | None,
        option(COLUMNS, help="Cap and standardise the columns; the default where they have names."),
    ] = None,
    reading: Reading,
) -> None:
    """Find the groups in a table, and say what sets each apart.

    Example: shoal cluster customers.csv -k 5 -o labelled.csv --model segments.shoal
    """
    from shoal.cli.clustering import ClusterJob

    ClusterJob(files, method, output, model_file, report, added, columns, exclude, scale, reading).run(
        as_json
    )
