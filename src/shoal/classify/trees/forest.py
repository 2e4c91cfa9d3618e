"""The random forest estimator."""

import warnings
from typing import Any, Self

import numpy as np

from shoal.checks import check_choice, check_count
from shoal.classify.trees.base import TreeClassifier, count_or_share
from shoal.classify.trees.model import Trees
from shoal.classify.trees.passes import Leaves, OutOfBag, Unseen
from shoal.classify.trees.tree import DecisionTreeClassifier


class RandomForestClassifier(TreeClassifier):
    """A random forest (Breiman 2001): trees on random rows and features, whose probabilities are averaged.

    Parameters
    ----------
    n_estimators : int
    bootstrap : bool
        Whether each tree draws its rows with replacement. A row's count is a Poisson draw.
    max_samples : int, float or None
        How many rows a tree draws on average, with or without `bootstrap`. A float is a share.
    oob_score : bool
        Whether to score each row with the trees that did not draw it. That takes one more pass.
    class_weight : dict, "balanced", "balanced_subsample" or None
        "balanced_subsample" balances the classes among the rows that each tree draws, in one more pass.
    random_state : int, NumPy generator or None

    The others are those of `DecisionTreeClassifier`, but `max_features` defaults to "sqrt".

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    estimators_ : list of `DecisionTreeClassifier`
    trees_ : sequence of `shoal.classify.trees.model.Tree`, their nodes and leaves
    categories_ : dict from each categorical feature's index to its sorted categories
    feature_importances_ : float64 array of shape (n_features,)
    oob_score_ : float, the weighted out-of-bag accuracy
    oob_decision_function_ : float64 array of shape (n_rows, n_classes), for data in memory
        The out-of-bag probabilities; NaN for a row that every tree drew.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = RandomForestClassifier(oob_score=True, random_state=0).fit(*load_iris(return_X_y=True))
    >>> model.oob_score_ > 0.93
    True
    """

    _stored = (*TreeClassifier._stored, "oob_score_")

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        min_gain: float = 0.0,
        ccp_alpha: float = 0.0,
        max_bins: int | None = None,
        categorical_features: Any = None,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        class_weight: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.min_gain = min_gain
        self.ccp_alpha = ccp_alpha
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees. `y` and `sample_weight` are arrays, or the names of a table's columns."""
        self._check_limits()
        n_trees = check_count("n_estimators", self.n_estimators)
        for name in ("bootstrap", "oob_score"):
            if not isinstance(getattr(self, name), np.bool_):
                check_choice(name, getattr(self, name), (True, False))
        max_samples = None if self.max_samples is None else count_or_share("max_samples", self.max_samples)
        if self.oob_score and not self.bootstrap and max_samples is None:
            raise ValueError(
                "oob_score=True needs trees that leave rows out; set bootstrap=True or max_samples"
            )
        with self._fitting_classes(X, y, sample_weight) as (given, classes):
            data, bagging = self._grow(given, classes, n_trees, bool(self.bootstrap), max_samples)
            if self.oob_score:
                factors = classes.factors(self._class_weight)
                self._keep_out_of_bag(data.run(OutOfBag(self.trees_, bagging, factors, data.in_memory)))
        return self

    @property
    def estimators_(self) -> list[DecisionTreeClassifier]:
        """Each tree as a fitted model of its own, which predicts the forest's labels."""
        self._require_fit()
        parameters = {name: getattr(self, name) for name in DecisionTreeClassifier().get_params()}
        fitted = {
            name: value for name, value in vars(self).items() if name.endswith("_") and "oob" not in name
        }
        estimators = [DecisionTreeClassifier(**parameters) for _ in range(len(self.trees_))]
        for estimator, tree in zip(estimators, self.trees_, strict=True):
            estimator.__dict__.update(fitted, trees_=Trees.of([tree]))
        return estimators

    def apply(self, X: Any) -> Any:
        """(n_rows, n_estimators): each row's leaf in each tree, in kind, under the name `leaf`."""
        self._require_fit()
        return self._annotate(X, Leaves(self._scorer(), slice(None)))

    def _keep_out_of_bag(self, unseen: Unseen) -> None:
        self.oob_score_ = unseen.right / unseen.weight if unseen.weight else np.nan
        if unseen.probabilities:
            self.oob_decision_function_ = np.concatenate(unseen.probabilities)
        if unseen.n_unscored:
            warnings.warn(
                f"every tree drew {unseen.n_unscored:,} of the rows, so oob_score_ leaves those out; "
                "raise n_estimators or lower max_samples",
                stacklevel=3,
            )
