"""The benchmarks' data, in float32 and the same on every run."""

import gzip
import os
from pathlib import Path

import numpy as np

PUBLIC_DATA = Path(os.environ.get("SHOAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def _photographs():
    from sklearn.datasets import load_sample_images

    return np.stack(load_sample_images().images)


def pixels(n=1_000_000):
    return np.resize(_photographs().reshape(-1, 3), (n, 3)).astype(np.float32) / 255


def patches(n, side=3):
    """Random colour patches of the photographs: n x 27, or n x 108 for `side=6`."""
    windows = np.lib.stride_tricks.sliding_window_view(_photographs(), (side, side), axis=(1, 2))
    places = np.random.default_rng(0).integers(windows.shape[:3], size=(n, 3))
    return windows[tuple(places.T)].reshape(n, -1).astype(np.float32) / 255


def fashion(n=60_000):
    """Fashion-MNIST (Xiao, Rasul and Vollgraf 2017), from Debian's package dataset-fashion-mnist."""
    with gzip.open(FASHION / "train-images-idx3-ubyte.gz") as images:
        return np.frombuffer(images.read(), np.uint8, offset=16).reshape(-1, 784)[:n].astype(np.float32) / 255


def text(n=100_000, terms=50_000, topics=50):
    """Sparse tf-idf rows of about 80 terms, and their topics. Half of a row's words are common to all."""
    from scipy.sparse import csr_matrix
    from sklearn.feature_extraction.text import TfidfTransformer

    rng = np.random.default_rng(0)
    zipf = 1 / np.arange(1, terms + 1)
    ranks = rng.choice(terms, (n, 96), p=zipf / zipf.sum())
    topic = rng.integers(topics, size=n)
    vocabularies = np.stack([rng.permutation(terms) for _ in range(topics)])
    words = np.where(rng.random(ranks.shape) < 0.5, ranks, vocabularies[topic[:, None], ranks])
    counts = csr_matrix((np.ones(words.size), (np.arange(n).repeat(96), words.ravel())), shape=(n, terms))
    return TfidfTransformer().fit_transform(counts).astype(np.float32), topic


def table(n=500_000):
    """A classification table and its classes."""
    from sklearn.datasets import make_classification

    X, y = make_classification(n, 28, n_informative=14, n_clusters_per_class=4, random_state=0)
    return X.astype(np.float32), y


def public(name):
    """A labelled public set, such as "shapes/spiral"."""
    import pyarrow.parquet as pq

    frame = pq.read_table(PUBLIC_DATA / f"{name}.parquet").to_pandas()
    return np.ascontiguousarray(frame.drop(columns="label"), np.float64), frame["label"].to_numpy()
