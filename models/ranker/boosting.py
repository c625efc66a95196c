"""Boosted trees under the listwise loss."""

from __future__ import annotations

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import repeat

import numpy as np
import xgboost as xgb

from jobrec.models.listwise import Listwise
from jobrec.models.ranker.forest import Forest
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.settings.models import RankerSettings

CHECK_EVERY = 10
PATIENCE = 2
# The bins' edges are found from about this many rows, which is much quicker than from all and about as good.
BINS, SKETCH_ROWS = 64, 15_000


@dataclass(frozen=True)
class Examples:
    """Sampled candidates of some queries; a query's rows are adjacent."""

    features: Array
    groups: Array
    gains: Array
    offsets: Array

    @classmethod
    def stack(cls, blocks: Sequence[Examples]) -> Examples:
        return cls(
            *(np.concatenate(arrays) for arrays in zip(*(vars(block).values() for block in blocks), strict=True))
        )

    def take(self, rows: Array) -> Examples:
        return Examples(*(array[rows] for array in vars(self).values()))

    def loss(self) -> Listwise:
        return Listwise.of(self.groups, self.gains, self.offsets)


def as_forest(booster: xgb.Booster, columns: Array, depth: int) -> Forest:
    """`columns` are the booster's features among all. A leaf above full depth becomes both of its own children."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    sizes = [len(tree["left_children"]) for tree in trees]
    names = "left_children", "right_children", "split_indices", "split_conditions", "sum_hessian", "loss_changes"
    left, right, feature, value, cover, gain = (np.concatenate([tree[name] for tree in trees]) for name in names)
    roots, is_leaf = np.cumsum([0, *sizes[:-1]]), left < 0
    children = np.column_stack([left, right]) + np.repeat(roots, sizes)[:, None]
    children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
    levels, mean = [roots[:, None]], value * is_leaf
    for _ in range(depth):
        levels.append(children[levels[-1]].reshape(len(trees), -1))
        below = (mean * cover)[children].sum(axis=1) / np.maximum(cover[children].sum(axis=1), 1e-30)
        mean = np.where(is_leaf, mean, below)
    splits, nodes = (np.hstack([levels[0], *levels[:end]]) for end in (depth, None))
    gains = (gain * ~is_leaf)[splits] * (np.arange(splits.shape[1]) > 0)
    tables = value[splits], mean[nodes], gains
    return Forest(columns[feature[splits]].astype(np.int32), *(table.astype(np.float32) for table in tables))


class _Booster:
    def __init__(self, examples: Examples, settings: RankerSettings, seed: int, threads: int) -> None:
        sketch_step = len(examples.gains) // SKETCH_ROWS | 1  # Odd, so that it meets every position in the lists.
        self.loss, self.depth = examples.loss(), settings.depth
        # Features that do not vary would only cost time.
        self.columns = np.flatnonzero(np.ptp(examples.features, axis=0) > 0)
        features, matrix = (
            examples.features.take(self.columns, axis=1),
            partial(xgb.QuantileDMatrix, max_bin=BINS, nthread=threads),
        )
        self.data = matrix(features, ref=matrix(features[::sketch_step].copy()) if sketch_step > 1 else None)
        parameters = {
            "max_depth": settings.depth,
            "eta": settings.learning_rate,
            "min_child_weight": 1,
            "lambda": 20,
            "colsample_bynode": 0.2,
            "subsample": 0.6,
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
        return as_forest(self.booster[grown:], self.columns, self.depth)


def fit(examples: Examples, trees: int, settings: RankerSettings, seed: int, threads: int) -> Forest:
    return _Booster(examples, settings, seed, threads).add(trees)


def cross_validate(
    training: Sequence[Examples], held_out: Sequence[Examples], settings: RankerSettings, seed: int, threads: int
) -> list[Forest]:
    """Trees for each training set. Early stopping goes by their joint loss on the held-out sets."""
    scores, losses = [np.zeros(len(own.gains), np.float32) for own in held_out], [own.loss() for own in held_out]
    curve: list[float] = []

    def grow(half: int, trees: int) -> float:
        scores[half] += growing[half].add(trees).predict(held_out[half].features)
        return losses[half](scores[half])[0]

    with ThreadPoolExecutor(threads) as executor:
        growing = list(executor.map(lambda own: _Booster(own, settings, seed, max(threads // 2, 1)), training))
        for grown in range(0, settings.max_trees, CHECK_EVERY):
            curve.append(
                sum(executor.map(grow, range(len(training)), repeat(min(CHECK_EVERY, settings.max_trees - grown))))
            )
            if len(curve) - np.argmin(curve) > PATIENCE:
                break
    best = min((int(np.argmin(curve)) + 1) * CHECK_EVERY, settings.max_trees)
    return [as_forest(growth.booster[:best], growth.columns, growth.depth) for growth in growing]
