"""The subcommands, gathered."""

from typing import Annotated

import typer

import shoal
from shoal.cli import mahout
from shoal.cli.cluster import cluster
from shoal.cli.graph import graph
from shoal.cli.options import subcommand
from shoal.cli.predict import predict
from shoal.cli.train import train

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"shoal {shoal.__version__}")
        raise typer.Exit


@app.callback()
def _shoal(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find the groups in a table or a graph, and learn to recognise them.

    Start with: shoal cluster customers.csv -o labelled.csv --report report.html
    """


for function in (cluster, predict, train, graph):
    app.command(no_args_is_help=True)(subcommand(function))
app.add_typer(mahout.app, name="mahout")
