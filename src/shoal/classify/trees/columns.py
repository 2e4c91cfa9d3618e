"""Which features are categorical, and how text becomes numbers that a tree can test."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shoal.data.block import Block
from shoal.data.dataset import Dataset
from shoal.data.dense import DenseRows
from shoal.data.request import Schema

#: A feature keeps this many of its commonest categories, or `max_bins` if that is more.
USUAL_CATEGORIES = 4095
#: From here on, float64 does not hold every whole number.
_LEAST_ROUNDED = 2**53


def find_columns(data: Dataset, named: set[int], max_bins: int) -> dict[int, np.ndarray]:
    """The sorted categories of each text feature and each `named` one, in a pass if there are any."""
    names = data.schema.feature_names or ()
    text = {feature: name for feature, name in enumerate(names) if name in data.schema.text}
    features = sorted(named | text.keys())
    if not features:
        return {}
    from shoal.data.categories import MOST_COUNTED, find_categories

    found = find_categories(data, [text.get(f, f) for f in features], max(USUAL_CATEGORIES, max_bins))
    categories = {}
    for feature, listed in zip(features, found, strict=True):
        if listed is None:
            raise ValueError(
                f"column {names[feature] if names else feature!r} has over {MOST_COUNTED:,} different "
                "values, so it holds ids or free text rather than categories; leave it out"
            )
        categories[feature] = listed
    return categories


def named_features(declared: Any, schema: Schema) -> set[int]:
    """The indices that `categorical_features` gives."""
    if declared is None:
        return set()
    given = np.atleast_1d(
        np.array(sorted(declared) if isinstance(declared, set) else declared, object)
    ).tolist()
    if given and all(isinstance(item, bool | np.bool_) for item in given):
        if len(given) != schema.n_features:
            raise ValueError(
                f"categorical_features has {len(given)} flags, but X has {schema.n_features} features"
            )
        return set(np.flatnonzero(given).tolist())
    return {_index(item, schema) for item in given}


def _index(item: Any, schema: Schema) -> int:
    if isinstance(item, str) and item in (names := schema.feature_names or ()):
        return names.index(item)
    if isinstance(item, int | np.integer) and 0 <= item < schema.n_features:
        return int(item)
    raise ValueError(
        f"categorical_features has {item!r}, which is neither a feature's name nor an index from 0 to "
        f"{schema.n_features - 1}"
    )


def values_of(categories: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
    """What each categorical feature holds after `CodeText`."""
    return {
        feature: np.arange(len(listed), dtype=np.float64) if listed.dtype.hasobject else listed
        for feature, listed in categories.items()
    }


@dataclass(frozen=True, eq=False)
class CodeText:
    """The step that gives each text feature its category's code, or NaN for an empty or unknown one."""

    names: tuple[str, ...]
    categories: Mapping[int, np.ndarray]

    @classmethod
    def of(cls, names: Any, categories: Mapping[int, np.ndarray]) -> "CodeText":
        text = {feature: listed for feature, listed in categories.items() if listed.dtype.hasobject}
        return cls(tuple(names) if text else (), text)

    def __call__(self, block: Block) -> Block:
        if not self.categories:
            return block
        from shoal.data.categories import category_codes

        values = block.rows.to_dense().copy()
        for feature, name in enumerate(self.names):
            cells = block.cells.get(name)
            if feature in self.categories:
                _refuse_dates(name, cells)
                listed = self.categories[feature]
                cells = _cells(name, values[:, feature], listed) if cells is None else cells
                codes = category_codes(cells, listed)
                values[:, feature] = np.where(codes < 0, np.nan, codes)
            elif cells is not None:
                values[:, feature] = _numbers(name, cells)
        return replace(block, rows=DenseRows(values), cells={})


def _cells(name: str, numbers: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """New rows may have only numbers, flags or nothing in a column that had words.

    Flags come as 0 and 1, and long whole numbers are rounded, so these are matched by value.
    """
    if len(listed) <= 2 and all(word.lower() in ("false", "true") for word in listed):
        words = {float(word.lower() == "true"): word for word in listed}
    elif (np.abs(numbers) >= _LEAST_ROUNDED).any():
        long = [word for word in listed if re.fullmatch(r"-?[1-9][0-9]{15,}", word)]
        words = {float(word): word for word in long}
        if len(words) < len(long):
            raise ValueError(
                f"column {name!r} has categories too long to tell apart as numbers; "
                "pass it as text or as a categorical column"
            )
    else:
        return numbers
    from shoal.data.categories import as_text

    texts = zip(numbers.tolist(), as_text(numbers).to_pylist(), strict=True)
    return np.array([words.get(number, text) for number, text in texts], object)


def _refuse_dates(name: str, cells: Any) -> None:
    import pyarrow as pa

    if cells is not None and pa.types.is_temporal(cells.type):
        raise ValueError(
            f"column {name!r} holds {cells.type} values; turn them into numbers, or leave it out"
        )


def _numbers(name: str, cells: Any) -> np.ndarray:
    from shoal.data.categories import as_text

    flags = getattr(cells.type, "value_type", cells.type) == "bool"
    try:
        return (
            (cells.cast("bool") if flags else as_text(cells)).cast("float64").to_numpy(zero_copy_only=False)
        )
    except ValueError as error:
        raise ValueError(
            f"column {name!r} held numbers when the model was fitted, but not now: {error}"
        ) from None
