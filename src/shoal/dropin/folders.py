"""A saved model's folder: a line of JSON in `metadata` and Parquet in `data`, on any file system."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import Row, SparkSession
from pyspark.sql.types import StructField, StructType


def columns(**types: Any) -> StructType:
    return StructType([StructField(name, kind) for name, kind in types.items()])


@dataclass(frozen=True)
class Folder:
    spark: SparkSession
    path: str

    @classmethod
    def of(cls, sc: Any, path: Any) -> "Folder":
        """From the arguments of the RDD API."""
        return cls(SparkSession(sc), os.fspath(path))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.spark, f"{self.path.rstrip('/')}/{name}")

    def write_metadata(self, metadata: dict[str, Any]) -> None:
        line = json.dumps(metadata, separators=(",", ":"))
        self.spark.createDataFrame(pa.table({"value": [line]})).write.text((self / "metadata").path)

    def write_data(self, rows: Any, schema: StructType | str | None = None) -> None:
        self.spark.createDataFrame(rows, schema).coalesce(1).write.parquet((self / "data").path)

    def write_arrays(self, arrays: dict[str, Any]) -> None:
        """For a model that has no form of Spark's."""
        archive = io.BytesIO()
        np.savez(archive, **arrays)
        self.write_data(pa.table({"npz": [archive.getvalue()]}))

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(np.load(io.BytesIO(self.rows()[0].npz), allow_pickle=False))

    def data(self) -> Any:
        return self.spark.read.parquet((self / "data").path)

    def rows(self) -> list[Row]:
        return self.data().collect()

    @contextmanager
    def reading(self, *classes: str) -> Iterator[dict[str, Any]]:
        """Give the metadata of a model of one of these classes, and name the folder in any complaint."""
        try:
            metadata = json.loads(self.spark.read.text((self / "metadata").path).collect()[0][0])
            if metadata["class"] not in classes:
                raise ValueError(f"it holds {metadata['class']}")
            yield metadata
        except (AnalysisException, ValueError) as error:
            raise ValueError(f"cannot load {self.path} as {classes[0]}: {error}") from None
        except (LookupError, TypeError, AttributeError, BadZipFile) as error:
            raise ValueError(f"cannot load {self.path} as {classes[0]}: it is damaged ({error!r})") from None


def in_order(rows: list[Row], index: str) -> list[Row]:
    """Parquet files may hold the rows in any order."""
    rows = sorted(rows, key=lambda row: row[index])
    if [row[index] for row in rows] != list(range(len(rows))):
        raise ValueError(f"its {index} column does not count from 0 without a gap")
    return rows
