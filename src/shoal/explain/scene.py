"""A sample of labelled rows, placed on a plane."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shoal.cluster.metric import to_sphere
from shoal.data.block import Block
from shoal.data.memory import MemoryDataset
from shoal.data.prepare.preparation import Scaled
from shoal.explain.labels import labels_of
from shoal.explain.profiles import Profile
from shoal.explain.projection import principal_axes
from shoal.explain.silhouette import as_matrix
from shoal.explain.wording import narrowed

_MOST_DOTS = 4000
_LEAST_DOTS_A_CLUSTER = 25


@dataclass(frozen=True)
class AsModelSees:
    """The step from rows in their original units to those that a model measures distances between."""

    prepare: Any
    cosine: bool

    @classmethod
    def of(cls, model: Any) -> "AsModelSees":
        return cls(model.preparation_, getattr(model, "metric", None) == "cosine")

    def uncapped(self) -> "AsModelSees":
        """The same without the caps, which hide just those values that a reader should check."""
        if self.prepare is None:
            return self
        far = np.full(self.prepare.n_inputs, np.finfo(np.float64).max)
        parts = [
            replace(part, low=-far, high=far) if isinstance(part, Scaled) else part
            for part in self.prepare.parts
        ]
        return replace(self, prepare=replace(self.prepare, parts=tuple(parts)))

    def __call__(self, block: Block) -> Block:
        prepared = self.prepare(block) if self.prepare else block
        return replace(prepared, rows=to_sphere(prepared).rows) if self.cosine else prepared


@dataclass(frozen=True)
class Scene:
    #: (n, 2)
    places: np.ndarray
    labels: np.ndarray
    axis_names: tuple[str, str]
    #: Whether the axes are columns, in their own units. Otherwise they are blends, on one scale.
    in_units: bool = False
    #: For blends: the share of the rows' variance that the plane holds.
    kept: float = 1.0


def dots(found: Profile) -> Block:
    """Rows to draw: each cluster in proportion to its size, but none too thinly to see."""
    sample, labels = found.sample, labels_of(found.sample)
    shares = np.array([cluster.share for cluster in found.clusters])
    wanted = np.maximum(_MOST_DOTS * shares, min(_LEAST_DOTS_A_CLUSTER, _MOST_DOTS / len(shares)))
    rng = np.random.default_rng(0)
    chosen = rng.random(len(sample)) * np.bincount(labels)[labels] < wanted[labels]
    # A random order keeps any one cluster from lying on top.
    return sample.take(rng.permutation(len(sample) if len(sample) <= _MOST_DOTS else np.flatnonzero(chosen)))


def map_of(model: Any, found: Profile) -> Scene:
    """Two columns as they are, or more as the plane in which the model sees the rows spread most."""
    block = dots(found)
    if len(found.columns) <= 2 and not block.rows.sparse:
        return _in_own_units(block, found.columns)
    seen = AsModelSees.of(model)(block)
    return flattened(as_matrix(seen.rows), labels_of(block), found.columns)


def embedding_of(model: Any, found: Profile) -> Scene:
    block = dots(found)
    with MemoryDataset.of(model.preparation_(block) if model.preparation_ else block, model.n_jobs) as rows:
        return flattened(np.asarray(model.embed(rows), np.float64), labels_of(block))


def embedding_as_fitted(model: Any) -> Scene:
    linked = np.flatnonzero(model.labels_ >= 0)
    chosen = np.random.default_rng(0).permutation(linked)[:_MOST_DOTS]
    return flattened(np.asarray(model.embedding_[chosen], np.float64), model.labels_[chosen])


def flattened(matrix: Any, labels: np.ndarray, columns: tuple[str, ...] = ()) -> Scene:
    places, axes = principal_axes(matrix, np.ones(matrix.shape[0]), 2)
    signs = np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
    dense = isinstance(matrix, np.ndarray)
    variance = matrix.var(axis=0) if dense else matrix.power(2).mean(axis=0) - matrix.mean(axis=0) ** 2
    kept = min(places.var(axis=0).sum() / variance.sum(), 1.0) if variance.sum() > 0 else 1.0
    names = [_blend(axis, columns) if len(columns) == len(axis) else "" for axis in axes * signs]
    places = (places - places[0]) * signs.T  # Only offsets matter, and equal rows then lie at exactly 0.
    places = np.pad(places / (np.abs(places).max() or 1), [(0, 0), (0, 2 - len(axes))])
    return Scene(places, labels, (names[0], names[1] if len(names) > 1 else ""), kept=float(kept))


def _blend(axis: np.ndarray, columns: tuple[str, ...]) -> str:
    """Name a direction after the columns that weigh most in it."""
    heavy = np.flatnonzero(np.abs(axis) >= 0.6 * np.abs(axis).max())
    heaviest = heavy[np.argsort(-np.abs(axis[heavy]), kind="stable")[:2]]
    words = [f"{'higher' if axis[j] > 0 else 'lower'} {narrowed(columns[j], 18)}" for j in heaviest]
    return f"{', '.join(words)}{' etc.' * (len(heavy) > 2)} →"


def _in_own_units(block: Block, columns: tuple[str, ...]) -> Scene:
    values = block.rows.to_dense().astype(np.float64)
    whole = ~np.isnan(values).any(axis=1)
    values, names = values[whole], [narrowed(name, 40) for name in columns]
    if len(values):  # A typing error would squeeze all the other rows into a corner, so it stops at the edge.
        low, high = (
            np.quantile(values, 0.005, axis=0, method="higher"),
            np.quantile(values, 0.995, axis=0, method="lower"),
        )
        reach = np.where(high > low, high - low, np.inf)
        values = values.clip(low - reach, high + reach)
    if len(columns) == 1:
        values, names = np.c_[values, np.random.default_rng(0).random(len(values))], [*names, ""]
    return Scene(values, labels_of(block)[whole], (names[0], names[1]), in_units=True)
