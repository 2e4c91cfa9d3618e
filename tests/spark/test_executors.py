"""Files, caches, lost executors and limits."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from samples import B, U
from spark_fixtures import configured, vectors

import shoal
from shoal.data.block import Listed, Sums
from shoal.data.budget import usable_memory
from shoal.data.request import Request
from shoal.data.sources import as_source

pytest.importorskip("pyspark")
from shoal.data.spark import jobs
from shoal.data.spark.settings import Settings


def fit_folders(spark):
    return list(Path(spark.conf.get("spark.local.dir")).glob("*/shoal-*"))


def cached(spark):
    return set(spark.sparkContext._jsc.getPersistentRDDs())


def count_jobs(spark, name, action):
    spark.sparkContext.setJobGroup(name, name)
    action()
    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    return len(spark.sparkContext.statusTracker().getJobIdsForGroup(name))


def test_files_are_private_and_lost_ones_change_nothing(spark, on_executors):
    def lose_files(progress):
        (folder,) = fit_folders(spark)
        assert folder.stat().st_mode & 0o777 == 0o700
        if progress.iteration == 1:
            shutil.rmtree(folder / "667")
        elif progress.iteration == 2:
            (folder / "0" / "0" / "block").unlink()

    before, model = cached(spark), shoal.KMeans(8, init=U[:8], max_iter=4)
    expected = model.fit(U).cluster_centers_
    model.set_params(callback=lose_files).fit(vectors(spark, U, 3))
    np.testing.assert_allclose(model.cluster_centers_, expected, atol=1e-12)
    assert (fit_folders(spark), cached(spark)) == ([], before)


def test_a_failed_fit_releases_what_it_cached_and_nothing_else(spark, on_executors):
    def interrupt(progress):
        raise KeyboardInterrupt

    frame = vectors(spark, U, 2).cache()
    frame.count()
    before = cached(spark)
    with pytest.raises(KeyboardInterrupt):
        shoal.KMeans(8, init=U[:8], callback=interrupt).fit(frame)
    with pytest.raises(ValueError, match="row 2000"):
        shoal.KMeans(8).fit(frame.union(vectors(spark, np.full((1, 8), np.inf))))
    assert (fit_folders(spark), cached(spark)) == ([], before)
    frame.unpersist()


def test_scratch_outlives_a_task_and_tasks_keep_to_their_cores(spark, on_executors):
    def visit(block):
        import threading

        import threadpoolctl

        visits = block.scratch.take("visits")
        visits = np.zeros(1) if visits is None else visits
        visits += 1
        block.scratch.keep("visits", visits)
        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        return Listed([(block.start, int(visits[0]), max(pools), threading.current_thread().name)])

    with as_source(vectors(spark, B, 2)).open(Request()) as data:
        data.run(visit)
        assert data.run(visit).items == [(0, 2, 1, "MainThread"), (300, 2, 1, "MainThread")]


def test_summaries_too_large_for_the_driver_are_merged_on_the_executors_in_order(spark, monkeypatch):
    @dataclass
    class Bulky(Sums):
        starts: list
        values: np.ndarray

    def summarise(block, size):
        return Bulky([block.start], np.ones(size))

    received, collect = [], jobs.collect
    monkeypatch.setattr(
        "shoal.data.spark.jobs.collect", lambda *how: received.append(collect(*how)) or received[-1]
    )
    monkeypatch.setattr(spark.sparkContext.__class__, "defaultParallelism", 16)  # A task for each partition.
    frame = spark.range(160, numPartitions=16)
    with configured(spark, collectLimit="0", memory="4MB"), as_source(frame).open(Request()) as data:
        for size, n_pieces in (10, 16), (12_000, 16), (600_000, 2):
            total = data.run(partial(summarise, size=size))
            assert (total.starts, total.values[-1]) == (list(range(0, 160, 10)), 16)
            assert len(received[-1]) == n_pieces
        received.clear()
        data.run(partial(summarise, size=600_000))
        assert len(received) == 1


@pytest.mark.parametrize(
    ("heap", "result", "expected"),
    [("512", None, 512 << 20), ("16G", None, 8 << 30), ("3gb", "0", 3 << 30), ("2g", "1000000", 8_000_000)],
)
def test_the_budget_follows_the_drivers_heap_and_result_limit(spark, monkeypatch, heap, result, expected):
    given = {"spark.driver.memory": heap, "spark.driver.maxResultSize": result}
    monkeypatch.setattr(spark.conf, "get", given.get)  # A running driver's cannot be changed.
    assert Settings.of(spark, None).memory == min(expected, usable_memory())


def test_a_sample_of_a_quarter_of_the_heap_reaches_the_driver(spark, on_executors):
    def noise(block):
        return Listed([np.random.default_rng(block.start).random(16_000_000)])

    with as_source(spark.range(2, numPartitions=2)).open(Request()) as data:
        assert np.array_equal(data.run(noise).items[1], np.random.default_rng(1).random(16_000_000))


def test_rows_beyond_the_drivers_budget_stay_on_the_executors(spark):
    frame = vectors(spark, U, 2)
    with as_source(frame).open(Request()):
        assert fit_folders(spark) == []
    with configured(spark, memory="500kB"), as_source(frame).open(Request()) as data:
        assert (len(fit_folders(spark)), data.memory) == (1, 500_000)


def test_rows_that_change_when_spark_computes_them_again(spark, on_executors, tmp_path):
    def shorten(progress):
        (folder,) = fit_folders(spark)
        shutil.rmtree(folder)
        (tmp_path / "rows.csv").write_text("1\n2\n")
        spark.catalog.clearCache()

    np.savetxt(tmp_path / "rows.csv", U[:50, 0])
    with pytest.raises(ValueError, match="gave other rows"):
        shoal.KMeans(2, init=[[0], [0.01]], callback=shorten).fit(spark.read.csv(str(tmp_path), "x double"))
    assert fit_folders(spark) == []


def test_a_default_fit_takes_few_jobs(spark, on_executors):
    frame = vectors(spark, np.tile(B, (30, 1)), 2)
    assert count_jobs(spark, "default", lambda: shoal.KMeans(3, random_state=0).fit(frame)) <= 12


def test_executors_without_shoal_say_how_to_install_it(spark, on_executors, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['shoal'] = None\n")
    monkeypatch.setitem(spark.sparkContext.environment, "PYTHONPATH", str(tmp_path))
    before = cached(spark)
    with pytest.raises(ModuleNotFoundError, match=r"pip install '.\[spark\]'.*on every executor"):
        shoal.KMeans(3).fit(vectors(spark, B))
    assert cached(spark) == before


def test_a_killed_executor_changes_nothing(java, tmp_path):
    program = [sys.executable, Path(__file__).with_name("kill_an_executor.py")]
    ended = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True, timeout=280)
    assert ended.returncode == 0, ended.stderr[-3000:]
    result = json.loads(ended.stdout.splitlines()[-1])
    assert result["killed"] == 1
    expected = shoal.KMeans(8, init=U[:8], max_iter=5).fit(U)
    np.testing.assert_allclose(result["centers"], expected.cluster_centers_, atol=1e-12)
