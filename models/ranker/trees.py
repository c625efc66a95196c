"""Boosted trees under the listwise loss."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xgboost as xgb

from jobrec.models.listwise import Listwise
from jobrec.pipeline.arrays import Array
from jobrec.pipeline.settings.models import RankerSettings

CHECK_EVERY = 10
PATIENCE = 3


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


class Trees:
    def __init__(self, examples: Examples, settings: RankerSettings, seed: int, threads: int) -> None:
        self._loss = examples.loss()
        self._data = xgb.QuantileDMatrix(examples.features, max_bin=64, nthread=threads)
        parameters = {
            "max_depth": settings.depth,
            "eta": settings.learning_rate,
            "min_child_weight": 3,
            "lambda": 20,
            "colsample_bytree": 0.35,
            "max_bin": 64,
            "base_score": 0,
            "seed": seed,
            "nthread": threads,
        }
        self.booster = xgb.Booster(parameters, [self._data])

    def grow(self, trees: int) -> Trees:
        for _ in range(trees):
            self.booster.update(self._data, self.booster.num_boosted_rounds(), lambda scores, _: self._loss(scores)[1:])
        return self


def predict(booster: xgb.Booster, features: Array, trees: tuple[int, int] = (0, 0)) -> Array:
    if not len(features):
        return np.zeros(0, np.float32)
    return np.asarray(booster.inplace_predict(features, iteration_range=trees, predict_type="margin"))


def cross_validate(examples: Examples, settings: RankerSettings, seed: int, threads: int) -> list[xgb.Booster]:
    """For each half, trees that never saw it. Both stop growing when their joint held-out loss stops falling."""
    sides = [examples.take(examples.half == half) for half in (0, 1)]
    growing = [Trees(other, settings, seed, threads) for other in sides[::-1]]
    scores, losses, curve = (
        [np.zeros(len(side.hits), np.float32) for side in sides],
        [side.loss() for side in sides],
        [],
    )
    for grown in range(0, settings.max_trees, CHECK_EVERY):
        more = min(CHECK_EVERY, settings.max_trees - grown)
        for trees, side, score in zip(growing, sides, scores, strict=True):
            score += predict(trees.grow(more).booster, side.features, (grown, grown + more))
        curve.append(sum(loss(score)[0] for loss, score in zip(losses, scores, strict=True)))
        if len(curve) - np.argmin(curve) > PATIENCE:
            break
    best = min((int(np.argmin(curve)) + 1) * CHECK_EVERY, settings.max_trees)
    return [trees.booster[:best] for trees in growing]
