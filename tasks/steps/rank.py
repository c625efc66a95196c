"""Ranker: candidates from every recommender, re-ranked by trees that were trained on earlier folds."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from jobrec.models import listwise, priors, validation
from jobrec.models.engine.lists import Lists
from jobrec.models.engine.union import Union
from jobrec.models.ranker import trees
from jobrec.models.ranker.background import Background
from jobrec.models.ranker.features import Describer, Ranker
from jobrec.models.ranker.forest import Forest
from jobrec.models.ranker.trees import Examples
from jobrec.pipeline import metrics, store
from jobrec.pipeline.arrays import F32x2
from jobrec.pipeline.names import Direction
from jobrec.tasks.steps.world import World
from jobrec.tasks.work import Work

BLOCK = 256
# Describes some pairs of the block of targets that starts at a place.
Describe = Callable[[Union, int], tuple[list[str], F32x2]]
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
        self.limit = max(self.settings.candidates, 2 * work.settings.length(direction))
        self.quests, self.tune = world.quests[direction], world.timeline.tune
        self.members = {fold: world.lists(direction, fold) for fold in self.quests}
        self.half = dict(
            zip(self.tune, validation.halves([len(self.quests[f].targets) for f in self.tune]), strict=True)
        )

    def run(self) -> dict[str, Any]:
        options = self.settings, self.work.settings.seed, self.work.threads
        folds = [*self.tune, "test"]
        describers = dict(zip(folds, self._each(lambda f: self._bound(f, self._describer(f)), folds), strict=True))
        *tune, test = self._each(lambda fold: self._examples(fold, describers[fold]), folds)
        usable = [sum(len(np.unique(each.groups[each.half == half])) for each in tune) for half in validation.HALVES]
        if sum(usable) < self.settings.min_targets or not min(usable):
            needed = f"it needs {self.settings.min_targets}, in both halves of the cross-validation"
            return {"skipped": f"{sum(usable)} tune targets have a true candidate, and {needed}"}
        self.work.progress(0.15)
        pair = trees.cross_validate(Examples.stack(tune), *options)
        self.work.progress(0.45)
        lists = self._rank({fold: describers.pop(fold) for fold in folds}, pair)
        self.work.progress(0.6)
        size = min(round(FINAL_GROWTH * pair[0].size), self.settings.max_trees)
        examples = Examples.stack([*tune, test])
        del tune, test
        final = trees.fit(examples, size, *options)
        del examples
        self.work.progress(0.8)
        describer = self._describer("final")
        lists |= self._rank({"final": self._bound("final", describer)}, [final])
        store.save(self.work.folder / self.direction, Ranker(describer, final, self.names, self.limit))
        importance = final.gains(self.names)
        return {"lists": lists, "trees": size, "importance": importance, "candidates": self._candidate_recall()}

    def _each(self, function: Callable[[Any], Any], values: Iterable[Any]) -> list[Any]:
        with ThreadPoolExecutor(self.work.threads) as executor:
            return list(executor.map(function, values))

    def _describer(self, name: str) -> Describer:
        fold = self.world.fold(name)
        pool = fold.sides(self.direction)[1].take(self.quests[name].pool)
        chances = priors.chances(self.world.priors[self.direction][name], pool, fold.cutoff, fold.horizon)
        return Describer.of(Background.of(fold), self.direction, pool, chances)

    def _bound(self, fold: str, describer: Describer) -> Describe:
        products = {name: found["product"] for name, found in self.world.recommended(self.direction, fold).items()}
        side, targets = self.world.fold(fold).sides(self.direction)[0], self.quests[fold].targets
        return lambda union, at: describer.describe(side.take(targets[at : at + BLOCK]), union, products, at)

    def _blocks(self, fold: str) -> range:
        return range(0, max(len(self.quests[fold].targets), 1), BLOCK)

    def _union(self, fold: str, first: int) -> Union:
        return Union.of([lists.take(slice(first, first + BLOCK)) for lists in self.members[fold].values()], self.limit)

    def _examples(self, fold: str, describe: Describe) -> Examples:
        quest, number, blocks = self.quests[fold], list(self.quests).index(fold), []
        random = np.random.default_rng([self.work.settings.seed, number])
        half = self.half.get(fold, np.zeros(len(quest.targets), int))
        for first in self._blocks(fold):
            union = self._union(fold, first)
            hits = union.hits(quest.truth[first : first + BLOCK])
            kept, offsets = listwise.sample(union.rows, hits, self.settings.negatives, random)
            self.names, features = describe(union.take(kept), first)
            targets = union.rows[kept].astype(np.int64) + first
            blocks.append(Examples(features, (number << 32) + targets, hits[kept], offsets, half[targets]))
        return Examples.stack(blocks)

    def _rank(self, describers: dict[str, Describe], forests: Sequence[Forest]) -> dict[str, Lists]:
        """A tune target gets the forest that did not see its half; any other gets the mean of all."""

        def rank(block: tuple[str, int]) -> Lists:
            fold, first = block
            union = self._union(fold, first)
            _, features = describers[fold](union, first)
            if fold in self.half:
                scores = np.zeros(len(features), np.float32)
                for half, forest in enumerate(forests):
                    rows = self.half[fold][union.rows + first] == half
                    scores[rows] = forest.predict(features[rows])
            else:
                scores = np.mean([forest.predict(features) for forest in forests], axis=0)
            return union.best(scores, self.work.settings.depth(self.direction))

        ranked = iter(self._each(rank, [(fold, first) for fold in describers for first in self._blocks(fold)]))
        return {fold: Lists.stack([next(ranked) for _ in self._blocks(fold)]) for fold in describers}

    def _candidate_recall(self) -> dict[str, Any]:
        """On the test fold: how many true pairs the candidates hold, and each source lists, or it alone."""
        truth, sources = self.quests["test"].truth, list(self.members["test"])
        unions = ((first, self._union("test", first)) for first in self._blocks("test"))
        blocks = [(len(union.rows), union.ranks[union.hits(truth[at : at + BLOCK])]) for at, union in unions]
        found = np.concatenate([ranks for _, ranks in blocks]) > 0
        return {
            "true_pairs": int(metrics.relevant_counts(truth).sum()),
            "held": len(found),
            "per_target": sum(size for size, _ in blocks) / max(truth.shape[0], 1),
            "listed": dict(zip(sources, found.sum(axis=0).tolist(), strict=True)),
            "alone": dict(zip(sources, found[found.sum(axis=1) == 1].sum(axis=0).tolist(), strict=True)),
        }
