"""Bot detection: finds accounts too active to be a person, whose events would outweigh everyone else's."""

import numpy as np

from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import Array

# Accounts are compared with a reference account: the one at this rank by activity, or at this share of all accounts
# if that is further down. A higher one could itself be a crawler. On three public logs, the busiest person had 3 to 4
# times the reference's events in a week, and 3 to 7 times in all.
REFERENCE_RANK, REFERENCE_SHARE = 20, 0.001
MIN_EVENTS = 100
# A slow crawler has no unusual week. It is found by its total, if that is also over this share of the log.
MIN_SHARE = 0.05


def find_crawlers(account: Array, time: Array, ratio: float) -> Array:
    """For each account number, whether it has over `ratio` times the reference's events, in one week or in all."""
    totals = np.bincount(account)
    account_weeks, counts = np.unique(
        account.astype(np.int64) << 32 | time // (7 * DAY) & 0xFFFFFFFF, return_counts=True
    )
    busiest_week = np.zeros(len(totals), np.int64)
    np.maximum.at(busiest_week, account_weeks >> 32, counts)
    return np.asarray(_outliers(busiest_week, ratio) | (_outliers(totals, ratio) & (totals > MIN_SHARE * len(account))))


def _outliers(counts: Array, ratio: float) -> Array:
    active = np.sort(counts[counts > 0])[::-1]
    rank = min(max(REFERENCE_RANK, round(REFERENCE_SHARE * len(active))), len(active) // 2)
    reference = active[rank] if len(active) else 0
    return np.asarray(counts > max(MIN_EVENTS, ratio * reference))


def beyond_repeats(user: Array, item: Array, kind: Array, most: int) -> Array:
    """Marks each event after the first `most` with the same user, job and type. Events must be in time order."""
    keys = (user.astype(np.int64) * (int(item.max(initial=0)) + 1) + item) << 3 | kind
    order, beyond = np.argsort(keys, kind="stable"), np.zeros(len(keys), bool)
    keys = keys[order]
    beyond[order[most:]] = keys[most:] == keys[:-most]
    return beyond
