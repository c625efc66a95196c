"""Ranker: candidates from every recommender, re-ranked by trees that were trained on earlier folds."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from jobrec.models import listwise, validation
from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.engine.top_k import TopK
from jobrec.models.ranker import boosting
from jobrec.models.ranker.boosting import Examples
from jobrec.models.ranker.builder import FeatureBuilder, Ranker
from jobrec.models.ranker.forest import Forest
from jobrec.models.ranker.global_stats import GlobalStats
from jobrec.models.recommenders import priors
from jobrec.pipeline import store
from jobrec.pipeline.evaluation import metrics
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import F32x2
from jobrec.tasks.runtime.context import StepContext
from jobrec.tasks.steps.artifacts import Artifacts

BLOCK = 256
# Describes some pairs of the block of targets that starts at a place.
Describe = Callable[[CandidateSet, int], tuple[list[str], F32x2]]
# The final trees learn from about twice the examples of a cross-validation half, which supports more of them.
FINAL_GROWTH = 1.3


def run(context: StepContext) -> None:
    artifacts = Artifacts(context)
    results = {direction: _Ranking(context, artifacts, direction).run() for direction in artifacts.directions}
    store.save(context.folder / "ranker", results)


class _Ranking:
    def __init__(self, context: StepContext, artifacts: Artifacts, direction: Direction) -> None:
        self.context, self.artifacts, self.direction = context, artifacts, direction
        self.settings, self.names = context.settings.ranker, list[str]()
        self.limit = max(self.settings.candidates, 2 * context.settings.length(direction))
        self.eval_sets, self.tune = artifacts.eval_sets[direction], artifacts.timeline.validation
        self.members = {fold: artifacts.lists(direction, fold) for fold in self.eval_sets}
        self.half = dict(
            zip(self.tune, validation.halves([len(self.eval_sets[f].queries) for f in self.tune]), strict=True)
        )

    def run(self) -> dict[str, Any]:
        options = self.settings, self.context.settings.seed, self.context.threads
        folds = [*self.tune, "test"]
        describers = dict(zip(folds, self._each(lambda f: self._bound(f, self._describer(f)), folds), strict=True))
        *tune, test = self._each(lambda fold: self._examples(fold, describers[fold]), folds)
        usable = [sum(len(np.unique(each.groups[each.half == half])) for each in tune) for half in validation.HALVES]
        if sum(usable) < self.settings.min_targets or not min(usable):
            needed = f"it needs {self.settings.min_targets}, in both halves of the cross-validation"
            return {"skipped": f"{sum(usable)} tune targets have a true candidate, and {needed}"}
        self.context.progress(0.15)
        pair = boosting.cross_validate(Examples.stack(tune), *options)
        self.context.progress(0.45)
        lists = self._rank({fold: describers.pop(fold) for fold in folds}, pair)
        self.context.progress(0.6)
        size = min(round(FINAL_GROWTH * pair[0].size), self.settings.max_trees)
        examples = Examples.stack([*tune, test])
        del tune, test
        final = boosting.fit(examples, size, *options)
        del examples
        self.context.progress(0.8)
        describer = self._describer("final")
        lists |= self._rank({"final": self._bound("final", describer)}, [final])
        store.save(self.context.folder / self.direction, Ranker(describer, final, self.names, self.limit))
        importance = final.gains(self.names)
        return {"lists": lists, "trees": size, "importance": importance, "candidates": self._candidate_recall()}

    def _each(self, function: Callable[[Any], Any], values: Iterable[Any]) -> list[Any]:
        with ThreadPoolExecutor(self.context.threads) as executor:
            return list(executor.map(function, values))

    def _describer(self, name: str) -> FeatureBuilder:
        fold = self.artifacts.fold(name)
        pool = fold.sides(self.direction)[1].take(self.eval_sets[name].pool)
        rates = priors.rates(self.artifacts.priors[self.direction][name], pool, fold.cutoff, fold.horizon)
        return FeatureBuilder.of(GlobalStats.of(fold), self.direction, pool, rates)

    def _bound(self, fold: str, describer: FeatureBuilder) -> Describe:
        scorers = {name: found["scorer"] for name, found in self.artifacts.recommended(self.direction, fold).items()}
        side, queries = self.artifacts.fold(fold).sides(self.direction)[0], self.eval_sets[fold].queries
        return lambda candidates, at: describer.describe(side.take(queries[at : at + BLOCK]), candidates, scorers, at)

    def _blocks(self, fold: str) -> range:
        return range(0, max(len(self.eval_sets[fold].queries), 1), BLOCK)

    def _union(self, fold: str, first: int) -> CandidateSet:
        return CandidateSet.of(
            [lists.take(slice(first, first + BLOCK)) for lists in self.members[fold].values()], self.limit
        )

    def _examples(self, fold: str, describe: Describe) -> Examples:
        eval_set, number, blocks = self.eval_sets[fold], list(self.eval_sets).index(fold), []
        random = np.random.default_rng([self.context.settings.seed, number])
        half = self.half.get(fold, np.zeros(len(eval_set.queries), int))
        for first in self._blocks(fold):
            candidates = self._union(fold, first)
            hits = candidates.hits(eval_set.ground_truth[first : first + BLOCK])
            kept, offsets = listwise.sample(candidates.rows, hits, self.settings.negatives, random)
            self.names, features = describe(candidates.take(kept), first)
            queries = candidates.rows[kept].astype(np.int64) + first
            blocks.append(Examples(features, (number << 32) + queries, hits[kept], offsets, half[queries]))
        return Examples.stack(blocks)

    def _rank(self, describers: dict[str, Describe], forests: Sequence[Forest]) -> dict[str, TopK]:
        """A tune target gets the forest that did not see its half; any other gets the mean of all."""

        def rank(block: tuple[str, int]) -> TopK:
            fold, first = block
            candidates = self._union(fold, first)
            _, features = describers[fold](candidates, first)
            if fold in self.half:
                scores = np.zeros(len(features), np.float32)
                for half, forest in enumerate(forests):
                    rows = self.half[fold][candidates.rows + first] == half
                    scores[rows] = forest.predict(features[rows])
            else:
                scores = np.mean([forest.predict(features) for forest in forests], axis=0)
            return candidates.best(scores, self.context.settings.depth(self.direction))

        ranked = iter(self._each(rank, [(fold, first) for fold in describers for first in self._blocks(fold)]))
        return {fold: TopK.stack([next(ranked) for _ in self._blocks(fold)]) for fold in describers}

    def _candidate_recall(self) -> dict[str, Any]:
        """On the test fold: how many true pairs the candidates hold, and each source lists, or it alone."""
        truth, sources = self.eval_sets["test"].ground_truth, list(self.members["test"])
        unions = ((first, self._union("test", first)) for first in self._blocks("test"))
        blocks = [
            (len(candidates.rows), candidates.ranks[candidates.hits(truth[at : at + BLOCK])])
            for at, candidates in unions
        ]
        found = np.concatenate([ranks for _, ranks in blocks]) > 0
        return {
            "true_pairs": int(metrics.relevant_counts(truth).sum()),
            "held": len(found),
            "per_target": sum(size for size, _ in blocks) / max(truth.shape[0], 1),
            "listed": dict(zip(sources, found.sum(axis=0).tolist(), strict=True)),
            "alone": dict(zip(sources, found[found.sum(axis=1) == 1].sum(axis=0).tolist(), strict=True)),
        }
