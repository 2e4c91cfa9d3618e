"""Files from every format version open whole, and no damaged array in one of them reaches a kernel."""

import io
import json
import zipfile

import numpy as np
import pytest
from stored_models import COMMANDS, MODELS, answers

import shoal
from shoal.catalog import ESTIMATORS
from shoal.io.model_file import FORMAT_VERSION

for_each_file = pytest.mark.parametrize(
    "path", sorted(MODELS.glob("v*/*.shoal")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)


def test_every_estimator_has_a_stored_file():
    assert {path.stem for path in (MODELS / f"v{FORMAT_VERSION}").glob("*.shoal")} == {*ESTIMATORS, *COMMANDS}


@for_each_file
def test_a_stored_model_gives_its_stored_answers(path):
    found = answers(shoal.load(path))
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        if name in ("predict_proba", "decision_function"):
            np.testing.assert_allclose(found[name], expected, atol=1e-5)
        else:
            assert found[name] == expected


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@for_each_file
def test_nothing_in_a_stored_file_is_lost(path, tmp_path):
    shoal.load(path).save(tmp_path / "again")
    old, new = members(path), members(tmp_path / "again")
    old_names, new_names = (json.loads(parts.pop("manifest.json"))["contents"].keys() for parts in (old, new))
    assert old_names <= new_names
    assert set(old.values()) <= set(new.values())


def damaged_arrays(array):
    """Shorter along each axis, with an axis more, as another type, and with wild values."""
    yield from (np.delete(array, 0, axis) for axis in range(array.ndim) if array.shape[axis])
    yield from (array[None], np.zeros(array.shape, np.int8))
    if array.dtype.kind in "iu":
        yield from (
            np.full_like(array, wild) for wild in (np.iinfo(array.dtype).max, np.iinfo(array.dtype).min, 1)
        )
    elif array.dtype.kind == "f":
        yield from (np.full_like(array, wild) for wild in (np.nan, -1e30))


@for_each_file
def test_a_damaged_array_is_refused_on_loading_or_still_answers(path, tmp_path):
    parts, refused = members(path), 0
    for name in sorted(parts.keys() - {"manifest.json"}):
        for array in damaged_arrays(np.load(io.BytesIO(parts[name]))):
            np.save(saved := io.BytesIO(), array)
            with zipfile.ZipFile(tmp_path / "damaged", "w") as archive:
                for member, data in (parts | {name: saved.getvalue()}).items():
                    archive.writestr(member, data)
            try:
                model = shoal.load(tmp_path / "damaged")
            except ValueError as error:
                assert "is damaged" in str(error)
                refused += 1
            else:
                with np.errstate(all="ignore"):
                    assert answers(model).keys() == answers(shoal.load(path)).keys()
    assert refused
