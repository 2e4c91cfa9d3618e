"""What the tree and the forest share."""

import math
import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from shoal.checks import check_array, check_choice, check_count, check_number, seed_from
from shoal.classify.base import ProbabilisticClassifier
from shoal.classify.classes import Classes, encode, find_classes
from shoal.classify.trees.bagging import Bagging
from shoal.classify.trees.bins import MOST_BINS, find_binning
from shoal.classify.trees.columns import CodeText, find_columns, named_features, values_of
from shoal.classify.trees.detail import grow_in_enough_detail
from shoal.classify.trees.fit import grow_trees
from shoal.classify.trees.model import Trees
from shoal.classify.trees.passes import Vote
from shoal.classify.trees.rare import without_rare
from shoal.classify.trees.sapling import Plan
from shoal.data.dataset import Dataset
from shoal.data.request import Request
from shoal.kernels.tree_splits import Rules

_UNLIMITED = 2**62


class TreeClassifier(ProbabilisticClassifier):
    _stored: ClassVar[tuple[str, ...]] = (*ProbabilisticClassifier._stored, "trees_", "categories_")
    _records = (Trees,)
    _needs = Request(allow_nan=True, allow_text=True)

    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: Any
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    min_gain: float
    ccp_alpha: float
    max_bins: int | None
    categorical_features: Any
    random_state: Any

    trees_: Trees
    categories_: dict[int, np.ndarray]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the fall in impurity, averaged over the trees."""
        self._require_fit()
        shares = sum((tree.importances(self.n_features_in_) for tree in self.trees_), np.zeros(1))
        return shares / (shares.sum() or 1)

    @property
    def n_classes_(self) -> int:
        self._require_fit()
        return len(self.classes_)

    @property
    def _class_weight(self) -> Any:
        """`class_weight` as it applies to all the rows, before any tree draws from them."""
        subsample = isinstance(self.class_weight, str) and self.class_weight == "balanced_subsample"
        return "balanced" if subsample else self.class_weight

    @contextmanager
    def _fitting_classes(self, X: Any, y: Any, sample_weight: Any) -> Iterator[tuple[Dataset, Classes]]:
        with self._fitting(X, self._target(X, y), sample_weight) as given:
            classes = find_classes(given)
            self.classes_ = classes.labels
            yield encode(given, classes, self._class_weight), classes

    def _check_limits(self) -> None:
        """Check, before any data is read, the parameters whose meaning does not depend on it."""
        check_choice("criterion", self.criterion, ("gini", "entropy", "log_loss"))
        for name, least in [("max_depth", 0), ("max_leaf_nodes", 2)]:
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)
        for name in ("min_impurity_decrease", "min_gain", "ccp_alpha"):
            check_number(name, getattr(self, name))
        check_number("min_weight_fraction_leaf", self.min_weight_fraction_leaf, most=0.5)
        if self.max_bins is not None:
            check_number("max_bins", check_count("max_bins", self.max_bins, 2), 2, MOST_BINS)
        count_or_share("min_samples_split", self.min_samples_split, least=2)
        count_or_share("min_samples_leaf", self.min_samples_leaf)

    def _grow(
        self,
        data: Dataset,
        classes: Classes,
        n_trees: int = 1,
        bootstrap: bool = False,
        max_samples: Any = None,
    ) -> tuple[Dataset, Bagging]:
        """Set `trees_` and `categories_`. Returns the rows with their text coded, and how trees drew them."""
        seed, factors = seed_from(self.random_state), classes.factors(self._class_weight)
        bagging = Bagging.of(classes, factors, seed, bootstrap, max_samples)
        if self.class_weight == "balanced_subsample":
            bagging = bagging.balanced_in_each_tree(data, n_trees)
        rules = self._rules(int(classes.counts.sum()), bagging.class_weights.sum() / bagging.unit)
        named = named_features(self.categorical_features, data.schema)
        self.categories_ = find_columns(data, named, self.max_bins or 0)
        if data.schema.text:
            self.categories_ |= without_rare(data, self._code_text(), named, factors)
            data = _with_total(data.derive(self._code_text(), text=()), data.total_weight)
        max_leaves = None if self.max_leaf_nodes is None else int(self.max_leaf_nodes)

        def plan_for(most_bins: np.ndarray) -> Plan:
            binning = find_binning(data, bagging.class_weights, most_bins, values_of(self.categories_))
            return Plan(n_trees, binning, bagging, rules, max_leaves, float(self.ccp_alpha), data.memory)

        if self.max_bins is None:
            self.trees_ = grow_in_enough_detail(data, plan_for)
        else:
            self.trees_ = Trees.of(
                list(grow_trees(data, plan_for(np.full(data.n_features, int(self.max_bins)))))
            )
        return data, bagging

    def _rules(self, n_rows: int, total_weight: float) -> Rules:
        split_rows, leaf_rows = (
            min(int(size), _UNLIMITED // 2)
            if isinstance(size, numbers.Integral)
            else math.ceil(size * n_rows)
            for size in (self.min_samples_split, self.min_samples_leaf)
        )
        return Rules(
            entropy=self.criterion != "gini",
            n_candidates=self._count_candidates(),
            max_depth=_UNLIMITED if self.max_depth is None else min(int(self.max_depth), _UNLIMITED),
            min_split_rows=max(split_rows, 2 * leaf_rows),
            min_leaf_rows=leaf_rows,
            min_leaf_weight=float(self.min_weight_fraction_leaf * total_weight),
            min_gain=float(self.min_gain),
            min_decrease=float(self.min_impurity_decrease),
            total_weight=float(total_weight),
        )

    def _count_candidates(self) -> int:
        n_features, wanted = self.n_features_in_, self.max_features
        if wanted is None or isinstance(wanted, str):
            check_choice("max_features", wanted, ("sqrt", "log2", None))
            counts = {"sqrt": math.isqrt(n_features), "log2": n_features.bit_length() - 1, None: n_features}
            return max(counts[wanted], 1)
        wanted = count_or_share("max_features", wanted)
        return min(wanted, n_features) if isinstance(wanted, int) else max(int(wanted * n_features), 1)

    def _code_text(self) -> CodeText:
        return CodeText.of(getattr(self, "feature_names_in_", ()), self.categories_)

    def _scorer(self) -> Vote:
        return Vote(self.trees_, self._code_text())

    def _fitted_request(self, y: Any = None, sample_weight: Any = None) -> Request:
        request = super()._fitted_request(y, sample_weight)
        # A stray word in a numeric column must not pass for a missing value.
        if self.preparation_ is None and not self._code_text().categories:
            return replace(request, allow_text=False)
        return request

    def _check_stored(self) -> None:
        super()._check_stored()
        if not isinstance(self.trees_, Trees) or self.trees_.n_classes != len(self.classes_):
            raise ValueError("its trees do not have its classes")
        self.trees_.check(self.n_features_in_)
        for feature, listed in self.categories_.items():
            if check_count("a categorical feature", feature, least=0) >= self.n_features_in_:
                raise ValueError(f"it has no feature {feature}, but has categories for it")
            if not listed.dtype.hasobject:
                check_array("categories_", listed, (len(listed),))
            elif len(self.feature_names_in_) != self.n_features_in_ or any(
                type(c) is not str for c in listed
            ):
                raise ValueError("its text columns lack names or categories")
        self.trees_.check_categories(values_of(self.categories_))


def count_or_share(name: str, value: Any, least: int = 1) -> int | float:
    """A whole number of at least `least`, or a float above 0 and at most 1."""
    if isinstance(value, numbers.Integral):
        return check_count(name, value, least)
    return check_number(name, value, most=1, above=True)


def _with_total(data: Dataset, total_weight: float) -> Dataset:
    data.total_weight = total_weight  # This saves a pass.
    return data
