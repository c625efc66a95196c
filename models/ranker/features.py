"""What a feature of the ranker is. A saved model refers to features by name, so their order is free to change.

A feature whose definition changes must get a new name, or saved trees would be given values that they never saw.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from jobrec.pipeline.numeric.arrays import Array, F32x2
from jobrec.pipeline.numeric.store import storable

# Stands for a missing value. The trees then need no third branch, and XGBoost is several times faster.
MISSING = -1e9
# What a feature is about. Explanations add up the trees' contributions by theme.
Theme = Literal[
    "model", "agreement", "prior", "history", "profile", "seen", "shown", "km_from_profile", "km_from_history",
    "routine", "activity", "appeal", "age", "trait",
]  # fmt: skip


@storable
class Feature(NamedTuple):
    statistic: str
    theme: Theme
    description: str  # For the report, with {} in place of the subject.
    subject: str = ""  # The recommender or the field, if there is a feature for each.
    side: Literal["user", "job", "pair"] = "pair"

    @property
    def name(self) -> str:
        """Such as "job age" or "pair score:item_knn"."""
        return f"{self.side} {self.statistic}:{self.subject}" if self.subject else f"{self.side} {self.statistic}"

    def of(self, subject: str) -> Feature:
        return Feature(self.statistic, self.theme, self.description, subject, self.side)


Columns = dict[Feature, Array]


@dataclass(frozen=True)
class FeatureMatrix:
    features: list[Feature]
    values: F32x2  # A row for each pair, user or job.

    @classmethod
    def of(cls, columns: Columns) -> FeatureMatrix:
        return cls(list(columns), np.ascontiguousarray(np.array(list(columns.values()), np.float32).T))

    def column(self, feature: Feature) -> Array:
        return self.values[:, self.features.index(feature)]
