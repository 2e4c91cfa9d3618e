"""Centres, and the forms in which the kernels read them."""

import math
import secrets
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from shoal.kernels import lanes, panels, sparse
from shoal.kernels.dense import DOUBLES

#: Centres start this far from the origin in scaled units, which leaves float32 room both ways.
_SCALED_REACH = 2.0**30
_OUT_OF_REACH = 2.0**50


@dataclass(frozen=True)
class Frame:
    """What stays fixed while centres move, so that bounds from one pass hold in the next."""

    origin: np.ndarray
    scale: float
    #: The centres in the order of the panels' lanes.
    order: np.ndarray
    #: Which of a row's lower bounds covers each centre.
    group_of: np.ndarray
    group_panels: int
    n_bounds: int
    #: Whether the search puts rows in the lanes, and not centres.
    in_lanes: bool
    name: str = field(default_factory=lambda: secrets.token_hex(8))

    @classmethod
    def around(cls, values: np.ndarray, grouped: bool) -> "Frame":
        k, d = values.shape
        some = np.sort(values[:: -(-k // 15)], axis=0)
        origin = some[len(some) // 2].copy()  # A median, which outliers cannot drag away.
        reach = _reach(values, origin) or float(np.abs(origin).max()) or 1.0
        scale = math.ldexp(_SCALED_REACH, min(-math.frexp(reach)[1], 900))
        # Lanes cost twice the arithmetic of panels, and a third of their overhead for each row.
        in_lanes = d <= 8 or (d <= 128 and k * d <= 4096)
        n_panels = -(-k // panels.PANEL)
        # Bounds take no more room than the rows do.
        most_groups = min(max(d // 8 * 8, 8), panels.MOST_GROUPS) if grouped and not in_lanes else 1
        group_panels = -(-n_panels // most_groups)
        group_size = group_panels * panels.PANEL
        order = _neighbours_together(values, np.arange(k), group_size)
        group_of = np.empty(k, np.int64)
        group_of[order] = np.arange(k) // group_size
        n_bounds = 1 if in_lanes else round_up(-(-k // group_size), panels.BOUND_LANES) * grouped
        if grouped and not in_lanes and k <= panels.PANEL <= d:
            group_of, n_bounds = order, panels.PANEL
        return cls(origin, scale, order, group_of, group_panels, n_bounds, in_lanes)

    @property
    def n_groups(self) -> int:
        return -(-len(self.order) // (self.group_panels * panels.PANEL))


def _reach(values: np.ndarray, origin: np.ndarray) -> float:
    return float(np.abs(values - origin).max())


def _neighbours_together(values: np.ndarray, members: np.ndarray, group_size: int) -> np.ndarray:
    """Halve the centres across their main axis, again and again, into groups of `group_size`."""
    if len(members) <= group_size:
        return members
    offsets = values[members] - values[members].mean(axis=0)
    offsets /= np.abs(offsets).max() or 1.0
    along = offsets[:, np.argmax(np.einsum("ij,ij->j", offsets, offsets))]
    for _ in range(3):
        along = np.einsum("ij,j->i", offsets, np.einsum("ij,i->j", offsets, np.sign(along)))
    members = members[np.argsort(along, kind="stable")]
    cut = -(-len(members) // group_size) // 2 * group_size
    return np.concatenate(
        [_neighbours_together(values, half, group_size) for half in np.split(members, [cut])]
    )


class Centers:
    """k points in float64. Each packed form is made on first use, where it is used, and is never pickled.

    Centres that will move from pass to pass are made with `moving`, and then with `moved`.
    """

    def __init__(self, values: np.ndarray, frame: Frame | None = None) -> None:
        values = np.ascontiguousarray(values, np.float64)
        self.values = values if values.flags.writeable else values.copy()  # One type for the kernels.
        self._frame = frame

    @classmethod
    def moving(cls, values: np.ndarray, sparse_rows: bool) -> "Centers":
        return cls(
            values, None if sparse_rows else Frame.around(np.asarray(values, np.float64), grouped=True)
        )

    def moved(self, values: np.ndarray, farthest: float = math.inf) -> "Centers":
        """The same centres in new places, none more than `farthest` from its old one."""
        frame = self._frame
        # Short steps cannot add up to leave the frame's range in any real number of passes.
        if (
            frame
            and farthest * frame.scale > 2.0**36
            and _reach(values, frame.origin) * frame.scale > _OUT_OF_REACH
        ):
            return Centers.moving(values, sparse_rows=False)
        return Centers(values, frame)

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Centers, (self.values, self._frame)

    @cached_property
    def frame(self) -> Frame:
        return self._frame or Frame.around(self.values, grouped=False)

    @cached_property
    def scaled(self) -> np.ndarray:
        return ((self.values - self.frame.origin) * self.frame.scale).astype(np.float32)

    @cached_property
    def for_lanes(self) -> np.ndarray:
        k, d = self.values.shape
        padded = np.full((round_up(k, lanes.TOGETHER), d), np.inf, np.float32)
        padded[:k] = self.scaled
        return padded

    @cached_property
    def panels(self) -> np.ndarray:
        k, d = self.values.shape
        packed = aligned((-(-k // panels.PANEL), round_up(d, panels.STEP) + 1, panels.PANEL), np.float32)
        panels.pack_panels(self.values, self.frame.origin, self.frame.scale, self.frame.order, packed)
        return packed

    @cached_property
    def strips(self) -> np.ndarray:
        k, d = self.values.shape
        padded = np.zeros((round_up(k, DOUBLES), d))
        padded[:k] = self.values
        return padded.reshape(-1, DOUBLES, d).transpose(0, 2, 1).copy()

    @cached_property
    def columns(self) -> np.ndarray:
        columns = aligned((self.values.shape[1], round_up(len(self), DOUBLES)), np.float64)
        sparse.pack_columns(self.values, columns)
        return columns

    @cached_property
    def norms(self) -> np.ndarray:
        norms = np.empty((2, round_up(len(self), DOUBLES)))
        sparse.measure_norms(self.values, norms)
        return norms


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector load spans two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if n_bytes < 4096:
        return np.empty(shape, dtype)
    room = np.empty(n_bytes + 64, np.uint8)
    return np.ndarray(shape, dtype, room, offset=-room.ctypes.data % 64)
