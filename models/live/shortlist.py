"""Retrieval: the few hundred jobs that the live ranker scores. Its cost does not grow with the board."""

from __future__ import annotations

import numpy as np

from jobrec.models.live.board import Board
from jobrec.models.live.growing import distinct
from jobrec.models.live.interests import LAST, LONG, SHORT, SPANS, slot_for, zeros_for
from jobrec.models.live.request import JobFilter, Request, is_allowed, is_wanted
from jobrec.models.live.timelines import TimelineArrays, end_before, other_of
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import F32, I64, Array, F32x2
from jobrec.pipeline.numeric.jit import kernel

# Jobs from each source.
NEWEST, JUST_CHOSEN, TRENDING, POPULAR, COVISITED, MATCHING = 40, 40, 40, 40, 25, 35
SHOWN, BY_VECTOR = 50, 40
# Trending jobs are counted over this many of the latest events.
TRENDING_EVENTS = 3000
# A content search reads the newest open postings of its heaviest terms, and gives up on a term after some closed ones.
TERMS, POSTINGS_PER_TERM, READ_PER_TERM = 40, 250, 8000


def shortlist(request: Request, rules: JobFilter, breadth: int = 1, least: int = NEWEST) -> I64:
    """Distinct allowed jobs: `breadth` times the usual number from each source, and `least` or all that there are."""
    board, interests, zeros = request.board, request.interests, zeros_for(request.board)
    log = board.log.row(0, request.moment)[-TRENDING_EVENTS:]
    chosen, trend = _trending(log, zeros)
    found = [
        newest(board, rules, least),
        best(chosen, trend[:, 0], rules, JUST_CHOSEN * breadth),
        best(chosen, trend[:, 1], rules, TRENDING * breadth),
        best(chosen, trend[:, 2], rules, POPULAR * breadth),
        best(interests.covisits.rows, interests.covisits.values[:, SHORT], rules, COVISITED * breadth),
    ]
    # A token's squared weight in the user's own jobs stands in for its weight in the job that is searched for.
    tokens = interests.tokens.rows
    squares = interests.tokens.values[:, len(SPANS) :] * board.lexicon.field_weights_of(tokens)
    terms = np.concatenate([board.lexicon.term_of["items"][tokens], request.profile_terms])
    weights = np.zeros((len(terms), 4), np.float32)
    weights[: len(tokens), :3], weights[len(tokens) :, 3] = squares[:, [LAST, SHORT, LONG]], 0.03
    jobs, scores = search(board, terms, weights, rules)
    freshness = (1 + np.maximum(request.moment - board.posted[jobs], 0) / DAY).astype(np.float32) ** -0.125
    scores *= freshness[:, None]
    fresh = scores[:, LONG] * freshness**4
    found += [best(jobs, own, rules, MATCHING * breadth) for own in (*scores.T, fresh)]
    found.append(best(request.shown.rows, request.shown.values[:, 1], rules, SHOWN * breadth))
    if len(request.vector):
        # The dense recommender picks among the thousands found so far. A whole search would grow with the board.
        for among, prior in ((jobs, freshness**4), (chosen, np.sqrt(trend[:, 2]))):
            log_odds = board.jobs.vectors.take(among, axis=0) @ request.vector
            found.append(best(among, np.exp(log_odds - log_odds.max(initial=0)) * prior, rules, BY_VECTOR * breadth))
    return distinct(np.concatenate(found))


def newest(board: Board, rules: JobFilter, count: int) -> I64:
    return _newest(board.newest.arrays, rules, count)


def search(board: Board, terms: Array, weights: F32x2, rules: JobFilter) -> tuple[I64, F32x2]:
    """Open jobs with these terms, and for each column of `weights` the sum over the terms that they have."""
    weights = weights * board.lexicon.term_idf[terms][:, None]
    totals = weights.sum(axis=1)
    heaviest = np.flatnonzero(totals)
    heaviest = heaviest[np.argsort(-totals[heaviest], kind="stable")[:TERMS]]
    return _search(board.by_term.arrays, terms[heaviest].astype(np.int64), weights[heaviest], rules, zeros_for(board))


def best(jobs: I64, scores: Array, rules: JobFilter, count: int) -> I64:
    """The allowed jobs with the highest positive scores."""
    return _best(jobs, np.ascontiguousarray(scores, np.float32), rules, count)


@kernel
def _best(jobs: I64, scores: F32, rules: JobFilter, count: int) -> I64:
    kept, size, floor = np.empty(count + 1, np.int64), 0, np.float32(0)
    for entry in range(len(jobs)):
        if scores[entry] > floor and is_allowed(rules, jobs[entry]):
            at = size
            while at > 0 and scores[kept[at - 1]] < scores[entry]:
                kept[at] = kept[at - 1]
                at -= 1
            kept[at], size = entry, min(size + 1, count)
            if size == count:
                floor = scores[kept[count - 1]]
    return jobs[kept[:size]]


@kernel
def _newest(by_date: TimelineArrays, rules: JobFilter, count: int) -> I64:
    found, size = np.empty(count, np.int64), 0
    first, total = by_date.start[0], by_date.end[0] - by_date.start[0]
    latest = end_before(by_date, 0, rules.moment + 1) - first - 1
    # The scan wraps round, since an undated job is open even before the time that it is filed under.
    for step in range(total):
        job = other_of(by_date.keys[first + (latest - step if step <= latest else total + latest - step)])
        if is_allowed(rules, job):
            found[size] = job
            size += 1
            if size == count:
                break
    return found[:size]


@kernel
def _trending(log: I64, slots: F32) -> tuple[I64, F32x2]:
    """How lately each job was chosen, how often of late, and how often. Age counts in events, to suit any pace."""
    rows, scores, size = np.empty(len(log), np.int64), np.zeros((len(log), 3), np.float32), 0
    for age in range(len(log)):
        slot, size = slot_for(other_of(log[len(log) - 1 - age]), rows, size, slots)
        scores[slot, 0] = max(scores[slot, 0], len(log) - age)
        scores[slot, 1] += 1 / (age + 100)
        scores[slot, 2] += 1
    slots[rows[:size]] = 0
    return rows[:size], scores[:size]


@kernel
def _search(by_term: TimelineArrays, terms: I64, weights: F32x2, rules: JobFilter, slots: F32) -> tuple[I64, F32x2]:
    most = len(terms) * POSTINGS_PER_TERM
    rows, sums, size = np.empty(most, np.int64), np.zeros((most, weights.shape[1]), np.float32), 0
    for number, term in enumerate(terms):
        end, found = end_before(by_term, term, rules.moment + 1), 0
        for at in range(end - 1, max(by_term.start[term], end - READ_PER_TERM) - 1, -1):
            job = other_of(by_term.keys[at])
            if is_wanted(rules, job):
                slot, size = slot_for(job, rows, size, slots)
                for column in range(weights.shape[1]):
                    sums[slot, column] += weights[number, column]
                found += 1
                if found == POSTINGS_PER_TERM:
                    break
    slots[rows[:size]] = 0
    return rows[:size], sums[:size]
