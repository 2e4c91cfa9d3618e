"""Power iteration clustering of a graph that is given as edges."""
