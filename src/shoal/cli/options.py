"""The groups of options that several subcommands share."""

import inspect
import os
import re
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from shoal.cli.terminal import reporting

if TYPE_CHECKING:
    from shoal.data.files.scan import Scan
    from shoal.io.tables import Table


def option(panel: str, *names: str, help: str, metavar: str = " ", **limits: Any) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False, **limits)


READING, COLUMNS, METHOD, OUTPUT = "Reading the file", "Columns", "Method", "Output"
_SUFFIXES = {"model": ".shoal", "report": ".html"}
_TABLES = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet", ".npy")

Files = Annotated[
    list[str],
    Argument(
        metavar="FILE",
        help="CSV, TSV, spaced text, Excel, JSON Lines, Parquet, .npy or LIBSVM; also a folder or a glob.",
    ),
]
Columns = Annotated[list[str] | None, option(COLUMNS, metavar="A,B", help="Use exactly these columns.")]
Exclude = Annotated[list[str] | None, option(COLUMNS, metavar="A,B", help="Leave these columns out.")]
Seed = Annotated[int, option(METHOD, metavar="S", min=0, help="The random seed; 0 unless given.")]
MaxIter = Annotated[int | None, option(METHOD, metavar="N", min=1, help="The most iterations over all rows.")]
ModelFile = Annotated[str | None, option(OUTPUT, "--model", metavar="FILE", help="Save the model here.")]
Report = Annotated[str | None, option(OUTPUT, metavar="FILE", help="Write a report here, as one HTML page.")]
Json = Annotated[bool, option(OUTPUT, "--json", help="Print the summary as JSON.")]


@dataclass(frozen=True)
class Reading:
    sheet: Annotated[str | None, option(READING, metavar="NAME", help="A sheet's name, or its number.")] = (
        None
    )
    encoding: Annotated[str | None, option(READING, metavar="NAME", help="Such as cp1252 or gb18030.")] = None
    delimiter: Annotated[str | None, option(READING, metavar="C", help="Such as ';', tab or space.")] = None
    skip: Annotated[int | None, option(READING, metavar="N", min=0, help="Lines above the table.")] = None
    header: Annotated[bool | None, option(READING, help="Whether the first row holds names.")] = None
    decimal: Annotated[str | None, option(READING, metavar="C", help="The decimal mark: '.' or ','.")] = None
    missing: Annotated[
        list[str] | None, option(READING, metavar="A,B", help="What stands for no value, such as -999.")
    ] = None
    index_base: Annotated[int | None, option(READING, metavar="0|1", help="LIBSVM's first index.")] = None
    memory: Annotated[
        str | None, option(READING, metavar="SIZE", help="Such as 512MB; half of all memory unless given.")
    ] = None
    temp_dir: Annotated[
        str | None, option(READING, metavar="DIR", help="Where parsed text beyond --memory is kept.")
    ] = None

    def table(self, files: list[str], same_columns: bool = True, model: Any = None) -> "Table":
        """Open the files, in the light of the table that `model` was fitted on."""
        from shoal.io.tables import ReadOptions, open_table

        given = {name: value for name, value in vars(self).items() if name not in ("memory", "temp_dir")}
        if self.missing:
            given["missing"] = _marks_in(self.missing)
        options = ReadOptions(**given, notation=getattr(model, "notation_", None))
        return open_table(files if len(files) > 1 else files[0], options, same_columns=same_columns)

    def scan(self, table: "Table", columns: list[str] | None = None) -> "Scan":
        from shoal.data.files.scan import scan

        return scan(table, columns or None, self.memory, self.temp_dir)


@dataclass(frozen=True)
class Added:
    """What goes into the output file."""

    keep: Annotated[list[str] | None, option(OUTPUT, metavar="A,B", help="Copy only these columns.")] = None
    distance: Annotated[bool, option(OUTPUT, "--distance", help="Add the distance to the centre.")] = False
    soft: Annotated[bool, option(OUTPUT, "--soft", help="Add a probability for each cluster or class.")] = (
        False
    )
    threshold: Annotated[
        float | None, option(OUTPUT, metavar="T", min=0, max=1, help="List every cluster above T.")
    ] = None

    def kept(self, table: "Table") -> list[str] | None:
        return None if self.keep is None else names_in(self.keep, table)


def _marks_in(given: list[str]) -> tuple[str, ...]:
    for text in given:
        if re.fullmatch(r"-\d+,\d\d?", text):
            raise ValueError(
                f"--missing {text} could be one number or two; give --missing {text.replace(',', '.')}, "
                "or the flag once for each"
            )
    return tuple(mark.strip() for mark in ",".join(given).split(","))


def names_in(given: list[str] | None, table: "Table") -> list[str]:
    """The names in flags such as `--columns a,b --columns c`. A column's own name may hold a comma."""
    known, names = {column.name for column in table.columns}, []
    for parts in (text.split(",") for text in given or ()):
        while parts:
            length = next((n for n in range(len(parts), 1, -1) if ",".join(parts[:n]).strip() in known), 1)
            names.append(",".join(parts[:length]).strip())
            parts = parts[length:]
    return [table.column(name).name for name in names if name]


def check_places(table: "Table", reads: str | None = None, **paths: str | None) -> None:
    """Refuse, before any work, files that cannot be written, or that would replace each other or `reads`.

    What a killed run left in their place goes now, since it may be what fills the disk.
    """
    from shoal.io.atomic import remove_abandoned_drafts
    from shoal.io.output import check_place
    from shoal.io.sources import format_suffix

    uses = {} if reads is None else {os.path.realpath(reads): "model"}
    for use, path in paths.items():
        if path is not None:
            if (other := uses.setdefault(os.path.realpath(path), use)) != use:
                raise ValueError(f"the {other} and the {use} would both be {path}; give each its own file")
            if _is_standard_output(path):
                raise ValueError(f"the summary goes to standard output, so the {use} needs a file of its own")
            if use != "output":
                check_place(path, table)
            if use in _SUFFIXES and format_suffix(path) in _TABLES:
                raise ValueError(f"{path} is named like a table; give the {use} a name with {_SUFFIXES[use]}")
            remove_abandoned_drafts(path)


def _is_standard_output(path: str) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.stat(path), os.fstat(1)) and not os.path.samefile(path, os.devnull)
    return path == "-"


def with_flags(estimator: Any, method: str, flags: dict[str, tuple[str, Any]]) -> Any:
    """Set each flag's parameter to its value, where it has one. No flag is accepted and ignored."""
    for flag, (parameter, value) in flags.items():
        if value is not None:
            if parameter not in estimator.get_params():
                raise ValueError(f"{flag} does not apply to --method {method}")
            estimator.set_params(**{parameter: value})
    return estimator


def typed_command() -> str:
    return shlex.join(["shoal", *sys.argv[1:]])


def subcommand(function: Callable[..., None]) -> Callable[..., None]:
    """Give Typer the fields of each dataclass among a function's parameters as options of their own."""
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(function)
    def call(**given: Any) -> None:
        built = {name: groups[name](**{each: given.pop(each) for each in members[name]}) for name in groups}
        with reporting():
            function(**given, **built)

    flat = [each for name, p in own.items() for each in (members[name].values() if name in groups else [p])]
    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    call.__signature__ = signature  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in flat}
    return call
