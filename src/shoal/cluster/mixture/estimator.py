"""The Gaussian mixture estimator."""

import math
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from shoal.checks import check_array, check_choice, check_count, check_number, seed_from
from shoal.cluster.base import Clusterer, check_cluster_count, given_centers
from shoal.cluster.kmeans.seeding import representative_sample
from shoal.cluster.mixture.em import Run, expect_and_maximize
from shoal.cluster.mixture.model import COVARIANCE_TYPES, MATRICES, Mixture, covariance_shape, inverse_factors
from shoal.cluster.mixture.passes import Expect, Explain
from shoal.cluster.mixture.start import INITS, Given, first_model, seeded_cells
from shoal.data.dataset import Dataset, format_bytes
from shoal.data.request import Schema
from shoal.kernels.draws import subseed
from shoal.progress import Progress

#: The covariances, their factors in two forms, the threads' sums and the update's temporaries.
_COPIES = 8


class GaussianMixture(Clusterer):
    """A mixture of Gaussians, fitted by expectation-maximisation (Dempster, Laird and Rubin 1977).

    Parameters
    ----------
    n_components : int
    covariance_type : "full", "tied", "diag" or "spherical"
        A matrix for each component, one matrix for all, a variance for each column, or a single variance.
    tol : float
        Stop when the mean log-likelihood gains less than this. With 0 the fit runs `max_iter` iterations.
    reg_covar : float, array of shape (d,) or "auto"
        Added to every variance. "auto" is a millionth of each column's variance within the starting clusters.
    max_iter : int
    n_init : int
        How many starts to keep the likeliest of.
    init_params : "kmeans", "k-means++" or "random_from_data"
        How the first centres are found. The rows nearest to each give its weight, mean and covariance.
    weights_init, means_init, precisions_init : arrays or None
        Parts of a start, shaped like `weights_`, `means_` and `precisions_`.
    random_state : int, NumPy generator or None
    n_jobs : int or None
        Threads. None uses every core, up to `OMP_NUM_THREADS`. The result does not depend on it.
    callback : callable or None
        Gets a `shoal.progress.Progress` after each iteration. A true result stops the fit.

    Attributes
    ----------
    weights_ : float64 array of shape (k,)
    means_, cluster_centers_ : float64 array of shape (k, d)
    covariances_, precisions_, precisions_cholesky_ : float64 arrays
        Of shape (k, d, d), (d, d), (k, d) or (k,), in the order of the types above.
    labels_ : int32 array of shape (n_rows,), for data in memory
    cluster_sizes_ : float64 array of shape (k,), the total weight of the rows with each label
    log_likelihood_ : float, the mean log-likelihood of the rows under the fitted model
    lower_bound_ : float, the same before the last iteration, as in scikit-learn
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> rows = [[0.0], [0.2], [0.4], [9.0], [10.0], [11.0]]
    >>> model = GaussianMixture(n_components=2, random_state=0).fit(rows)
    >>> sorted(model.means_.round(3).tolist()), model.predict_proba([[8.0]]).max().item()
    ([[0.2], [10.0]], 1.0)
    """

    _stored = (
        *("weights_", "means_", "covariances_", "cluster_sizes_"),
        *("log_likelihood_", "lower_bound_", "n_iter_", "converged_"),
    )
    _uses_blas = True

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: Any = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        callback: Callable[[Progress], Any] | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.callback = callback

    @classmethod
    def from_parameters(
        cls, weights: Any, means: Any, covariances: Any, covariance_type: str = "full"
    ) -> Self:
        """A model that predicts, scores, samples and saves, with no fit."""
        model = cls(len(weights), covariance_type=covariance_type)
        model.weights_, model.means_, model.covariances_ = map(_floats, (weights, means, covariances))
        check_array("means", model.means_, (len(weights), None))
        model._note_input(Schema(model.means_.shape[1], model.means_.dtype))
        model.cluster_sizes_ = model.weights_.copy()
        model._check_stored()
        return model

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the components. `sample_weight` is an array, or the name of one of a table's columns."""
        kind = self.covariance_type
        check_choice("covariance_type", kind, COVARIANCE_TYPES)
        check_choice("init_params", self.init_params, INITS)
        max_iter, tol = check_count("max_iter", self.max_iter, least=0), check_number("tol", self.tol)
        n_init, seed = check_count("n_init", self.n_init), seed_from(self.random_state)
        with self._fitting(X, sample_weight=sample_weight) as data:
            k = check_cluster_count("n_components", self.n_components, data, copies=2 * _COPIES)
            _require_room(data, kind, k)
            floor = self._floor(data.n_features)
            given, watch = self._given(k, data), self._watcher(self.callback, objective="log_likelihood_")
            if given.means is None:
                sample = representative_sample(data, k, seed)
                # Swaps would bring every start to the same place, so only the first has them.
                starts = (
                    seeded_cells(data, sample, k, subseed(seed, "restart", n), self.init_params, swaps=n == 0)
                    for n in range(n_init)
                )
            best = None
            for cells in starts if given.means is None else [Mixture.of_cells(given.means)]:
                run = expect_and_maximize(
                    data, *first_model(data, cells, kind, given, floor), max_iter, tol, watch
                )
                best = run if best is None or run.history[-1] > best.history[-1] else best
                if run.stopped:
                    break
            assert best is not None
            self._keep(best)
            if data.in_memory:
                self.labels_ = self.predict(data) if best.labels is None else best.labels
        self._warn(unsettled=bool(tol and max_iter and not best.converged and not run.stopped))
        return self

    def predict(self, X: Any, return_probability: bool = False) -> Any:
        """Each row's likeliest component and, with `return_probability`, what `predict_proba` gives.

        Data in memory gives an array, or a pair of them. A Spark DataFrame or a scan gives its rows, lazily,
        with the columns `prediction` and `probability` added.
        """
        outputs = ("prediction", "probability") if return_probability else ("prediction",)
        return self._annotate(X, Explain(self._mixture(), outputs))

    def predict_proba(self, X: Any) -> Any:
        """(n, k): each row's probability of coming from each component."""
        return self._annotate(X, Explain(self._mixture(), ("probability",)))

    def score_samples(self, X: Any) -> Any:
        """The logarithm of the mixture's density at each row."""
        return self._annotate(X, Explain(self._mixture(), ("log_density",)))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The rows' mean log-likelihood."""
        likelihood, weight = self._likelihood(X, sample_weight)
        return likelihood / weight

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion. Lower is better."""
        likelihood, weight = self._likelihood(X, sample_weight)
        return self._mixture().n_parameters * math.log(weight) - 2 * likelihood

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion. Lower is better."""
        return 2 * self._mixture().n_parameters - 2 * self._likelihood(X, sample_weight)[0]

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Rows (n_samples, d) drawn from the mixture, ordered by component, and those components."""
        rng = np.random.default_rng(seed_from(self.random_state))
        return self._mixture().sample(check_count("n_samples", n_samples), rng)

    @property
    def cluster_centers_(self) -> np.ndarray:
        return self.means_

    @property
    def precisions_cholesky_(self) -> np.ndarray:
        return self._mixture().factors.copy()

    @property
    def precisions_(self) -> np.ndarray:
        return _product(self._mixture().factors, self.covariance_type)

    def _likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        moments = self._run(X, Expect(self._mixture()), sample_weight=sample_weight)
        if not moments.sizes.any():
            raise ValueError("every sample weight is zero; at least one must be positive")
        return float(moments.log_likelihood), float(moments.sizes.sum())

    def _floor(self, d: int) -> np.ndarray | None:
        if np.ndim(self.reg_covar) == 0:
            return None if self.reg_covar == "auto" else np.full(d, check_number("reg_covar", self.reg_covar))
        check_array("reg_covar", floor := _floats(self.reg_covar), (d,))
        check_number("reg_covar", float(floor.min()))
        return floor

    def _given(self, k: int, data: Dataset) -> Given:
        kind, weights, means, covariances = self.covariance_type, None, None, None
        if self.weights_init is not None:
            weights = _checked_weights("weights_init", _floats(self.weights_init), k)
        if self.means_init is not None:
            means = given_centers("means_init", self.means_init, k, data)
        if self.precisions_init is not None:
            factors = _checked_factors(
                "precisions_init", _floats(self.precisions_init), kind, k, data.n_features
            )
            covariances = _product(factors, kind)
        return Given(weights, means, covariances)

    def _warn(self, unsettled: bool) -> None:
        k, used = len(self.cluster_sizes_), np.count_nonzero(self.cluster_sizes_)
        if unsettled:
            message = (
                f"the fit had not settled after max_iter={self.max_iter} iterations; raise max_iter or tol"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        elif used < k and self.converged_:
            message = (
                f"only {used} of the {k} components are the likeliest for any row: "
                f"the data has only {used} distinct rows or groups"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def _keep(self, run: Run) -> None:
        model = self._model = run.model
        self.weights_, self.means_ = model.weights.copy(), model.means.copy()
        self.covariances_, self.cluster_sizes_ = model.covariances.copy(), run.sizes.copy()
        self.log_likelihood_, self.lower_bound_ = float(run.history[-1]), float(run.history[-2:][0])
        self.n_iter_, self.converged_ = len(run.history) - 1, bool(run.converged)

    def _mixture(self) -> Mixture:
        """The factorised model, made anew if the attributes were assigned to or edited."""
        self._require_fit()
        known, now = self._model, (self.weights_, self.means_, self.covariances_)
        if not all(map(np.array_equal, (known.weights, known.means, known.covariances), now)):
            self._check_stored()
        return self._model

    def _reorder(self, order: np.ndarray) -> None:
        self.weights_, self.means_ = self.weights_[order], self.means_[order]
        self.cluster_sizes_ = self.cluster_sizes_[order]
        if self.covariance_type != "tied":
            self.covariances_ = self.covariances_[order]

    def _check_stored(self) -> None:
        kind, means, covariances = self.covariance_type, _floats(self.means_), _floats(self.covariances_)
        check_choice("covariance_type", kind, COVARIANCE_TYPES)
        check_array("means_", means, (None, check_count("n_features_in_", self.n_features_in_)))
        check_array("cluster_sizes_", self.cluster_sizes_, (len(means),))
        weights = _checked_weights("weights_", _floats(self.weights_), len(means))
        factors = _checked_factors("covariances_", covariances, kind, *means.shape)
        self._model = Mixture(kind, weights, means, covariances, factors)


def _floats(values: Any) -> np.ndarray:
    return np.array(values, np.float64, order="C")


def _product(factors: np.ndarray, kind: str) -> np.ndarray:
    return factors @ factors.swapaxes(-1, -2) if kind in MATRICES else factors**2


def _checked_weights(name: str, weights: np.ndarray, k: int) -> np.ndarray:
    check_array(name, weights, (k,))
    if weights.min() < 0 or abs(weights.sum() - 1) > 1e-5:
        raise ValueError(f"{name} must add up to 1 with none negative, and adds up to {weights.sum():g}")
    return weights


def _checked_factors(name: str, matrices: np.ndarray, kind: str, k: int, d: int) -> np.ndarray:
    check_array(name, matrices, covariance_shape(kind, k, d))
    try:
        factors = inverse_factors(matrices, kind)
    except np.linalg.LinAlgError:
        raise ValueError(f"{name} must be positive{' definite' * (kind in MATRICES)}") from None
    if kind in MATRICES:
        roots = np.sqrt(matrices.diagonal(axis1=-2, axis2=-1))
        if (abs(matrices - matrices.swapaxes(-1, -2)) > 1e-3 * roots[..., None] * roots[..., None, :]).any():
            raise ValueError(f"{name} must be symmetric")
    return factors


def _require_room(data: Dataset, kind: str, k: int) -> None:
    n_bytes = 8 * math.prod(covariance_shape(kind, k, data.n_features))
    data.require_memory(
        _COPIES * n_bytes,
        f"{_COPIES} working copies of {kind} covariances of {data.n_features:,} columns "
        f"({format_bytes(n_bytes)} each)",
        "use diagonal covariances (covariance_type='diag') or fewer columns",
    )
