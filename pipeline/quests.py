"""What each fold is asked: who gets a list, what may be in it, and what then happened."""

from dataclasses import dataclass

import numpy as np

from jobrec.pipeline.arrays import Array, Sparse
from jobrec.pipeline.fold import excluded_pairs, posting_dates
from jobrec.pipeline.log import Log
from jobrec.pipeline.metrics import POSITIVE_BITS, outcomes
from jobrec.pipeline.names import Direction
from jobrec.pipeline.openings import opening_times, up_at
from jobrec.pipeline.rulebook import Rules
from jobrec.pipeline.rules import Barred
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.store import storable
from jobrec.pipeline.timeline import Timeline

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
    """`final`'s pool of jobs also holds the scheduled ones, barred, so that the saved model can list them later."""
    cutoff = timeline.cutoffs[fold]
    seen = excluded_pairs(log.by_user.before(cutoff), log.impressions.before(cutoff), settings.rules.exclude)
    barred = rules.book.barred(rules.users, rules.jobs, seen)
    future = log.by_user.since(cutoff).before(cutoff + timeline.horizon)
    users, entries = future.entries()
    jobs, kinds = future.other[entries], future.kind[entries]
    allowed = ~barred.holds(users, jobs)
    truth = outcomes(users[allowed], jobs[allowed], kinds[allowed], seen.shape)
    scheduled = np.zeros(seen.shape[1], bool)
    if fold == "final":
        scheduled = opening_times(log, timeline) > timeline.as_of
        targets, pool = _final(log, timeline, direction, rules, scheduled)
    else:
        random = np.random.default_rng([settings.seed, cutoff])
        live = rules.book.live(rules.jobs, posting_dates(log.created, log.by_job.before(cutoff)), log.closes, cutoff)
        if direction == "jobs":
            pool = np.flatnonzero(live & up_at(log, timeline, cutoff))
            reachable = truth[:, pool].tocoo()
            targets = np.unique(reachable.row[reachable.data.astype(int) & POSITIVE_BITS > 0])
        else:
            targets, pool = _push_targets(log, timeline, fold, live, random), _push_pool(log, cutoff, random)
            pool = pool[~rules.users.blocked[pool]]
        targets = _at_most(targets, settings.folds.max_targets, random)
    if direction == "push":
        barred, truth = barred.transposed().take(targets).among(pool), truth.T.tocsr()
    else:
        barred = barred.take(targets).among(pool).without(scheduled[pool])
    return Quest(targets.astype(np.int32), pool.astype(np.int32), barred, truth[targets][:, pool].sorted_indices())


def listable_jobs(log: Log, timeline: Timeline, rules: Rules) -> Array:
    """The postings that the exported lists may hold, at their time or once they are up."""
    live = rules.book.live(rules.jobs, opening_times(log, timeline), log.closes, timeline.as_of)
    live = live if log.active is None else live & log.active
    return np.flatnonzero(live) if log.target_items is None else log.target_items[live[log.target_items]]


def _final(log: Log, timeline: Timeline, direction: Direction, rules: Rules, scheduled: Array) -> tuple[Array, Array]:
    users = np.arange(log.by_job.width) if log.target_users is None else log.target_users
    live = ~rules.users.blocked if log.active_users is None else ~rules.users.blocked & log.active_users
    users, jobs = users[live[users]], listable_jobs(log, timeline, rules)
    if direction == "jobs":
        return users, jobs
    is_new = opening_times(log, timeline) >= timeline.log_end - timeline.horizon
    return jobs[(~scheduled & (is_new | (log.target_items is not None)))[jobs]], users


def _push_targets(log: Log, timeline: Timeline, fold: str, live: Array, random: np.random.Generator) -> Array:
    """Postings like those that the exported candidates are for: by default, the open ones of the last horizon."""
    cutoff, horizon = timeline.cutoffs[fold], timeline.horizon
    past, posted = log.by_job.before(cutoff), posting_dates(log.created, log.by_job.before(cutoff + horizon))
    age, is_open = cutoff - posting_dates(log.created, past), live & up_at(log, timeline, cutoff)
    upcoming = np.flatnonzero(live & (posted >= cutoff) & (posted < cutoff + horizon) & (past.sizes == 0))
    if log.target_items is None:
        # The saved model is also asked about postings that arrive after training, so the tune folds teach it those.
        latest = np.flatnonzero(is_open & (age <= horizon))
        return latest if fold == "test" else np.union1d(latest, upcoming)
    # Of the named ones, those without events are like the next horizon's, and the others like postings of their age.
    has_events = log.by_job.sizes[log.target_items] > 0
    oldest = (timeline.log_end - posting_dates(log.created, log.by_job)[log.target_items[has_events]]).max(initial=0)
    earlier = np.flatnonzero(is_open & (past.sizes > 0) & (age <= max(oldest, horizon)))
    groups = [(upcoming, (~has_events).sum()), (earlier, has_events.sum())]
    scale = min((len(rows) / named for rows, named in groups if len(rows) and named), default=0)
    return np.union1d(*(_at_most(rows, round(scale * named), random) for rows, named in groups))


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
