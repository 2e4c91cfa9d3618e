"""Serial Numba functions over arrays. The engines own the threads."""
