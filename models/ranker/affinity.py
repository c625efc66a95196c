"""How a job relates to a user's history, for many pairs in one pass over each user's events."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jobrec.models.engine.intrinsics import AHEAD, prefetch
from jobrec.models.ranker.features import Feature
from jobrec.models.ranker.global_stats import GlobalStats
from jobrec.pipeline.data.history import EventArrays, History
from jobrec.pipeline.names import DAY, Event
from jobrec.pipeline.numeric.arrays import F32, I32, I64, F32x2
from jobrec.pipeline.numeric.jit import kernel, scratch
from jobrec.pipeline.numeric.sparse import CsrArrays

DELETE = int(Event.delete)
LONG_DAYS, SHORT_DAYS = 180.0, 10.0
# A user's taste for a token is shrunk towards everyone's as if they had this many more, average events.
SMOOTHING = 3.0


# The columns that `by_field` gives for each field.
PER_FIELD = (
    Feature("history_share", "history", "Same {} as the user's past jobs"),
    Feature("history_recent_share", "history", "Same {} as the user's recent jobs"),
    Feature("history_latest", "history", "Same {} as the user's latest job"),
    Feature("history_deleted", "history", "Same {} as jobs that the user dismissed"),
    Feature("history_best_share", "history", "Strongest match in {} with the user's past jobs"),
    Feature("history_lift", "history", "The user favours this {} more than others do"),
)
FIELD_COLUMNS = len(PER_FIELD)
# `by_pair` gives a count for each event type, and then this column.
DAYS_SINCE = len(Event)


class UserJobPairs(NamedTuple):
    users: I32  # Rows of the history.
    jobs: I32  # Padded rows among all jobs (see `Entities.padded_rows`).
    order: I64  # Brings each user's pairs together.

    @classmethod
    def of(cls, users: I32, jobs: I32) -> UserJobPairs:
        return cls(users, jobs, np.argsort(users, kind="stable"))


class TokenStats(NamedTuple):
    field_of: I32
    fields: int
    idf: F32
    event_share: F32


def by_field(events: History, stats: GlobalStats, pairs: UserJobPairs, job_tokens: CsrArrays, token_rows: I32) -> F32x2:
    """Pairs x fields x PER_FIELD, flattened. The job itself is left out of the history.

    Each pair's job has the tokens in its row `token_rows` of `job_tokens`, since a new job is not in `stats`.
    """
    token_stats = TokenStats(stats.field_of, len(stats.fields), stats.idf, stats.event_share)
    zeros = scratch(4 * (len(stats.idf) + events.width + 1))
    return _by_field(events.arrays, stats.tokens, token_stats, pairs, job_tokens, token_rows, zeros)


def by_pair(events: History, pairs: UserJobPairs) -> F32x2:
    """For each pair, its count of each event type, then the days since its last event."""
    return _by_pair(events.arrays, events.width, pairs, scratch(7 * (events.width + 1)))


@kernel
def _by_field(
    events: EventArrays, all_tokens: CsrArrays, stats: TokenStats, pairs: UserJobPairs, own_tokens: CsrArrays,
    token_rows: I32, zeros: F32,
) -> F32x2:  # fmt: skip
    """A user's events are summed in four channels: long-term, short-term, the latest job, and deletes."""
    start, end, other, kind, time, now = events
    (token_starts, tokens, _), (job_starts, job_tokens, _) = all_tokens, own_tokens
    (field_of, fields, idf, event_share), (users, jobs, order) = stats, pairs
    found = np.full((len(users), fields, FIELD_COLUMNS), np.nan, np.float32)
    taste = zeros[: 4 * len(idf)].reshape(len(idf), 4)
    own = zeros[4 * len(idf) : 4 * (len(idf) + len(token_starts))].reshape(len(token_starts), 4)
    totals, sums, mass = np.zeros(4, np.float32), np.zeros((fields, 6), np.float32), np.zeros(fields, np.float32)
    weight = np.zeros(4, np.float32)
    for position, pair in enumerate(order):
        user, job = users[pair], jobs[pair]
        far = order[min(position + AHEAD, len(order) - 1)]
        prefetch(job_tokens, job_starts[token_rows[far]])
        prefetch(job_tokens, job_starts[token_rows[far]] + 16)
        prefetch(own, 4 * np.int64(jobs[far]))
        prefetch(job_starts, np.int64(token_rows[order[min(position + 2 * AHEAD, len(order) - 1)]]))
        if start[user] == end[user]:
            continue
        if position == 0 or users[order[position - 1]] != user:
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
        for entry in range(job_starts[token_rows[pair]], job_starts[token_rows[pair] + 1]):
            token = np.uint32(job_tokens[entry])
            if idf[token] > 0:
                field = field_of[token]
                mass[field] += idf[token]
                for channel in range(4):
                    sums[field, channel] += idf[token] * (taste[token, channel] - own[job, channel])
                count = max(taste[token, 0] - own[job, 0], 0.0)
                if count > 0:
                    sums[field, 4] = max(sums[field, 4], idf[token] * count / (others + 1))
                    sums[field, 5] += np.log((count / event_share[token] + SMOOTHING) / (others + SMOOTHING))
                else:
                    sums[field, 5] += unmet
        for field in range(fields):
            for channel in range(4):
                rest = max(totals[channel] - own[job, channel], 0.0) + 0.1
                found[pair, field, channel] = sums[field, channel] / (max(mass[field], 1e-6) * rest)
            found[pair, field, 4], found[pair, field, 5] = sums[field, 4], sums[field, 5]
        if position + 1 == len(order) or users[order[position + 1]] != user:
            for event in range(start[user], end[user]):
                past = other[event]
                if own[past, 0] > 0 or own[past, 3] > 0:
                    for channel in range(4):
                        own[past, channel] = 0
                    for entry in range(token_starts[past], token_starts[past + 1]):
                        for channel in range(4):
                            taste[np.uint32(tokens[entry]), channel] = 0
    return found.reshape(len(users), fields * FIELD_COLUMNS)


@kernel
def _by_pair(events: EventArrays, width: int, pairs: UserJobPairs, zeros: F32) -> F32x2:
    (start, end, other, kind, time, now), (users, jobs, order) = events, pairs
    found, seen = np.empty((len(users), 7), np.float32), zeros[: 7 * (width + 1)].reshape(width + 1, 7)
    for position, pair in enumerate(order):
        user = users[pair]
        if position == 0 or users[order[position - 1]] != user:
            for event in range(start[user], end[user]):
                seen[other[event], kind[event]] += 1
                seen[other[event], 6] = (now - time[event]) / DAY
        for column in range(7):
            found[pair, column] = seen[jobs[pair], column]
        if found[pair, 6] == 0:
            found[pair, 6] = np.nan
        if position + 1 == len(order) or users[order[position + 1]] != user:
            for event in range(start[user], end[user]):
                for column in range(7):
                    seen[other[event], column] = 0
    return found
