"""A Spark DataFrame or RDD as a source of rows."""

import secrets
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.ml.functions import array_to_vector
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import arrow_udf
from pyspark.sql.pandas.types import from_arrow_type

from shoal.data.block import RowFunction
from shoal.data.dataset import Dataset, Source
from shoal.data.memory import MemoryDataset
from shoal.data.request import Request
from shoal.data.spark import jobs, rdds
from shoal.data.spark.dataset import SparkDataset
from shoal.data.spark.decoder import Decoder, to_struct
from shoal.data.spark.selection import Census, Selection, column_named
from shoal.data.spark.settings import Settings
from shoal.data.spark.tasks import CHANGED, Annotate


class SparkSource(Source):
    """`columns` names a DataFrame's features, in place of those that a request asks for."""

    def __init__(self, X: Any, columns: tuple[str, ...] | None = None) -> None:
        self._X, self._columns = X, columns

    def open(self, request: Request) -> Dataset:
        if isinstance(self._X, DataFrame):
            frame, request = self._X, self._with_columns(request)
        else:
            frame, request = rdds.to_frame(self._X, request), replace(request, columns=("features",))
        if frame.isStreaming:
            raise ValueError("a streaming DataFrame has no end, so fit on a static one; predict takes either")
        selection, settings = Selection(frame, request), Settings.of(frame.sparkSession, request.n_jobs)
        with ExitStack() as cleanup:
            if not (frame.storageLevel.useMemory or frame.storageLevel.useDisk):
                # The constant keeps Spark from sharing this cache with another fit, which would release it.
                own = F.lit(secrets.randbits(62)).alias(f"shoal_{secrets.token_hex(4)}")
                frame = frame.select(*map(column_named, selection.layout.needed), own).persist()
                cleanup.callback(frame.unpersist, blocking=True)
            census = selection.census(frame)
            rows = frame.select(selection.columns(census.any_sparse))
            if census.n_bytes <= settings.collect_limit:
                return _on_driver(rows.toArrow(), census, settings)
            return SparkDataset(rows, census, settings, cleanup)

    def annotate(self, request: Request, function: RowFunction) -> Any:
        """The DataFrame with the outputs as further columns, or an RDD of the outputs."""
        if not isinstance(self._X, DataFrame):
            return self._X.mapPartitions(jobs.shipped(rdds.AnnotateVectors(request, function)))
        return with_new_columns(self._X, self.outputs(request, function))

    def outputs(self, request: Request, function: RowFunction) -> dict[str, Column]:
        """The outputs as expressions over the DataFrame. Only the features leave the JVM."""
        request = self._with_columns(request)
        selection = Selection(self._X, request)
        if selection.vectors and request.n_features is None:
            width = selection.census(self._X.limit(1)).layout.schema.n_features
            selection = Selection(self._X, replace(request, n_features=width))
        task = Annotate(Decoder(selection.layout, either_kind=True), function)
        kinds = to_struct(task.outputs(selection.example)).type
        compute = arrow_udf(jobs.shipped(task), from_arrow_type(kinds))  # type: ignore[call-overload]
        computed = compute(F.struct(selection.columns(any_sparse=True)))
        columns = {field.name: computed[field.name] for field in kinds}
        lists = [field.name for field in kinds if pa.types.is_list(field.type)]
        return columns | {name: array_to_vector(columns[name]) for name in lists}

    def _with_columns(self, request: Request) -> Request:
        return request if self._columns is None else replace(request, columns=self._columns)


def with_new_columns(frame: DataFrame, columns: dict[str, Column]) -> DataFrame:
    present = {name.lower(): name for name in frame.columns}
    for name in columns:
        if name.lower() in present:
            raise ValueError(
                f"the DataFrame already has a column {present[name.lower()]!r}; rename or drop it"
            )
    return frame.select("*", *(column.alias(name) for name, column in columns.items()))


def _on_driver(table: pa.Table, census: Census, settings: Settings) -> Dataset:
    if len(table) != census.n_rows:
        raise ValueError(CHANGED)
    decoder = Decoder(census.layout)
    data = MemoryDataset(
        lambda first, stop: decoder.block(table[first:stop], first),
        census.n_rows,
        census.n_bytes,
        census.layout.schema,
        settings.n_jobs,
    )
    # What a fit computes and keeps must not depend on where the rows happen to be.
    data.in_memory, data.memory = False, settings.memory
    return data
