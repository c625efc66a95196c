"""Retrieval: the few hundred jobs that the live ranker scores. Its cost does not grow with the board."""

from __future__ import annotations

import numpy as np

from jobrec.models.engine.intrinsics import dot, prefetch
from jobrec.models.live.board import Board
from jobrec.models.live.growing import distinct
from jobrec.models.live.interests import LONG, SPANS, slot_for, zeros_for
from jobrec.models.live.request import JobFilter, Request, is_allowed, is_wanted
from jobrec.models.live.timelines import TimelineArrays, end_before, other_of
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import F32, I64, Array, F32x2
from jobrec.pipeline.numeric.jit import kernel

# Jobs from each source.
NEWEST, JUST_CHOSEN, TRENDING, POPULAR, COVISITED, MATCHING = 40, 40, 40, 40, 25, 35
SHOWN, BY_VECTOR = 50, 40
# Those counts as `best` takes them: one for each column of a source's scores, with 0 to skip a column.
_FROM_TRENDS, _FROM_MATCHES = (
    np.array([JUST_CHOSEN, TRENDING, POPULAR, BY_VECTOR]),
    np.array([*[MATCHING] * 5, BY_VECTOR]),
)
_FROM_COVISITS, _FROM_SHOWN = np.array([0, COVISITED]), np.array([0, SHOWN])
PROFILE_WEIGHT = 0.03
# Jobs' rows are scattered in memory, so kernels fetch them this many steps ahead. A cache line holds LINE floats.
AHEAD, LINE = 8, 16
# Trending jobs are counted over this many of the latest events.
TRENDING_EVENTS = 3000
# A content search reads the newest open postings of its heaviest terms, and gives up on a term after some closed ones.
TERMS, POSTINGS_PER_TERM, READ_PER_TERM = 40, 250, 8000


def shortlist(request: Request, rules: JobFilter, breadth: int = 1, least: int = NEWEST) -> I64:
    """Distinct allowed jobs: `breadth` times the usual number from each source, and `least` or all that there are."""
    board, interests, shown = request.board, request.interests, request.shown
    chosen, trends = _trending(board.log.row(0, request.moment)[-TRENDING_EVENTS:], zeros_for(board))
    matching, matches = search(board, *_terms(request), rules)
    by_trend = _with_vectors(chosen, trends, np.sqrt(trends[:, 2]), board.jobs.vectors, request.vector)
    matches, freshness = _aged(matching, matches, board.posted, request.moment)
    by_match = _with_vectors(matching, matches, freshness, board.jobs.vectors, request.vector)
    found = [
        newest(board, rules, least),
        best(chosen, by_trend, rules, breadth * _FROM_TRENDS),
        best(matching, by_match, rules, breadth * _FROM_MATCHES),
        best(*interests.covisits, rules, breadth * _FROM_COVISITS),
        best(*shown, rules, breadth * _FROM_SHOWN),
    ]
    return distinct(np.concatenate(found))


def _terms(request: Request) -> tuple[Array, F32x2]:
    """The terms to search for, with their weights in the last job, the last few, the whole history and the profile."""
    lexicon, (tokens, values) = request.board.lexicon, request.interests.tokens
    terms = np.concatenate([lexicon.term_of["items"][tokens], request.profile_terms])
    weights = np.zeros((len(terms), 4), np.float32)
    # A token's squared weight in the user's own jobs stands in for its weight in the job that is searched for.
    weights[: len(tokens), :3] = values[:, len(SPANS) : len(SPANS) + 3] * lexicon.field_weights_of(tokens)
    weights[len(tokens) :, 3] = PROFILE_WEIGHT
    return terms, weights


def newest(board: Board, rules: JobFilter, count: int) -> I64:
    return _newest(board.newest.arrays, rules, count)


def search(board: Board, terms: Array, weights: F32x2, rules: JobFilter) -> tuple[I64, F32x2]:
    """Open jobs with these terms, and for each column of `weights` the sum over the terms that they have."""
    weights = weights * board.lexicon.term_idf[terms][:, None]
    totals = weights.sum(axis=1)
    heaviest = np.flatnonzero(totals)
    heaviest = heaviest[np.argsort(-totals[heaviest], kind="stable")[:TERMS]]
    return _search(board.by_term.arrays, terms[heaviest].astype(np.int64), weights[heaviest], rules, zeros_for(board))


@kernel
def best(jobs: I64, scores: F32x2, rules: JobFilter, counts: I64) -> I64:
    """For each column of `scores` in turn, that many allowed jobs with the highest positive scores."""
    kept, first = np.empty(counts.sum() + 1, np.int64), 0
    for column, count in enumerate(counts):
        end, floor = first, np.float32(0)
        for entry in range(len(jobs) if count else 0):
            score = scores[entry, column]
            if score > floor and is_allowed(rules, jobs[entry]):
                at = end
                while at > first and scores[kept[at - 1], column] < score:
                    kept[at] = kept[at - 1]
                    at -= 1
                kept[at], end = entry, min(end + 1, first + count)
                if end == first + count:
                    floor = scores[kept[end - 1], column]
        first = end
    return jobs[kept[:first]]


@kernel
def _aged(jobs: I64, matches: F32x2, posted: I64, moment: int) -> tuple[F32x2, F32]:
    """The matches discounted by age, and each job's freshness, which is 1 / sqrt(1 + age in days).

    Each column is discounted mildly. An added one has the match with the whole history, discounted strongly.
    """
    columns, freshness = matches.shape[1], np.empty(len(jobs), np.float32)
    aged = np.empty((len(jobs), columns + 1), np.float32)
    for row, job in enumerate(jobs):
        prefetch(posted, jobs[min(row + 2 * AHEAD, len(jobs) - 1)])
        freshness[row] = 1 / np.sqrt(np.float32(1 + max(moment - posted[job], 0) / DAY))
        mild = np.sqrt(np.sqrt(freshness[row]))
        for column in range(columns):
            aged[row, column] = matches[row, column] * mild
        aged[row, columns] = aged[row, LONG] * freshness[row]
    return aged, freshness


@kernel
def _with_vectors(jobs: I64, scores: F32x2, prior: F32, vectors: F32x2, user: F32) -> F32x2:
    """Adds a column: the dense recommender's odds times the prior. A search of all jobs would grow with the board."""
    log_odds, found = np.zeros(len(jobs), np.float32), np.zeros((len(jobs), scores.shape[1] + 1), np.float32)
    for row, job in enumerate(jobs):
        if row + AHEAD < len(jobs):
            for factor in range(0, len(user) + LINE - 1, LINE):
                prefetch(vectors, jobs[row + AHEAD] * len(user) + factor)
        log_odds[row] = dot(vectors, job, user, np.int64(0), len(user))
    top = log_odds.max() if len(jobs) else np.float32(0)
    for row in range(len(jobs)):
        for column in range(scores.shape[1]):
            found[row, column] = scores[row, column]
        if len(user):
            found[row, -1] = np.exp(log_odds[row] - top) * prior[row]
    return found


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
            job, coming = other_of(by_term.keys[at]), other_of(by_term.keys[max(at - AHEAD, 0)])
            prefetch(rules.listed_from, coming)
            prefetch(rules.listed_until, coming)
            prefetch(slots, coming)
            if is_wanted(rules, job):
                slot, size = slot_for(job, rows, size, slots)
                for column in range(weights.shape[1]):
                    sums[slot, column] += weights[number, column]
                found += 1
                if found == POSTINGS_PER_TERM:
                    break
    slots[rows[:size]] = 0
    return rows[:size], sums[:size]
