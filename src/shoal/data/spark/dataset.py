"""Passes as Spark jobs."""

import math
import secrets
from bisect import bisect_right
from collections import Counter
from contextlib import ExitStack, suppress
from operator import attrgetter
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from shoal.data.block import Pass, S
from shoal.data.dataset import After, Dataset
from shoal.data.spark import jobs
from shoal.data.spark.decoder import Decoder
from shoal.data.spark.pieces import Piece, Withheld, joined
from shoal.data.spark.selection import Census
from shoal.data.spark.settings import JOB_SHARE, Settings
from shoal.data.spark.tasks import CHANGED, Clear, Merge, Rationed, RunPass, Stage, Task

_ATTEMPTS = 3
_INSTALMENTS = 8
_FEW_PIECES = 3


class SparkDataset(Dataset):
    """Rows converted once into files on the executors. The truth stays in Spark's cache and lineage.

    A pass runs over a cached index with one row for each partition, so Spark sends each task to the executor
    that holds its files. If that executor is lost, so is its part of the index, and computing that part
    again writes the files again. Partitions whose files turn out to be elsewhere are rerun from their rows.
    """

    def __init__(self, rows: DataFrame, census: Census, settings: Settings, cleanup: ExitStack) -> None:
        """`rows` are the layout's columns, cached. If all goes well, `close` takes over `cleanup`."""
        self.schema, self.n_rows = census.layout.schema, census.n_rows
        self.memory, self.n_jobs = settings.memory, settings.n_jobs
        self._rows = rows.withColumn("partition", F.spark_partition_id())
        self._stage = Stage(secrets.token_hex(8), Decoder(census.layout), census.spans)
        self._settings = settings
        self._care: Counter[type] = Counter()
        # Every task costs about 10 ms in every pass, so many small partitions share one.
        sharing = self._rows if settings.tasks is None else self._rows.coalesce(settings.tasks)
        self._index = jobs.apply(self._stage, sharing).persist()
        self._indexed, self._strays = False, True
        cleanup.callback(self._index.unpersist, blocking=True)
        cleanup.callback(self._clear)
        staged = jobs.collect(self._index)
        if sum(piece.stop - piece.start for piece in staged) != self.n_rows:
            raise ValueError(CHANGED)
        self._indexed, self._strays = True, False
        self._cleanup = cleanup.pop_all()

    def run(self, a_pass: Pass[S]) -> S:
        pieces = self._summaries(RunPass(self._stage.fit, a_pass), self._index)
        for _ in range(_ATTEMPTS):
            if not (missing := self._missing(pieces)):
                break
            self._strays = True
            rows = self._rows.where(F.col("partition").isin(missing))
            pieces += self._summaries(RunPass(self._stage.fit, a_pass, self._stage), rows)
            pieces.sort(key=attrgetter("start"))
        if self._missing(pieces):
            raise ValueError(CHANGED)
        return next(joined(pieces)).value

    def close(self) -> None:
        self._cleanup.close()

    def _summaries(self, task: RunPass, source: DataFrame) -> list[Piece]:
        """Collect the pieces. If they are too large for the driver, run the pass again with more care."""
        while True:
            pieces = self._collect(task, source, self._care[_kind_of(task.a_pass)])
            if not any(isinstance(piece.value, Withheld) for piece in pieces):
                return pieces
            self._care[_kind_of(task.a_pass)] += 1

    def _collect(self, task: Task, source: DataFrame, care: int) -> list[Piece]:
        """The first degree of `care` fetches in instalments, and each further one adds a level of merging."""
        count = len(self._stage.spans)
        for _ in range(care - 1):
            count = math.isqrt(count)
            group = F.floor(F.col("start") / math.ceil(self.n_rows / count)).cast("int")
            source = jobs.apply(task, source).repartitionById(count, group)
            task, source = Merge(), source.sortWithinPartitions("start", "chunk")
        instalments = _INSTALMENTS if care else 1
        if not care or count > _FEW_PIECES:
            # Some summaries have one size and others grow with the rows, so each kind gets half.
            half = instalments * JOB_SHARE * self.memory / 2
            task = Rationed(task, half / count, half / self.n_rows)
        return jobs.collect(jobs.apply(task, source), instalments)

    def _missing(self, pieces: list[Piece]) -> list[int]:
        """The partitions that no piece covers."""
        starts, stops = [piece.start for piece in pieces], [0, *(piece.stop for piece in pieces)]
        spans = self._stage.spans.items()
        return [partition for partition, (start, _) in spans if stops[bisect_right(starts, start)] <= start]

    def _clear(self) -> None:
        """Delete the files: where the index is, and on every executor if some may lie elsewhere."""
        visits = [self._index] if self._indexed else []
        if self._strays:
            count = 4 * (self._settings.tasks or len(self._stage.spans))
            visits.append(self._rows.sparkSession.range(count, numPartitions=count))
        for frame in visits:
            with suppress(Exception):  # That must not hide a fit's own error, and Spark deletes what is left.
                jobs.collect(jobs.apply(Clear(self._stage.fit), frame))


def _kind_of(a_pass: Any) -> type:
    return _kind_of(a_pass.function) if isinstance(a_pass, After) else type(a_pass)
