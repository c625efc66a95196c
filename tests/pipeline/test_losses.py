"""Dropped events, crawlers, and rows that a snapshot withdraws."""

import numpy as np
import pyarrow as pa
import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.joining.crawlers import beyond_repeats
from jobrec.pipeline.joining.snapshots import withdrawn
from tests.pipeline.test_eval_sets import named
from tests.worlds import EVENTS, build, csv, day

USERS, JOBS = [f"u{n}" for n in range(100)], [f"{n:04}" for n in range(50)]
USUAL = [(USERS[n % 100], JOBS[n * 7 % 47], "click", day(n / 25)) for n in range(1000)]


def world_of(events=USUAL, users=None, items=None, checks=None, **settings):
    tables = {"users": users or csv("user_id", [*USERS, "bot", "bot2"]), "items": items or csv("item_id", JOBS)}
    return build(
        tables | {"interactions": csv(EVENTS, events)}, checks={"max_dropped": 0.2} | (checks or {}), **settings
    )


def respelled(user=str, job=str, every=2):
    return [(user(u), job(j), *rest) if n % every == 0 else (u, j, *rest) for n, (u, j, *rest) in enumerate(USUAL)]


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        (respelled(user=str.upper), r"500 of 1,000 events \(50%\).*letter case: the events have 'U0' for 'u0'"),
        (respelled(user=str.upper, every=1), r"\(100%\).*letter case"),
        (respelled(job=lambda job: str(int(job))), "item_id .*leading zeros"),
        (respelled(job=lambda job: f"{job}.0"), "decimal point"),
        (respelled(job=lambda job: f"job-{job}"), "a prefix"),
        (respelled(user=lambda user: ""), "no user_id"),
        (respelled(user=lambda user: f"{user}x"), "not among the users"),
        (respelled(job=lambda job: f"9{job}"), r"only open jobs.*checks\.allow_absent_postings"),
        (respelled(job=lambda job: "1.00928E+12", every=999), r"line 2: item_id '1.00928E\+12' was rounded"),
        ([*USUAL, *((*event[:3], event[3] + 10**9) for event in USUAL[:400])], "in the future"),
        (
            [*USUAL[:900], *((user, "new", kind, at + day(3) - day(0)) for user, _, kind, at in USUAL[820:])],
            "events since",
        ),
    ],
)
def test_a_large_loss_stops_the_run_with_its_cause(events, cause):
    with pytest.raises(InputError, match=cause):
        world_of(events)


def test_the_bound_is_a_setting():
    events = respelled(user=str.upper, every=10)
    assert world_of(events).dataset.by_user.sizes.sum() == 900
    with pytest.raises(InputError, match=r"checks\.max_dropped \(0.05\)"):
        world_of(events, checks={"max_dropped": 0.05})


def test_allowing_absent_postings_hides_no_other_loss():
    allowed = {"allow_absent_postings": True}
    assert world_of(respelled(job=lambda job: f"9{job}"), checks=allowed).dataset.by_user.sizes.sum() == 500
    with pytest.raises(InputError, match="leading zeros"):
        world_of(respelled(job=lambda job: str(int(job))), checks=allowed)


def test_ids_that_a_spreadsheet_merged_and_wrote_out_are_refused():
    with pytest.raises(InputError, match="50 rows share 5 ids such as '1009280000000'"):
        world_of(items=csv("item_id", [1009280000000 + n // 10 * 10**7 for n in range(50)]))


def crawl(account, count, first, last):
    return [(account, JOBS[n % 50], "click", day(at)) for n, at in enumerate(np.linspace(first, last, count))]


@pytest.mark.parametrize(
    "crawled",
    [
        crawl("bot", 6000, 38, 39),
        crawl("bot", 300, 0, 39),
        crawl("bot", 900, 40, 60),
        crawl("unlisted", 6000, 0, 39),
        crawl("bot", 3000, 0, 39) + crawl("bot2", 500, 0, 39),
    ],
    ids=["a burst", "slow", "after the log", "with no profile", "two"],
)
def test_crawlers_change_neither_the_log_nor_the_folds(crawled):
    clean, world = world_of(), world_of([*USUAL, *crawled])
    assert world.timeline == clean.timeline
    assert np.array_equal(world.dataset.by_job.time, clean.dataset.by_job.time)
    assert np.array_equal(world.dataset.by_user.sizes, clean.dataset.by_user.sizes)
    assert world.plan.crawlers.to_pylist() == sorted({event[0] for event in crawled})
    assert world.plan.crawler_share == len(crawled) / (len(crawled) + 1000)


def test_a_keen_user_is_kept_but_cannot_make_a_job_popular():
    world = world_of([*USUAL, *(("bot", "0049", "click", day(30 + n / 10)) for n in range(90))])
    assert (world.dataset.by_user.sizes[100], world.dataset.by_job.sizes[49]) == (90, 10)


def test_repeats_are_counted_as_a_plain_loop_counts_them():
    events = np.random.default_rng(0).integers(0, 4, (500, 3)).tolist()
    assert beyond_repeats(*np.array(events).T, 3).tolist() == [
        events[:n].count(own) >= 3 for n, own in enumerate(events)
    ]


def series(*files):
    """The withdrawn ones of 100 ids. A file is a name and a range of ids."""
    named = [(name, pa.chunked_array([list(map(str, ids))], pa.string())) for name, ids in files]
    return np.flatnonzero(withdrawn(named, pa.chunked_array([list(map(str, range(100)))]), "items", None)).tolist()


def test_the_partitions_and_pages_of_one_date_are_one_snapshot():
    days = [f"items/dt=2026-01-0{n}" for n in (1, 2)]
    first = [(f"{days[0]}/country=at/0.csv", range(20)), (f"{days[0]}/country=de/0.csv", range(20, 100))]
    assert series(
        *first, (f"{days[1]}/country=at/0.csv", range(21)), (f"{days[1]}/country=de/0.csv", range(20, 99))
    ) == [99]


@pytest.mark.parametrize(
    "names",
    [
        ("items/jobs-latest.csv", "items/jobs-2026-01-01.csv"),
        ("items/Feb-02.csv", "items/Jan-31.csv"),
        ("items-01-04.csv", "items-12-31.csv"),
        ("items/delta-2026-01-01.csv", "items/full-2026-01-01.csv"),
    ],
)
def test_versions_whose_names_do_not_tell_their_order_are_refused(names):
    with pytest.raises(InputError, match="do not tell which is newer"):
        series(*((name, range(100)) for name in names))


def test_an_empty_newest_file_is_unclear_unless_the_series_has_additions():
    full, empty = ("items-2026-01-01.csv", range(90)), ("items-2026-01-03.csv", [])
    assert series(full, ("items-2026-01-02.csv", range(90, 100)), empty) == []
    with pytest.raises(InputError, match="repeats 0% of the items"):
        series(full, empty)


def test_a_snapshot_withdraws_rows_whose_events_still_train():
    world = world_of(
        users=[csv("user_id", USERS), csv("user_id", USERS[5:])],
        items=[csv("item_id", own) for own in (JOBS, JOBS[5:])],
    )
    assert named(world, "final", "jobs") == (USERS[5:], JOBS[5:])
    assert named(world, "final", "push")[1] == USERS[5:]
    assert world.dataset.by_user.sizes.sum() == 1000 and world.rejects.empty


@pytest.mark.parametrize(
    ("files", "live"),
    [
        ([JOBS[:40], JOBS[40:]], JOBS),
        ([JOBS[:45], JOBS[38:]], JOBS),
        ([JOBS[:45], JOBS[5:45], JOBS[44:]], JOBS[5:]),
        ([JOBS, JOBS[5:], JOBS[:-5]], JOBS[:-5]),
        ([JOBS, []], JOBS),
    ],
    ids=["parts", "changes", "a snapshot, then changes", "a row comes back", "an empty file"],
)
def test_additions_withdraw_nothing(files, live):
    assert sorted(named(world_of(items=[csv("item_id", ids) for ids in files]), "final", "jobs")[1]) == live


@pytest.mark.parametrize(("kind", "live"), [("snapshots", JOBS[20:]), ("additions", JOBS)])
def test_an_unclear_overlap_names_the_setting(kind, live):
    files = [csv("item_id", JOBS[:40]), csv("item_id", JOBS[20:])]
    with pytest.raises(
        InputError, match=r"items-1\.csv repeats 50% of the items in earlier files.*data\.series\.items"
    ):
        world_of(items=files)
    assert named(world_of(items=files, data={"series": {"items": kind}}), "final", "jobs")[1] == live
