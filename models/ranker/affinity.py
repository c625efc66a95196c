"""How a job relates to a user's past, for many pairs in one pass over each user's events.

The pairs are `users[n]`, a row of the history, and `rows[n]`, a job's row in the catalogue or NEW.
"""

from __future__ import annotations

import numpy as np

from jobrec.models.ranker.global_stats import GlobalStats
from jobrec.pipeline.data.history import History
from jobrec.pipeline.names import DAY, Event
from jobrec.pipeline.numeric.arrays import F32, I8, I32, I64, F32x2
from jobrec.pipeline.numeric.jit import kernel, scratch

DELETE = int(Event.delete)
LONG_DAYS, SHORT_DAYS = 180.0, 10.0
# A user's taste for a token is shrunk towards everyone's by this many imagined events.
SMOOTHING = 3.0
PER_FIELD = ("share", "recent_share", "latest", "deleted", "best_share", "lift")
PER_PAIR = ("clicks", "bookmarks", "applies", "deletes", "recruiter", "days_since")
SHOWN = ("days_shown", "days_since_shown")


def by_field(
    events: History, known: GlobalStats, job_starts: I64, job_tokens: I32, users: I32, jobs: I32, rows: I32
) -> F32x2:
    """PER_FIELD for each field. `jobs` index the given tokens. The job itself is left out of the history."""
    catalogue = known.token_starts, known.tokens, known.field_of, len(known.fields), known.idf, known.usual
    zeros, order = scratch(4 * (len(known.idf) + events.width + 1)), np.argsort(users, kind="stable")
    return _by_field(*_parts(events), *catalogue, job_starts, job_tokens, order, users, jobs, rows, zeros)


def by_pair(events: History, users: I32, rows: I32) -> F32x2:
    """For each pair, its count of each event type, then the days since its last event."""
    zeros = scratch(7 * (events.width + 1))
    return _by_pair(*_parts(events), events.width, np.argsort(users, kind="stable"), users, rows, zeros)


def _parts(events: History) -> tuple[I64, I64, I32, I8, I64, int]:
    return events.start, events.end, events.other, events.kind, events.time, events.now


@kernel
def _by_field(
    start: I64, end: I64, other: I32, kind: I8, time: I64, now: int,
    token_starts: I64, tokens: I32, field_of: I32, fields: int, idf: F32, usual: F32,
    job_starts: I64, job_tokens: I32, order: I64, users: I32, jobs: I32, rows: I32, zeros: F32,
) -> F32x2:  # fmt: skip
    found = np.full((len(users), fields, len(PER_FIELD)), np.nan, np.float32)
    taste = zeros[: 4 * len(idf)].reshape(len(idf), 4)
    own = zeros[4 * len(idf) : 4 * (len(idf) + len(token_starts))].reshape(len(token_starts), 4)
    totals, sums, mass = np.zeros(4, np.float32), np.zeros((fields, 6), np.float32), np.zeros(fields, np.float32)
    weight = np.zeros(4, np.float32)
    for place, pair in enumerate(order):
        user, job = users[pair], rows[pair]
        if start[user] == end[user]:
            continue
        if place == 0 or users[order[place - 1]] != user:
            totals[:] = 0
            for event in range(end[user] - 1, start[user] - 1, -1):
                past, days, liked = other[event], (now - time[event]) / DAY, kind[event] != DELETE
                if own[past, 0] > 0 and liked:
                    continue  # A job counts once, at its latest event.
                weight[0] = liked * max(0.5 ** (days / LONG_DAYS), 0.02)
                weight[1] = liked * 0.5 ** (days / SHORT_DAYS)
                weight[2], weight[3] = liked and totals[2] == 0, not liked
                for channel in range(4):
                    totals[channel] += weight[channel]
                    own[past, channel] += weight[channel]
                for entry in range(token_starts[past], token_starts[past + 1]):
                    for channel in range(4):
                        taste[np.uint32(tokens[entry]), channel] += weight[channel]
        sums[:], mass[:] = 0, 0
        others = max(totals[0] - own[job, 0], 0.0)
        unmet = np.log(SMOOTHING / (others + SMOOTHING))
        for entry in range(job_starts[jobs[pair]], job_starts[jobs[pair] + 1]):
            token = np.uint32(job_tokens[entry])
            if idf[token] > 0:
                field = field_of[token]
                mass[field] += idf[token]
                for channel in range(4):
                    sums[field, channel] += idf[token] * (taste[token, channel] - own[job, channel])
                count = max(taste[token, 0] - own[job, 0], 0.0)
                if count > 0:
                    sums[field, 4] = max(sums[field, 4], idf[token] * count / (others + 1))
                    sums[field, 5] += np.log((count / usual[token] + SMOOTHING) / (others + SMOOTHING))
                else:
                    sums[field, 5] += unmet
        for field in range(fields):
            for channel in range(4):
                rest = max(totals[channel] - own[job, channel], 0.0) + 0.1
                found[pair, field, channel] = sums[field, channel] / (max(mass[field], 1e-6) * rest)
            found[pair, field, 4], found[pair, field, 5] = sums[field, 4], sums[field, 5]
        if place + 1 == len(order) or users[order[place + 1]] != user:
            for event in range(start[user], end[user]):
                past = other[event]
                if own[past, 0] > 0 or own[past, 3] > 0:
                    for channel in range(4):
                        own[past, channel] = 0
                    for entry in range(token_starts[past], token_starts[past + 1]):
                        for channel in range(4):
                            taste[np.uint32(tokens[entry]), channel] = 0
    return found.reshape(len(users), fields * len(PER_FIELD))


@kernel
def _by_pair(
    start: I64, end: I64, other: I32, kind: I8, time: I64, now: int,
    width: int, order: I64, users: I32, rows: I32, zeros: F32,
) -> F32x2:  # fmt: skip
    found, seen = np.empty((len(users), 7), np.float32), zeros[: 7 * (width + 1)].reshape(width + 1, 7)
    for place, pair in enumerate(order):
        user = users[pair]
        if place == 0 or users[order[place - 1]] != user:
            for event in range(start[user], end[user]):
                seen[other[event], kind[event]] += 1
                seen[other[event], 6] = (now - time[event]) / DAY
        for column in range(7):
            found[pair, column] = seen[rows[pair], column]
        if found[pair, 6] == 0:
            found[pair, 6] = np.nan
        if place + 1 == len(order) or users[order[place + 1]] != user:
            for event in range(start[user], end[user]):
                for column in range(7):
                    seen[other[event], column] = 0
    return found
