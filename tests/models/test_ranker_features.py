"""The ranker's features: worked examples, and that nothing after the cutoff reaches them."""

from datetime import UTC, datetime
from functools import cache
from math import log

import numpy as np
import pytest

from jobrec.models import registry
from jobrec.models.ranker.builder import MISSING, PREDICTION, FeatureBuilder
from jobrec.models.ranker.features import Feature, FeatureMatrix
from jobrec.models.ranker.forest import Forest
from jobrec.models.ranker.linear import Linear
from jobrec.models.ranker.tree_ranker import Stages, Trees, shortlist
from jobrec.models.recommenders.retrieval import Retrieved
from jobrec.pipeline.names import DIRECTIONS, SIDES
from jobrec.pipeline.rules.pair_filter import PairFilter
from jobrec.pipeline.settings.models import ModelSettings
from tests.worlds import EVENTS, build, csv, day, edited_future, fitted, generated, generated_tables, pool_of

BERLIN, HAMBURG = (52.52, 13.405), (53.55, 9.99)
RECOMMENDERS = ("popular", "past_interactions")


@pytest.fixture(scope="module")
def world():
    """Cut at day 28. Ann clicked `a` 14 and 7 days ago, and applied to `b` 7 days ago, a day after it went up."""
    users = [("ann", "cook", 30, *BERLIN), ("bob", "", 50, "", ""), ("cy", "", "", "", ""), ("idle", "", "", "", "")]
    jobs = [
        ("a", "cook", 10, day(0), *BERLIN),
        ("b", "cook", 20, day(20), *HAMBURG),
        ("c", "nurse", 30, day(27), *BERLIN),
    ]
    events = [("ann", "a", "click", day(14)), ("ann", "a", "click", day(21)), ("ann", "b", "apply", day(21))]
    events += [("bob", "a", "click", day(27)), ("bob", "c", "delete", day(27)), ("cy", "c", "click", day(28) - 1)]
    tables = {
        "users": csv("user_id,title,pay,latitude,longitude", users),
        "items": csv("item_id,title,pay,created_at,latitude,longitude", jobs),
        "interactions": csv(EVENTS, [*events, ("ann", "c", "impression", day(26))]),
    }
    return build(tables, features={side: {"title": "text", "pay": "number"} for side in SIDES})


def retrieved_by(recommenders, fold, direction, queries, pool_rows):
    pool, entities = pool_of(fold, direction, pool_rows), fold.sides(direction)[0].take(queries)
    nothing = PairFilter.nothing(len(queries), len(pool))
    return pool, Retrieved(
        entities, {name: own.retriever(pool).retrieve(entities, nothing, 20) for name, own in recommenders.items()}
    )


def default_model(kind, **settings):
    return registry.class_of(kind)(ModelSettings(**settings))


def all_pairs(world, direction):
    """By (user, job), every feature's value by name."""
    fold = world.fold()
    recommenders = {name: fitted(default_model(name, prior=0, half_life_days=7), fold) for name in RECOMMENDERS}
    pool, retrieved = retrieved_by(recommenders, fold, direction, *(side.rows for side in fold.sides(direction)))
    pairs = shortlist(retrieved, 100)
    matrix = FeatureBuilder.of(pool).build(retrieved, pairs)
    users, jobs = (pairs.rows, pairs.columns) if direction == "jobs" else (pairs.columns, pairs.rows)
    names = [feature.name for feature in matrix.features]
    assert len(set(names)) == len(names)
    return {
        (world.users[user], world.items[job]): dict(zip(names, row.tolist(), strict=True))
        for user, job, row in zip(users, jobs, matrix.values, strict=True)
    }


@pytest.fixture(scope="module")
def features(world):
    return all_pairs(world, "jobs")


def assert_has(found, expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-5)


def decayed(half_life, *days_ago):
    return sum(0.5 ** (days / half_life) for days in days_ago)


def test_a_users_activity(features):
    week, month, long = (decayed(half_life, 14, 7, 7) for half_life in (7, 28, 182))
    expected = {
        "user events_1.05d": decayed(1.05, 14, 7, 7),
        "user events_7d": 1.25,
        "user events_28d": month,
        "user events_182d": long,
        "user trend": (week + 0.1) / (month + 0.4),
        "user long_trend": (month + 0.1) / (long + 0.6),
        "user apply_events": decayed(56, 7),
        "user apply_share": decayed(56, 7) / (decayed(56, 14, 7, 7) + 1),
        "user delete_events": 0,
        "user active_days_14d": decayed(14, 14, 7),
        "user active_days_84d": decayed(84, 14, 7),
        "user distinct": 2,
        "user repeats": 1.5,
        "user days_idle": 7,
        "user days_since_first": 14,
    }
    assert_has(features["ann", "a"], expected)
    assert_has(features["bob", "a"], {"user delete_events": decayed(56, 1), "user events_7d": decayed(7, 1)})


def test_a_users_habits_and_own_fields(features):
    total = decayed(84, 14, 7, 7)
    expected = {
        "user fresh_share": decayed(84, 7) / total,
        "user fresh_events": decayed(28, 7),
        "user old_share": 0,
        "user log_popularity": decayed(84, 14, 7) * log(3) / total,
        "user impressions": 1,
        "user number:pay": 30,
        "user tokens": 4,  # A word, a bucket of pay, and a cell in each of two grids.
    }
    assert_has(features["ann", "c"], expected)


def test_a_jobs_audience(features):
    expected = {
        "job age": 28,
        "job events_7d": decayed(7, 14, 7, 1),
        "job distinct": 2,
        "job users_1": decayed(7, 14, 1),
        "job users_4": decayed(28, 14, 1),
        "job new_users_1": decayed(7, 14, 1),
        "job users_per_day": 2 / 29,
        "job impressions": 0,
        "job number:pay": 10,
    }
    assert_has(features["idle", "a"], expected)
    assert_has(features["idle", "b"], {"job users_1": 0.5, "job new_users_1": 0})
    assert_has(features["idle", "c"], {"job impressions": 1, "job delete_events": decayed(56, 1)})


def test_target_encoding_leaves_the_job_itself_out(features):
    a, b, _ = np.log([3, 2, 2]) - np.log([3, 2, 2]).mean()
    assert_has(features["idle", "a"], {"job target_encoding:title": b / 11, "job tokens:title": 1})
    assert_has(features["idle", "b"], {"job target_encoding:title": a / 11})
    assert_has(features["idle", "c"], {"job target_encoding:title": 0})


def test_demand_is_relative_to_the_busiest_token(features):
    berlin = decayed(14, 14, 7, 1, 0)
    assert_has(features["idle", "a"], {"job demand:title": log(decayed(14, 14, 7, 7, 1) / berlin)})
    assert_has(features["idle", "c"], {"job demand:title": log(1 / berlin)})


def test_the_pairs_own_events(features):
    assert_has(features["ann", "a"], {"pair clicks": 2, "pair applies": 0, "pair days_since": 7, "pair days_shown": 0})
    assert_has(features["ann", "b"], {"pair clicks": 0, "pair applies": 1})
    assert_has(features["bob", "c"], {"pair deletes": 1, "pair days_since": 1})
    assert_has(features["ann", "c"], {"pair days_shown": 1, "pair days_since": MISSING})
    assert 2 <= features["ann", "c"]["pair days_since_shown"] < 3, "impressions are dated by their day"


def test_matches_with_the_profile_and_the_history(features):
    assert_has(features["ann", "b"], {"pair profile_match:title": log(4 / 2), "pair km_from_profile": 255.3})
    assert_has(features["ann", "c"], {"pair profile_match:title": 0, "pair history_share:title": 0})
    assert_has(features["ann", "a"], {"pair history_latest:title": 1 / 1.1})
    assert_has(features["bob", "b"], {"pair km_from_history": 255.3, "pair km_from_profile": MISSING})


def test_routines_compare_the_time_of_posting_with_the_users_events(features):
    """All of Ann's events were at the hour and on the weekday at which `a` was posted. `b` has the hour alone."""
    events = decayed(180, 14, 7, 7)
    hour, weekday = (3 * events + 10 * 3 / 24) / (10 * (events + 3)), (events + 3 / 7) / (events + 3)
    assert_has(features["ann", "a"], {"pair active_at_hour": hour, "pair active_on_weekday": weekday})
    assert_has(features["ann", "b"], {"pair active_at_hour": hour, "pair active_on_weekday": 3 / 7 / (events + 3)})
    assert_has(features["idle", "a"], {"pair active_at_hour": 1 / 24, "pair active_on_weekday": 1 / 7})


def test_each_recommender_gives_a_score_and_a_rank_even_for_a_pair_that_it_does_not_list(features):
    expected = {"pair score:past_interactions": 0.75, "pair rank:past_interactions": 1, "pair sources": 2}
    assert_has(features["ann", "a"], expected | {"pair score:popular": 1.25 * decayed(7, 14, 7, 1)})
    assert_has(features["ann", "c"], {"pair score:past_interactions": 0, "pair rank:past_interactions": 10_000})


def test_what_a_user_without_events_lacks_is_missing(features):
    lacking = (
        "user days_idle",
        "user fresh_share",
        "user number:pay",
        "pair history_share:title",
        "pair km_from_history",
    )
    assert_has(features["idle", "a"], dict.fromkeys(lacking, MISSING) | {"user events_7d": 0})


def test_both_directions_describe_a_pair_alike(world, features):
    for pair, of_push in all_pairs(world, "push").items():
        shared = {
            name: value for name, value in features[pair].items() if not name.startswith(("pair rank", "pair prior"))
        }
        assert_has(of_push, shared)


def test_a_rescorers_own_score_is_a_feature():
    fold = generated(layout="xing2016").fold()
    recommenders = {"trees": fitted(default_model("xgboost_baseline"), fold)}
    pool, retrieved = retrieved_by(recommenders, fold, "jobs", fold.users.rows[:300], fold.jobs.rows)
    block = retrieved.take(slice(100, 300))
    matrix, lists = FeatureBuilder.of(pool).build(block, shortlist(block, 20)), block.lists["trees"]
    assert len(np.unique(lists.scores[lists.best >= 0])) > 1
    np.testing.assert_array_equal(matrix.column(PREDICTION.of("trees")), lists.scores[lists.best >= 0])


@cache
def pinned_worlds(layout):
    cutoffs = [datetime.fromtimestamp(generated(layout=layout).timeline.cutoffs["test"], UTC)]
    return [
        build(tables, layout, folds={"cutoffs": cutoffs})
        for tables in (generated_tables(layout=layout), edited_future(layout))
    ]


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("layout", ["plain", "xing2016"])
def test_editing_events_after_the_cutoff_changes_no_feature(layout, direction):
    original, edited = pinned_worlds(layout)
    eval_set = original.eval_set("test", direction)

    def matrix(world, name):
        fold = world.fold(name)
        recommenders = {kind: fitted(default_model(kind), fold) for kind in ("popular", "item_knn", "concept_items")}
        pool, retrieved = retrieved_by(recommenders, fold, direction, eval_set.queries, eval_set.pool)
        return FeatureBuilder.of(pool).build(retrieved, shortlist(retrieved, 50)).values

    before = matrix(original, "test")
    assert len(before) > 100
    np.testing.assert_array_equal(matrix(edited, "test"), before)
    assert not np.array_equal(matrix(edited, "final"), matrix(original, "final")), "a fold that sees the edit changes"


def test_trees_find_their_features_by_name():
    age, pay, extra = (Feature(name, "trait", "") for name in ("age", "pay", "extra"))
    stump = Forest(
        np.array([[0, 1]], np.int32), np.float32([[0, 5]]), np.float32([[0, 0, -1, 1]]), np.float32([[0, 1]])
    )
    by_age = Linear(np.float32([1, 1]), np.float32([0, 0]), np.float32([2, 0]))
    trees = Trees([Stages(by_age, stump)], [age.name, pay.name], 10)
    reordered = FeatureMatrix([pay, extra, age], np.float32([[9, 0, 0], [1, 9, 9]]))
    np.testing.assert_allclose(trees.predict(reordered), [1, -1 + 2 * np.arcsinh(9)], rtol=1e-6)
    with pytest.raises(ValueError, match="'pair pay'"):
        trees.predict(FeatureMatrix([age, extra], reordered.values[:, :2]))
