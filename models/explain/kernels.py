"""For many pairs at once, the one term, token or past event that a score rests on most. Each gives -1 for none."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jobrec.models.engine.intrinsics import dot
from jobrec.pipeline.data.history import EventArrays
from jobrec.pipeline.names import Event
from jobrec.pipeline.numeric.arrays import F32, I32, I64, F32x2, I32x2, Mask
from jobrec.pipeline.numeric.jit import kernel
from jobrec.pipeline.numeric.sparse import CsrArrays
from jobrec.pipeline.rules.matching import EARTH_KM

DELETE = int(Event.delete)
# How far back a user's history is searched: for one job, and for a job that resembles it.
SEEN_EVENTS, COMPARED_EVENTS = 1000, 300
# Fellow choosers are looked for among so many of a job's latest events, and of a user's.
FELLOW_EVENTS, FELLOW_JOBS = 100, 20
ANY_FIELD = -1
TIE = 1e-4


class JobTokens(NamedTuple):
    """For each token of the jobs."""

    field_of: I32
    term_of: I32
    weights: F32  # 0 for a token that is passed over.


class JobPairs(NamedTuple):
    users: I32  # Positions among the users.
    jobs: I32  # Positions among the jobs.
    job_rows: I32  # The same jobs' rows among all.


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
def strongest(values: F32x2, usable: Mask, count: int, least_share: float) -> I32x2:
    """Each row's largest usable columns, in order, of those that have over `least_share` of the largest."""
    found, strengths = np.full((len(values), count), -1, np.int32), np.empty(count, np.float32)
    for row in range(len(values)):
        strengths[:] = 0
        for column in range(values.shape[1]):
            if usable[column] and values[row, column] > strengths[count - 1]:
                at = count - 1
                while at and values[row, column] > strengths[at - 1]:
                    strengths[at], found[row, at] = strengths[at - 1], found[row, at - 1]
                    at -= 1
                strengths[at], found[row, at] = values[row, column], column
        for at in range(count):
            if strengths[at] <= np.float32(least_share) * strengths[0]:
                found[row, at] = -1
    return found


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
    """The job's heaviest token in a field whose term the profile has too."""
    (user_starts, user_tokens, _), (starts, tokens, _), (field_of, term_of, weights) = profiles, postings, about
    found = np.full(len(jobs), -1, np.int32)
    for pair, job in enumerate(jobs):
        rarest = 0.0
        for token in tokens[starts[job] : starts[job + 1]]:
            if weights[token] > rarest and (field < 0 or field == field_of[token]):
                for own in user_tokens[user_starts[users[pair]] : user_starts[users[pair] + 1]]:
                    if user_term_of[own] == term_of[token]:
                        found[pair], rarest = token, weights[token]
    return found


@kernel
def favourite_token(user_rows: F32x2, token_rows: F32x2, job_tokens: CsrArrays, users: I32, jobs: I32) -> I32:
    """The job's token whose row has the largest positive product with the user's."""
    starts, tokens, _ = job_tokens
    found = np.full(len(jobs), -1, np.int32)
    for pair, job in enumerate(jobs):
        largest = np.float32(0)
        for token in tokens[starts[job] : starts[job + 1]]:
            product = dot(user_rows, np.int64(users[pair]), token_rows, np.int64(token), token_rows.shape[1])
            if product > largest:
                found[pair], largest = token, product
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
    events: EventArrays,
    all_jobs: CsrArrays,
    postings: CsrArrays,
    about: JobTokens,
    field: int,
    pairs: JobPairs,
    zeros: F32,
) -> tuple[I64, F32, I32]:
    """The user's latest event on the other job that is most like this one in a field.

    Also the two jobs' cosine, with each token's weight as its square, and the heaviest token that they share.
    """
    (start, end, other, kind, _, _), (users, jobs, rows) = events, pairs
    (past_starts, past_tokens, _), (starts, tokens, _), (field_of, _, weights) = all_jobs, postings, about
    found, cosines = np.full(len(users), -1, np.int64), np.zeros(len(users), np.float32)
    heaviest = np.full(len(users), -1, np.int32)
    for pair, user in enumerate(users):
        own, whole = tokens[starts[jobs[pair]] : starts[jobs[pair] + 1]], 0.0
        for token in own:
            zeros[token] = weights[token] * (field_of[token] == field)
            whole += zeros[token]
        for event in range(end[user] - 1, max(start[user], end[user] - COMPARED_EVENTS) - 1, -1):
            if whole == 0 or cosines[pair] > 1 - TIE:
                break
            if kind[event] == DELETE or other[event] == rows[pair]:
                continue
            past, shared = past_tokens[past_starts[other[event]] : past_starts[other[event] + 1]], 0.0
            for token in past:
                shared += zeros[np.uint32(token)]
            if shared > 0:
                theirs = 0.0
                for token in past:
                    theirs += weights[token] * (field_of[token] == field)
                cosine = shared / (whole * theirs) ** 0.5
                if cosine > cosines[pair] + TIE:
                    found[pair], cosines[pair], heaviest[pair] = event, cosine, past[np.argmax(zeros[past])]
        for token in own:
            zeros[token] = 0
    return found, cosines, heaviest


@kernel
def nearby_event(events: EventArrays, all_places: F32x2, places: F32x2, pairs: JobPairs, km: float) -> I64:
    """The user's latest event on another job within `km` of this one. Places are in degrees."""
    (start, end, other, kind, _, _), (users, jobs, rows) = events, pairs
    found, most = np.full(len(users), -1, np.int64), np.degrees(km / EARTH_KM) ** 2
    for pair, user in enumerate(users):
        latitude, longitude = places[jobs[pair], 0], places[jobs[pair], 1]
        narrowing = np.cos(np.radians(latitude))  # Over such distances the earth is flat enough.
        for event in range(end[user] - 1, max(start[user], end[user] - COMPARED_EVENTS) - 1, -1):
            north, east = all_places[other[event], 0] - latitude, (all_places[other[event], 1] - longitude) * narrowing
            if north * north + east * east <= most and kind[event] != DELETE and other[event] != rows[pair]:
                found[pair] = event
                break
    return found


@kernel
def has_choosers(events: EventArrays, is_choice: Mask, least: int) -> Mask:
    """Whether each row has choices with at least so many different others among its latest events."""
    start, end, other, kind, _, _ = events
    found, met = np.zeros(len(start), np.bool_), np.empty(least, np.int32)
    for row in range(len(start)):
        size = 0
        for event in range(end[row] - 1, max(start[row], end[row] - SEEN_EVENTS) - 1, -1):
            is_new = is_choice[kind[event]]
            for earlier in met[:size]:
                is_new &= earlier != other[event]
            if is_new:
                met[size], size = other[event], size + 1
                if size == least:
                    found[row] = True
                    break
    return found


@kernel
def fellow_choosers(
    by_user: EventArrays, by_job: EventArrays, is_choice: Mask, pairs: JobPairs, user_rows: I32, least: int, zeros: F32
) -> Mask:
    """Whether so many others chose this job and also another that the user chose. Only the latest events are read."""
    (start, end, jobs_of, kind, _, _), (job_start, job_end, users_of, job_kind, _, _) = by_user, by_job
    found, marked = np.zeros(len(pairs.users), np.int32), np.empty(FELLOW_EVENTS, np.int32)
    for pair, user in enumerate(pairs.users):
        row, size = pairs.job_rows[pair], 0
        if row >= len(job_start):
            continue
        for event in range(max(job_start[row], job_end[row] - FELLOW_EVENTS), job_end[row]):
            if is_choice[job_kind[event]] and users_of[event] != user_rows[pair]:
                zeros[users_of[event]], marked[size], size = 1, users_of[event], size + 1
        for own in range(end[user] - 1, max(start[user], end[user] - FELLOW_JOBS) - 1, -1):
            if size == 0 or found[pair] >= least:
                break
            past = jobs_of[own]
            if is_choice[kind[own]] and past != row:
                for event in range(max(job_start[past], job_end[past] - FELLOW_EVENTS), job_end[past]):
                    if zeros[users_of[event]] > 0 and is_choice[job_kind[event]]:
                        zeros[users_of[event]] = 0
                        found[pair] += 1
        for fellow in marked[:size]:
            zeros[fellow] = 0
    return found >= least
