import os
import signal
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# A shell's background job ignores these signals, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

pytest_plugins = [path.stem for path in Path(__file__).parent.glob("*_fixtures.py")]


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Spark tests share one worker, and so one JVM."""
    for item in items:
        if "java" in item.fixturenames or item.get_closest_marker("spark"):
            item.add_marker(pytest.mark.xdist_group("spark"))
    return (yield)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not part of the project."""
    folder = Path(os.environ.get("SHOAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no public data in {folder}; set SHOAL_DATA")
    return folder


@pytest.fixture
def peak_memory():
    """A function that gives the most bytes allocated during a call, once its kernels have compiled."""

    def measure(call):
        call()
        tracemalloc.start()
        try:
            call()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measure
