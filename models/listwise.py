"""The loss that ensemble weights and the ranker both minimise: a softmax over each query's candidates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jobrec.pipeline.numeric.arrays import F32, F64, I64, Array, Mask
from jobrec.pipeline.numeric.jit import kernel


@dataclass(frozen=True)
class Listwise:
    starts: I64
    wanted: F32  # Each positive pair's share of its query's weight.
    offsets: F32  # The logQ correction: minus the log of each pair's sampling probability.

    @classmethod
    def of(cls, groups: Array, gains: Array, offsets: Array) -> Listwise:
        """Pairs of one group are adjacent. A query weighs the root of its number of positives x their mean gain."""
        starts = np.flatnonzero(np.diff(groups, prepend=-1, append=-1))
        group = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        # Only the ratios of the gains count, so that their unit does not change the regularisation.
        relative = gains / max(gains.sum(dtype=np.float64), 1e-30) * np.count_nonzero(gains)
        wanted = relative / np.sqrt(np.maximum(np.bincount(group, gains > 0), 1))[group]
        return cls(starts, wanted.astype(np.float32), offsets.astype(np.float32))

    def __call__(self, scores: Array) -> tuple[float, F32, F32]:
        """The loss, its gradient, and the diagonal of its Hessian."""
        return _softmax(self.starts, self.wanted, scores.astype(np.float32) + self.offsets)


def sample(rows: Array, hits: Array, negatives: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Pairs to learn from, and their offsets: every positive, and sampled negatives of the queries that have one.

    A query's first candidates are the hard negatives, so they are more likely to be kept.
    """
    kept, probability = _sample(rows.astype(np.int64), np.ascontiguousarray(hits), negatives, random.random(len(rows)))
    return kept, -np.log(probability)


@kernel
def _sample(rows: I64, hits: Mask, negatives: int, draws: F64) -> tuple[I64, F64]:
    kept, probabilities, size, first = np.empty(len(rows), np.int64), np.empty(len(rows)), 0, 0
    while first < len(rows):
        end, total, has_hit = first, 0.0, False
        while end < len(rows) and rows[end] == rows[first]:
            total, has_hit, end = total + 1 / (end - first + negatives / 2), has_hit | hits[end], end + 1
        for pair in range(first, end if has_hit else first):
            probability = 1.0 if hits[pair] else min(1 / (pair - first + negatives / 2) * negatives / total, 1.0)
            kept[size], probabilities[size] = pair, probability
            size += draws[pair] < probability
        first = end
    return kept[:size].copy(), probabilities[:size]


@kernel
def _softmax(starts: I64, wanted: F32, scores: F32) -> tuple[float, F32, F32]:
    loss, gradient, curvature = 0.0, np.empty_like(scores), np.empty_like(scores)
    for group in range(len(starts) - 1):
        first, end = starts[group], starts[group + 1]
        top, total, weight = scores[first:end].max(), 0.0, wanted[first:end].sum()
        for pair in range(first, end):
            gradient[pair] = np.exp(scores[pair] - top)
            total += gradient[pair]
        loss += weight * (np.log(total) + top)
        for pair in range(first, end):
            probability = gradient[pair] / total
            loss -= wanted[pair] * scores[pair]
            gradient[pair] = weight * probability - wanted[pair]
            curvature[pair] = max(weight * probability * (1 - probability), 1e-6)
    return loss, gradient, curvature
