"""For pair rules with `learned`: a user whose profile lacks the value takes it from the jobs that they acted on."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from jobrec.pipeline.numeric.arrays import F64, I64, Array, F64x2, Mask
from jobrec.pipeline.numeric.jit import kernel
from jobrec.pipeline.numeric.sparse import CsrArrays
from jobrec.pipeline.rules.matching import Match
from jobrec.pipeline.rules.pair_filter import within_limits

# The history that counts: so many events, with this half-life.
LATEST, HALF_LIFE_DAYS = 30, 30


def learned_points(matches: Iterable[tuple[Match, slice]], users: F64x2, jobs: F64x2, history: CsrArrays) -> F64x2:
    """Missing values come from the user's *home job*: the past job that the rules would pair with most of the others.

    It must agree with what the profile does say, and a remote job is nobody's home.
    """
    axes, limits, is_value = np.zeros(0, np.int64), list[float](), list[bool]()
    for match, own in matches:
        if match.learned:
            axes, limits = np.append(axes, np.arange(own.start, own.stop)), limits + match.limits
            is_value += [True] * match.value_axes + [False] * len(match.remote)
    stated, past = _with_nan(users[:, axes]), _with_nan(jobs[history.columns[:, None], axes])
    is_usable = ~np.isnan(past[:, is_value]).all(axis=1) & ~np.isnan(past[:, np.logical_not(is_value)]).any(axis=1)
    homes = _homes(history, past, is_usable, stated, np.array(limits))
    found = np.vstack([past, np.full(len(axes), np.nan)])[homes]
    points = users.copy()
    points[:, axes] = np.where(np.isnan(stated) & ~np.isnan(found), found, users[:, axes])
    return points


def _with_nan(points: Array) -> F64x2:
    """With `missing = "bar"`, a missing value is infinite."""
    return np.ascontiguousarray(np.where(np.isinf(points), np.nan, points))


@kernel
def _homes(history: CsrArrays, past: F64x2, is_usable: Mask, stated: F64x2, limits: F64) -> I64:
    """For each user, the entry of `history` that is their home job, or -1."""
    starts, _, weights = history
    homes = np.full(len(stated), -1, np.int64)
    for user in range(len(stated)):
        most = 0.0
        for entry in range(starts[user], starts[user + 1]):
            if is_usable[entry] and within_limits(stated, user, past, entry, limits):
                support = 0.0
                for other in range(starts[user], starts[user + 1]):
                    if is_usable[other] and within_limits(past, entry, past, other, limits):
                        support += weights[other]
                if support > most:
                    homes[user], most = entry, support
    return homes
