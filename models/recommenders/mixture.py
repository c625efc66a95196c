"""Fits the weights of a `LiftModel`: the choices that it learns from, and EM."""

from dataclasses import replace

import numpy as np

from jobrec.pipeline.data.entities import Users
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.numeric.arrays import Array

MAX_CHOICES = 4000
# Lists are for a later visit. A choice within a visit follows the last job more closely, so it counts for less.
VISIT_SECONDS, SAME_VISIT_WEIGHT = 6 * 3600, 0.2
# Without evidence, the background has this weight. The guess counts as this many choices.
BACKGROUND, GUESS_CHOICES, EM_STEPS = 0.2, 5.0, 30


def first_guess(shares: Array) -> Array:
    """Weights in these proportions, and last the background's."""
    return np.append(shares * (1 - BACKGROUND) / max(float(shares.sum()), 1e-9), BACKGROUND)


def mixture_weights(likelihoods: Array, importance: Array, guess: Array) -> Array:
    """EM, with a Dirichlet prior around `guess`. A row is one observation's likelihood under each component."""
    weights = guess
    for _ in range(EM_STEPS):
        counts = weights * ((importance / (likelihoods @ weights)) @ likelihoods) + GUESS_CHOICES * guess
        weights = counts / counts.sum()
    return np.asarray(weights)


def latest_choices(fold: Fold, known: Array) -> tuple[Users, Array, Array]:
    """These users' latest first events on a job: the user just before, the job, and how much the choice counts."""
    events = fold.users.events
    users, entries = events.take(known).entries()
    users, is_choice = known[users], fold.event_weights[events.kind[entries]] > 0
    users, entries = users[is_choice], entries[is_choice]
    latest = np.sort(np.argsort(events.time[entries], kind="stable")[-10 * MAX_CHOICES :])
    users, entries = users[latest], entries[latest]
    first = np.unique(users.astype(np.int64) << 32 | events.other[entries], return_index=True)[1]
    first = first[np.argsort(events.time[entries[first]], kind="stable")[-MAX_CHOICES:]]
    choosers, entries = fold.users.take(users[first]), entries[first]
    is_in_visit = (entries > choosers.events.start) & (events.time[entries] - events.time[entries - 1] < VISIT_SECONDS)
    weights = fold.event_weights[events.kind[entries]]
    importance = np.where(is_in_visit, SAME_VISIT_WEIGHT, 1) * weights * len(weights) / max(float(weights.sum()), 1e-30)
    return replace(choosers, events=replace(choosers.events, end=entries)), events.other[entries], importance
