"""Telling the rows that add up other rows."""

import re
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow.compute as pc

from shoal.io.cells import Grid
from shoal.io.numbers import Cells

_SUMS = r"totals?|totale|totaal|sum|summe|somme|suma|gesamt\w*|итого|[合总總小][计計]"
_WORD = rf"((grand|sub|zwischen) ?-?)?({_SUMS})"
TOTAL = re.compile(rf"\W*{_WORD}\b", re.I)
_SUBTOTAL = rf"(^|\s)({_WORD}|ergebnis|汇总)(\s|:|$)"
_REMEMBERED = 1000


class Subtotals:
    """Finds, in one grid after another, the rows that are called totals and add up the rows above them.

    The rows that one adds up start at the top or after an earlier subtotal, so groups may be nested.
    """

    def __init__(self, numeric: Sequence[bool], floats: Callable[[Cells, int], np.ndarray]) -> None:
        self._labels = [position for position, is_number in enumerate(numeric) if not is_number][:3]
        self._amounts = [position for position, is_number in enumerate(numeric) if is_number]
        self._floats = floats
        #: The count of data rows, then their sums: so far, at the top, and at the latest subtotals.
        self._running = np.zeros(1 + len(self._amounts))
        self._top, self._marks = self._running, deque[np.ndarray](maxlen=_REMEMBERED)

    def called_so(self, grid: Grid) -> np.ndarray:
        flags = np.zeros(len(grid), bool)
        for position in self._labels if self._amounts else ():
            matches = pc.match_substring_regex(grid.columns[position], _SUBTOTAL, ignore_case=True)
            flags |= matches.to_numpy(zero_copy_only=False)
        return np.flatnonzero(flags)

    def among(self, grid: Grid) -> list[int]:
        columns = [self._floats(grid.columns[position], position) for position in self._amounts]
        values = np.nan_to_num(np.column_stack([np.ones(len(grid)), *columns]))
        found, done = [], 0
        for row in self.called_so(grid):
            self._running, done = self._running + values[done:row].sum(axis=0), row
            if self._adds_up(values[row, 1:]):
                self._marks.append(self._running)
                found.append(int(row))
                done += 1
        self._running = self._running + values[done:].sum(axis=0)
        return found

    def _adds_up(self, values: np.ndarray) -> bool:
        """Beside its sums such a row may have averages or nothing, so half of its numbers are enough."""
        groups = self._running - np.array([self._top, *self._marks])
        agree = np.isclose(groups[:, 1:], values, rtol=1e-4, atol=0) & (values != 0)
        # Neighbouring rows often share values, so the total of a single row must repeat all of it.
        needed = np.count_nonzero(values) / np.where(groups[:, 0] > 1, 2, 1)
        return bool((agree.sum(axis=1) >= np.maximum(needed, 1)).any())


def stands_out(values: np.ndarray) -> bool:
    """Whether the last value could be a long column's sum, which takes a whole read to check."""
    return bool(abs(values[-1]) > 2 * np.nanmax(np.abs(values[:-1]), initial=0))


def rounds_to(total: float, value: float, cell: str, n_rows: int) -> bool:
    """Whether a total is right, given that it and its terms were rounded for display."""
    fraction = re.search(r"[.,](\d*)\D*$", cell)
    step = 10.0 ** -len(fraction[1]) if fraction else 1.0
    slack = min(step * (1 + n_rows**0.5), 2e-3 * abs(total))
    return bool(abs(total - value) <= slack + 1e-9 * abs(total))
