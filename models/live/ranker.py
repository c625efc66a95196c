"""The live ranker: a fixed formula, which needs no training, plus boosted trees that correct it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jobrec.models.live.features import COVISITS, MATCH, PROFILE_MATCH, TRENDING, Described, Feature
from jobrec.models.ranker.forest import Forest
from jobrec.pipeline.numeric.arrays import F32, Array
from jobrec.pipeline.numeric.store import storable

# The formula is log(1 + match / MATCH_FLOOR) + TREND_POWER * log(trend), where the match is a sum of these features.
MATCHES = {MATCH: 1.0, PROFILE_MATCH: 0.5, COVISITS: 0.2}
MATCH_FLOOR, TREND_POWER = 0.02, 0.5


def formula_terms(described: Described) -> dict[Feature, Array]:
    """The formula's score, split among the features that it reads."""
    matches = {feature: weight * described.column(feature) for feature, weight in MATCHES.items()}
    total = np.maximum(sum(matches.values()), 1e-12)
    per_unit = np.log1p(total / MATCH_FLOOR) / total
    return {own: match * per_unit for own, match in matches.items()} | {
        TRENDING: TREND_POWER * described.column(TRENDING)
    }


def formula(described: Described) -> F32:
    return np.asarray(sum(formula_terms(described).values()), np.float32)


@storable
@dataclass(frozen=True)
class LiveRanker:
    forest: Forest | None = None  # None if the log was too small to train on, or the run had `live.enabled = false`.
    features: Sequence[str] = ()  # The names of those that the forest's splits refer to.

    def bound_to(self, features: list[Feature]) -> LiveRanker:
        """With its splits referring to these features, in the order in which this version of `describe` gives them."""
        names = [feature.name for feature in features]
        return self if self.forest is None else LiveRanker(self.forest.renumbered(self.features, names), names)

    def scores(self, described: Described) -> F32:
        return formula(described) + (0 if self.forest is None else self.forest.predict(described.values))

    def contributions(self, described: Described) -> tuple[Array, float]:
        """Jobs x features, and the constant that makes each row add up to its score."""
        found, count = np.zeros_like(described.values), len(described.features)
        if self.forest is not None:
            found = self.forest.contributions(described.values, np.arange(count, dtype=np.int32), count)
        for feature, term in formula_terms(described).items():
            found[:, described.features.index(feature)] += term
        return found, 0.0 if self.forest is None else self.forest.base
