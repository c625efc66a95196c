"""What holds for every kind of recommender in the registry, in both directions."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from pkgutil import resolve_name

import numpy as np
import pytest

from jobrec.models import registry
from jobrec.models.recommenders.base import Training
from jobrec.models.recommenders.retrieval import FittedRecommender
from jobrec.models.recommenders.spec import location
from jobrec.pipeline.data.history import ALL_EVENTS
from jobrec.pipeline.names import DIRECTIONS
from jobrec.pipeline.numeric import store
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.numeric.sparse import from_pairs
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.settings.models import ModelSettings
from tests.worlds import EVENTS, build, csv, day, edited_future, generated, generated_tables, pool_of, retrieve

DEPTH = 20
SMALL_FM = {"factors": 4, "max_epochs": 2, "negatives": 32, "device": "cpu"}

pytestmark = [pytest.mark.parametrize("kind", registry.RECOMMENDERS), pytest.mark.parametrize("direction", DIRECTIONS)]


def pinned(tables, layout):
    *_, tune, test, _ = (datetime.fromtimestamp(at, UTC) for at in generated(layout=layout).timeline.cutoffs.values())
    return build(tables, layout, folds={"cutoffs": [tune, test]}, fm=SMALL_FM)


def three_jobs():
    """Ann has applied to two of the three open jobs. The most popular job closed yesterday."""
    jobs = [(job, "cook", day(-1), day(closes)) for job, closes in (("a", 90), ("b", 90), ("c", 90), ("closed", 29))]
    events = [(user, "closed", "click", day(when)) for user in ("ann", "bob", "cy") for when in (1, 12, 20, 28)]
    events += [("ann", "a", "apply", day(3)), ("ann", "b", "apply", day(25)), ("bob", "c", "click", day(30))]
    events += [("ann", "closed", "impression", day(27)), ("ann", "a", "impression", day(27))]
    return {
        "users": csv("user_id,title", [("ann", "cook"), ("bob", "cook"), ("cy", "")]),
        "items": csv("item_id,title,created_at,closes_at", jobs),
        "interactions": csv(EVENTS, events),
        "target_users": csv("user_id", ["ann", "bob", "cy", "no-profile"]),
        "target_items": csv("item_id", ["a", "b", "c", "closed"]),
    }


def one_day():
    jobs = csv("item_id,created_at", [("a", day(-20)), ("b", day(0))])
    events = csv(EVENTS, [("ann", "a", "click", day(0)), ("bob", "b", "click", day(1))])
    return {"users": csv("user_id", ["ann", "bob", "cy", "di"]), "items": jobs, "interactions": events}


@cache
def world(name):
    if name == "one day":
        return build(one_day(), fm=SMALL_FM)
    if name == "three jobs":
        return build(three_jobs(), fm=SMALL_FM, features={"users": {"title": "text"}, "items": {"title": "text"}})
    layout = name.removeprefix("edited ")
    tables = dict(generated_tables(layout=layout) if name == layout else edited_future(layout))
    if layout == "plain":
        header, *rows = tables["items"].splitlines()
        vectors = (" ".join(map(str, own)) for own in np.random.default_rng(0).normal(size=(len(rows), 4)))
        tables["items"] = csv(f"{header},embedding", zip(rows, vectors, strict=True))
    return pinned(tables, layout)


def model_of(kind, threads=1):
    return registry.class_of(kind)(registry.model_settings(world("plain").settings, kind), threads)


def home(kind):
    """The name of a generated world that has the input which this kind needs."""
    return next(name for name in ("plain", "xing2016") if not model_of(kind).missing_input(world(name).fold()))


def fit(name, fold_name, kind, threads=1, settings=None):
    source, spec = world(name), registry.spec_of(kind)
    fold, model = source.fold(fold_name), model_of(kind, threads)
    model = replace(model, settings=settings or model.settings)
    if spec.trainer is None:
        return FittedRecommender.of(kind, model, fold, model.fit(fold))
    earlier = fitted(name, "validation-00", kind).saved if fold_name == "test" and source.timeline.validation else None
    weights = {direction: source.prior_weights(fold_name, direction) for direction in DIRECTIONS}
    training = Training(
        getattr(source.settings, spec.section), source.settings.seed, weights, source.dataset.closes, earlier
    )
    return FittedRecommender.of(kind, model, fold, resolve_name(location(spec.trainer))(fold, training))


fitted = cache(fit)


def recommend(kind, direction, eval_set, name=None, fold_name="test", fit=fitted):
    found = retrieve(fit(name or home(kind), fold_name, kind), direction, eval_set, DEPTH)
    return found.lists, found.scorer


@cache
def warm_eval_set(kind, direction):
    """Targets with a history, so that every kind has something to list."""
    source = world(home(kind))
    querying, _ = source.fold("test").sides(direction)
    queries = np.argsort(-querying.events.sizes, kind="stable")[:60]
    return eval_set_for(kind, np.sort(queries), direction)


def eval_set_for(kind, queries, direction):
    eval_set = world(home(kind)).eval_set("test", direction)
    nothing = Sparse((len(queries), len(eval_set.pool)), dtype=np.float32)
    return replace(eval_set, queries=queries.astype(np.int32), pair_filter=PairFilter.of(nothing), ground_truth=nothing)


def assert_well_formed(lists, eval_set):
    assert lists.best.shape == lists.scores.shape == (len(eval_set.queries), DEPTH)
    for best, scores in zip(lists.best, lists.scores, strict=True):
        size = (best >= 0).sum()
        assert (best[size:] == -1).all()
        assert len(set(best[:size])) == size
        assert (best < len(eval_set.pool)).all()
        assert np.isfinite(scores[:size]).all()
        assert (np.diff(scores[:size]) <= 0).all()
    rows, ranks = np.nonzero(lists.best >= 0)
    assert not eval_set.pair_filter.excludes(rows, lists.best[rows, ranks]).any()


def every_pair(scorer, eval_set):
    return scorer.pairs(*np.indices((len(eval_set.queries), len(eval_set.pool)), np.int32).reshape(2, -1))


def assert_identical(one, other, eval_set):
    np.testing.assert_array_equal(one[0].best, other[0].best)
    np.testing.assert_array_equal(one[0].scores, other[0].scores)
    np.testing.assert_array_equal(every_pair(one[1], eval_set), every_pair(other[1], eval_set))


def test_lists_are_sorted_distinct_finite_and_from_the_pool(kind, direction):
    for eval_set in (world(home(kind)).eval_set("test", direction), warm_eval_set(kind, direction)):
        lists, scorer = recommend(kind, direction, eval_set)
        assert_well_formed(lists, eval_set)
        assert np.isfinite(every_pair(scorer, eval_set)).all()


def test_barred_pairs_are_never_listed(kind, direction):
    eval_set = warm_eval_set(kind, direction)
    free, _ = recommend(kind, direction, eval_set)
    rows, ranks = np.nonzero(free.best[:, :2] >= 0)
    assert len(rows)
    eval_set = replace(
        eval_set, pair_filter=PairFilter.of(from_pairs(rows, free.best[rows, ranks], eval_set.ground_truth.shape))
    )
    assert_well_formed(recommend(kind, direction, eval_set)[0], eval_set)


def test_pair_rules_hold_before_the_cut(kind, direction):
    """A rule that parts the rows into three groups gives the same lists as naming every pair that it bars."""
    eval_set = warm_eval_set(kind, direction)
    own, groups = np.zeros((len(eval_set.queries), 1)), (np.arange(len(eval_set.pool)) % 3.0)[:, None]
    ruled = replace(eval_set, pair_filter=PairFilter.of(eval_set.pair_filter.pairs, own, groups, np.zeros(1)))
    lists, _ = recommend(kind, direction, ruled)
    assert_well_formed(lists, ruled)
    named = Sparse(np.tile(groups.T != 0, (len(own), 1)).astype(np.float32))
    assert (lists.best >= 0).any()
    np.testing.assert_array_equal(
        lists.best, recommend(kind, direction, replace(eval_set, pair_filter=PairFilter.of(named)))[0].best
    )


def test_a_second_fit_on_two_threads_gives_the_same_lists(kind, direction):
    eval_set = warm_eval_set(kind, direction)
    again = recommend(kind, direction, eval_set, fit=lambda *which: fitted(*which, threads=2))
    assert_identical(recommend(kind, direction, eval_set), again, eval_set)


def test_cold_targets_and_no_queries_are_served(kind, direction):
    querying, _ = world(home(kind)).fold("test").sides(direction)
    cold = np.flatnonzero(querying.events.sizes == 0)[:20]
    assert len(cold)
    for eval_set in (eval_set_for(kind, cold, direction), eval_set_for(kind, cold[:0], direction)):
        assert_well_formed(recommend(kind, direction, eval_set)[0], eval_set)


def test_a_fold_with_no_past_is_served(kind, direction):
    """A log shorter than a horizon has nothing before its test fold."""
    eval_set = world("one day").eval_set("test", direction)
    assert bool(len(eval_set.queries)) == (direction == "jobs"), "no posting is up yet"
    assert_well_formed(recommend(kind, direction, eval_set, "one day")[0], eval_set)


def test_an_empty_pool_gives_empty_lists(kind, direction):
    eval_set = warm_eval_set(kind, direction)
    eval_set = replace(
        eval_set,
        pool=eval_set.pool[:0],
        pair_filter=eval_set.pair_filter.take_pool(np.arange(0)),
        ground_truth=eval_set.ground_truth[:, :0],
    )
    assert (recommend(kind, direction, eval_set)[0].best == -1).all()


def test_editing_events_after_the_cutoff_changes_no_score(kind, direction):
    original, edited = world(home(kind)), world(f"edited {home(kind)}")
    assert (original.users, original.items) == (edited.users, edited.items)
    assert (original.dataset.by_user.sizes != edited.dataset.by_user.sizes).any()
    for eval_set in (original.eval_set("test", direction), warm_eval_set(kind, direction)):
        after = recommend(kind, direction, eval_set, f"edited {home(kind)}")
        assert_identical(recommend(kind, direction, eval_set), after, eval_set)


def test_closed_and_applied_jobs_are_absent_and_nothing_pads_a_list(kind, direction):
    source = world("three jobs")
    eval_set = source.eval_set("final", direction)
    lists, _ = recommend(kind, direction, eval_set, "three jobs", "final")
    assert_well_formed(lists, eval_set)
    lists = lists.filled(np.arange(len(eval_set.pool)), eval_set.pair_filter)
    rows, ranks = np.nonzero(lists.best >= 0)
    sides = eval_set.queries[rows], eval_set.pool[lists.best[rows, ranks]]
    users, jobs = sides if direction == "jobs" else sides[::-1]
    listed = sorted((source.users[user], source.items[job]) for user, job in zip(users, jobs, strict=True))
    assert listed == [("ann", "c"), *((user, job) for user in ("bob", "cy", "no-profile") for job in "abc")]


def test_a_query_that_arrives_later_scores_as_a_known_one_with_its_features_and_no_events(kind, direction):
    querying, _ = world(home(kind)).fold("test").sides(direction)
    shown = world(home(kind)).fold("test").users.impressions.matrix(ALL_EVENTS)
    idle = (querying.events.sizes == 0) & (shown.sum(axis=int(direction == "jobs")) == 0)
    eval_set = eval_set_for(kind, np.flatnonzero(idle)[:20], direction)
    recommender, known = fitted(home(kind), "test", kind), querying.take(eval_set.queries)
    later = replace(known, rows=len(querying) + np.arange(len(known)), given=known.features)
    retriever = recommender.retriever(pool_of(recommender.fold, direction, eval_set.pool))
    one, other = (retriever.retrieve(queries, eval_set.pair_filter, DEPTH).lists for queries in (known, later))
    assert len(known) and later.is_new.all()
    np.testing.assert_array_equal(one.best, other.best)
    np.testing.assert_array_equal(one.scores, other.scores)


OTHER_VALUES = {
    "half_life_days": 0.5, "history": 1, "neighbours": 1, "shrink": 7.0, "neighbours_from": "impressions",
    "jobs_from": "impressions", "fields": ["title"], "max_postings": 2, "candidates": 21, "min_score": 3.5,
    "centred": False,
}  # fmt: skip


def test_settings_that_it_does_not_declare_change_nothing(kind, direction):
    model, eval_set = model_of(kind), warm_eval_set(kind, direction)
    assert {*OTHER_VALUES, "kind", "prior"} == ModelSettings.model_fields.keys()
    assert {*model.search_space} <= {*model.reads, "prior"} <= ModelSettings.model_fields.keys()
    settings = model.settings.model_copy(
        update={name: value for name, value in OTHER_VALUES.items() if name not in model.reads}
    )
    changed = recommend(kind, direction, eval_set, fit=partial(fit, settings=settings))
    assert_identical(recommend(kind, direction, eval_set), changed, eval_set)


def test_its_state_is_plain_data_that_gives_the_same_lists_when_read_back(kind, direction, tmp_path):
    recommender, eval_set = fitted(home(kind), "test", kind), warm_eval_set(kind, direction)
    store.save(tmp_path / "state", recommender.saved, plain=True)
    restored = replace(recommender, stored=store.load(tmp_path / "state"))
    assert_identical(
        recommend(kind, direction, eval_set), recommend(kind, direction, eval_set, fit=lambda *_: restored), eval_set
    )
