"""Whether models that were fitted on one export may go on to rank the next."""

import numpy as np
import pyarrow as pa

from jobrec.models.ranker.global_stats import has_places, shared_fields
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.ids import GOLDEN
from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import DAY, FULL_RUN_DAYS
from jobrec.pipeline.numeric.arrays import Array

# Events may still arrive, or be corrected, for this long.
SETTLING_DAYS = 3
# Users and postings may leave the exports with their events, but not with more than this share of all events.
MOST_REMOVED = 0.25


def why_retrain(old: Fold, new: Fold, trained_until: int, crawlers: pa.Array) -> str | None:
    """`old` is the published model's fold, and `trained_until` the log's end at the last full run."""
    if new.cutoff < old.cutoff - SETTLING_DAYS * DAY:
        return f"the log ends at {utc(new.cutoff)}, before the published one did"
    if new.cutoff - trained_until > FULL_RUN_DAYS * DAY:
        return f"the last full run is over {FULL_RUN_DAYS} days behind the log"
    for side, before, now in (("users", old.users, new.users), ("postings", old.jobs, new.jobs)):
        if changed := _columns(before) ^ _columns(now):
            return f"the {side}' column {min(changed)[1]} is new, is gone or has changed its kind"
    if has_places(old) != has_places(new) or set(shared_fields(old)) - set(shared_fields(new)):
        return "the postings' places, or the values that they share with profiles, have changed"
    return _why_events_differ(old, new, crawlers)


def _columns(entities: Entities) -> set[tuple[str, str]]:
    side = entities.side
    kinds = {"tokens": side.fields, "number": side.number_fields, "vector": list(side.vectors)}
    return {(kind, name) for kind, names in kinds.items() for name in names}


def _why_events_differ(old: Fold, new: Fold, crawlers: pa.Array) -> str | None:
    """Compares the settled events of the users and postings that both exports have. A new crawler counts as gone."""
    users, jobs = new.users.ids.rows(old.users.ids.ids), new.jobs.ids.rows(old.jobs.ids.ids)
    users[np.isin(users, new.users.ids.rows(crawlers))] = -1
    settled = old.cutoff - SETTLING_DAYS * DAY
    old_times, before = _settled(old, users, jobs, settled)
    if len(before) < (1 - MOST_REMOVED) * old.users.events.before(settled).sizes.sum():
        return "older events were removed, with their users or postings"
    new_times, now = _settled(new, _only(users, len(new.users)), _only(jobs, len(new.jobs)), settled)
    # An export of the last so many days loses its oldest events as fast as it gains new ones.
    is_kept = old_times >= (start := new_times.min(initial=settled))
    if not is_kept.all() and np.ptp(old_times[~is_kept]) > new.cutoff - settled:
        return f"older events were removed: the log now starts at {utc(start)}"
    if len(now) != is_kept.sum() or now.sum() != before[is_kept].sum():
        return f"older events were edited, added or removed (from before {utc(settled)})"
    return None


def _only(rows: Array, size: int) -> Array:
    """Each row's own number if it is among `rows`, or else -1."""
    numbers = np.full(size, -1, np.int32)
    numbers[rows[rows >= 0]] = rows[rows >= 0]
    return numbers


def _settled(fold: Fold, users: Array, jobs: Array, end: int) -> tuple[Array, Array]:
    """The time and a hash of each earlier event, with its user and job renumbered. Those numbered -1 are left out."""
    events = fold.users.events.before(end)
    rows, entries = events.entries()
    user, job = users[rows], jobs[events.other[entries]]
    known = (user >= 0) & (job >= 0)
    hashes = np.zeros(known.sum(), np.uint64)
    for column in (user, job, events.kind[entries], events.time[entries]):
        hashes = (hashes ^ column[known].astype(np.uint64)) * np.uint64(GOLDEN)
        hashes ^= hashes >> np.uint64(32)
    return events.time[entries][known], hashes
