"""The chance of an event in the next horizon: a posting's at its age, and a user's at their recent activity."""

import numpy as np

from jobrec.pipeline.arrays import Array
from jobrec.pipeline.fold import Cohort, Fold
from jobrec.pipeline.names import DAY, Direction

# All in horizons. Ages below zero are postings that appear during the horizon.
AGE_EDGES = np.array([-1, -0.75, -0.5, -0.25, 0, 0.05, 0.15, 0.3, 0.6, 1, 2, 3, 4.3, 6, 8.6, 13, 26, 52, 104])
IDLE_EDGES = np.array([0.15, 0.45, 1, 2, 4, 8, 16, 52, 1e9])
ACTIVITY_WINDOW = 4
ACTIVITY_EDGES = np.array([1, 2, 3, 5, 9, 17, 33, 65, 129])
GROUPS = (len(IDLE_EDGES) + 1) * (len(ACTIVITY_EDGES) + 1)
PAST_HORIZONS = 8


def groups(cohort: Cohort, moment: int, horizon: int) -> Array:
    """The row of the prior's table that each user or job is in at a moment."""
    days = horizon / DAY
    if cohort.posted is not None:
        return np.searchsorted(AGE_EDGES, cohort.age_days(moment) / days, side="right")
    past = cohort.events.before(moment)
    idle = np.searchsorted(IDLE_EDGES, past.days_since() / days)  # NaN, for no history, sorts last.
    activity = np.searchsorted(ACTIVITY_EDGES, past.since(moment - ACTIVITY_WINDOW * horizon).sizes, side="right")
    return np.asarray(idle * (len(ACTIVITY_EDGES) + 1) + activity)


def fit(fold: Fold, direction: Direction) -> Array:
    """Events per horizon in each group, counted over the last horizons before the cutoff."""
    ranked = fold.jobs.take(fold.known_jobs) if direction == "jobs" else fold.users.take(fold.known_users)
    events, members = np.zeros(GROUPS), np.zeros(GROUPS)
    for back in range(1, PAST_HORIZONS + 1):
        start = fold.cutoff - back * fold.horizon
        counts = ranked.events.since(start).before(start + fold.horizon).totals()
        if counts.any():
            group = groups(ranked, start, fold.horizon)
            events += np.bincount(group, counts, GROUPS)
            members += np.bincount(group, minlength=GROUPS)
    mean = (events.sum() + 1) / (members.sum() + 1)
    table = (events + mean) / (members + 1)
    if direction == "jobs":
        # Nothing can have happened to a posting more than a horizon away, and a young log has seen no old ones.
        table[0] = table[1]
        for unseen in np.flatnonzero(members[1:] == 0) + 1:
            table[unseen] = table[unseen - 1]
    else:
        # Known users with no history yet were all about to act, which says nothing of those who never did.
        table[-len(ACTIVITY_EDGES) - 1 :] = table[members > 0].min(initial=mean)
    return np.asarray(table / table.max(), np.float32)


def chances(table: Array, cohort: Cohort, moment: int, horizon: int) -> Array:
    return np.asarray(table[groups(cohort, moment, horizon)])
