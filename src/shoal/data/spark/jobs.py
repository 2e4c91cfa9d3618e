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
from pyspark.sql.types import BinaryType, LongType, StructType

import shoal
from shoal.data.spark.tasks import Piece, Task

_PIECES = StructType().add("start", LongType()).add("stop", LongType()).add("value", BinaryType())

_HOW_TO_INSTALL = (
    f"Run `pip install 'shoal[spark]=={shoal.__version__}'` on every executor and set PYSPARK_PYTHON to that "
    "Python, or ship a packed environment with `spark-submit --archives`"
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


def collect(pieces: DataFrame) -> list[Piece]:
    """Run the job. Gives the pieces in the rows' order, or raises the first error among them."""
    rows = sorted(explained(pieces.collect), key=itemgetter(0), reverse=True)
    collected = []
    while rows:  # Large summaries are then held once, not twice.
        start, stop, value = rows.pop()
        collected.append(Piece(start, stop, pickle.loads(value), len(value)))
        if isinstance(collected[-1].value, Exception):
            raise collected[-1].value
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
