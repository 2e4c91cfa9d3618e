"""Sending tasks to the executors, and reading what they return."""

import pickle
import re
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.errors import PythonException
from pyspark.sql import DataFrame
from pyspark.sql.types import BinaryType, LongType, StructField, StructType

import shoal
from shoal.data.spark.pieces import Piece, from_rows
from shoal.data.spark.tasks import Task

_PIECES = StructType(
    [
        *(StructField(name, LongType()) for name in ("start", "stop", "chunk")),
        StructField("value", BinaryType()),
    ]
)

_HOW_TO_INSTALL = (
    f"Run `pip install '.[spark]'` in a clone of shoal {shoal.__version__} on every executor and set "
    "PYSPARK_PYTHON to that Python, or ship a packed environment with `spark-submit --archives`"
)


def shipped(task: Callable[[Iterator[Any]], Iterator[Any]]) -> Callable[[Iterator[Any]], Iterator[Any]]:
    """The task inside a function that Spark pickles whole, and that can therefore explain a missing shoal."""
    payload, version, advice = cloudpickle.dumps(task), shoal.__version__, _HOW_TO_INSTALL

    # `arrow_udf` reads these hints to tell what kind of function it has.
    def shoal_task(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
        try:
            from shoal import __version__ as found
        except ImportError:
            raise ModuleNotFoundError(f"No module named 'shoal'. {advice}") from None
        if found != version:
            raise ModuleNotFoundError(f"This executor has shoal {found}. {advice}")
        yield from pickle.loads(payload)(batches)

    return shoal_task


def apply(task: Task, frame: DataFrame) -> DataFrame:
    """The task's pieces for each of the frame's partitions, lazily."""
    return frame.mapInArrow(shipped(task), _PIECES)


def collect(pieces: DataFrame, instalments: int = 1) -> list[Piece]:
    """Run the job. Gives the pieces in the rows' order, or raises the first error among them.

    With several `instalments`, they wait in a shuffle and cross the driver's heap a part at a time.
    """
    if instalments == 1:
        rows = explained(pieces.collect)
    else:
        rows = explained(lambda: list(pieces.repartition(instalments, "start", "chunk").toLocalIterator()))
    rows.sort(key=itemgetter(0, 1, 2), reverse=True)
    collected = list(
        from_rows(rows.pop() for _ in range(len(rows)))
    )  # Large summaries are held once, not twice.
    for piece in collected:
        if piece.failed:
            raise piece.value
    return collected


def explained(action: Callable[[], Any]) -> Any:
    """The action's result. If an executor lacks a module, a short error replaces Spark's long one."""
    try:
        return action()
    except PythonException as error:
        lacking = (
            r"No module named '(shoal|numba|numpy|pandas|pyarrow|scipy)'|This executor has shoal \S+(?=\.)"
        )
        if found := re.search(lacking, str(error)):
            raise ModuleNotFoundError(f"{found[0]}. {_HOW_TO_INSTALL}") from None
        raise
