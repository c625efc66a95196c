"""Columns that say whether a row is live, and the stand-ins for a missing or endless date."""

import pytest

from jobrec.pipeline.errors import InputError
from tests.reading.exports import read, seconds

NEVER = seconds(9999, 12, 31, 23, 59, 59)


def column(folder, name, values, table="items", **settings):
    return read(folder, f"id;{name}\n" + "".join(f"1;{value}\n" for value in values), table, **settings)


@pytest.mark.parametrize(
    ("table", "name", "live", "gone"),
    [
        ("items", "status", "open", "filled"),
        ("items", "Job Status", "PUBLISHED", "Pending review"),
        ("items", "state", "live", "draft"),
        ("items", "isActive", "TRUE", "FALSE"),
        ("items", "is_open", "1", "0"),
        ("items", "published", "1", "0"),
        ("items", "is_deleted", "f", "t"),
        ("items", "filled", "0", "1"),
        ("items", "active", "Active", "Inactive"),
        ("items", "requisition_status", "Available", "Not available"),
        ("items", "Status__c", "Open", "On-Hold"),
        ("items", "job.status.name", "Open", "Closed"),
        ("items", "has_expired", "N", "Y"),
        ("users", "_fivetran_deleted", "false", "true"),
        ("users", "account_status", "active", "suspended"),
        ("users", "is_active", "yes", "no"),
        ("users", "active", "1", "0"),
        ("users", "banned", "0", "1"),
    ],
)
def test_obvious_columns_are_read(tmp_path, table, name, live, gone):
    assert column(tmp_path, name, [live, gone, "", "\\N"], table)["active"] == [True, False, None, None]


def test_a_lone_zero_is_a_flag_and_not_a_missing_date(tmp_path):
    assert column(tmp_path, "published", ["0"])["active"] == [False]


def test_every_column_must_agree(tmp_path):
    rows = read(tmp_path, "id,status,is_deleted\n1,open,0\n2,open,1\n3,closed,\n4,,0\n")
    assert rows["active"] == [True, False, False, True]


@pytest.mark.parametrize(
    ("table", "name", "values"),
    [
        ("items", "state", ["CA", "Ohio", "OK"]),
        ("users", "employment_status", ["active", "closed"]),
        ("users", "online", ["1", "0"]),
        ("users", "cancelled_at", ["2026-01-01", ""]),
        ("items", "deadline", ["soon", "later"]),
        ("items", "remote_status", ["hybrid", "on site"]),
        ("users", "is_disabled", ["false", "false"]),
    ],
)
def test_lookalikes_are_ordinary_columns(tmp_path, table, name, values):
    assert list(column(tmp_path, name, values, table)) == ["id", name]


@pytest.mark.parametrize(("table", "values"), [("items", ["1", "2"]), ("items", ["open", "B"]), ("users", ["student"])])
def test_unclear_values_name_the_setting(tmp_path, table, values):
    with pytest.raises(
        InputError, match=rf"line \d: status '{values[-1 if 'open' in values else 0]}'.*data\.live\.{table}\.status"
    ):
        column(tmp_path, "status", values, table)


@pytest.mark.parametrize(
    ("table", "name", "values"),
    [
        ("items", "boost_status", ["active", "expired"]),
        ("items", "state", ["open", "unpaid"]),
        ("users", "is_disabled", ["0", "1"]),
    ],
)
def test_a_column_that_may_be_about_something_else_is_not_guessed_at(tmp_path, table, name, values):
    with pytest.raises(InputError, match=rf"line 3: .*data\.live\.{table}\.{name}"):
        column(tmp_path, name, values, table)


@pytest.mark.parametrize(
    "name", ["job_expiry_date", "deadline_date", "expires_at_utc", "end_date", "active_until", "closed_at"]
)
def test_names_of_a_closing_date(tmp_path, name):
    assert column(tmp_path, name, ["2026-03-01 09:00"])["closes_at"] == [seconds(2026, 3, 1, 9)]


def test_the_setting_decides(tmp_path):
    assert column(tmp_path, "status", ["unknown"], live={"items": {"status": ["open"]}})["active"] == [False]
    assert column(tmp_path, "Stage", ["1", "2", ""], live={"items": {"stage": [2]}})["active"] == [False, True, None]
    assert "active" not in column(tmp_path, "status", ["closed", "B"], live={"items": {"status": "any"}})


def test_dates_under_other_names_open_and_close_a_posting(tmp_path):
    text = "id,created_at,publish_at,expires_at,deleted_at\n"
    text += "1,2026-01-01,2026-02-01,2026-03-01,2026-02-10 09:00\n2,2026-01-01,,2026-03-01,\n"
    rows = read(tmp_path, text)
    assert rows["created_at"] == [seconds(2026, 2, 1), seconds(2026, 1, 1)]
    assert rows["closes_at"] == [seconds(2026, 2, 10, 9), seconds(2026, 3, 1, 23, 59, 59)]


def test_a_user_with_a_date_of_deletion_is_gone(tmp_path):
    assert column(tmp_path, "deleted_at", ["2026-01-01", "", "infinity", "0001-01-01T00:00:00Z"], "users")[
        "active"
    ] == [False, True, True, True]


@pytest.mark.parametrize("value", ["infinity", "+Infinity", "never", "Until filled", "294276-12-31 00:00:00"])
def test_ways_to_say_never(tmp_path, value):
    assert column(tmp_path, "closes_at", ["2026-01-01", value])["closes_at"][1] == NEVER


@pytest.mark.parametrize(
    "value",
    ["\\N", "-infinity", "-1", "0000-00-00T00:00:00", "0001-01-01", "1899-12-30", "1970-01-01", "1970-01-01 01:00"],
)
def test_ways_to_say_no_date(tmp_path, value):
    assert column(tmp_path, "closes_at", ["2026-01-01", value])["closes_at"][1] is None


def test_a_day_with_a_zone_ends_in_that_zone(tmp_path):
    closes = column(tmp_path, "closes_at", ["2026-03-01+01:00", "2026-03-01-0800", "2026-03-01Z"])["closes_at"]
    assert closes == [seconds(2026, 3, 1, 22, 59, 59), seconds(2026, 3, 2, 7, 59, 59), seconds(2026, 3, 1, 23, 59, 59)]
