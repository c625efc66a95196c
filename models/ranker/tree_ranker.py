"""Re-ranks what the recommenders retrieved, with trained trees."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.engine.top_k import TopK
from jobrec.models.ranker.builder import FeatureBuilder
from jobrec.models.ranker.features import FeatureMatrix
from jobrec.models.ranker.forest import Forest
from jobrec.models.recommenders.retrieval import Retrieved
from jobrec.pipeline.numeric.blocks import map_blocks
from jobrec.pipeline.numeric.store import storable

BLOCK = 256


@storable
@dataclass(frozen=True)
class Trees:
    forests: list[Forest]  # A pair's score is their mean.
    features: list[str]  # The names of the features, as the forests number them.
    shortlist: int  # Pairs that are scored for each query.

    def reading(self, matrix: FeatureMatrix) -> list[Forest]:
        """The forests, renumbered to this matrix's columns. It may have any order, and features that they never saw."""
        column_of = {feature.name: column for column, feature in enumerate(matrix.features)}
        columns = np.array([column_of.get(name, -1) for name in self.features], np.int32)
        for forest in self.forests:
            if len(missing := forest.features[columns[forest.features] < 0]):
                raise ValueError(f"the ranker needs the feature {self.features[missing[0]]!r}, which is not built")
        return [replace(forest, features=columns[forest.features]) for forest in self.forests]


@dataclass(frozen=True)
class TreeRanker:
    trees: Trees
    builder: FeatureBuilder

    def rank(self, retrieved: Retrieved, depth: int, threads: int = 1) -> TopK:
        def rank_block(rows: slice) -> TopK:
            block = retrieved.take(rows)
            pairs = shortlist(block, self.trees.shortlist)
            matrix = self.builder.build(block, pairs)
            scores = np.mean([forest.predict(matrix.values) for forest in self.trees.reading(matrix)], axis=0)
            return pairs.best(scores, depth)

        return TopK.stack(map_blocks(rank_block, len(retrieved), BLOCK, threads))


def shortlist(retrieved: Retrieved, size: int) -> CandidateSet:
    """The pairs that the ranker scores: up to `size` for each query, taken from the recommenders' lists in turn."""
    return CandidateSet.of(list(retrieved.lists.values()), size)
