"""The executors' files, without a Spark session."""

import numpy as np
import pyarrow as pa
import pytest
from samples import U

from shoal.data.block import Block
from shoal.data.dense import DenseRows
from shoal.data.layout import Layout
from shoal.data.request import Request

pytest.importorskip("pyspark")
from shoal.data.spark.decoder import Decoder
from shoal.data.spark.store import FileScratch, Store
from shoal.data.spark.tasks import Stage


@pytest.fixture
def scratch(tmp_path):
    return lambda: FileScratch(tmp_path, allowed_bytes=2000)


def kept(scratch, key, value):
    scratch.keep(key, value)
    scratch.flush()


def test_blocks_come_back_as_written(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(tmp_path))
    store, whole = Store("fit"), Block(DenseRows(U), 7, weight=U[:, 0].copy())
    store.write(7, [whole.slice(0, 3), whole.slice(3, 2000)])
    found = Block.join(list(store.read(7, 2007)))
    assert np.array_equal(found.rows.values, U) and np.array_equal(found.weight, U[:, 0])
    store.clear()
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_is_named_and_leaves_no_file(tmp_path, monkeypatch, full_disk):
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(tmp_path))
    rows = pa.table({"features": list(U)})
    stage = Stage("fit", Decoder(Layout.of(rows, Request())), {0: (0, len(U))})
    with full_disk():
        (piece,) = stage.pieces(rows.append_column("partition", [[0] * len(U)]).to_batches())
    assert f"no room for the rows in {tmp_path} on the executor" in str(piece.value)
    assert list(tmp_path.glob("*/*")) == []


def test_an_interrupted_pass_leaves_nothing_stale(scratch):
    kept(scratch(), "a/b", np.zeros(4))
    scratch().take("a/b")[0] = 1
    assert scratch().get("a/b") is None


def test_a_value_changed_in_place_replaced_or_resized_is_kept(scratch):
    kept(scratch(), "key", np.zeros(4))
    for change, expected in [
        (lambda value: np.add(value, 1, out=value), [1] * 4),
        (lambda value: value + 1, [2] * 4),
        (lambda value: value[:2], [2] * 2),
    ]:
        visit = scratch()
        kept(visit, "key", change(visit.take("key")))
        assert scratch().get("key").tolist() == expected


def test_arrays_that_change_places_do_not_overwrite_each_other(scratch):
    kept(scratch(), "key", Block(DenseRows(np.zeros((2, 1))), weight=np.zeros(2), target=np.ones(2)))
    visit = scratch()
    block = visit.take("key")
    kept(visit, "key", Block(block.rows, weight=block.target, target=block.weight))
    swapped = scratch().get("key")
    assert (swapped.weight.tolist(), swapped.target.tolist()) == ([1, 1], [0, 0])


def test_scratch_keeps_to_its_budget(scratch):
    kept(scratch(), "first", np.zeros(150))
    kept(scratch(), "second", np.zeros(150))
    assert scratch().get("first") is not None and scratch().get("second") is None
