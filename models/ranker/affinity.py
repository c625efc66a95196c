"""How a job relates to a user's past, for many pairs in one pass over each user's events."""

from __future__ import annotations

import numpy as np

from jobrec.pipeline.arrays import F32, I8, I32, I64, F32x2, kernel
from jobrec.pipeline.names import DAY, Event

DELETE = int(Event.delete)
LONG_DAYS, SHORT_DAYS = 180.0, 10.0
# A user's taste for a token is shrunk towards everyone's by this many imagined events.
SMOOTHING = 3.0
PER_FIELD = ("share", "recent_share", "latest", "deleted", "best_share", "lift")
PER_PAIR = ("clicks", "bookmarks", "applies", "deletes", "recruiter", "days_since")
SHOWN = ("days_shown", "days_since_shown")


@kernel
def by_field(
    start: I64, end: I64, other: I32, kind: I8, time: I64, now: int,
    token_starts: I64, tokens: I32, field_of: I32, fields: int, idf: F32, usual: F32, users: I32, jobs: I32,
) -> F32x2:  # fmt: skip
    """PER_FIELD for each field. Pairs of one user are adjacent. The job itself is left out of the history."""
    found = np.full((len(users), fields, len(PER_FIELD)), np.nan, np.float32)
    taste = np.zeros((len(idf), 4), np.float32)
    own = np.zeros((len(token_starts) - 1, 4), np.float32)
    totals, sums, mass = np.zeros(4, np.float32), np.zeros((fields, 6), np.float32), np.zeros(fields, np.float32)
    weight, current = np.zeros(4, np.float32), -1
    for pair in range(len(users)):
        user, job = users[pair], jobs[pair]
        if user != current:
            if current >= 0:
                for event in range(start[current], end[current]):
                    for channel in range(4):
                        own[other[event], channel] = 0
                        for entry in range(token_starts[other[event]], token_starts[other[event] + 1]):
                            taste[tokens[entry], channel] = 0
            current, totals[:] = user, 0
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
                        taste[tokens[entry], channel] += weight[channel]
        if start[user] == end[user]:
            continue
        sums[:], mass[:] = 0, 0
        others = max(totals[0] - own[job, 0], 0.0)
        for entry in range(token_starts[job], token_starts[job + 1]):
            token = tokens[entry]
            if idf[token] > 0:
                field = field_of[token]
                mass[field] += idf[token]
                for channel in range(4):
                    sums[field, channel] += idf[token] * (taste[token, channel] - own[job, channel])
                count = max(taste[token, 0] - own[job, 0], 0.0)
                sums[field, 4] = max(sums[field, 4], idf[token] * count / (others + 1))
                sums[field, 5] += np.log((count / usual[token] + SMOOTHING) / (others + SMOOTHING))
        for field in range(fields):
            for channel in range(4):
                rest = max(totals[channel] - own[job, channel], 0.0) + 0.1
                found[pair, field, channel] = sums[field, channel] / (max(mass[field], 1e-6) * rest)
            found[pair, field, 4], found[pair, field, 5] = sums[field, 4], sums[field, 5]
    return found.reshape(len(users), fields * len(PER_FIELD))


@kernel
def by_pair(
    start: I64, end: I64, other: I32, kind: I8, time: I64, now: int, width: int, users: I32, jobs: I32
) -> F32x2:
    """For each pair, its count of each event type, then the days since its last event."""
    found, seen, current = np.empty((len(users), 7), np.float32), np.zeros((width, 7), np.float32), -1
    for pair in range(len(users)):
        if users[pair] != current:
            if current >= 0:
                for event in range(start[current], end[current]):
                    seen[other[event]] = 0
            current = users[pair]
            for event in range(start[current], end[current]):
                seen[other[event], kind[event]] += 1
                seen[other[event], 6] = (now - time[event]) / DAY
        for column in range(7):
            found[pair, column] = seen[jobs[pair], column]
        if found[pair, 6] == 0:
            found[pair, 6] = np.nan
    return found
