"""Logistic regression and the linear SVM, on one solver."""
