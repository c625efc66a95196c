"""Samples the queries and the pool of an earlier `push` fold so that they resemble the final fold's.

Otherwise the ranker would learn, and the report would measure, things that do not hold for the published lists.
"""

import numpy as np

from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.fold import posting_dates
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.rules.availability import Availability

# A smaller push pool would hold too few events to learn from.
MIN_POOL = 20_000


def push_queries(
    fold: str, dataset: Dataset, timeline: Timeline, availability: Availability, random: np.random.Generator
) -> Array:
    """Jobs like those that get published candidates: by default, the open ones that were posted in the last horizon."""
    cutoff, horizon = timeline.cutoffs[fold], timeline.horizon
    past, posted = (
        dataset.by_job.before(cutoff),
        posting_dates(dataset.created, dataset.by_job.before(cutoff + horizon)),
    )
    age, is_open = cutoff - posting_dates(dataset.created, past), availability.is_open(cutoff)
    may_open = availability.is_open(cutoff, ignoring=["not up yet", "inactive or withdrawn"])
    upcoming = np.flatnonzero(may_open & (posted >= cutoff) & (posted < cutoff + horizon) & (past.sizes == 0))
    if dataset.target_items is None:
        # The saved model is also asked about jobs that arrive after training, so validation folds include such jobs.
        latest = np.flatnonzero(is_open & (age <= horizon))
        return latest if fold == "test" else np.union1d(latest, upcoming)
    # Stratified: target jobs without events are matched by the next horizon's, and the others by jobs of their age.
    has_events = dataset.by_job.sizes[dataset.target_items] > 0
    target_ages = timeline.log_end - posting_dates(dataset.created, dataset.by_job)[dataset.target_items[has_events]]
    earlier = np.flatnonzero(is_open & (past.sizes > 0) & (age <= target_ages.max(initial=horizon)))
    strata = [(upcoming, (~has_events).sum()), (earlier, has_events.sum())]
    scale = min((len(rows) / wanted for rows, wanted in strata if len(rows) and wanted), default=0)
    return np.union1d(*(at_most(rows, round(scale * wanted), random) for rows, wanted in strata))


def push_pool(dataset: Dataset, cutoff: int, random: np.random.Generator) -> Array:
    """Cold users are down-sampled to their share of the final pool.

    Exports often list only users who acted at some point, so keeping them all would leak the future
    (survivorship bias).
    """
    sizes = dataset.by_user.sizes
    final_sizes = sizes if dataset.target_users is None else sizes[dataset.target_users]
    final_warm = max(int(np.count_nonzero(final_sizes)), 1)
    has_history = dataset.by_user.before(cutoff).sizes > 0
    warm = at_most(np.flatnonzero(has_history), max(final_warm, MIN_POOL), random)
    cold = at_most(np.flatnonzero(~has_history), round(len(warm) * (final_sizes == 0).sum() / final_warm), random)
    return np.union1d(warm, cold)


def at_most(rows: Array, size: int, random: np.random.Generator) -> Array:
    return rows if len(rows) <= size else np.sort(random.choice(rows, size, replace=False))
