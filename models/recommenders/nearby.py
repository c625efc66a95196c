"""Popular jobs near the user: the lift of the place, from where they looked and where their profile says they are."""

from typing import ClassVar

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from jobrec.models.engine.top_k import TopK
from jobrec.models.recommenders.base import ExplanationKind, State
from jobrec.models.recommenders.lift import LiftModel, Source, field_shares
from jobrec.pipeline.data.entities import Items, Users
from jobrec.pipeline.data.features import Features
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.places import place_fields, remote_tokens
from jobrec.pipeline.data.vocabulary import unprefixed
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows, from_pairs, scaled
from jobrec.pipeline.schema.roles import Roles

# Where a city's visitors go is counted on this much of the log, and kept for this many cities.
LATEST_EVENTS, MAX_USERS, NEIGHBOURS = 30, 100_000, 25
# Until a city has about this many visits, its visitors are mostly taken to stay or to go anywhere in its region.
GUESS_VISITS = 3


class Nearby(LiftModel):
    """The last column is for remote jobs, which have no place and are near everyone."""

    explanation_kind: ClassVar[ExplanationKind] = "place"
    impersonal: ClassVar[tuple[str, ...]] = (
        "mass", "event_weights", "tokens", "weights", "remote", "remote_lift", "moves",
    )  # fmt: skip

    def missing_input(self, fold: Fold) -> str | None:
        return None if _tokens(fold.jobs.side).any() else "postings have no place"

    def tables(self, fold: Fold, users: Array) -> State:
        side, remote = fold.jobs.side, remote_tokens(fold.jobs.side)
        tokens = (_tokens(side) & ~remote).astype(np.float32)
        cities, regions = _cities_and_regions(side.tokens, side, tokens)
        visits = fold.users.events.take(users[-MAX_USERS:]).matrix(latest=LATEST_EVENTS).sign() @ cities
        region_of = cities[fold.known_jobs].T.tocsr() @ regions[fold.known_jobs]
        return {"tokens": tokens, "remote": remote, "moves": _moves(visits, region_of)}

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

    def sources(self, state: State, users: Users, visited: Sparse) -> list[Source]:
        stated = users.features.by_term(users.features.tokens) @ state["homes"]
        stated = field_shares(stated, state["tokens"], state["side"])
        field_of = state["side"].field_of
        return [Source(stated, field_of), *(Source(own @ state["moves"], 0 * field_of) for own in (visited, stated))]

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


def _cities_and_regions(jobs: Sparse, side: Features, tokens: Array) -> list[Sparse]:
    roles = Roles.of(side.fields)
    return [scaled(jobs, columns=tokens * side.columns_of([name or ""])) for name in (roles.city, roles.region)]


def _moves(visits: Sparse, region_of: Sparse) -> Sparse:
    """For each city, where else its visitors look: a commuting area that needs no coordinates. A row sums to at most 1.

    `visits` is users x cities, and counts jobs.
    """
    others = visits.sum(axis=1) - 1
    by_city, width = scaled(visits, rows=(others > 0) / np.maximum(others, 1) ** 1.5).T.tocsr(), visits.shape[1]
    pairs = by_city @ visits - sp.diags_array(by_city.sum(axis=1))  # No job is paired with itself.
    totals, pairs = pairs.sum(axis=1) + GUESS_VISITS, pairs.tocsr()
    best = TopK.of_pairs(entry_rows(pairs), pairs.indices, pairs.data, width, NEIGHBOURS).matrix(width).maximum(0)
    in_region = region_of.sum(axis=1)
    guess = sp.diags_array((in_region > 0) * 1.0) + scaled(region_of, rows=1 / np.maximum(in_region, 1))
    return scaled((best + guess * (GUESS_VISITS / 2)).tocsr(), rows=1 / totals)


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
    cities, regions = _cities_and_regions(jobs[fold.known_jobs], ours, tokens)
    counts = np.asarray(jobs[fold.known_jobs].sum(axis=0))
    # Of several cities with one name, the larger is the likelier.
    return (scaled(same, columns=counts + 1) + same @ (cities.T @ regions)).tocsr()
