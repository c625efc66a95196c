"""The linear stage that comes before the trees, in the batch ranker and the live one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jobrec.models.ranker.features import MISSING
from jobrec.pipeline.numeric.arrays import F32, Array, F32x2
from jobrec.pipeline.numeric.store import storable


def asinh(values: F32x2) -> F32x2:
    """`np.arcsinh` by its formula. On an AVX2 CPU, NumPy's own took a tenth of a live request's time."""
    return np.copysign(np.log(np.abs(values) + np.sqrt(values * values + 1)), values)


def zero_if_missing(values: F32x2) -> F32x2:
    return np.where(values > MISSING, values, np.float32(0))


@storable
@dataclass(frozen=True)
class Linear:
    """Each feature adds weight * (asinh(value / scale) - centre). asinh is like a log that takes zero and negatives."""

    scales: F32
    centres: F32
    weights: F32

    @classmethod
    def zero(cls, features: int) -> Linear:
        return cls(np.ones(features, np.float32), np.zeros(features, np.float32), np.zeros(features, np.float32))

    def terms(self, values: F32x2) -> F32x2:
        return np.asarray((asinh(values / self.scales) - self.centres) * self.weights)

    def take(self, features: Array) -> Linear:
        return Linear(self.scales[features], self.centres[features], self.weights[features])
