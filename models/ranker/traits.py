"""The ranker's features of one user or one job, whatever it is paired with."""

import numpy as np

from jobrec.pipeline.arrays import Array, from_pairs, scaled
from jobrec.pipeline.fold import Cohort, Fold
from jobrec.pipeline.history import ALL_EVENTS, History, weights_of
from jobrec.pipeline.names import DAY, Event

Columns = dict[str, Array]
HALF_LIVES = (0.15, 1, 4, 26)  # In horizons.
HOURS, WEEKDAYS = 24, 7
HOURS_AROUND_POSTING = {-1: 1, 0: 3, 1: 3, 2: 2, 3: 1}
# A token's appeal is shrunk towards the mean by this many imagined postings.
APPEAL_SMOOTHING = 10.0


def _activity(events: History, horizon: int) -> Columns:
    days = horizon / DAY
    columns: Columns = {f"events_{life * days:g}d": events.totals(half_life_days=life * days) for life in HALF_LIVES}
    _, week, month, long = columns.values()
    columns |= {"trend": (week + 0.1) / (month + 0.4), "long_trend": (month + 0.1) / (long + 0.6)}
    for kind in (Event.bookmark, Event.apply, Event.delete, Event.recruiter):
        count = events.totals(weights_of([kind]), 8 * days)
        columns |= {
            f"{kind.name}_events": count,
            f"{kind.name}_share": count / (events.totals(ALL_EVENTS, 8 * days) + 1),
        }
    rows, entries = events.entries()
    day = (events.now - events.time[entries]) // DAY
    new_day = (np.diff(day, prepend=-1) != 0) | (np.diff(rows, prepend=-1) != 0)
    for life in (2, 12):
        columns[f"active_days_{life * days:g}d"] = np.bincount(rows, new_day * 0.5 ** (day / (life * days)), len(week))
    distinct = np.diff(events.matrix().indptr)
    columns |= {"distinct": distinct, "repeats": events.sizes / np.maximum(distinct, 1)}
    return columns | {"days_idle": events.days_since(), "days_since_first": events.days_since(first=True)}


def _own_fields(cohort: Cohort) -> Columns:
    features = cohort.features
    numbers = {f"number_{n + 1}": column for n, column in enumerate(features.numbers.T)}
    return numbers | {"tokens": np.diff(features.tokens.indptr)}


def user_traits(fold: Fold, users: Cohort) -> Columns:
    events, days = users.events, fold.horizon / DAY
    rows, entries = events.entries()
    weight = 0.5 ** ((events.now - events.time[entries]) / (12 * fold.horizon))
    jobs = events.other[entries]
    age = fold.jobs.age_days()[jobs] - (events.now - events.time[entries]) / DAY
    total = np.bincount(rows, weight, len(users))

    def mean(values: Array) -> Array:
        return np.asarray(np.bincount(rows, weight * values, len(users)) / np.where(total > 0, total, np.nan))

    habits = {
        "fresh_share": mean(age < days / 2),
        "fresh_events": np.bincount(rows, weight**3 * (age < days / 2), len(users)),
        "old_share": mean(age > 4 * days),
        "crowd": mean(np.log(fold.jobs.events.sizes[jobs])),
        "shown": users.log("impressions").sizes,
    }
    return _activity(events, fold.horizon) | habits | _own_fields(users)


def job_traits(fold: Fold, jobs: Cohort) -> Columns:
    rows, entries = jobs.events.entries()
    since = (fold.cutoff - jobs.events.time[entries]) / DAY
    on_first_day = fold.users.events.days_since(first=True)[jobs.events.other[entries]] - since < 1
    first_of_pair = np.zeros(len(rows), bool)
    first_of_pair[
        np.unique(rows.astype(np.int64) * len(fold.users) + jobs.events.other[entries], return_index=True)[1]
    ] = True
    columns = {"age": jobs.age_days(), "shown": _times_shown(fold)[jobs.rows]}
    for life in (1, 4):
        weight = first_of_pair * 0.5 ** (since * DAY / (life * fold.horizon))
        columns[f"people_{life}"] = np.bincount(rows, weight, len(jobs))
        columns[f"newcomers_{life}"] = np.bincount(rows, weight * on_first_day, len(jobs))
    columns["people_per_day"] = np.bincount(rows, first_of_pair, len(jobs)) / (np.abs(columns["age"]) + 1)
    return _activity(jobs.events, fold.horizon) | columns | _token_traits(fold, jobs) | _own_fields(jobs)


def _times_shown(fold: Fold) -> Array:
    shown, counts = fold.users.log("impressions").since(fold.cutoff - fold.horizon), np.zeros(len(fold.jobs))
    for block in np.array_split(fold.users.rows, len(fold.users) // 100_000 + 1):
        counts += np.bincount(shown.other[shown.take(block).entries()[1]], minlength=len(counts))
    return counts


def _token_traits(fold: Fold, jobs: Cohort) -> Columns:
    """Per field: how many people its tokens draw to other postings, and how much is going on around them now."""
    side, known = fold.jobs.side, fold.jobs.take(fold.known_jobs)
    people = np.log1p(np.diff(known.events.matrix().indptr))
    excess = np.zeros(len(fold.jobs))
    excess[known.rows] = people - people.sum() / max(len(people), 1)
    tokens = scaled(jobs.features.tokens, columns=fold.job_token_counts > 0)
    demand = fold.jobs.events.totals(half_life_days=2 * fold.horizon / DAY) @ side.tokens
    # A posting's own events are taken out, or its tokens would seem to predict what it has already drawn.
    own = np.repeat(jobs.rows, np.diff(tokens.indptr))
    others = fold.job_token_counts[tokens.indices] - np.isin(own, known.rows)
    appeal = ((excess @ side.tokens)[tokens.indices] - excess[own]) / (others + APPEAL_SMOOTHING)
    cell = np.repeat(np.arange(len(jobs)), np.diff(tokens.indptr)) * len(side.fields) + side.field_of[tokens.indices]

    def per_field(values: Array | None) -> Array:
        return np.bincount(cell, values, len(jobs) * len(side.fields)).reshape(len(jobs), len(side.fields))

    sizes = per_field(None)
    share = np.log(demand[tokens.indices] / max(demand.max(initial=0), 1e-9) + 1e-6)
    tables = {
        "appeal": per_field(appeal),
        "demand": per_field(share) / np.where(sizes > 0, sizes, np.nan),
        "size": sizes,
    }
    return {f"{field}_{name}": table[:, n] for name, table in tables.items() for n, field in enumerate(side.fields)}


def clock(times: Array) -> tuple[Array, Array]:
    return times // 3600 % HOURS, times // DAY % WEEKDAYS


def routines(users: Cohort) -> tuple[Array, Array]:
    """Each user's share of events just after each hour, and on each weekday: who is about when a job is posted."""
    rows, entries = users.events.entries()
    times = users.events.time[entries]
    weight = 0.5 ** ((users.events.now - times) / (180 * DAY))
    hours, days = (
        from_pairs(rows, slot, (len(users), slots), weight).toarray() + 3 / slots
        for slot, slots in zip(clock(times), (HOURS, WEEKDAYS), strict=True)
    )
    hours = np.sum([weight * np.roll(hours, -later, axis=1) for later, weight in HOURS_AROUND_POSTING.items()], axis=0)
    return hours / hours.sum(axis=1, keepdims=True), days / days.sum(axis=1, keepdims=True)
