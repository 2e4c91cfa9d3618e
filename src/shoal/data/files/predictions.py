"""What `predict` gives for scanned files."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shoal.data.block import RowFunction
from shoal.data.files.dataset import affordable_threads, in_rounds, working_bytes
from shoal.data.files.reading import BlockReader
from shoal.data.sources import unpack
from shoal.io.output import Written, write_rows

Outputs = dict[str, np.ndarray]


class Predictions:
    """A result for each row of some files. Nothing is computed until it is written, collected or iterated."""

    def __init__(self, reader: BlockReader, function: RowFunction, memory: int, n_jobs: int | None) -> None:
        self._reader, self._function, self._memory, self._n_jobs = reader, function, memory, n_jobs

    def write(self, path: str | os.PathLike[str], keep: Sequence[str] | None = None) -> Written:
        """Write the input's rows, in order and as they were typed, with the results as new columns.

        Parameters
        ----------
        path : path
            A file, whose suffix gives the format; or a folder such as ``"out/"``, which gets one part for
            each input file. Nothing appears there until all is written.
        keep : list of str, optional
            The input's columns to copy. By default, all but those that hold vectors.

        Returns
        -------
        Written
            The `paths` written, the count of `rows`, and the `names` that the new columns got.
        """
        return write_rows(self._reader.table, os.path.expanduser(path), self.batches(), keep)

    def collect(self) -> Any:
        """What the method would have returned for the same rows in memory: an array, or a tuple of them."""
        parts = list(self._outputs())
        return unpack({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    def batches(self) -> Iterator[pa.Table]:
        """The results in row order. A vector for each row becomes the columns ``name_0``, ``name_1``, ..."""
        for outputs in self._outputs():
            columns: Outputs = {}
            for name, values in outputs.items():
                wide = values.ndim > 1
                columns |= (
                    {f"{name}_{j}": part for j, part in enumerate(values.T)} if wide else {name: values}
                )
            yield pa.table(columns)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.collect(), dtype)

    def __repr__(self) -> str:
        return f"<results for {self._reader.table.name}: call .write(path) or .collect()>"

    def _outputs(self) -> Iterator[Outputs]:
        reader = self._reader
        with reader.naming_rows():
            count = affordable_threads(self._n_jobs, working_bytes(self._memory), reader.block_bytes)
            yield from in_rounds(lambda run: self._function(reader.block(run)), reader.runs(), count)
