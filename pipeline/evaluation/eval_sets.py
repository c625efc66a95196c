"""What each fold is asked: who gets a list, what may be in it, and what then happened."""

from dataclasses import dataclass

import numpy as np

from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.fold import excluded_pairs, posting_dates
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.evaluation.metrics import POSITIVE_BITS, outcomes
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.rules.availability import opening_times, up_at
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.rules.rulebook import Rules
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.store import storable

# A smaller push pool would hold too few events to learn from.
MIN_POOL = 20_000


@storable
@dataclass(frozen=True)
class EvalSet:
    """One direction of one fold. Lists, `pair_filter` and `truth` are indexed by place in `queries` and in `pool`."""

    queries: Array
    pool: Array
    pair_filter: PairFilter
    ground_truth: Sparse  # The horizon's event types as bits (see `metrics`); empty in `final`.


def directions(dataset: Dataset, settings: Settings) -> list[Direction]:
    """One target file alone asks for its own list only."""
    only_users = dataset.target_users is not None and dataset.target_items is None
    only_items = dataset.target_items is not None and dataset.target_users is None
    wanted: dict[Direction, bool] = {
        "jobs": settings.jobs.enabled and not (only_items and settings.push.enabled),
        "push": settings.push.enabled and not (only_users and settings.jobs.enabled),
    }
    return [direction for direction, made in wanted.items() if made]


def build_eval_set(
    dataset: Dataset, timeline: Timeline, fold: str, direction: Direction, settings: Settings, rules: Rules
) -> EvalSet:
    """`final`'s pool of jobs also holds the scheduled ones, barred, so that the saved model can list them later."""
    cutoff = timeline.cutoffs[fold]
    seen = excluded_pairs(dataset.by_user.before(cutoff), dataset.impressions.before(cutoff), settings.rules.exclude)
    pair_filter = rules.book.pair_filter(rules.users, rules.jobs, seen)
    future = dataset.by_user.since(cutoff).before(cutoff + timeline.horizon)
    users, entries = future.entries()
    jobs, kinds = future.other[entries], future.kind[entries]
    allowed = ~pair_filter.excludes(users, jobs)
    truth = outcomes(users[allowed], jobs[allowed], kinds[allowed], seen.shape)
    scheduled = np.zeros(seen.shape[1], bool)
    if fold == "final":
        scheduled = opening_times(dataset, timeline) > timeline.as_of
        queries, pool = _final(dataset, timeline, direction, rules, scheduled)
    else:
        random = np.random.default_rng([settings.seed, cutoff])
        live = rules.book.live(
            rules.jobs, posting_dates(dataset.created, dataset.by_job.before(cutoff)), dataset.closes, cutoff
        )
        if direction == "jobs":
            pool = np.flatnonzero(live & up_at(dataset, timeline, cutoff))
            reachable = truth[:, pool].tocoo()
            queries = np.unique(reachable.row[reachable.data.astype(int) & POSITIVE_BITS > 0])
        else:
            queries, pool = _push_targets(dataset, timeline, fold, live, random), _push_pool(dataset, cutoff, random)
            pool = pool[~rules.users.blocked[pool]]
        queries = _at_most(queries, settings.folds.max_targets, random)
    if direction == "push":
        pair_filter, truth = pair_filter.transposed().take(queries).take_pool(pool), truth.T.tocsr()
    else:
        pair_filter = pair_filter.take(queries).take_pool(pool).without(scheduled[pool])
    return EvalSet(
        queries.astype(np.int32), pool.astype(np.int32), pair_filter, truth[queries][:, pool].sorted_indices()
    )


def listable_jobs(dataset: Dataset, timeline: Timeline, rules: Rules) -> Array:
    """The postings that the exported lists may hold, at their time or once they are up."""
    live = rules.book.live(rules.jobs, opening_times(dataset, timeline), dataset.closes, timeline.as_of)
    live = live if dataset.active is None else live & dataset.active
    return np.flatnonzero(live) if dataset.target_items is None else dataset.target_items[live[dataset.target_items]]


def _final(
    dataset: Dataset, timeline: Timeline, direction: Direction, rules: Rules, scheduled: Array
) -> tuple[Array, Array]:
    users = np.arange(dataset.by_job.width) if dataset.target_users is None else dataset.target_users
    live = ~rules.users.blocked if dataset.active_users is None else ~rules.users.blocked & dataset.active_users
    users, jobs = users[live[users]], listable_jobs(dataset, timeline, rules)
    if direction == "jobs":
        return users, jobs
    is_new = opening_times(dataset, timeline) >= timeline.log_end - timeline.horizon
    return jobs[(~scheduled & (is_new | (dataset.target_items is not None)))[jobs]], users


def _push_targets(dataset: Dataset, timeline: Timeline, fold: str, live: Array, random: np.random.Generator) -> Array:
    """Postings like those that the exported candidates are for: by default, the open ones of the last horizon."""
    cutoff, horizon = timeline.cutoffs[fold], timeline.horizon
    past, posted = (
        dataset.by_job.before(cutoff),
        posting_dates(dataset.created, dataset.by_job.before(cutoff + horizon)),
    )
    age, is_open = cutoff - posting_dates(dataset.created, past), live & up_at(dataset, timeline, cutoff)
    upcoming = np.flatnonzero(live & (posted >= cutoff) & (posted < cutoff + horizon) & (past.sizes == 0))
    if dataset.target_items is None:
        # The saved model is also asked about postings that arrive after training, so the tune folds teach it those.
        latest = np.flatnonzero(is_open & (age <= horizon))
        return latest if fold == "test" else np.union1d(latest, upcoming)
    # Of the named ones, those without events are like the next horizon's, and the others like postings of their age.
    has_events = dataset.by_job.sizes[dataset.target_items] > 0
    oldest = (timeline.log_end - posting_dates(dataset.created, dataset.by_job)[dataset.target_items[has_events]]).max(
        initial=0
    )
    earlier = np.flatnonzero(is_open & (past.sizes > 0) & (age <= max(oldest, horizon)))
    groups = [(upcoming, (~has_events).sum()), (earlier, has_events.sum())]
    scale = min((len(rows) / named for rows, named in groups if len(rows) and named), default=0)
    return np.union1d(*(_at_most(rows, round(scale * named), random) for rows, named in groups))


def _push_pool(dataset: Dataset, cutoff: int, random: np.random.Generator) -> Array:
    """Users with no history come in `final`'s proportion: more would promise events that `final` cannot."""
    final_sizes = dataset.by_user.sizes if dataset.target_users is None else dataset.by_user.sizes[dataset.target_users]
    final_warm = max(int(np.count_nonzero(final_sizes)), 1)
    has_history = dataset.by_user.before(cutoff).sizes > 0
    warm = _at_most(np.flatnonzero(has_history), max(final_warm, MIN_POOL), random)
    cold = _at_most(np.flatnonzero(~has_history), round(len(warm) * (final_sizes == 0).sum() / final_warm), random)
    return np.union1d(warm, cold)


def _at_most(rows: Array, size: int, random: np.random.Generator) -> Array:
    return rows if len(rows) <= size else np.sort(random.choice(rows, size, replace=False))
