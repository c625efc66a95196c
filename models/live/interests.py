"""What a request's history points to: tokens (content), users (user kNN) and jobs (co-visits), each with weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jobrec.models.live.board import IS_POSITIVE, Board
from jobrec.models.live.growing import TokenArrays
from jobrec.models.live.lexicon import JobTokens
from jobrec.models.live.timelines import TimelineArrays, end_before, kind_of, other_of, time_of, unpack
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import F32, I64, Array, F32x2
from jobrec.pipeline.numeric.jit import inline, kernel, scratch

# Ways to weigh past jobs, and so the columns of the weights: the user's last job, their last few, their whole history,
# and what everyone on the board chose lately.
SPANS = ("last", "short", "long", "board")
LAST, SHORT, LONG, BOARD = range(len(SPANS))
SHORT_HALF_LIFE_EVENTS, LONG_HALF_LIFE_DAYS = 2, 180
BOARD_EVENTS = 150
# Neighbours are the latest users of the user's latest jobs. Co-visits lie a few steps from those users' events.
NEIGHBOUR_JOBS, COVISIT_JOBS, USERS_PER_JOB, COVISIT_STEPS = 60, 10, 30, 4


class Weights(NamedTuple):
    """A sparse matrix of a few columns: distinct rows, and their values."""

    rows: I64
    values: F32x2


@dataclass(frozen=True)
class Interests:
    spans: F32x2  # The history's events x the first three spans. Each column sums to 1.
    tokens: Weights  # The weighted sum of past jobs' TF-IDF vectors for each span, then of their squares for each span.
    neighbours: Weights  # By the first three spans.
    covisits: Weights

    @classmethod
    def of(cls, board: Board, user: int, moment: int, time: I64, jobs: I64) -> Interests:
        """From the user's positive events, newest first."""
        steps, days = np.arange(len(jobs)), (time[:1] - time) / DAY
        spans = np.column_stack(
            [steps == 0, 0.5 ** (steps / SHORT_HALF_LIFE_EVENTS), 0.5 ** (days / LONG_HALF_LIFE_DAYS)]
        )
        spans = (spans / np.maximum(spans.sum(axis=0), 1)).astype(np.float32)
        lately = unpack(board.log.row(0, moment)[: -BOARD_EVENTS - 1 : -1])[1]
        weights = np.zeros((len(jobs) + len(lately), len(SPANS)), np.float32)
        weights[: len(jobs), :BOARD], weights[len(jobs) :, BOARD] = spans, _BOARD_WEIGHTS[: len(lately)]
        tokens = token_weights(board, np.concatenate([jobs, lately]), weights)
        return cls(spans, tokens, *people_weights(board, jobs, spans, user, moment))


_BOARD_WEIGHTS = 1 / (np.arange(BOARD_EVENTS) + 10) / np.log(BOARD_EVENTS / 10)


def zeros_for(board: Board) -> F32:
    """Scratch space with an entry for any user, job, token or term."""
    return scratch(board.most_rows)


def token_weights(board: Board, jobs: I64, weights: F32x2) -> Weights:
    return Weights(*_token_weights(board.jobs.tokens.arrays, board.lexicon.job_tokens, jobs, weights, zeros_for(board)))


def people_weights(board: Board, jobs: I64, weights: F32x2, user: int, moment: int) -> tuple[Weights, Weights]:
    """The other users who chose these jobs, and the jobs that they chose just before or after."""
    by_job, by_user, zeros = board.jobs.events.arrays, board.users.events.arrays, zeros_for(board)
    neighbours = _neighbours(by_job, by_user, jobs[:NEIGHBOUR_JOBS], weights, user, moment, zeros)
    covisits = _covisits(by_job, by_user, jobs[:COVISIT_JOBS], weights, user, moment, zeros)
    return Weights(*neighbours), Weights(*covisits)


@inline
def slot_for(row: int, rows: I64, size: int, slots: F32) -> tuple[int, int]:
    """Where a row is among the first `size` of `rows`, to which it is added if new; and the new size.

    `slots` holds each row's position plus one. The caller sets it back to zeros.
    """
    if slots[row] == 0:
        rows[size], slots[row] = row, size + 1
        size += 1
    return int(slots[row]) - 1, size


@inline
def field_norms(tokens: TokenArrays, about: JobTokens, job: int, norms: F32) -> None:
    """Fills `norms` with the factors that give each field of the job's TF-IDF vector unit length."""
    for field in range(about.fields):
        norms[field] = 0
    for at in range(tokens.start[job], tokens.end[job]):
        norms[about.field_of[tokens.tokens[at]]] += about.idf[tokens.tokens[at]] ** 2
    for field in range(about.fields):
        norms[field] = 1 / np.sqrt(max(norms[field], np.float32(1e-9)))


@kernel
def _token_weights(tokens: TokenArrays, about: JobTokens, jobs: I64, weights: F32x2, slots: F32) -> tuple[I64, F32x2]:
    most, spans = (tokens.end[jobs] - tokens.start[jobs]).sum(), weights.shape[1]
    rows, sums, size = np.empty(most, np.int64), np.zeros((most, 2 * spans), np.float32), 0
    norms = np.empty(about.fields, np.float32)
    for number, job in enumerate(jobs):
        field_norms(tokens, about, job, norms)
        for at in range(tokens.start[job], tokens.end[job]):
            token = tokens.tokens[at]
            slot, size = slot_for(token, rows, size, slots)
            value = about.idf[token] * norms[about.field_of[token]]
            for span in range(spans):
                sums[slot, span] += weights[number, span] * value
                sums[slot, spans + span] += weights[number, span] * value * value
    slots[rows[:size]] = 0
    return rows[:size], sums[:size]


@kernel
def _neighbours(
    by_job: TimelineArrays, by_user: TimelineArrays, jobs: I64, weights: F32x2, user: int, moment: int, slots: F32
) -> tuple[I64, F32x2]:
    most = len(jobs) * USERS_PER_JOB
    rows, sums, size = np.empty(most, np.int64), np.zeros((most, weights.shape[1]), np.float32), 0
    last_job = np.full(most, -1)
    for number, job in enumerate(jobs):
        end = end_before(by_job, job, moment)
        for at in range(max(by_job.start[job], end - USERS_PER_JOB), end):
            other = other_of(by_job.keys[at])
            if other != user and IS_POSITIVE[kind_of(by_job.keys[at])]:
                slot, size = slot_for(other, rows, size, slots)
                if last_job[slot] != number:  # A user counts once for a job.
                    last_job[slot] = number
                    for span in range(weights.shape[1]):
                        sums[slot, span] += weights[number, span]
    for slot in range(size):
        other = rows[slot]
        slots[other], norm = 0, np.sqrt(end_before(by_user, other, moment) - by_user.start[other] + 1)
        for span in range(weights.shape[1]):
            sums[slot, span] /= norm
    return rows[:size], sums[:size]


@kernel
def _covisits(
    by_job: TimelineArrays, by_user: TimelineArrays, jobs: I64, weights: F32x2, user: int, moment: int, slots: F32
) -> tuple[I64, F32x2]:
    most = len(jobs) * USERS_PER_JOB * (2 * COVISIT_STEPS + 1)
    rows, sums, size = np.empty(most, np.int64), np.zeros((most, weights.shape[1]), np.float32), 0
    for number, job in enumerate(jobs):
        end = end_before(by_job, job, moment)
        first = max(by_job.start[job], end - USERS_PER_JOB)
        for at in range(first, end):
            key = by_job.keys[at]
            other = other_of(key)
            if other == user or not IS_POSITIVE[kind_of(key)]:
                continue
            start, stop = by_user.start[other], end_before(by_user, other, moment)
            middle = end_before(by_user, other, time_of(key))
            for near in range(max(start, middle - COVISIT_STEPS), min(stop, middle + COVISIT_STEPS + 1)):
                visit = by_user.keys[near]
                if other_of(visit) != job and IS_POSITIVE[kind_of(visit)]:
                    slot, size = slot_for(other_of(visit), rows, size, slots)
                    closeness = 1 / ((1 + abs(near - middle)) * np.sqrt(end - first))
                    for span in range(weights.shape[1]):
                        sums[slot, span] += weights[number, span] * closeness
    slots[rows[:size]] = 0
    return rows[:size], sums[:size]


def gathered(board: Board, weights: Weights, rows: Array) -> F32x2:
    """The values of these rows, and zeros for those that have none."""
    return _gathered(weights, rows, zeros_for(board))


@kernel
def _gathered(weights: Weights, rows: I64, slots: F32) -> F32x2:
    found = np.zeros((len(rows), weights.values.shape[1]), np.float32)
    slots[weights.rows] = np.arange(1, len(weights.rows) + 1)
    for at, row in enumerate(rows):
        if slots[row]:
            found[at] = weights.values[int(slots[row]) - 1]
    slots[weights.rows] = 0
    return found
