"""Running work side by side, with results that never depend on the number of threads."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import joblib
import threadpoolctl


@cache
def _cores() -> int:
    return joblib.cpu_count()  # It knows affinity masks and container quotas.


def thread_count(n_jobs: int | None) -> int:
    """None is every usable core, capped by OMP_NUM_THREADS; -1 is every core, -2 all but one."""
    if n_jobs is None:
        cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return min(_cores(), int(cap)) if cap.isdigit() and int(cap) > 0 else _cores()
    return n_jobs if n_jobs > 0 else max(_cores() + 1 + n_jobs, 1)


class Threads:
    """One dataset's threads. Nothing is global, so forks and simultaneous fits need no care."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._pool: ThreadPoolExecutor | None = None

    def feed(
        self,
        work: Callable[[Any], Any],
        items: Iterable[Any],
        accept: Callable[[Any], None],
        brief: bool = False,
        patient: bool = True,
    ) -> None:
        """Call `accept(work(item))` for each item: `work` side by side, and `accept` in the items' order.

        The calling thread only waits, so that Ctrl-C is felt at once. If the work is `brief` it joins in,
        which saves a hand-over. `patient` threads wait for a slow item rather than pile up later results.
        """
        helpers = self.count - brief
        if helpers == 0:
            for item in items:
                accept(work(item))
            return
        self._pool = self._pool or ThreadPoolExecutor(self.count, thread_name_prefix="shoal")
        line = _Line(work, items, accept, backlog=self.count if patient else sys.maxsize)
        try:
            started = [self._pool.submit(line.serve) for _ in range(helpers)]
            if brief:
                line.serve()
            for helper in started:
                if not (brief and helper.cancel()):
                    helper.result()
        finally:
            line.stop()
        if line.errors:
            raise line.errors[min(line.errors)]

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=False)
            self._pool = None


class _Line:
    """Items that threads take in turn, and finished results that wait for earlier ones."""

    def __init__(
        self, work: Callable[[Any], Any], items: Iterable[Any], accept: Callable[[Any], None], backlog: int
    ) -> None:
        self._work, self._items, self._accept, self._backlog = work, iter(items), accept, backlog
        self._taking, self._finishing = threading.Lock(), threading.Condition(threading.Lock())
        self._taken = self._accepted = 0
        self._waiting: dict[int, Any] = {}
        self._stopped = False
        #: By the item's number, so that the error raised does not depend on timing.
        self.errors: dict[int, Exception] = {}

    def serve(self) -> None:
        number = 0
        try:
            while not self._stopped:
                with self._taking:
                    number, self._taken = self._taken, self._taken + 1
                    item = next(self._items, self)
                if item is self:
                    return
                self._waiting[number] = self._work(item)
                del item
                self._accept_in_order()
        except Exception as error:
            self.errors[number] = error
            self.stop()

    def _accept_in_order(self) -> None:
        with self._finishing:
            while self._accepted in self._waiting and not self._stopped:
                self._accept(self._waiting.pop(self._accepted))
                self._accepted += 1
            self._finishing.notify_all()
            while len(self._waiting) >= self._backlog and not self._stopped:
                self._finishing.wait()

    def stop(self) -> None:
        self._stopped = True
        with self._finishing:
            self._finishing.notify_all()


class _BlasLimit:
    """BLAS has one setting for the process, so simultaneous fits share one limit."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.limit: Any = None


_blas = _BlasLimit()


@cache
def _blas_libraries() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS from starting threads of its own under shoal's."""
    with _blas.lock:
        _blas.users += 1
        if _blas.users == 1:
            _blas.limit = _blas_libraries().limit(limits=1)
    try:
        yield
    finally:
        with _blas.lock:
            _blas.users -= 1
            if _blas.users == 0:
                _blas.limit.restore_original_limits()
