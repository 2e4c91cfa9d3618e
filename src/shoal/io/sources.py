"""From what the user names (a file, folder, glob, URI or list) to files in a fixed order."""

from __future__ import annotations

import bz2
import glob
import gzip
import lzma
import os
import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa

from shoal.io.spill import naming_folder

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

PathLike = str | os.PathLike[str]

COMPRESSED_SUFFIXES = {".gz", ".gzip", ".bz2", ".xz", ".zst", ".lz4", ".zip"}
_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda raw: pa.CompressedInputStream(raw, "zstd"),
    b"\x04\x22\x4d\x18": lambda raw: pa.CompressedInputStream(raw, "lz4"),
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
}
# What Spark, Hadoop, Office and publishers leave beside the data.
_MARKER = re.compile(r"[_.]|~\$|(readme|licen[cs]e)(\.|$)|.*(\.crc|\.md|_\$folder\$)$", re.I)
# These tables keep replaced files beside current ones, and only their log tells which are which.
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Location:
    """One file, as it was when it was found."""

    name: str  # for messages
    path: str
    size: int
    modified: int | None
    filesystem: FileSystem | None = None  # None on this machine

    @property
    def suffix(self) -> str:
        """The suffix that tells the format: ``.csv`` for ``a.CSV.gz``."""
        return format_suffix(self.path)

    def has_changed(self) -> bool:
        if self.filesystem is not None:
            info = self.filesystem.get_file_info(self.path)
            return bool((info.size, info.mtime_ns) != (self.size, self.modified))
        try:
            now = os.stat(self.path)
        except FileNotFoundError:
            return True
        return (now.st_size, now.st_mtime_ns) != (self.size, self.modified)

    def check_unchanged(self) -> None:
        if self.has_changed():
            raise ValueError(f"{self.name} changed while it was in use; run again once nothing writes to it")

    @contextmanager
    def open(self, *, seekable: bool = False, temp_dir: str | None = None) -> Iterator[IO[bytes]]:
        """The file's bytes, decompressed; through `temp_dir` if they must be seekable. Damage is named."""
        self.check_unchanged()
        try:
            with ExitStack() as stack:
                raw = stack.enter_context(self._open_raw())
                stream = stack.enter_context(self._decompressed(raw))
                if seekable and stream is not raw:
                    stream = stack.enter_context(self._unpacked(stream, temp_dir))
                yield stream
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            self.check_unchanged()
            if getattr(error, "errno", None):
                raise
            raise self.damaged(error) from error
        except ValueError:
            self.check_unchanged()
            raise
        self.check_unchanged()

    def damaged(self, cause: object) -> ValueError:
        return ValueError(f"{self.name} is cut short or damaged: {str(cause).strip()}")

    def _unpacked(self, stream: IO[bytes], folder: str | None) -> IO[bytes]:
        with naming_folder(f"unpack {self.name}", folder), ExitStack() as on_failure:
            copy = on_failure.enter_context(tempfile.TemporaryFile(dir=folder))
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            on_failure.pop_all()
            return copy

    def _open_raw(self) -> Any:
        if self.filesystem is None:
            return open(self.path, "rb")
        return self.filesystem.open_input_file(self.path)

    def _decompressed(self, raw: Any) -> Any:
        magic = raw.read(6)
        raw.seek(0)
        if self.path.lower().endswith(".zip"):
            archive = zipfile.ZipFile(raw)
            members = [m for m in archive.namelist() if m[-1] != "/" and not _is_marker(m)]
            if len(members) != 1:
                raise ValueError(f"{self.name} holds {len(members)} files, not one; unzip it first")
            return archive.open(members[0])
        for start, decompress in _DECOMPRESSORS.items():
            if magic.startswith(start):
                return decompress(raw)
        return raw


def format_suffix(path: PathLike) -> str:
    name = PurePosixPath(os.fspath(path).lower())
    return (name.with_suffix("") if name.suffix in COMPRESSED_SUFFIXES else name).suffix


def find_files(source: PathLike | Sequence[PathLike]) -> list[Location]:
    """The files of a source: a list keeps its order, and a folder or glob is sorted naturally."""
    entries = [source] if isinstance(source, str | os.PathLike) else list(source)
    if not entries:
        raise ValueError("the list of files is empty")
    files = []
    for entry in [os.fspath(each) for each in entries]:
        found = _remote_files(entry) if re.match(r"\w\w+://", entry) else _local_files(entry)
        if not found:
            raise FileNotFoundError(f"found no data files in {_without_secrets(entry)}")
        files += sorted(found, key=lambda file: (_natural_key(file.path), file.path))
    return files


def _natural_key(path: str) -> list[Any]:
    """Sorts ``part-2`` before ``part-10``."""
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"([0-9]+)", path))]


def _is_marker(relative_path: str) -> bool:
    return any(_MARKER.match(part) for part in PurePosixPath(relative_path).parts)


def _refuse_logged_table(folder: str, is_folder: Callable[[str], bool]) -> None:
    for log, kind in _TABLE_LOGS.items():
        if is_folder(f"{folder}/{log}"):
            raise ValueError(
                f"{folder} is a {kind} table, whose files may hold deleted or older rows; "
                "read it through Spark, or give a list of its current files"
            )


def _local_files(entry: str) -> list[Location]:
    entry = entry if os.path.exists(entry) else os.path.expanduser(entry)
    if os.path.isdir(entry):
        _refuse_logged_table(entry, os.path.isdir)
        inside = glob.glob("**", root_dir=entry, recursive=True)
        paths = [os.path.join(entry, name) for name in inside if not _is_marker(name)]
        return [_local_file(path) for path in paths if not os.path.isdir(path)]
    if os.path.exists(entry) or not _WILDCARD.search(entry):
        return [_local_file(entry)]
    fixed = os.path.dirname(_WILDCARD.split(entry)[0]) or os.curdir
    _refuse_logged_table(fixed, os.path.isdir)
    matches = glob.glob(entry, recursive=True)
    kept = [path for path in matches if not _is_marker(os.path.relpath(path, fixed))]
    # `**` matches a folder and also the files in it.
    return list({file.path: file for path in kept for file in _local_files(path)}.values())


def _local_file(path: str) -> Location:
    try:
        info = os.stat(path)
    except FileNotFoundError:
        raise FileNotFoundError(f"{path} does not exist") from None
    if not stat.S_ISREG(info.st_mode):
        raise ValueError(f"{path} is a pipe or device, which can be read only once; save it first")
    return Location(path, os.path.abspath(path), info.st_size, info.st_mtime_ns)


def _without_secrets(uri: str) -> str:
    return re.sub(r"(?<=://)[^:/]*:[^@]*@|\?\w+=.*", "", uri)


def _remote_files(uri: str) -> list[Location]:
    from pyarrow import fs

    shown = _without_secrets(uri)
    try:
        filesystem, path = fs.FileSystem.from_uri(uri)
    except pa.ArrowException as error:
        raise ValueError(f"cannot open {shown}: {str(error).replace(uri, shown)}") from None
    folder = path.partition("*")[0].rpartition("/")[0] if "*" in path else path.rstrip("/")
    if "*" not in path and (info := filesystem.get_file_info(path)).is_file:
        return [Location(shown, path, info.size, info.mtime_ns, filesystem)]
    _refuse_logged_table(folder, lambda log: filesystem.get_file_info(log).type == fs.FileType.Directory)
    wildcards = re.escape(path.rstrip("/")).replace(r"\*\*/", "(.+/)?").replace(r"\*", "[^/]*")
    scheme = uri.partition("://")[0]
    return [
        Location(f"{scheme}://{info.path}", info.path, info.size, info.mtime_ns, filesystem)
        for info in filesystem.get_file_info(fs.FileSelector(folder, True, recursive=True))
        if info.is_file
        and re.fullmatch(f"{wildcards}(/.+)?", info.path)
        and not _is_marker(info.path[len(folder) + 1 :])
    ]
