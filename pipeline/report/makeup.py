"""What the published lists are made of: who gets their places, and how varied each top ten is."""

import numpy as np

from jobrec.pipeline.evaluation.top_ten import TOP
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.report.census import Census
from jobrec.pipeline.report.facts import Makeup, Share
from jobrec.pipeline.rules.availability import Availability

NEW_DAYS = 7
SMALL_EMPLOYER_JOBS = 5  # The most open jobs that a small employer has.
CROWDED_JOBS = 5  # One employer crowds a top ten with this many jobs.


def of_jobs(best: Array, pool: Array, census: Census, availability: Availability, as_of: int) -> Makeup:
    """`best` holds positions in `pool`, which holds rows of the jobs."""
    is_open, groups = availability.is_open(as_of), {}
    if np.isfinite(availability.opens).any():
        groups["new_postings"] = availability.opens[pool] > as_of - NEW_DAYS * DAY
    codes = census.codes()
    if (employers := codes.get("employers")) is not None:
        sizes = np.bincount(employers[is_open & (employers >= 0)], minlength=employers.max() + 1)
        groups["small_employers"] = (employers[pool] >= 0) & (sizes[employers[pool]] <= SMALL_EMPLOYER_JOBS)
    return _makeup(best, is_open[pool], groups, {name: own[pool] for name, own in codes.items()})


def of_candidates(best: Array, events: Array) -> Makeup:
    """`events` counts those of each user in the pool."""
    return _makeup(best, np.ones(len(events), bool), {"new_users": events == 0}, {})


def _makeup(best: Array, eligible: Array, groups: dict[str, Array], codes: dict[str, Array]) -> Makeup:
    top = best[best[:, 0] >= 0, :TOP]
    if not len(top):
        return Makeup()
    in_top, in_all = (np.bincount(lists[lists >= 0], minlength=len(eligible)) for lists in (top, best))
    shares = {
        name: Share(*(float(counts[chosen].sum() / counts.sum()) for counts in (eligible, in_top, in_all)))
        for name, chosen in groups.items()
    }
    distinct, crowded = {}, None
    for name, own in codes.items():
        values = np.sort(np.append(own, -1)[top], axis=1)  # Padding and blanks are -1, and count for nothing.
        distinct[name] = float((np.diff(values, axis=1, prepend=-1) > 0).sum(axis=1).mean())
        if name == "employers":
            last = values[:, CROWDED_JOBS - 1 :]
            crowded = float(((last == values[:, : last.shape[1]]) & (last >= 0)).any(axis=1).mean())
    return Makeup(int(eligible.sum()), int(np.count_nonzero(in_top)), shares, distinct, crowded)
