"""From the parts of the current format to a `SavedModel`. This is the schema: every value is checked as it is read."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pydantic
import scipy.sparse as sp

from jobrec.models import registry
from jobrec.models.ensembles.stack import Node, Stack
from jobrec.models.explain.words import Words
from jobrec.models.live.ranker import Trained
from jobrec.models.ranker.forest import Forest
from jobrec.models.ranker.linear import Linear
from jobrec.models.ranker.screen import Screen
from jobrec.models.ranker.tree_ranker import Stages, Trees
from jobrec.models.ranking.pipeline import Models
from jobrec.models.recommenders.base import ScoreKind
from jobrec.models.recommenders.retrieval import FittedRecommender, Pool, Retriever
from jobrec.models.serving.catalogue import Catalogue
from jobrec.models.serving.formats.checked import Checked
from jobrec.models.serving.formats.features import read_features, read_vocabulary
from jobrec.models.serving.formats.folder import read_folder
from jobrec.models.serving.formats.posting_columns import read_columns
from jobrec.models.serving.saved import SavedList, SavedModel
from jobrec.pipeline.data.entities import Items, Users
from jobrec.pipeline.data.fold import Fold, whole_side
from jobrec.pipeline.data.history import History
from jobrec.pipeline.data.ids import IdMap
from jobrec.pipeline.data.vocabulary import Vocabulary
from jobrec.pipeline.names import DIRECTIONS, SIDES, Clock, Direction, Event, EventName, Layout, SideName
from jobrec.pipeline.rules.availability import Availability
from jobrec.pipeline.rules.hashing import HashName
from jobrec.pipeline.rules.matching import Match
from jobrec.pipeline.rules.rulebook import RuleAttributes, Rulebook, Rules
from jobrec.pipeline.rules.variety import Variety
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.settings.models import EnsembleKind, ModelSettings
from jobrec.pipeline.sources.files import REQUIRED_TABLES

Count = Annotated[int, pydantic.Field(ge=1, lt=2**31)]


def read_model(folder: Path) -> SavedModel:
    parts = Checked(read_folder(folder), "")
    catalogue, setup = _catalogue(parts), parts["setup"]
    verbs = setup["verbs"].valid(list[str])
    setup["verbs"].require(len(verbs) == len(Event), "does not have one for each event type")
    titles = parts["items"]["titles"].text(len(catalogue.fold.jobs))
    words = Words.of(catalogue.fold, catalogue.vocabulary, titles, verbs, setup["history_in_reasons"].of_type(bool))
    recommenders = {
        name: _recommender(own, parts["users"]["states"][name], catalogue.fold)
        for name, own in parts["weights"]["recommenders"].items()
    }
    lists = {direction: _list(parts, direction, catalogue, recommenders) for direction in DIRECTIONS}
    live, dense_name = None, None
    if parts["weights"].of_type(dict).get("live") is not None:
        stored = parts["weights"]["live"]
        live, dense_name = _live(stored), stored["recommender"].valid(str | None)
    dense = None if dense_name is None else recommenders[dense_name]
    return SavedModel(catalogue, words, lists, read_columns(parts["items"], catalogue, titles), live, dense_name, dense)


def _catalogue(parts: Checked) -> Catalogue:
    setup, users, items = parts["setup"], parts["users"], parts["items"]
    vocabulary = read_vocabulary(parts)
    fold = _fold(parts, vocabulary)
    rules = _rules(parts, {"users": len(fold.users), "items": len(fold.jobs)})
    opens, closes = (items[name].array(np.float64, len(fold.jobs)) for name in ("opens", "closes"))
    active = items["active"].array(bool, len(fold.jobs))
    return Catalogue(
        fold=fold,
        vocabulary=vocabulary,
        rules=rules,
        availability=Availability(opens, closes, active, rules.jobs.blocked, rules.max_age_days),
        active_users=users["active"].array(bool, len(fold.users)),
        clock=setup["clock"].valid(Clock),
        as_of=setup["as_of"].of_type(int),
        layout=setup["layout"].valid(Layout),
        reading={table: setup["reading"][table].valid(DataSettings) for table in REQUIRED_TABLES},
        merged={side: setup["merged_columns"][side].valid(dict[str, str]) for side in SIDES},
    )


def _fold(parts: Checked, vocabulary: Vocabulary) -> Fold:
    users, items, cutoff = parts["users"], parts["items"], parts["setup"]["log_end"].of_type(int)
    user_ids, job_ids = IdMap.of(users["ids"].text()), IdMap.of(items["ids"].text())
    user_features = read_features(users, len(user_ids), vocabulary, "users")
    job_features = read_features(items, len(job_ids), vocabulary, "items")
    events, impressions = (_history(users[name], user_ids, job_ids, cutoff) for name in ("events", "impressions"))
    by_job = _history(users["events_by_job"], job_ids, user_ids, cutoff)
    return Fold(
        cutoff,
        parts["setup"]["horizon"].valid(Count),
        Users(**whole_side(user_ids, user_features, events), impressions=impressions),
        Items(**whole_side(job_ids, job_features, by_job), posted=items["posted"].array(np.float64, len(job_ids))),
        ratings=np.zeros(0),  # Only a fit reads them.
    )


def _history(history: Checked, own: IdMap, other: IdMap, cutoff: int) -> History:
    times = history["times"].array(np.int64, None)
    starts, ends = (history[name].array(np.int64, len(own), below=len(times) + 1) for name in ("starts", "ends"))
    history.require((starts <= ends).all(), "has a row that ends before it starts")
    others = history["others"].array(np.int32, len(times), below=len(other))
    types = history["types"].array(np.int8, len(times), below=len(Event))
    return History(starts, ends, others, types, times, len(other), cutoff)


def _rules(parts: Checked, sizes: dict[SideName, int]) -> Rules:
    rules = parts["setup"]["rules"]
    matches = [_match(match) for match in rules["matches"]]
    pair_ids = {side: parts[side]["pair_hashes"].array(np.float64, None) for side in SIDES}
    book = Rulebook(
        matches=matches,
        blocked={
            side: {column: hashes.array(np.float64, None) for column, hashes in parts[side]["blocked_values"].items()}
            for side in SIDES
        },
        pairs=parts["users"]["blocked_pairs"].sparse(len(pair_ids["users"]) + 1, len(pair_ids["items"]) + 1),
        pair_ids=pair_ids,
        hash_name=rules["hash"].valid(HashName),
        variety=Variety(rules.get("same_job", []).valid(list[str]), rules.get("per_ten", {}).valid(dict[str, Count])),
    )
    widths = {"users": 0, "items": book.variety.width}
    users, jobs = (
        RuleAttributes(
            points=parts[side]["rule_points"].array(np.float64, sizes[side], sum(len(own.limits) for own in matches)),
            blocked=parts[side]["blocked"].array(bool, sizes[side]),
            pair_rows=parts[side]["pair_rows"].array(np.int32, sizes[side], below=len(pair_ids[side]) + 1),
            groups=parts[side].get("groups", np.zeros((sizes[side], 0))).array(np.float64, sizes[side], widths[side]),
        )
        for side in SIDES
    )
    return Rules(book, users, jobs, rules["exclude"].valid(list[EventName]), rules["max_age_days"].valid(float | None))


def _match(match: Checked) -> Match:
    return Match(
        setting=match["setting"].of_type(str),
        columns={side: match["columns"][side].valid(list[str]) for side in SIDES},
        decimals={side: match["decimals"][side].of_type(str) for side in SIDES},
        within=match["within"].valid(float | None),
        within_km=match["within_km"].valid(float | None),
        levels=match["levels"].valid(list[str]),
        unknown=match["unknown"].valid(list[str]),
        missing=match["missing"].valid(Literal["allow", "bar"]),
        learned=match.get("learned", False).of_type(bool),
        remote=match.get("remote", []).valid(list[str]),
    )


def _recommender(stored: Checked, personal_state: Checked, fold: Fold) -> FittedRecommender:
    kind = stored["kind"].of_type(str)
    stored.require(kind in registry.RECOMMENDERS, f"is of the kind {kind!r}, which this jobrec lacks")
    model = registry.class_of(kind)(stored["settings"].valid(ModelSettings))
    state = stored["state"].tree() | personal_state.tree()
    return FittedRecommender(kind, model, fold, state, stored["score_kind"].valid(ScoreKind))


def _list(
    parts: Checked, direction: Direction, catalogue: Catalogue, recommenders: dict[str, FittedRecommender]
) -> SavedList:
    stored, stored_pool, fold = parts["weights"]["lists"][direction], parts["pools"][direction], catalogue.fold
    rows = stored_pool["rows"].array(np.int32, None, below=len(fold.sides(direction)[1]))
    pool, retrievers = (
        Pool(direction, fold, rows, stored_pool["prior"].array(np.float32, len(rows)), catalogue.rules),
        {},
    )
    for name in stored["recommenders"].valid(list[str]):
        vectors = stored_pool["vectors"][name]
        pool_rows = (
            vectors.sparse(len(rows)) if sp.issparse(vectors.value) else vectors.array(np.float32, len(rows), None)
        )
        retrievers[name] = Retriever(recommenders[name], pool, pool_rows)
    returning = stored.get("returning", None)
    models = Models(_model(stored), None if returning.value is None else _model(returning))
    length, depth = stored["length"].valid(Count), stored["depth"].valid(Count)
    stored.require(length <= depth, "is longer than its depth")
    return SavedList(pool, retrievers, models, length, depth, stored["evaluated"].of_type(bool))


def _model(stored: Checked) -> Stack | Trees:
    if stored["ranker"].value is not None:
        return _trees(stored["ranker"])
    return Stack(stored["model"].of_type(str), {node["name"].of_type(str): _node(node) for node in stored["ensembles"]})


def _node(node: Checked) -> Node:
    members = node["members"].valid(list[str])
    weights, decays = (node[name].array(np.float64, len(members)) for name in ("weights", "decays"))
    return Node(node["kind"].valid(EnsembleKind), members, weights, decays, node["min_entries"].valid(Count))


def _trees(ranker: Checked) -> Trees:
    forest, features = _forest(ranker)
    linear = _linear(ranker, len(features)) if "weights" in ranker.value else Linear.zero(len(features))
    screen = None if ranker.get("screen", None).value is None else _screen(ranker["screen"])
    return Trees([Stages(linear, forest)], features, ranker["shortlist"].valid(Count), screen)


def _screen(stored: Checked) -> Screen:
    recommenders, features = (stored[name].valid(list[str]) for name in ("recommenders", "features"))
    linear = _linear(stored, 2 * len(recommenders) + len(features))
    return Screen(stored["kept"].valid(Count), recommenders, features, linear)


def _live(stored: Checked) -> Trained:
    forest, features = _forest(stored)
    return Trained(features, _linear(stored, len(features)), forest)


def _linear(stored: Checked, features: int) -> Linear:
    scales, centres, weights = (stored[name].array(np.float32, features) for name in ("scales", "centres", "weights"))
    stored["scales"].require((scales > 0).all(), "are not all positive")
    return Linear(scales, centres, weights)


def _forest(ranker: Checked) -> tuple[Forest, list[str]]:
    features = ranker["features"].valid(list[str])
    splits = ranker["splits"].array(np.int32, None, None, below=len(features))
    trees, nodes = splits.shape
    ranker["splits"].require(nodes > 1 and nodes.bit_count() == 1, "does not hold full binary trees")
    thresholds, gains = (ranker[name].array(np.float32, trees, nodes) for name in ("thresholds", "gains"))
    return Forest(splits, thresholds, ranker["values"].array(np.float32, trees, 2 * nodes), gains), features
