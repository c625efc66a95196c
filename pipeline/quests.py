"""What each fold is asked: who gets a list, what may be in it, and what then happened."""

from dataclasses import dataclass

import numpy as np

from jobrec.pipeline.arrays import Array, Sparse
from jobrec.pipeline.fold import excluded_pairs, posting_dates
from jobrec.pipeline.history import History
from jobrec.pipeline.log import Log
from jobrec.pipeline.metrics import POSITIVE_BITS, outcomes
from jobrec.pipeline.names import DAY, Direction
from jobrec.pipeline.plan import Timeline
from jobrec.pipeline.rulebook import Rules
from jobrec.pipeline.rules import Barred
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.store import storable

# Folds look ahead if postings dated after the log number at least this share of the last horizon's.
LOOK_AHEAD_SHARE = 0.1
# Earlier folds close a posting that has been idle for longer than this share of `final`'s active ones.
ACTIVE_QUANTILE = 0.97
# A smaller push pool would hold too few events to learn from.
MIN_POOL = 20_000


@storable
@dataclass(frozen=True)
class Quest:
    """One direction of one fold. Lists, `barred` and `truth` are indexed by place in `targets` and in `pool`."""

    targets: Array
    pool: Array
    barred: Barred
    truth: Sparse  # The horizon's event types as bits (see `metrics`); empty in `final`.


def directions(log: Log, settings: Settings) -> list[Direction]:
    """One target file alone asks for its own list only."""
    only_users = log.target_users is not None and log.target_items is None
    only_items = log.target_items is not None and log.target_users is None
    wanted: dict[Direction, bool] = {
        "jobs": settings.jobs.enabled and not (only_items and settings.push.enabled),
        "push": settings.push.enabled and not (only_users and settings.jobs.enabled),
    }
    return [direction for direction, made in wanted.items() if made]


def quest(log: Log, timeline: Timeline, fold: str, direction: Direction, settings: Settings, rules: Rules) -> Quest:
    cutoff = timeline.cutoffs[fold]
    seen = excluded_pairs(log.by_user.before(cutoff), log.impressions.before(cutoff), settings.rules.exclude)
    barred = rules.book.barred(rules.users, rules.jobs, seen)
    live = rules.book.live(rules.jobs, posting_dates(log.created, log.by_job.before(cutoff)), log.closes, cutoff)
    future = log.by_user.since(cutoff).before(cutoff + timeline.horizon)
    users, entries = future.entries()
    jobs, kinds = future.other[entries], future.kind[entries]
    allowed = ~barred.holds(users, jobs)
    truth = outcomes(users[allowed], jobs[allowed], kinds[allowed], seen.shape)
    if fold == "final":
        targets, pool = _final(log, timeline, direction, live, rules.users.blocked)
    else:
        random = np.random.default_rng([settings.seed, cutoff])
        if direction == "jobs":
            pool = np.flatnonzero(live & _open(log, timeline, cutoff))
            reachable = truth[:, pool].tocoo()
            targets = np.unique(reachable.row[reachable.data.astype(int) & POSITIVE_BITS > 0])
        else:
            posted = posting_dates(log.created, log.by_job.before(cutoff + timeline.horizon))
            fresh = (posted >= cutoff) & (posted < cutoff + timeline.horizon) & (log.by_job.before(cutoff).sizes == 0)
            targets, pool = np.flatnonzero(fresh & live), _push_pool(log, cutoff, random)
            pool = pool[~rules.users.blocked[pool]]
        targets = _at_most(targets, settings.folds.max_targets, random)
    if direction == "push":
        barred, truth = barred.transposed(), truth.T.tocsr()
    barred, truth = barred.take(targets).among(pool), truth[targets][:, pool].sorted_indices()
    return Quest(targets.astype(np.int32), pool.astype(np.int32), barred, truth)


def _final(log: Log, timeline: Timeline, direction: Direction, live: Array, blocked: Array) -> tuple[Array, Array]:
    users = np.arange(log.by_job.width) if log.target_users is None else log.target_users
    users, live = users[~blocked[users]], live if log.active is None else live & log.active
    if log.target_items is not None:
        jobs = log.target_items[live[log.target_items]]
    elif direction == "push":
        jobs = np.flatnonzero(live & (posting_dates(log.created, log.by_job) >= timeline.now - timeline.horizon))
    elif log.active is not None:
        jobs = np.flatnonzero(live)
    else:
        unposted = posting_dates(log.created, log.by_job) >= timeline.now + _look_ahead(log, timeline)
        jobs = np.flatnonzero(live & ~unposted)
    return (users, jobs) if direction == "jobs" else (jobs, users)


def _open(log: Log, timeline: Timeline, cutoff: int) -> Array:
    past = log.by_job.before(cutoff)
    is_open = posting_dates(log.created, past) < cutoff + _look_ahead(log, timeline)
    if log.active is not None:
        idle_now = _idle_days(log, log.by_job)[log.active]
        if not np.isnan(idle_now).all():
            is_open &= _idle_days(log, past) <= np.nanquantile(idle_now, ACTIVE_QUANTILE)
    return np.asarray(is_open)


def _idle_days(log: Log, events: History) -> Array:
    return np.asarray(np.fmin(events.days_since(), (events.now - log.created) / DAY))


def _look_ahead(log: Log, timeline: Timeline) -> float:
    """Seconds by which the export's postings run ahead of its events."""
    lead = log.created[np.abs(log.created - timeline.now) <= timeline.horizon] - timeline.now
    ahead = lead[lead >= 0]
    return float(ahead.max() + 1) if len(ahead) > LOOK_AHEAD_SHARE * (lead < 0).sum() else 0.0


def _push_pool(log: Log, cutoff: int, random: np.random.Generator) -> Array:
    """Users with no history come in `final`'s proportion: more would promise events that `final` cannot."""
    final_sizes = log.by_user.sizes if log.target_users is None else log.by_user.sizes[log.target_users]
    final_warm = max(int(np.count_nonzero(final_sizes)), 1)
    has_history = log.by_user.before(cutoff).sizes > 0
    warm = _at_most(np.flatnonzero(has_history), max(final_warm, MIN_POOL), random)
    cold = _at_most(np.flatnonzero(~has_history), round(len(warm) * (final_sizes == 0).sum() / final_warm), random)
    return np.union1d(warm, cold)


def _at_most(rows: Array, size: int, random: np.random.Generator) -> Array:
    return rows if len(rows) <= size else np.sort(random.choice(rows, size, replace=False))
