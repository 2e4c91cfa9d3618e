"""Classifiers: passes, loops and their thin estimators."""
