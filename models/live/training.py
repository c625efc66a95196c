"""Trains the live ranker on replayed requests.

A fold's week is replayed with what was learned at its cutoff, just as a saved model serves the days after its run.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jobrec.models.listwise import sample
from jobrec.models.live.features import Feature, describe
from jobrec.models.live.lists import unmet
from jobrec.models.live.ranker import LiveRanker, formula
from jobrec.models.live.replay import Choices, Replay
from jobrec.models.live.shortlist import shortlist
from jobrec.models.ranker.boosting import Examples, fit
from jobrec.models.recommenders.retrieval import FittedRecommender
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.names import Progress, no_progress
from jobrec.pipeline.settings.models import LiveSettings, RankerSettings

# What was learned at a fold's cutoff, by the fold's name: the fold, and the dense recommender if the run has one.
Learned = Callable[[str], tuple[Fold, FittedRecommender | None]]
# Each tree needs about this many requests, or a small log would be overfitted.
REQUESTS_PER_TREE = 15


@dataclass(frozen=True)
class Period:
    features: list[str]
    examples: Examples


def train_live_ranker(
    replay: Replay,
    timeline: Timeline,
    learned: Learned,
    settings: LiveSettings,
    seed: int,
    threads: int = 1,
    progress: Progress = no_progress,
) -> dict[str, LiveRanker]:
    """A ranker for the test fold, from the validation folds, and a final one that learns from the test fold too."""
    random, names = np.random.default_rng(seed), [*timeline.validation, "test"]
    weeks = [replay.choices_in(timeline, name) for name in names]
    share, periods = min(settings.requests / max(sum(map(len, weeks)), 1), 1), {}
    for number, (name, week) in enumerate(zip(names, weeks, strict=True)):
        choices = week.at_most(round(share * len(week)), random)
        if len(choices):
            replay.board.take_model(*learned(name), np.unique(choices.users))
            if period := examples_of(replay, choices, settings.negatives, random, number * settings.requests):
                periods[name] = period
        progress((number + 1) / len(names) / 2)
    earlier = [period for name, period in periods.items() if name != "test"]
    return {
        name: _fit(own, settings, seed, threads) for name, own in (("test", earlier), ("final", list(periods.values())))
    }


def examples_of(
    replay: Replay, choices: Choices, negatives: int, random: np.random.Generator, first_group: int = 0
) -> Period | None:
    """Negatives come from the very shortlist that would be ranked, so a request whose job it lacks teaches nothing."""
    blocks, features = [], list[Feature]()
    for group, (request, rules, chosen) in enumerate(replay.requests(choices), first_group):
        jobs = shortlist(request, unmet(request, rules))
        if len(jobs) > 1 and chosen in jobs:
            features, values = described = describe(request, jobs)
            scores = formula(described)
            order = np.argsort(-scores, kind="stable")
            kept, offsets = sample(np.zeros(len(jobs), np.int64), jobs[order] == chosen, negatives, random)
            kept = order[kept]
            blocks.append(
                Examples(values[kept], np.full(len(kept), group), jobs[kept] == chosen, offsets + scores[kept])
            )
    return Period([feature.name for feature in features], Examples.stack(blocks)) if blocks else None


def _fit(periods: list[Period], settings: LiveSettings, seed: int, threads: int) -> LiveRanker:
    requests = sum(int(period.examples.hits.sum()) for period in periods)
    if requests < settings.min_requests:
        return LiveRanker()
    examples, trees = Examples.stack([period.examples for period in periods]), 1 + requests // REQUESTS_PER_TREE
    boosting = RankerSettings(depth=settings.depth, learning_rate=settings.learning_rate)
    forest = fit(examples, min(trees, settings.max_trees), boosting, seed, threads)
    return LiveRanker(forest, periods[0].features)
