"""The few directions along which rows vary most."""

from typing import Any

import numpy as np


def principal_axes(matrix: Any, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows' coordinates (n, c) on their first principal axes, and those axes (c, d), for c up to `count`.

    This is subspace iteration (Halko, Martinsson and Tropp 2011), so a sparse matrix stays sparse.
    """
    shares = weights / weights.sum()
    mean = shares @ matrix
    if isinstance(matrix, np.ndarray):
        matrix, mean = matrix - mean, np.zeros_like(mean)
    d = matrix.shape[1]
    basis = np.random.default_rng(0).normal(size=(d, min(count + 10, d)))
    for _ in range(5):
        basis = np.linalg.qr(matrix.T @ (shares[:, None] * (matrix @ basis - mean @ basis)))[0]
    along = matrix @ basis - mean @ basis
    turn = np.linalg.eigh(along.T @ (shares[:, None] * along))[1][:, ::-1][:, :count]
    return along @ turn, (basis @ turn).T
