"""A cheap stage that thins the shortlists, so that the costly features are built for fewer pairs.

It is linear in what needs no work for each pair: the recommenders' ranks, and the pool entry's own features.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jobrec.models.engine.candidates import CandidateSet, tally
from jobrec.models.engine.top_k import TopK
from jobrec.models.ranker.builder import PRIOR, FeatureBuilder
from jobrec.models.ranker.linear import Linear, zero_if_missing
from jobrec.pipeline.numeric.arrays import F32, Array, F32x2
from jobrec.pipeline.numeric.store import storable


def rank_values(ranks: Array) -> F32x2:
    """Two columns for a recommender's ranks, of which 0 is unlisted: whether it lists the pair, and 1 / rank."""
    return np.column_stack([ranks > 0, (ranks > 0) / np.maximum(ranks, 1)]).astype(np.float32)


@storable
@dataclass(frozen=True)
class Screen:
    kept: int  # Pairs of each shortlist.
    recommenders: list[str]
    features: list[str]  # Of the pool's entries.
    linear: Linear  # Over each recommender's `rank_values`, and then the features.

    def pool_scores(self, builder: FeatureBuilder) -> F32:
        """What each entry of the pool adds, whoever it is for."""
        own, scores = builder.pool_features.own, np.zeros(len(builder.pool), np.float32)
        columns = {feature.name: values for feature, values in zip(own.features, own.values.T, strict=True)}
        columns[PRIOR.name] = builder.pool.prior
        for at, name in enumerate(self.features, 2 * len(self.recommenders)):
            if name not in columns:
                raise ValueError(f"the ranker needs the feature {name!r}, which is not built")
            scores += self.linear.take(np.array([at])).terms(zero_if_missing(columns[name][:, None]))[:, 0]
        return scores

    def thinned(self, pairs: CandidateSet, members: list[str], pool_scores: F32) -> CandidateSet:
        """The best `kept` pairs of each query. `members` names the columns of the ranks."""
        values = rank_values(np.arange(pairs.ranks.max(initial=0) + 1))
        terms = self.linear.take(np.arange(2 * len(self.recommenders))).terms(np.tile(values, len(self.recommenders)))
        votes = (terms[:, ::2] + terms[:, 1::2])[:, [self.recommenders.index(name) for name in members]]
        scores = tally(pairs.ranks, votes - votes[0]) + pool_scores[pairs.columns]
        best = TopK.of_pairs(pairs.rows, np.arange(len(scores)), scores, pairs.queries, self.kept).best
        return pairs.take(np.sort(best[best >= 0]))
