"""One direction of a saved model: from targets to their lists, by the functions that made the batch's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import numpy as np

from jobrec.models import registry
from jobrec.models.engine.candidates import CandidateSet
from jobrec.models.engine.scorer import DotScorer
from jobrec.models.engine.top_k import TopK
from jobrec.models.ensembles import stack
from jobrec.models.ranker.builder import Ranker
from jobrec.models.recommenders.base import Prepared, Recommender, State
from jobrec.pipeline.data.entities import Entities
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric.arrays import I32, Array, Sparse
from jobrec.pipeline.numeric.sparse import entry_rows, from_pairs
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.rules.rulebook import RuleAttributes
from jobrec.pipeline.settings.models import ModelSettings
from jobrec.pipeline.store import storable


@storable
@dataclass(frozen=True)
class Member:
    """A fitted recommender."""

    name: str
    kind: str
    settings: dict[str, Any]
    state: State
    prepared: dict[Direction, Prepared]
    token_rows: Array | None  # Of a factorization machine: the row of a job that has one token alone.

    @cached_property
    def model(self) -> Recommender:
        return recommender(self.kind, ModelSettings.model_validate(self.settings))


def recommender(kind: str, settings: ModelSettings) -> Recommender:
    model: Recommender = resolve_name(registry.location(kind))(settings)
    return model


@dataclass(frozen=True)
class Retrieved:
    """What the recommenders found for some targets, whose rows in the products start at `first`."""

    queries: Entities
    lists: dict[str, TopK]
    scorers: Mapping[str, DotScorer]
    first: int = 0


@storable
@dataclass(frozen=True)
class Route:
    direction: Direction
    chosen: str
    length: int
    depth: int
    pool: Entities
    attributes: RuleAttributes
    place_of: I32  # For each row of the ranked side, its place in the pool, or -1.
    order: I32  # In which the pool fills short lists.
    seen: Sparse | None  # Push only: all jobs x the pool, with the pairs that the users' past rules out.
    members: list[str]
    nodes: dict[str, stack.Node]
    ranker: Ranker | None
    history_in_reasons: bool = False  # For candidates. A user's own list may always tell of their history.

    def search(self, members: Mapping[str, Member], queries: Entities, pair_filter: PairFilter) -> Retrieved:
        lists, scorers = {}, {}
        for name in self.members:
            member = members[name]
            if prepared := member.prepared.get(self.direction):
                lists[name], scorers[name] = member.model.search(
                    member.state, queries, self.pool, prepared, pair_filter, self.depth
                )
            else:
                lists[name] = TopK.empty(len(queries), self.depth)
        return Retrieved(queries, lists, scorers)

    def rank(self, found: Retrieved, pair_filter: PairFilter, length: int) -> TopK:
        if self.ranker is None:
            ranked = (found.lists | stack.apply(self.nodes, found.lists))[self.chosen]
        else:
            candidates = CandidateSet.of(list(found.lists.values()), self.ranker.candidates)
            features = self.ranker.features(found.queries, candidates, found.scorers)
            ranked = candidates.best(self.ranker.forest.predict(features), self.depth)
        return ranked.head(length).filled(self.order, pair_filter)

    def among_pool(self, pairs: Sparse) -> Sparse:
        """From columns for the whole ranked side to places in the pool."""
        places = self.place_of[pairs.indices]
        return from_pairs(entry_rows(pairs)[places >= 0], places[places >= 0], (pairs.shape[0], len(self.pool)))


def places_of(rows: Array, size: int) -> I32:
    places = np.full(size, -1, np.int32)
    places[rows] = np.arange(len(rows))
    return places
