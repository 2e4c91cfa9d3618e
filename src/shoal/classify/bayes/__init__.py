"""Naive Bayes, in one pass."""
