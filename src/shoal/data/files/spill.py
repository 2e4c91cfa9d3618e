"""Blocks that were costly to parse and do not fit in memory."""

import os
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shoal.data.block import Block


class Spill:
    """Blocks in a temporary file. It has no name, so it vanishes however the process ends."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder or tempfile.gettempdir()
        self._offsets = [0]
        with self._naming_folder():
            self._file = tempfile.TemporaryFile(prefix="shoal-", dir=self._folder)  # noqa: SIM115

    def append(self, block: Block) -> None:
        with self._naming_folder():
            self._file.seek(self._offsets[-1])
            pickle.dump(block, self._file, protocol=5)
            self._file.flush()
        self._offsets.append(self._file.tell())

    def __iter__(self) -> Iterator[Block]:
        for offset in self._offsets[:-1]:
            self._file.seek(offset)
            yield pickle.load(self._file)

    def close(self) -> None:
        with suppress(OSError):  # closing flushes once more what a full disk refused
            self._file.close()

    @contextmanager
    def _naming_folder(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                error.errno,
                f"cannot keep the rows that exceed the memory budget in {self._folder}: "
                f"{os.strerror(error.errno or 0)}; give another --temp-dir or more --memory",
            ) from error
