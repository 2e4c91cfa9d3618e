"""Room for what does not fit in memory."""

import os
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

_JOB = "keep the rows that exceed the memory budget"


@dataclass
class Workspace:
    """What a reader may use beside the rows that it hands over."""

    n_bytes: int = 256 << 20
    folder: str | None = None


class Spill:
    """A list in a temporary file. The file has no name, so it vanishes however the process ends."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._offsets = [0]
        with naming_folder(_JOB, folder):
            self._file = tempfile.TemporaryFile(prefix="shoal-", dir=self._folder)  # noqa: SIM115

    def append(self, value: Any) -> None:
        with naming_folder(_JOB, self._folder):
            self._file.seek(self._offsets[-1])
            pickle.dump(value, self._file, protocol=5)
            self._file.flush()
        self._offsets.append(self._file.tell())

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> Any:
        self._file.seek(self._offsets[index])
        return pickle.load(self._file)

    def close(self) -> None:
        with suppress(OSError):  # closing flushes once more what a full disk refused
            self._file.close()


@contextmanager
def naming_folder(job: str, folder: str | None) -> Iterator[None]:
    """Say which temporary folder is full, and what it was wanted for."""
    try:
        yield
    except OSError as error:
        if not error.errno:
            raise
        place, cause = folder or tempfile.gettempdir(), os.strerror(error.errno)
        raise OSError(error.errno, f"cannot {job} in {place}: {cause}; give another --temp-dir") from error
