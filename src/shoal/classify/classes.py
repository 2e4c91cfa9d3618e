"""The classes in a target of any type, and the step that turns them into codes."""

import datetime
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from shoal.checks import check_number
from shoal.data.block import Block
from shoal.data.dataset import Dataset
from shoal.data.request import BadRowError

MOST_CLASSES = 65_535
#: Up to this many distinct numbers may be classes even if they are fractions or hardly repeat.
_FEW = 20


@dataclass
class Classes:
    """The labels of the rows that have weight, sorted. A class's code is its place among them."""

    labels: np.ndarray
    #: Each class's total sample weight, and its number of rows.
    weights: np.ndarray
    counts: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def of(cls, block: Block) -> "Classes":
        """The pass that finds them."""
        return cls.with_codes(block)[0]

    @classmethod
    def listing(cls, labels: np.ndarray) -> "Classes":
        """Classes that have no rows yet."""
        labels = _sorted(labels)
        return cls(labels, np.zeros(len(labels)), np.zeros(len(labels), np.int64))

    @classmethod
    def with_codes(cls, block: Block) -> tuple["Classes", np.ndarray]:
        """One block's own classes, and its rows' codes among them. Rows of weight zero get the code 0."""
        target = target_of(block)
        counted = None if block.weight is None or block.weight.all() else block.weight > 0
        labels = _distinct(target if counted is None else target[counted], block)
        codes = np.maximum(codes_of(target, labels), 0)
        counts = np.bincount(codes if counted is None else codes[counted], minlength=len(labels))
        weights = counts if block.weight is None else np.bincount(codes, block.weight, len(labels))
        return cls(labels, weights[: len(labels)].astype(np.float64), counts), codes

    def merge(self, later: Self) -> Self:
        labels = self.labels
        if not np.array_equal(labels, later.labels):
            parts = [each.labels for each in (self, later) if len(each)]
            # NumPy would make words of numbers.
            alike = len({part.dtype.kind in "US" for part in parts}) == 1
            labels = _sorted(np.concatenate(parts, dtype=None if alike else object))
        weights = self.spread(self.weights, labels) + later.spread(later.weights, labels)
        counts = self.spread(self.counts, labels) + later.spread(later.counts, labels)
        return type(self)(labels, weights, counts)

    def spread(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """From a row of `values` for each of these classes to one for each of `labels`; others get zeros."""
        if len(labels) == len(self):
            return values
        spread = np.zeros((len(labels), *values.shape[1:]), values.dtype)
        spread[codes_of(self.labels, labels)] = values
        return spread

    def checked(self) -> Self:
        """Refuse a target that no classifier can learn."""
        if len(self) < 2:
            only = f"only one class, {shown(self.labels[0])}" if len(self) else "no class"
            raise ValueError(f"the target has {only}; a classifier needs rows of at least two classes")
        if sort_of(self.labels[0]) == "number":
            rows, fractions = self.counts.sum(), (self.labels.astype(np.float64) % 1).any()
            many, seldom_repeated = len(self) > _FEW, 2 * len(self) > rows
            if fractions + many * 1 + seldom_repeated >= 2:
                raise _continuous(self.labels, f"{len(self):,} different numbers in {rows:,} rows")
        return self

    def factors(self, class_weight: Any) -> np.ndarray:
        """What `class_weight` multiplies each class's rows by."""
        if class_weight is None:
            return np.ones(len(self))
        if isinstance(class_weight, str) and class_weight == "balanced":
            return self.weights.mean() / np.where(self.weights > 0, self.weights, np.inf)
        if not isinstance(class_weight, Mapping):
            raise ValueError(
                f"class_weight={class_weight!r} must be None, 'balanced' or a dictionary of weights by label"
            )
        names, factors = np.fromiter(class_weight, object), np.full(len(self), np.nan)
        codes = codes_of(names, self.labels)
        for name, code in zip(names, codes, strict=True):
            if code >= 0:
                factors[code] = check_number(f"class_weight[{shown(name)}]", class_weight[name])
        # A fold may lack a class. A stray name beside a class with no weight is more likely a slip.
        if (codes < 0).any() and np.isnan(factors).any():
            stray, known = shown(names[codes.argmin()]), ", ".join(map(shown, self.labels[:_FEW]))
            raise ValueError(f"class_weight names {stray}, but the classes are [{known}]")
        factors[np.isnan(factors)] = 1
        if np.count_nonzero(factors) < 2:
            raise ValueError("class_weight must leave at least two classes with a positive weight")
        return factors


def find_classes(data: Dataset) -> Classes:
    """One pass. Rows of weight zero are left out, whatever their targets hold."""
    return data.run(Classes.of).checked()


@dataclass(frozen=True)
class Encode:
    """The step that replaces targets by int32 codes, and multiplies weights by their class's factor."""

    labels: np.ndarray
    factors: np.ndarray

    def __call__(self, block: Block) -> Block:
        codes = np.maximum(codes_of(target_of(block), self.labels), 0)
        weight = block.weight if (self.factors == 1).all() else block.weights * self.factors[codes]
        return replace(block, target=codes, weight=weight)


def encode(data: Dataset, classes: Classes, class_weight: Any = None) -> Dataset:
    """The same rows with codes for targets and `class_weight` in their weights. It takes no pass."""
    factors = classes.factors(class_weight)
    weighted = data.schema.weighted or bool((factors != 1).any())
    encoded = data.derive(Encode(classes.labels, factors), weighted=weighted)
    encoded.total_weight = float(classes.weights @ factors)
    return encoded


def target_of(block: Block) -> np.ndarray:
    if block.target is None:
        raise ValueError("the data has no target; pass y")
    return block.target


def codes_of(target: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each target's place among the sorted `labels` as int32, or -1."""
    if {target.dtype.kind, labels.dtype.kind} == {"M", "O"}:
        target, labels = _as_dates(target), _as_dates(labels)
    kinds = {target.dtype.kind, labels.dtype.kind}
    if not len(labels) or not (kinds <= set("biuf") or (len(kinds) == 1 and "O" not in kinds)):
        places = _Places(zip(labels.tolist(), range(len(labels)), strict=True))
        return np.fromiter(map(places.__getitem__, target.tolist()), np.int32, len(target))
    codes = np.full(len(target), -1, np.int32)
    if len(labels) <= 8:
        for code, label in enumerate(labels):
            codes += (target == label) * np.int8(code + 1)
        return codes
    found = np.searchsorted(labels[:-1], target)
    np.copyto(codes, found, "unsafe", where=labels[found] == target)
    return codes


def sort_of(label: Any) -> str:
    """Labels of different sorts are never equal."""
    if isinstance(label, datetime.date | np.datetime64):
        return "date"
    if isinstance(label, numbers.Number | np.bool_) and not isinstance(label, np.timedelta64):
        return "number"
    return "text" if isinstance(label, str) else "bytes" if isinstance(label, bytes) else "other"


def shown(label: Any) -> str:
    """For a message, without NumPy's type names."""
    return repr(str(label)) if sort_of(label) == "text" else str(label)


def _as_dates(values: np.ndarray) -> np.ndarray:
    """Python's and pandas' dates as NumPy's. Anything else becomes NaT."""
    if not values.dtype.hasobject:
        return values
    return np.array([value if sort_of(value) == "date" else None for value in values], "M8[us]")


class _Places(dict[Any, int]):
    def __missing__(self, _: Any) -> int:
        return -1


def _distinct(target: np.ndarray, block: Block) -> np.ndarray:
    """The sorted labels in `target`, which is the part of the block's target that has weight."""
    if target.dtype.kind in "iu" and len(target) and target.min() >= 0 and target.max() < 4096:
        return np.flatnonzero(np.bincount(target.astype(np.intp, copy=False))).astype(target.dtype)
    try:
        labels = np.fromiter(set(target.tolist()), object) if target.dtype.hasobject else np.unique(target)
    except TypeError:
        raise ValueError("Unknown label type: each row's target must be one number or word") from None
    if _missing(labels).any():
        row = int(np.argmax(_missing(target_of(block)) & (block.weights > 0)))
        problem = "has a target that is empty, NaN or infinity; fill it in or leave the row out"
        raise BadRowError(block.start + row, None, problem)
    return _sorted(labels)


def _missing(labels: np.ndarray) -> np.ndarray:
    if not labels.dtype.hasobject:
        return ~np.isfinite(labels) if labels.dtype.kind in "fmM" else np.zeros(len(labels), bool)
    # NaN differs from itself, and pandas' NA answers a comparison with itself.
    same = [label is not None and label == label for label in labels]
    missing = np.array([answer is not True and answer is not np.True_ for answer in same], bool)
    return missing | np.array([isinstance(label, float) and np.isinf(label) for label in labels], bool)


def _sorted(labels: np.ndarray) -> np.ndarray:
    try:
        labels = np.unique(labels)
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise ValueError(f"Unknown label type: the target mixes {kinds} values; use one type") from None
    if len(labels) > MOST_CLASSES:
        raise _continuous(labels, f"over {MOST_CLASSES:,} different values, the most classes allowed")
    return labels


def _continuous(labels: np.ndarray, evidence: str) -> ValueError:
    examples = ", ".join(map(str, labels[:: len(labels) // 3 or 1][:3]))
    return ValueError(
        f"the target looks continuous, not like classes: it has {evidence} ({examples}, ...); "
        "choose another target or group its values into ranges"
    )
