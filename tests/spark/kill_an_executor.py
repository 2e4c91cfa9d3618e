"""Fit on two executor processes, and kill one that holds rows. It needs a JVM of its own."""

import json
import os
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyspark
from pyspark.sql import SparkSession

import shoal

# The workers keep their logs under SPARK_HOME, which must not be the installed package.
for name in ["bin", "jars", "python"]:
    Path(name).symlink_to(Path(pyspark.__file__).with_name(name))
os.environ |= {"SPARK_HOME": os.getcwd(), "SPARK_SCALA_VERSION": "2.13", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}
Path("RELEASE").touch()
Path("local").mkdir()
settings = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.local.dir": os.path.abspath("local"),
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.cores.max": "2",
    "spark.sql.execution.arrow.localRelationThreshold": "0",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "1000",
    "spark.shoal.collectLimit": "0",
}
spark = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
killed = []


def kill(progress):
    if progress.iteration == 2:
        (driver,) = psutil.Process().children()
        executors = [each for each in driver.children() if each.name() == "java"]
        killed.append(next(each for each in executors if each.children()))  # It has Python workers.
        killed[0].kill()


X = np.random.default_rng(9).random((2000, 8))
model = shoal.KMeans(8, init=X[:8], max_iter=5, callback=kill)
try:
    model.fit(spark.createDataFrame(pa.table({"features": list(X)})))
finally:
    spark.stop()
print(json.dumps({"killed": len(killed), "centers": model.cluster_centers_.tolist()}))
