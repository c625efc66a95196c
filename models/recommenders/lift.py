"""A mixture model of a user's next job. It is fitted on every event that has a past, so it needs no returning users.

The user repeats a token of a job that they chose, or of their profile, and takes a job with that token; or they choose
as anyone would. A pair's *lift* is the ratio of its probability to that of choosing as anyone would:

    lift = background + sum over the job's tokens of weight x the user's share of the token / the token's mass

The score is lift / background - 1, which is a sparse dot product. EM finds the weight of each field.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jobrec.models.recommenders.base import HALF_LIVES, PRIORS, Recommender, ScoreKind, State
from jobrec.pipeline.data.entities import Items, Users
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows, from_parts, scaled

# Weights are fitted for each of these numbers of past jobs, since a long history is surer than one click.
HISTORY_SIZES = np.array([1, 2, 4, 8])
MASS_HALF_LIFE = 4  # In horizons.
MAX_CHOICES = 4000
# Lists are for a later visit. A choice within a visit follows the last job more closely, so it counts for less.
VISIT_SECONDS, SAME_VISIT_WEIGHT = 6 * 3600, 0.2
# Without evidence, the background has this weight. The guess counts as this many choices.
BACKGROUND, GUESS_CHOICES, EM_STEPS = 0.2, 5.0, 30
RARE = 0.05  # The guess for a source that nobody in the sample had, relative to the others'.


class Source(NamedTuple):
    """Some users' shares of the jobs' tokens. A row sums to at most 1 in each component."""

    shares: Sparse
    component_of: Array  # For each token, usually its field. Each component has a weight.


class LiftModel(Recommender):
    score_kind: ClassVar[ScoreKind] = "lift"
    reads: ClassVar[tuple[str, ...]] = ("half_life_days", "history")
    search_space: ClassVar[Mapping[str, Sequence[Any]]] = {"half_life_days": HALF_LIVES, "prior": PRIORS}

    @abstractmethod
    def tables(self, fold: Fold, users: Array) -> State:
        """What `sources` reads. It has "tokens", a weight for each of the jobs' tokens. Only `users` may be counted."""

    @abstractmethod
    def sources(self, state: State, users: Users, visited: Sparse) -> list[Source]:
        """The sources beside the two that every kind has: `visited`, the tokens of the past jobs, and the habits."""

    def fit(self, fold: Fold) -> State:
        state = {"mass": _mass(fold), "event_weights": fold.event_weights}
        everyone = self.tables(fold, fold.known_users)
        # Tables that are counted on users, such as which cities go together, would predict those same users too well.
        held_out = self.prepare(state | self.tables(fold, fold.known_users[fold.known_users % 2 == 1]), fold)
        return state | everyone | {"weights": self._weights(held_out, fold)}

    def prepare(self, state: State, fold: Fold) -> State:
        side = fold.jobs.side
        return state | {"jobs": field_shares(self.job_tokens(state, fold.jobs), state["tokens"], side), "side": side}

    def job_rows(self, state: State, jobs: Items) -> Sparse:
        return self.job_tokens(state, jobs)

    def job_tokens(self, state: State, jobs: Items) -> Sparse:
        return scaled(jobs.features.tokens, columns=state["tokens"] > 0)

    def user_rows(self, state: State, users: Users) -> Sparse:
        sizes, sources = self._sources(state, users)
        weights, fields = state["weights"], len(state["side"].fields)
        total, background = Sparse(sources[0].shares.shape, dtype=np.float32), np.ones(len(users))
        for number, (shares, component_of) in enumerate(sources):
            rows = entry_rows(shares)
            weighted = shares.data * weights[sizes[rows], number * fields + component_of[shares.indices]]
            background -= np.bincount(rows, weighted, len(users))
            total += from_parts(
                shares.indptr, shares.indices, weighted / state["mass"][shares.indices], shares.shape[1]
            )
        return scaled(total, rows=1 / np.maximum(background, 1e-3))

    def _sources(self, state: State, users: Users) -> tuple[Array, list[Source]]:
        """With each user's position in `HISTORY_SIZES`, plus one."""
        history = users.events.matrix(state["event_weights"], self.settings.half_life_days, self.settings.history)
        history.data = np.sqrt(history.data)  # Repeated views of one job say less than views of several.
        visited = scaled(history, rows=1 / np.maximum(history.sum(axis=1), 1e-30)) @ state["jobs"]
        sizes = HISTORY_SIZES.searchsorted(np.diff(history.indptr), "right")
        # A token of several past jobs is a habit, and may deserve far more weight than one that was seen once.
        once = history.sign() @ state["jobs"].sign()
        once.data = 1 / once.data
        own = [
            Source(shares, state["side"].field_of) for shares in (visited, (visited - visited.multiply(once)).tocsr())
        ]
        return sizes, own + self.sources(state, users, visited)

    def _weights(self, state: State, fold: Fold) -> Array:
        """History sizes x (sources x fields). What a row lacks to 1 is the background's."""
        users, jobs, importance = _choices(fold)
        sizes, sources = self._sources(state, users)
        side, chosen = fold.jobs.side, scaled(fold.jobs.side.tokens[jobs], columns=1 / state["mass"])
        fields = len(side.fields)
        present = np.hstack([_sums(*source, fields) for source in sources])
        # Where a user has no share to give, the weight goes to the background, whose lift is 1.
        lifts = np.hstack([_sums(shares.multiply(chosen).tocsr(), of, fields) for shares, of in sources]) + 1 - present
        lifts = np.column_stack([lifts, np.ones(len(lifts))])
        is_used = np.concatenate([np.bincount(own.component_of, state["tokens"], fields) > 0 for own in sources])
        is_visited = np.arange(len(is_used)) < 2 * fields

        def fitted(rows: Array, guess: Array) -> Array:
            return mixture_weights(lifts[rows], importance[rows], guess)

        pooled = fitted(sizes > 0, _guess(is_used * np.where(is_visited | present[sizes > 0].any(axis=0), 1, RARE)))
        by_size = [
            fitted(sizes == 0, _guess(is_used * ~is_visited * np.where(present[sizes == 0].any(axis=0), 1, RARE)))
        ]
        by_size += [fitted(sizes == size + 1, pooled) for size in range(len(HISTORY_SIZES))]
        return np.array(by_size, np.float32)[:, :-1]


def _guess(shares: Array) -> Array:
    return np.append(shares * (1 - BACKGROUND) / max(float(shares.sum()), 1e-9), BACKGROUND)


def mixture_weights(likelihoods: Array, importance: Array, guess: Array) -> Array:
    """EM, with a Dirichlet prior around `guess`. A row is one observation's likelihood under each component."""
    weights = guess
    for _ in range(EM_STEPS):
        counts = weights * ((importance / (likelihoods @ weights)) @ likelihoods) + GUESS_CHOICES * guess
        weights = counts / counts.sum()
    return np.asarray(weights)


def _sums(matrix: Sparse, group_of: Array, groups: int) -> Array:
    """Rows x groups of columns."""
    cells = entry_rows(matrix).astype(np.int64) * groups + group_of[matrix.indices]
    return np.bincount(cells, matrix.data, matrix.shape[0] * groups).reshape(matrix.shape[0], groups)


def field_shares(matrix: Sparse, weights: Array, side: Features) -> Sparse:
    """With the columns weighted, and then scaled so that each row sums to 1 in each field that it has."""
    shares = scaled(matrix, columns=weights)
    shares.data /= _sums(shares, side.field_of, len(side.fields))[
        entry_rows(shares), side.field_of[shares.indices]
    ].astype(np.float32)
    return shares


def _mass(fold: Fold) -> Array:
    """The chance that anyone's choice has each token: its mean share of the recent events and postings."""
    days, known = MASS_HALF_LIFE * fold.horizon / DAY, fold.jobs.take(fold.known_jobs)
    events, postings = known.events.totals(half_life_days=days), 0.5 ** (known.age_days() / days)
    per_job = (events / max(float(events.sum()), 1e-30) + postings / max(float(postings.sum()), 1e-30)) / 2
    one_job = 1 / (postings.sum() + 1)  # So that a rare token's lift stays within reason.
    return np.asarray(np.minimum(per_job @ known.features.tokens + one_job, 1), np.float32)


def _choices(fold: Fold) -> tuple[Users, Array, Array]:
    """The latest first events of pairs: the user as they were just before, the job, and how much the choice counts."""
    events = fold.users.events
    users, entries = events.take(fold.known_users[fold.known_users % 2 == 0]).entries()
    users, is_choice = fold.known_users[fold.known_users % 2 == 0][users], fold.event_weights[events.kind[entries]] > 0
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
