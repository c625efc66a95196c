"""Which changes between two exports an update takes in, and which call for a full run."""

import pyarrow as pa
import pytest

from jobrec.models.ranking.continuity import why_retrain
from tests.worlds import EVENTS, build, csv, day

JOBS = [(f"j{n}", ("cook", "nurse", "welder")[n % 3], day(0)) for n in range(12)]
USERS = [(f"u{n}", ("cook", "nurse", "welder")[n % 3]) for n in range(9)]
LOG = [(f"u{n % 9}", f"j{n % 12}", "click", day(n / 4)) for n in range(104)]
NOBODY = pa.array([], pa.string())
OLD = 100  # The published model saw this many of the events: one day less.


def fold_of(events=LOG, users=USERS, jobs=JOBS, header="item_id,title,created_at"):
    tables = {"users": csv("user_id,title", users), "items": csv(header, jobs), "interactions": csv(EVENTS, events)}
    return build(tables, features={"users": {"title": "text"}, "items": {"title": "text"}}).fold()


def edited(at, *event):
    return [*LOG[:at], *([(*event, LOG[at][3])] if event else []), *LOG[at + 1 :]]


@pytest.fixture(scope="module")
def old():
    return fold_of(LOG[:OLD])


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"events": LOG[::-1], "users": [("new", "cook"), *USERS[::-1]], "jobs": [("new", "actor", day(25)), *JOBS]},
        {"events": [*LOG, ("u1", "j2", "apply", day(23))]},  # A late arrival.
        {"events": edited(97, "u0", "j0", "bookmark")},
        {"events": LOG[4:]},  # An export of the last 25 days.
        {"users": USERS[1:]},
        {"jobs": [("j0", "head cook", day(0)), *JOBS[1:-1]]},
    ],
)
def test_an_update_takes_in_what_a_night_brings(old, change):
    assert why_retrain(old, fold_of(**change), old.cutoff, NOBODY) is None


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"events": edited(0, "u0", "j0", "apply")}, "older events were edited"),
        ({"events": edited(40, "u4", "j5", "click")}, "older events were edited"),
        ({"events": edited(40)}, "older events were edited"),
        ({"events": [*LOG, ("u1", "j2", "apply", day(3))]}, "older events were edited"),
        ({"events": LOG[80:]}, "the log now starts at"),
        ({"users": USERS[4:]}, "with their users or postings"),
        ({"events": LOG[:60]}, "before the published one did"),
        ({"events": [(*LOG[n % 104][:3], day(n / 4)) for n in range(130)]}, "over 7 days behind"),
        (
            {"jobs": [(*job, "ab"[n % 2]) for n, job in enumerate(JOBS)], "header": "item_id,title,created_at,shift"},
            "column shift is new",
        ),
    ],
)
def test_other_changes_call_for_a_full_run(old, change, why):
    assert why in why_retrain(old, fold_of(**change), old.cutoff, NOBODY)


def test_the_first_user_may_leave_and_an_account_may_turn_out_to_be_a_crawler(old):
    early = fold_of([("early", "j0", "click", day(-9)), *LOG[:OLD]], [*USERS, ("early", "cook")])
    assert why_retrain(early, fold_of(), early.cutoff, NOBODY) is None
    without = fold_of([event for event in LOG if event[0] != "u1"])
    assert why_retrain(old, without, old.cutoff, pa.array(["u1"])) is None
    assert why_retrain(old, without, old.cutoff, NOBODY)
