"""A mixture model of a user's next job. It is fitted on every event that has a past, so it needs no returning users.

The user repeats a token of a job that they chose, or of their profile, and takes a job with that token; or they choose
as anyone would. A pair's *lift* is the ratio of its probability to that of choosing as anyone would:

    lift = background + sum over the job's tokens of weight x the user's share of the token / the token's mass

The score is lift / background - 1, which is a sparse dot product. EM finds the weight of each field.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jobrec.models.engine.scorer import SparseScorer
from jobrec.models.recommenders.base import HALF_LIVES, PRIORS, Recommender, ScoreKind, State
from jobrec.models.recommenders.mixture import first_guess, latest_choices, mixture_weights
from jobrec.pipeline.data.entities import Items, Users
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.names import DAY
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows, from_parts, scaled

# Weights are fitted for each of these numbers of past jobs, since a long history is surer than one click.
HISTORY_SIZES = np.array([1, 2, 4, 8])
MASS_HALF_LIFE = 4  # In horizons.
# A user's own choices are weighed against this many of the board's.
BOARD_CHOICES, CONSISTENCY_STEPS = 8, 3
RARE = 0.05  # The guess for a source that nobody in the sample had, relative to the others'.


class Source(NamedTuple):
    """Some users' shares of the jobs' tokens. A row sums to at most 1 in each component."""

    shares: Sparse
    component_of: Array  # For each token, usually its field. Each component has a weight.


class _Past(NamedTuple):
    jobs: Sparse  # Users x jobs. A row sums to 1.
    sizes: Array  # The position of each user's number of jobs in `HISTORY_SIZES`, plus one.
    repeats: Sparse  # Users x tokens: of the past jobs with the token, the share that were not the first.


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
        counted, held_out = fold.known_users[1::2], fold.known_users[::2]
        trial = self.prepare(state | self.tables(fold, counted), fold)
        return state | everyone | {"weights": self._weights(trial, fold, held_out)}

    def prepare(self, state: State, fold: Fold) -> State:
        side, has = fold.jobs.side, self.job_tokens(state, fold.jobs).sorted_indices()
        # A word that most postings have says little, but a rare one is no likelier to be repeated for being rare.
        return state | {"has": has, "jobs": field_shares(has, np.minimum(state["tokens"], 1), side), "side": side}

    def job_rows(self, state: State, jobs: Items) -> Sparse:
        return self.job_tokens(state, jobs)

    def job_tokens(self, state: State, jobs: Items) -> Sparse:
        return scaled(jobs.features.tokens, columns=state["tokens"] > 0)

    def user_rows(self, state: State, users: Users) -> Sparse:
        past = self._past(state, users)
        sizes, sources = past.sizes, self._sources(state, users, past)
        weights, fields = state["weights"], len(state["side"].fields)
        total, background = Sparse(past.repeats.shape, dtype=np.float32), np.ones(len(users))
        for number, (shares, component_of) in enumerate(sources):
            rows, tokens = entry_rows(shares), shares.indices
            weighted = shares.data * weights[sizes[rows], number * fields + component_of[tokens]]
            background -= np.bincount(rows, weighted, len(users))
            total += from_parts(shares.indptr, tokens, weighted / state["mass"][tokens], shares.shape[1])
        background = np.maximum(background, 1e-3)
        total = scaled(total, rows=1 / background)
        return scaled(total, rows=_consistency(total, background, past, state["has"]))

    def _past(self, state: State, users: Users) -> _Past:
        jobs = users.events.matrix(state["event_weights"], self.settings.half_life_days, self.settings.history)
        jobs.data = np.sqrt(jobs.data)  # Repeated views of one job say less than views of several.
        repeats = jobs.sign() @ state["has"]
        repeats.data = 1 - 1 / repeats.data
        repeats.eliminate_zeros()
        sizes = HISTORY_SIZES.searchsorted(np.diff(jobs.indptr), "right")
        return _Past(scaled(jobs, rows=1 / np.maximum(jobs.sum(axis=1), 1e-30)), sizes, repeats)

    def _sources(self, state: State, users: Users, past: _Past) -> list[Source]:
        side, visited = state["side"], past.jobs @ state["jobs"]
        # A token of several past jobs is a habit, and may deserve far more weight than one that was seen once.
        having = (past.jobs @ state["has"]).multiply(past.repeats).tocsr()
        habits = field_shares(having.power(2), state["tokens"], side).multiply(having).tocsr()
        return [Source(visited, side.field_of), Source(habits, side.field_of), *self.sources(state, users, visited)]

    def _weights(self, state: State, fold: Fold, held_out: Array) -> Array:
        """History sizes x (sources x fields). What a row lacks to 1 is the background's."""
        users, jobs, importance = latest_choices(fold, held_out)
        past = self._past(state, users)
        sizes, sources = past.sizes, self._sources(state, users, past)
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

        pooled = fitted(
            sizes > 0, first_guess(is_used * np.where(is_visited | present[sizes > 0].any(axis=0), 1, RARE))
        )
        by_size = [
            fitted(sizes == 0, first_guess(is_used * ~is_visited * np.where(present[sizes == 0].any(axis=0), 1, RARE)))
        ]
        by_size += [fitted(sizes == size + 1, pooled) for size in range(len(HISTORY_SIZES))]
        return np.array(by_size, np.float32)[:, :-1]


def _consistency(scores: Sparse, background: Array, past: _Past, has: Sparse) -> Array:
    """A factor for each user's scores, by how well their own past jobs predict each other.

    It is the posterior odds of a personal choice, over the board's. Twenty clerks' jobs in a row outweigh a board whose
    users mostly wander.
    """
    users, sizes = entry_rows(past.jobs), np.diff(past.jobs.indptr)
    held_out = SparseScorer.of(scores.multiply(past.repeats).tocsr(), has).pairs(users, past.jobs.indices)
    trials, factor = np.maximum(sizes - 1, 0), np.ones(len(sizes))
    for _ in range(CONSISTENCY_STEPS):
        odds = held_out * factor[users]
        personal = trials * np.bincount(users, past.jobs.data * odds / (1 + odds), len(sizes))
        factor = (1 + personal / (BOARD_CHOICES * (1 - background) + 1e-9)) / (
            1 + (trials - personal) / (BOARD_CHOICES * background)
        )
    return factor


def _sums(matrix: Sparse, group_of: Array, groups: int) -> Array:
    """Rows x groups of columns."""
    cells = entry_rows(matrix).astype(np.int64) * groups + group_of[matrix.indices]
    return np.bincount(cells, matrix.data, matrix.shape[0] * groups).reshape(matrix.shape[0], groups)


def field_shares(matrix: Sparse, weights: Array, side: Features) -> Sparse:
    """With the columns weighted, and then scaled so that each row sums to 1 in each field that it has."""
    shares = scaled(matrix, columns=weights)
    totals = _sums(shares, side.field_of, len(side.fields))
    shares.data /= np.maximum(totals[entry_rows(shares), side.field_of[shares.indices]], 1e-30)
    return shares


def _mass(fold: Fold) -> Array:
    """The chance that anyone's choice has each token: its mean share of the recent events and postings."""
    days, known = MASS_HALF_LIFE * fold.horizon / DAY, fold.jobs.take(fold.known_jobs)
    events, postings = known.events.totals(half_life_days=days), 0.5 ** (known.age_days() / days)
    per_job = (events / max(float(events.sum()), 1e-30) + postings / max(float(postings.sum()), 1e-30)) / 2
    one_job = 1 / (postings.sum() + 1)  # So that a rare token's lift stays within reason.
    return np.asarray(np.minimum(per_job @ known.features.tokens + one_job, 1), np.float32)
