"""Logs here end just before day 28, so the test fold is cut at day 21."""

import numpy as np
import pytest

from jobrec.pipeline.evaluation.eval_sets import directions
from tests.worlds import EVENTS, build, csv, day, generated

USERS = ["ann", "bob", "cy"]


def world_of(jobs=(), events=(), users=USERS, tables=None, **settings):
    """Jobs are (id, posted, closes) and events are (user, job, type, day). Ann clicks `old` at both ends."""
    jobs = [(job, *("" if at is None else day(at) for at in dates)) for job, *dates in [("old", -1, None), *jobs]]
    log = [("ann", "old", "click", day(0)), ("ann", "old", "click", day(28) - 1)]
    log += [(*event, day(when)) for *event, when in events]
    given = {"users": csv("user_id", users), "items": csv("item_id,created_at,closes_at", jobs)}
    return build(given | {"interactions": csv(EVENTS, log)} | (tables or {}), **settings)


def named(world, fold, direction):
    """The ids of the targets, and of the pool."""
    eval_set, sides = world.eval_set(fold, direction), (world.users, world.items)
    own, other = sides if direction == "jobs" else sides[::-1]
    return [own[row] for row in eval_set.queries], [other[row] for row in eval_set.pool]


def pairs(world, fold, direction, matrix):
    queries, pool = named(world, fold, direction)
    eval_set = world.eval_set(fold, direction)
    rows, columns = (eval_set.pair_filter.pairs if matrix == "barred" else eval_set.ground_truth).nonzero()
    return {(queries[row], pool[column]) for row, column in zip(rows, columns, strict=True)}


def test_a_job_is_open_from_its_posting_to_its_closing():
    world = world_of([("closed", 0, 20), ("closing", 0, 27), ("new", 22, 40)])
    assert named(world, "test", "jobs")[1] == ["old", "closing"]
    assert named(world, "final", "jobs")[1] == ["old", "new"]


def test_an_undated_job_opens_at_its_first_event():
    world = world_of([("early", None, None), ("late", None, None)], [("bob", "early", 1, 5), ("bob", "late", 1, 23)])
    assert named(world, "test", "jobs")[1] == ["old", "early"]
    assert named(world, "final", "push")[0] == ["late"]
    assert np.isnan(world.fold("test").jobs.posted).tolist() == [False, False, True]


def test_earlier_targets_are_the_users_with_a_reachable_positive_event():
    events = [("bob", "old", "delete", 22), ("cy", "closed", "click", 22), ("cy", "old", "click", 20)]
    world = world_of([("closed", 0, 20)], events)
    assert named(world, "test", "jobs")[0] == ["ann"]
    assert named(world, "final", "jobs")[0] == USERS
    assert pairs(world, "test", "jobs", "truth") == {("ann", "old")}
    assert pairs(world, "final", "jobs", "truth") == set()


def test_only_events_before_the_cutoff_bar_a_pair_and_a_barred_pair_is_never_true():
    events = [("ann", "a", "apply", 3), ("ann", "a", "click", 22), ("ann", "b", "delete", 4), ("ann", "c", "apply", 22)]
    world = world_of([(job, 0, None) for job in "abc"], events)
    assert pairs(world, "test", "jobs", "barred") == {("ann", "a"), ("ann", "b")}
    assert pairs(world, "test", "jobs", "truth") == {("ann", "old"), ("ann", "c")}
    assert pairs(world, "final", "jobs", "barred") == {("ann", job) for job in "abc"}


def test_rules_and_blocked_pairs_bar_in_both_directions():
    events = [("ann", "new", "apply", 25), ("bob", "new", "impression", 25)]
    blocked = {"blocked": "user_id,item_id\ncy,new\n"}
    world = world_of([("new", 24, None)], events, tables=blocked, rules={"exclude": ["impression"]})
    assert pairs(world, "final", "jobs", "barred") == {("bob", "new"), ("cy", "new")}
    assert pairs(world, "final", "push", "barred") == {("new", "bob"), ("new", "cy")}


def test_earlier_folds_ask_for_candidates_for_the_last_horizons_postings_as_final_does():
    jobs = [("older", 13, None), ("then", 15, None), ("closed", 15, 20), ("now", 22, None)]
    world = world_of(jobs, [("ann", "then", "click", 16), ("ann", "then", "apply", 23)])
    assert (named(world, "test", "push")[0], named(world, "final", "push")[0]) == (["then"], ["now"])
    assert pairs(world, "test", "push", "truth") == {("then", "ann")}


def test_validation_folds_also_ask_about_postings_that_are_yet_to_arrive_as_the_saved_model_is_asked():
    world = world_of([("older", 6, None), ("then", 13, None), ("next", 15, None)], [("bob", "then", "click", 16)])
    assert named(world, world.timeline.validation[-1], "push")[0] == ["then", "next"]


@pytest.mark.parametrize(
    ("queries", "earlier"), [(["ahead"], ["now"]), (["now"], ["then"]), (["ahead", "now"], ["then", "now"])]
)
def test_named_postings_are_matched_by_whether_they_have_events(queries, earlier):
    jobs, events = (
        [("then", 15, None), ("now", 22, None), ("ahead", 30, None)],
        [("bob", "then", 1, 16), ("bob", "now", 1, 23)],
    )
    world = world_of(jobs, events, tables={"target_items": csv("item_id", queries)})
    assert (named(world, "test", "push")[0], set(named(world, "final", "push")[0])) == (earlier, set(queries))


@pytest.mark.parametrize(("never_active", "cold"), [(0, 0), (10, 5), (40, 20)])
def test_a_push_pool_has_users_without_history_in_finals_proportion(never_active, cold):
    early, late = ["ann", *(f"early{n}" for n in range(19))], [f"late{n}" for n in range(20)]
    events = [(user, "old", "click", 1) for user in early] + [(user, "new", "click", 23) for user in late]
    world = world_of([("new", 20, None)], events, [*early, *late, *(f"idle{n}" for n in range(never_active))])
    queries, pool = named(world, "test", "push")
    assert (queries, pool[:20], len(pool)) == (["new"], early, 20 + cold)
    assert pairs(world, "test", "push", "truth") == {("new", user) for user in pool if user in late}


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ([], ["jobs", "push"]),
        (["target_users"], ["jobs"]),
        (["target_items"], ["push"]),
        (["target_users", "target_items"], ["jobs", "push"]),
    ],
)
def test_one_target_file_alone_asks_for_its_own_list(files, wanted):
    texts = {"target_users": "user_id\nbob\n", "target_items": "item_id\nold\n"}
    world = world_of(tables={name: texts[name] for name in files})
    assert directions(world.dataset, world.settings) == wanted


def test_target_files_limit_both_sides_of_final_alone():
    tables = {"target_users": "user_id\nbob\nno-profile\nbob\n", "target_items": "item_id\na\nclosed\nunknown\n"}
    world = world_of([("a", 0, None), ("closed", 0, 9)], tables=tables)
    assert named(world, "final", "jobs") == (["bob", "no-profile"], ["a"])
    assert named(world, "final", "push") == (["a"], ["bob", "no-profile"])
    assert named(world, "test", "jobs") == (["ann"], ["old", "a"])
    assert world.rejects.item_id.tolist() == ["unknown"]


def test_earlier_targets_are_sampled_down_the_same_way_each_time():
    users = [f"u{n}" for n in range(50)]
    world = world_of([], [(user, "old", 1, 22) for user in users], ["ann", *users], folds={"max_targets": 10})
    assert len(set(named(world, "test", "jobs")[0])) == 10
    assert named(world, "test", "jobs") == named(world, "test", "jobs")
    assert len(named(world, "final", "jobs")[0]) == 51


def test_no_fold_sees_an_event_or_impression_from_after_its_cutoff():
    world = generated()
    for name, cutoff in world.timeline.cutoffs.items():
        fold = world.fold(name)
        for history in (fold.users.events, fold.users.impressions, fold.jobs.events):
            assert history.time[history.entries()[1]].max() < cutoff
