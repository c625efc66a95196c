"""Ranker: candidates from every recommender, re-ranked by trees that were trained on earlier folds."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import xgboost as xgb

from jobrec.models import listwise, validation
from jobrec.models.engine.lists import Lists
from jobrec.models.engine.union import Union
from jobrec.models.ranker import trees
from jobrec.models.ranker.features import Describer
from jobrec.models.ranker.trees import Examples
from jobrec.pipeline import metrics, store
from jobrec.pipeline.arrays import Array
from jobrec.pipeline.names import Direction
from jobrec.tasks.steps.world import World
from jobrec.tasks.work import Work

BLOCK = 512
# The final trees learn from about twice the examples of a cross-validation half, which supports more of them.
FINAL_GROWTH = 1.3


def run(work: Work) -> None:
    world = World(work)
    results = {direction: _Ranking(work, world, direction).run() for direction in world.directions}
    store.save(work.folder / "ranker", results)


class _Ranking:
    def __init__(self, work: Work, world: World, direction: Direction) -> None:
        self.work, self.world, self.direction = work, world, direction
        self.settings, self.names = work.settings.ranker, list[str]()
        self.quests, self.tune = world.quests[direction], world.timeline.tune
        self.half = dict(
            zip(self.tune, validation.halves([len(self.quests[f].targets) for f in self.tune]), strict=True)
        )

    def run(self) -> dict[str, Any]:
        seed, threads = self.work.settings.seed, self.work.threads
        with ThreadPoolExecutor(threads) as executor:
            describers = dict(zip(self.tune, executor.map(self._describer, self.tune), strict=True))
            blocks = [block for fold in executor.map(self._examples, describers, describers.values()) for block in fold]
        usable = [sum(len(np.unique(b.groups[b.half == half])) for b in blocks) for half in validation.HALVES]
        if sum(usable) < self.settings.min_targets or not min(usable):
            needed = self.settings.min_targets
            return {
                "skipped": f"{sum(usable)} tune targets have a true candidate, and it needs {needed} over both halves"
            }
        self.work.progress(0.15)
        pair = trees.cross_validate(Examples.stack(blocks), self.settings, seed, threads)
        self.work.progress(0.45)
        lists = {fold: self._rank(fold, describers.pop(fold), pair, self.half[fold]) for fold in self.tune}
        test = self._describer("test")
        lists["test"] = self._rank("test", test, pair)
        self.work.progress(0.6)
        examples = Examples.stack(blocks + self._examples("test", test))
        del blocks, test
        size = min(round(FINAL_GROWTH * pair[0].num_boosted_rounds()), self.settings.max_trees)
        final = trees.Trees(examples, self.settings, seed, threads).grow(size).booster
        del examples
        self.work.progress(0.8)
        lists["final"] = self._rank("final", self._describer("final"), [final])
        gains = {self.names[int(key[1:])]: gain for key, gain in final.get_score(importance_type="total_gain").items()}
        return {"lists": lists, "trees": size, "importance": gains, "candidates": self._candidate_recall()}

    def _describer(self, fold: str) -> Describer:
        products = {name: found["product"] for name, found in self.world.recommended(self.direction, fold).items()}
        prior = self.world.priors[self.direction][fold]
        return Describer(self.world.fold(fold), self.direction, self.quests[fold], products, prior)

    def _unions(self, fold: str) -> Iterator[tuple[int, Union]]:
        members = self.world.lists(self.direction, fold).values()
        depth = max(self.settings.per_model, self.work.settings.length(self.direction))
        for first in range(0, max(len(self.quests[fold].targets), 1), BLOCK):
            yield first, Union.of([lists.take(slice(first, first + BLOCK)) for lists in members], depth)

    def _examples(self, fold: str, describer: Describer) -> list[Examples]:
        quest, number, blocks = self.quests[fold], list(self.quests).index(fold), []
        random = np.random.default_rng([self.work.settings.seed, number])
        half = self.half.get(fold, np.zeros(len(quest.targets), int))
        for first, union in self._unions(fold):
            hits = union.hits(quest.truth[first : first + BLOCK])
            kept, offsets = listwise.sample(union.rows, hits, self.settings.negatives, random)
            self.names, features = describer.describe(union.take(kept), first)
            targets = union.rows[kept].astype(np.int64) + first
            blocks.append(Examples(features, (number << 32) + targets, hits[kept], offsets, half[targets]))
        return blocks

    def _rank(
        self, fold: str, describer: Describer, boosters: Sequence[xgb.Booster], half: Array | None = None
    ) -> Lists:
        """With halves, each target gets the trees that did not see it; without, the mean of all."""
        ranked = []
        for first, union in self._unions(fold):
            _, features = describer.describe(union, first)
            scores = np.zeros(len(features), np.float32)
            for number, booster in enumerate(boosters):
                rows = slice(None) if half is None else half[union.rows + first] == number
                scores[rows] += trees.predict(booster, features[rows]) / (len(boosters) if half is None else 1)
            ranked.append(union.best(scores, self.work.settings.depth(self.direction)))
        return Lists.stack(ranked)

    def _candidate_recall(self) -> dict[str, Any]:
        """On the test fold: the true pairs, how many the candidates hold, and how many each source lists, or it alone."""
        truth, sources = self.quests["test"].truth, list(self.world.lists(self.direction, "test"))
        blocks = [
            (len(union.rows), union.ranks[union.hits(truth[at : at + BLOCK])]) for at, union in self._unions("test")
        ]
        found = np.concatenate([ranks for _, ranks in blocks]) > 0
        return {
            "true_pairs": int(metrics.relevant_counts(truth).sum()),
            "held": len(found),
            "per_target": sum(size for size, _ in blocks) / max(truth.shape[0], 1),
            "listed": dict(zip(sources, found.sum(axis=0).tolist(), strict=True)),
            "alone": dict(zip(sources, found[found.sum(axis=1) == 1].sum(axis=0).tolist(), strict=True)),
        }
