"""One request for a list: who asks, when, what they have done, and which jobs they may be given."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jobrec.models.live.board import IS_POSITIVE, Board
from jobrec.models.live.growing import distinct
from jobrec.models.live.interests import Interests, Weights, slot_for, zeros_for
from jobrec.models.live.timelines import other_of, time_of, unpack
from jobrec.pipeline.data.dataset import IMPRESSION_DAYS
from jobrec.pipeline.names import DAY, Event
from jobrec.pipeline.numeric.arrays import F32, F64, I32, I64, Array, F32x2, F64x2, Mask
from jobrec.pipeline.numeric.jit import inline, kernel, lower_bound
from jobrec.pipeline.numeric.sparse import csr_arrays, from_pairs
from jobrec.pipeline.rules import learned
from jobrec.pipeline.rules.pair_filter import within_limits
from jobrec.pipeline.rules.rulebook import RuleAttributes
from jobrec.pipeline.rules.variety import repost_keys

# Positive events that describe a user's taste.
HISTORY = 200
IMPRESSIONS, SHOWN_HALF_LIFE_DAYS = 2000, 5
ANY_JOB = np.zeros(0, np.bool_)


class JobFilter(NamedTuple):
    """Which jobs a list may hold, as kernels check it."""

    moment: int
    listed_from: F64
    listed_until: F64
    wanted: Mask  # By `where`; empty for any job.
    excluded: I64  # Sorted.
    excluded_keys: F64  # Sorted. Their reposts are ruled out with them.
    job_groups: F64x2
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
        spans, keys = (board.listed_from, board.listed_until), repost_keys(jobs.groups[excluded])
        reposts, pairs = (np.sort(keys[~np.isnan(keys)]), jobs.groups), (point, jobs.points, limits)
        return cls(moment, *spans, wanted, distinct(excluded), *reposts, *pairs, jobs.pair_rows, blocked)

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
        """`extra` has later events, which count for this request alone."""
        events = board.users.events.row(user, moment) if user >= 0 else np.zeros(0, np.int64)
        return cls(board, user, moment, events if extra is None or not len(extra) else np.concatenate([events, extra]))

    @cached_property
    def history(self) -> tuple[I64, I64, I64]:
        """The times, jobs and types of the latest positive events, newest first."""
        time, job, kind = unpack(self.events[: -2 * HISTORY - 1 : -1])
        kept = np.flatnonzero(IS_POSITIVE[kind])[:HISTORY]
        return time[kept], job[kept], kind[kept]

    def attributes(self, stated: RuleAttributes) -> RuleAttributes:
        """What the rules know of the user, from their profile's attributes and their events."""
        if not self.board.rules.book.learns:
            return stated
        keys = self.events[-learned.LATEST :]
        return learned_attributes(self.board, stated, np.zeros(len(keys), np.int64), keys, self.moment)

    @cached_property
    def interests(self) -> Interests:
        return Interests.of(self.board, self.user, self.moment, *self.history[:2])

    @cached_property
    def profile_terms(self) -> I32:
        if self.user < 0:
            return np.zeros(0, np.int32)
        return distinct(self.board.lexicon.term_of["users"][self.board.users.tokens.row(self.user)])

    @cached_property
    def shown(self) -> Weights:
        """The jobs that the user was shown lately: on how many days, the same with decay, and the decay of the last.

        Today's impressions are left out. Each list would otherwise feed on the one before it.
        """
        today = self.moment // DAY
        keys = self.board.impressions.row(self.user, today * DAY)[-IMPRESSIONS:] if self.user >= 0 else self.events[:0]
        return Weights(*_shown(keys, today, zeros_for(self.board)))

    @cached_property
    def vector(self) -> F32:
        """The dense recommender's."""
        return self.board.users.vectors[self.user] if self.user >= 0 else self.board.visitor

    @cached_property
    def met(self) -> I64:
        """The jobs that the user has acted on."""
        _, jobs, kinds = unpack(self.events)
        return jobs.compress(kinds != Event.recruiter)


def learned_attributes(board: Board, stated: RuleAttributes, owners: I64, keys: I64, moment: int) -> RuleAttributes:
    """From some users' latest events, as keys, and the position of each event's user."""
    times, jobs, kinds = unpack(keys)
    weights = 0.5 ** ((moment - times) / (learned.HALF_LIFE_DAYS * DAY))
    kept, shape = IS_POSITIVE[kinds], (len(stated.points), len(board.jobs))
    history = from_pairs(owners[kept], jobs[kept], shape, weights[kept].clip(1e-9))
    return board.rules.book.learned(stated, board.jobs.attributes, csr_arrays(history))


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
        and not (len(rules.excluded_keys) > 0 and _has(rules.excluded_keys, rules.job_groups[job, 0]))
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


@kernel
def _shown(keys: I64, today: int, slots: F32) -> tuple[I64, F32x2]:
    rows, values, size = np.empty(len(keys), np.int64), np.zeros((len(keys), 3), np.float32), 0
    for key in keys:
        days = today - time_of(key) // DAY
        if days < IMPRESSION_DAYS:
            slot, size = slot_for(other_of(key), rows, size, slots)
            weight = np.float32(0.5 ** (days / SHOWN_HALF_LIFE_DAYS))
            if weight > values[slot, 2]:  # Once a day, as in training.
                values[slot, 0], values[slot, 1], values[slot, 2] = (
                    values[slot, 0] + 1,
                    values[slot, 1] + weight,
                    weight,
                )
    slots[rows[:size]] = 0
    return rows[:size], values[:size]
