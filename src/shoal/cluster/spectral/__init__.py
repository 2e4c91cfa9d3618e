"""Spectral clustering: neighbour graphs, landmarks, eigenvectors and the choice among graphs."""
