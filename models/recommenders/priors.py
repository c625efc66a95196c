"""The prior: how many users a job will draw in the next horizon, or how many jobs a user will act on.

It is a Poisson regression on an age (the job's, or the time since the user's last event) and on recent and long-term
activity. It does not depend on the other side of the pair.
"""

from __future__ import annotations

from functools import reduce

import numpy as np

from jobrec.pipeline.data.entities import Entities, Items
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.history import POSITIVE_EVENTS, EventArrays
from jobrec.pipeline.names import DAY, Direction
from jobrec.pipeline.numeric.arrays import F32, F64, I64, Array
from jobrec.pipeline.numeric.jit import kernel, lower_bound

# All in horizons. Ages below zero are postings that appear during the horizon.
AGE_EDGES = np.array([-0.75, -0.5, -0.25, 0, 0.05, 0.15, 0.3, 0.6, 1, 2, 3, 4.3, 6, 8.6, 13, 26, 52, 104])
HALF_LIVES = (0.5, 6)
MEMORY = 40
PAST_HORIZONS = 8
# Activity is rounded to levels, so that the regression has a row per cell and not per user or job.
FLOOR, LEVELS_PER_DOUBLING, LEVELS = 0.05, 4, 72
SHAPE = (len(AGE_EDGES) + 1, LEVELS, LEVELS)
RIDGE = 1.0
NEWTON_STEPS = 25


def fit(fold: Fold, direction: Direction) -> Array:
    """Coefficients from the last horizons before the cutoff, scaled so that a typical choice has a rate of 1."""
    ranked: Entities = fold.jobs.take(fold.known_jobs) if direction == "jobs" else fold.users.take(fold.known_users)
    pairs, members = np.zeros((2, np.prod(SHAPE)))
    for back in range(1, PAST_HORIZONS + 1):
        start, end = fold.cutoff - back * fold.horizon, fold.cutoff - (back - 1) * fold.horizon
        counts = np.diff(ranked.events.since(start).before(end).matrix().indptr)
        if counts.any():
            # Users with no history yet are left out: all known ones acted later, which would bias the fit.
            present = ranked.age_days(end) > 0 if isinstance(ranked, Items) else ranked.events.before(start).sizes > 0
            cells = _cells(ranked, start, fold.horizon)[present]
            pairs += np.bincount(cells, counts[present], len(pairs))
            members += np.bincount(cells, minlength=len(pairs))
    cells = np.flatnonzero(members)
    terms = _terms(cells)
    # The ridge pulls towards this guess: more past activity means more to come.
    guess = np.zeros(terms.shape[1])
    guess[-len(HALF_LIVES) :] = 0.3
    weights = _poisson(terms, pairs[cells], members[cells], guess)
    weights[0] -= pairs[cells] @ terms @ weights / max(pairs.sum(), 1)
    return weights


def rates(weights: Array, entities: Entities, moment: int | Array, horizon: int) -> Array:
    """The prior of each user or job at `moment`, or each at its own, from the coefficients that `fit` gave."""
    # The terms of the three axes add up, so the cells along each axis give the whole table.
    along = [_terms(np.arange(size) * int(np.prod(SHAPE[axis + 1 :]))) @ weights for axis, size in enumerate(SHAPE)]
    logs = reduce(np.add.outer, along).ravel() - 2 * along[0][0]
    return np.asarray(np.exp(logs.clip(-20, 20)).astype(np.float32)[_cells(entities, moment, horizon)])


def _cells(entities: Entities, moment: int | Array, horizon: int) -> Array:
    days, moments = horizon / DAY, np.zeros(len(entities), np.int64) + moment
    idle, *activity = _activity(entities.events.arrays, moments, horizon, POSITIVE_EVENTS)
    age = entities.age_days(moment) if isinstance(entities, Items) else idle
    levels = np.minimum(np.log2(1 + np.array(activity) / FLOOR) * LEVELS_PER_DOUBLING + 0.5, LEVELS - 1).astype(int)
    # NaN, for no history, sorts last.
    return np.asarray(np.ravel_multi_index((np.searchsorted(AGE_EDGES, age / days, side="right"), *levels), SHAPE))


@kernel
def _activity(events: EventArrays, moments: I64, horizon: int, weights: F32) -> tuple[F64, F32, F32]:
    """For each row at its moment: the days since its last event, and its decayed events at both half-lives."""
    start, end, _, kind, time, _ = events
    idle, (short, long) = np.full(len(start), np.nan), np.zeros((2, len(start)), np.float32)
    for row, moment in enumerate(moments):
        last = lower_bound(time, start[row], end[row], moment)
        if last > start[row]:
            idle[row] = (moment - time[last - 1]) / DAY
        for event in range(lower_bound(time, start[row], last, moment - MEMORY * horizon), last):
            age = np.float32((time[event] - moment) / horizon)
            short[row] += weights[kind[event]] * np.exp2(age / np.float32(HALF_LIVES[0]))
            long[row] += weights[kind[event]] * np.exp2(age / np.float32(HALF_LIVES[1]))
    return idle, short, long


def _terms(cells: Array) -> Array:
    """The age has a step term for each edge that it has passed, so an unseen age gets its neighbours' rate."""
    age, *levels = np.unravel_index(cells, SHAPE)
    activity = FLOOR * 2 ** (np.column_stack(levels) / LEVELS_PER_DOUBLING)
    return np.hstack([age[:, None] >= np.arange(SHAPE[0]), np.log1p(activity), np.log(activity)])


def _poisson(terms: Array, counts: Array, exposure: Array, guess: Array) -> Array:
    """Newton's method, with a pull towards `guess` on all but the intercept, which comes first."""
    pull = np.append(1e-3, np.full(len(guess) - 1, RIDGE))
    weights = guess.copy()
    weights[0] = np.log((counts.sum() + 1) / (exposure @ np.exp(terms @ guess) + 1))
    for _ in range(NEWTON_STEPS):
        expected = exposure * np.exp(terms @ weights)
        gradient = (counts - expected) @ terms - pull * (weights - guess)
        step = np.linalg.solve((terms.T * expected) @ terms + np.diag(pull), gradient)
        reach = np.abs(terms @ step).max(initial=0)
        weights += step / max(reach / 2, 1)  # A full step can overshoot by many orders of magnitude.
        if reach < 1e-3:
            break
    return weights
