"""The decision tree estimator."""

from collections.abc import Sequence
from typing import Any, Self

from shoal.checks import check_count
from shoal.classify.trees.base import TreeClassifier
from shoal.classify.trees.model import Tree
from shoal.classify.trees.passes import Leaves
from shoal.classify.trees.text import describe


class DecisionTreeClassifier(TreeClassifier):
    """A decision tree (Breiman et al. 1984) over binned columns, with categories and missing values.

    Parameters
    ----------
    criterion : "gini", "entropy" or its other name "log_loss"
    max_depth : int or None
        0 gives a single leaf.
    min_samples_split, min_samples_leaf : int or float
        The fewest rows in a node that is split, and in a leaf, whatever they weigh. A float is a share.
    min_weight_fraction_leaf : float
        The least share of all the weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None
        How many features each node draws. A node that they cannot split draws more.
    max_leaf_nodes : int or None
        The splits that gain most are made first.
    min_impurity_decrease, min_gain : float
        The least fall in impurity for a split. The first is multiplied by the node's share of all the
        weight, as in scikit-learn, and the second is not, as in MLlib.
    ccp_alpha : float
        The cost of a split in cost-complexity pruning.
    max_bins : int or None
        A numeric column is cut into at most this many bins. One with no more values than that is exact.
        None gives a column 255, or up to 65,535 if 255 would blur its classes.
    categorical_features : indices, names, flags or None
        Numeric columns whose values are categories. A table's text and categorical columns always are;
        naming one keeps its rare categories, which may otherwise count as missing.
    class_weight : dict, "balanced" or None
    random_state : int, NumPy generator or None
        Matters only with `max_features`.
    n_jobs : int or None
        Threads. None uses every core, up to `OMP_NUM_THREADS`. The result does not depend on it.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    tree_ : `shoal.classify.trees.model.Tree`, the nodes and leaves
    categories_ : dict from each categorical feature's index to its sorted categories
    feature_importances_ : float64 array of shape (n_features,)

    Examples
    --------
    >>> model = DecisionTreeClassifier().fit([[1], [2], [8], [float("nan")]], ["low", "low", "high", "high"])
    >>> print(model.to_text(["price"]))
    price <= 5: low (2)
    price > 5 or missing: high (2)
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        min_gain: float = 0.0,
        ccp_alpha: float = 0.0,
        max_bins: int | None = None,
        categorical_features: Any = None,
        class_weight: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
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
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the tree. `y` and `sample_weight` are arrays, or the names of a table's columns."""
        self._check_limits()
        with self._fitting_classes(X, y, sample_weight) as (data, classes):
            self._grow(data, classes)
        return self

    @property
    def tree_(self) -> Tree:
        self._require_fit()
        return self.trees_[0]

    def get_depth(self) -> int:
        return self.tree_.depth

    def get_n_leaves(self) -> int:
        return self.tree_.n_leaves

    def apply(self, X: Any) -> Any:
        """The number of each row's leaf among `tree_.nodes`, in kind, under the name `leaf`."""
        self._require_fit()
        return self._annotate(X, Leaves(self._scorer(), 0))

    def to_text(self, feature_names: Sequence[str] | None = None, max_depth: int | None = None) -> str:
        """The tree as indented rules. Below `max_depth`, each subtree is summed up as if it were a leaf."""
        tree, n_features = self.tree_, self.n_features_in_
        names = getattr(self, "feature_names_in_", None) if feature_names is None else feature_names
        names = [f"x{feature}" for feature in range(n_features)] if names is None else list(names)
        if len(names) != n_features:
            raise ValueError(f"feature_names has {len(names)} names, but the tree has {n_features} features")
        if max_depth is not None:
            check_count("max_depth", max_depth, least=0)
        return describe(tree, names, self.classes_, self.categories_, max_depth)

    def _check_stored(self) -> None:
        super()._check_stored()
        if len(self.trees_) != 1:
            raise ValueError(f"it has {len(self.trees_)} trees, not one")
