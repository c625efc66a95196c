"""The ranker's features of one user or one job, whatever it is paired with."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from jobrec.models.ranker.global_stats import GlobalStats, unit_vectors
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.history import ALL_EVENTS, History, weights_of
from jobrec.pipeline.names import DAY, Event
from jobrec.pipeline.numeric.arrays import I32, I64, Array, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows, parts, scaled
from jobrec.pipeline.store import storable

Columns = dict[str, Array]
HALF_LIVES = (0.15, 1, 4, 26)  # In horizons.
HOURS, WEEKDAYS = 24, 7
HOURS_AROUND_POSTING = {-1: 1, 0: 3, 1: 3, 2: 2, 3: 1}
# A token's appeal is shrunk towards the mean by this many imagined postings.
APPEAL_SMOOTHING = 10.0
LATEST_EVENTS = 1000
COUNTED = {kind.name: weights_of([kind]) for kind in (Event.bookmark, Event.apply, Event.delete, Event.recruiter)}


@storable
@dataclass(frozen=True)
class UserFeatures:
    """Some users' own features, and their half of the features of pairs."""

    names: list[str]
    values: Array
    events: History
    shown: History
    routines: list[Array]
    homes: Columns
    profiles: Sparse

    @classmethod
    def of(cls, stats: GlobalStats, users: Entities) -> UserFeatures:
        columns, features = _user_columns(stats, users), users.features
        homes = {
            "km_from_profile": unit_vectors(features.places),
            "km_from_history": users.events.matrix(half_life_days=30) @ stats.places,
        }
        return cls(
            [f"user {name}" for name in columns],
            _matrix(columns),
            _latest(users.events),
            _latest(users.history("impressions")),
            _routines(users),
            homes,
            features.by_term(features.tokens),
        )


@storable
@dataclass(frozen=True)
class ItemFeatures:
    """The same for some jobs."""

    names: list[str]
    values: Array
    rows: I32
    token_starts: I64
    tokens: I32
    posted_at: list[Array]
    places: Array
    shared: dict[str, Sparse]  # For each field that can match a profile, its terms' weights.

    @classmethod
    def of(cls, stats: GlobalStats, jobs: Entities) -> ItemFeatures:
        columns, features = _job_columns(stats, jobs), jobs.features
        return cls(
            [f"job {name}" for name in columns],
            _matrix(columns),
            jobs.rows.astype(np.int32),
            *parts(features.tokens)[:2],
            _clock((jobs.events.now - jobs.age_days() * DAY).astype(np.int64)),
            unit_vectors(features.places),
            {
                field: features.by_term(scaled(features.tokens_of(field), columns=stats.idf))
                for field in stats.shared_fields
            },
        )


def _matrix(columns: Columns) -> Array:
    return np.ascontiguousarray(np.array(list(columns.values()), np.float32).T)


def _latest(events: History) -> History:
    return replace(events, start=np.maximum(events.start, events.end - LATEST_EVENTS))


def _activity(events: History, horizon: int) -> Columns:
    days = horizon / DAY
    columns: Columns = {f"events_{life * days:g}d": events.totals(half_life_days=life * days) for life in HALF_LIVES}
    _, week, month, long = columns.values()
    columns |= {"trend": (week + 0.1) / (month + 0.4), "long_trend": (month + 0.1) / (long + 0.6)}
    everything = events.totals(ALL_EVENTS, 8 * days)
    for name, weights in COUNTED.items():
        count = events.totals(weights, 8 * days)
        columns |= {f"{name}_events": count, f"{name}_share": count / (everything + 1)}
    rows, entries = events.entries()
    day = (events.now - events.time[entries]) // DAY
    new_day = np.ones(len(day), bool)
    new_day[1:] = (day[1:] != day[:-1]) | (rows[1:] != rows[:-1])
    for life in (2, 12):
        columns[f"active_days_{life * days:g}d"] = np.bincount(rows, new_day * 0.5 ** (day / (life * days)), len(week))
    distinct = np.diff(events.matrix().indptr)
    columns |= {"distinct": distinct, "repeats": events.sizes / np.maximum(distinct, 1)}
    return columns | {"days_idle": events.days_since(), "days_since_first": events.days_since(first=True)}


def _own_fields(entities: Entities) -> Columns:
    features = entities.features
    numbers = {f"number_{n + 1}": column for n, column in enumerate(features.numbers.T)}
    return numbers | {"tokens": np.diff(features.tokens.indptr)}


def _user_columns(stats: GlobalStats, users: Entities) -> Columns:
    events, days = users.events, stats.horizon / DAY
    rows, entries = events.entries()
    weight = 0.5 ** ((events.now - events.time[entries]) / (12 * stats.horizon))
    jobs = events.other[entries]
    age = stats.age[jobs] - (events.now - events.time[entries]) / DAY
    total = np.bincount(rows, weight, len(users))

    def mean(values: Array) -> Array:
        return np.asarray(np.bincount(rows, weight * values, len(users)) / np.where(total > 0, total, np.nan))

    habits = {
        "fresh_share": mean(age < days / 2),
        "fresh_events": np.bincount(rows, weight**3 * (age < days / 2), len(users)),
        "old_share": mean(age > 4 * days),
        "crowd": mean(stats.crowd[jobs]),
        "shown": users.history("impressions").sizes,
    }
    return _activity(events, stats.horizon) | habits | _own_fields(users)


def _job_columns(stats: GlobalStats, jobs: Entities) -> Columns:
    events = jobs.events
    rows, entries = events.entries()
    since = (events.now - events.time[entries]) / DAY
    on_first_day = stats.days_since_joining[events.other[entries]] - since < 1
    first_of_pair = np.zeros(len(rows), bool)
    first_of_pair[np.unique(rows.astype(np.int64) * events.width + events.other[entries], return_index=True)[1]] = True
    columns = {"age": jobs.age_days(), "shown": stats.shown[jobs.rows]}
    for life in (1, 4):
        weight = first_of_pair * 0.5 ** (since * DAY / (life * stats.horizon))
        columns[f"people_{life}"] = np.bincount(rows, weight, len(jobs))
        columns[f"newcomers_{life}"] = np.bincount(rows, weight * on_first_day, len(jobs))
    columns["people_per_day"] = np.bincount(rows, first_of_pair, len(jobs)) / (np.abs(columns["age"]) + 1)
    return _activity(events, stats.horizon) | columns | _token_columns(stats, jobs) | _own_fields(jobs)


def _token_columns(stats: GlobalStats, jobs: Entities) -> Columns:
    """Per field: how many people its tokens draw to other postings, and how much is going on around them now."""
    side, known = jobs.side, stats.postings[jobs.features.tokens.indices] > 0
    places, tokens = entry_rows(jobs.features.tokens)[known], jobs.features.tokens.indices[known]
    # A posting's own events are taken out, or its tokens would seem to predict what it has already drawn.
    own = jobs.rows[places]
    others = stats.postings[tokens] - stats.known[own]
    appeal = (stats.appeal[tokens] - stats.excess[own]) / (others + APPEAL_SMOOTHING)
    cell = places.astype(np.int64) * len(side.fields) + side.field_of[tokens]

    def per_field(values: Array | None) -> Array:
        return np.bincount(cell, values, len(jobs) * len(side.fields)).reshape(len(jobs), len(side.fields))

    sizes = per_field(None)
    tables = {
        "appeal": per_field(appeal),
        "demand": per_field(stats.demand[tokens]) / np.where(sizes > 0, sizes, np.nan),
        "size": sizes,
    }
    return {f"{field}_{name}": table[:, n] for name, table in tables.items() for n, field in enumerate(side.fields)}


def _clock(times: Array) -> list[Array]:
    return [times // 3600 % HOURS, times // DAY % WEEKDAYS]


def _routines(users: Entities) -> list[Array]:
    """Each user's share of events just after each hour, and on each weekday: who is about when a job is posted."""
    rows, entries = users.events.entries()
    times = users.events.time[entries]
    weight = 0.5 ** ((users.events.now - times) / (180 * DAY))
    hours, days = (
        np.bincount(rows * slots + slot, weight, len(users) * slots).astype(np.float32).reshape(-1, slots) + 3 / slots
        for slot, slots in zip(_clock(times), (HOURS, WEEKDAYS), strict=True)
    )
    around = sum(
        weight * hours[:, np.arange(later, later + HOURS) % HOURS] for later, weight in HOURS_AROUND_POSTING.items()
    )
    # Summed in a fixed layout, so that a user's shares do not depend on who else is in the block.
    return [table / table.sum(axis=1, keepdims=True) for table in (np.ascontiguousarray(around), days)]
