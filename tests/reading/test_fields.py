import json
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.schema.fields import Field, check_names, infer_fields
from jobrec.pipeline.schema.limits import MAX_LIST_LENGTH
from jobrec.pipeline.schema.personal import without_contacts
from jobrec.pipeline.schema.values import coordinates, entries, numbers
from jobrec.pipeline.settings.inputs import FeatureSettings

NAN = float("nan")
TAGS = Field("tags", "list", "terms", ("tags",))


def table(**columns):
    return pa.table({name: pa.array(values, pa.string()) for name, values in columns.items()})


def infer(columns, side="users", layout="plain", **options):
    fields, left_out = infer_fields(table(**columns), side, layout, FeatureSettings(**options))
    return {field.name: field for field in fields}, left_out


@pytest.mark.parametrize(
    ("name", "values", "kind", "space"),
    [
        ("title", ["Welder", "Cook, nights"], "text", "terms"),
        ("pitch", [f"I have done this for {n} years" for n in range(30)], "text", "terms"),
        ("company", ["Acme, Inc.", "Bolt, Ltd"], "category", "company"),
        ("country", ["NA", "de"], "category", "country"),
        ("contract", ["full time", "part time"] * 15, "category", "contract"),
        ("jobroles", ["Welder"], "list", "terms"),
        ("tools", ["saw|drill", "saw"] * 15, "list", "terms"),
        ("shifts", ["1,2", "3", "1,2,3"] * 10, "list", "shifts"),
        ("zip", ["94103", "10001"], "category", "zip"),
        ("industry_id", ["3", "4"], "category", "industry_id"),
        ("area", ["030", "40"], "category", "area"),
        ("career_level", ["1", "2", "n/a"], "number", "career_level"),
        ("salary", [str(n) for n in range(30)], "number", "salary"),
        ("location", ["52.5, 13.4"], "coordinates", "location"),
    ],
)
def test_kinds(name, values, kind, space):
    field = infer({name: values})[0][name]
    assert (field.kind, field.space) == (kind, space)
    assert json.loads(json.dumps(asdict(field)))["columns"] == [name]


@pytest.mark.parametrize(
    "name",
    [
        *("name", "first_name", "lastname", "fname", "e_mail", "phone_number", "last_ip", "hiring_manager"),
        *("gender", "usergender", "age", "agegroup", "age(years)", "date_of_birth", "dob", "d.o.b.", "nationality"),
        *("ceo_name", "ceoname", "sexe", "género", "prénom", "health_condition", "visa_status", "visastatus"),
        *("work_authorization", "staatsangehörigkeit", "criminal_record", "contact.first_name", "linkedin_url"),
        *("name.first", "nom_complet", "familienname", "address1", "mobilenumber", "estado_civil", "is_married"),
    ],
)
def test_personal_columns_need_listing(name):
    assert "personal" in infer({name: ["a", "b"]})[1][name]
    assert name in infer({name: ["a", "b"]}, users={name: "category"})[0]


@pytest.mark.parametrize("values", [["homme", "femme"], ["M", "F", "F"], ["+49 171 2345678"], ["(555) 123-4567"]])
def test_personal_values_need_listing(values):
    assert "personal" in infer({"extra": values})[1]["extra"]


@pytest.mark.parametrize(
    ("text", "is_free_text", "left"),
    [
        ("Welder, tel. 0171/234 56 78", True, "Welder, tel."),
        ("call 555.123.4567 today", True, "call   today"),
        ("ISO 9001, since 2015", True, "ISO 9001, since 2015"),
        ("+33 6 12 34 56 78", False, None),
        ("sql|a.b@example.org|go", False, "sql| |go"),
        ("Welder|5559876543", False, "Welder|"),
        ("MA 02134-1234", False, "MA 02134-1234"),
        ("40000-50000 EUR", False, "40000-50000 EUR"),
    ],
)
def test_contact_details_are_taken_out_of_a_profile(text, is_free_text, left):
    assert without_contacts(pa.array([text]), is_free_text).to_pylist() == [left]


def test_names_of_things_are_not_personal():
    names = ("company_name", "job_name", "skills.name", "school_name", "language", "wage", "manager")
    assert infer(dict.fromkeys(names, ("a",)))[1] == {}
    assert infer(dict.fromkeys(("name", "visa_sponsorship", "health_insurance"), ("a",)), "items")[1] == {}


def test_a_position_is_a_title_whose_words_match_profiles():
    assert infer({"position": ["Night Nurse", "Nurse"] * 15}, "items")[0]["position"].kind == "text"


def test_columns_that_are_left_out():
    columns = {
        "id": ["1"] * 30,
        "link": [f"https://example.org/{n}" for n in range(30)],
        "contact": ["a@example.org"] * 30,
        "joined": ["2026-01-31"] * 30,
        "updated_at": ["1700000001"] * 30,
        "blank": [None] * 30,
        "Team": ["a"] * 30,
    }
    fields, left_out = infer({name.lower(): values for name, values in columns.items()}, users={"Team": "ignore"})
    assert not fields
    for reason, word in zip(left_out.values(), ["own", "personal", "dates", "dates", "empty", "ignore"], strict=True):
        assert word in reason


@pytest.mark.parametrize("kind", ["category", "list", "number", "coordinates", "text"])
def test_a_listed_column_may_be_empty(kind):
    assert infer({"a": [None]}, users={"a": kind})[0]["a"].kind == kind


def test_a_mistyped_column_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'salary'"):
        check_names(table(salary=["1"]), "users", FeatureSettings(users={"salery": "number"}))


def test_xing_kinds_are_fixed():
    columns = {"title": ["1"], "edu_fieldofstudies": ["1"], "career_level": ["3"]}
    fields, _ = infer(columns, layout="xing2016")
    spaces = [(field.kind, field.space) for field in fields.values()]
    assert spaces == [("list", "terms"), ("list", "edu_fieldofstudies"), ("category", "career_level")]
    assert numbers(pa.array(["3"]), fields["career_level"]) == [3]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1,234.5", "$2,000", "1e12", "-3", "(4)", "inf", None], [1234.5, 2000, 1e12, -3, -4, NAN, NAN]),
        (["1.234,5", "2.000", "3\u00a0000,25 €", "\u22120,5", "1e999"], [1234.5, 2000, 3000.25, -0.5, NAN]),
        (["0.125", "1.250"], [0.125, 1.25]),
        (["1,5", "2,5", "3.5"], [1.5, 2.5, 3.5]),
    ],
)
def test_numbers(values, expected):
    field = infer({"pay": values}, users={"pay": "number"})[0]["pay"]
    np.testing.assert_equal(numbers(table(pay=values)["pay"], field), expected)


def test_an_ambiguous_decimal_mark_names_the_setting():
    pay = {"pay": ["45.000", "900"]}
    assert "features.decimal" in infer(pay)[1]["pay"]
    with pytest.raises(InputError, match=r"features\.decimal"):
        infer(pay, users={"pay": "number"})
    assert list(numbers(pa.array(pay["pay"]), infer(pay, decimal=",")[0]["pay"])) == [45000, 900]


def test_coordinates():
    columns = {"lat": ["52,520", "95", None], "lng": ["-13.4", "1", "1"]}
    (field,) = infer(columns)[0].values()
    np.testing.assert_equal(coordinates(table(**columns), field), [[52.52, -13.4], [NAN, NAN], [NAN, NAN]])
    single = Field("at", "coordinates", "at", ("at",))
    points = coordinates(table(at=["(52.5, 13.4)", "1,5;2,5", "?", "0.0, 0.0"]), single)
    np.testing.assert_equal(points, [[52.5, 13.4], [1.5, 2.5], [NAN, NAN], [NAN, NAN]])


def test_entries():
    column = pa.chunked_array([[" SQL ,,Straße", None], ['["Go", "C#"]', "{a,b}", "x\ny"]])
    assert entries(column, TAGS).to_pylist() == [["sql", "strasse"], [], ["go", "c#"], ["a", "b"], ["x", "y"]]


def test_a_list_past_the_limit():
    with pytest.raises(InputError, match=r"Row 2: tags .* limit of 100,000 entries"):
        entries(pa.array(["a", "a," * MAX_LIST_LENGTH + "a"]), TAGS)


@settings(deadline=None)
@given(st.lists(st.none() | st.text("aBß é,", max_size=12), max_size=6), st.integers(0, 2))
def test_entries_equal_a_plain_split(rows, start):
    parts = [[" ".join(entry.casefold().split()) for entry in (row or "").split(",")] for row in rows[start:]]
    expected = [[entry for entry in row if entry] for row in parts]
    assert entries(pa.array(rows, pa.string())[start:], TAGS).to_pylist() == expected


@settings(deadline=None)
@given(st.lists(st.none() | st.text("10,.|;-+e$() a\n", min_size=1, max_size=8), max_size=5))
def test_any_column_is_judged_and_read(values):
    fields, left_out = infer({"a": values})
    assert len(fields) + len(left_out) == 1
    for decimal in ".,":
        assert not np.isinf(numbers(table(a=values)["a"], Field("a", "number", "a", ("a",), decimal=decimal))).any()
