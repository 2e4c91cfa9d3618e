"""Running a job's passes on Spark: finding the master, and reading the vectors on the executors."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from shoal.io.sequencefile.table import VectorFile
from shoal.io.sources import Location
from shoal.io.table_file import ReadOptions
from shoal.io.tables import Table


def configured_master() -> str | None:
    """The master, or the Spark Connect address, that `spark-submit` would use."""
    if found := os.environ.get("SPARK_REMOTE") or os.environ.get("MASTER"):
        return found
    home = os.environ.get("SPARK_HOME")
    folder = os.environ.get("SPARK_CONF_DIR") or (home and Path(home, "conf"))
    if not folder or not (defaults := Path(folder, "spark-defaults.conf")).is_file():
        return None
    masters = re.findall(
        r"^\s*spark\.(?:master|remote)[\s=]+(\S+)", defaults.read_text("latin-1"), re.MULTILINE
    )
    return masters[-1] if masters else None


@dataclass(frozen=True)
class _Read:
    """From the numbers of files to their vectors."""

    files: list[Location]

    def __call__(self, numbers: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in numbers:
            for number in batch["id"].to_pylist():
                for vectors in VectorFile(self.files[number], ReadOptions()).cells(["features"]):
                    yield from vectors.to_batches()


@contextmanager
def vectors_on_spark(table: Table, master: str) -> Iterator[Any]:
    """A DataFrame of the table's vectors, with one partition for each file."""
    try:
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession
        from pyspark.sql.pandas.types import from_arrow_schema

        from shoal.data.spark.jobs import shipped
    except ImportError:
        raise ValueError(
            f"the Spark master {master} is configured, but PySpark is not installed; "
            "install shoal[spark], or add -xm sequential"
        ) from None
    if master.startswith("local"):  # Spark would start whichever Python comes first on the path.
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    session = running = SparkSession.getActiveSession()
    schema = next(table.cells(["features"])).schema
    try:
        if session is None:
            builder = SparkSession.builder.appName("shoal mahout")
            session = (builder.remote if master.startswith("sc://") else builder.master)(master).getOrCreate()
        numbers = session.range(len(table.files), numPartitions=len(table.files))
        yield numbers.mapInArrow(shipped(_Read(table.files)), from_arrow_schema(schema))
    except (PySparkException, Py4JError, ModuleNotFoundError) as error:
        if cause := re.search(r"^(?:ValueError|FileNotFoundError): (.*)", str(error), re.MULTILINE):
            raise ValueError(cause[1]) from None
        untraced = " ".join(str(error).partition("\n\tat ")[0].split())
        raise ValueError(f"Spark at {master} failed: {untraced}") from None
    finally:
        if session and not running:
            session.stop()
