"""The files of the 2016 and 2017 challenges, with the same flaws as the real ones."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jobrec.pipeline.names import Progress
from jobrec.pipeline.synth.log import SimulatedEvents
from jobrec.pipeline.synth.market import Meetings
from jobrec.pipeline.synth.sampling import Array, pick
from jobrec.pipeline.synth.shapes import WEEK_DAYS
from jobrec.pipeline.synth.tables import Columns, join_lists, run_starts, spell_missing, write_table
from jobrec.pipeline.synth.xing_profiles import XingProfiles

TAB = "\t"
USER_ROWS_2016 = 1_500_000
TARGET_USERS_2016, COLD_USER_SHARE_2016 = 150_000, 0.26
TARGET_USERS_2017, COLD_USER_SHARE_2017 = 74_840, 0.16
TARGET_JOBS_2017, COLD_JOB_SHARE_2017 = 46_559, 0.88
REPEATS_PER_IMPRESSION_2017 = 0.47
HEADER_PREFIX_2017 = "recsyschallenge_v2017_{}_final_anonym_export_unique."


def write_2016(folder: Path, log: SimulatedEvents, progress: Progress) -> dict[str, int]:
    board, profiles = log.board, XingProfiles(log.rng, log.board)
    has_events = np.bincount(log.reactions.person, minlength=board.users) > 0
    targets = _targets(log, has_events, ~has_events, TARGET_USERS_2016, COLD_USER_SHARE_2016)
    files = {
        "users.csv": _users_2016(log, profiles),
        "items.csv": _items_2016(log, profiles),
        "interactions.csv": iter([log.columns(log.reactions, log.types)]),
        "impressions.csv": _weekly_impressions(log, progress),
        "target_users.csv": iter([{"user_id": board.people.id[targets]}]),
    }
    return {name: write_table(folder / name, chunks, TAB) for name, chunks in files.items()}


def write_2017(folder: Path, log: SimulatedEvents, progress: Progress) -> dict[str, int]:
    board, profiles = log.board, XingProfiles(log.rng, log.board)
    seen_users, seen_jobs = np.zeros(board.users, bool), np.zeros(len(board.jobs.id), bool)
    tables = {
        "users": _users_2017(log, profiles),
        "items": _items_2017(log, profiles),
        "interactions": _events_2017(log, seen_users, seen_jobs, progress),
    }
    rows = {
        f"{name}.csv": write_table(folder / f"{name}.csv", chunks, TAB, HEADER_PREFIX_2017.format(name))
        for name, chunks in tables.items()
    }
    users = _targets(log, seen_users, ~seen_users, TARGET_USERS_2017, COLD_USER_SHARE_2017)
    recent = board.jobs.posted_at >= board.midnight(board.shape.days - WEEK_DAYS)
    jobs = _targets(log, recent & seen_jobs, recent & ~seen_jobs, TARGET_JOBS_2017, COLD_JOB_SHARE_2017)
    rows["targetUsers.csv"] = write_table(folder / "targetUsers.csv", [{"user_id": board.people.id[users]}], TAB)
    rows["targetItems.csv"] = write_table(folder / "targetItems.csv", [{"item_id": board.jobs.id[jobs]}], TAB, None)
    return rows


def _targets(log: SimulatedEvents, warm: Array, cold: Array, full_count: int, cold_share: float) -> Array:
    count = log.board.shape.scaled(full_count)
    cold_targets = pick(log.rng, cold, round(count * cold_share))
    return np.union1d(cold_targets, pick(log.rng, warm, count - len(cold_targets)))


def _users_2016(log: SimulatedEvents, profiles: XingProfiles) -> Iterator[Columns]:
    users, count = profiles.users(), log.board.users
    # Half of the rows that end in an empty field are left one field short.
    last = users["edu_fieldofstudies"]
    users["edu_fieldofstudies"] = spell_missing(last, pc.and_(pc.equal(last, ""), log.rng.random(count) < 0.5), None)
    duplicates = log.rng.integers(count, size=log.board.shape.scaled(USER_ROWS_2016) - count)
    rows = log.rng.permutation(np.append(np.arange(count), duplicates))
    yield {name: column.take(rows) for name, column in users.items()}


def _items_2016(log: SimulatedEvents, profiles: XingProfiles) -> Iterator[Columns]:
    # No job is dated beyond the test week, so any that outlasts the log is open in it.
    active = log.board.jobs.closes_at > log.board.midnight(log.board.shape.days + 1)
    yield profiles.items() | {"active_during_test": active.astype(np.int8)}


def _weekly_impressions(log: SimulatedEvents, progress: Progress) -> Iterator[Columns]:
    board = log.board
    days = board.shape.days + 1  # XING's impressions reach one day into the test week
    for monday in range(0, days, WEEK_DAYS):
        week_days = range(monday, min(monday + WEEK_DAYS, days))
        # A person and a job packed in one number: sorting that is far cheaper than an argsort.
        pairs = np.concatenate([_packed_pairs(log.impressions(day)) for day in week_days])
        pairs.sort()
        people, jobs = (pairs >> 32).astype(np.int32), pairs.astype(np.int32)
        starts = run_starts(people)
        year, week, _ = datetime.fromtimestamp(board.midnight(monday), UTC).isocalendar()
        yield {
            "user_id": board.people.id[people[starts]],
            "year": pa.repeat(year, len(starts)),
            "week": pa.repeat(week, len(starts)),
            "items": join_lists(board.jobs.id[jobs], starts, ","),
        }
        progress(week_days.stop / days)


def _packed_pairs(meetings: Meetings) -> Array:
    pairs: Array = meetings.person.astype(np.int64) << 32 | meetings.job
    return pairs


def _users_2017(log: SimulatedEvents, profiles: XingProfiles) -> Iterator[Columns]:
    people = log.board.people
    # "Willing to change jobs" is a noisy sign of activity.
    willing = people.activity * log.rng.lognormal(0, 2, len(people.id)) > 1
    yield profiles.users() | {"wtcj": willing.astype(np.int8), "premium": people.premium.astype(np.int8)}


def _items_2017(log: SimulatedEvents, profiles: XingProfiles) -> Iterator[Columns]:
    columns = list(profiles.items().items())
    after_country = [name for name, _ in columns].index("country") + 1
    columns.insert(after_country, ("is_payed", log.board.jobs.paid.astype(np.int8)))
    yield dict(columns)


def _events_2017(log: SimulatedEvents, seen_users: Array, seen_jobs: Array, progress: Progress) -> Iterator[Columns]:
    """Days of impressions in random order, each with a slice of the reactions. Fills in the `seen_` flags."""
    days = log.rng.permutation(log.board.shape.logged_days)
    for number, day in enumerate(days):
        shown = log.impressions(int(day))
        copies = 1 + log.rng.poisson(REPEATS_PER_IMPRESSION_2017, len(shown.time))
        shown = shown.take(np.repeat(np.arange(len(copies)), copies))
        events, types = log.with_reactions(shown, np.arange(number, len(log.types), len(days)))
        seen_users[events.person] = seen_jobs[events.job] = True
        yield log.columns(events, types)
        progress((number + 1) / len(days))
