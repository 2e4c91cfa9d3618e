"""What the terminal is told: results on standard output, and all else on standard error."""

import json
import logging
import re
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

#: Control characters, which a terminal would obey, and those that turn the direction of writing.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
#: The library's messages name parameters, which the command's users know as flags.
_FLAGS = {
    "n_clusters": "-k",
    "n_components": "-k",
    "covariance_type": "--covariance",
    "n_estimators": "--trees",
}
_FLAGS |= {name: f"--{name.replace('_', '-')}" for name in ("max_iter", "max_depth", "min_samples_leaf")}
_PARAMETER = re.compile(rf"(?<![\w'])({'|'.join(_FLAGS)})\b(?!')(=?)")
_SECONDS_BETWEEN_LOG_LINES = 10


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], text)


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def say_json(result: dict[str, Any]) -> None:
    """As strict JSON, in which NaN is null."""
    plain = json.loads(
        json.dumps(result, default=lambda value: value.tolist()), parse_constant=lambda _: None
    )
    print(json.dumps(plain))


def tell(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def aligned(rows: Sequence[Sequence[str]], left: Iterable[int] = ()) -> list[str]:
    """The lines of a table, whose columns stand to the right except those in `left`."""
    from rich.cells import cell_len

    rows = [[printable(cell) for cell in row] for row in rows]
    widths, to_left = [max(map(cell_len, column)) for column in zip(*rows, strict=True)], set(left)

    def padded(place: int, cell: str) -> str:
        space = " " * (widths[place] - cell_len(cell))
        return cell + space if place in to_left else space + cell

    return ["  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in rows]


def _with_flags(message: object) -> str:
    return _PARAMETER.sub(lambda match: _FLAGS[match[1]] + " " * len(match[2]), str(message))


class _CompileNotice(logging.Handler):
    told = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.told:
            self.told = True
            tell("Compiling kernels for this machine. That takes some seconds, and later runs reuse them.")


@contextmanager
def reporting() -> Iterator[None]:
    """Show warnings and compilation as they happen, and end on bad input with one line."""
    log, notice = logging.getLogger("shoal.compile"), _CompileNotice()
    log.setLevel(logging.INFO)
    log.addHandler(notice)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    told: set[str] = set()

    def show(message: object, *_: Any, **__: Any) -> None:
        if str(message) not in told:
            told.add(str(message))
            tell(f"warning: {_with_flags(message)}")

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
    except BrokenPipeError:
        raise
    except (ValueError, OSError, MemoryError) as error:
        tell(f"error: {_with_flags(_cause(error))}")
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        tell("Stopped. No file was left half written.")
        raise typer.Exit(130) from None
    finally:
        log.removeHandler(notice)


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory ({error or 'no detail'}); give a smaller --memory, so that rows are streamed"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


class Status:
    """A progress bar on a terminal. Elsewhere, such as in a log, long work gets a line now and then."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._due = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES / 2
        if sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.BarColumn(bar_width=20),
                progress.TimeElapsedColumn(),
                progress.TextColumn("{task.description}", markup=False),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
                refresh_per_second=5,
            )
            self._task = self._bar.add_task("Starting", total=None)

    def __call__(self, doing: str, share: float | None = None) -> None:
        """Say what is going on, and what share of it is done, if that is known. Any thread may call this."""
        if self._bar is not None:
            task = self._bar.tasks[0]
            task.description, task.total, task.completed = printable(doing), share and 1.0, share or 0
        elif time.monotonic() > self._due:
            self._due = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES
            tell(doing)

    def reading(self, n_rows: int) -> None:
        self(f"Reading: {n_rows:,} rows so far")

    def __enter__(self) -> "Status":
        if self._bar is not None:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()
