"""Clustering algorithms: passes, loops and their thin estimators."""
