"""Every data file in DATA is read, stops the run, or is named; and a series is read oldest first."""

import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.sources.files import find_files
from jobrec.pipeline.sources.unread import unread_files
from tests.reading.exports import write

USERS, ITEMS, EVENTS = "user_id,city\n", "item_id,title,city\n", "user_id,item_id,created_at\n"


def looked_at(folder, files, /, **options):
    """The files of each table, and the names of the others."""
    for name, text in files.items():
        write(folder, text, name)
    settings = DataSettings(**options)
    found = find_files(folder, settings)
    names = {table: [str(path.relative_to(folder)) for path in paths] for table, paths in found.items()}
    return names, unread_files(folder, found, [folder / "gone.csv"], folder / "lists", settings)


def beside_the_tables(folder, files, /, **options):
    return looked_at(folder, {"users.csv": USERS, "items.csv": ITEMS, "events.csv": EVENTS} | files, **options)


@pytest.mark.parametrize(
    "name", ["events-2027-01-04T020000Z.csv", "events (1).csv", "events_2027-01-04 02.00.csv", "events_4Jan2027.tsv"]
)
def test_more_events_are_read(tmp_path, name):
    files, unread = beside_the_tables(tmp_path, {name: EVENTS})
    assert (set(files["interactions"]), unread) == ({"events.csv", name}, [])


@pytest.mark.parametrize(
    ("name", "text", "table"),
    [
        ("events-2027-01-03.json", "{}", "interactions"),
        ("events-2.jsonl.bz2", "", "interactions"),
        ("events.csv.1", EVENTS, "interactions"),
        ("events.log", EVENTS, "interactions"),
        ("_events_late.csv", EVENTS, "interactions"),
        ("events_jan.csv", EVENTS, "interactions"),
        ("applications.csv", EVENTS, "interactions"),
        ("archive/week.csv", EVENTS, "interactions"),
        ("blocked_pairs.csv", "user_id,item_id\n", "blocked"),
        ("new_users.csv", USERS, "users"),
        ("more.csv", ITEMS, "items"),
        ("jobs.xls", "", "items"),
        ("new_jobs.xlsx", "", "items"),
    ],
)
def test_what_looks_like_part_of_a_table_stops_the_run_until_it_is_listed_as_unused(tmp_path, name, text, table):
    with pytest.raises(InputError, match=rf"looks like part of the {table}.*data\.unused"):
        beside_the_tables(tmp_path, {name: text})
    assert beside_the_tables(tmp_path, {}, unused=[name])[1] == []


@pytest.mark.parametrize("name", ["b.json", "part-00001"])
def test_an_unreadable_file_in_a_tables_folder_stops_the_run(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: looks like part of the interactions"):
        looked_at(tmp_path, {"users.csv": USERS, "items.csv": ITEMS, "events/a.csv": EVENTS, f"events/{name}": ""})


def test_other_data_files_are_named(tmp_path):
    named = {
        "salaries.xlsx": "",
        "users_backup.csv": USERS,
        "users_skills.csv": "user_id,skill\n",
        "extra/a.csv": "a\n",
    }
    silent = {
        "README.txt": "",
        "gone.csv": "user_id\n",
        ".half.csv": EVENTS,
        "lists/test_truth.csv": EVENTS,
        "a.py": "",
    }
    assert beside_the_tables(tmp_path, named | silent)[1] == [
        "extra/",
        "salaries.xlsx",
        "users_backup.csv",
        "users_skills.csv",
    ]


@pytest.mark.parametrize(("name", "text"), [("seekers.csv", "ref,city\n"), ("cvs.csv", "user_id,skill\n")])
def test_users_come_from_the_events_only_if_no_file_may_hold_them(tmp_path, name, text):
    assert "users" not in looked_at(tmp_path, {"items.csv": ITEMS, "events.csv": EVENTS})[0]
    with pytest.raises(InputError, match=rf"{name}: looks like part of the users"):
        looked_at(tmp_path, {name: text})
    assert looked_at(tmp_path, {}, from_events={"users": []})[1] == [name]


def test_a_programs_log_is_only_named(tmp_path):
    assert beside_the_tables(tmp_path, {"jobs.log": "started\nfinished\n", "_SUCCESS": ""})[1] == ["jobs.log"]


def test_a_file_that_the_settings_pass_over_is_only_named(tmp_path):
    assert beside_the_tables(tmp_path, {"events-2.csv": EVENTS}, files={"interactions": "events.csv"})[1] == [
        "events-2.csv"
    ]


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("items-9.csv", "items-10.csv"),
        ("items_v9.csv", "items_v10.csv"),
        ("items-2026-9-30.csv", "items-2026-10-1.csv"),
        ("items-31-12-2026.csv", "items-01-01-2027.csv"),
        ("items_12-31-2026.csv", "items_01-02-2027.csv"),
        ("items-12-31-24.csv", "items-01-04-25.csv"),
        ("items_31122026.csv", "items_01012027.csv"),
        ("items 30 Nov 2026.csv", "items 1 Dec 2026.csv"),
        ("items-20261231T230000.csv", "items-20270101T010000.csv"),
        ("items-2027-01-04.csv", "items-2027-01-04 (1).csv"),
        ("items/run-9/a.csv", "items/run-10/a.csv"),
    ],
)
def test_the_newest_comes_last(tmp_path, older, newer):
    files, _ = looked_at(tmp_path, {"users.csv": USERS, "events.csv": EVENTS, newer: ITEMS, older: ITEMS})
    assert files["items"] == [older, newer]


def test_dates_that_leave_the_order_open_name_the_setting(tmp_path):
    files = {"users.csv": USERS, "events.csv": EVENTS, "items-01-02-2027.csv": ITEMS, "items-02-01-2027.csv": ITEMS}
    with pytest.raises(InputError, match=r"data\.date_order"):
        looked_at(tmp_path, files)
    assert looked_at(tmp_path, {}, date_order="day_first")[0]["items"][-1] == "items-01-02-2027.csv"
