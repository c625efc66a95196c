"""The live ranker. A score is a fixed formula, which needs no training, plus a linear stage, plus boosted trees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jobrec.models.live.features import COVISITS, KINDS, MATCH, PROFILE_MATCH, TRENDING, Described, Feature
from jobrec.models.ranker.forest import Forest
from jobrec.models.ranker.linear import Linear
from jobrec.pipeline.numeric.arrays import F32, Array
from jobrec.pipeline.numeric.store import storable

# The formula is log(1 + match / MATCH_FLOOR) + TREND_POWER * log(trend), where the match is a sum of these features.
MATCHES = {MATCH: 1.0, PROFILE_MATCH: 0.5, COVISITS: 0.2}
MATCH_FLOOR, TREND_POWER = 0.05, 0.2


def formula_terms(described: Described) -> dict[Feature, Array]:
    """The formula's score, split among the features that it reads."""
    matches = {feature: weight * described.column(feature) for feature, weight in MATCHES.items()}
    total = np.maximum(sum(matches.values()), 1e-12)
    per_unit, trend = np.log1p(total / MATCH_FLOOR) / total, TREND_POWER * described.column(TRENDING)
    return {feature: match * per_unit for feature, match in matches.items()} | {TRENDING: trend}


def formula(described: Described) -> F32:
    return np.asarray(sum(formula_terms(described).values()), np.float32)


@storable
@dataclass(frozen=True)
class Trained:
    features: list[str]  # By name, in the order that the two stages know them.
    linear: Linear
    forest: Forest


class LiveRanker:
    def __init__(self, trained: Trained | None, features: Sequence[Feature]) -> None:
        """`features` are those that `describe` gives. With nothing trained, the formula ranks alone."""
        self.trained, self._columns = trained, np.zeros(0, np.int64)
        self._kinds = np.array([[feature.kind == kind for kind in KINDS] for feature in features], np.float32)
        if trained is not None:
            column_of = {feature.name: column for column, feature in enumerate(features)}
            if missing := [name for name in trained.features if name not in column_of]:
                raise ValueError(f"the live ranker needs the feature {missing[0]!r}, which is not built")
            self._columns = np.array([column_of[name] for name in trained.features])

    def scores(self, described: Described) -> F32:
        scores = formula(described)
        if self.trained is not None:
            values = described.values.take(self._columns, axis=1)
            scores += self.trained.linear.terms(values).sum(axis=1) + self.trained.forest.predict(values)
        return scores

    def contributions(self, described: Described) -> tuple[Array, float]:
        """Jobs x KINDS, and the constant that makes each row add up to its score."""
        found, base = np.zeros_like(described.values), 0.0
        if self.trained is not None:
            values, count = described.values.take(self._columns, axis=1), len(self._columns)
            by_trees = self.trained.forest.contributions(values, np.arange(count, dtype=np.int32), count)
            found[:, self._columns], base = self.trained.linear.terms(values) + by_trees, self.trained.forest.base
        for feature, term in formula_terms(described).items():
            found[:, described.features.index(feature)] += term
        return found @ self._kinds, base
