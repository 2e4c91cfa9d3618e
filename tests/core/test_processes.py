"""Start-up, the compile cache, forks, threads and Ctrl-C."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import rng

from shoal import KMeans
from shoal.data.threads import Threads, thread_count

MANY_BLOCKS = rng(9).random((20_000, 8))
ONE_KERNEL = """
import numpy as np
from shoal.kernels.draws import _fill_uniform, uniform
print(uniform(1, np.arange(1))[0], len(_fill_uniform.stats.cache_hits))
"""


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, text=True, capture_output=True, check=True
    ).stdout.split()


def test_importing_shoal_loads_nothing_heavy():
    assert python("import sys, shoal; print({'numpy', 'numba', 'sklearn'} & set(sys.modules))") == ["set()"]


def test_passes_do_not_load_scikit_learn():
    assert python("import sys, shoal.cluster.kmeans.fit; print('sklearn' in sys.modules)") == ["False"]


def test_the_compile_cache_is_reused_mended_and_optional(tmp_path):
    def run(folder=tmp_path):
        return python(ONE_KERNEL, NUMBA_CACHE_DIR=str(folder))

    draw, hits = run()
    assert (hits, run()) == ("0", [draw, "1"])
    for cached in tmp_path.rglob("*.nb?"):
        cached.write_bytes(b"")
    assert (run(), run()) == ([draw, "0"], [draw, "1"])
    assert run(cached / "cannot be a folder") == [draw, "0"]


def centers(_=None):
    return KMeans(20, random_state=0, n_jobs=2).fit(MANY_BLOCKS).cluster_centers_


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_children_and_threads_fit_the_same_model():
    expected = centers()
    with multiprocessing.get_context("fork").Pool(1) as children:
        assert_array_equal(children.apply_async(centers).get(60), expected)
    with ThreadPoolExecutor(4) as threads:
        for found in threads.map(centers, range(4)):
            assert_array_equal(found, expected)


def test_ctrl_c_does_not_wait_for_work_in_hand():
    release, finished = threading.Event(), []

    def work(item):
        if item == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait(60)
        finished.append(item)

    with pytest.raises(KeyboardInterrupt):
        Threads(1).feed(work, range(100), lambda _: None)
    assert not finished
    release.set()


def test_results_are_accepted_in_order_and_the_first_error_wins():
    accepted = []
    Threads(4).feed(lambda n: np.ones(100_000 * (n % 3)).sum() * 0 + n, range(200), accepted.append)
    assert accepted == list(range(200))
    with pytest.raises(KeyError, match="50"):
        Threads(4).feed(dict.fromkeys(range(50)).__getitem__, range(200), accepted.append)


def test_omp_num_threads_caps_the_default(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3)) == (1, 3)
