"""Random draws that depend on a seed and a row's position alone, never on a block or a thread."""

import hashlib

import numpy as np

from shoal.kernels.jit import inline, kernel


def subseed(seed: int, *path: int | str) -> int:
    """An independent 63-bit seed for one use of `seed`, such as `subseed(seed, "restart", 3)`."""
    name = "/".join(map(str, (seed, *path))).encode()
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest()) >> 1


@inline
def hash_at(seed: int, position: int) -> np.uint64:
    """Output number `position` of the SplitMix64 generator."""
    z = np.uint64(seed) + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def uniform_at(seed: int, position: int) -> float:
    """A draw from the open interval (0, 1)."""
    return float((np.int64(hash_at(seed, position) >> np.uint64(12)) + 0.5) * 2.0**-52)


@kernel
def _fill_uniform(seed: int, positions: np.ndarray, draws: np.ndarray) -> None:
    for i in range(len(draws)):
        draws[i] = uniform_at(seed, positions[i])


def uniform(seed: int, positions: np.ndarray) -> np.ndarray:
    """One draw from (0, 1) for each of the rows at the int64 `positions`."""
    draws = np.empty(len(positions))
    _fill_uniform(seed, positions, draws)
    return draws
