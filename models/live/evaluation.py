"""Scores live lists on the test fold's requests, beside trending jobs and the lists made at the cutoff."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from jobrec.models.live.features import TREND_SHARES, features_of
from jobrec.models.live.lists import shortlisted, unmet
from jobrec.models.live.ranker import LiveRanker, Trained
from jobrec.models.live.replay import Choices, Replay
from jobrec.models.ranking.pipeline import RankingPipeline
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.rules.rulebook import Rules

COUNT = 10


def frozen_lists(pipeline: RankingPipeline, rules: Rules, users: Array) -> dict[int, Array]:
    """For each of these users, the jobs that a run at the fold's cutoff would have ranked."""
    pool, queries = pipeline.pool, pipeline.pool.fold.users.take(users)
    seen = pool.select_columns(rules.excluded_pairs(queries.events, queries.impressions))
    attributes = rules.given_events(rules.users.take(users), queries.events)
    pair_filter = rules.book.pair_filter(attributes, rules.jobs.take(pool.rows), seen)
    lists = pipeline.recommend(pipeline.retrieve(queries, pair_filter), pipeline.depth, pair_filter)
    return {user: pool.rows[own[own >= 0]] for user, own in zip(users.tolist(), lists.best, strict=True)}


def evaluate_live(
    replay: Replay, choices: Choices, trained: Trained | None, frozen: Mapping[int, Array]
) -> dict[str, dict[str, float]]:
    """nDCG@10 with its standard error, and the hit rate, by kind of list. Empty if there is no request to score.

    No kind is charged for a job that has closed or that the user has met, since a site would hide those.
    Trending gets whichever half-life scores best.
    """
    ranker, ranks = LiveRanker(trained, features_of(replay.board)), []
    for request, rules, chosen, _ in replay.requests(choices):
        live, old = shortlisted(request, ranker, rules), frozen[request.user]
        trending = (live.jobs[np.lexsort((live.jobs, -live.described.column(trend)))] for trend in TREND_SHARES)
        lists = live.varied(replay.board, COUNT)[0].jobs, old[unmet(request, rules).allows(old)], *trending
        ranks.append([np.append(np.flatnonzero(own[:COUNT] == chosen), COUNT)[0] for own in lists])
    if not ranks:
        return {}
    of_live, of_frozen, *of_trends = map(_scores, np.array(ranks).T)
    return {"live": of_live, "trending": max(of_trends, key=lambda own: own["ndcg@10"]), "frozen": of_frozen}


def _scores(ranks: Array) -> dict[str, float]:
    gains = (ranks < COUNT) / np.log2(ranks + 2)
    return {
        "ndcg@10": float(gains.mean()),
        "standard_error": float(gains.std() / np.sqrt(len(gains))),
        "hit_rate@10": float((ranks < COUNT).mean()),
        "requests": len(ranks),
    }
