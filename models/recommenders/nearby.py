"""Popular jobs near the user: the lift of the place, from where they looked and where their profile says they are."""

from typing import ClassVar

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from jobrec.models.engine.scorer import SparseScorer
from jobrec.models.recommenders.base import ExplanationKind, State
from jobrec.models.recommenders.lift import LiftModel, field_shares
from jobrec.pipeline.data.entities import Items, Users
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.places import place_fields, remote_tokens
from jobrec.pipeline.data.vocabulary import unprefixed
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows, from_pairs, from_parts, scaled
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.schema.roles import Roles

# A city's neighbours are those that its visitors also look at, so a commuting area needs no coordinates.
NEIGHBOURS, LATEST_EVENTS, MAX_USERS = 12, 30, 100_000


class Nearby(LiftModel):
    """The last column is for remote jobs, which have no place and are near everyone."""

    explanation_kind: ClassVar[ExplanationKind] = "place"
    impersonal: ClassVar[tuple[str, ...]] = (
        "mass", "event_weights", "tokens", "weights", "remote", "remote_lift", "neighbours",
    )  # fmt: skip

    def missing_input(self, fold: Fold) -> str | None:
        return None if _tokens(fold.jobs.side).any() else "postings have no place"

    def tables(self, fold: Fold, users: Array) -> State:
        side, remote = fold.jobs.side, remote_tokens(fold.jobs.side)
        tokens = (_tokens(side) & ~remote).astype(np.float32)
        city = Roles.of(side.fields).city
        cities = scaled(side.tokens, columns=tokens * side.columns_of([city] if city else []))
        visits = fold.users.events.take(users[-MAX_USERS:]).matrix(latest=LATEST_EVENTS) @ cities
        return {"tokens": tokens, "remote": remote, "neighbours": _neighbours(visits.sign())}

    def fit(self, fold: Fold) -> State:
        """A remote job gets the lift that makes it as likely as a job near the user that is equally popular there.

        One that everyone may take is already popular for that reason, by as much as remote jobs outdraw the others.
        """
        state = super().fit(fold)
        known = fold.jobs.take(fold.known_jobs)
        is_remote, events = known.features.tokens @ state["remote"] > 0, known.events.totals()
        advantage = (events[is_remote].sum() + 1) / (is_remote.sum() * (events[~is_remote].sum() + 1) + 1e-9)
        advantage = max(advantage * (~is_remote).sum(), 1) if is_remote.any() else 1
        return state | {"remote_lift": float(1 / advantage)}

    def prepare(self, state: State, fold: Fold) -> State:
        state = super().prepare(state, fold)
        return state | {"homes": _homes(fold, state["jobs"], state["tokens"])}

    def shares(self, state: State, users: Users, visited: Sparse) -> list[Sparse]:
        stated = users.features.by_term(users.features.tokens) @ state["homes"]
        stated = field_shares(stated, state["tokens"], state["side"])
        return [visited, visited @ state["neighbours"], stated, stated @ state["neighbours"]]

    def user_rows(self, state: State, users: Users) -> Sparse:
        local = super().user_rows(state, users)
        # The mean score of the jobs that this user is expected to choose, where places do not overlap.
        chances = scaled(local, columns=state["mass"])
        typical = chances.multiply(local).sum(axis=1) / np.maximum(chances.sum(axis=1), 1e-30)
        return sp.hstack([local, Sparse(typical[:, None] * state["remote_lift"])], "csr", np.float32)

    def job_rows(self, state: State, jobs: Items) -> Sparse:
        return sp.hstack([self.job_tokens(state, jobs), Sparse(_is_remote(state, jobs)[:, None])], "csr", np.float32)

    def job_tokens(self, state: State, jobs: Items) -> Sparse:
        return scaled(super().job_tokens(state, jobs), rows=~_is_remote(state, jobs))


def _is_remote(state: State, jobs: Items) -> Array:
    return np.asarray(jobs.features.tokens @ state["remote"] > 0)


def _tokens(side: Features) -> Array:
    """A country is too wide to search by, unless the postings say no more."""
    fields, country = place_fields(side), Roles.of(side.fields).country
    return side.columns_of([name for name in fields if name != country] or fields)


def _neighbours(visits: Sparse) -> Sparse:
    """Cities x cities, from users x cities. A row sums to 1, or to less where few users bear it out."""
    by_city, cities = scaled(visits, rows=1 / np.maximum(np.diff(visits.indptr) - 1, 1)).T.tocsr(), visits.shape[1]
    visited = np.flatnonzero(np.diff(by_city.indptr))
    not_itself = PairFilter.of(from_pairs(np.arange(len(visited)), visited, (len(visited), cities)))
    nearest = SparseScorer.of(by_city[visited], visits.T.tocsr()).top(NEIGHBOURS, not_itself).matrix(cities)
    nearest = scaled(nearest, rows=1 / (nearest.sum(axis=1) + 0.5))
    starts = nearest.indptr[visited.searchsorted(np.arange(cities + 1))]
    return from_parts(starts, nearest.indices, nearest.data, cities)


def _homes(fold: Fold, jobs: Sparse, tokens: Array) -> Sparse:
    """Terms x the jobs' tokens: the places that a term of a profile stands for. A city brings its region."""
    ours, theirs = fold.jobs.side, fold.users.side
    places, stated = np.flatnonzero(tokens), np.flatnonzero(theirs.columns_of(place_fields(theirs)))
    terms, found = [ours.term_of[places]], [places]
    # The two sides may name their columns differently, so values are matched too: whole, or up to a comma.
    for pattern in ("$^", ",.*"):
        left, right = (
            pc.replace_substring_regex(unprefixed(side.token_ids.ids.take(own)), pattern, "")
            for side, own in ((theirs, stated), (ours, places))
        )
        names = right.unique()
        matched = pc.index_in(left, names).fill_null(len(names)).to_numpy()
        by_name = from_pairs(pc.index_in(right, names).to_numpy(), places, (len(names) + 1, len(tokens)))[matched]
        terms.append(theirs.term_of[stated[entry_rows(by_name)]])
        found.append(by_name.indices)
        stated = stated[matched == len(names)]
    same = from_pairs(np.concatenate(terms), np.concatenate(found), (ours.term_count, len(tokens))).sign()
    roles = Roles.of(ours.fields)
    cities, regions = (scaled(jobs[fold.known_jobs], columns=ours.columns_of([name or ""])) for name in roles[1:3])
    counts = np.asarray(jobs[fold.known_jobs].sum(axis=0))
    # Of several cities with one name, the larger is the likelier.
    return (scaled(same, columns=counts + 1) + same @ (cities.T @ regions)).tocsr()
