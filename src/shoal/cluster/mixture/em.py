"""Expectation-maximisation (Dempster, Laird and Rubin 1977), one pass an iteration."""

from dataclasses import dataclass

import numpy as np

from shoal.cluster.kmeans.lloyd import Stopping, lloyd
from shoal.cluster.mixture.model import MATRICES, Mixture
from shoal.cluster.mixture.passes import Expect, Moments, outer_sums
from shoal.data.dataset import Dataset
from shoal.progress import Watcher


@dataclass(frozen=True)
class Run:
    model: Mixture
    #: The mean log-likelihood before each iteration, and under `model`.
    history: tuple[float, ...]
    sizes: np.ndarray
    converged: bool
    #: Whether the callback ended it.
    stopped: bool = False
    labels: np.ndarray | None = None


def expect_and_maximize(
    data: Dataset, model: Mixture, floor: np.ndarray, max_iter: int, tol: float, watch: Watcher | None = None
) -> Run:
    """Iterate from `model`, adding `floor` (d,) to every variance, until the likelihood gains under `tol`."""
    history: tuple[float, ...] = ()
    while True:
        # The gain is known one step late, as in scikit-learn, so the last pass need sum no moments.
        converged = len(history) > 1 and abs(history[-1] - history[-2]) < tol
        last = converged or len(history) == max_iter
        moments = data.run(Expect(model, None if last else model.kind, keep_labels=last and data.in_memory))
        history += (moments.log_likelihood / data.total_weight,)
        labels = np.concatenate(moments.labels) if moments.labels else None
        stopped = bool(watch and len(history) > 1 and watch(Run(model, history, moments.sizes, converged)))
        if last or stopped:
            return Run(model, history, moments.sizes, converged, stopped, labels)
        means = model.means
        if not moments.masses.all():  # No row wants some component, and k-means knows where to move it.
            means = lloyd(data, means, Stopping(max_iter=5)).centers.values
            moments = data.run(Expect(Mixture.of_cells(means), model.kind, hard=True))
        model = maximize(means, moments, model.kind, floor)


def maximize(means: np.ndarray, moments: Moments, kind: str, floor: np.ndarray) -> Mixture:
    """The likeliest mixture, given the `moments` about `means`."""
    masses = np.where(moments.masses > 0, moments.masses, 1)[:, None]
    weights, steps = moments.masses / moments.masses.sum(), moments.gaps / masses
    means, variances = means + steps, np.maximum(moments.squares / masses - steps**2, 0)
    if kind in MATRICES:
        upper = np.triu(moments.scatters - outer_sums(steps, moments.gaps, len(moments.scatters)), 1)
        upper /= masses[:, :, None] if kind == "full" else moments.masses.sum()
        covariances = upper + upper.transpose(0, 2, 1)
        np.einsum("kii->ki", covariances)[:] = (variances if kind == "full" else weights @ variances) + floor
    else:
        covariances = variances + floor if kind == "diag" else (variances + floor).mean(axis=1)
    return _made_definite(kind, weights, means, covariances[0] if kind == "tied" else covariances)


def _made_definite(kind: str, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> Mixture:
    """Where the floor is zero or is lost in rounding, raise the variances just enough to factorise them."""
    variances = np.einsum("...ii->...i", covariances) if kind in MATRICES else covariances
    for share in 10.0 ** np.arange(-14, 3, 2):
        try:
            return Mixture.of(kind, weights, means, covariances)
        except np.linalg.LinAlgError:
            variances += share * np.where(variances > 0, variances, variances.max() or 1.0)
    raise ValueError("the covariances overflow; rescale the columns or the weights")
