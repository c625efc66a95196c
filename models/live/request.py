"""One request for a list: who asks, when, what they have done, and which jobs they may be given."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jobrec.models.live.board import IS_POSITIVE, Board
from jobrec.models.live.growing import distinct
from jobrec.models.live.interests import Interests
from jobrec.models.live.timelines import unpack
from jobrec.pipeline.numeric.arrays import F64, I32, I64, Array, F64x2, Mask
from jobrec.pipeline.numeric.jit import inline, kernel, lower_bound
from jobrec.pipeline.rules.pair_filter import within_limits
from jobrec.pipeline.rules.rulebook import RuleAttributes

# Positive events that describe a user's taste.
HISTORY = 200
ANY_JOB = np.zeros(0, np.bool_)


class JobFilter(NamedTuple):
    """Which jobs a list may hold, as kernels check it."""

    moment: int
    listed_from: F64
    listed_until: F64
    wanted: Mask  # By `where`; empty for any job.
    excluded: I64  # Sorted.
    user_point: F64x2
    job_points: F64x2
    limits: F64
    pair_rows: I32
    blocked_pair_rows: I32  # Sorted.

    @classmethod
    def of(cls, board: Board, moment: int, user: RuleAttributes | None, excluded: Array, wanted: Mask) -> JobFilter:
        """With no user, pair rules and blocked pairs rule nothing out."""
        jobs, book = board.jobs.attributes, board.rules.book
        point, limits, blocked = np.zeros((1, 0)), np.zeros(0), np.zeros(0, np.int32)
        if user is not None:
            first, end = book.pairs.indptr[user.pair_rows[0] :][:2]
            point, limits, blocked = user.points, book.limits, np.sort(book.pairs.indices[first:end]).astype(np.int32)
        spans = board.listed_from, board.listed_until
        return cls(moment, *spans, wanted, distinct(excluded), point, jobs.points, limits, jobs.pair_rows, blocked)

    def allows(self, jobs: Array) -> Mask:
        return _allowed(self, jobs.astype(np.int64))


@dataclass(frozen=True)
class Request:
    board: Board
    user: int  # The row, or UNKNOWN for a visitor of whom nothing is stored.
    moment: int  # Features use only what happened before this second.
    events: I64  # The user's before that, as keys.

    @classmethod
    def of(cls, board: Board, user: int, moment: int, extra: I64 | None = None) -> Request:
        """`extra` has events that count for this request alone."""
        events = board.users.events.row(user, moment) if user >= 0 else np.zeros(0, np.int64)
        return cls(board, user, moment, events if extra is None else np.union1d(events, extra))

    @cached_property
    def history(self) -> tuple[I64, I64, I64]:
        """The times, jobs and types of the latest positive events, newest first."""
        time, job, kind = unpack(self.events[: -2 * HISTORY - 1 : -1])
        kept = np.flatnonzero(IS_POSITIVE[kind])[:HISTORY]
        return time[kept], job[kept], kind[kept]

    @cached_property
    def interests(self) -> Interests:
        return Interests.of(self.board, self.user, self.moment, *self.history[:2])

    @cached_property
    def profile_terms(self) -> I32:
        if self.user < 0:
            return np.zeros(0, np.int32)
        return distinct(self.board.lexicon.term_of["users"][self.board.users.tokens.row(self.user)])

    @cached_property
    def met(self) -> I64:
        """The jobs that the user has acted on."""
        return unpack(self.events)[1]


@inline
def is_wanted(rules: JobFilter, job: int) -> bool:
    """The cheap checks, which rule most jobs out."""
    is_open = rules.listed_from[job] <= rules.moment <= rules.listed_until[job]
    return is_open and (len(rules.wanted) == 0 or rules.wanted[job])


@inline
def is_allowed(rules: JobFilter, job: int) -> bool:
    return (
        is_wanted(rules, job)
        and within_limits(rules.user_point, 0, rules.job_points, job, rules.limits)
        and not _has(rules.excluded, job)
        and not _has(rules.blocked_pair_rows, rules.pair_rows[job])
    )


@inline
def _has(values: Array, value: int) -> bool:
    at = lower_bound(values, 0, len(values), value)
    return at < len(values) and values[at] == value


@kernel
def _allowed(rules: JobFilter, jobs: I64) -> Mask:
    allowed = np.empty(len(jobs), np.bool_)
    for at, job in enumerate(jobs):
        allowed[at] = is_allowed(rules, job)
    return allowed
