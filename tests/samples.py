"""Data that many tests share."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

rng = np.random.default_rng


def blobs(k, d, n, sep, seed):
    """k groups of n rows, in order, each `sep` out along its own axis."""
    return sep * np.eye(k, d).repeat(n, axis=0) + rng(seed).normal(size=(k * n, d))


def recovers(labels, k):
    """Whether the labels are k equal runs of rows, under any numbering."""
    return adjusted_rand_score(np.repeat(np.arange(k), len(labels) // k), labels) == 1


#: Three clear groups.
B = blobs(3, 4, 200, 10, 0)
#: No structure, so that any difference in a fit's path shows.
U = rng(9).random((2000, 8))
