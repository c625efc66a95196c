"""Export's `model` folder: the final fold, and each direction's pool made ready for single calls."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from jobrec.models import registry
from jobrec.models.ensembles import stack
from jobrec.models.explain.explainer import Explainer
from jobrec.models.explain.words import Words
from jobrec.models.recommenders import priors
from jobrec.models.recommenders.base import Recommender, State
from jobrec.models.serving import folder
from jobrec.models.serving.catalogue import Availability, Catalogue
from jobrec.models.serving.route import Member, Route, places_of, recommender
from jobrec.models.serving.similar import Similarity
from jobrec.pipeline import store
from jobrec.pipeline.data.entities import NEW, Entities
from jobrec.pipeline.data.fold import excluded_pairs
from jobrec.pipeline.data.history import History
from jobrec.pipeline.data.vocabulary import Vocabulary
from jobrec.pipeline.evaluation.eval_sets import build_eval_set
from jobrec.pipeline.ingest.tables import item_rows, read_rows
from jobrec.pipeline.ingest.writer import date_order, merged_columns
from jobrec.pipeline.messages import utc
from jobrec.pipeline.names import DIRECTIONS, SIDES, Direction, SideName
from jobrec.pipeline.numeric.arrays import Array, Sparse
from jobrec.pipeline.rules.availability import opening_times
from jobrec.pipeline.sources.files import REQUIRED_TABLES
from jobrec.tasks.steps.artifacts import Artifacts

# These have nothing to say of a posting without events.
NEED_EVENTS = ("events", "impressions", "past jobs", "neighbours")


def write(artifacts: Artifacts, chosen: dict[Direction, str], target: Path) -> dict[Direction, Explainer]:
    """Returns what explains the batch's lists, which reads the files just written."""
    target.mkdir()
    saver = _Saver(artifacts, chosen)
    routes = {direction: saver.route(direction) for direction in DIRECTIONS}
    names, members = dict.fromkeys(name for route in routes.values() for name in route.members), {}
    for number, name in enumerate(names):
        # One at a time, so that only one's prepared pools are ever in memory.
        store.save(target / f"recommender-{number:02}", saver.member(name, routes))
        members[name] = store.load(target / f"recommender-{number:02}")
    store.save(target / "similar", Similarity.of(saver.fold, routes["jobs"].pool))
    catalogue, words = saver.catalogue(), saver.words()
    store.save(target / "catalogue", {"catalogue": catalogue, "words": words, "routes": routes})
    lists = {d: {"model": route.chosen, "evaluated": d in chosen} for d, route in routes.items()}
    folder.write_manifest(
        target,
        {
            "as_of": utc(saver.fold.cutoff),
            "clock": artifacts.timeline.clock,
            "lists": lists,
            "recommenders": list(names),
        },
    )
    return {direction: Explainer(routes[direction], members, words) for direction in chosen}


class _Saver:
    def __init__(self, artifacts: Artifacts, chosen: dict[Direction, str]) -> None:
        self.artifacts, self.chosen, self.settings, self.fold = (
            artifacts,
            chosen,
            artifacts.context.settings,
            artifacts.fold("final"),
        )
        self.vocabulary: Vocabulary = artifacts.load("EncodeFeatures", "vocabulary")
        self.rates: dict[Direction, Array] = {}

    @cached_property
    def ids(self) -> dict[SideName, pa.Array]:
        return {side: self.artifacts.ids(side).combine_chunks() for side in ("users", "items")}

    def catalogue(self) -> Catalogue:
        artifacts, dataset = self.artifacts, self.artifacts.dataset
        data, ingested = self.settings.data, artifacts.context.ingested()
        names = data.model_dump(mode="json", include={"columns", "events", "live", "encoding"})
        reading = {
            table: names | {"date_order": date_order(ingested[table]) or data.date_order} for table in REQUIRED_TABLES
        }
        active = np.ones(len(dataset.closes), bool) if dataset.active is None else dataset.active
        fold = replace(self.fold, ratings=dataset.ratings[:0])
        exclude = self.settings.rules.exclude
        timeline, users = (
            artifacts.timeline,
            np.ones(len(fold.users), bool) if dataset.active_users is None else dataset.active_users,
        )
        as_of = timeline.log_end if timeline.clock == "real" else timeline.as_of
        merged = {side: merged_columns(ingested[side]) for side in SIDES}
        availability = Availability(timeline.clock, as_of, opening_times(dataset, timeline), users, merged)
        return Catalogue(
            dataset.layout,
            reading,
            exclude,
            fold,
            self.ids,
            self.vocabulary,
            artifacts.rules,
            dataset.closes,
            active,
            availability,
        )

    def words(self) -> Words:
        titles, column = None, self.vocabulary.title
        if column:
            titles = item_rows(read_rows(self.artifacts.context.ingested()["items"], ["id", column]))[
                column
            ].combine_chunks()
        return Words.of(self.fold, self.vocabulary, self.ids["items"], titles, self.settings.data.events)

    def route(self, direction: Direction) -> Route:
        """A direction that the run did not make borrows the other's stack."""
        artifacts, fold, trained = self.artifacts, self.fold, direction in self.chosen
        source = direction if trained else artifacts.directions[0]
        if trained:
            rows, prior = artifacts.eval_sets[direction]["final"].pool, artifacts.priors[direction]["final"]
        else:
            rows = build_eval_set(
                artifacts.dataset, artifacts.timeline, "final", direction, self.settings, artifacts.rules
            ).pool
            prior = priors.fit(fold, direction)
        ranked, attributes = (
            (fold.jobs, artifacts.rules.jobs) if direction == "jobs" else (fold.users, artifacts.rules.users)
        )
        pool, ran = ranked.take(rows), list(artifacts.lists(source, "final"))
        self.rates[direction] = priors.rates(prior, pool, fold.cutoff, fold.horizon)
        nodes = artifacts.load("Ensemble", "ensembles")[source]["nodes"]
        chosen = self.chosen.get(direction) or stack.default(nodes, ran)
        under = stack.under(chosen, nodes)
        seen = None
        if direction == "push":
            seen = excluded_pairs(pool.events, pool.history("impressions"), self.settings.rules.exclude).T.tocsr()
        return Route(
            direction=direction,
            chosen=chosen,
            length=self.settings.length(direction),
            depth=self.settings.depth(direction),
            pool=pool,
            attributes=attributes.take(rows),
            place_of=places_of(rows, len(ranked)),
            order=np.argsort(-self.rates[direction], kind="stable").astype(np.int32),
            seen=seen,
            members=[name for name in ran if chosen == "ranker" or name in under],
            nodes={name: node for name, node in nodes.items() if name in under},
            ranker=artifacts.load("Ranker", direction) if chosen == "ranker" else None,
            history_in_reasons=self.settings.push.history_in_reasons,
        )

    def member(self, name: str, routes: dict[Direction, Route]) -> Member:
        kind, settings = registry.kind_of(self.settings, name), registry.model_settings(self.settings, name)
        model, state, prepared = recommender(kind, settings), self.artifacts.load(f"Recommend:{name}", "state"), {}
        for direction, route in routes.items():
            useless = direction == "push" and direction not in self.chosen and model.explanation_kind in NEED_EVENTS
            if name in route.members and not useless:
                prepared[direction] = model.prepare(self._pool_rows(name, model, state, route), self.rates[direction])
        token_rows = _token_rows(model, state, self.fold.jobs) if model.explanation_kind == "factors" else None
        return Member(name, kind, settings.model_dump(mode="json"), state, prepared, token_rows)

    def _pool_rows(self, name: str, model: Recommender, state: State, route: Route) -> Array | Sparse:
        """The batch has made them already, as its pool's or as the other direction's targets', or else nobody has."""
        made = route.direction if route.direction in self.chosen else self.artifacts.directions[0]
        scorer = self.artifacts.load(f"Recommend:{name}", f"{made}-final")["scorer"]
        if made == route.direction:
            return scorer.pool
        same = np.array_equal(self.artifacts.eval_sets[made]["final"].queries, route.pool.rows)
        return scorer.queries if same else model.rows(state, route.pool)


def _token_rows(model: Recommender, state: State, jobs: Entities) -> Array:
    """What each token adds to a job's row: the row of a new job with it alone, less that of one with none."""
    count = len(jobs.side.term_of)
    blank = jobs.take(np.zeros(count + 1, np.int32))
    features = replace(jobs.side, tokens=sp.eye_array(count + 1, count, dtype=np.float32, format="csr"))
    events: History = replace(blank.events, end=blank.events.start)
    rows = model.job_rows(state, replace(blank, rows=np.full(count + 1, NEW), events=events, given=features))
    return np.asarray(rows[:-1] - rows[-1], np.float32)
