"""Files, caches, lost executors and limits."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import B, U
from spark_fixtures import configured, vectors

import shoal
from shoal.data.block import Listed
from shoal.data.request import Request
from shoal.data.sources import as_source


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


def test_large_summaries_are_merged_on_the_executors_in_order(spark):
    def positions(block):
        return Listed([(block.start, bytes(100_000))])

    frame = spark.range(90, numPartitions=9)
    with configured(spark, collectLimit="0", memory="2MB"), as_source(frame).open(Request()) as data:
        first = count_jobs(spark, "unknown size", lambda: data.run(positions))
        assert count_jobs(spark, "known size", lambda: data.run(positions)) == first + 1
        assert [start for start, _ in data.run(positions).items] == list(range(0, 90, 10))


def test_rows_beyond_the_drivers_budget_stay_on_the_executors(spark):
    frame = vectors(spark, U, 2)
    with as_source(frame).open(Request()):
        assert fit_folders(spark) == []
    with configured(spark, memory="500kB"), as_source(frame).open(Request()) as data:
        assert (len(fit_folders(spark)), data.memory) == (1, 500_000)


def test_a_default_fit_takes_few_jobs(spark, on_executors):
    frame = vectors(spark, np.tile(B, (30, 1)), 2)
    assert count_jobs(spark, "default", lambda: shoal.KMeans(3, random_state=0).fit(frame)) <= 12


def test_executors_without_shoal_say_how_to_install_it(spark, on_executors, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['shoal'] = None\n")
    monkeypatch.setitem(spark.sparkContext.environment, "PYTHONPATH", str(tmp_path))
    before = cached(spark)
    with pytest.raises(ModuleNotFoundError, match=r"pip install 'shoal\[spark\]==.*on every executor"):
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
