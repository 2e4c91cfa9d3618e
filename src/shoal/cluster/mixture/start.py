"""Where a mixture starts, and the floor under its variances."""

from dataclasses import dataclass, replace

import numpy as np

from shoal.cluster.kmeans import seeding
from shoal.cluster.kmeans.fit import best_on_sample
from shoal.cluster.kmeans.lloyd import Stopping, lloyd
from shoal.cluster.mixture.em import maximize
from shoal.cluster.mixture.model import Mixture
from shoal.cluster.mixture.passes import Expect, Moments
from shoal.data.block import Block
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.data.memory import MemoryDataset

INITS = ("kmeans", "k-means++", "random_from_data")

_FLOOR_SHARE = 1e-6
#: Columns whose deviations differ by more than this factor may be in different units.
_ALIKE = 3


@dataclass(frozen=True)
class Given:
    """The parts of a start that the user gave."""

    weights: np.ndarray | None = None
    means: np.ndarray | None = None
    covariances: np.ndarray | None = None


def first_model(
    data: Dataset, cells: Mixture, kind: str, given: Given, floor: np.ndarray | None
) -> tuple[Mixture, np.ndarray]:
    """The mixture of the rows in each of the `cells`, overlaid with what was `given`; and the floor (d,)."""
    parts = {name: part for name, part in vars(given).items() if part is not None}
    if len(parts) == 3 and floor is not None:
        return Mixture.of(kind, **parts), floor
    moments = data.run(Expect(cells, "diag" if len(parts) == 3 else kind, hard=True))
    floor = _floor(cells.means, moments) if floor is None else floor
    if len(parts) == 3:
        return Mixture.of(kind, **parts), floor
    model = maximize(cells.means, moments, kind, floor)
    found = {"weights": model.weights, "means": model.means, "covariances": model.covariances}
    return Mixture.of(kind, **found | parts) if parts else model, floor


def seeded_cells(data: Dataset, sample: Block, k: int, seed: int, init: str, swaps: bool) -> Mixture:
    """Centres for a start. k-means depends on units, so it is also tried on standardised columns."""
    if init == "random_from_data":
        return Mixture.of_cells(seeding.random_rows(data, k, seed))
    if init == "k-means++":
        return Mixture.of_cells(seeding.plus_plus(sample, k, seed))

    def centers_of(rows: Dataset, block: Block) -> np.ndarray:
        if swaps:
            return best_on_sample(rows, block, k, [seed]).centers.values
        return lloyd(rows, seeding.plus_plus(block, k, seed), Stopping(max_iter=10)).centers.values

    with MemoryDataset.of(sample, data.n_jobs) as rows:
        plain = Mixture.of_cells(centers_of(rows, sample))
        if k == 1 or sample.rows.sparse:
            return plain
        within, overall = _variances(plain.means, rows.run(Expect(plain, "diag", hard=True)))
        if overall.max() <= _ALIKE**2 * overall.min(initial=np.inf, where=overall > 0):
            return plain
        deviations, origin = np.sqrt(np.where(overall > 0, overall, overall.max())), plain.means[0]
        values = ((sample.rows.to_dense() - origin) / deviations).astype(sample.rows.dtype)
        standard = replace(sample, rows=DenseRows(values))
        with MemoryDataset.of(standard, data.n_jobs) as standard_rows:
            scaled = Mixture.of_cells(centers_of(standard_rows, standard) * deviations + origin, deviations)
        rival, _ = _variances(scaled.means, rows.run(Expect(scaled, "diag", hard=True)))
    # The product of the variances ranks partitions alike in any units. A column of a few codes would
    # bring it to zero, and says nothing.
    telling = (within > 0) & (rival > 0)
    return scaled if np.log(rival[telling] / within[telling]).sum() < -1e-3 else plain


def _variances(centers: np.ndarray, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Each column's variance within the cells, and overall. What is mere rounding comes out as zero."""
    used = moments.masses > 0
    masses = moments.masses[used, None]
    shares, steps, squares = (
        masses[:, 0] / masses.sum(),
        moments.gaps[used] / masses,
        moments.squares[used] / masses,
    )
    means = centers[used] + steps
    rounding = 1e-5 * squares + (1e-15 * means) ** 2
    within = shares @ np.where(squares - steps**2 > rounding, squares - steps**2, 0)
    between = shares @ (means - shares @ means) ** 2
    return within, within + np.where(between > shares @ (1e-14 * means) ** 2, between, 0)


def _floor(centers: np.ndarray, moments: Moments) -> np.ndarray:
    """A share of each column's variance within the cells, which neither outliers nor wide gaps inflate."""
    within, overall = _variances(centers, moments)
    variances = np.where(within > 0, within, overall)
    # A constant column has no spread of its own to go by.
    usual = variances.max() or np.square(centers).max() or 1.0
    return _FLOOR_SHARE * np.where(variances > 0, variances, usual)
