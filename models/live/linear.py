"""Fits the live ranker's linear stage: a softmax regression on log-scaled features.

Boards differ most in how much freshness counts against a match. A few hundred requests settle that, and trees do not.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from jobrec.models.live.ranker import Linear, asinh
from jobrec.models.ranker.boosting import Examples
from jobrec.pipeline.numeric.arrays import Array

L2, ITERATIONS, SCALE_ROWS = 40, 50, 20_000


def fit_linear(examples: Examples, are_rising: Sequence[bool]) -> Linear:
    """A feature that `are_rising` marks gets no negative weight."""
    loss, sampled = examples.loss(), np.abs(examples.features[:: len(examples.hits) // SCALE_ROWS + 1])
    scales = np.array([np.median(own[own > 0]) if own.any() else 1 for own in sampled.T], np.float32).clip(1e-6)
    inputs, sizes = asinh(examples.features / scales), np.diff(loss.starts)
    centres = inputs.mean(axis=0, dtype=np.float64).astype(np.float32)
    # Only differences within a request matter, so those are what is standardised.
    inputs -= np.repeat(np.add.reduceat(inputs, loss.starts[:-1]) / sizes[:, None].astype(np.float32), sizes, axis=0)
    spreads = np.sqrt(np.einsum("ij,ij->j", inputs, inputs) / len(inputs))
    factors = ((spreads > 1e-4) / np.maximum(spreads, 1e-4)).astype(np.float32)
    inputs *= factors

    def penalised(weights: Array) -> tuple[float, Array]:
        value, gradient, _ = loss(inputs @ weights.astype(np.float32))
        return value + L2 * weights @ weights / 2, gradient @ inputs + L2 * weights

    bounds = [(0 if is_rising else None, None) for is_rising in are_rising]
    found = minimize(
        penalised, np.zeros(len(scales)), jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": ITERATIONS}
    )
    return Linear(scales, centres, (found.x * factors).astype(np.float32))
