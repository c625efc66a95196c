"""Re-ranks what the recommenders retrieved, with a linear stage and trained trees."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.engine.top_k import TopK
from jobrec.models.ranker.builder import FeatureBuilder
from jobrec.models.ranker.features import FeatureMatrix
from jobrec.models.ranker.forest import Forest
from jobrec.models.ranker.linear import Linear, zero_if_missing
from jobrec.models.ranker.screen import Screen
from jobrec.models.recommenders.retrieval import Retrieved
from jobrec.pipeline.numeric.arrays import F32, I32, Array, F32x2
from jobrec.pipeline.numeric.blocks import map_blocks
from jobrec.pipeline.numeric.store import storable

BLOCK = 256


@storable
@dataclass(frozen=True)
class Stages:
    """A pair's score is the sum of the two."""

    linear: Linear
    forest: Forest

    def linear_terms(self, values: F32x2, columns: I32) -> tuple[I32, F32x2]:
        """The columns of `values` that have a weight, and what they add. `columns` has each feature's."""
        used = np.flatnonzero(self.linear.weights)
        used = used[np.argsort(columns[used])]  # So that the sum does not depend on the order in a saved model.
        return columns[used], self.linear.take(used).terms(zero_if_missing(values.take(columns[used], axis=1)))

    def predict(self, values: F32x2, columns: I32) -> F32:
        forest = replace(self.forest, features=columns[self.forest.features])
        return np.asarray(forest.predict(values) + self.linear_terms(values, columns)[1].sum(axis=1))


@storable
@dataclass(frozen=True)
class Trees:
    fits: list[Stages]  # A pair's score is their mean.
    features: list[str]  # The names of the features, as the fits number them.
    shortlist: int  # Pairs that are scored for each query.
    screen: Screen | None = None  # If only the best of those are scored in full.

    def predict(self, matrix: FeatureMatrix) -> Array:
        columns = self._columns(matrix)
        return np.asarray(np.mean([fit.predict(matrix.values, columns) for fit in self.fits], axis=0))

    def contributions(self, matrix: FeatureMatrix, group_of: I32, groups: int) -> tuple[F32x2, float]:
        """Pairs x groups of the matrix's features, and the constant that makes each row add up to its score."""
        (fit,), columns = self.fits, self._columns(matrix)
        forest = replace(fit.forest, features=columns[fit.forest.features])
        found, (used, terms) = (
            forest.contributions(matrix.values, group_of, groups),
            fit.linear_terms(matrix.values, columns),
        )
        for group, term in zip(group_of[used], terms.T, strict=True):
            found[:, group] += term
        return found, forest.base

    def _columns(self, matrix: FeatureMatrix) -> I32:
        """Of each feature. The matrix may have any order, and features that the fits never saw."""
        column_of = {feature.name: column for column, feature in enumerate(matrix.features)}
        columns = np.array([column_of.get(name, -1) for name in self.features], np.int32)
        for fit in self.fits:
            used = np.concatenate([fit.forest.features.ravel(), np.flatnonzero(fit.linear.weights)])
            if len(missing := used[columns[used] < 0]):
                raise ValueError(f"the ranker needs the feature {self.features[missing[0]]!r}, which is not built")
        return columns


@dataclass(frozen=True)
class TreeRanker:
    trees: Trees
    builder: FeatureBuilder

    @cached_property
    def _pool_scores(self) -> F32:
        return np.zeros(0, np.float32) if self.trees.screen is None else self.trees.screen.pool_scores(self.builder)

    def rank(self, retrieved: Retrieved, depth: int, threads: int = 1) -> TopK:
        screen, pool_scores = self.trees.screen, self._pool_scores

        def rank_block(rows: slice) -> TopK:
            block = retrieved.take(rows)
            pairs = shortlist(block, self.trees.shortlist)
            if screen is not None:
                pairs = screen.thinned(pairs, list(block.by_name), pool_scores)
            return pairs.best(self.trees.predict(self.builder.build(block, pairs)), depth)

        return TopK.stack(map_blocks(rank_block, len(retrieved), BLOCK, threads))


def shortlist(retrieved: Retrieved, size: int) -> CandidateSet:
    """The pairs that the ranker scores: up to `size` for each query, taken from the recommenders' lists in turn."""
    return CandidateSet.of(list(retrieved.lists.values()), size)
