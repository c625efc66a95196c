"""What holds for every kind of recommender in the registry, in both directions."""

import io
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest

from jobrec.models import registry
from jobrec.models.recommenders.fm.training import Trainer
from jobrec.pipeline.data.history import ALL_EVENTS
from jobrec.pipeline.names import DIRECTIONS
from jobrec.pipeline.numeric.arrays import Sparse
from jobrec.pipeline.numeric.sparse import from_pairs
from jobrec.pipeline.rules.pair_filter import PairFilter
from tests.worlds import EVENTS, build, csv, day, generated, generated_tables

DEPTH = 20
SMALL_FM = {"factors": 4, "max_epochs": 2, "negatives": 32, "device": "cpu"}

pytestmark = [pytest.mark.parametrize("kind", registry.RECOMMENDERS), pytest.mark.parametrize("direction", DIRECTIONS)]


def pinned(tables, layout):
    *_, tune, test, _ = (datetime.fromtimestamp(at, UTC) for at in generated(layout=layout).timeline.cutoffs.values())
    return build(tables, layout, folds={"cutoffs": [tune, test]}, fm=SMALL_FM)


def edited_future(layout):
    """The generated export, with other users, jobs, types and times in the events after the cutoff, and fewer."""
    tables, original, random = generated_tables(layout=layout), generated(layout=layout), np.random.default_rng(0)
    cutoff = original.timeline.cutoffs["test"]
    separator, cutoff = (",", str(np.datetime64(cutoff, "s"))) if layout == "plain" else ("\t", str(cutoff))
    events = pd.read_csv(io.StringIO(tables["interactions"]), sep=separator, dtype=str)
    past, future = events[events.created_at < cutoff], events[events.created_at >= cutoff].iloc[:-200].copy()
    future["user_id"] = random.choice(original.users, len(future))
    future["item_id"] = random.choice(original.items, len(future))
    future["interaction_type"] = random.permutation(future.interaction_type.to_numpy())
    future.loc[future.index[:100], "created_at"] = cutoff
    return {**tables, "interactions": pd.concat([future, past]).to_csv(sep=separator, index=False)}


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
    return pinned(generated_tables(layout=layout) if name == layout else edited_future(layout), layout)


def model_of(kind, threads=1):
    return resolve_name(registry.location(kind))(registry.model_settings(world("plain").settings, kind), threads)


def home(kind):
    """The name of a generated world that has the input which this kind needs."""
    return next(name for name in ("plain", "xing2016") if not model_of(kind).missing_input(world(name).fold()))


def fit(name, fold_name, kind, threads=1):
    source = world(name)
    fold = source.fold(fold_name)
    model = model_of(kind, threads)
    if kind not in registry.FACTORIZED:
        return model, model.fit(fold), fold
    trainer = Trainer(fold, source.settings.fm, source.settings.seed, with_tokens=kind != "mf")
    earlier = fit(name, "validation-00", kind)[1] if fold_name == "test" and source.timeline.validation else None
    return model, trainer.fit({d: source.prior(fold_name, d) for d in DIRECTIONS}, source.dataset.closes, earlier), fold


fitted = cache(fit)


def recommend(kind, direction, eval_set, name=None, fold_name="test", fit=fitted):
    name = name or home(kind)
    model, state, fold = fit(name, fold_name, kind)
    return model.recommend(state, fold, direction, eval_set, world(name).prior(fold_name, direction), DEPTH)


@cache
def warm_quest(kind, direction):
    """Targets with a history, so that every kind has something to list."""
    source = world(home(kind))
    querying, _ = source.fold("test").sides(direction)
    queries = np.argsort(-querying.events.sizes, kind="stable")[:60]
    return quest_for(kind, np.sort(queries), direction)


def quest_for(kind, queries, direction):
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
    for eval_set in (world(home(kind)).eval_set("test", direction), warm_quest(kind, direction)):
        lists, scorer = recommend(kind, direction, eval_set)
        assert_well_formed(lists, eval_set)
        assert np.isfinite(every_pair(scorer, eval_set)).all()


def test_barred_pairs_are_never_listed(kind, direction):
    eval_set = warm_quest(kind, direction)
    free, _ = recommend(kind, direction, eval_set)
    rows, ranks = np.nonzero(free.best[:, :2] >= 0)
    assert len(rows)
    eval_set = replace(
        eval_set, pair_filter=PairFilter.of(from_pairs(rows, free.best[rows, ranks], eval_set.ground_truth.shape))
    )
    assert_well_formed(recommend(kind, direction, eval_set)[0], eval_set)


def test_pair_rules_hold_before_the_cut(kind, direction):
    """A rule that parts the rows into three groups gives the same lists as naming every pair that it bars."""
    eval_set = warm_quest(kind, direction)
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
    eval_set = warm_quest(kind, direction)
    again = recommend(kind, direction, eval_set, fit=lambda *which: fitted(*which, threads=2))
    assert_identical(recommend(kind, direction, eval_set), again, eval_set)


def test_cold_targets_and_no_targets_are_served(kind, direction):
    querying, _ = world(home(kind)).fold("test").sides(direction)
    cold = np.flatnonzero(querying.events.sizes == 0)[:20]
    assert len(cold)
    for eval_set in (quest_for(kind, cold, direction), quest_for(kind, cold[:0], direction)):
        assert_well_formed(recommend(kind, direction, eval_set)[0], eval_set)


def test_a_fold_with_no_past_is_served(kind, direction):
    """A log shorter than a horizon has nothing before its test fold."""
    eval_set = world("one day").eval_set("test", direction)
    assert bool(len(eval_set.queries)) == (direction == "jobs"), "no posting is up yet"
    assert_well_formed(recommend(kind, direction, eval_set, "one day")[0], eval_set)


def test_an_empty_pool_gives_empty_lists(kind, direction):
    eval_set = warm_quest(kind, direction)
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
    for eval_set in (original.eval_set("test", direction), warm_quest(kind, direction)):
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


def test_a_target_that_arrives_later_scores_as_a_known_one_with_its_features_and_no_events(kind, direction):
    querying, ranked = world(home(kind)).fold("test").sides(direction)
    shown = world(home(kind)).fold("test").users.impressions.matrix(ALL_EVENTS)
    idle = (querying.events.sizes == 0) & (shown.sum(axis=int(direction == "jobs")) == 0)
    eval_set = quest_for(kind, np.flatnonzero(idle)[:20], direction)
    model, state, _ = fitted(home(kind), "test", kind)
    known, pool = querying.take(eval_set.queries), ranked.take(eval_set.pool)
    later = replace(known, rows=np.full(len(known), NEW, np.int32), given=known.features)
    prepared = model.prepare(model.rows(state, pool), np.ones(len(pool)))
    one, other = (
        model.search(state, queries, pool, prepared, eval_set.pair_filter, DEPTH) for queries in (known, later)
    )
    assert len(known)
    np.testing.assert_array_equal(one[0].best, other[0].best)
    np.testing.assert_array_equal(one[0].scores, other[0].scores)
