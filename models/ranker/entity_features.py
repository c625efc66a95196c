"""The ranker's features of one user or one job, whatever it is paired with."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from jobrec.models.ranker.features import Columns, Feature, FeatureMatrix, Theme
from jobrec.models.ranker.global_stats import GlobalStats
from jobrec.pipeline.data.entities import Entities, Items, Users
from jobrec.pipeline.data.features import unit_vectors
from jobrec.pipeline.data.history import ALL_EVENTS, History, weights_of
from jobrec.pipeline.names import DAY, Event
from jobrec.pipeline.numeric.arrays import I32, Array, Sparse
from jobrec.pipeline.numeric.sparse import CsrArrays, entry_rows, scaled

Side = Literal["user", "job"]
HALF_LIVES = (0.15, 1, 4, 26)  # In horizons.
HOURS, WEEKDAYS = 24, 7
# A job is seen mostly by those who are active in the hours just after it is posted.
HOURS_AROUND_POSTING = {-1: 1, 0: 3, 1: 3, 2: 2, 3: 1}
# A token's target encoding is shrunk towards the mean as if it had this many more, average jobs.
TARGET_SMOOTHING = 10.0
LATEST_EVENTS = 1000
COUNTED = {
    Event.bookmark: "bookmarks",
    Event.apply: "applications",
    Event.delete: "dismissals",
    Event.recruiter: "recruiter contacts",
}
COUNTED_WEIGHTS = {kind: weights_of([kind]) for kind in COUNTED}
AGE = Feature("age", "age", "Job: age", side="job")
TARGET_ENCODING = Feature("target_encoding", "appeal", "Job: popularity of other jobs with its {}", side="job")
DEMAND = Feature("demand", "appeal", "Job: recent events on jobs with its {}", side="job")
FIELD_TOKENS = Feature("tokens", "trait", "Job: number of words or values in its {}", side="job")


@dataclass(frozen=True)
class UserFeatures:
    """Some users' own features, and their half of the features of pairs."""

    own: FeatureMatrix
    events: History
    impressions: History
    routines: list[Array]  # The share of their events at each hour, and on each weekday.
    profile_places: Array
    history_centroids: Array
    profile_terms: Sparse

    @classmethod
    def of(cls, stats: GlobalStats, users: Users) -> UserFeatures:
        features = users.features
        return cls(
            own=FeatureMatrix.of(_activity("user", users, stats) | _habits(users, stats) | _fields("user", users)),
            events=users.events.latest(LATEST_EVENTS),
            impressions=users.impressions.latest(LATEST_EVENTS),
            routines=_routines(users),
            profile_places=unit_vectors(features.places),
            history_centroids=users.events.matrix(half_life_days=30) @ stats.places,
            profile_terms=features.by_term(features.tokens),
        )


@dataclass(frozen=True)
class ItemFeatures:
    """The same for some jobs."""

    own: FeatureMatrix
    padded_rows: I32
    tokens: CsrArrays
    posted_at: list[Array]  # The hour, and the weekday.
    places: Array
    shared_terms: dict[str, Sparse]  # For each field that can match a profile, its terms' IDF.

    @classmethod
    def of(cls, stats: GlobalStats, jobs: Items) -> ItemFeatures:
        features = jobs.features
        columns = _activity("job", jobs, stats) | _audience(jobs, stats) | _tokens(jobs, stats) | _fields("job", jobs)
        return cls(
            own=FeatureMatrix.of(columns),
            padded_rows=jobs.padded_rows,
            tokens=features.token_arrays,
            posted_at=_hour_and_weekday((jobs.events.now - jobs.age_days() * DAY).astype(np.int64)),
            places=unit_vectors(features.places),
            shared_terms={
                field: features.by_term(scaled(features.tokens_of(field), columns=stats.idf))
                for field in stats.shared_fields
            },
        )


def _own(side: Side, statistic: str, description: str, theme: Theme = "activity") -> Feature:
    return Feature(statistic, theme, f"{side.capitalize()}: {description}", side=side)


def _activity(side: Side, entities: Entities, stats: GlobalStats) -> Columns:
    events, days, feature = entities.events, stats.horizon / DAY, partial(_own, side)
    columns: Columns = {
        feature(f"events_{life:g}d", f"events (half-life {life:g} days)"): events.totals(half_life_days=life)
        for life in np.multiply(HALF_LIVES, days).tolist()
    }
    _, week, month, long = columns.values()
    columns[feature("trend", "short-term trend in events")] = (week + 0.1) / (month + 0.4)
    columns[feature("long_trend", "long-term trend in events")] = (month + 0.1) / (long + 0.6)
    everything = events.totals(ALL_EVENTS, 8 * days)
    for kind, plural in COUNTED.items():
        count = events.totals(COUNTED_WEIGHTS[kind], 8 * days)
        columns[feature(f"{kind.name}_events", f"recent {plural}")] = count
        columns[feature(f"{kind.name}_share", f"share of events that are {plural}")] = count / (everything + 1)
    rows, entries = events.entries()
    day = (events.now - events.time[entries]) // DAY
    new_day = np.ones(len(day), bool)
    new_day[1:] = (day[1:] != day[:-1]) | (rows[1:] != rows[:-1])
    for life in (2 * days, 12 * days):
        active_days = np.bincount(rows, new_day * 0.5 ** (day / life), len(entities))
        columns[feature(f"active_days_{life:g}d", f"days with an event (half-life {life:g} days)")] = active_days
    distinct, other = np.diff(events.matrix().indptr), "job" if side == "user" else "user"
    return columns | {
        feature("distinct", f"distinct {other}s"): distinct,
        feature("repeats", f"events per {other}"): events.sizes / np.maximum(distinct, 1),
        feature("days_idle", "days since the last event"): events.days_since(),
        feature("days_since_first", "days since the first event"): events.days_since(first=True),
    }


def _fields(side: Side, entities: Entities) -> Columns:
    features, number = entities.features, _own(side, "number", "{}", "trait")
    columns = {
        number.of(field): column for field, column in zip(features.number_fields, features.numbers.T, strict=True)
    }
    return columns | {_own(side, "tokens", "number of words and values", "trait"): np.diff(features.tokens.indptr)}


def _habits(users: Users, stats: GlobalStats) -> Columns:
    """How new and how popular the jobs are that each user acts on."""
    events, days, feature = users.events, stats.horizon / DAY, partial(_own, "user")
    rows, entries = events.entries()
    weight = 0.5 ** ((events.now - events.time[entries]) / (12 * stats.horizon))
    jobs = events.other[entries]
    age_then = stats.age[jobs] - (events.now - events.time[entries]) / DAY
    total, is_fresh = np.bincount(rows, weight, len(users)), age_then < days / 2

    def mean(values: Array) -> Array:
        return np.asarray(np.bincount(rows, weight * values, len(users)) / np.where(total > 0, total, np.nan))

    return {
        feature("fresh_share", "share of events on just-posted jobs"): mean(is_fresh),
        feature("fresh_events", "recent events on just-posted jobs"): np.bincount(
            rows, weight**3 * is_fresh, len(users)
        ),
        feature("old_share", "share of events on old jobs"): mean(age_then > 4 * days),
        feature("log_popularity", "popularity of their jobs"): mean(stats.log_popularity[jobs]),
        feature("impressions", "recent impressions"): users.impressions.sizes,
    }


def _audience(jobs: Items, stats: GlobalStats) -> Columns:
    """How many distinct users each job draws."""
    events, age, feature = jobs.events, jobs.age_days(), partial(_own, "job")
    rows, entries = events.entries()
    days_ago = (events.now - events.time[entries]) / DAY
    on_first_day = stats.days_since_joining[events.other[entries]] - days_ago < 1
    first_of_pair = np.zeros(len(rows), bool)
    first_of_pair[np.unique(rows.astype(np.int64) * events.width + events.other[entries], return_index=True)[1]] = True
    columns = {AGE: age, feature("impressions", "recent impressions"): stats.impressions[jobs.padded_rows]}
    for life in (1, 4):
        weight, decay = first_of_pair * 0.5 ** (days_ago * DAY / (life * stats.horizon)), life * stats.horizon / DAY
        users, new_users = (np.bincount(rows, weights, len(jobs)) for weights in (weight, weight * on_first_day))
        columns[feature(f"users_{life}", f"distinct users (half-life {decay:g} days)")] = users
        columns[feature(f"new_users_{life}", f"first-day users (half-life {decay:g} days)")] = new_users
    per_day = np.bincount(rows, first_of_pair, len(jobs)) / (np.abs(age) + 1)
    return columns | {feature("users_per_day", "distinct users per day since posting"): per_day}


def _tokens(jobs: Items, stats: GlobalStats) -> Columns:
    """For each field: how popular other jobs with the same tokens are, and how busy those tokens are now."""
    side, known = jobs.side, stats.job_counts[jobs.features.tokens.indices] > 0
    positions, tokens = entry_rows(jobs.features.tokens)[known], jobs.features.tokens.indices[known]
    # Leave-one-out target encoding: with its own events in, a job's tokens would leak what it has already drawn.
    own = jobs.padded_rows[positions]
    others = stats.job_counts[tokens] - stats.is_known[own]
    encoding = (stats.target_sums[tokens] - stats.centred_log_users[own]) / (others + TARGET_SMOOTHING)
    cell = positions.astype(np.int64) * len(side.fields) + side.field_of[tokens]

    def per_field(values: Array | None) -> Array:
        return np.bincount(cell, values, len(jobs) * len(side.fields)).reshape(len(jobs), len(side.fields))

    sizes = per_field(None)
    tables = {
        TARGET_ENCODING: per_field(encoding),
        DEMAND: per_field(stats.log_demand[tokens]) / np.where(sizes > 0, sizes, np.nan),
        FIELD_TOKENS: sizes,
    }
    return {feature.of(field): table[:, n] for feature, table in tables.items() for n, field in enumerate(side.fields)}


def _hour_and_weekday(times: Array) -> list[Array]:
    return [times // 3600 % HOURS, times // DAY % WEEKDAYS]


def _routines(users: Users) -> list[Array]:
    """Each user's share of events just after each hour, and on each weekday, smoothed towards an even spread."""
    rows, entries = users.events.entries()
    times = users.events.time[entries]
    weight = 0.5 ** ((users.events.now - times) / (180 * DAY))
    hours, days = (
        np.bincount(rows * slots + slot, weight, len(users) * slots).astype(np.float32).reshape(-1, slots) + 3 / slots
        for slot, slots in zip(_hour_and_weekday(times), (HOURS, WEEKDAYS), strict=True)
    )
    around = sum(
        weight * hours[:, np.arange(later, later + HOURS) % HOURS] for later, weight in HOURS_AROUND_POSTING.items()
    )
    # Summed in a fixed layout, so that a user's shares do not depend on who else is in the block.
    return [table / table.sum(axis=1, keepdims=True) for table in (np.ascontiguousarray(around), days)]
