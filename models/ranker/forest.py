"""Trained trees as plain arrays, which score pairs and say what each feature added.

A saved model then needs no XGBoost, and this kernel is faster than XGBoost's own prediction (see docs/performance.md).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jobrec.pipeline.numeric.arrays import F32, I32, Array, F32x2, I32x2
from jobrec.pipeline.numeric.jit import kernel
from jobrec.pipeline.numeric.store import storable

# Rows that go down a tree side by side, so that none waits for another's comparison.
TILE = 32


@storable
@dataclass(frozen=True)
class Forest:
    """A row per tree, all of full depth. Node 1 is the root, and node n's children are 2n and 2n + 1."""

    features: I32x2
    thresholds: F32x2  # A value below goes to the first child.
    means: F32x2  # For every node, leaves too: the mean of its leaves over the training pairs.
    split_gains: F32x2

    @classmethod
    def empty(cls, depth: int) -> Forest:
        splits = np.zeros((0, 2**depth), np.float32)
        return cls(splits.astype(np.int32), splits, np.zeros((0, 2 ** (depth + 1)), np.float32), splits)

    @property
    def size(self) -> int:
        return len(self.means)

    @property
    def base(self) -> float:
        """The score before any feature is looked at."""
        return float(self.means[:, 1].sum())

    def predict(self, features: F32x2) -> F32:
        return _predict(self.features, self.thresholds, self.means, features)

    def contributions(self, features: F32x2, group_of: I32, groups: int) -> F32x2:
        """Pairs x groups of features: how far their splits moved the mean. With `base`, a row sums to the score."""
        return _contributions(group_of[self.features], self.features, self.thresholds, self.means, features, groups)

    def gains(self, features: int) -> Array:
        """Each feature's total gain over its splits."""
        return np.bincount(self.features.ravel(), self.split_gains.ravel(), features)


@kernel
def _predict(features: I32x2, thresholds: F32x2, means: F32x2, values: F32x2) -> F32:
    scores, nodes, one = np.zeros(len(values), np.float32), np.empty(TILE, np.uint64), np.uint64(1)
    depth = int(np.log2(means.shape[1]) + 0.5) - 1
    for first in range(0, len(values), TILE):
        tile, sums = values[first : first + TILE], scores[first : first + TILE]
        for tree in range(len(means)):
            feature, threshold, mean = features[tree], thresholds[tree], means[tree]
            nodes[:] = one
            for _ in range(depth):
                for row in range(len(tile)):
                    node = nodes[row]
                    nodes[row] = node + node + np.uint64(tile[row, np.uint32(feature[node])] >= threshold[node])
            for row in range(len(tile)):
                sums[row] += mean[nodes[row]]
    return scores


@kernel
def _contributions(
    group_at: I32x2, features: I32x2, thresholds: F32x2, means: F32x2, values: F32x2, groups: int
) -> F32x2:
    found, nodes, one = np.zeros((len(values), groups), np.float32), np.empty(TILE, np.uint64), np.uint64(1)
    depth = int(np.log2(means.shape[1]) + 0.5) - 1
    for first in range(0, len(values), TILE):
        tile, sums = values[first : first + TILE], found[first : first + TILE]
        for tree in range(len(means)):
            group, feature, threshold, mean = group_at[tree], features[tree], thresholds[tree], means[tree]
            nodes[:] = one
            for _ in range(depth):
                for row in range(len(tile)):
                    node = nodes[row]
                    child = node + node + np.uint64(tile[row, np.uint32(feature[node])] >= threshold[node])
                    sums[row, np.uint32(group[node])] += mean[child] - mean[node]
                    nodes[row] = child
    return found
