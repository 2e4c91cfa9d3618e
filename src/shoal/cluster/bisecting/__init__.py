"""Bisecting k-means: a tree of 2-means splits."""
