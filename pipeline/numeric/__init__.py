"""Arrays: their types, sparse helpers, numba decorators, work in blocks, and storage."""
