"""Trains the rankers for the test and final folds, and cross-validates them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jobrec.models import listwise
from jobrec.models.ranker import boosting
from jobrec.models.ranker.boosting import Examples
from jobrec.models.ranker.builder import FeatureBuilder
from jobrec.models.ranker.features import Feature
from jobrec.models.ranker.first_stage import fit_first_stage, fit_screen, guesses_for
from jobrec.models.ranker.forest import Forest
from jobrec.models.ranker.linear import Linear, zero_if_missing
from jobrec.models.ranker.screen import Screen
from jobrec.models.ranker.tree_ranker import BLOCK, Stages, TreeRanker, Trees, shortlist
from jobrec.models.ranking.batch import RetrievedFold
from jobrec.models.ranking.fits import PERSONAL, RANKER, RankerFit, Rankers
from jobrec.models.ranking.pipeline import RankingPipeline, are_returning
from jobrec.models.ranking.validation import HALVES, halves_with_test, held_out_ndcg
from jobrec.pipeline.names import Progress, no_progress
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.blocks import map_blocks, map_threads
from jobrec.pipeline.settings.models import RankerSettings

# The final trees learn from about twice the examples of a cross-validation half, which supports more of them.
FINAL_GROWTH = 1.3
# Working out the features of a larger pool takes a gigabyte or more, so the folds then take turns.
LARGE_POOL = 250_000


def train_rankers(
    validation: Sequence[RetrievedFold],
    test: RetrievedFold,
    settings: RankerSettings,
    seed: int,
    threads: int,
    progress: Progress = no_progress,
) -> Rankers:
    """A ranker for everyone. Where it would learn mostly from new users, also one for those with a history."""
    folds, size = [*validation, test], max(settings.candidates, 2 * test.length)

    builders = map_threads(
        FeatureBuilder.of, [fold.pool for fold in folds], 1 if len(test.pool) > LARGE_POOL else threads
    )

    def sample(number: int) -> _Sample:
        random = np.random.default_rng([seed, number])
        return _sample(folds[number], number, builders[number], size, settings.negatives, random)

    samples = map_threads(sample, range(len(folds)), threads)
    builders.pop()  # Nothing is ranked in the test fold here.
    half_of = halves_with_test(validation, test)
    half, is_returning = (
        np.concatenate([values[sample.queries] for values, sample in zip(own, samples, strict=True)])
        for own in (half_of, [are_returning(fold.retrieved.queries) for fold in folds])
    )
    trainer = _Trainer(validation, test, builders, samples[0].features, size, settings, seed, threads)
    examples = Examples.stack([sample.examples for sample in samples])
    del samples  # They take most of the memory.
    progress(0.15)

    ranker = trainer.lack(examples, half) or trainer.fit(RANKER, examples, half)
    progress(0.9)
    is_mostly_new = 2 * _lists(examples, is_returning) < _lists(examples, slice(None))
    if test.pool.direction == "push" or not (is_mostly_new or isinstance(ranker, str)):
        return Rankers(ranker, None)
    return Rankers(ranker, trainer.fit(PERSONAL, examples.take(is_returning), half[is_returning]))


@dataclass(frozen=True)
class _Trainer:
    validation: Sequence[RetrievedFold]
    test: RetrievedFold
    builders: list[FeatureBuilder]
    features: list[Feature]
    size: int
    settings: RankerSettings
    seed: int
    threads: int

    def lack(self, examples: Examples, half: Array) -> str | None:
        """Why these examples are too few for trees, if they are."""
        usable = [_lists(examples, half == own) for own in HALVES]
        if sum(usable) >= self.settings.min_targets and min(usable):
            return None
        return (
            f"only {sum(usable)} validation lists hold an entry that was then chosen, and it needs "
            f"{self.settings.min_targets}, with some in each half of the cross-validation"
        )

    def fit(self, name: str, examples: Examples, half: Array) -> RankerFit:
        """With too few examples for trees, the linear stage ranks alone."""
        settings, by_half = self.settings, [examples.take(half == own) for own in HALVES]
        linears = [self._linear(other) for other in by_half[::-1]]
        linear, forests = self._linear(examples), [Forest.empty(settings.depth)] * len(HALVES)
        forest, screens = forests[0], list[Screen | None]([None] * (len(HALVES) + 1))
        if self.lack(examples, half) is None:
            screens = map_threads(self._screen, [*by_half[::-1], examples], self.threads)
            training = [_after(own, other) for own, other in zip(linears, by_half[::-1], strict=True)]
            held_out = [_after(own, held) for own, held in zip(linears, by_half, strict=True)]
            forests = boosting.cross_validate(training, held_out, settings, self.seed, self.threads)
            del training, held_out
            trees = min(round(FINAL_GROWTH * forests[0].size), settings.max_trees)
            forest = boosting.fit(_after(linear, examples), trees, settings, self.seed, self.threads)
        del by_half
        names = [feature.name for feature in self.features]
        pair = Trees([Stages(*own) for own in zip(linears, forests, strict=True)], names, self.size, screens[0])

        def pipelines(number: int, half: int) -> dict[str, RankingPipeline]:
            ranker = TreeRanker(replace(pair, fits=[pair.fits[half]], screen=screens[half]), self.builders[number])
            fold, threads = self.validation[number], max(self.threads // len(HALVES), 1)
            return {name: RankingPipeline(fold.pool, fold.retrievers, ranker, fold.depth, threads=threads)}

        scored = held_out_ndcg(self.validation, pipelines, min(self.threads, len(HALVES)), name == PERSONAL)
        gains = zip(self.features, forest.gains(len(names)).tolist(), strict=True)
        final = Trees([Stages(linear, forest)], names, self.size, screens[-1])
        return RankerFit(
            pair, final, scored.get(name, np.zeros(sum(map(len, self.validation)))), [own for own in gains if own[1]]
        )

    def _screen(self, examples: Examples) -> Screen | None:
        if self.settings.screened is None or (kept := max(self.settings.screened, self.test.depth)) >= self.size:
            return None
        return fit_screen(examples, self.features, "job" if self.test.pool.direction == "jobs" else "user", kept)

    def _linear(self, examples: Examples) -> Linear:
        guesses = guesses_for({name: own.recommender.model for name, own in self.test.retrievers.items()})
        return fit_first_stage(examples, self.features, guesses)


def _after(linear: Linear, examples: Examples) -> Examples:
    """For trees that add to the linear stage's scores."""
    used = np.flatnonzero(linear.weights)
    scores = linear.take(used).terms(zero_if_missing(examples.features.take(used, axis=1))).sum(axis=1)
    return replace(examples, offsets=examples.offsets + scores)


def _lists(examples: Examples, rows: Array | slice) -> int:
    return len(np.unique(examples.groups[rows]))


class _Sample(NamedTuple):
    features: list[Feature]
    examples: Examples
    queries: Array  # For each example, its query's position in the fold.


def _sample(
    fold: RetrievedFold, number: int, builder: FeatureBuilder, size: int, negatives: int, random: np.random.Generator
) -> _Sample:
    """Every positive pair of the shortlists, with sampled negatives. `number` keeps the folds' groups apart."""

    def sample_block(rows: slice) -> _Sample:
        block = fold.retrieved.take(rows)
        pairs = shortlist(block, size)
        gains = pairs.gains(fold.gains[rows])
        kept, offsets = listwise.sample(pairs.rows, gains > 0, negatives, random)
        matrix, queries = builder.build(block, pairs.take(kept)), pairs.rows[kept].astype(np.int64) + rows.start
        return _Sample(
            matrix.features, Examples(matrix.values, (number << 32) + queries, gains[kept], offsets), queries
        )

    features, examples, queries = zip(*map_blocks(sample_block, len(fold), BLOCK), strict=True)
    return _Sample(features[0], Examples.stack(examples), np.concatenate(queries))
