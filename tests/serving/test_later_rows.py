"""Profiles, postings and events that are given in a call."""

import pandas as pd
import pytest

from jobrec.models import load
from jobrec.pipeline.errors import InputError
from jobrec.tasks import run
from tests.serving.test_model import same
from tests.tasks.boards import QUICK, tables
from tests.tasks.helpers import read

SETTINGS = {
    "data.encoding": "mac-roman",
    "rules.match.city.missing": "allow",
    "rules.match.near.within_km": 500,
    "rules.match.pay.within": 5,
    "rules.block.users.plan": ["lapsed"],
}


@pytest.fixture(scope="module")
def ruled(tmp_path_factory):
    """Saved with decimal commas. seeker0 lives in Örby, seeker1 is blocked, seeker2 has left, and j79 has closed."""
    folder, frames = tmp_path_factory.mktemp("later"), tables()
    for name, frame in frames.items():
        if name != "interactions":
            frame = frame.replace("Ashby", "Örby").assign(latitude=50.5, longitude=8.5, pay=12.5)
        if name == "users":
            frame = frame.assign(
                plan=["basic", "lapsed", *["basic"] * 58], is_active=frame.user_id != "seeker2", banned=0
            )
        if name == "items":
            frame = frame.assign(closes_at=frame.item_id.map({"j79": "2026-01-01"}))
        frame.to_csv(folder / f"{name}.csv", sep=";", decimal=",", index=False, encoding="mac-roman")
    return load(run(folder, folder / "out", settings=QUICK | SETTINGS).out / "model")


def count(model, user="seeker0", **columns):
    return len(model.jobs_for(pd.DataFrame({"user_id": [user], **columns})))


def test_a_float_keeps_its_size_in_a_model_of_decimal_commas(ruled):
    assert count(ruled, pay=12.345) == count(ruled, pay=pd.Series([12.345], dtype=object)) == count(ruled) == 27
    assert count(ruled, pay="12.345") == 0, "as text, it is read as the exports were"


@pytest.mark.parametrize("blank", [None, "", "n/a"])
def test_clearing_a_rules_column_lifts_the_rule(ruled, blank):
    assert (count(ruled, city=blank), count(ruled, city="Brook")) == (79, 26)
    assert (count(ruled, latitude=10, longitude=10), count(ruled, latitude=blank, longitude=blank)) == (0, 27)


def test_a_row_can_lift_a_block_or_a_closing(ruled):
    with pytest.warns(UserWarning, match="'seeker1', 'seeker2'"):
        assert ruled.jobs_for(["seeker1", "seeker2"]).empty
    with pytest.warns(UserWarning, match="'seeker0'"):
        assert count(ruled, status="suspended") == 0
    assert count(ruled, "seeker1", plan=None) == count(ruled, "seeker2", is_active=True, banned=0) == 26
    assert count(ruled, "seeker2", active=True) == 26
    with pytest.warns(UserWarning, match="'seeker2'"):
        assert count(ruled, "seeker2", banned=0) == 0, "the column that the row lacks still holds"
    with pytest.warns(UserWarning, match="'j79'"):
        assert ruled.candidates_for(pd.DataFrame({"item_id": ["j79"], "title": "Cook"})).empty
    assert len(ruled.candidates_for(pd.DataFrame({"item_id": ["j79"], "closes_at": None})))


def test_half_of_a_known_rows_coordinates_is_refused(ruled):
    with pytest.raises(InputError, match="give both 'latitude' and 'longitude'"):
        count(ruled, latitude=10)


def test_a_closing_day_lasts_to_its_end_whatever_the_other_rows(ruled):
    closes = pd.to_datetime(["2026-04-11 00:00", "2026-04-12 09:30"])
    assert set(ruled.candidates_for(pd.DataFrame({"item_id": ["a", "b"], "closes_at": closes})).item_id) == {"a", "b"}


def test_a_later_file_is_read_in_the_encoding_that_was_set(ruled, tmp_path):
    (tmp_path / "new.csv").write_bytes("user_id,city\nnew,Örby\n".encode("mac-roman"))
    assert len(ruled.jobs_for(tmp_path / "new.csv")) == 27


def test_events_that_training_saw_or_that_are_given_twice_count_once(model, first_run):
    events = read(first_run / "data/interactions.csv")
    users = events.user_id.unique()[:50]
    same(model.jobs_for(users, events), model.jobs_for(users))
    later = events.drop_duplicates("user_id")[:50].assign(interaction_type="click", created_at="2031-01-01T00:00:00")
    same(model.jobs_for(users, pd.concat([later, events, later])), model.jobs_for(users, later))


def test_a_list_does_not_depend_on_who_else_is_in_the_call(model, first_run):
    users, events = (read(first_run / f"data/{name}.csv") for name in ("users", "interactions"))
    asked = users[:12].assign(user_id=lambda rows: rows.user_id.where(rows.index % 2 == 0, "new" + rows.user_id))
    asked = asked.assign(skills=asked.skills.shift(), roles=[*asked.roles[:-1], "Senior Intern"])
    later = events[:30_000].assign(
        user_id=asked.user_id.iloc[-1], created_at=pd.date_range("2031-01-01", periods=len(events[:30_000]), freq="s")
    )
    later.loc[:32, "user_id"] = [*asked.user_id[:11]] * 3
    together = model.jobs_for(asked, later)
    same(pd.concat(model.jobs_for(asked[n : n + 1], later) for n in range(12)), together)
