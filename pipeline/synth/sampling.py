"""Vectorised random draws that the other modules share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]


def categories(rng: Generator, weights: Sequence[float] | Array, count: int) -> Array:
    """`count` positions in `weights`, each drawn in proportion to its weight."""
    return rng.choice(len(weights), count, p=np.divide(weights, np.sum(weights))).astype(np.int32)


def apportion(rng: Generator, weights: Array, total: int) -> Array:
    """Systematic sampling: split `total` into whole numbers in proportion to `weights`, in linear time."""
    running = np.cumsum(weights, dtype=np.float64)
    reached = (running * (total / running[-1]) + rng.random()).astype(np.int64)
    counts: Array = np.diff(reached, prepend=0)
    return counts


def pick(rng: Generator, weights: Array, count: int) -> Array:
    """Weighted sampling without replacement: up to `count` positions, ascending. A zero weight is never picked."""
    possible = np.flatnonzero(weights)
    if count >= len(possible):
        return possible
    arrival = rng.standard_exponential(len(possible)) / weights[possible]
    return np.sort(possible[np.argpartition(arrival, count)[:count]])


def blur(rng: Generator, values: Array, share: float, other: Array | int | str) -> Array:
    """`values`, with about `share` of them replaced by `other`."""
    return np.where(rng.random(len(values)) < share, other, values)


def confuse(rng: Generator, values: Array, share: float) -> Array:
    """`values`, with about `share` of them taken from another row, which keeps their distribution."""
    return blur(rng, values, share, rng.permutation(values))


def list_owners(rng: Generator, rows: int, mean_length: float) -> Array:
    """The row of each entry, for one non-empty list per row."""
    return np.repeat(np.arange(rows), 1 + rng.poisson(mean_length - 1, rows))
