"""Live candidates for a job: the saved model's list, fused with one of the users who are active now and fit the job."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from jobrec.models.explain.words import NO_REASON
from jobrec.models.live.board import IS_POSITIVE, Board
from jobrec.models.live.features import field_cosines
from jobrec.models.live.interests import Weights, gathered, token_weights
from jobrec.models.live.ranker import MATCH_FLOOR, TREND_POWER
from jobrec.models.live.request import learned_attributes
from jobrec.models.live.timelines import TimelineArrays, end_before, other_of, unpack
from jobrec.models.live.wording import Wording
from jobrec.pipeline.names import DAY, Event
from jobrec.pipeline.numeric.arrays import I64, Array, Mask, Sparse
from jobrec.pipeline.numeric.jit import kernel
from jobrec.pipeline.rules.learned import LATEST
from jobrec.pipeline.rules.variety import repost_keys

# The users who were active last are scored, each by their latest events.
RECENT_USERS, USER_EVENTS, HALF_LIFE_DAYS = 3000, 10, 7
FITS = 0.2  # The mean cosine from which a reason says that the job fits.
# Reciprocal rank fusion: rank r of a list is worth 1 / (FUSION_RANK + r).
FUSION_RANK = 60
PARTS = ("the saved model's candidates", "recent activity and fit")


@dataclass(frozen=True)
class Candidates:
    users: I64
    parts: Array  # Users x PARTS. A row adds up to the score.
    by_history: Array
    days_idle: Array

    def take(self, rows: Array | slice) -> Candidates:
        return Candidates(*(own[rows] for own in vars(self).values()))

    def reason(self, wording: Wording, job: int, entry: int) -> str:
        """For the live part. It never says what the user did, since employers read it."""
        board = wording.board
        terms = set(board.lexicon.term_of["users"][board.users.tokens.row(int(self.users[entry]))].tolist())
        clauses = [
            next(iter(wording.profile(job, terms, "their").values()), None),
            "fits their interests" if self.by_history[entry] >= FITS else None,
            "active lately" if self.days_idle[entry] <= 14 else None,
        ]
        return "; ".join([own for own in clauses if own][:2]) or NO_REASON


def allowed_users(board: Board, job: int, users: I64, moment: int) -> I64:
    """Those of these users whom the rules and their own events allow with this job and its reposts."""
    keys = repost_keys(board.jobs.attributes.groups)
    is_same = keys == keys[job]
    is_same[job] = True
    _, actors, kinds = unpack(np.concatenate([board.jobs.events.row(own) for own in np.flatnonzero(is_same).tolist()]))
    users = users[board.users.active[users] & ~np.isin(users, actors[board.is_excluding[kinds]])]
    if board.is_excluding[Event.impression]:
        users = users[~_were_shown(board.impressions.arrays, users, is_same)]
    attributes = board.users.attributes.take(users)
    if board.rules.book.learns:
        attributes = learned_attributes(
            board, attributes, *_latest(board.users.events.arrays, users, moment, LATEST), moment
        )
    sides = attributes, board.jobs.attributes.take(np.array([job]))
    pair_filter = board.rules.book.pair_filter(*sides, Sparse((len(users), 1), dtype=np.float32))
    return users[~pair_filter.excludes(np.arange(len(users)), np.zeros(len(users), np.int32))]


def candidates(board: Board, job: int, moment: int, allowed: I64, edited: Array, saved: I64) -> Candidates:
    """Best first. `edited` has when each allowed user's profile was last given, and `saved` the saved model's list."""
    owners, keys = _latest(board.users.events.arrays, allowed, moment, 1)
    last_active = edited.astype(np.float64)
    last_active[owners] = np.fmax(last_active[owners], unpack(keys)[0])
    days_idle = np.nan_to_num(np.maximum(moment - last_active, 0) / DAY, nan=1e6)
    recent = np.argpartition(days_idle, min(RECENT_USERS, len(allowed)) - 1)[:RECENT_USERS] if len(allowed) else owners
    saved = saved[np.isin(saved, allowed)]
    chosen = np.union1d(recent, allowed.searchsorted(saved))
    users, days_idle = allowed[chosen], days_idle[chosen]
    by_history, by_profile, activity = _fit(board, job, moment, users)
    activity += 0.5 ** (days_idle / HALF_LIFE_DAYS) + 0.03 / (1 + days_idle)
    scores = np.log1p((by_history + by_profile / 2) / MATCH_FLOOR) + TREND_POWER * np.log(activity)
    parts = np.zeros((len(users), len(PARTS)))
    parts[users.searchsorted(saved), 0] = 1 / (FUSION_RANK + 1 + np.arange(len(saved)))
    parts[np.argsort(-scores, kind="stable"), 1] = 1 / (FUSION_RANK + 1 + np.arange(len(users)))
    return Candidates(users, parts, by_history, days_idle).take(np.argsort(-parts.sum(axis=1), kind="stable"))


def _fit(board: Board, job: int, moment: int, users: I64) -> tuple[Array, Array, Array]:
    """For each user: the job's mean cosine with their latest jobs, its match with their profile, their activity."""
    tokens = token_weights(board, np.array([job]), np.ones((1, 1), np.float32))
    owners, keys = _latest(board.users.events.arrays, users, moment, USER_EVENTS)
    times, past, kinds = unpack(keys)
    cosines = field_cosines(board, tokens, 1, past)[:, 0] @ board.lexicon.field_weights * IS_POSITIVE[kinds]
    by_history = np.bincount(owners, cosines, len(users)) / np.maximum(np.bincount(owners, minlength=len(users)), 1)
    activity = np.bincount(owners, 0.5 ** ((moment - times) / (HALF_LIFE_DAYS * DAY)) * IS_POSITIVE[kinds], len(users))
    terms, term_at = np.unique(board.lexicon.term_of["items"][tokens.rows].astype(np.int64), return_inverse=True)
    weights = np.zeros((len(terms), tokens.values.shape[1]), np.float32)
    np.maximum.at(weights, term_at, tokens.values * board.lexicon.field_weights_of(tokens.rows))  # Over its fields.
    owners, own_tokens = board.users.tokens.entries(users)
    own_terms = board.lexicon.term_of["users"][own_tokens].astype(np.int64)
    shares = gathered(board, Weights(terms, weights), own_terms)[:, 1]
    return by_history, np.bincount(owners, shares, len(users)), activity.astype(np.float64)


@kernel
def _latest(by_user: TimelineArrays, users: I64, moment: int, count: int) -> tuple[I64, I64]:
    owners, keys, size = np.empty(len(users) * count, np.int64), np.empty(len(users) * count, np.int64), 0
    for owner, user in enumerate(users):
        end = end_before(by_user, user, moment)
        for at in range(max(by_user.start[user], end - count), end):
            owners[size], keys[size] = owner, by_user.keys[at]
            size += 1
    return owners[:size], keys[:size]


@kernel
def _were_shown(impressions: TimelineArrays, users: I64, jobs: Mask) -> Mask:
    shown = np.zeros(len(users), np.bool_)
    for position, user in enumerate(users):
        for at in range(impressions.start[user], impressions.end[user]):
            shown[position] |= jobs[other_of(impressions.keys[at])]
    return shown
