"""The kernels behind the live ranker's features. Each gives a row of numbers for each shortlisted job."""

from __future__ import annotations

import numpy as np

from jobrec.models.live.board import IS_POSITIVE
from jobrec.models.live.growing import TokenArrays
from jobrec.models.live.interests import Weights, field_norms
from jobrec.models.live.lexicon import JobTokens
from jobrec.models.live.timelines import TimelineArrays, end_before, kind_of, other_of, time_of
from jobrec.pipeline.names import DAY, Event
from jobrec.pipeline.numeric.arrays import F32, I32, I64, F32x2
from jobrec.pipeline.numeric.jit import kernel

HOUR = 3600
# Each is a quarter of the one before, so that one exponential gives them all.
HALF_LIFE_HOURS = (1024, 256, 64, 16, 4, 1)
# A job's events are read this far back. Its totals are still exact.
JOB_EVENTS = 100
NEVER = 1e9  # Seconds since something that has not happened.
ACTIVITY = (
    "events", "events today", "idle", "idle before that", "events since", "last event type",
    "last user's events", "first user's events", "users",
    "days", "clicks", "bookmarks", "applications", "deletes",
)  # fmt: skip
EVENTS, TODAY, IDLE, IDLE_BEFORE, EVENTS_SINCE, LAST_KIND, LAST_USER, FIRST_USER, USERS, DAYS, BY_KIND = range(11)
HABITS = (
    "usual age", "events since posting", "events since its last event", "posted near last", "posted near any",
    "usual hour",
)  # fmt: skip
DELETE = int(Event.delete)


@kernel
def activity(
    by_job: TimelineArrays, by_user: TimelineArrays, log: TimelineArrays, jobs: I64, moment: int
) -> tuple[F32x2, F32x2]:
    """The columns of ACTIVITY, and the decayed counts of positive events. A user's events in a row count once."""
    found, trends = (
        np.zeros((len(jobs), len(ACTIVITY)), np.float32),
        np.zeros((len(jobs), len(HALF_LIFE_HOURS)), np.float32),
    )
    logged = end_before(log, 0, moment)
    for row, job in enumerate(jobs):
        start, end = by_job.start[job], end_before(by_job, job, moment)
        found[row, EVENTS], found[row, TODAY] = end - start, end - end_before(by_job, job, moment - DAY)
        found[row, IDLE] = found[row, IDLE_BEFORE] = found[row, EVENTS_SINCE] = NEVER
        if end > start:
            first, last = by_job.keys[start], by_job.keys[end - 1]
            found[row, IDLE], found[row, LAST_KIND] = moment - time_of(last), kind_of(last)
            found[row, EVENTS_SINCE] = logged - end_before(log, 0, time_of(last) + 1)
            for column, user in ((LAST_USER, other_of(last)), (FIRST_USER, other_of(first))):
                found[row, column] = end_before(by_user, user, moment) - by_user.start[user]
        if end > start + 1:
            found[row, IDLE_BEFORE] = moment - time_of(by_job.keys[end - 2])
        previous, previous_day = -1, -1
        for at in range(end - 1, max(start, end - JOB_EVENTS) - 1, -1):
            key = by_job.keys[at]
            if kind_of(key) <= DELETE:
                found[row, BY_KIND + kind_of(key) - 1] += 1
            if IS_POSITIVE[kind_of(key)] and other_of(key) != previous:
                previous, weight = other_of(key), 0.5 ** ((moment - time_of(key)) / (HALF_LIFE_HOURS[0] * HOUR))
                found[row, USERS] += 1
                found[row, DAYS] += time_of(key) // DAY != previous_day
                previous_day = time_of(key) // DAY
                for life in range(len(HALF_LIFE_HOURS)):
                    trends[row, life] += weight
                    weight = (weight * weight) ** 2 if weight > 1e-6 else 0.0
    return found, trends


@kernel
def neighbour_votes(by_job: TimelineArrays, neighbours: Weights, jobs: I64, moment: int, slots: F32) -> F32x2:
    """For each span, the summed similarity of the neighbours who chose the job; then the same, fading within days."""
    spans = neighbours.values.shape[1]
    votes, last_row = np.zeros((len(jobs), 2 * spans), np.float32), np.full(len(neighbours.rows), -1)
    if not len(neighbours.rows):
        return votes
    slots[neighbours.rows] = np.arange(1, len(neighbours.rows) + 1)
    for row, job in enumerate(jobs):
        end = end_before(by_job, job, moment)
        for at in range(end - 1, max(by_job.start[job], end - JOB_EVENTS) - 1, -1):
            key = by_job.keys[at]
            slot = int(slots[other_of(key)]) - 1
            if slot >= 0 and last_row[slot] != row and IS_POSITIVE[kind_of(key)]:
                last_row[slot], freshness = row, 1 / (1 + (moment - time_of(key)) / DAY)
                for span in range(spans):
                    votes[row, span] += neighbours.values[slot, span]
                    votes[row, spans + span] += neighbours.values[slot, span] * freshness
    slots[neighbours.rows] = 0
    return votes


@kernel
def cosines(tokens: TokenArrays, about: JobTokens, taste: Weights, spans: int, jobs: I64, slots: F32) -> F32x2:
    """For each span in turn, a column for each field: the job's mean cosine with the jobs of that span."""
    found, norms = np.zeros((len(jobs), spans * about.fields), np.float32), np.empty(about.fields, np.float32)
    slots[taste.rows] = np.arange(1, len(taste.rows) + 1)
    for row, job in enumerate(jobs):
        field_norms(tokens, about, job, norms)
        for at in range(tokens.start[job], tokens.end[job]):
            token = tokens.tokens[at]
            if slots[token]:
                slot, field = int(slots[token]) - 1, about.field_of[token]
                for span in range(spans):
                    found[row, span * about.fields + field] += (
                        taste.values[slot, span] * about.idf[token] * norms[field]
                    )
    slots[taste.rows] = 0
    return found


@kernel
def profile_shares(tokens: TokenArrays, about: JobTokens, terms: I32, jobs: I64, marks: F32) -> tuple[F32x2, F32x2]:
    """For each field: the share of its squared TF-IDF weight that is in these terms, and the length of its vector."""
    shares, totals = np.zeros((len(jobs), about.fields), np.float32), np.zeros((len(jobs), about.fields), np.float32)
    marks[terms] = 1
    for row, job in enumerate(jobs):
        for at in range(tokens.start[job], tokens.end[job]):
            token = tokens.tokens[at]
            totals[row, about.field_of[token]] += about.idf[token] ** 2
            shares[row, about.field_of[token]] += about.idf[token] ** 2 * marks[about.term_of[token]]
    marks[terms] = 0
    shares /= np.maximum(totals, np.float32(1e-9))
    return shares, np.sqrt(totals)


@kernel
def habits(times: I64, past_posted: I64, weights: F32, posted: I64, idle: F32, moment: int) -> F32x2:
    """The columns of HABITS, from the user's events (newest first) and when their jobs were posted."""
    found = np.zeros((len(posted), len(HABITS)), np.float32)
    if not len(times):
        return found
    lags = np.log(times - past_posted + 600.0).astype(np.float32)
    past_ages, ages = (moment - past_posted).astype(np.float32), (moment - times).astype(np.float32)
    hours = np.zeros(24, np.float32)
    for event, time in enumerate(times):
        hours[time // HOUR % 24] += weights[event]
    for row in range(len(posted)):
        age = np.float32(max(moment - posted[row], 0))
        log_age, density = np.float32(np.log(age + 600)), np.float32(0)
        for event in range(len(times)):
            density += weights[event] / (np.float32(1) + np.float32(4) * (lags[event] - log_age) ** 2)
        hour = posted[row] // HOUR
        found[row, 0], found[row, 1], found[row, 2] = (
            density,
            np.searchsorted(ages, age),
            np.searchsorted(ages, idle[row]),
        )
        found[row, 3], found[row, 4] = age - past_ages[0], NEVER
        for event in range(min(len(times), 10)):
            found[row, 4] = min(found[row, 4], abs(age - past_ages[event]))
        found[row, 5] = hours[(hour - 1) % 24] + hours[hour % 24] + hours[(hour + 1) % 24]
    return found
