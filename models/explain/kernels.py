"""For many pairs at once, the one term, token or past event that a score rests on most. Each gives -1 for none."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jobrec.pipeline.data.history import EventArrays
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import F32, I32, I64, F32x2, I32x2
from jobrec.pipeline.numeric.jit import kernel
from jobrec.pipeline.numeric.sparse import CsrArrays

DELETE = int(Event.delete)
# How far back a user's history is searched: for one job, and for a job that resembles it.
SEEN_EVENTS, COMPARED_EVENTS = 1000, 300
ANY_FIELD = -1


class JobTokens(NamedTuple):
    """For each token of the jobs."""

    field_of: I32
    term_of: I32
    idf: F32


class FieldPairs(NamedTuple):
    users: I32  # Positions among the users.
    jobs: I32  # Positions among the jobs.
    job_rows: I32  # The same jobs' rows among all.
    fields: I32  # The field in which to compare.


@kernel
def ranks_in(entries: I32x2, best: I32x2, zeros: F32) -> I32:
    """The rank in `best` of each listed one of `entries`, in the same row: from 1, or 0."""
    ranks, size = np.empty((entries >= 0).sum(), np.int32), 0
    for row in range(len(entries)):
        for rank, column in enumerate(best[row]):
            zeros[column + 1] = rank + 1
        for column in entries[row]:
            if column >= 0:
                ranks[size] = zeros[column + 1]
                size += 1
        for column in best[row]:
            zeros[column + 1] = 0
    return ranks


@kernel
def largest_terms(left: CsrArrays, right: CsrArrays, rows: I32, others: I32) -> I32:
    """The column with the largest positive product, in pairs of rows with sorted terms."""
    (starts, terms, weights), (other_starts, other_terms, other_weights) = left, right
    found = np.full(len(rows), -1, np.int32)
    for pair in range(len(rows)):
        one, other = (
            slice(starts[rows[pair]], starts[rows[pair] + 1]),
            slice(other_starts[others[pair]], other_starts[others[pair] + 1]),
        )
        short, short_weights, long, long_weights = terms[one], weights[one], other_terms[other], other_weights[other]
        if len(short) > len(long):
            short, short_weights, long, long_weights = long, long_weights, short, short_weights
        largest = 0.0
        for entry, term in enumerate(short):
            position = np.searchsorted(long, term)
            if (
                position < len(long)
                and long[position] == term
                and short_weights[entry] * long_weights[position] > largest
            ):
                found[pair], largest = term, short_weights[entry] * long_weights[position]
    return found


@kernel
def token_with(job_tokens: CsrArrays, term_of: I32, jobs: I32, terms: I32) -> I32:
    """The job's first token that stands for a term."""
    starts, tokens, _ = job_tokens
    found = np.full(len(jobs), -1, np.int32)
    for pair, job in enumerate(jobs):
        for token in tokens[starts[job] : starts[job + 1]][::-1]:
            if term_of[token] == terms[pair]:
                found[pair] = token
    return found


@kernel
def shared_token(
    profiles: CsrArrays, user_term_of: I32, postings: CsrArrays, about: JobTokens, field: int, users: I32, jobs: I32
) -> I32:
    """The job's rarest token in a field whose term the profile has too."""
    (user_starts, user_tokens, _), (starts, tokens, _), (field_of, term_of, idf) = profiles, postings, about
    found = np.full(len(jobs), -1, np.int32)
    for pair, job in enumerate(jobs):
        rarest = 0.0
        for token in tokens[starts[job] : starts[job + 1]]:
            if idf[token] > rarest and (field < 0 or field == field_of[token]):
                for own in user_tokens[user_starts[users[pair]] : user_starts[users[pair] + 1]]:
                    if user_term_of[own] == term_of[token]:
                        found[pair], rarest = token, idf[token]
    return found


@kernel
def favourite_token(user_rows: F32x2, token_rows: F32x2, job_tokens: CsrArrays, users: I32, jobs: I32) -> I32:
    """The job's token whose row has the largest positive product with the user's."""
    starts, tokens, _ = job_tokens
    found = np.full(len(jobs), -1, np.int32)
    for pair, job in enumerate(jobs):
        own, largest = user_rows[users[pair]], np.float32(0)
        for token in tokens[starts[job] : starts[job + 1]]:
            other, dot = token_rows[token], np.float32(0)
            for factor in range(len(own)):
                dot += own[factor] * other[factor]
            if dot > largest:
                found[pair], largest = token, dot
    return found


@kernel
def latest_event(events: EventArrays, users: I32, rows: I32) -> I64:
    """The user's latest event on a job, unless that is a delete."""
    start, end, other, kind, _, _ = events
    found = np.full(len(users), -1, np.int64)
    for pair, user in enumerate(users):
        for event in range(end[user] - 1, max(start[user], end[user] - SEEN_EVENTS) - 1, -1):
            if other[event] == rows[pair]:
                found[pair] = -1 if kind[event] == DELETE else event
                break
    return found


@kernel
def closest_event(
    events: EventArrays, all_jobs: CsrArrays, postings: CsrArrays, about: JobTokens, pairs: FieldPairs, zeros: F32
) -> I64:
    """The user's latest event on the other job that shares the most IDF with this one, in each pair's field."""
    (start, end, other, kind, _, _), (users, jobs, rows, fields) = events, pairs
    (past_starts, past_tokens, _), (starts, tokens, _), (field_of, _, idf) = all_jobs, postings, about
    found = np.full(len(users), -1, np.int64)
    for pair, user in enumerate(users):
        own, whole, most = tokens[starts[jobs[pair]] : starts[jobs[pair] + 1]], 0.0, 0.0
        for token in own:
            zeros[token] = idf[token] * (field_of[token] == fields[pair])
            whole += zeros[token]
        for event in range(end[user] - 1, max(start[user], end[user] - COMPARED_EVENTS) - 1, -1):
            if most >= whole:
                break
            if kind[event] != DELETE and other[event] != rows[pair]:
                shared = 0.0
                for entry in range(past_starts[other[event]], past_starts[other[event] + 1]):
                    shared += zeros[np.uint32(past_tokens[entry])]
                if shared > most:
                    found[pair], most = event, shared
        for token in own:
            zeros[token] = 0
    return found
