"""k-means: seeding, Lloyd's iteration and the swaps that improve on it."""
