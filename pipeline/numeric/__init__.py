"""Array types, sparse matrix helpers and the numba decorators."""
