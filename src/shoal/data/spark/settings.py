"""What the Spark session allows a fit."""

from dataclasses import dataclass
from string import ascii_lowercase, digits

from pyspark.sql import SparkSession

from shoal.data.budget import parse_bytes, usable_memory
from shoal.data.threads import thread_count

_USUAL_COLLECT_LIMIT = 128 << 20
#: The JVM holds several copies of what a job returns, so that may take only this share of the budget.
JOB_SHARE = 1 / 16


@dataclass(frozen=True)
class Settings:
    #: The bytes that the driver may spend on gathered rows and on models.
    memory: int
    #: Rows that take no more than this are fitted on the driver, where a pass costs less than starting a job.
    collect_limit: int
    #: Threads on the driver.
    n_jobs: int | None
    #: The most tasks that are worth running in a pass, or None under Spark Connect, which does not tell.
    tasks: int | None

    @classmethod
    def of(cls, spark: SparkSession, n_jobs: int | None) -> "Settings":
        given = spark.conf.get("spark.shoal.memory", None)
        memory = parse_bytes(given) if given else _driver_memory(spark)
        limit = spark.conf.get("spark.shoal.collectLimit", None)
        wanted = _USUAL_COLLECT_LIMIT if limit is None else 0 if limit.strip() == "0" else parse_bytes(limit)
        collect_limit = min(wanted, int(JOB_SHARE * memory))
        if type(spark).__module__.startswith("pyspark.sql.connect"):
            return cls(memory, collect_limit, n_jobs, None)
        context = spark.sparkContext
        cores = context.defaultParallelism
        # A cluster may grow, and its machines differ in speed.
        tasks = cores if str(context.master).partition("[")[0] == "local" else max(3 * cores, 64)
        return cls(memory, collect_limit, n_jobs or min(cores, thread_count(None)), tasks)


def _driver_memory(spark: SparkSession) -> int:
    """Whatever reaches Python has passed through the driver's heap."""
    heap = _jvm_bytes(spark.conf.get("spark.driver.memory", None) or "1g", unit="m")
    result = _jvm_bytes(spark.conf.get("spark.driver.maxResultSize", None) or "1g", unit="b")
    # A job then returns about half of what Spark allows, at most.
    return min(heap, 8 * result or heap, usable_memory())


def _jvm_bytes(size: str, unit: str) -> int:
    """Spark's units are powers of 1,024. A bare number counts in `unit`."""
    size = size.strip().lower()
    return int(size.rstrip(ascii_lowercase)) << 10 * "bkmgtp".index((size.lstrip(digits) or unit)[0])
