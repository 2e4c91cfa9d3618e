import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from samples import B
from sklearn.exceptions import NotFittedError

import shoal
from shoal.io.atomic import replacing

VERSION_1 = Path(__file__).parents[1] / "models" / "v1" / "KMeans.shoal"


def test_a_version_1_file_opens_whole():
    model = shoal.load(VERSION_1)
    assert model.cluster_centers_.tolist() == [[0.5, 0.5], [8.5, 8.5]]
    assert (model.inertia_, model.n_clusters, model.feature_names_in_.tolist()) == (2, 2, ["width", "高"])
    assert model.predict(pd.DataFrame({"高": [9, 0], "width": [9, 1]})).tolist() == [1, 0]


def test_a_saved_model_comes_back_the_same_and_saves_the_same(tmp_path):
    model = shoal.KMeans(
        3, init=B[::200], metric="cosine", callback=lambda _: None, random_state=np.int64(4)
    ).fit(B)
    model.save(tmp_path / "a")
    loaded = shoal.load(tmp_path / "a")
    loaded.save(tmp_path / "b")
    assert_array_equal(loaded.transform(B), model.transform(B))
    assert_array_equal(loaded.init, model.init)
    assert (loaded.random_state, loaded.callback) == (4, None)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_an_unfitted_model_is_not_saved(tmp_path):
    with pytest.raises(NotFittedError):
        shoal.KMeans().save(tmp_path / "model")


def rewritten(path, members=None, contents=None, **changes):
    with zipfile.ZipFile(VERSION_1) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        manifest = json.loads(old.read("manifest.json")) | changes
        manifest["contents"] |= contents or {}
        parts = {name: old.read(name) for name in old.namelist()} | {"manifest.json": json.dumps(manifest)}
        for name, data in (parts | (members or {})).items():
            new.writestr(name, data, zipfile.ZIP_DEFLATED if len(data) > 10_000 else zipfile.ZIP_STORED)
    return path


def npy_header(descr, shape):
    header = repr({"descr": descr, "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "format 2.*upgrade shoal"),
        ({"estimator": "os.system"}, "damaged.*os.system"),
        ({"contents": {"n_features_in_": 3}}, "damaged.*shape"),
        ({"contents": {"metric": "city"}}, "damaged.*metric"),
        ({"contents": {"inertia_": {"record": ["Popen", {}]}}}, "damaged.*Popen"),
        ({"members": {"0.npy": bytes(50_000_000)}}, "damaged.*unpacks to more"),
        ({"members": {"0.npy": npy_header("<f8", (10**6, 10**6))}}, "damaged"),
        ({"members": {"0.npy": npy_header("|O", (1,)) + bytes(8)}}, "damaged"),
    ],
)
def test_an_unsound_file_is_refused(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        shoal.load(rewritten(tmp_path / "model", **change))


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255), st.booleans())
def test_damaged_bytes_are_refused_or_harmless(tmp_path_factory, share, flip, truncate):
    data = bytearray(VERSION_1.read_bytes())
    place = int(share * len(data))
    data[place] ^= flip
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(data[:place] if truncate else data)
    try:
        assert shoal.load(path).cluster_centers_.tolist() == [[0.5, 0.5], [8.5, 8.5]]
    except ValueError as error:
        assert "is damaged or is not a shoal model" in str(error)


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
