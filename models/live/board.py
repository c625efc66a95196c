"""`Board`: all users, postings and events, in a form that can grow and be read as of any second.

Training builds one from the whole log, and serving from a saved model. Both then read it through the same code.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from jobrec.models.live.growing import GrowingIds, TokenRows, grown
from jobrec.models.live.lexicon import Lexicon
from jobrec.models.live.timelines import Timelines, pack, unpack
from jobrec.models.recommenders.retrieval import FittedRecommender
from jobrec.pipeline.data.entities import UNDATED_DAYS, Entities, Users
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.history import History
from jobrec.pipeline.data.places import place_fields, remote_fields, remote_tokens, say_remote
from jobrec.pipeline.data.vocabulary import Vocabulary
from jobrec.pipeline.names import DAY, POSITIVE, Event
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.rules.availability import Availability
from jobrec.pipeline.rules.rulebook import RuleAttributes, Rules

IS_POSITIVE = np.isin(np.arange(len(Event)), POSITIVE)


class Side:
    """The users, or the jobs, by row. The arrays have spare rows at the end."""

    def __init__(self, entities: Entities, attributes: RuleAttributes, active: Array, events: Timelines) -> None:
        self.ids, self.tokens, self.events = GrowingIds(entities.ids), TokenRows(entities.side.all_tokens), events
        self.attributes = attributes.take(np.arange(len(entities)))
        self.active, self.places = active.copy(), entities.side.places.copy()
        self.vectors = np.zeros((len(entities), 0), np.float32)  # The dense recommender's, if the run has one.

    def __len__(self) -> int:
        return len(self.ids)

    def reserve(self) -> None:
        """Gives every id a row in each array."""
        count, own = len(self), self.attributes
        self.tokens.reserve(count)
        self.events.reserve(count)
        points, blocked, pair_rows = (grown(each, count) for each in (own.points, own.blocked, own.pair_rows))
        self.attributes = RuleAttributes(points, blocked, pair_rows, grown(own.groups, count, np.nan))
        self.active, self.vectors = grown(self.active, count), grown(self.vectors, count)
        self.places = grown(self.places, count, np.nan)

    def set_attributes(self, rows: Array, given: RuleAttributes) -> None:
        own = self.attributes
        own.points[rows], own.blocked[rows], own.pair_rows[rows] = given.points, given.blocked, given.pair_rows
        own.groups[rows] = given.groups


class Board:
    def __init__(
        self, fold: Fold, vocabulary: Vocabulary, rules: Rules, availability: Availability, active_users: Array
    ) -> None:
        self.rules, self.lexicon = rules, Lexicon(fold, vocabulary)
        self.is_excluding = np.isin(np.arange(len(Event)), [Event[name] for name in rules.exclude])
        user, job, kind, time = _events(fold.users.events)
        by_user = Timelines(user, pack(time, job, kind), len(fold.users))
        order = np.argsort(time, kind="stable")  # So that few jobs' rows need sorting.
        by_job = Timelines(job[order], pack(time, user, kind)[order], len(fold.jobs))
        self.users = Side(fold.users, rules.users, active_users, by_user)
        self.jobs = Side(fold.jobs, rules.jobs, availability.active, by_job)
        self.visitor = np.zeros(0, np.float32)  # The vector of a user with no profile and no events.
        # One row, of every positive event's job.
        positive = order[IS_POSITIVE[kind[order]]]
        self.log = Timelines(np.zeros(len(positive), np.int8), pack(time, job, kind)[positive], 1)
        user, job, _, time = _events(fold.users.impressions)
        self.impressions = Timelines(user, pack(time, job), len(fold.users))  # By user.

        self._trained = side = fold.jobs.side
        self.is_remote = side.tokens @ remote_tokens(side) > 0
        self.place_fields = np.flatnonzero(np.isin(side.fields, place_fields(side)))
        self.opens, self.closes = availability.opens.copy(), availability.closes.copy()
        self.listed_from, self.listed_until = availability.spans()
        self.undated = fold.cutoff - UNDATED_DAYS * DAY
        self.posted = self._posting_times(self.opens)
        # One row, of every job by the time of posting; and a row for each term, of the jobs that have it.
        self.newest = Timelines(np.zeros(len(self.posted), np.int8), pack(self.posted, np.arange(len(self.posted))), 1)
        by_date = unpack(self.newest.row(0))[1]
        self.by_term = Timelines(*self._term_entries(by_date[self.jobs.active[by_date]]), len(self.lexicon.terms))
        self.reserve()

    def take_model(self, fold: Fold, dense: FittedRecommender | None, users: Array | slice = slice(None)) -> None:
        """Takes what was learned at a fold's cutoff: the IDF, and vectors for all jobs and for these users."""
        self.lexicon.weigh(fold)
        if dense is None:
            self.jobs.vectors[:], self.users.vectors[:], self.visitor[:] = 0, 0, 0
        else:
            self.jobs.vectors = np.array(dense.rows(fold.jobs), np.float32, order="C")
            self.users.vectors = np.zeros((len(fold.users), self.jobs.vectors.shape[1]), np.float32)
            self.users.vectors[users] = dense.rows(fold.users.take(users))
            self.visitor = np.array(dense.rows(_nobody(fold.users))[0], np.float32)

    def reserve(self) -> None:
        """After ids or terms were added. A job that is known only from its events is never listed."""
        self.users.reserve()
        self.jobs.reserve()
        self.impressions.reserve(len(self.users))
        self.by_term.reserve(len(self.lexicon.terms))
        count = len(self.jobs)
        self.most_rows = max(count, len(self.users), len(self.lexicon.tokens["items"]), len(self.lexicon.terms))
        self.opens, self.closes = grown(self.opens, count, np.nan), grown(self.closes, count, np.nan)
        self.listed_from, self.listed_until = grown(self.listed_from, count), grown(self.listed_until, count, -np.inf)
        self.posted, self.is_remote = grown(self.posted, count, self.undated), grown(self.is_remote, count)

    def availability(self, jobs: Array) -> Availability:
        active, blocked = self.jobs.active[jobs], self.jobs.attributes.blocked[jobs]
        return Availability(self.opens[jobs], self.closes[jobs], active, blocked, self.rules.max_age_days)

    def set_availability(self, jobs: Array, opens: Array, closes: Array, active: Array) -> None:
        self.opens[jobs], self.closes[jobs], self.jobs.active[jobs] = opens, closes, active
        self.listed_from[jobs], self.listed_until[jobs] = self.availability(jobs).spans()

    def unindex(self, jobs: Array) -> None:
        """Before these jobs' tokens or dates change."""
        self.newest.remove(np.zeros(len(jobs), np.int8), pack(self.posted[jobs], jobs))
        self.by_term.remove(*self._term_entries(jobs))

    def index(self, jobs: Array) -> None:
        self.posted[jobs] = self._posting_times(self.opens[jobs])
        self.newest.add(np.zeros(len(jobs), np.int8), pack(self.posted[jobs], jobs))
        self.by_term.add(*self._term_entries(jobs))
        (owners, tokens), self.is_remote[jobs] = self.jobs.tokens.entries(jobs), False
        for field in remote_fields(self._trained):
            own = self.lexicon.field_of["items"][tokens] == self._trained.fields.index(field)
            names = pa.array(self.lexicon.tokens["items"].names(tokens[own]), pa.string())
            self.is_remote[jobs[owners[own][say_remote(self._trained, field, names)]]] = True

    def add_events(self, user: Array, job: Array, kind: Array, time: Array) -> int:
        """Returns how many were new. The others were given twice, or are known already."""
        is_shown = kind == Event.impression
        shown = _add_new(self.impressions, user[is_shown], pack(time, job)[is_shown])[0]
        user, keys = _add_new(self.users.events, user[~is_shown], pack(time, job, kind)[~is_shown])
        time, job, kind = unpack(keys)
        self.jobs.events.add(job, pack(time, user, kind))
        self.log.add(np.zeros(IS_POSITIVE[kind].sum(), np.int8), keys[IS_POSITIVE[kind]])
        return len(shown) + len(user)

    def erase_events(self, user: int) -> None:
        keys, shown = self.users.events.row(user).copy(), self.impressions.row(user).copy()
        time, job, kind = unpack(keys)
        self.users.events.remove(np.full(len(keys), user), keys)
        self.impressions.remove(np.full(len(shown), user), shown)
        self.jobs.events.remove(job, pack(time, user, kind))
        self.log.remove(np.zeros(len(keys), np.int8), keys)

    def _posting_times(self, opens: Array) -> Array:
        return np.where(np.isfinite(opens), opens, self.undated).astype(np.int64)

    def _term_entries(self, jobs: Array) -> tuple[Array, Array]:
        """A job is in a term's row once for each of its fields that has the term."""
        owners, tokens = self.jobs.tokens.entries(jobs)
        return self.lexicon.term_of["items"][tokens], pack(self.posted[jobs], jobs)[owners]


def _nobody(users: Users) -> Users:
    first = users.take(slice(1))
    blank = replace(first.features, tokens=Sparse(first.features.tokens.shape, dtype=np.float32))
    events, impressions = first.events.latest(0), first.impressions.latest(0)
    return replace(first, rows=np.array([len(users)]), given=blank, events=events, impressions=impressions)


def _events(history: History) -> tuple[Array, Array, Array, Array]:
    rows, entries = history.entries()
    return rows, history.other[entries], history.kind[entries], history.time[entries]


def _add_new(timelines: Timelines, rows: Array, keys: Array) -> tuple[Array, Array]:
    order = np.lexsort((keys, rows))
    rows, keys = rows[order], keys[order]
    is_new = ~timelines.holds(rows, keys)
    is_new[1:] &= (rows[1:] != rows[:-1]) | (keys[1:] != keys[:-1])
    timelines.add(rows[is_new], keys[is_new])
    return rows[is_new], keys[is_new]
