"""Fits a linear stage: a softmax regression on log-scaled features, with a ridge.

A few hundred lists settle how much freshness and popularity count against a match. Trees need thousands.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from jobrec.models.ranker.boosting import Examples
from jobrec.models.ranker.linear import Linear, asinh
from jobrec.pipeline.numeric.arrays import Array

ITERATIONS, SCALE_ROWS = 50, 20_000
GUESS_L2 = 20


class Guess(NamedTuple):
    """What is known of a feature before any data. Its ridge pulls towards this weight."""

    scale: float
    weight: float


def fit_linear(
    examples: Examples, l2: float, are_rising: Sequence[bool], guesses: Mapping[int, Guess] | None = None
) -> Linear:
    """A feature that `are_rising` marks gets no negative weight. `l2` is for those without a guess, standardised."""
    loss, sampled = examples.loss(), np.abs(examples.features[:: len(examples.gains) // SCALE_ROWS + 1])
    scales = np.array([np.median(own[own > 0]) if own.any() else 1 for own in sampled.T], np.float32).clip(1e-6)
    guessed, start, ridge = list(guesses or {}), np.zeros(len(scales)), np.full(len(scales), l2)
    for column, guess in (guesses or {}).items():
        scales[column], start[column], ridge[column] = guess.scale, guess.weight, GUESS_L2
    if not len(examples.gains):
        return Linear(scales, np.zeros_like(scales), start.astype(np.float32))
    inputs, sizes = asinh(examples.features / scales), np.diff(loss.starts)
    centres = inputs.mean(axis=0, dtype=np.float64).astype(np.float32)
    # Only differences within a list matter, so those are what is standardised.
    inputs -= np.repeat(np.add.reduceat(inputs, loss.starts[:-1]) / sizes[:, None].astype(np.float32), sizes, axis=0)
    spreads = np.sqrt(np.einsum("ij,ij->j", inputs, inputs) / len(inputs))
    factors = ((spreads > 1e-4) / np.maximum(spreads, 1e-4)).astype(np.float32)
    factors[guessed] = 1
    inputs *= factors

    def penalised(weights: Array) -> tuple[float, Array]:
        value, gradient, _ = loss(inputs @ weights.astype(np.float32))
        pull = ridge * (weights - start)
        return value + pull @ (weights - start) / 2, gradient @ inputs + pull

    bounds = [(0 if is_rising else None, None) for is_rising in are_rising]
    found = minimize(penalised, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": ITERATIONS})
    return Linear(scales, centres, (found.x * factors).astype(np.float32))
