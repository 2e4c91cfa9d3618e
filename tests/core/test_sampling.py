import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from shoal.data.block import Block
from shoal.data.dense import DenseRows
from shoal.data.memory import MemoryDataset
from shoal.data.sampling import Lowest, draw, draw_exactly

N = 200_000
NUMBERED = DenseRows(np.arange(N, dtype=float)[:, None])


def tenth_rows_matter(block):
    return np.where(block.positions % 10 == 0, 5.5, 0.5)


@pytest.mark.parametrize("importance", [None, tenth_rows_matter])
def test_a_sample_stands_for_all_the_rows(importance):
    weights = np.arange(N) % 3.0
    sample = draw(MemoryDataset.of(Block(NUMBERED, weight=weights)), 20_000, seed=1, importance=importance)
    numbers = sample.rows.values[:, 0]
    assert len(sample) == pytest.approx(20_000, rel=0.2)
    assert weights[numbers.astype(int)].all()
    assert_allclose(
        [sample.weights.sum(), sample.weights @ numbers], [weights.sum(), weights @ np.arange(N)], rtol=0.06
    )


def test_a_few_heavy_rows_do_not_starve_the_sample():
    weights = np.where(np.arange(N) == 5, 1e12, 1)
    sample = draw(MemoryDataset.of(Block(NUMBERED, weight=weights)), 1000, seed=0)
    assert (len(sample), sample.weights.max()) == (1000, 1e12)


def test_a_draw_does_not_depend_on_the_blocks():
    data = MemoryDataset.of(Block(NUMBERED))
    wider = MemoryDataset.of(Block(DenseRows(NUMBERED.values.repeat(9, axis=1))))
    assert_array_equal(
        draw_exactly(data, 50, 3).rows.values[:, 0], draw_exactly(wider, 50, 3).rows.values[:, 0]
    )


def test_the_lowest_keys_of_two_halves_are_those_of_the_whole():
    block, keys = Block(NUMBERED).slice(0, 100), np.random.default_rng(0).integers(0, 9, 100).astype(float)
    merged = Lowest.of(block.slice(0, 40), keys[:40], 15).merge(
        Lowest.of(block.slice(40, 100), keys[40:], 15)
    )
    assert_array_equal(merged.positions, np.sort(np.argsort(keys, kind="stable")[:15]))
    assert_array_equal(merged.block.rows.values[:, 0], merged.positions)
