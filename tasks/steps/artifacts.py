"""The results of upstream tasks, each loaded when it is first used."""

import json
from functools import cached_property, partial
from typing import Any, Literal, cast

from jobrec.models import registry
from jobrec.models.engine.top_k import TopK
from jobrec.models.explain.words import Words, event_verbs, job_titles
from jobrec.models.ranking.batch import Cap, RetrievedFold
from jobrec.models.ranking.fits import Fits, Rankers, Selection
from jobrec.models.ranking.pipeline import Models
from jobrec.models.ranking.splits import PoolPrior
from jobrec.models.recommenders.base import Recommender
from jobrec.models.recommenders.retrieval import FittedRecommender, Pool, Retrieved, Retriever
from jobrec.pipeline.data.dataset import Dataset
from jobrec.pipeline.data.fold import Fold
from jobrec.pipeline.data.id_maps import IdMaps
from jobrec.pipeline.data.timeline import Timeline
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.evaluation.eval_sets import EvalSet
from jobrec.pipeline.names import Direction
from jobrec.pipeline.numeric import store
from jobrec.pipeline.numeric.arrays import Array
from jobrec.pipeline.rules.availability import Availability
from jobrec.pipeline.rules.rulebook import Rules
from jobrec.tasks.runtime.context import VERDICT, StepContext


class Artifacts:
    def __init__(self, context: StepContext) -> None:
        self.context, self.settings = context, context.settings

    def load(self, task: str, stem: str, *keys: str) -> Any:
        return store.load(self.context.upstream[task] / stem, keys=keys)

    def read_json(self, task: str, name: str) -> Any:
        return json.loads((self.context.upstream[task] / name).read_text(encoding="utf-8"))

    @property
    def is_update(self) -> bool:
        return "ReadRelease" in self.context.upstream

    def kept(self, stem: str) -> Any:
        """In an update: a part of the published model."""
        if why := self.read_json("ReadRelease", VERDICT)["why_full_run"]:
            raise InputError(f"This update needs a full run, since {why}. Run it without --task.")
        return self.load("ReadRelease", stem)

    @cached_property
    def id_maps(self) -> IdMaps:
        return cast(IdMaps, self.load("MapIds", "id_maps"))

    @cached_property
    def timeline(self) -> Timeline:
        """Split's is Plan's, with the time at which it read the real clock."""
        return cast(Timeline, self.load("Split" if "Split" in self.context.upstream else "Plan", "timeline"))

    @cached_property
    def dataset(self) -> Dataset:
        features, vocabulary = self.load("EncodeFeatures", "features")
        joined, weights = self.load("JoinFeatures", "joined"), self.settings.event_weights.by_type
        return Dataset.of(self.id_maps, joined, features, vocabulary, weights)

    @cached_property
    def rules(self) -> Rules:
        return cast(Rules, self.load("Split", "rules"))

    @cached_property
    def availability(self) -> Availability:
        """In the final fold."""
        return cast(Availability, self.load("Split", "availability"))

    @cached_property
    def eval_sets(self) -> dict[Direction, dict[str, EvalSet]]:
        """For each direction that the run makes, by fold."""
        return dict(self.load("Split", "eval_sets"))

    @property
    def directions(self) -> list[Direction]:
        return list(self.eval_sets)

    def fold(self, name: str) -> Fold:
        return Fold.of(self.dataset, self.timeline, name)

    def pool(self, direction: Direction, name: str, fold: Fold) -> Pool:
        """The final fold has one for both directions, even if the run makes only one."""
        stored = self._pools[direction][name]
        return Pool(direction, fold, stored.rows, stored.prior, self.rules)

    def prior_weights(self, name: str) -> dict[Direction, Array]:
        return {direction: self._pools[direction][name].weights for direction in self.directions}

    @cached_property
    def _pools(self) -> dict[Direction, dict[str, PoolPrior]]:
        return dict(self.load("Split", "pools"))

    @property
    def _asked(self) -> list[str]:
        return [name for name in dict.fromkeys(self.settings.use) if f"Recommend:{name}" in self.context.upstream]

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The recommenders whose input is absent, and what they lack."""
        missing = {name: self.load(f"Recommend:{name}", "missing_input") for name in self._asked}
        return {name: what for name, what in missing.items() if what}

    @cached_property
    def recommenders(self) -> list[str]:
        """Those that ran."""
        if not (names := [name for name in self._asked if name not in self.left_out]):
            causes = "; ".join(f"{name}: {missing}" for name, missing in self.left_out.items())
            raise InputError(f"No recommender in `use` can run on these exports ({causes}).")
        return names

    def retrieved(self, direction: Direction, name: str, with_lists: bool = True) -> RetrievedFold:
        """What the Recommend tasks found in a fold. The lists take the most memory, and a state is loaded when used."""
        fold, eval_set = self.fold(name), self.eval_sets[direction][name]
        pool, queries = self.pool(direction, name, fold), fold.sides(direction)[0].take(eval_set.queries)
        retrievers, found = {}, {}
        for recommender in self.recommenders:
            kind, load = (
                registry.kind_of(self.settings, recommender),
                partial(self.load, f"Recommend:{recommender}", name),
            )
            state = partial(self._trained, kind, name) if registry.spec_of(kind).trainer else partial(load, "state")
            lists = load(direction, "lists") if with_lists else TopK.empty(len(queries), 0)
            fitted, scorer = (
                FittedRecommender.of(kind, self.recommender(recommender), fold, state),
                load(direction, "scorer"),
            )
            retrievers[recommender] = Retriever(fitted, pool, scorer.pool)
            found[recommender] = retrievers[recommender].retrieval(queries, lists, scorer)
        length, depth = self.settings.length(direction), self.settings.depth(direction)
        return RetrievedFold(eval_set, pool, retrievers, Retrieved(queries, found), length, depth)

    def fitted(self, recommender: str, name: str, fold: Fold, model: Recommender | None = None) -> FittedRecommender:
        """In the fold of that name: from its trainer's task if it has one, or else fitted now."""
        kind = registry.kind_of(self.settings, recommender)
        model, spec = model or self.recommender(recommender), registry.spec_of(kind)
        state = self._trained(kind, name) if spec.trainer else model.fit(fold)
        return FittedRecommender.of(kind, model, fold, state)

    def _trained(self, kind: str, name: str) -> Any:
        return self.load(f"{registry.spec_of(kind).training_task}:{kind}", name)

    def learned(self, name: str) -> tuple[Fold, FittedRecommender | None]:
        """A fold, and the trained recommender whose dense vectors the live ranker reads, if the run has one."""
        fold, dense = self.fold(name), registry.first_trained(self.settings)
        if dense not in self._asked or dense in self.left_out or self.recommender(dense).score_kind != "log_odds":
            return fold, None
        return fold, self.fitted(dense, name, fold)

    def recommender(self, recommender: str) -> Recommender:
        kind = registry.kind_of(self.settings, recommender)
        return registry.class_of(kind)(registry.model_settings(self.settings, recommender))

    def training_folds(self, direction: Direction) -> tuple[list[RetrievedFold], RetrievedFold]:
        """The validation folds, and the test fold."""
        return [self.retrieved(direction, name) for name in self.timeline.validation], self.retrieved(direction, "test")

    def fits(self, direction: Direction) -> Fits:
        has_ranker = "Ranker" in self.context.upstream
        rankers = self.load("Ranker", "ranker")[direction] if has_ranker else Rankers("ranker.enabled is false", None)
        return Fits(self.load("Ensemble", "ensembles")[direction], *rankers)

    def models(self, direction: Direction, fold: Literal["test", "final"]) -> Models:
        """Those that were selected."""
        if self.is_update:
            return cast(Models, self.kept("models")[direction])
        return self.fits(direction).chosen(self.selection(direction), fold)

    def selection(self, direction: Direction) -> Selection:
        return cast(Selection, self.load("Select", "selection")[direction])

    def cap(self, direction: Direction) -> Cap | None:
        limit, queries = self.settings.caps.limit(direction), len(self.eval_sets[direction]["final"].queries)
        return None if limit is None else Cap(limit, queries, self.settings.seed)

    @cached_property
    def words(self) -> Words:
        vocabulary, titles = self.dataset.vocabulary, None
        if column := vocabulary.title:
            titles = self.id_maps.read(self.context.ingested(), "items", [column])[column].combine_chunks()
        titles, verbs = job_titles(self.dataset.ids["items"].ids, titles), event_verbs(self.settings.data.events)
        return Words.of(self.fold("final"), vocabulary, titles, verbs, self.settings.push.history_in_reasons)
