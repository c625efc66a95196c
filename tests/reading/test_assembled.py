"""Users and postings that come from the events, and details that are folded into them."""

import numpy as np
import pandas as pd
import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest import derived
from jobrec.pipeline.ingest.frames import read_file
from jobrec.pipeline.ingest.tables import read_rows
from jobrec.pipeline.ingest.writer import ingest
from jobrec.pipeline.schema.fields import infer_fields
from jobrec.pipeline.schema.personal import has_personal_name
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.sources import delimited
from jobrec.pipeline.sources.files import ExportFile, assembled, find_files
from tests.reading.exports import read_frame, seconds, write

WIDE = """user_id,item_id,created_at,event,title,type,views,status
u2,b,2026-01-03,click,Head cook,Full time,9,filled
u1,b,2026-01-01,click,Cook,Full time,1,open
u1,a,2026-01-02,apply,Welder,Part time,,open
u1,a,2026-01-05,click,Welder,Part time,4,open
u3,c,2026-01-02,ping,Pilot,Part time,1,open
,a,2026-01-04,click,Welder,Part time,3,open
"""
EVENTS = "user_id,item_id,created_at\nu1,a,2026-01-01\n"


def ingested(folder, files, side, /, **data):
    for name, text in files.items():
        write(folder / "data", text, name)
    settings, folders = Settings(data=data), []
    found = find_files(folder / "data", settings.data).items()
    exports = {
        path.name: ExportFile(path, table, path.name, len(paths) > 1) for table, paths in found for path in paths
    }
    for export in assembled(exports, settings.data, folder).values():
        if export.table == side:
            folders.append(folder / side / export.name)
            folders[-1].mkdir(parents=True, exist_ok=True)
            ingest(export, "plain", settings, folders[-1])
    return read_rows(folders)


def test_a_wide_file_gives_the_first_features_and_the_last_status(tmp_path):
    data = {"from_events": {"items": ["title", "type", "Views", "status"]}, "events": {"ping": "ignore"}}
    items = ingested(tmp_path, {"events.csv": WIDE}, "items", **data)
    assert items.select(["id", "title", "views", "active"]).to_pydict() == {
        "id": ["a", "b"],
        "title": ["Welder", "Cook"],
        "views": [None, "1"],
        "active": [True, False],
    }
    assert ingested(tmp_path, {}, "users", **data)["id"].to_pylist() == ["u1", "u2"]


def test_a_postings_columns_are_not_taken_for_the_events(tmp_path):
    text = "user_id,item_id,seen,created_at,type,rating\nu,a,2026-01-09,2026-01-02,Easy apply,good\n"
    data = {
        "from_events": {"items": ["created_at", "type", "rating"]},
        "columns": {"interactions": {"created_at": "seen"}},
    }
    assert ingested(tmp_path, {"events.csv": text}, "items", **data)["created_at"].to_pylist() == [seconds(2026, 1, 2)]
    event = read_file(tmp_path / "data/events.csv", "interactions", "plain", Settings(data=data).data).to_pylist()[0]
    assert (event["time"], event["kind"], event["rating"]) == (seconds(2026, 1, 9), 1, None)
    live = pd.DataFrame({"user_id": ["u"], "item_id": ["a"], "created_at": ["2026-01-10"]})
    assert read_frame(live, "interactions", settings=Settings(data=data).data)["time"][0].as_py() == seconds(
        2026, 1, 10
    )
    with pytest.raises(InputError, match="no column 'seen'"):
        ingested(tmp_path, {"events.csv": text.replace("seen", "sen")}, "items", **data)


def test_neither_the_order_of_rows_nor_their_split_changes_the_postings(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_LENGTH", 300)
    monkeypatch.setattr(derived, "_MIN_WAITING", 0)
    random = np.random.default_rng(0)
    columns = {name: random.integers(10, 25, 300) for name in ("user_id", "item_id", "pay", "created_at")}
    log = pd.DataFrame(columns).assign(created_at=lambda own: own.created_at + 1_700_000_000)
    files = {f"events-{n}.csv": log[n::3].to_csv(index=False) for n in range(3)}
    found = ingested(tmp_path, files, "items", from_events={"items": ["pay"]})
    expected = log.sort_values(["item_id", "created_at", "pay"]).drop_duplicates("item_id").astype(str)
    assert (found["id"].to_pylist(), found["pay"].to_pylist()) == (list(expected.item_id), list(expected.pay))


@pytest.mark.parametrize(
    ("files", "columns", "message"),
    [
        ({}, None, r"items\.csv: no such file.*data\.from_events\.items"),
        ({}, ["titel"], r"lists 'titel'.*'title'"),
        ({"items.csv": "id\na\n"}, ["title"], "both give the items"),
        ({"events.csv": WIDE.replace("filled", "odd")}, ["status"], r"events\.csv, item_id 'b': status 'odd'"),
    ],
)
def test_a_wide_files_faults_are_named(tmp_path, files, columns, message):
    data = {"from_events": {"items": columns} if columns else {}, "events": {"ping": "ignore"}}
    with pytest.raises(InputError, match=message):
        ingested(tmp_path, {"events.csv": WIDE} | files, "items", **data)


def with_details(folder, details, users="id,city\nu1,Ely\nu2,Ayr\n"):
    tables = {"items.csv": "id\na\n", "events.csv": EVENTS} | ({"users.csv": users} if users else {})
    return ingested(folder, tables | details, "users", files={"user_details": list(details)})


def test_details_are_folded_and_a_newer_export_replaces_an_ids_rows(tmp_path):
    details = {
        "skills-2026-01-01.csv": "id,user_id,skill\n1,u1,Baking\n2,u2,Sums\n",
        "skills-2026-01-02.csv": "id,user_id,skill\n1, u1 ,TIG\n2,u1,MIG\n3,u1,TIG\n4,u1,NULL\n5,u9,Law\n",
        "past/part-0001.csv": "user_id,title\nu2,Clerk\n",
    }
    assert with_details(tmp_path, details).to_pydict() == {
        "id": ["u1", "u2"],
        "city": ["Ely", "Ayr"],
        "skills.skill": ["MIG\nTIG", "Sums"],
        "past.title": [None, "Clerk"],
    }


def test_with_no_users_table_someone_with_only_details_is_a_user(tmp_path):
    users = with_details(tmp_path, {"skills.csv": "user_id,skill\nu0,Law\nu1,TIG\n"}, users=None)
    assert users.to_pydict() == {"id": ["u0", "u1"], "skills.skill": ["Law", "TIG"]}


def test_folded_columns_are_judged_by_their_entries(tmp_path):
    numbers = np.arange(90)
    past = {
        "user_id": numbers // 3,
        "title": np.take(["Night nurse", "Cook"], numbers % 2),
        "sector_id": numbers % 7,
        "since": [f"20{n % 20 + 10}-01-31" for n in numbers],
        "write_to": [f"boss{n % 9}@example.org" for n in numbers],
        "supervisor": np.take(["Ann Lee", "Bo Chan"], numbers % 2),
        "token": [f"t{n}" for n in numbers],
    }
    ids = "id\n" + "\n".join(map(str, range(30)))
    users = with_details(tmp_path, {"past.csv": pd.DataFrame(past).to_csv(index=False)}, ids)
    fields, left_out = infer_fields(users, "users", "plain", Settings().features)
    assert {field.name: field.kind for field in fields} == {"past.title": "text", "past.sector_id": "list"}
    assert all(users[name].null_count == 30 for name in left_out) and len(left_out) == 4


def test_a_name_among_details_is_personal_unless_it_is_a_things():
    for name in ("job_seekers.name", "jobseekers.name", "job_references.name", "cv.login"):
        assert has_personal_name(name, "users")
    for name in ("user_skills.name", "experience.employer.name", "cv.company_name"):
        assert not has_personal_name(name, "users")


def test_empty_details_and_an_empty_log_give_empty_columns(tmp_path):
    assert with_details(tmp_path / "a", {"skills.csv": "user_id,skill\n"})["skills.skill"].null_count == 2
    files = {"events.csv": "user_id,item_id,created_at,title\n"}
    assert not len(ingested(tmp_path / "b", files, "items", from_events={"items": ["title"]}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user_id,skill\n1,Law\n", "none of its ids, such as '1', is among the users"),
        ("user_id,item_id\nu1,a\n", "holds events"),
        ("id,skill\nu1,Law\n", r"data\.columns\.user_details\.user_id"),
        pytest.param("user_id,a\n" + "".join(f"u1,{n}\n" for n in range(100_001)), "'u1' pass the limit", id="long"),
    ],
)
def test_faulty_details_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        with_details(tmp_path, {"skills.csv": text})
