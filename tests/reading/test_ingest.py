import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jobrec.pipeline.errors import InputError
from jobrec.pipeline.ingest import writer
from jobrec.pipeline.ingest.frames import read_file
from jobrec.pipeline.settings.inputs import DataSettings
from jobrec.pipeline.settings.schema import Settings
from jobrec.pipeline.sources import delimited
from jobrec.pipeline.sources.files import ExportFile
from tests.reading.exports import XING_ITEMS, XING_USERS, read, read_frame, seconds, tabs, write

EVENTS = "user_id,item_id,interaction_type,created_at\n"


def ingested(folder, text, table, layout="plain", **settings):
    """The counts, and the rows of each series."""
    parts = folder / "parts"
    parts.mkdir()
    counts = writer.ingest(
        ExportFile(write(folder, text), table, "export.csv"), layout, Settings(data=DataSettings(**settings)), parts
    )
    names = {path.name.split("-")[0] for path in parts.iterdir()}
    return counts, {name: pq.read_table(sorted(parts.glob(f"{name}-*"))).to_pydict() for name in names}


def test_events_are_split_from_impressions(tmp_path):
    text = EVENTS + "a,1,View,1700000001\na,2,impression,1700000002\nb,,3.0,1700000003\nb,4,ping,?\nb,5,Short List,0\n"
    counts, series = ingested(tmp_path, text, "interactions", events={"ping": "ignore", "short list": "bookmark"})
    assert counts == {"rows": 4, "events that data.events says to ignore": 1}
    assert series["impressions"] == {"user_id": ["a"], "item_id": ["2"], "time": [1700000002]}
    assert series["events"] == {
        "user_id": ["a", "b", "b"],
        "item_id": ["1", None, "5"],
        "kind": [1, 3, 2],
        "time": [1700000001, 1700000003, 0],
        "rating": [None] * 3,
    }


def test_parts_keep_the_order_and_progress_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_LENGTH", 1)
    monkeypatch.setattr(writer, "PART_ROWS", 1)
    ids, shares = [str(n) for n in range(129)], []
    writer.ingest(
        ExportFile(write(tmp_path, "\n".join(["id", *ids])), "target_users", "ids"),
        "plain",
        Settings(),
        tmp_path,
        shares.append,
    )
    parts = sorted(tmp_path.glob("rows-*"))
    assert len(parts) == 129
    assert pq.read_table(parts)["id"].to_pylist() == ids
    assert shares[-1] == 1


def test_a_header_alone_gives_an_empty_part(tmp_path):
    counts, series = ingested(tmp_path, "id,title", "items")
    assert counts == {"rows": 0}
    assert set(series["rows"]) == {"id", "created_at", "closes_at", "active", "title"}


def test_default_kinds_ratings_and_blocked_pairs(tmp_path):
    text = "user_id;item_id;created_at;rating\na;1;1700000001;4,5\na;2;1700000001;\n"
    rows = read(tmp_path, text, "interactions")
    assert (rows["kind"], rows["rating"]) == ([1, 1], [4.5, None])
    assert read(tmp_path, text, "impressions")["kind"] == [0, 0]
    assert read(tmp_path, text, "blocked") == {"user_id": ["a", "a"], "item_id": ["1", "2"]}


def test_an_event_column_under_a_usual_name_is_not_overlooked(tmp_path):
    assert read(tmp_path, "user_id,item_id,Action,created_at\na,1,dismiss,1700000001", "interactions")["kind"] == [4]


def test_an_unknown_event_lists_every_name(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_LENGTH", 1)
    text = EVENTS + "".join(f"a,1,{name},1700000001\n" for name in ("click", "poke", "wave"))
    with pytest.raises(InputError, match=r"line 3: unknown event 'poke'.*'click', 'poke', 'wave'.*data\.events"):
        read(tmp_path, text, "interactions")


@pytest.mark.parametrize(
    ("table", "text", "cause"),
    [
        ("interactions", EVENTS + "a,1,click,", "created_at is empty"),
        ("interactions", EVENTS + "a,1,,1700000001", "event name is empty"),
        ("interactions", "user_id,item_id,created_at,rating\na,1,1700000001,good", "rating 'good' is not a number"),
        ("items", "id,active\n1,maybe", "active 'maybe' does not show"),
        ("impressions", tabs("user_id year week items", "1 2016 53 7"), "'2016 53' is not an ISO week"),
    ],
)
def test_unreadable_values(tmp_path, table, text, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read(tmp_path, text, table)


def test_weekly_impressions(tmp_path):
    text = tabs("user_id year week items", "1 2015 53 7,8,7", "2 2015 40", "3 2015 40 9")
    counts, series = ingested(tmp_path, text, "impressions", "xing2016")
    assert counts == {"rows": 4, "weeks of impressions that list no posting": 1}
    assert series == {
        "impressions": {
            "user_id": ["1", "1", "1", "3"],
            "item_id": ["7", "8", "7", "9"],
            "time": [seconds(2016, 1, 3, 23, 59, 59)] * 3 + [seconds(2015, 10, 4, 23, 59, 59)],
        }
    }


def test_xing_unknowns(tmp_path):
    text = tabs(XING_USERS, "0 0,10,0,5 0 NULL 3 de 0 0 0 1 0", "1 0 2 null 0 at 4 1 2 0 3 0,2")
    users = read(tmp_path, text, "users", "xing2016")
    assert users["id"] == ["0", "1"]
    assert users["jobroles"] == ["10,5", None]
    assert users["career_level"] == users["edu_fieldofstudies"] == [None, "2"]
    assert users["discipline_id"] == [None, None]
    assert users["experience_n_entries_class"] == ["0", "1"]


def test_xing_items(tmp_path):
    names = f"{XING_ITEMS} is_payed active_during_test".split()
    header = " ".join(f"recsyschallenge_v2017_items_final.{name}" for name in names)
    items = read(tmp_path, tabs(header, "1 4 0 1 1 de 0 NULL NULL 0 5,6 null 0 1"), "items", "xing2017")
    assert [items[name] for name in ("is_paid", "active", "created_at", "latitude")] == [["0"], [True], [None], [None]]


def test_frames_and_parquet_are_read_like_text(tmp_path):
    frame = pd.DataFrame(
        {
            "Item ID": [7.0, None],
            "created_at": pd.to_datetime(["2026-01-31 15:30:05.5+01:00", None]),
            "closes_at": pd.to_datetime(["2026-02-01", None]),
            "active": [True, False],
            "tags": [["a", "b"], None],
            "city": pd.Categorical([" Hull", None]),
            "salary": [1.5, float("nan")],
        }
    )
    header = "item_id,created_at,closes_at,active,tags,city,salary\n"
    expected = read(tmp_path, header + '7,2026-01-31 14:30:05,2026-02-01,1,"a\nb",Hull,1.5\n,,,0,,,\n')
    assert read_frame(frame, "items", "plain", DataSettings()).to_pydict() == expected
    assert read_frame(frame[:0], "items", "plain", DataSettings()).column_names == list(expected)
    pq.write_table(pa.Table.from_pandas(frame), tmp_path / "items.parquet")
    assert read_file(tmp_path / "items.parquet", "items", "plain", DataSettings()).to_pydict() == expected


def test_a_frame_may_mix_types_and_use_our_names():
    settings = DataSettings(columns={"items": {"item_id": "Ref", "closes_at": "Deadline"}})
    frame = pd.DataFrame({"item_id": [2**70, "a"], "created_at": [1700000001, "2026-01-31"]})
    rows = read_frame(frame, "items", "plain", settings).to_pydict()
    assert (rows["id"], rows["created_at"]) == ([str(2**70), "a"], [1700000001, seconds(2026, 1, 31)])
    with pytest.raises(InputError, match="frame, row 2: created_at 'soon'"):
        read_frame(frame.assign(created_at=[None, "soon"]), "items", "plain", settings)


def test_a_small_file_of_a_series_drops_only_what_is_plainly_no_feature(tmp_path):
    text = "id,team,link,updated_at\n" + "".join(f"{n},t{n},https://example.org/{n},2026-01-01\n" for n in range(30))
    writer.ingest(
        ExportFile(write(tmp_path, text), "items", "items-2.csv", in_series=True), "plain", Settings(), tmp_path
    )
    rows = pq.read_table(next(tmp_path.glob("rows-*")))
    assert [rows[name].null_count for name in ("team", "link", "updated_at")] == [0, 30, 0]  # Dates can be filtered.
