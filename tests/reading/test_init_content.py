"""`jobrec init` on exports whose names say little."""

import tomllib

import pandas as pd
import pytest

from jobrec.pipeline.ingest.init import write_config
from tests.reading import messy
from tests.tasks.boards import export


def proposed(folder):
    text = write_config(folder).read_text()
    assert text.count("UNDECIDED") == 1, text
    return {key: own for key, own in tomllib.loads(text)["data"].items() if own}, text


def test_a_wide_log_with_details(tmp_path):
    data, text = proposed(messy.wide(tmp_path))
    assert data["files"] == {"interactions": "Job_Views.csv", "user_details": ["Experience.csv", "Interests.csv"]}
    assert data["from_events"] == {"users": ["Home"], "items": ["Title", "Type", "City", "created_at"]}
    assert data["columns"]["interactions"] == {
        "user_id": "Applicant.ID",
        "item_id": "Job.ID",
        "created_at": "View.Start",
    }
    assert '# "experience.position" = "list"' in text and "rules.max_age_days" in text


def test_numbered_ids_are_matched_by_their_values(tmp_path):
    data, _ = proposed(messy.nameless(tmp_path))
    assert data["files"] == {"users": "t1.csv", "items": "t2.csv", "interactions": "t3.csv", "user_details": ["t4.csv"]}
    assert data["columns"]["interactions"] == {"user_id": "b", "item_id": "a", "created_at": "c"}
    assert data["columns"]["user_details"] == {"user_id": "owner"}


def test_a_boards_other_tables_are_not_taken_for_details(tmp_path):
    users, items, events = messy.numbered()
    frames = {
        "users": users,
        "jobs": items,
        "job_views": events,
        "applications": events[::9],
        "work_history": pd.concat([users, users])[["user_id", "skills"]],
        "sessions": events[["user_id", "created_at"]],
        "companies": pd.DataFrame({"name": "Acme", "size": [*range(1, 41)] * 2}),
    }
    text = write_config(export(tmp_path, frames)).read_text()
    assert tomllib.loads(text)["data"]["files"] == {
        "interactions": "job_views.csv",
        "user_details": ["work_history.csv"],
    }
    assert "UNDECIDED: applications.csv seems to hold events" in text


def test_a_workbooks_sheets(tmp_path):
    data, _ = proposed(messy.sheets(tmp_path))
    assert data["files"] == dict.fromkeys(["users", "items", "interactions"], "board.xlsx")
    assert data["sheets"] == {"users": "Seekers", "items": "Vacancies", "interactions": "Activity"}


def test_mysqls_escapes_and_a_bad_date(tmp_path):
    data, text = proposed(messy.mysql(tmp_path))
    assert (data["backslash_escapes"], data["unreadable_dates"]) == (True, "blank") and "'2026-02-30'" in text


def test_a_column_of_unreadable_dates_is_not_blanked(tmp_path):
    pd.DataFrame({"id": [1, 2], "created_at": ["week 5", "week 6"]}).to_csv(tmp_path / "items.csv", index=False)
    text = write_config(tmp_path).read_text()
    assert "unreadable_dates" not in tomllib.loads(text)["data"] and "UNDECIDED: items.csv, line 2" in text


@pytest.mark.parametrize(("signed_in", "user"), [(False, "user_pseudo_id"), (True, "user_id")])
def test_ga4(tmp_path, signed_in, user):
    data, _ = proposed(messy.ga4(tmp_path, signed_in))
    columns = {"user_id": "user_id"} | data["columns"]["interactions"]
    assert columns == {"user_id": user, "item_id": "items.item_id", "created_at": "event_timestamp"}
    assert data["events"] == {"page_view": "ignore", "view_item": "click", "view_item_list": "impression"}
    assert data["from_events"]["items"] == ["items.item_name", "items.item_category"]
    assert data["columns"]["items"] == {"title": "items.item_name"}


def test_amazon_personalize(tmp_path):
    data, _ = proposed(messy.personalize(tmp_path))
    assert data["columns"]["items"] == {"created_at": "CREATION_TIMESTAMP"}
    assert data["columns"]["interactions"] == {"created_at": "TIMESTAMP"} and data["events"] == {"Purchase": "apply"}


def test_movielens(tmp_path):
    data, text = proposed(messy.movielens(tmp_path))
    assert data["files"] == {"items": "movies.csv", "interactions": "ratings.csv"} and "Not used: tags.csv" in text
    assert data["columns"] == {"items": {"item_id": "movieId"}, "interactions": {"created_at": "timestamp"}}
