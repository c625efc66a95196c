"""Trains the ranker for the test and final folds, and cross-validates it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jobrec.models import listwise
from jobrec.models.ranker import boosting
from jobrec.models.ranker.boosting import Examples
from jobrec.models.ranker.builder import FeatureBuilder
from jobrec.models.ranker.features import Feature
from jobrec.models.ranker.tree_ranker import BLOCK, TreeRanker, Trees, shortlist
from jobrec.models.ranking.batch import RetrievedFold
from jobrec.models.ranking.fits import RANKER, RankerFit
from jobrec.models.ranking.pipeline import RankingPipeline
from jobrec.models.ranking.validation import HALVES, halves, held_out_ndcg
from jobrec.pipeline.names import Progress, no_progress
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.numeric.blocks import map_blocks, map_threads
from jobrec.pipeline.settings.models import RankerSettings

# The final trees learn from about twice the examples of a cross-validation half, which supports more of them.
FINAL_GROWTH = 1.3


def train_ranker(
    validation: Sequence[RetrievedFold],
    test: RetrievedFold,
    settings: RankerSettings,
    seed: int,
    threads: int,
    progress: Progress = no_progress,
) -> RankerFit | str:
    """Or, with too little to learn from, why there is no ranker."""
    folds, size = [*validation, test], max(settings.candidates, 2 * test.length)
    builders = map_threads(FeatureBuilder.of, [fold.pool for fold in folds], threads)

    def sample(number: int) -> _Sample:
        random = np.random.default_rng([seed, number])
        return _sample(folds[number], number, builders[number], size, settings.negatives, random)

    samples = map_threads(sample, range(len(folds)), threads)
    features, half_of = samples[0].features, halves(validation)
    in_half = [half_of[number][sample.queries] for number, sample in enumerate(samples[:-1])]
    usable = [
        sum(len(np.unique(s.queries[own == half])) for s, own in zip(samples, in_half, strict=False)) for half in HALVES
    ]
    if sum(usable) < settings.min_targets or not min(usable):
        return (
            f"only {sum(usable)} validation lists hold an entry that was then chosen, and it needs "
            f"{settings.min_targets}, with some in each half of the cross-validation"
        )
    progress(0.15)

    by_half = [
        Examples.stack([s.examples.take(own == half) for s, own in zip(samples, in_half, strict=False)])
        for half in HALVES
    ]
    names = [feature.name for feature in features]
    pair = Trees(boosting.cross_validate(by_half, settings, seed, threads), names, size)
    del by_half
    progress(0.5)

    def pipelines(number: int, half: int) -> dict[str, RankingPipeline]:
        ranker = TreeRanker(replace(pair, forests=[pair.forests[half]]), builders[number])
        fold = folds[number]
        pipeline = RankingPipeline(fold.pool, fold.retrievers, ranker, fold.depth, max(threads // len(HALVES), 1))
        return {RANKER: pipeline}

    ndcg = held_out_ndcg(validation, pipelines, min(threads, len(HALVES)))[RANKER]
    progress(0.7)

    everything = Examples.stack([sample.examples for sample in samples])
    samples.clear()  # They and the builders take most of the memory.
    builders.clear()
    trees = min(round(FINAL_GROWTH * pair.forests[0].size), settings.max_trees)
    forest = boosting.fit(everything, trees, settings, seed, threads)
    gains = [
        (feature, gain) for feature, gain in zip(features, forest.gains(len(features)).tolist(), strict=True) if gain
    ]
    return RankerFit(test=pair, final=Trees([forest], names, size), ndcg=ndcg, gains=gains)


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
        hits = pairs.hits(fold.eval_set.ground_truth[rows])
        kept, offsets = listwise.sample(pairs.rows, hits, negatives, random)
        matrix, queries = builder.build(block, pairs.take(kept)), pairs.rows[kept].astype(np.int64) + rows.start
        return _Sample(matrix.features, Examples(matrix.values, (number << 32) + queries, hits[kept], offsets), queries)

    features, examples, queries = zip(*map_blocks(sample_block, len(fold), BLOCK), strict=True)
    return _Sample(features[0], Examples.stack(examples), np.concatenate(queries))
