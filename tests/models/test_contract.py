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
from jobrec.models.fm.training import Trainer
from jobrec.pipeline.arrays import Sparse, from_pairs, lookup
from jobrec.pipeline.names import DIRECTIONS
from tests.worlds import EVENTS, build, csv, day, generated, generated_tables

DEPTH = 20
SMALL_FM = {"factors": 4, "max_epochs": 2, "negatives": 32, "device": "cpu"}

pytestmark = [pytest.mark.parametrize("kind", registry.RECOMMENDERS), pytest.mark.parametrize("direction", DIRECTIONS)]


def pinned(tables):
    cutoff = datetime.fromtimestamp(generated().timeline.cutoffs["test"], UTC)
    return build(tables, folds={"cutoffs": [cutoff]}, fm=SMALL_FM)


def edited_future():
    """The generated export, with other users, jobs, types and times in the events after the cutoff, and fewer."""
    tables, random = dict(generated_tables()), np.random.default_rng(0)
    events = pd.read_csv(io.StringIO(tables["interactions"]), dtype=str)
    cutoff = str(np.datetime64(generated().timeline.cutoffs["test"], "s"))
    past, future = events[events.created_at < cutoff], events[events.created_at >= cutoff].iloc[:-200].copy()
    future["user_id"] = random.choice(generated().users, len(future))
    future["item_id"] = random.choice(generated().items, len(future))
    future["interaction_type"] = random.permutation(future.interaction_type.to_numpy())
    future.loc[future.index[:300], "created_at"] = cutoff
    return tables | {"interactions": pd.concat([future, past]).to_csv(index=False)}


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


@cache
def world(name):
    if name == "three jobs":
        return build(three_jobs(), fm=SMALL_FM, features={"users": {"title": "text"}, "items": {"title": "text"}})
    return pinned(edited_future() if name == "edited" else generated_tables())


def fit(name, fold_name, kind, threads=1):
    source = world(name)
    fold = source.fold(fold_name)
    model = resolve_name(registry.location(kind))(registry.model_settings(source.settings, kind), threads)
    if kind not in registry.FACTORIZED:
        return model, model.fit(fold), fold
    trainer = Trainer(fold, source.settings.fm, source.settings.seed, with_tokens=kind != "mf")
    return model, trainer.fit({d: source.prior(fold_name, d) for d in DIRECTIONS}, source.log.closes), fold


fitted = cache(fit)


def recommend(kind, direction, quest, name="generated", fold_name="test", fit=fitted):
    model, state, fold = fit(name, fold_name, kind)
    return model.recommend(state, fold, direction, quest, world(name).prior(fold_name, direction), DEPTH)


@cache
def warm_quest(direction):
    """Targets with a history, so that every kind has something to list."""
    source = world("generated")
    targeted, _ = source.fold("test").sides(direction)
    targets = np.argsort(-targeted.events.sizes, kind="stable")[:60]
    return quest_for(np.sort(targets), direction)


def quest_for(targets, direction):
    quest = world("generated").quest("test", direction)
    nothing = Sparse((len(targets), len(quest.pool)), dtype=np.float32)
    return replace(quest, targets=targets.astype(np.int32), barred=nothing, truth=nothing)


def assert_well_formed(lists, quest):
    assert lists.best.shape == lists.scores.shape == (len(quest.targets), DEPTH)
    for best, scores in zip(lists.best, lists.scores, strict=True):
        size = (best >= 0).sum()
        assert (best[size:] == -1).all()
        assert len(set(best[:size])) == size
        assert (best < len(quest.pool)).all()
        assert np.isfinite(scores[:size]).all()
        assert (np.diff(scores[:size]) <= 0).all()
    rows, ranks = np.nonzero(lists.best >= 0)
    assert not lookup(quest.barred, rows, lists.best[rows, ranks]).any()


def every_pair(product, quest):
    return product.pairs(*np.indices((len(quest.targets), len(quest.pool)), np.int32).reshape(2, -1))


def assert_identical(one, other, quest):
    np.testing.assert_array_equal(one[0].best, other[0].best)
    np.testing.assert_array_equal(one[0].scores, other[0].scores)
    np.testing.assert_array_equal(every_pair(one[1], quest), every_pair(other[1], quest))


def test_lists_are_sorted_distinct_finite_and_from_the_pool(kind, direction):
    for quest in (world("generated").quest("test", direction), warm_quest(direction)):
        lists, product = recommend(kind, direction, quest)
        assert_well_formed(lists, quest)
        assert np.isfinite(every_pair(product, quest)).all()


def test_barred_pairs_are_never_listed(kind, direction):
    quest = warm_quest(direction)
    free, _ = recommend(kind, direction, quest)
    rows, ranks = np.nonzero(free.best[:, :2] >= 0)
    assert len(rows)
    quest = replace(quest, barred=from_pairs(rows, free.best[rows, ranks], quest.barred.shape))
    assert_well_formed(recommend(kind, direction, quest)[0], quest)


def test_a_second_fit_on_two_threads_gives_the_same_lists(kind, direction):
    quest = warm_quest(direction)
    again = recommend(kind, direction, quest, fit=lambda *which: fitted(*which, threads=2))
    assert_identical(recommend(kind, direction, quest), again, quest)


def test_cold_targets_and_no_targets_are_served(kind, direction):
    targeted, _ = world("generated").fold("test").sides(direction)
    cold = np.flatnonzero(targeted.events.sizes == 0)[:20]
    assert len(cold)
    for quest in (quest_for(cold, direction), quest_for(cold[:0], direction)):
        assert_well_formed(recommend(kind, direction, quest)[0], quest)


def test_an_empty_pool_gives_empty_lists(kind, direction):
    quest = warm_quest(direction)
    quest = replace(quest, pool=quest.pool[:0], barred=quest.barred[:, :0], truth=quest.truth[:, :0])
    assert (recommend(kind, direction, quest)[0].best == -1).all()


def test_editing_events_after_the_cutoff_changes_no_score(kind, direction):
    original, edited = world("generated"), world("edited")
    assert (original.users, original.items) == (edited.users, edited.items)
    assert (original.log.by_user.sizes != edited.log.by_user.sizes).any()
    for quest in (original.quest("test", direction), warm_quest(direction)):
        assert_identical(recommend(kind, direction, quest), recommend(kind, direction, quest, "edited"), quest)


def test_closed_and_applied_jobs_are_absent_and_nothing_pads_a_list(kind, direction):
    source = world("three jobs")
    quest = source.quest("final", direction)
    lists, _ = recommend(kind, direction, quest, "three jobs", "final")
    assert_well_formed(lists, quest)
    lists = lists.filled(np.arange(len(quest.pool)), quest.barred)
    rows, ranks = np.nonzero(lists.best >= 0)
    sides = quest.targets[rows], quest.pool[lists.best[rows, ranks]]
    users, jobs = sides if direction == "jobs" else sides[::-1]
    listed = sorted((source.users[user], source.items[job]) for user, job in zip(users, jobs, strict=True))
    assert listed == [("ann", "c"), *((user, job) for user in ("bob", "cy", "no-profile") for job in "abc")]
