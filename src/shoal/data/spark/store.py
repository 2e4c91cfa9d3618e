"""Blocks and their scratch as memory-mapped files on an executor, which all its Python workers can read."""

import hashlib
import mmap
import os
import pickle
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pyspark import cloudpickle

from shoal.data.block import Block, Scratch

_ALIGNMENT = 64
#: A block's scratch may take this many times the block's own bytes, and always `_LEAST_SCRATCH`.
_SCRATCH_SHARE = 8
_LEAST_SCRATCH = 64 << 20


class Store:
    """One fit's files on this executor: a folder for each partition, named by its first row's position.

    Spark deletes its local folders when an executor exits, so even a killed driver leaves nothing behind.
    """

    def __init__(self, fit: str) -> None:
        roots = os.environ.get("SPARK_LOCAL_DIRS") or tempfile.gettempdir()
        self._folders = [Path(root, f"shoal-{fit}") for root in roots.split(",")]

    def write(self, start: int, blocks: Iterable[Block]) -> None:
        """Keep a partition's blocks. Its folder appears whole, so scratch never outlives its rows."""
        target = self._partition(start)
        target.parent.mkdir(mode=0o700, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=target.parent))
        try:
            for block in blocks:
                (draft / str(block.start)).mkdir()
                _write(draft / str(block.start) / "block", *_flatten(block))
            with suppress(OSError):  # Another attempt at the same task came first.
                draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def read(self, start: int, stop: int) -> Iterator[Block]:
        """A partition's blocks, each with its `FileScratch`. Raises FileNotFoundError if one is not here."""
        partition = self._partition(start)
        while start < stop:
            block = _Mapped(partition / str(start) / "block", mmap.ACCESS_COPY).value()
            allowed = block.nbytes + max(_SCRATCH_SHARE * block.nbytes, _LEAST_SCRATCH)
            yield replace(block, scratch=FileScratch(partition / str(start), allowed))
            start += len(block)

    def discard(self, start: int) -> None:
        shutil.rmtree(self._partition(start), ignore_errors=True)

    def clear(self) -> None:
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)

    def _partition(self, start: int) -> Path:
        disk = int(_file_name(str(start)), 16) % len(self._folders)
        return self._folders[disk] / str(start)


class FileScratch(Scratch):
    """One block's scratch during one pass. What the pass keeps reaches the files in `flush`."""

    def __init__(self, folder: Path, allowed_bytes: int) -> None:
        self._folder, self._allowed_bytes = folder, allowed_bytes
        self._kept: dict[str, Any] = {}
        self._taken: dict[str, _Mapped] = {}

    def get(self, key: str) -> Any:
        if key in self._kept:
            return self._kept[key]
        try:
            return _Mapped(self._folder / _file_name(key), mmap.ACCESS_COPY).value()
        except FileNotFoundError:
            return None

    def take(self, key: str) -> Any:
        if key in self._kept:
            return self._kept.pop(key)
        # Renaming claims the file, so that no other attempt at this task sees it half changed.
        claimed = self._unused_path()
        try:
            (self._folder / _file_name(key)).rename(claimed)
        except FileNotFoundError:
            return None
        self._taken[key] = _Mapped(claimed, mmap.ACCESS_WRITE)
        return self._taken[key].value()

    def keep(self, key: str, value: Any) -> None:
        self._kept[key] = value
        with suppress(FileNotFoundError):
            (self._folder / _file_name(key)).unlink()

    def flush(self) -> None:
        for key, value in self._kept.items():
            with suppress(OSError):  # Scratch may vanish, so a full disk only costs time.
                self._save(key, value)
        for mapped in self._taken.values():
            mapped.path.unlink(missing_ok=True)

    def _save(self, key: str, value: Any) -> None:
        header, arrays = _flatten(value)
        taken = self._taken.get(key)
        if taken is not None and taken.update(header, arrays):
            taken.path.rename(self._folder / _file_name(key))
            return
        used = sum(file.stat().st_size for file in self._folder.iterdir() if file.suffix != ".busy")
        if used + value.nbytes <= self._allowed_bytes:
            draft = self._unused_path()
            try:
                _write(draft, header, arrays)
                draft.rename(self._folder / _file_name(key))
            finally:
                draft.unlink(missing_ok=True)

    def _unused_path(self) -> Path:
        return self._folder / f"{secrets.token_hex(8)}.busy"


def _file_name(key: str) -> str:
    return hashlib.blake2b(key.encode(), digest_size=12).hexdigest()


def _flatten(value: Any) -> tuple[bytes, list[np.ndarray]]:
    """A pickle without the value's arrays, and their bytes, uncopied."""
    buffers: list[pickle.PickleBuffer] = []
    header = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return header, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]


def _trailer(header: bytes, arrays: list[np.ndarray]) -> bytes:
    trailer = pickle.dumps((header, [len(array) for array in arrays]))
    return trailer + len(trailer).to_bytes(8)


def _write(path: Path, header: bytes, arrays: list[np.ndarray]) -> None:
    """The arrays, each on a cache line, and then what is needed to rebuild the value around them."""
    with path.open("wb") as file:
        for array in arrays:
            file.write(array.data)
            file.write(bytes(-len(array) % _ALIGNMENT))
        file.write(_trailer(header, arrays))


class _Mapped:
    """A file that `_write` made. Its value's arrays are views of the file."""

    def __init__(self, path: Path, access: int) -> None:
        self.path = path
        with path.open("r+b") as file:
            mapping = mmap.mmap(file.fileno(), 0, access=access)
        self._bytes = np.frombuffer(mapping, np.uint8)
        self._header, lengths = pickle.loads(mapping[-8 - int.from_bytes(mapping[-8:]) : -8])
        self._slots, self._end = [], 0
        for length in lengths:
            self._slots.append(self._bytes[self._end : self._end + length])
            self._end += length + -length % _ALIGNMENT

    def value(self) -> Any:
        return pickle.loads(self._header, buffers=[slot.data for slot in self._slots])

    def update(self, header: bytes, arrays: list[np.ndarray]) -> bool:
        """Store a value of the same shape, if this is one. Arrays that were changed in place cost nothing."""
        if [len(array) for array in arrays] != [len(slot) for slot in self._slots]:
            return False
        pairs = zip(self._slots, arrays, strict=True)
        replaced = [(slot, array) for slot, array in pairs if slot.ctypes.data != array.ctypes.data]
        if any(np.may_share_memory(array, self._bytes) for _, array in replaced):
            return False
        for slot, array in replaced:
            slot[:] = array
        with self.path.open("r+b") as file:
            file.seek(self._end)
            file.write(_trailer(header, arrays))
            file.truncate()
        return True
