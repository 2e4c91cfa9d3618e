"""One real Spark session on loopback, which also serves Spark Connect."""

import os
import shutil
import socket
import sys
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        if {"spark", "java"} & set(item.fixturenames):
            item.add_marker(pytest.mark.spark)
        if item.get_closest_marker("spark"):
            item.add_marker(pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"))


@pytest.fixture(scope="session")
def java():
    """What any process needs to start Spark."""
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        give_up("Spark needs Java 17 or later, and none is installed")
    try:
        import pyspark  # noqa: F401
    except ImportError:
        give_up("PySpark is not installed; install shoal[spark]")
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}


@pytest.fixture(scope="session")
def spark(java, tmp_path_factory):
    from pyspark.sql import SparkSession

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        free_port = probe.getsockname()[1]
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": "2",
        "spark.local.dir": str(tmp_path_factory.mktemp("spark")),
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        # Tests are too short for the optimising compiler to repay its time.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(free_port),
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def _connect_session(spark):
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession(f"sc://127.0.0.1:{spark.conf.get('spark.connect.grpc.binding.port')}")
    yield session
    session.client.release_session()
    session.client.close()


@pytest.fixture
def connect(_connect_session, monkeypatch):
    """A Spark Connect session. PySpark's functions serve it, and not `spark`, during the test."""
    from pyspark.sql.connect.session import SparkSession

    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    monkeypatch.setattr(SparkSession, "_default_session", _connect_session)
    return _connect_session


@contextmanager
def configured(session, **settings):
    """Set shoal's own Spark settings for a while."""
    for name, value in settings.items():
        session.conf.set(f"spark.shoal.{name}", value)
    try:
        yield
    finally:
        for name in settings:
            session.conf.unset(f"spark.shoal.{name}")


@pytest.fixture
def on_executors(spark):
    """Run every pass as a Spark job, however small the data."""
    with configured(spark, collectLimit="0"):
        yield


def spread(session, table, partitions=1):
    """The table's rows, in order, in so many partitions of about one size."""
    table, size = pa.table(table), "spark.sql.execution.arrow.maxRecordsPerBatch"
    session.conf.set("spark.sql.execution.arrow.localRelationThreshold", "0")  # A partition for each batch.
    session.conf.set(size, str(max(-(-len(table) // partitions), 1)))
    try:
        return session.createDataFrame(table)
    finally:
        session.conf.unset(size)
        session.conf.unset("spark.sql.execution.arrow.localRelationThreshold")


def vectors(session, X, partitions=1, **columns):
    """X as the `Vector` column "features", beside the other columns."""
    from pyspark.ml.functions import array_to_vector

    lists = pa.array(list(np.asarray(X, np.float64)), pa.list_(pa.float64()))
    frame = spread(session, {"features": lists, **columns}, partitions)
    return frame.withColumn("features", array_to_vector("features"))
