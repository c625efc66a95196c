"""What `where` matches, and what it refuses."""

from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrec.pipeline.errors import InputError
from tests.serving.postings import Postings

DENVER, NAN = (39.74, -104.99), float("nan")
CELLS = {
    "title": ["Line Cook", "Nurse", "Night nurse", "Welder"],
    "city": ["Denver", " DENVER ", "New  York", "Gießen", None],
    "country": ["NO", "F", "NA", "no"],
    "skills": ["SQL|line cook", "cook", '["sql"]', "5|go"],
    "salary": ["50000", "50,000.00", "$72,500.50", "negotiable", "0"],
    "bonus": ["1.500,50", "1.500", "2,5"],
    "level_id": ["3", "03", "3.0", "10"],
    "team_id": ["9007199254740993", "9007199254740992"],
    "remote": ["Yes", "no", "TRUE", "0"],
    "latitude": ["39.74", "40.01", "40.71", "0"],
    "longitude": ["-104.99", "-105.27", "-74.01", "0"],
    "created_at": ["2026-03-01 00:00", "2026-03-02 23:59:59", "2026-03-03 00:00"],
    "deadline": ["2026-04-01", "2026-04-02"],
    "start_date": ["13/05/2026", "01/06/2026 09:30", "30/02/2026", "02/06/2026"],
}


@pytest.fixture(scope="module")
def postings():
    return Postings(CELLS)


@pytest.mark.parametrize(
    ("name", "condition", "rows"),
    [
        ("city", "denver", [0, 1]),
        (" City", "new york ", [2]),
        ("city", "GIESSEN", [3]),
        ("city", "Den", []),
        ("city", ["Nowhere", "New York", "Gießen"], [2, 3]),
        ("city", {"Denver"}, [0, 1]),
        ("city", pd.Series(["Denver"]), [0, 1]),
        ("title", "nurse", [1]),
        ("country", "no", [0, 3]),
        ("country", "NA", [2]),
        ("skills", "sql", [0, 2]),
        ("skills", "cook", [1]),
        ("skills", ["Line  Cook", 5.0], [0, 3]),
        ("salary", 50000, [0, 1]),
        ("salary", "50000.0", [0, 1]),
        ("salary", "$50,000", [0, 1]),
        ("salary", [Decimal("72500.5"), np.int8(0)], [2, 4]),
        ("salary", "Negotiable", [3]),
        ("salary", {"min": 50000}, [0, 1, 2]),
        ("salary", {"min": None, "max": "50000"}, [0, 1, 4]),
        ("salary", {"min": "50000.01", "max": 72500.5}, [2]),
        ("bonus", 1500, [1]),
        ("bonus", ["1.500", "2.5"], [1, 2]),
        ("bonus", {"min": "1.500,25"}, [0]),
        ("level_id", 3, [0, 1, 2]),
        ("level_id", {"min": "4"}, [3]),
        ("team_id", 9007199254740993, [0]),
        ("team_id", "9007199254740992", [1]),
        ("remote", True, [0, 2]),
        ("remote", "false", [1, 3]),
        ("remote", "yes", [0, 2]),
        ("remote", 0, [1, 3]),
        ("created_at", {"max": "2026-03-02"}, [0, 1]),
        ("created_at", {"max": datetime(2026, 3, 2)}, [0]),
        ("createdAt", {"min": date(2026, 3, 2)}, [1, 2]),
        ("created_at", {"min": "2026-03-03T01:00+01:00"}, [2]),
        ("created_at", {"min": 1772496000}, [2]),
        ("created_at", {"max": "2 March 2026"}, [0, 1]),
        ("created_at", "2026-03-02", [1]),
        ("created_at", [np.datetime64("2026-03-02"), "2026-03-02 10:00", pd.Timestamp("2026-03-01")], [0, 1]),
        ("closes_at", {"max": "2026-04-01"}, [0]),
        ("Deadline", {"min": "2026-04-02"}, [1]),
        ("start date", {"min": "2026-01-01", "max": "01/06/2026"}, [0, 1]),
        ("start_date", "2026-06-02", [3]),
        ("location", {"near": DENVER, "km": 38}, [0]),  # Boulder is 38.4 km away.
        ("latitude", {"near": list(DENVER), "km": 39}, [0, 1]),
        ("longitude", {"near": "39.74,-104.99", "km": "0"}, [0]),
        ("coordinates", {"near": ["-39.74", "75.01"], "km": 1e6}, [0, 1, 2]),
        ("latitude", {"min": 40}, [1, 2]),
        ("item_id", ["j1", "J2", "j99"], [1]),
        ("id", "j3", [3]),
    ],
)
def test_a_condition_matches_these_rows(postings, name, condition, rows):
    assert postings.rows({name: condition}) == rows


def test_all_conditions_must_hold(postings):
    assert postings.rows({"city": "Denver", "remote": True}) == [0]
    assert postings.rows({"city": "Denver", "CITY": "New York"}) == []
    assert postings.rows({}) == postings.rows(None) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("city=Denver", "must map columns"),
        ([], "must map columns"),
        ({3: "x"}, "with text"),
        ({"citty": "x"}, "no column 'citty'. Did you mean 'city'"),
        ({"": "x"}, "no column ''. They have 'item_id'"),
        ({"city": []}, "'city': a list must have from 1"),
        ({"city": range(10**12)}, "to 10,000 values"),
        ({"city": None}, "not None"),
        ({"city": " "}, "blank"),
        ({"city": b"Denver"}, "type bytes"),
        ({"city": [["Denver"]]}, "type list"),
        ({"city": "\ud800"}, "Unicode"),
        ({"city": True}, "no yes or no"),
        ({"city": {"min": "A"}}, "range needs"),
        ({"skills": {"min": 1}}, "range needs"),
        ({"id": {"min": 1}}, "no order"),
        ({"salary": NAN}, "NaN"),
        ({"salary": {"min": NAN}}, "NaN"),
        ({"salary": 10**400}, "too large"),
        ({"salary": "lots"}, "'lots' is not one"),
        ({"salary": {"min": "nan"}}, "'nan' is not one"),
        ({"salary": {"max": True}}, "'True' is not one"),
        ({"salary": {"min": [1]}}, "type list"),
        ({"salary": {"min": 2, "max": 1}}, "`min` is above `max`"),
        ({"salary": {}}, "a range has"),
        ({"salary": {"min": None}}, "a range has"),
        ({"salary": {"min": 1, "maxx": 2}}, "Did you mean 'max'"),
        ({"salary": {"min": 1, "km": 2}}, "a range has"),
        ({"created_at": {"min": "soon"}}, "'soon' is not a date"),
        ({"created_at": {"min": 2026}}, "'2026' is not a date"),
        ({"created_at": "2026-02-30"}, "not a date"),
        ({"created_at": "03/04/2026"}, "day first or month first"),
        ({"created_at": pd.NaT}, "missing"),
        ({"created_at": {"min": "2026-03-03", "max": "2026-03-02"}}, "above"),
        ({"location": "Denver"}, "holds places"),
        ({"location": {"near": DENVER}}, "a distance has"),
        ({"location": {"near": (200, 0), "km": 5}}, "latitude from -90"),
        ({"location": {"near": ("x", 0), "km": 5}}, "latitude from -90"),
        ({"location": {"near": "Denver", "km": 5}}, "a latitude and a longitude"),
        ({"location": {"near": (1, 2, 3), "km": 5}}, "a latitude and a longitude"),
        ({"location": {"near": DENVER, "km": -1}}, "`km` must be"),
        ({"location": {"near": DENVER, "km": True}}, "`km` must be"),
        ({"city": {"near": DENVER, "km": 5}}, "needs coordinates; use 'coordinates'"),
    ],
)
def test_a_malformed_filter_is_refused(postings, where, cause):
    with pytest.raises(InputError, match=cause):
        postings.rows(where)


SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.decimals(),
    st.dates(),
    st.datetimes(),
    st.text(st.characters(exclude_categories=())),
    st.text("0123456789-.,/:eTZ+ ٣²", max_size=24),
)
CONDITIONS = st.one_of(
    SCALARS,
    st.lists(SCALARS, max_size=3),
    st.dictionaries(st.sampled_from(["min", "max"]), SCALARS),
    st.dictionaries(st.sampled_from(["min", "km", 0, None]), SCALARS),
    st.fixed_dictionaries({"near": SCALARS | st.tuples(SCALARS, SCALARS), "km": SCALARS}),
)


@settings(max_examples=500, deadline=None)
@given(name=st.sampled_from([*CELLS, "id", "location"]) | st.text(), condition=CONDITIONS)
def test_no_filter_raises_another_error(postings, name, condition):
    with suppress(InputError):
        postings.rows({name: condition})


def test_columns_are_found_by_the_exports_own_names():
    names = {"item_id": "Job Ref", "city": "Ort", "created_at": "Online seit"}
    cells = {"Job Ref": ["7", "8"], "Ort": ["Ulm", "Bonn"], "Online seit": ["2026-01-01", "2026-02-01"]}
    postings = Postings(cells, data={"columns": {"items": names}})
    for where in ({"job_ref": 8.0}, {"ORT": "Bonn"}, {"city": "Bonn"}, {"Online seit": {"min": "2026-01-02"}}):
        assert postings.rows(where) == [1]


def test_location_means_a_column_of_that_name_if_there_is_one():
    postings = Postings({"location": ["Denver", "Suva"], "geo": ["39.74, -104.99", "-18.1, 179.9"]})
    assert postings.rows({"location": "denver"}) == [0]
    assert postings.rows({"geo": {"near": (-18.1, -179.9), "km": 25}}) == [1]
    with pytest.raises(InputError, match="use 'geo'"):
        postings.rows({"location": {"near": DENVER, "km": 25}})


def test_cells_that_can_be_read_in_two_ways_are_not_guessed_at():
    cells = {"pay": ["50,000", "60,000"], "start_date": ["03/04/2026", "05/04/2026"]}
    postings = Postings(cells)
    assert postings.rows({"pay": "50,000"}) == [0]
    for where in ({"pay": 50000}, {"pay": {"min": 1}}, {"start_date": {"min": "2026-04-04"}}):
        with pytest.raises(InputError, match=r"set (features\.decimal|data\.date_order).*run again"):
            postings.rows(where)
    settled = Postings(cells, features={"decimal": "."}, data={"date_order": "day_first"})
    assert settled.rows({"pay": {"min": 55000}, "start_date": {"min": "2026-04-04"}}) == [1]
