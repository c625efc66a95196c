"""Trains the live ranker on replayed requests.

A fold's week is replayed with what was learned at its cutoff, just as a saved model serves the days after its run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from jobrec.models.listwise import sample
from jobrec.models.live.features import Described, Feature, describe, features_of
from jobrec.models.live.lists import unmet
from jobrec.models.live.ranker import Trained, formula
from jobrec.models.live.replay import Choices, Replay
from jobrec.models.live.shortlist import shortlist
from jobrec.models.ranker.boosting import Examples, fit
from jobrec.models.ranker.linear_fit import fit_linear
from jobrec.models.recommenders.retrieval import FittedRecommender
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.names import Progress, no_progress
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.settings.models import LiveSettings, RankerSettings

# What was learned at a fold's cutoff, by the fold's name: the fold, and the dense recommender if the run has one.
Learned = Callable[[str], tuple[Fold, FittedRecommender | None]]
# Each tree needs about this many requests, or a small log would be overfitted.
REQUESTS_PER_TREE = 15
# The final ranker is fitted anew only if the test fold adds this share of requests. Fewer would hardly change it.
REFIT_SHARE = 0.1
LINEAR_L2 = 40
# Features of these kinds get no negative linear weight. They are correlated, so a small log gives them odd signs.
AFFINITIES = ("content", "profile", "knn", "fm", "impressions")
# If the folds hold too few requests, up to this many earlier periods are replayed, each of this many horizons.
EARLIER_PERIODS, EARLIER_HORIZONS = 24, 4


def train_live_ranker(
    replay: Replay,
    learned: Learned,
    settings: LiveSettings,
    seed: int,
    threads: int = 1,
    progress: Progress = no_progress,
) -> dict[str, Trained | None]:
    """A ranker for the test fold, from the time before it, and a final one. None with too little to learn from."""
    random, periods, done = np.random.default_rng(seed), [], 0
    for choices in periods_of(replay, learned, settings.requests, random):
        requests = enumerate(filter(None, labelled(replay, choices)), done)
        periods.append([sampled(*request, group, settings.negatives, random) for group, request in requests])
        done += len(choices)
        progress(min(done / settings.requests, 1) / 2)
    features = features_of(replay.board)
    test, *earlier = periods
    before_test = [request for period in earlier for request in period]
    tested = fit_stages(before_test, features, settings, seed, threads)
    if tested is not None and len(test) < REFIT_SHARE * len(before_test):
        return {"test": tested, "final": tested}
    return {"test": tested, "final": fit_stages(test + before_test, features, settings, seed, threads)}


def periods_of(replay: Replay, learned: Learned, most: int, random: np.random.Generator) -> Iterator[Choices]:
    """From the test fold back in time. While each is replayed, the board has what was known when it began."""
    timeline = replay.timeline
    weeks = {name: replay.choices_in(name) for name in ("test", *timeline.validation[::-1])}
    total = sum(map(len, weeks.values()))
    for name, week in weeks.items():
        choices = week.at_most(round(len(week) * most / max(total, most)), random)
        replay.board.take_model(*learned(name), np.unique(choices.users))
        yield choices
    for period in range(EARLIER_PERIODS):
        span = EARLIER_HORIZONS * timeline.horizon
        end = min(timeline.cutoffs.values()) - period * span
        if total < most and len(choices := replay.choices.between(end - span, end).at_most(most - total, random)):
            fold = Fold.of(replay.dataset, replace(timeline, cutoffs={"earlier": end - span}), "earlier")
            replay.board.take_model(fold, None)
            total += len(choices)
            yield choices


def labelled(replay: Replay, choices: Choices) -> Iterator[tuple[Described, Array] | None]:
    """Each request's shortlist, and each job's gain: 0 for all but the chosen one. None if the shortlist lacks it."""
    for request, rules, chosen, gain in replay.requests(choices):
        jobs = shortlist(request, unmet(request, rules))
        yield (describe(request, jobs), gain * (jobs == chosen)) if chosen in jobs else None


def sampled(described: Described, gains: Array, group: int, negatives: int, random: np.random.Generator) -> Examples:
    """Negatives come from the very shortlist that would be ranked, with the logQ correction for their sampling."""
    scores = formula(described)
    order = np.argsort(-scores, kind="stable")
    kept, offsets = sample(np.zeros(len(gains), np.int64), gains[order] > 0, negatives, random)
    kept = order[kept]
    return Examples(described.values[kept], np.full(len(kept), group), gains[kept], offsets + scores[kept])


def fit_stages(
    requests: list[Examples], features: list[Feature], settings: LiveSettings, seed: int, threads: int
) -> Trained | None:
    if len(requests) < settings.min_requests:
        return None
    examples = Examples.stack(requests)
    linear = fit_linear(examples, LINEAR_L2, [feature.kind in AFFINITIES for feature in features])
    trees = min(1 + len(requests) // REQUESTS_PER_TREE, settings.max_trees)
    examples = replace(examples, offsets=examples.offsets + linear.terms(examples.features).sum(axis=1))
    boosting = RankerSettings(depth=settings.depth, learning_rate=settings.learning_rate)
    return Trained(
        [feature.name for feature in features],
        linear,
        fit(examples, trees, boosting, seed, threads),
    )
