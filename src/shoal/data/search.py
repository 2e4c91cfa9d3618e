"""Running the nearest-centre kernels on dense rows: their bounds, workspace and sums."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.data.centers import Centers, aligned, round_up
from shoal.kernels import lanes, panels
from shoal.kernels.bounds import measure_drift
from shoal.kernels.simd import TILE
from shoal.kernels.tally import new_tally, update_tally

_BATCH_BYTES = 512 << 10


@dataclass
class Search:
    """Labels and bounds that are true of `centers`."""

    centers: Centers
    labels: np.ndarray
    upper: np.ndarray
    lower: np.ndarray
    tally: np.ndarray | None = None

    @classmethod
    def blank(cls, n_rows: int, centers: Centers) -> "Search":
        """Infinite upper bounds rule nothing out."""
        lower = np.full((n_rows, centers.frame.n_bounds), np.inf, np.float32)
        return cls(centers, np.zeros(n_rows, np.int32), np.full(n_rows, np.inf, np.float32), lower)

    @property
    def nbytes(self) -> int:
        return sum(
            part.nbytes for part in (self.labels, self.upper, self.lower, self.tally) if part is not None
        )

    def follow(self, X: np.ndarray, centers: Centers) -> np.ndarray:
        """Relabel the rows for centres in the same frame. Returns each row that moved, and its old label."""
        frame, (n, d) = centers.frame, X.shape
        drift, group_drift = np.empty(len(centers), np.float32), np.zeros(frame.n_bounds + 1, np.float32)
        measure_drift(self.centers.values, centers.values, frame.scale, frame.group_of, drift, group_drift)
        self.centers = centers
        moves = np.empty((n, 2), np.int32)
        place = frame.origin, frame.scale
        state = self.labels, self.upper, self.lower, moves
        if frame.in_lanes:
            work = lanes.workspace(d)
            n_moves = lanes.search_lanes(
                X, centers.values, centers.for_lanes, *place, drift, group_drift[0], *state, *work
            )
        else:
            layout = *place, frame.order, frame.group_of, frame.group_panels, drift, group_drift
            space = _panel_workspace(n, d, len(centers.panels), frame.n_groups, frame.n_bounds)
            n_moves = panels.search_panels(X, centers.values, centers.panels, *layout, *state, *space)
        return moves[:n_moves]

    def totals(self, X: np.ndarray, weights: np.ndarray, centers: Centers) -> np.ndarray:
        """`follow`, and then each cluster's sum, count, weight and cost."""
        (k, d), old = centers.values.shape, self.centers
        moves = self.follow(X, centers)
        fresh = self.tally is None or 2 * len(moves) > len(X)
        tally = self.tally if self.tally is not None and not fresh else new_tally(k, d)
        totals = np.empty((k, d + 3))
        update_tally(X, weights, self.labels, moves, old.values, centers.values, fresh, tally, totals)
        self.tally = tally if 4 * k <= len(X) else None  # Scratch stays in proportion to the rows.
        return totals


def _panel_workspace(
    n: int, d: int, n_panels: int, n_groups: int, n_bounds: int
) -> tuple[Any, Any, Any, Any]:
    # An odd number of cache lines keeps a tile's rows in different sets.
    width = round_up(d + panels.STEP, 16) | 16
    # Few panels are quick to fetch again, so the batch can stay in the first-level cache.
    fitting = (_BATCH_BYTES if n_groups > 1 else 24 << 10) // (4 * width + 256)
    batch = min(round_up(max(fitting, 64 if n_panels > 1 else 1), TILE), n)
    packed = aligned((batch + 1, width), np.float32)
    packed[batch] = 0
    marks, least = (
        aligned((batch + 1 + TILE, panels.MARKS), np.float32),
        np.empty((batch + 1, n_bounds), np.float32),
    )
    return packed, marks, least, np.empty((panels.QUEUES + n_groups, max(batch + TILE, n_groups)), np.int64)
