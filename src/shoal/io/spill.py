"""Room for what does not fit in memory."""

import os
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any


@dataclass
class Workspace:
    """What a reader may use beside the rows that it hands over."""

    n_bytes: int = 256 << 20
    folder: str | None = None


class Spill:
    """A list in a temporary file. The file has no name, so it vanishes however the process ends."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder or tempfile.gettempdir()
        self._offsets = [0]
        with self._naming_folder():
            self._file = tempfile.TemporaryFile(prefix="shoal-", dir=self._folder)  # noqa: SIM115

    def append(self, value: Any) -> None:
        with self._naming_folder():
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
    def _naming_folder(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                error.errno,
                f"cannot keep the rows that exceed the memory budget in {self._folder}: "
                f"{os.strerror(error.errno or 0)}; give another --temp-dir or more --memory",
            ) from error
