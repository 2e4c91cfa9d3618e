"""The mixture's pass, and its output for each row."""

from dataclasses import dataclass

import numpy as np

from shoal.cluster.mixture.model import MATRICES, Mixture
from shoal.cluster.precision import DOUBLE, SINGLE, pieces_as, workspace
from shoal.data.block import Block, Sums
from shoal.data.centers import aligned, round_up
from shoal.kernels.mixture import sweep
from shoal.kernels.simd import TILE

#: This far below the highest log-density, float32 blurs a probability by a thousandth.
_FARTHEST = 1e4


@dataclass
class Moments(Sums):
    """What the rows add up to, weighted by their responsibilities. A gap is a row less a mean."""

    log_likelihood: float
    #: (k,) the weight of the rows whose likeliest component this is.
    sizes: np.ndarray
    #: (k,)
    masses: np.ndarray
    #: (k, d)
    gaps: np.ndarray
    #: (k, d)
    squares: np.ndarray
    #: Upper triangles of the gaps' outer products: (k, d, d) for "full", (1, d, d) for "tied", else empty.
    scatters: np.ndarray
    #: Each block's labels, where they were asked for.
    labels: list[np.ndarray]


@dataclass(frozen=True)
class Expect:
    """Share each row among the components, and sum the moments that covariances of the type `kind` need."""

    model: Mixture
    #: None sums no moments.
    kind: str | None = None
    #: Give each row wholly to its likeliest component.
    hard: bool = False
    keep_labels: bool = False

    def __call__(self, block: Block) -> Moments:
        return self.with_rows(block)[0]

    def with_rows(self, block: Block, shares: bool = False) -> tuple[Moments, dict[str, np.ndarray]]:
        """The moments, with each row's label, log-density and, if asked, `shares` among the components."""
        if block.rows.dtype == SINGLE and self.model.suits_single:
            with np.errstate(invalid="ignore", over="ignore"):
                moments, outputs = self._sweep(block, SINGLE, shares)
                overflowed = not np.isfinite(moments.log_likelihood + moments.squares.sum())
                if not overflowed and (self.kind or self._all_near(outputs["log_density"])):
                    return moments, outputs
        return self._sweep(block, DOUBLE, shares)

    def _all_near(self, densities: np.ndarray) -> bool:
        """Whether float32 could tell the components apart at every row."""
        return bool(self.model.peaks.max() - densities.min() < _FARTHEST + self.model.means.shape[1])

    def _sweep(self, block: Block, dtype: np.dtype, shares: bool) -> tuple[Moments, dict[str, np.ndarray]]:
        n, (k, d), packed = len(block), self.model.means.shape, self.model.packed(dtype)
        weights, wide = block.weights, round_up(d, 16)
        unit = 1.0 if block.weight is None else float(weights.max()) or 1.0
        labels, densities, probabilities = (
            np.empty(n, np.int32),
            np.empty(n),
            np.empty((n * shares, k), dtype),
        )
        masses, sums = np.zeros((2, k)), np.zeros((k if self.kind else 0, 2, wide))
        scatters = np.zeros(({"full": k, "tied": 1}.get(self.kind or "", 0), round_up(d, TILE), wide))
        likelihood = 0.0
        for span, X in pieces_as(block.rows, dtype):
            batch, *room = workspace(X, k + 2)
            gaps = aligned((2, batch * (self.kind in MATRICES), round_up(d + TILE, 16) | 16), dtype)
            room += [gaps, np.empty(batch, np.int64), np.empty(batch, dtype)]
            results = labels[span], densities[span], probabilities[span], masses, sums, scatters
            likelihood += sweep(X, weights[span], unit, *packed, self.hard, *results, *room)
        if unit != 1:
            for part in (masses[0], sums, scatters[:, :d]):
                part *= unit
        height = self.model.peaks.max()
        densities += height
        moments = Moments(
            likelihood + height * masses[1].sum(),
            *(masses[1], masses[0], sums[:, 0, :d], sums[:, 1, :d], scatters[:, :d, :d]),
            labels=[labels] * self.keep_labels,
        )
        if self.kind and dtype == SINGLE:
            _shift(moments, packed.pivots - self.model.means)
        return moments, {"prediction": labels, "log_density": densities, "probability": probabilities}


def _shift(moments: Moments, steps: np.ndarray) -> None:
    """Turn moments about some points into moments about those points less `steps`."""
    halfway = moments.gaps + moments.masses[:, None] * steps / 2
    moments.squares += 2 * steps * halfway
    moments.gaps += moments.masses[:, None] * steps
    if count := len(moments.scatters):
        left, right = np.stack([steps, halfway], axis=1), np.stack([halfway, steps], axis=1)
        moments.scatters += outer_sums(left, right, count)


def outer_sums(left: np.ndarray, right: np.ndarray, count: int) -> np.ndarray:
    """(count, d, d): the sums of outer products of vectors, in `count` equal runs."""
    shape = count, -1, left.shape[-1]
    return left.reshape(shape).transpose(0, 2, 1) @ right.reshape(shape)


@dataclass(frozen=True)
class Explain:
    """The `outputs`, among "prediction", "probability" and "log_density", for each row."""

    model: Mixture
    outputs: tuple[str, ...]

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        found = Expect(self.model).with_rows(block, shares="probability" in self.outputs)[1]
        found["probability"] = found["probability"].astype(block.rows.dtype, copy=False)
        return {name: found[name] for name in self.outputs}
