"""Where a log ends, which clock it runs by, and which postings are up. The usual log has 40 days and 60 users."""

from datetime import UTC, datetime

import numpy as np
import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.evaluation.eval_sets import final_jobs
from jobrec.pipeline.names import DAY
from tests.pipeline.test_eval_sets import named
from tests.worlds import EVENTS, build, csv, day

END = day(39.9) + 1
USUAL = [(f"u{n % 60}", f"j{n // 20}", "click", n / 10) for n in range(400)]
LONG_AFTER = day(500)


def world_of(events=(), jobs=(), now=LONG_AFTER, **settings):
    """Jobs are (id, posted, closes), in days. The usual ones are posted every other day, and stay for 30."""
    jobs = [*((f"j{n}", 2 * n, 2 * n + 30) for n in range(20)), ("lasting", 0, None), *jobs]
    tables = {
        "users": csv("user_id", [f"u{n}" for n in range(60)]),
        "items": csv(
            "item_id,created_at,closes_at", [(j, *("" if d is None else day(d) for d in at)) for j, *at in jobs]
        ),
        "interactions": csv(EVENTS, [(*event, day(when)) for *event, when in (*USUAL, *events)]),
    }
    return build(tables, now=now, **settings)


def tail(users, job, start):
    return [(f"u{n}", job, "click", start + n / 100) for n in range(users)]


def listed(world):
    eval_set = world.eval_set()
    everyone = np.arange(len(eval_set.pool))
    return {
        world.items[row] for row in eval_set.pool[~eval_set.pair_filter.excludes(np.full(len(everyone), 59), everyone)]
    }


@pytest.mark.parametrize(
    "strays",
    [
        tail(1, "lasting", 43),
        tail(1, "lasting", 69),
        tail(5, "lasting", 69),
        tail(15, "j19", 400),
        [("u1", "lasting", "click", 69 + n / 100) for n in range(80)],
        [(f"u{n}", "lasting", "click", 50 + 9 * n) for n in range(20)],
        [("nobody", "lasting", "click", 41), ("u1", "nothing", "click", 41)],
    ],
    ids=["days", "weeks", "a few users", "on closed postings", "one busy user", "scattered", "rejected rows"],
)
def test_stray_events_do_not_move_the_end(strays):
    world = world_of(strays)
    assert world.timeline == world_of().timeline
    assert world.rejects.rows.sum() == len(strays)


@pytest.mark.parametrize(
    ("events", "now"),
    [(tail(30, "lasting", 450), LONG_AFTER), (tail(4, "new", 450), LONG_AFTER), (tail(4, "lasting", 60), day(61))],
    ids=["many users", "new postings", "today"],
)
def test_real_events_after_a_long_pause_do(events, now):
    assert world_of(events, [("new", 449, None)], now).timeline.log_end == day(events[-1][3]) + 1


def test_a_few_clicks_today_do_not_revive_history_but_new_postings_do():
    assert world_of(tail(4, "lasting", 450), now=day(451)).timeline == world_of().timeline
    timeline = world_of(jobs=[(f"new{n}", 70 + n, None) for n in range(5)], now=day(80)).timeline
    assert (timeline.clock, timeline.log_end) == ("real", END)


def test_nobody_can_act_next_week_but_local_times_may_run_ahead():
    assert world_of(tail(50, "lasting", 41.5), now=day(40)).timeline.log_end == END
    assert world_of(tail(1, "lasting", 40.5), now=day(40)).timeline.log_end == END
    assert world_of(tail(10, "lasting", 40.3), now=day(40)).timeline.as_of == day(40.39) + 1


def test_an_application_that_is_set_aside_still_rules_its_pair_out():
    assert listed(world_of()) - listed(world_of([("u59", "lasting", "apply", 69)])) == {"lasting"}


@pytest.mark.parametrize(
    ("now", "settings", "clock", "as_of"),
    [
        (day(69), {}, "real", day(69)),
        (day(70), {}, "history", END),
        (day(70), {"as_of": "now"}, "real", day(70)),
        (day(41), {"as_of": datetime.fromtimestamp(day(90), UTC)}, "fixed", day(90)),
    ],
)
def test_the_clock(now, settings, clock, as_of):
    timeline = world_of(now=now, **settings).timeline
    assert (timeline.clock, timeline.as_of, timeline.log_end) == (clock, as_of, END)


def test_a_plan_expires_when_its_log_turns_old_and_that_of_history_never():
    assert (world_of(now=day(41)).plan.expires, world_of().plan.expires) == (END + 30 * DAY, None)


def test_an_earlier_time_sees_nothing_after_it():
    world = world_of(as_of=datetime.fromtimestamp(day(20.05), UTC), checks={"max_dropped": 0})
    assert (world.timeline.log_end, world.dataset.by_user.sizes.sum()) == (day(20) + 1, 201)
    assert listed(world) == {"lasting", *(f"j{n}" for n in range(11))}
    with pytest.raises(InputError, match="before the first event"):
        world_of(as_of=datetime.fromtimestamp(day(-1), UTC))


def test_under_the_real_clock_lists_hold_what_is_open_now():
    world = world_of(jobs=[("since", 50, None), ("gone since", 45, 55), ("scheduled", 61, None)], now=day(59))
    assert listed(world) == {"lasting", "since", *(f"j{n}" for n in range(15, 20))}
    assert set(named(world, "final", "push")[0]) == {"since", "j17", "j18", "j19"}
    assert world.fold().jobs.age_days()[world.items.index("since")] > -1, "it is scored as a new posting"


@pytest.mark.parametrize(
    ("closes", "posted", "rules", "expected"),
    [(41.5, 41.7, {}, day(41.5) + 1), (41.9, 41.7, {}, day(41.7)), (None, 99, {"max_age_days": 29.25}, day(41.25) + 1)],
)
def test_the_next_change_is_the_first_closing_opening_or_ageing(closes, posted, rules, expected):
    world = world_of(jobs=[("a", 30, closes), ("b", posted, None)], now=day(41), rules=rules)
    jobs = final_jobs(world.dataset, world.availability, day(41))
    assert world.availability.take(jobs).next_change(day(41)) == expected


@pytest.mark.parametrize("ahead", [[90], [41], [43, 45], [45] * 12], ids=["far", "tomorrow", "two", "a batch"])
def test_scheduled_postings_are_in_no_list_of_history(ahead):
    world = world_of(
        [("u1", "s0", "click", 39 + n / 10) for n in range(4)],
        [(f"s{n}", posted, None) for n, posted in enumerate(ahead)],
    )
    assert not any(job.startswith("s") for job in (*listed(world), *named(world, "final", "push")[0]))


def test_postings_that_go_on_after_a_historical_log_are_up_in_every_fold():
    jobs = [(f"s{n}", 40 + n, None) for n in range(6)]
    world = world_of(jobs=[*jobs, ("far", 90, None)])
    assert listed(world) - listed(world_of()) == {job for job, _, _ in jobs}
    assert "j18" in named(world, "test", "jobs")[1]
    assert "j18" not in named(world_of(jobs=jobs, now=day(42)), "test", "jobs")[1]
