"""Which rows a classifier is tested on."""

from dataclasses import dataclass, replace

import numpy as np

from shoal.classify.classes import Classes, codes_of, target_of
from shoal.data.block import Block
from shoal.data.categories import as_text
from shoal.data.dataset import Dataset
from shoal.kernels.draws import subseed, uniform

FOLDS = 5
#: Up to this many rows, a fifth of them says little, so each fifth is held out in turn.
SMALL = 2000
#: Looking for copies takes about this many bytes a row.
_BYTES_A_ROW, _MOST_COMPARED = 64, 2_000_000


@dataclass(frozen=True)
class _Drawn:
    seed: int

    def __getitem__(self, positions: np.ndarray) -> np.ndarray:
        return (FOLDS * uniform(self.seed, positions)).astype(np.intp)


@dataclass(frozen=True)
class Held:
    """Flags the rows of one fold."""

    folds: np.ndarray | _Drawn
    fold: int

    def __call__(self, block: Block) -> np.ndarray:
        return (self.folds[block.positions] == self.fold) & (block.weights > 0)

    def without(self, block: Block) -> Block:
        return replace(block, weight=block.weights * ~self(block))


def choose_folds(data: Dataset, classes: Classes, seed: int) -> tuple[np.ndarray | _Drawn, int]:
    """Each row's fold by its position, and the number of rows that share the fold of a row that they copy."""
    firsts = _first_occurrences(data)
    if firsts is None and data.n_rows > SMALL:
        return _Drawn(subseed(seed, "held out")), 0
    originals, source = np.unique(np.arange(data.n_rows) if firsts is None else firsts, return_inverse=True)
    codes = data.collect(_Coded(classes.labels))["code"][originals]
    # Every class is spread evenly, and a class's only row is never held out.
    folds = np.argsort(np.lexsort((np.random.default_rng(seed).random(len(codes)), codes))) % FOLDS
    is_tested = (codes >= 0) & (np.bincount(codes + 1)[codes + 1] > 1)
    return np.where(is_tested, folds, -1)[source], data.n_rows - len(originals)


def _first_occurrences(data: Dataset) -> np.ndarray | None:
    """For each row, the first that equals it; None unless a share of the rows were copied.

    A model that has seen a row's copy only needs to remember it. But where columns have few values, rows
    are equal by chance, as new rows will be too.
    """
    if data.schema.sparse or data.n_rows > min(_MOST_COMPARED, data.memory // (4 * _BYTES_A_ROW)):
        return None
    _, firsts, kinds = np.unique(data.collect(_Keys())["key"], return_index=True, return_inverse=True)
    n_copies = data.n_rows - len(firsts)
    if 100 * n_copies <= data.n_rows or 10 * len(firsts) < data.n_rows:
        return None
    by_chance = data.n_rows - len(np.unique(data.collect(_Keys(shuffled=True))["key"]))
    return firsts[kinds] if 10 * by_chance < n_copies else None


@dataclass(frozen=True)
class _Keys:
    """A hash of each row; or, if `shuffled`, of rows made up from the same columns."""

    shuffled: bool = False

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        columns = [*block.rows.to_dense().astype(np.float64, copy=False).T.view(np.uint64)]
        for cells in block.cells.values():
            words = as_text(cells).fill_null("").dictionary_encode()
            hashes = np.fromiter(map(hash, words.dictionary.to_pylist()), np.int64).view(np.uint64)
            columns.append(hashes[words.indices.to_numpy()])
        keys, rng = np.zeros(len(block), np.uint64), np.random.default_rng(block.start)
        for column in columns:
            keys ^= rng.permutation(column) if self.shuffled else column
            keys ^= keys >> np.uint64(32)
            keys *= np.uint64(0x9E3779B97F4A7C15)
        # A row with no class is a copy of none.
        return {"key": np.where(block.weights > 0, keys, block.positions.astype(np.uint64))}


@dataclass(frozen=True)
class _Coded:
    labels: np.ndarray

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        return {"code": np.where(block.weights > 0, codes_of(target_of(block), self.labels), -1)}
