"""Online training for the classifier: an Adagrad step after every row, on the CPU.

A row has a few dozen features, and gathering them into batches costs PyTorch several times the arithmetic.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jobrec.models.engine.intrinsics import blend, dot, prefetch
from jobrec.pipeline.numeric.arrays import F32, I64, F32x2
from jobrec.pipeline.numeric.jit import kernel
from jobrec.pipeline.numeric.sparse import CsrArrays

# Rows come in random order, so each one's entries are fetched this many steps early, and then its weights.
AHEAD = 4
ONE, HALF = np.float32(1), np.float32(0.5)


class Weights(NamedTuple):
    factors: F32x2
    linear: F32
    accumulator: F32  # Adagrad's, per feature.
    bias: float


@kernel
def epoch(order: I64, rows: CsrArrays, labels: F32, weights: Weights, learning_rate: float, l2: float) -> float:
    """Returns the summed log loss. A feature's step shrinks with the squared errors of the rows that it was in."""
    (starts, features, values), (factors, linear, accumulator, bias) = rows, weights
    width, loss, rate, decay = factors.shape[1], 0.0, np.float32(learning_rate), np.float32(l2)
    sums = np.empty((1, width), np.float32)
    for at, row in enumerate(order):
        if at + 2 * AHEAD < len(order):
            prefetch(starts, order[at + 2 * AHEAD])
            prefetch(labels, order[at + 2 * AHEAD])
            for entry in range(starts[order[at + AHEAD]], starts[order[at + AHEAD] + 1] + 15, 16):
                prefetch(features, entry)
                prefetch(values, entry)
            soon = order[at + AHEAD // 2]
            for entry in range(np.uint64(starts[soon]), np.uint64(starts[soon + 1])):
                prefetch(factors, features[entry] * width)
        first, end, logit = np.uint64(starts[row]), np.uint64(starts[row + 1]), np.float32(bias)
        sums[:] = 0
        for entry in range(first, end):
            feature, x = np.int64(features[entry]), values[entry]
            blend(sums, 0, ONE, factors, feature, x, width)
            logit += x * (linear[np.uint64(feature)] - HALF * x * dot(factors, feature, factors, feature, width))
        logit += HALF * dot(sums, 0, sums, 0, width)
        odds = np.exp(-abs(logit))
        error = (ONE if logit > 0 else odds) / (ONE + odds) - labels[row]
        loss += np.log(ONE + odds) + max(logit, 0) - logit * labels[row]
        for entry in range(first, end):
            own, slope = np.uint64(features[entry]), error * values[entry]
            accumulator[own] += slope * slope
            step = rate / np.sqrt(accumulator[own])
            linear[own] -= step * slope
            blend(factors, np.int64(own), ONE + step * (slope * values[entry] - decay), sums, 0, -step * slope, width)
    return loss
