"""The decorators that compile kernels, and their disk cache."""

import hashlib
import logging
import os
import pickle
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

compile_log = logging.getLogger("shoal.compile")


def kernel(function: Function) -> Function:
    """Compile a function that Python calls and that allocates nothing.

    Without allocation there is no reference counting, which would otherwise sit in the inner loops.
    """
    return _cached(numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)(function))


def allocating_kernel(function: Function) -> Function:
    """Compile a function that Python calls and that creates arrays, at some cost in compile time."""
    return _cached(numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function))


def inline(function: Function) -> Function:
    """Compile a step that only kernels call. It allocates nothing and melts into its caller."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(error_model="numpy", forceinline=True, **options)(function)


class _OptionalCache(FunctionCache):
    """A cache whose damaged files and full disk cost a compilation, never an error."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            loaded = super().load_overload(signature, context)
        except (EOFError, pickle.UnpicklingError, OSError):
            loaded = None
            with suppress(OSError):
                self.flush()
        # Two processes that compile at once can file one signature's code under the other's name.
        if loaded is not None and loaded.signature.args == tuple(signature):
            return loaded
        compile_log.info("compiling %s", self._name)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def _cached(dispatcher: Any) -> Any:
    folder = _cache_folder(Path(dispatcher.py_func.__code__.co_filename))
    if folder is not None:
        # Numba fixes the folder here, so other libraries keep their own.
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            dispatcher._cache = _OptionalCache(dispatcher.py_func)
        finally:
            numba.config.CACHE_DIR = usual
    return dispatcher


@cache
def _cache_folder(source: Path) -> Path | None:
    """A writable folder named after the source, or None in a zip file or under a read-only home."""
    try:
        root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(root, "shoal", f"{source.stem}-{_fingerprint(source)}")
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return None
    return folder


@cache
def _fingerprint(source: Path) -> str:
    """Numba watches only a kernel's own file, so hash the kernel modules that it imports too."""
    text = source.read_bytes()
    statements = re.findall(rb"^from shoal\.kernels(?:\.(\w+) import| import ([\w, ]+))", text, re.MULTILINE)
    names = re.findall(rb"\w+", b" ".join(module or listed for module, listed in statements))
    imported = [Path(__file__).with_name(f"{name.decode()}.py") for name in names]
    hashes = "".join(_fingerprint(path) for path in imported if path.exists())
    return hashlib.sha256(text + hashes.encode()).hexdigest()[:16]
