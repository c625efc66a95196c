"""Boosted trees under the listwise loss."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
import xgboost as xgb

from jobrec.models.listwise import Listwise
from jobrec.models.validation import HALVES
from jobrec.pipeline.arrays import Array
from jobrec.pipeline.settings.models import RankerSettings

CHECK_EVERY = 10
PATIENCE = 2
BINS = 64


@dataclass(frozen=True)
class Examples:
    """Sampled candidates of some targets; a target's rows are adjacent."""

    features: Array
    groups: Array
    hits: Array
    offsets: Array
    half: Array

    @classmethod
    def stack(cls, blocks: Sequence[Examples]) -> Examples:
        return cls(
            *(np.concatenate(arrays) for arrays in zip(*(vars(block).values() for block in blocks), strict=True))
        )

    def take(self, rows: Array) -> Examples:
        return Examples(*(array[rows] for array in vars(self).values()))

    def loss(self) -> Listwise:
        return Listwise.of(self.groups, self.hits, self.offsets)


@dataclass(frozen=True)
class Forest:
    booster: xgb.Booster
    columns: Array  # The features that varied in training; the others would only cost time.

    @property
    def size(self) -> int:
        return self.booster.num_boosted_rounds()

    def predict(self, features: Array) -> Array:
        if not len(features):
            return np.zeros(0, np.float32)
        return np.asarray(self.booster.inplace_predict(features.take(self.columns, axis=1), predict_type="margin"))

    def gains(self, names: Sequence[str]) -> dict[str, Any]:
        found = self.booster.get_score(importance_type="total_gain")
        return {names[self.columns[int(key[1:])]]: gain for key, gain in found.items()}


class _Growth:
    def __init__(self, examples: Examples, settings: RankerSettings, seed: int, threads: int) -> None:
        self.loss = examples.loss()
        self.columns = np.flatnonzero(np.ptp(examples.features, axis=0) > 0)
        self.data = xgb.QuantileDMatrix(examples.features.take(self.columns, axis=1), max_bin=BINS, nthread=threads)
        parameters = {
            "max_depth": settings.depth,
            "eta": settings.learning_rate,
            "min_child_weight": 3,
            "lambda": 20,
            "colsample_bytree": 0.35,
            "max_bin": BINS,
            "base_score": 0,
            "seed": seed,
            # XGBoost's generator is per thread, so without this the trees would depend on which thread grew them.
            "seed_per_iteration": True,
            "nthread": threads,
        }
        self.booster = xgb.Booster(parameters, [self.data])

    def add(self, trees: int) -> Forest:
        """Grow more trees, and return those alone."""
        grown = self.booster.num_boosted_rounds()
        for number in range(grown, grown + trees):
            self.booster.update(self.data, number, lambda scores, _: self.loss(scores)[1:])
        return Forest(self.booster[grown:], self.columns)


def fit(examples: Examples, trees: int, settings: RankerSettings, seed: int, threads: int) -> Forest:
    return _Growth(examples, settings, seed, threads).add(trees)


def cross_validate(examples: Examples, settings: RankerSettings, seed: int, threads: int) -> list[Forest]:
    """For each half, trees that never saw it. Both stop growing when their joint held-out loss stops falling."""
    sides = [examples.take(examples.half == half) for half in HALVES]
    scores, losses = [np.zeros(len(side.hits), np.float32) for side in sides], [side.loss() for side in sides]
    curve: list[float] = []

    def grow(half: int, trees: int) -> float:
        scores[half] += growing[half].add(trees).predict(sides[half].features)
        return losses[half](scores[half])[0]

    with ThreadPoolExecutor(threads) as executor:
        growing = list(executor.map(lambda other: _Growth(other, settings, seed, max(threads // 2, 1)), sides[::-1]))
        for grown in range(0, settings.max_trees, CHECK_EVERY):
            curve.append(sum(executor.map(grow, HALVES, repeat(min(CHECK_EVERY, settings.max_trees - grown)))))
            if len(curve) - np.argmin(curve) > PATIENCE:
                break
    best = min((int(np.argmin(curve)) + 1) * CHECK_EVERY, settings.max_trees)
    return [Forest(growth.booster[:best], growth.columns) for growth in growing]
