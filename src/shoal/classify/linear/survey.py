"""The first pass of a linear fit: the classes, each column's centre and scale, and a sample."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shoal.classify.classes import Classes
from shoal.classify.moments import Moments
from shoal.data.block import Block
from shoal.data.dataset import Dataset
from shoal.data.sampling import sample_limit
from shoal.kernels.draws import uniform

_FEWEST_SAMPLED, _MOST_SAMPLED = 1 << 11, 1 << 17
_GLIMPSED = 64


@dataclass
class Survey:
    classes: Classes
    #: Of all rows as one class.
    moments: Moments
    #: The sum of the squared sample weights, which an unbiased weighted variance needs.
    squared_weight: float
    #: The rows, those of weight zero included, their bytes and the number of values in them.
    n_rows: int
    nbytes: int
    n_values: int
    #: How many of the values are read where the user keeps them, with no converted copy.
    n_borrowed: int
    #: Weighted rows that stand for all, with as many from a rare class as from a common one.
    sample: list[Block]

    def merge(self, later: Self) -> Self:
        return type(self)(
            self.classes.merge(later.classes),
            self.moments.merge(later.moments),
            self.squared_weight + later.squared_weight,
            self.n_rows + later.n_rows,
            self.nbytes + later.nbytes,
            self.n_values + later.n_values,
            self.n_borrowed + later.n_borrowed,
            self.sample + later.sample,
        )

    @property
    def n_scores(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    def centers_and_scales(self, centered: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean and standard deviation, unless an outlier has made them meaningless."""
        centers, scales = self.moments.means[0], np.sqrt(self.moments.variances[0])
        if not self.sample[0].rows.sparse:
            rows = np.concatenate([part.rows.values for part in self.sample])
            ranked = np.sort(rows[:: len(rows) // _GLIMPSED + 1], axis=0).astype(np.float64)
            if trimmed := (len(ranked) + 12) // 16:
                span = ranked[-1 - trimmed] - ranked[trimmed]
                wild = (span > 0) & (scales > 100 * span)
                centers, scales = np.where(wild, [ranked[len(ranked) // 2], span], [centers, scales])
        if not centered:
            centers, scales = np.zeros_like(centers), np.hypot(centers, scales)
        return centers, np.where(scales > 0, scales, np.abs(centers) + 1)


@dataclass(frozen=True)
class _Survey:
    seed: int
    share: float

    def __call__(self, block: Block) -> Survey:
        (classes, codes), weights = Classes.with_codes(block), block.weights
        chosen, chances = np.zeros(0, np.intp), np.zeros(len(block))
        if len(classes):
            chances = weights * (self.share * len(block) / len(classes) / classes.weights).take(codes)
            chosen = np.flatnonzero(uniform(self.seed, block.positions) < chances)
        sample = replace(block.take(chosen), weight=weights[chosen] / np.minimum(chances[chosen], 1))
        moments = Moments.of(block, np.zeros(len(block), np.int32), 1)
        squared_weight = float(np.einsum("i,i", weights, weights))
        values = block.rows.values
        sizes = len(block), block.nbytes, values.size, values.size * _is_part(values)
        return Survey(classes, moments, squared_weight, *sizes, [sample])


def _is_part(array: np.ndarray) -> bool:
    """Whether it is a view of a larger array. A converted block is all of its own."""
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    return whole.nbytes > array.nbytes


def survey(data: Dataset, seed: int) -> Survey:
    size = min(data.n_rows // 16, _MOST_SAMPLED, sample_limit(data))
    found = data.run(_Survey(seed, (size if size >= _FEWEST_SAMPLED else _GLIMPSED) / data.n_rows))
    found.classes.checked()
    return found
