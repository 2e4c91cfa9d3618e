"""When float32 rows may be summed in float32, which the soft methods do twice as fast as float64."""

from collections.abc import Iterator

import numpy as np

from shoal.data.centers import aligned
from shoal.data.rows import Rows, read_only
from shoal.kernels.batches import batch_rows, column_rows

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def squares_fit_single(lengths: np.ndarray) -> bool:
    """Whether float32 can square all these lengths, and much shorter and longer ones. Zeros do not count."""
    return bool(lengths.max() < 1e12 and lengths.min(initial=1, where=lengths > 0) > 1e-10)


def pieces_as(rows: Rows, dtype: np.dtype) -> Iterator[tuple[slice, np.ndarray]]:
    """The rows as dense arrays of that type, with their places. They are converted 4 MB at a time."""
    for first, piece in rows.dense_pieces():
        step = len(piece) if piece.dtype == dtype else max((1 << 19) // rows.n_features, 64)
        for start in range(0, len(piece), step):
            part = read_only(piece[start : start + step].astype(dtype, copy=False))
            yield slice(first + start, first + start + len(part)), part


def workspace(X: np.ndarray, n_shares: int, column_bytes: int = 2048) -> tuple[int, np.ndarray, np.ndarray]:
    """The rows in a batch of X, and room for its columns and for `n_shares` numbers about each row."""
    batch, height = min(batch_rows(X), column_bytes // X.itemsize), column_rows(X.shape[1])
    # A stride that is a power of two would crowd the columns into a few sets of the cache.
    room = aligned((height + n_shares, batch + 64 // X.itemsize), X.dtype)
    return batch, room[:height], room[height:]
