"""Which of the postings' columns are kept, how they take updates, and how a model stores them."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from jobrec.models.live.columns import MOST_NEW_COLUMNS
from jobrec.models.live.where import matching
from jobrec.models.serving.formats.folder import read_folder, write_folder
from jobrec.models.serving.formats.reader import read_model
from jobrec.pipeline.errors import InputError
from jobrec.tasks import run
from tests.serving.postings import Postings
from tests.serving.stored import STORED
from tests.tasks.boards import QUICK, tables

NEAR = {"near": (52.5, 13.4), "km": 10}


def numbered(pattern, count=30):
    return [pattern.format(row) for row in range(count)]


@pytest.fixture
def postings():
    return Postings(
        {
            "city": ["Ulm", "Bonn", "bonn", "Bonn"],
            "skills": ["SQL;Go", "sql"],
            "salary": ["10", "20"],
            "start_date": ["2026-01-01"],
            "lat": ["52.5", "48.4"],
            "lon": ["13.4", "10.0"],
            "remote": [None],
            "email": [None],
        }
    )


def test_left_out_columns_can_be_filtered_unless_they_are_private_or_long():
    cells = {
        "ref": numbered("R{}"),
        "status": ["open", "closed"],
        "url": numbered("https://example.org/{}"),
        "apply_to": [*numbered("desk{}", 29), "kim@example.org"],
        "recruiter": ["Kim"],
        "margin": ["high"],
        "description": ["many words " * 30],
    }
    postings = Postings(cells, features={"items": {"margin": "ignore"}})
    assert postings.rows({"ref": "r7"}) == [7] and postings.rows({"status": "closed", "active": False}) == [1]
    causes = {"url": "links", "apply_to": "e-mail", "recruiter": "personal", "margin": "ignore", "description": "long"}
    postings.update([0], **{name: ["short"] for name in causes})
    for name, cause in causes.items():
        assert name not in postings.columns.names and name not in postings.columns.values([0])
        with pytest.raises(InputError, match=f"'{name}': the model does not keep.*{cause}"):
            postings.rows({name: "short"})


@pytest.mark.parametrize("asked_before", [False, True])
def test_an_update_sets_only_its_columns_and_counts_at_once(postings, asked_before):
    filters = [
        {"city": "ulm"},
        {"skills": "go"},
        {"salary": {"min": 15}},
        {"start_date": {"min": "2026-01-01"}},
        {"location": NEAR},
        {"id": ["j1", "j40"]},
    ]
    if asked_before:
        assert list(map(postings.rows, filters)) == [[0], [0], [1], [0], [0], [1]]
    postings.update([0, 1], city=[None, "ULM"], salary=["15.0", "soon"])
    postings.update([40], skills=[["Rust", "Go"]], salary=[99], start_date=["2 May 2026"], lat=[52.51], lon=[13.4])
    assert list(map(postings.rows, filters)) == [[1], [0, 40], [0, 40], [0, 40], [0, 40], [1, 40]]
    shown = postings.columns.values([0, 1, 20, 500])
    assert shown["city"] == [None, "ULM", None, None] and shown["skills"] == ["SQL;Go", "sql", None, None]


def test_one_coordinate_is_updated_beside_the_other(postings):
    postings.update([1], lat=["52.5"])
    assert postings.rows({"location": NEAR}) == [0]
    postings.update([1], lon=["13.4"])
    assert postings.rows({"location": NEAR}) == [0, 1]


def test_no_cell_makes_an_update_fail(postings):
    postings.rows({"salary": 1, "start_date": "2026-01-01"})
    odd = [";" * 200_000 + "x", "1e999", "99/99/9999", "03/04/2026", "²", "9" * 30, "'", "2026-13-45"]
    postings.update(range(4, 12), **dict.fromkeys(["city", "skills", "salary", "start_date", "lat", "lon", "new"], odd))
    assert postings.rows({"city": "1e999"}) == [5] and postings.rows({"start_date": {"min": "1990-01-01"}}) == [0]


def test_a_copy_and_its_original_do_not_share_updates(postings):
    where = {"city": "Kiel", "salary": {"min": 30}, "location": NEAR}
    cells = {"city": ["Kiel"], "salary": [30], "lat": [52.5], "lon": [13.4]}
    postings.update([1], **cells)
    assert postings.rows(where) == [1]
    other = copy.copy(postings)
    other.columns = postings.columns.copy()
    other.update([2], **cells | {"city": ["KIEL"], "salary": [40], "shift": ["late"]})
    postings.update([3], **cells | {"city": ["Jena"], "salary": [5]})
    assert (postings.rows(where), other.rows(where)) == ([1], [1, 2])
    assert (postings.rows({"lat": NEAR}), other.rows({"lat": NEAR})) == ([0, 1, 3], [0, 1, 2])
    assert "shift" not in postings.columns.names


def test_the_commonest_values_come_first_in_their_usual_spelling(postings):
    assert postings.columns.common("City", 5) == ["Bonn", "Ulm"]
    assert postings.columns.common("skills", 1) == ["sql"]
    postings.update([0, 4, 5, 6, 7], city=["Kiel", "Kiel", "kiel", "Kiel", "Jena"])
    assert postings.columns.common("city", 5) == ["Kiel", "Bonn", "Jena"]


def test_a_column_that_only_live_postings_fill_can_be_filtered(postings):
    assert postings.rows({"remote": True}) == postings.rows({"remote": {"min": 1}}) == []
    postings.update([4], remote=[True], hours=[20], tags=["a"], visit_on=["2026-05-01"], hq_lat=[52.5], hq_lon=[13.4])
    postings.update([5], remote=[False], hours=[37.5], tags=["b|c"], visit_on=["2026-06-01"], hq_lat=[1], hq_lon=[1])
    assert postings.rows({"remote": True, "hours": "20", "tags": "a", "hq_lat": NEAR}) == [4]
    assert postings.rows({"hours": {"min": 21}, "tags": "c", "visit_on": {"min": "2026-05-02"}}) == [5]


def test_live_columns_that_look_personal_are_not_kept(postings):
    postings.update([4], email=["x"], ask=["kim@example.org"], desk=["front"])
    postings.update([5], desk=["kim@example.org"])
    assert postings.columns.values([4, 5])["desk"] == ["front", None]
    for name in ("email", "ask"):
        with pytest.raises(InputError, match="looks personal"):
            postings.rows({name: "x"})


def test_only_so_many_live_columns_are_kept(postings):
    names = numbered("extra{}", MOST_NEW_COLUMNS + 1)
    postings.update([0], **dict.fromkeys(names, ("x",)))
    assert postings.rows({names[-2]: "x"}) == [0]
    with pytest.raises(InputError, match=f"only {MOST_NEW_COLUMNS} columns"):
        postings.rows({names[-1]: "x"})


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A model's folder, and its postings. The export has an earlier version of the first posting, too."""
    frames, rows = tables(), np.arange(80)
    items = frames["items"].assign(
        title=frames["items"].title.where(rows != 5),
        ref=numbered("R{}", 80),
        tags=np.take(["a|b", "b", None], rows % 3),
        skills=np.take(["line cook|go", "cook"], rows % 2),
        pay=np.take(["1.500,5", "20", None], rows % 3),
        budget=np.take([16_777_217, 5], rows % 2),
        summary=np.take(["Good work", "Hard work"], rows % 2),
        latitude=np.take([52.5012345, 48.4], rows % 2),
        longitude=13.4,
    )
    frames["items"] = pd.concat([items[:1].assign(city="Old"), items])
    settings = QUICK | {"live.enabled": False}
    return run(frames, tmp_path_factory.mktemp("columns"), settings=settings).out / "model", items


def found(columns, where):
    return np.flatnonzero(matching(columns, where, len(columns.ids), {})).tolist()


def edited(folder, target, change):
    parts = read_folder(folder)
    change(parts["items"])
    write_folder(target / "model", parts, {})
    return read_model(target / "model").columns


def test_a_saved_model_has_the_columns_as_they_were_exported(saved):
    folder, items = saved
    columns = read_model(folder).columns
    for name in ("title", "city", "ref", "skills", "pay"):
        assert columns.values(np.arange(80))[name] == [None if pd.isna(cell) else cell for cell in items[name]]
    assert found(columns, {"ref": ["r0", "r2", "r3"], "pay": 1500.5, "skills": "go", "location": NEAR}) == [0]


def test_the_docs_name_every_key_of_a_column(saved):
    page = (Path(__file__).parents[2] / "docs/model-format.md").read_text()
    assert [key for key in read_folder(saved[0])["items"]["columns"]["city"] if f"`{key}`" not in page] == []


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("codes", lambda old: old + 1, "has an index out of range"),
        ("codes", lambda old: old[1:], "has the shape"),
        ("texts", lambda old: old[::-1], "does not start with the blank"),
        ("kind", lambda old: "colour", "Input should be"),
        ("decimal", lambda old: "]", "Input should be"),
    ],
)
def test_a_damaged_column_is_refused_on_loading(saved, tmp_path, key, change, cause):
    def spoil(items):
        items["columns"]["city"][key] = change(items["columns"]["city"][key])

    with pytest.raises(ValueError, match=rf"items\.columns\.city\.{key}:? {cause}"):
        edited(saved[0], tmp_path, spoil)


def test_a_model_without_columns_filters_the_same_or_refuses(saved, tmp_path):
    whole, rebuilt = read_model(saved[0]).columns, edited(saved[0], tmp_path, lambda items: items.pop("columns"))
    exact = {
        "title": "Nurse",
        "city": "Brook",
        "tags": "a",
        "pay": {"min": "20,5"},
        "longitude": 13.4,
        "latitude": NEAR,
    }
    for name, condition in exact.items():
        assert found(rebuilt, {name: condition}) == found(whole, {name: condition}) != []
    assert rebuilt.values([5])["title"] == [None]
    for name in ("ref", "skills", "budget", "summary", "latitude"):
        with pytest.raises(InputError, match=f"'{name}'.*`jobrec run` again"):
            found(rebuilt, {name: "5"})


def test_titles_that_were_cut_short_are_not_rebuilt(saved, tmp_path):
    def cut(items):
        del items["columns"]
        items["titles"] = pa.array(["x" * 57 + "...", *items["titles"].to_pylist()[1:]])

    assert "title" not in edited(saved[0], tmp_path, cut).names


@pytest.mark.parametrize("name", ["1-both-rankers", "2-both-rankers"])
def test_a_model_of_an_earlier_release_can_be_filtered(name, tmp_path):
    shutil.unpack_archive(STORED / f"{name}.tar.xz", tmp_path, filter="data")
    columns, job = read_model(tmp_path / "model").columns, pd.read_csv(tmp_path / "jobs.csv", dtype=str).iloc[0]
    where = job[["item_id", "title", "city", "salary"]].dropna().to_dict()
    where["location"] = {"near": (job.latitude, job.longitude), "km": 0}
    assert len(found(columns, where)) == 1 and found(columns, where | {"city": "Nowhere"}) == []
