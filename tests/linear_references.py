"""The linear models' objectives in plain NumPy, and their optima by other solvers."""

import numpy as np
from samples import rng
from scipy.optimize import linprog, minimize
from scipy.sparse import csr_array
from scipy.special import logsumexp

_drawn = rng(1)
L = _drawn.normal(size=(1000, 3))
Y_L = (L @ [2, -1, 0.5] + _drawn.logistic(size=1000) > 0).astype(int)


def classes(n, d, k, seed=0, strength=2.0, density=1.0):
    """Rows off the origin whose k classes follow a softmax. They are sparse if `density` is under 1."""
    r = rng(seed)
    X = (r.normal(size=(n, d)) + 0.5) * (r.random((n, d)) < density)
    scores = (X - X.mean(axis=0)) @ r.normal(size=(d, k)) * strength / np.sqrt(d * density)
    return csr_array(X) if density < 1 else X, (scores + r.gumbel(size=(n, k))).argmax(axis=1)


def signs(y):
    """(n, 1) for two classes, and otherwise (n, k)."""
    each = np.where(y[:, None] == np.unique(y), 1.0, -1.0)
    return each[:, 1:] if each.shape[1] == 2 else each


def losses(loss, scores, y):
    """Each row's loss, and its derivatives by the scores."""
    sign = signs(y)
    if loss != "log":
        short = np.maximum(1 - sign * scores, 0)
        return (short ** (1 if loss == "hinge" else 2)).sum(axis=1), -2 * sign * short
    if sign.shape[1] == 1:
        return np.logaddexp(0, -sign * scores)[:, 0], -sign * np.exp(-np.logaddexp(0, sign * scores))
    logs = scores - logsumexp(scores, axis=1, keepdims=True)
    return -logs[sign > 0], np.exp(logs) - (sign > 0)


def objective(model, X, y, loss, l2=1.0, l1=0.0, weights=1.0):
    each = losses(loss, X @ model.coef_.T + model.intercept_, y)[0]
    return (weights * each).sum() + l2 * (model.coef_**2).sum() / 2 + l1 * np.abs(model.coef_).sum()


def smooth_optimum(X, y, loss, l2=1.0, l1=0.0, weights=None, intercept=True):
    """By SciPy's L-BFGS-B, with each coefficient the difference of two that are not negative."""
    (n, d), m = X.shape, signs(y).shape[1]
    weights = np.ones(n) if weights is None else weights

    def measure(flat):
        up, down = flat[:-m].reshape(2, d, m)
        w = up - down
        each, slopes = losses(loss, X @ w + intercept * flat[-m:], y)
        gradient = X.T @ (weights[:, None] * slopes) + l2 * w
        value = weights @ each + l2 * (w**2).sum() / 2 + l1 * flat[:-m].sum()
        return value, np.r_[(l1 + gradient).ravel(), (l1 - gradient).ravel(), intercept * weights @ slopes]

    bounds = [(0, None)] * (2 * d * m) + [(None, None)] * m
    options = {"ftol": 1e-12, "gtol": 1e-9, "maxiter": 3000}
    return minimize(measure, np.zeros(len(bounds)), jac=True, bounds=bounds, options=options).fun


def hinge_optimum(X, y, C=1.0, weights=None):
    """By LIBSVM, whose intercept is not penalised either."""
    from sklearn.svm import SVC

    X, weights = csr_array(X).toarray(), np.ones(len(y)) if weights is None else weights
    models = [
        (SVC(kernel="linear", C=C, tol=1e-4, max_iter=10**6).fit(X, sign, weights), sign)
        for sign in signs(y).T
    ]
    return sum(objective(model, X, sign, "hinge", 1 / C, weights=weights) for model, sign in models)


def lasso_hinge_optimum(X, y):
    """As a linear programme, for two classes."""
    (n, d), sign = X.shape, signs(y)
    margins = np.hstack([sign * X, -sign * X, sign, -sign, np.eye(n)])
    return linprog(np.r_[np.ones(2 * d), 0, 0, np.ones(n)], -margins, -np.ones(n)).fun
