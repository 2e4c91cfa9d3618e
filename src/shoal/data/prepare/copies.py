"""Finding columns that repeat another, such as a price in a second currency."""

from collections.abc import Iterator

import numpy as np

#: Near-copies agree this well in rank, and nearly as well in value.
_COPY_RANKS, _COPY_VALUES = 0.99, 0.95
_ROWS_TO_COMPARE = 2000
_COLUMNS_AT_ONCE = 256


def near_copies(sample: np.ndarray, places: list[int]) -> dict[int, int]:
    """Each column that says what an earlier one does, in whatever unit, with that earlier one.

    Values alone would not do: two well-separated groups make any two columns correlate.
    """
    values = sample[:: -(-len(sample) // _ROWS_TO_COMPARE), places].astype(np.float64)
    ordered, counts = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
    ranks = np.empty_like(values)
    for j, (column, in_order) in enumerate(zip(values.T, ordered.T, strict=True)):
        ranks[:, j] = in_order.searchsorted(column, "left") + in_order.searchsorted(column, "right")
    ranks[np.isnan(values)] = np.nan
    # A typing error in one of the two must not hide the likeness.
    margin, each = np.minimum(counts // 100 + 1, counts // 2), np.arange(len(places))
    capped = np.clip(values, ordered[margin, each], ordered[counts - 1 - margin, each])
    is_copy, copies = np.zeros(len(places), bool), {}
    for later, suspects in _suspects(ranks):
        earlier = suspects[~is_copy[suspects]]
        alike = (_likeness(ranks, later, earlier) >= _COPY_RANKS) & (
            _likeness(capped, later, earlier) >= _COPY_VALUES
        )
        if alike.any():
            is_copy[later], copies[places[later]] = True, places[earlier[alike.argmax()]]
    return copies


def _suspects(ranks: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each column that is roughly like earlier ones, with those. No table of all the pairs is held."""
    gaps = np.isnan(ranks)
    centred = _centred(ranks, ~gaps)
    units = (centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)).astype(np.float32)
    # A gap counts as the mean here, which lowers a correlation by under twice the share of gaps.
    slack = (2 * gaps.mean(axis=0) + 0.005).astype(np.float32)
    for start in range(0, len(slack), _COLUMNS_AT_ONCE):
        stop = start + _COLUMNS_AT_ONCE
        least = np.maximum(_COPY_RANKS - slack[start:stop, None] - slack[:stop], 0.3)
        close = np.tril(np.abs(units[:, start:stop].T @ units[:, :stop]) >= least, start - 1)
        for row in np.flatnonzero(close.any(axis=1)).tolist():
            yield start + row, np.flatnonzero(close[row])


def _likeness(values: np.ndarray, one: int, others: np.ndarray) -> np.ndarray:
    """The size of one column's correlation with each of the others, over the rows that have both."""
    both = ~np.isnan(values[:, [one]] + values[:, others])
    ours, theirs = _centred(values[:, [one]], both), _centred(values[:, others], both)
    spreads = np.linalg.norm(ours, axis=0) * np.linalg.norm(theirs, axis=0)
    return np.abs((ours * theirs).sum(axis=0)) / np.where(spreads > 0, spreads, np.inf)


def _centred(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    means = np.where(counted, values, 0).sum(axis=0) / np.maximum(counted.sum(axis=0), 1)
    return np.where(counted, values - means, 0)
