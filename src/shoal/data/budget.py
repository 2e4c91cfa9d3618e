"""How much memory there is, and scratch that stays within a share of it."""

import re
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from shoal.data.block import Scratch

_CONTAINER_LIMITS = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]


@cache
def usable_memory() -> int:
    """The bytes that this process may use: the machine's, or less under a container's or a shell's limit."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def parse_bytes(size: int | str) -> int:
    """A count of bytes from a number or from text such as "512MB", "1.5 GiB" or "2g"."""
    match = re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match or float(match[1]) == 0:
        raise ValueError(f"memory={size!r} is not a size; give one such as '512MB' or '4GB'")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))


class Budget:
    """Bytes that several threads draw on."""

    def __init__(self, n_bytes: int) -> None:
        self.left, self._lock = n_bytes, threading.Lock()

    def spend(self, n_bytes: int) -> bool:
        """Take `n_bytes`, if that many are left. A negative count gives bytes back."""
        with self._lock:
            affordable = n_bytes <= max(self.left, 0)
            self.left -= n_bytes * affordable
            return affordable


class MemoryScratch(Scratch):
    """One block's scratch in this process."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._values: dict[str, tuple[Any, int]] = {}

    def get(self, key: str) -> Any:
        return self._values.get(key, (None, 0))[0]

    def take(self, key: str) -> Any:
        value, n_bytes = self._values.pop(key, (None, 0))
        self._budget.spend(-n_bytes)
        return value

    def keep(self, key: str, value: Any) -> None:
        if key in self._values:
            self.take(key)
        if self._budget.spend(n_bytes := value.nbytes):
            self._values[key] = value, n_bytes

    def clear(self) -> None:
        for key in list(self._values):
            self.take(key)
