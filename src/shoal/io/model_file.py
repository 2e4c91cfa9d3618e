"""The model file: a zip of one JSON manifest and `.npy` arrays, which opens without running any code."""

import dataclasses
import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from shoal.io.atomic import replacing

FORMAT_VERSION = 1
_MANIFEST = "manifest.json"


def write_model(path: str | os.PathLike[str], estimator: str, contents: Mapping[str, Any]) -> None:
    """Store plain values, arrays, lists, tuples, dictionaries and dataclasses under an estimator's name."""
    arrays: list[np.ndarray] = []
    encoded = {name: _encode(value, arrays) for name, value in contents.items()}
    manifest = {"format": "shoal", "version": FORMAT_VERSION, "estimator": estimator, "contents": encoded}
    # Members are not compressed, so none can unpack to more than the file's size. Their date is
    # ZipInfo's fixed default, so the same model gives the same bytes.
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


class NewerFormatError(ValueError):
    """The file is whole, but was written by a later shoal."""


@contextmanager
def reading_model(
    path: str | os.PathLike[str], record_types: Callable[[str], Mapping[str, type]]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the estimator's name and the contents. Errors, in the caller's block too, name a damaged file.

    `record_types(estimator)` gives the only dataclasses that the file may build.
    """
    with open(path, "rb") as file:
        try:
            archive = _Archive(zipfile.ZipFile(file), room=os.fstat(file.fileno()).st_size)
            manifest = json.loads(archive.open(_MANIFEST).read())
            if manifest["format"] != "shoal":
                raise ValueError("its manifest is another program's")
            if manifest["version"] > FORMAT_VERSION:
                raise NewerFormatError(
                    f"{path} has model format {manifest['version']}, and this shoal reads up to "
                    f"{FORMAT_VERSION}; upgrade shoal"
                )
            records = record_types(manifest["estimator"])
            contents = {name: _decode(v, archive, records) for name, v in manifest["contents"].items()}
            yield manifest["estimator"], contents
        except NewerFormatError:
            raise
        except _DAMAGE as error:
            cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is damaged or is not a shoal model: {cause}") from error


_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
)


@dataclasses.dataclass
class _Archive:
    """A zip whose members may together hold no more than `room` bytes."""

    members: zipfile.ZipFile
    room: int

    def open(self, name: str) -> Any:
        self.room -= self.members.getinfo(name).file_size
        if self.room < 0:
            raise ValueError(f"{name} unpacks to more than the size of the whole file")
        return self.members.open(name)

    def array(self, name: str) -> np.ndarray:
        # Reading to the end checks the checksum, before anything in the header is believed.
        member = self.open(name)
        data = bytearray(member.read())
        member.seek(0)
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        return np.frombuffer(data, dtype, offset=member.tell()).reshape(shape).copy()


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """JSON for a value. Whatever JSON lacks becomes an object whose one key names the kind."""
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return {"objects": _encode(value.tolist(), arrays)}
        arrays.append(np.asarray(value, order="C"))
        return {"array": f"{len(arrays) - 1}.npy"}
    if isinstance(value, np.generic):
        return _encode(value.item(), arrays)
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"pairs": _encode([list(pair) for pair in value.items()], arrays)}
    if dataclasses.is_dataclass(value):
        fields = {
            f.name: _encode(getattr(value, f.name), arrays) for f in dataclasses.fields(value) if f.init
        }
        return {"record": [type(value).__name__, fields]}
    raise ValueError(f"a model file cannot hold {value!r}, which is a {type(value).__name__}")


def _decode(value: Any, archive: _Archive, records: Mapping[str, type]) -> Any:
    if isinstance(value, list):
        return [_decode(item, archive, records) for item in value]
    if not isinstance(value, dict):
        return value
    [(kind, body)] = value.items()
    if kind == "array":
        return archive.array(body)
    if kind == "record":
        name, fields = body
        return records[name](**{field: _decode(v, archive, records) for field, v in fields.items()})
    build: dict[str, Callable[[Any], Any]] = {
        "objects": lambda items: np.array(items, dtype=object),
        "float": float,
        "tuple": tuple,
        "pairs": dict,
    }
    return build[kind](_decode(body, archive, records))
