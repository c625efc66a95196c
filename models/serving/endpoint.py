"""One direction of a loaded model: its `RankingPipeline`, and the filter for the queries of a call."""

import numpy as np

from jobrec.models.engine.top_k import TopK
from jobrec.models.ranking.pipeline import RankingPipeline
from jobrec.models.recommenders.retrieval import Retrieved
from jobrec.models.serving.catalogue import Catalogue
from jobrec.models.serving.queries import QueryBatch
from jobrec.models.serving.saved import SavedList
from jobrec.pipeline.data.entities import Users
from jobrec.pipeline.names import Direction, SideName
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.rules.variety import repost_keys

RANKED: dict[Direction, SideName] = {"jobs": "items", "push": "users"}


class Endpoint:
    def __init__(self, catalogue: Catalogue, saved: SavedList) -> None:
        self.catalogue, self.pool, self.length = catalogue, saved.pool, saved.length
        self.pipeline = RankingPipeline.of(saved.pool, saved.retrievers, saved.models, saved.depth)
        self.side = RANKED[saved.pool.direction]
        self.attributes = catalogue.attributes(self.side).take(saved.pool.rows)
        if isinstance(users := saved.pool.entities, Users):
            # All jobs x the pool, with the pairs that the users' own events rule out.
            self.seen = catalogue.rules.excluded_pairs(users.events, users.impressions).T.tocsr()
            self.attributes = catalogue.rules.given_events(self.attributes, users.events)
        else:
            self.availability = catalogue.availability.take(saved.pool.rows)

    def unavailable(self, moment: int) -> Array:
        """Which entries of the pool cannot be listed at `moment`."""
        if self.side == "users":
            return np.zeros(len(self.pool), bool)
        # A job that was up when the log ended counts as up at any earlier moment too.
        return ~self.availability.is_open(moment, up_by=max(moment, self.catalogue.fold.cutoff))

    def pair_filter(self, queries: QueryBatch) -> PairFilter:
        rules, entities = self.catalogue.rules, queries.entities
        if isinstance(entities, Users):
            seen = self.pool.select_columns(rules.excluded_pairs(entities.events, entities.impressions))
            return rules.book.pair_filter(
                rules.given_events(queries.attributes, entities.events), self.attributes, seen
            )
        # A new posting may be a repost of a known one, whose reposts all rule out the same users.
        known = rules.reposts.matching(repost_keys(queries.attributes.groups))
        seen = (entities.rows_in(self.seen) + known @ self.seen).T.tocsr()
        return rules.book.pair_filter(self.attributes, queries.attributes, seen).transposed()

    def recommend(self, queries: QueryBatch, length: int, unavailable: Array) -> tuple[Retrieved, TopK]:
        pair_filter = self.pair_filter(queries).without(unavailable)
        retrieved = self.pipeline.retrieve(queries.entities, pair_filter)
        return retrieved, self.pipeline.recommend(retrieved, length, pair_filter)

    def warm_up(self) -> None:
        """Runs the pipeline with no queries. That builds every index, and fails if the model's parts do not fit."""
        nobody = self.pool.fold.sides(self.pool.direction)[0].take(slice(0))
        self.pipeline.rank(self.pipeline.retrieve(nobody, PairFilter.nothing(0, len(self.pool))))
