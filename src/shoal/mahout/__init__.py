"""Mahout's `kmeans`, `fkmeans` and `clusterdump`: its names, defaults and files over the fuzzy pass."""
