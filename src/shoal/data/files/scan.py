"""`shoal.scan`: files as data for any estimator."""

import os
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from shoal.data.block import RowFunction
from shoal.data.budget import parse_bytes, usable_memory
from shoal.data.dataset import Source
from shoal.data.files.dataset import FileDataset, working_bytes
from shoal.data.files.predictions import Predictions
from shoal.data.files.reading import BlockReader
from shoal.data.request import Request
from shoal.io.sources import PathLike
from shoal.io.table_file import NotIntegersError
from shoal.io.tables import ReadOptions, Table, open_table

_SMALLEST_BUDGET = 1000


def scan(
    source: PathLike | Sequence[PathLike] | Table,
    columns: str | Sequence[str] | None = None,
    memory: int | str | None = None,
    temp_dir: PathLike | None = None,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    skip: int | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    index_base: int | None = None,
    n_features: int | None = None,
    missing: str | float | Sequence[str | float] | None = None,
) -> "Scan":
    """Name files, of any size, that an estimator can take in place of an array.

    Only the leading rows are read now. A fit gives the same model as the same rows would in memory, and
    `predict` gives a lazy result with the methods `write` and `collect`.

    Parameters
    ----------
    source : path, or list of paths
        A file, folder, glob or URI of Parquet, CSV, TSV, space-separated text, JSON Lines, Excel, ``.npy`` or
        LIBSVM, compressed or not. A list keeps its order; a folder or glob is sorted naturally.
    columns : str or list of str, optional
        The features: columns of numbers, or one column of vectors. By default the column of vectors if there
        is one, and otherwise every column of numbers, less the target and the weight.
    memory : int or str, optional
        The budget, in bytes or as text such as ``"512MB"``. By default half of what the process may use.
    temp_dir : path, optional
        Where parsed text that exceeds the budget is kept during a fit.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1. By default the first that holds a table.
    encoding, delimiter, decimal : str, optional
        For text: the encoding if it is not UTF-8, what separates cells, and ``"."`` or ``","``.
    skip : int, optional
        The number of lines above the table.
    header : bool, optional
        Whether the table's first row holds column names.
    index_base, n_features : int, optional
        For LIBSVM: the first index (0 or 1) and the width. A fitted model supplies both.
    missing : str or number, or a list of them, optional
        For text and workbooks: further marks for no value, such as ``-999`` or ``"unknown"``.

    Examples
    --------
    >>> import numpy as np, shoal, tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> np.save(f"{folder.name}/rows.npy", [[0.0, 0.0], [0.0, 1.0], [9.0, 9.0]])
    >>> rows = shoal.scan(folder.name, memory="256MB")
    >>> model = shoal.KMeans(2, random_state=0).fit(rows)
    >>> model.predict(rows).write(f"{folder.name}/labelled.csv").rows
    3
    >>> folder.cleanup()
    """
    marks = None if missing is None else tuple(map(str, np.ravel(np.array(missing, object))))
    options = ReadOptions(sheet, encoding, delimiter, skip, header, decimal, index_base, n_features, marks)
    budget = usable_memory() // 2 if memory is None else parse_bytes(memory)
    if budget < _SMALLEST_BUDGET:
        raise ValueError(f"memory={memory!r} is only {budget} bytes; give a unit, as in '512MB' or '4GB'")
    if temp_dir is not None and not os.path.isdir(temp_dir):
        raise NotADirectoryError(f"the temporary folder {temp_dir} does not exist")
    names = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    if names is not None and (not names or len(set(names)) < len(names)):
        raise ValueError(f"columns={columns!r} must name at least one column, and each only once")
    if isinstance(source, Table) and options != ReadOptions():
        raise ValueError("the table is already open; give the reading options to open_table")
    table = source if isinstance(source, Table) else open_table(source, options, same_columns=names is None)
    for name in names or ():
        table.column(name)
    return Scan(table, names, budget, None if temp_dir is None else os.fspath(temp_dir), table is not source)


class Scan(Source):
    """Files and a memory budget, as `scan` returns them. It holds no open file, and serves many fits."""

    def __init__(
        self, table: Table, columns: list[str] | None, memory: int, temp_dir: str | None, owns_table: bool
    ) -> None:
        self.table, self.columns, self.memory, self.temp_dir = table, columns, memory, temp_dir
        # Whoever opened the table tells the user its notes, and decides whether it may change.
        self._owns_table = owns_table
        self._told: set[str] = set()
        self._tell_notes(table)

    def open(self, request: Request, on_rows: Callable[[int], None] | None = None) -> FileDataset:
        """Read the files once. `on_rows` hears, on any thread, how many rows have been read so far."""

        def load(hopeful: bool) -> FileDataset:
            reader = self._reader(request, hopeful)
            data = FileDataset(reader, self.memory, request.n_jobs, on_rows)
            self._tell_notes(reader.table)
            return data

        try:
            return load(hopeful=True)
        except NotIntegersError:  # ids or labels that turn into text far down a file
            return load(hopeful=False)

    def annotate(self, request: Request, function: RowFunction) -> Predictions:
        reader = self._reader(request)
        self._tell_notes(reader.table)
        return Predictions(reader, function, self.memory, request.n_jobs)

    def __repr__(self) -> str:
        return f"<scan of {self.table.name}: {len(self.table.files)} {self.table.format.name} file(s)>"

    def _reader(self, request: Request, hopeful: bool = False) -> BlockReader:
        if self._owns_table and any(file.has_changed() for file in self.table.files):
            self.table = self.table.reopened()
        table = self._as_the_model_reads(request)
        table.workspace.n_bytes, table.workspace.folder = working_bytes(self.memory) // 2, self.temp_dir
        return BlockReader(table, self.columns, request, self.memory, hopeful)

    def _as_the_model_reads(self, request: Request) -> Table:
        """A LIBSVM file alone does not show its base and width, nor any file all its notation."""
        table, given = self.table, self.table.given_options
        if request.notation not in (None, given.notation):
            table = table.reopened(notation=request.notation)
        if table.format.name != "LIBSVM" or request.n_features is None:
            return table
        bases = (given.index_base, request.index_base, table.options.index_base)
        base = next(base for base in bases if base is not None)
        return table.reopened(index_base=base, n_features=given.n_features or request.n_features)

    def _tell_notes(self, table: Table) -> None:
        for note in table.notes if self._owns_table else ():
            if note not in self._told:
                self._told.add(note)
                warnings.warn(note, stacklevel=4)
